"""Build the one design that a group of formulas shares, if every fit from it would equal a refit."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.span import Part, Union, has_fixed_span
from tidycv.formula.syntax.terms import Coding
from tidycv.linalg.qr import Aliasing, cross_products, factorize, inflation_of, invert_triangle, working_basis
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.problem import Response
from tidycv.resample.folds import Folds
from tidycv.sweeps.products import held_out_products
from tidycv.sweeps.regression.full_design import FullDesign
from tidycv.sweeps.regression.spans import Spans

Parts = dict[Setting, Part]
_EXACT = 1e-13  # a column is aliased in every fit if it is so to this share of its size


def build_design(
    union: Union,
    parts: Parts,
    model_frame: ModelFrame,
    response: Response,
    family: Family,
    folds: Folds,
    absorbed: Absorbed | None,
) -> FullDesign | None:
    """The design, or None if the formulas must be tried apart. `positions` are each formula's columns in it."""
    codings = union.codings(parts.values())
    if folds.are_small and (absorbed or sum(union.blueprint.widths(codings)) > folds.train_sizes.mean()):
        return None  # each small group meets only a few of the levels
    codings = absorbed.others(codings) if absorbed else codings
    augmented, weights = _augmented(codings, model_frame, response)
    used, positions = _most_used_first(union, parts, codings)
    if not np.array_equal(used, np.arange(len(augmented) - 1)):
        augmented = augmented[np.append(used, -1)]

    squares = _centre(augmented, weights, absorbed, model_frame) if absorbed else None
    by_fold = held_out_products(folds, augmented) if family.is_linear and weights is None else None
    qr = factorize(augmented, weights, _EXACT, None if by_fold is None else by_fold.sum(axis=0))

    blueprints = [blueprint for blueprint, _ in parts.values()]
    if aliasing := qr.aliasing:
        is_learned = _learned_columns(union.blueprint, codings)[used]
        if is_learned[qr.aliased].any() or not _every_fit_drops(aliasing, blueprints, positions, augmented[:-1]):
            return None
        positions = _among(qr.kept, positions, len(used))

    columns, augmented = augmented[:-1], augmented[-len(qr.kept) - 1 :]
    basis, transform = working_basis(columns, qr, out=augmented[:-1])
    spans = Spans.of([own[own >= 0] for own in positions], None if transform is None else qr.r, len(basis))
    if absorbed or spans.rotations is not None:
        squares = qr.products.diagonal() if squares is None else squares
        if inflation_of(invert_triangle(qr.r), squares[qr.kept]) > MostInflation.UNION:
            return None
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
        by_fold if transform is None else None,
    )


def _most_used_first(union: Union, parts: Parts, codings: list[Coding]) -> tuple[Array, list[Array]]:
    """The columns that some formula uses, and where each formula's lie among those.

    With the most used columns first, nested formulas each take a leading block.
    """
    positions, count = union.positions(parts.values(), codings), sum(union.blueprint.widths(codings))
    uses = np.bincount(np.concatenate(positions), minlength=count)
    used = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    return used, _among(used, positions, count)


def _among(chosen: Array, positions: list[Array], count: int) -> list[Array]:
    """Positions among `count` columns as positions among the `chosen` ones, or -1."""
    places = np.full(count, -1)
    places[chosen] = np.arange(len(chosen))
    return [places[own] for own in positions]


def _learned_columns(blueprint: Blueprint, codings: list[Coding]) -> Array:
    """Flag the columns whose values depend on which rows trained."""
    varying = [any(blueprint.varies(blueprint.terms.variables[at]) for at, _ in coding) for coding in codings]
    return np.repeat(varying, blueprint.widths(codings)).astype(bool)


def _centre(augmented: Array, weights: Array | None, absorbed: Absorbed, model_frame: ModelFrame) -> Array:
    """Centre the columns within the absorbed levels, in place. Returns their sums of squares from before."""
    squares, codes = cross_products(augmented[:-1], weights).diagonal(), absorbed.codes(model_frame.predictors)
    augmented[:-1] = absorbed.centred(codes, augmented[:-1], np.ones(len(codes)) if weights is None else weights)[0]
    augmented[:, np.flatnonzero(~model_frame.predictors.present)] = 0
    return squares


def _every_fit_drops(aliasing: Aliasing, blueprints: list[Blueprint], positions: list[Array], columns: Array) -> bool:
    """Whether the columns that are aliased on all rows are so in each fold's own fit of each formula."""
    makes_up = aliasing.makes_up

    def has_their_parts(own: Array) -> bool:
        return bool(np.isin(aliasing.kept[makes_up[:, np.isin(aliasing.aliased, own)].any(axis=1)], own).all())

    return (
        all(has_fixed_span(own, aliased=True) for own in blueprints)
        and all(map(has_their_parts, positions))
        and aliasing.holds_in_each_row(columns)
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
