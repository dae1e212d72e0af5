"""Build the one basis that a group of formulas shares, if every fit from it would equal a refit."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.span import Union, has_fixed_span
from tidycv.formula.syntax.terms import Coding
from tidycv.linalg.qr import Aliasing, cross_products, factorize, inflation_of, invert_triangle, working_basis
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.formula_groups import Parts
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldProducts
from tidycv.sweeps.regression.basis import Basis
from tidycv.sweeps.regression.spans import Spans

_EXACT = 1e-13  # a column is aliased in every fit if it is so to this share of its size


def build_basis(design: RegressionDesign, union: Union, parts: Parts, absorbed: Absorbed | None) -> Basis | None:
    """The basis, or None if the formulas must be tried apart."""
    folds = design.folds
    codings = union.codings(parts.values())
    if folds.are_small and (absorbed or sum(union.blueprint.widths(codings)) > folds.train_sizes.mean()):
        return None  # each small group meets only a few of the levels
    if absorbed:
        codings = absorbed.others(codings)
    augmented = design.augmented(codings)
    used, positions = _most_used_first(union, parts, codings)
    if not np.array_equal(used, np.arange(len(augmented) - 1)):
        augmented = augmented[np.append(used, -1)]

    squares = _centre(augmented, design, absorbed) if absorbed else None
    is_ordinary = design.family.is_linear and design.weights is None
    products = FoldProducts(folds, augmented) if is_ordinary else None
    qr = factorize(augmented, design.weights, _EXACT, products.total if products else None)

    blueprints = [blueprint for blueprint, _ in parts.values()]
    if aliasing := qr.aliasing:
        is_learned = _learned_columns(union.blueprint, codings)[used]
        if is_learned[qr.aliased].any() or not _every_fit_drops(aliasing, blueprints, positions, augmented[:-1]):
            return None
        positions = _among(qr.kept, positions, len(used))

    columns = augmented[:-1]
    augmented = augmented[-len(qr.kept) - 1 :]
    _, transform = working_basis(columns, qr, out=augmented[:-1])
    spans = Spans.of([own[own >= 0] for own in positions], None if transform is None else qr.r, len(qr.kept))
    if absorbed or spans.rotations is not None:
        squares = qr.products.diagonal() if squares is None else squares
        if inflation_of(invert_triangle(qr.r), squares[qr.kept]) > MostInflation.UNION:
            return None
    if transform is not None:  # then the columns have changed
        products = None
    return Basis(design, list(parts), blueprints, positions, spans, augmented, qr, transform, absorbed, products)


def _most_used_first(union: Union, parts: Parts, codings: list[Coding]) -> tuple[Array, list[Array]]:
    """The columns that some formula uses, and where each formula's lie among those.

    With the most used columns first, nested formulas each take a leading block.
    """
    positions = union.positions(parts.values(), codings)
    count = sum(union.blueprint.widths(codings))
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


def _centre(augmented: Array, design: RegressionDesign, absorbed: Absorbed) -> Array:
    """Centre the columns within the absorbed levels, in place. Returns their sums of squares from before."""
    columns = augmented[:-1]
    squares = cross_products(columns, design.weights).diagonal()
    centred, _ = absorbed.centred(absorbed.codes(design.predictors), columns, design.row_weights)
    columns[:] = design.blanked(centred)
    return squares


def _every_fit_drops(aliasing: Aliasing, blueprints: list[Blueprint], positions: list[Array], columns: Array) -> bool:
    """Whether the columns that are aliased on all rows are so in each fold's own fit of each formula."""
    makes_up = aliasing.makes_up

    def has_their_parts(own: Array) -> bool:
        is_needed = makes_up[:, np.isin(aliasing.aliased, own)].any(axis=1)
        return bool(np.isin(aliasing.kept[is_needed], own).all())

    return (
        all(has_fixed_span(own, aliased=True) for own in blueprints)
        and all(map(has_their_parts, positions))
        and aliasing.holds_in_each_row(columns)
    )
