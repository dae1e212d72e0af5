"""Build as few designs on all rows as will serve many formulas.

The formulas are tried together, as the union of their columns. Where that fails, as when one is wrong or two have
columns that depend on each other, they are tried in halves. A formula that fails alone is left out of the sweep.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, offsets_of, rows_unless_all
from tidycv.core.checks import InputError
from tidycv.core.notices import gather_notices, pass_on, warn
from tidycv.core.rows import Rows
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.model_frame import ModelFrame, check_dot, learn
from tidycv.formula.span import Union, has_fixed_span, in_union, learns_knots
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.sizes import poly_family, size_of
from tidycv.formula.syntax.terms import Coding, Terms, terms_of
from tidycv.formula.syntax.writing import write_formula
from tidycv.linalg.qr import Aliasing, cross_products, factorize, inflation_of, invert_triangle, working_basis
from tidycv.models.calling import unless_refused
from tidycv.models.protocol import Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.problem import Response, read_response
from tidycv.resample.folds import Folds
from tidycv.sweeps.full_design import FullDesign
from tidycv.sweeps.products import held_out_products
from tidycv.sweeps.spans import Spans

Group = dict[Setting, Terms]
_EXACT = 1e-13  # a column is aliased in every fit if it is so to this share of its size
_MOST_INFLATION = 1e8  # of a union that is not nested, or that is centred within levels


def full_designs(settings: Sequence[Setting], data: Rows, folds: Folds, family: Family) -> Iterator[FullDesign]:
    """Designs for settings that differ only in their formula. Some settings may get none."""
    groups: dict[Any, Group] = {}
    for setting in settings:
        if (terms := unless_refused(_terms, setting.formula, data)) and not learns_knots(terms):
            groups.setdefault((terms.response, terms.offsets, terms.removed, terms.intercept), {})[setting] = terms
    pending = [dict(sorted(group.items(), key=lambda item: size_of(item[1]))) for group in groups.values()]
    while pending:
        group = pending.pop()
        try:
            with gather_notices() as notices:
                found = _serve(group, data, folds, family)
        except InputError:
            found = _halves(group)
        if isinstance(found, FullDesign):
            pass_on(notices)
            for note in {note: None for terms in group.values() for note in terms.notes if len(group) > 1}:
                warn(note)
            yield found
        else:
            pending += found


def _terms(formula: str, data: Rows) -> Terms:
    check_dot(formula, data)
    return terms_of(formula, data.frame.columns)


def _halves(group: Group) -> list[Group]:
    items, middle = list(group.items()), len(group) // 2
    return [dict(items[:middle]), dict(items[middle:])] if middle else []


def _variables(group: Group) -> list[Node]:
    """Each distinct variable, and of a `poly` only the highest degree."""
    nodes = dict.fromkeys(node for terms in group.values() for node in terms.variables)
    tops = {poly_family(node)[0]: node for node in nodes}
    tops |= {poly_family(node)[0]: node for node in sorted(nodes, key=lambda node: poly_family(node)[1] or 0)}
    return list(tops.values())


def _serve(group: Group, data: Rows, folds: Folds, family: Family) -> FullDesign | list[Group]:
    """One design for the whole group, or else smaller groups to try."""
    (first, terms), variables = next(iter(group.items())), _variables(group)
    if len(variables) > 16 + 3 * np.mean([len(own.variables) for own in group.values()]):
        return _halves(group)  # each formula would pay for a union that it hardly uses
    formula = first.formula
    if len(group) > 1 and terms.response:
        texts = [node.text if node.kind in ("name", "call") else f"({node.text})" for node in variables]
        formula = write_formula(terms.response.text, texts, [node.text for node in terms.offsets], terms.intercept)
        formula += "".join(f" - {node.text}" for node in terms.removed)
    model_frame = learn(formula, data, first.args["context"], first.args["weights"])
    predictors, response = model_frame.predictors, read_response(model_frame, family)
    union = Union(predictors.blueprint)

    # Formulas can share a design only if they use the same rows, and absorb the same factor.
    gappy = (
        set() if predictors.present.all() else {at for at, array in enumerate(predictors.arrays) if _has_gaps(array)}
    )
    parts, kinds, absorbs = {}, dict[Any, Group](), dict[Any, Absorbed | None]()
    for setting, own in group.items():
        if part := union.part(setting.formula, own):
            parts[setting] = part
            factors = union.blueprint.factors
            key = (*(c for c in in_union(*part) if not c or any(at in factors for at, _ in c)),) if factors else ()
            if key not in absorbs:
                absorbs[key] = _absorbed(list(key), model_frame, response, family)
            kinds.setdefault((frozenset(gappy.intersection(part[1])), absorbs[key]), {})[setting] = own
    if len(parts) < len(group) or len(kinds) > 1:
        # A formula that failed only beside the others may yet do alone.
        lower = [{s: own} for s, own in group.items() if s not in parts and not set(own.variables) <= set(variables)]
        return [*kinds.values(), *lower] if len(group) > 1 else []
    absorbed = next(iter(kinds))[1]
    return _build(union, parts, model_frame, response, family, folds, absorbed) or _halves(group)


def _has_gaps(array: Array) -> bool:
    return bool((array < 0).any() if array.dtype.kind == "i" else not np.isfinite(array).all())


def _absorbed(codings: list[Coding], model_frame: ModelFrame, response: Response, family: Family) -> Absorbed | None:
    rows = rows_unless_all(response.usable)
    found = Absorbed.find(
        codings, model_frame.predictors, family, response.y if rows is None else response.y[rows], rows
    )
    # A level whose rows all have weight 0 gives an aliased column, which sums by level cannot mimic.
    return (
        found
        if found and np.bincount(found.codes(model_frame.predictors, rows), minlength=found.levels).all()
        else None
    )


def _build(
    union: Union,
    parts: dict[Setting, tuple[Blueprint, list[int]]],
    model_frame: ModelFrame,
    response: Response,
    family: Family,
    folds: Folds,
    absorbed: Absorbed | None,
) -> FullDesign | None:
    codings = sorted(dict.fromkeys(coding for part in parts.values() for coding in in_union(*part)), key=len)
    if folds.are_small and (absorbed or sum(union.blueprint.widths(codings)) > folds.train_sizes.mean()):
        return None  # each small group meets only a few of the levels
    codings = absorbed.others(codings) if absorbed else codings
    starts = dict(zip(codings, offsets_of(union.blueprint.widths(codings)).tolist(), strict=False))
    positions = [union.columns(*part, starts) for part in parts.values()]
    augmented, weights = _augmented(codings, model_frame, response)

    varying = [
        any(union.blueprint.varies(union.blueprint.terms.variables[at]) for at, _ in coding) for coding in codings
    ]
    is_learned = np.repeat(varying, union.blueprint.widths(codings)).astype(bool)

    # With the most used columns first, nested formulas each take a leading block.
    uses = np.bincount(np.concatenate(positions), minlength=len(augmented) - 1)
    order = np.argsort(-uses, kind="stable")
    if not uses.all() or (order != np.arange(len(order))).any():
        augmented, is_learned = augmented[np.append(order[: np.count_nonzero(uses)], -1)], is_learned[order]
        places = np.argsort(order)
        positions = [places[own] for own in positions]
    squares = None
    if absorbed:
        squares, codes = cross_products(augmented[:-1], weights).diagonal(), absorbed.codes(model_frame.predictors)
        augmented[:-1] = absorbed.centred(codes, augmented[:-1], np.ones(len(codes)) if weights is None else weights)[0]
        augmented[:, np.flatnonzero(~model_frame.predictors.present)] = 0
    by_fold = held_out_products(folds, augmented) if family.is_linear and weights is None else None
    qr = factorize(augmented, weights, _EXACT, None if by_fold is None else by_fold.sum(axis=0))
    blueprints = [blueprint for blueprint, _ in parts.values()]
    if aliasing := qr.aliasing:
        is_safe = not is_learned[qr.aliased].any() and all(has_fixed_span(own, aliased=True) for own in blueprints)
        if not (is_safe and _may_drop(aliasing, positions) and aliasing.holds_in_each_row(augmented[:-1])):
            return None
        places = np.full(len(augmented), -1)
        places[qr.kept] = np.arange(len(qr.kept))
        positions = [places[own] for own in positions]
    basis, transform = working_basis(augmented[:-1], qr)
    spans = Spans.of([own[own >= 0] for own in positions], None if transform is None else qr.r, len(basis))
    if absorbed or spans.rotations is not None:
        squares = qr.products.diagonal() if squares is None else squares
        if inflation_of(invert_triangle(qr.r), squares[qr.kept]) > _MOST_INFLATION:
            return None
    if transform is not None:
        augmented = augmented[-len(basis) - 1 :]
        augmented[:-1], by_fold = basis, None
    return FullDesign(
        list(parts),
        blueprints,
        positions,
        spans,
        model_frame,
        response,
        family,
        augmented,
        qr,
        transform,
        weights,
        absorbed,
        by_fold,
    )


def _may_drop(aliasing: Aliasing, positions: list[Array]) -> bool:
    """Whether each formula that has an aliased column also has the columns that make it up."""
    makes_up = aliasing.makes_up
    return all(
        np.isin(aliasing.kept[makes_up[:, np.isin(aliasing.aliased, own)].any(axis=1)], own).all() for own in positions
    )


def _augmented(codings: list[Coding], model_frame: ModelFrame, response: Response) -> tuple[Array, Array | None]:
    """The design and the response less its offset, with zeros for what is not finite; and weights that omit those."""
    predictors, unusable = model_frame.predictors, np.flatnonzero(~response.usable)
    augmented = predictors.matrix(codings=codings, spare=1)
    with np.errstate(invalid="ignore"):
        np.subtract(response.y, 0 if predictors.offset is None else predictors.offset, out=augmented[-1])
    if not len(unusable):
        return augmented, response.weights
    augmented[-1, unusable] = 0
    for flags in (~predictors.present, *(flags & ~response.usable for _, flags in predictors.infinite)):
        augmented[:, np.flatnonzero(flags)] = 0
    return augmented, np.where(response.usable, 1.0 if response.weights is None else response.weights, 0)
