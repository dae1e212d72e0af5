"""A factor that a regression handles by sums over its levels, without giving it columns.

That pays for a factor of many levels. It also makes a level without events cheap: its effect is minus infinity, which
Newton's method would take many steps to approach, and the other coefficients are those of the remaining rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows, offsets_of
from tidycv.core.conforms import Count
from tidycv.core.running.notices import importing
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.syntax.terms import Coding
from tidycv.linalg.batches import sums_by_level
from tidycv.models.regression.families import Family

_FEWEST_LEVELS = 33
_EDGE = 1e-12  # how near to 0 or 1 the mean of a level is put, when its estimate is exactly that


@stored("absorbed")
@dataclass(frozen=True)
class Absorbed:
    """The factor, as its position among a blueprint's variables, and its number of levels."""

    variable: Count
    levels: Count

    @staticmethod
    def find(
        codings: list[Coding], predictors: PredictorValues, family: Family, y: Array, rows: Array | None
    ) -> "Absorbed | None":
        """The widest factor worth absorbing, given the response `y` on some `rows`.

        It must have treatment contrasts, be in no interaction, and stand beside an intercept.
        """
        blueprint = predictors.blueprint
        if not blueprint.factors or () not in codings:
            return None
        if not (family.is_linear or (family.has_one_optimum and not family.has_units)):
            return None
        mixed = {at for coding in codings if len(coding) > 1 for at, _ in coding}
        alone = [at for at in sorted(blueprint.factors - mixed) if ((at, False),) in codings]
        factors = [
            Absorbed(at, blueprint.shapes[at].width(True)) for at in alone if blueprint.shapes[at].contrast is None
        ]
        for factor in sorted(factors, key=lambda factor: -factor.levels):
            if factor.levels >= _FEWEST_LEVELS:
                return factor
            if (
                family.can_separate
                and factor.edges(factor.codes(predictors, rows), family, y, np.ones((1, len(y)))).any()
            ):
                return factor
        return None

    def is_in(self, blueprint: Blueprint) -> bool:
        """Whether a design has this factor, beside an intercept."""
        has_terms = {(), ((self.variable, False),)} <= set(blueprint.codings)
        return has_terms and self.levels == len(blueprint.shapes[self.variable].levels or ()) > 0

    def codes(self, predictors: PredictorValues, rows: Array | None = None) -> Array:
        """Each row's level, with the first for a row that has none."""
        codes = predictors.arrays[self.variable]
        return np.maximum(at_rows(codes, rows), 0)

    def others(self, codings: list[Coding]) -> list[Coding]:
        """The terms that are left without the factor and the intercept."""
        return [coding for coding in codings if coding not in ((), ((self.variable, False),))]

    def positions(self, blueprint: Blueprint) -> tuple[Array, Array]:
        """Where the other terms' columns lie in the whole design, and where the intercept and the dummies do."""
        starts = offsets_of(blueprint.widths(blueprint.codings))
        own = np.append(0, starts[blueprint.codings.index(((self.variable, False),))] + np.arange(self.levels - 1))
        return np.setdiff1d(np.arange(starts[-1]), own), own

    def sparse_matrix(self, predictors: PredictorValues, rows: Array | None) -> Any:
        """The whole design matrix, (columns, rows), as a SciPy sparse array."""
        with importing():
            from scipy import sparse

        codes, (others, own) = self.codes(predictors, rows), self.positions(predictors.blueprint)
        dense = predictors.matrix(rows, self.others(predictors.blueprint.codings))
        values = np.column_stack([dense.T, np.ones(len(codes)), codes > 0])
        places = np.column_stack([np.broadcast_to(others, dense.T.shape), np.zeros_like(codes), own[codes]])
        starts = np.arange(len(codes) + 1) * values.shape[1]
        return sparse.csc_array((values.ravel(), places.ravel(), starts), (len(others) + len(own), len(codes)))

    def means(self, codes: Array, values: Array, weights: Array) -> Array:
        """The weighted mean of each line of `values` within each level, or NaN: (lines, levels)."""
        with np.errstate(invalid="ignore"):
            totals = sums_by_level(codes, self.levels, np.atleast_2d(weights))
            return sums_by_level(codes, self.levels, values * weights) / totals

    def centred(self, codes: Array, columns: Array, weights: Array) -> tuple[Array, Array]:
        """The columns less their means within levels, and those means. What only rounding leaves becomes zero."""
        means = np.nan_to_num(self.means(codes, columns, weights))
        centred = columns - means[:, codes]
        is_rounding = np.abs(centred) <= 1e-13 * np.abs(means).max(axis=1, keepdims=True)
        is_constant = (is_rounding | (weights == 0)).all(axis=1, keepdims=True)
        # A row of weight 0 keeps any real difference, which shows that the fit cannot estimate it.
        centred[is_rounding & is_constant] = 0
        return centred, means

    def edges(self, codes: Array, family: Family, y: Array, weights: Array) -> Array:
        """For each line of weights and each level: -1 if its responses are all 0, 1 if all are certain, else 0."""
        if not family.can_separate:
            return np.zeros((len(weights), self.levels), dtype=int)
        above = sums_by_level(codes, self.levels, weights * (y > 0)) > 0
        below = sums_by_level(codes, self.levels, weights * (y < family.distribution.bounds[1])) > 0
        return above.astype(int) - below

    def at_edges(self, codes: Array, family: Family, y: Array, rest: Array, weights: Array, edges: Array) -> Array:
        """The effects that put levels at their `edges`, given the `rest` of the linear predictors (lines, rows)."""
        with np.errstate(all="ignore"):
            return eta_at_edges(family, y, edges) - self.means(codes, rest, weights)


def eta_at_edges(family: Family, y: Array, edges: Array) -> Array:
    """The linear predictors of means that are all but certain, where `edges` is 1, and else all but 0."""
    least = _EDGE * min(1, y.max() or 1)
    return family.link.forward(np.where(edges > 0, 1 - _EDGE, least))
