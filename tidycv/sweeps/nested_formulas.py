"""Sort formulas into nested chains, and build one design for each chain."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.notices import gather_notices, pass_on, warn
from tidycv.core.rows import Rows
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.formula.span import has_fixed_span, nested_columns
from tidycv.formula.syntax.sizes import size_of
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.linalg.qr import QRFactor, cross_products, factorize, invert_triangle, working_basis
from tidycv.models.protocol import Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Response, read_response
from tidycv.sweeps.absorbed import Absorbed
from tidycv.sweeps.full_design import NEARLY_ALIASED, FullDesign


def full_designs(settings: Sequence[Setting], data: Rows, family: Family, absorb: bool) -> Iterator[FullDesign]:
    """Build as few designs as will serve the tasks, which differ only in formula. Some tasks may get none."""
    parsed: dict[Setting, Terms] = {}
    for setting in settings:
        try:
            parsed[setting] = terms_of(setting.formula, data.frame.columns)
        except InputError:
            continue
    pending = sorted(parsed, key=lambda setting: -size_of(parsed[setting]))
    while pending:
        head = pending.pop(0)
        try:
            with gather_notices() as notices:
                model_frame = learn(head.formula, data, head.args["context"], head.args["weights"])
                full = _share(head, {setting: parsed[setting] for setting in pending}, model_frame, family, absorb)
        except InputError:
            continue
        if full:
            pass_on(notices)
            for note in (note for setting in full.settings for note in parsed[setting].notes):
                warn(note)
            pending = [setting for setting in pending if setting not in full.settings]
            yield full


def _share(
    head: Setting, others: dict[Setting, Terms], model_frame: ModelFrame, family: Family, absorb: bool
) -> FullDesign | None:
    """The leanest design that serves `head`, and as many `others` as it can."""
    right, blueprint = model_frame.predictors, model_frame.predictors.blueprint
    if not has_fixed_span(blueprint):
        return None
    response = read_response(model_frame, family)
    chain = {head: np.arange(sum(blueprint.widths(blueprint.codings)))}
    for setting, terms in others.items():
        same_rows = len(terms.variables) == len(blueprint.terms.variables) or right.present.all()
        columns = nested_columns(blueprint, terms) if same_rows else None
        if columns is not None and np.isin(columns, list(chain.values())[-1]).all():
            chain[setting] = columns
    absorbed = Absorbed.find(right) if absorb and np.array_equal(response.usable, model_frame.complete) else None
    if absorbed:
        lean = {
            setting: at for setting, at in chain.items() if (~absorbed.is_left[at]).sum() == (~absorbed.is_left).sum()
        }
        if full := _build(lean, model_frame, response, family, absorbed):
            return full
    full = _build(chain, model_frame, response, family, None)
    return full or (_build({head: chain[head]}, model_frame, response, family, None) if len(chain) > 1 else None)


def _build(
    chain: dict[Setting, Array], model_frame: ModelFrame, response: Response, family: Family, absorbed: Absorbed | None
) -> FullDesign | None:
    """`chain` gives the columns of each task, the largest first."""
    right, blueprint, weights = model_frame.predictors, model_frame.predictors.blueprint, response.weights
    if not response.usable.all():
        weights = np.where(response.usable, 1.0 if weights is None else weights, 0)
    codings = blueprint.codings
    if absorbed:
        codings = [coding for term, coding in enumerate(codings) if term not in (0, absorbed.term)]
        places = np.cumsum(absorbed.is_left) - 1
        chain = {setting: places[columns[absorbed.is_left[columns]]] for setting, columns in chain.items()}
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
    qr = factorize(augmented, weights, 1e-13)
    if len(qr.aliased) and (absorbed or len(chain) > 1 or not _is_aliased_throughout(blueprint, qr, augmented)):
        return None
    if absorbed and ((invert_triangle(qr.r) ** 2).sum(axis=1) * squares > NEARLY_ALIASED * 1e-5).any():
        return None
    basis, transform = working_basis(augmented[:-1], qr)
    if transform is not None:
        augmented = augmented[-len(basis) - 1 :]
        augmented[:-1] = basis
    widths = np.array([min(len(columns), len(basis)) for columns in chain.values()])
    return FullDesign(list(chain), widths, model_frame, response, family, augmented, qr, transform, weights, absorbed)


def _is_aliased_throughout(blueprint: Blueprint, qr: QRFactor, augmented: Array) -> bool:
    """Whether every fit would drop the same columns, and could predict every row."""
    return has_fixed_span(blueprint, aliased=True) and bool(qr.estimable(augmented[:-1]).all())
