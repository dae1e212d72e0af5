"""Sort formulas into nested chains, and build one design for each chain."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.notices import gather_notices, pass_on, warn
from tidycv.core.rows import Scope
from tidycv.formula.blueprint import Design
from tidycv.formula.model_frame import Training, learn
from tidycv.formula.span import has_fixed_span, nested_columns
from tidycv.formula.syntax.sizes import size_of
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.linalg.qr import Triangle, cross_products, invert_triangle, triangulate, working_basis
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Response, read_response
from tidycv.sweeps.absorbed import Absorbed
from tidycv.sweeps.full_design import NEARLY_ALIASED, Shared
from tidycv.sweeps.settings import Task


def shared_designs(tasks: Sequence[Task], scope: Scope, family: Family, absorb: bool) -> Iterator[Shared]:
    """Build as few designs as will serve the tasks, which differ only in formula. Some tasks may get none."""
    parsed: dict[Task, Terms] = {}
    for task in tasks:
        try:
            parsed[task] = terms_of(task.formula, scope.frame.columns)
        except ValueError:
            continue
    pending = sorted(parsed, key=lambda task: -size_of(parsed[task]))
    while pending:
        head = pending.pop(0)
        try:
            with gather_notices() as notices:
                training = learn(head.formula, scope, head.args["context"], head.args["weights"])
                shared = _share(head, {task: parsed[task] for task in pending}, training, family, absorb)
        except (ValueError, TypeError):
            continue
        if shared:
            pass_on(notices)
            for note in (note for task in shared.tasks for note in parsed[task].notes):
                warn(note)
            pending = [task for task in pending if task not in shared.tasks]
            yield shared


def _share(head: Task, others: dict[Task, Terms], training: Training, family: Family, absorb: bool) -> Shared | None:
    """The leanest design that serves `head`, and as many `others` as it can."""
    right, design = training.right, training.right.design
    if not has_fixed_span(design):
        return None
    response = read_response(training, family)
    chain = {head: np.arange(sum(design.widths(design.codings)))}
    for task, terms in others.items():
        same_rows = len(terms.variables) == len(design.terms.variables) or right.present.all()
        columns = nested_columns(design, terms) if same_rows else None
        if columns is not None and np.isin(columns, list(chain.values())[-1]).all():
            chain[task] = columns
    absorbed = Absorbed.find(right) if absorb and np.array_equal(response.usable, training.complete) else None
    if absorbed:
        lean = {task: at for task, at in chain.items() if (~absorbed.is_left[at]).sum() == (~absorbed.is_left).sum()}
        if shared := _build(lean, training, response, family, absorbed):
            return shared
    shared = _build(chain, training, response, family, None)
    return shared or (_build({head: chain[head]}, training, response, family, None) if len(chain) > 1 else None)


def _build(
    chain: dict[Task, Array], training: Training, response: Response, family: Family, absorbed: Absorbed | None
) -> Shared | None:
    """`chain` gives the columns of each task, the largest first."""
    right, design, weights = training.right, training.right.design, response.weights
    if not response.usable.all():
        weights = np.where(response.usable, 1.0 if weights is None else weights, 0)
    codings = design.codings
    if absorbed:
        codings = [coding for term, coding in enumerate(codings) if term not in (0, absorbed.term)]
        places = np.cumsum(absorbed.is_left) - 1
        chain = {task: places[columns[absorbed.is_left[columns]]] for task, columns in chain.items()}
    augmented = right.matrix(codings=codings, spare=1)
    with np.errstate(invalid="ignore"):
        np.subtract(response.y, 0 if right.offset is None else right.offset, out=augmented[-1])
    augmented[-1, np.flatnonzero(~response.usable)] = 0
    for flags in (~right.present, *(flags & ~response.usable for _, flags in right.infinite)):
        augmented[:, np.flatnonzero(flags)] = 0
    # Put the columns of the smallest formula first, so that every formula takes a leading block.
    order = np.argsort(-np.bincount(np.concatenate(list(chain.values()))), kind="stable")
    if (order != np.arange(len(order))).any():
        augmented = augmented[np.append(order, -1)]
    if absorbed:
        squares = cross_products(augmented[:-1], weights).diagonal()
        augmented[:-1] -= absorbed.means(augmented[:-1], weights)
    triangle = triangulate(augmented, weights, 1e-13)
    if len(triangle.aliased) and (
        absorbed or len(chain) > 1 or not _is_aliased_throughout(design, triangle, augmented)
    ):
        return None
    if absorbed and ((invert_triangle(triangle.r) ** 2).sum(axis=1) * squares > NEARLY_ALIASED * 1e-5).any():
        return None
    basis, transform = working_basis(augmented[:-1], triangle)
    if transform is not None:
        augmented = augmented[-len(basis) - 1 :]
        augmented[:-1] = basis
    widths = np.array([min(len(columns), len(basis)) for columns in chain.values()])
    return Shared(list(chain), widths, training, response, family, augmented, triangle, transform, weights, absorbed)


def _is_aliased_throughout(design: Design, triangle: Triangle, augmented: Array) -> bool:
    """Whether every fit would drop the same columns, and could predict every row."""
    return has_fixed_span(design, aliased=True) and bool(triangle.estimable(augmented[:-1]).all())
