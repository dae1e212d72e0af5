"""Build the one basis that a group of formulas shares, if every fit from it would equal a refit."""

from dataclasses import replace

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.span import Union, has_fixed_span
from tidycv.formula.syntax.terms import Coding
from tidycv.linalg.qr import Aliasing, cross_products, factorize, inflation_of, invert_triangle, working_basis
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import Setting
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.formula_groups import Parts
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldProducts
from tidycv.sweeps.regression.basis import Basis
from tidycv.sweeps.regression.spans import Spans

_EXACT = 1e-13  # a column is aliased in every fit if it is so to this share of its size


def build_basis(
    design: RegressionDesign, union: Union, parts: Parts, absorbed: Absorbed | None
) -> Basis | set[Setting]:
    """The basis, or else the settings to try apart from the others. That set is empty if none stands out."""
    folds = design.folds
    codings = union.codings(parts.values())
    if folds.are_small and (absorbed or sum(union.blueprint.widths(codings)) > folds.train_sizes.mean()):
        return set()  # each small group meets only a few of the levels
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
    inestimable = None
    if aliasing := qr.aliasing:
        is_learned = _learned_columns(union.blueprint, codings)[used]
        if is_learned[qr.aliased].any() or not _every_fit_drops(aliasing, blueprints, positions):
            return {setting for setting, own in zip(parts, positions, strict=True) if qr.aliased[0] in own}
        breaks = ~aliasing.holds_exactly(augmented[:-1])
        if breaks.any():
            if absorbed or not _are_surely_null(breaks, aliasing, positions, design, augmented[:-1]):
                return set()
            inestimable = breaks
        positions = _among(qr.kept, positions, len(used))

    columns = augmented[:-1]
    augmented = augmented[-len(qr.kept) - 1 :]
    _, transform = working_basis(columns, qr, out=augmented[:-1])
    spans = Spans.of([own[own >= 0] for own in positions], None if transform is None else qr.r, len(qr.kept))
    if absorbed or spans.rotations is not None:
        squares = qr.products.diagonal() if squares is None else squares
        if inflation_of(invert_triangle(qr.r), squares[qr.kept]) > MostInflation.UNION:
            return set()
    if transform is not None:  # then the columns have changed
        products = None
    settings = list(parts)
    return Basis(
        design, settings, blueprints, positions, spans, augmented, qr, transform, absorbed, products, inestimable
    )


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


def _every_fit_drops(aliasing: Aliasing, blueprints: list[Blueprint], positions: list[Array]) -> bool:
    """Whether the columns that are aliased on all rows are so in each fold's own fit of each formula."""
    uses = _uses(positions, aliasing)
    needs = uses[:, aliasing.aliased] @ aliasing.makes_up.T
    has_their_parts = (uses[:, aliasing.kept] | ~needs).all()
    return bool(has_their_parts) and all(has_fixed_span(own, aliased=True) for own in blueprints)


def _are_surely_null(
    rows: Array, aliasing: Aliasing, positions: list[Array], design: RegressionDesign, columns: Array
) -> bool:
    """Whether no fit trains on the flagged `rows`, and every fit would find that it cannot estimate them."""
    if design.model_frame.complete[rows].any() or not _uses(positions, aliasing)[:, aliasing.aliased].all():
        return False
    # A fit's slack grows with its norms, which repeated rows can make larger than those on all rows.
    lenient = replace(aliasing, alias_norms=1e3 * aliasing.alias_norms)
    return not lenient.estimable(columns[:, rows]).any()


def _uses(positions: list[Array], aliasing: Aliasing) -> Array:
    """Which columns each formula has: (formulas, columns)."""
    uses = np.zeros((len(positions), len(aliasing.kept) + len(aliasing.aliased)), dtype=bool)
    for flags, own in zip(uses, positions, strict=True):
        flags[own] = True
    return uses
