"""A design made ready for the penalized solver, and the way back to coefficients in the data's units."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.linalg.penalized import ElasticNet, Path, fit_path
from tidycv.linalg.qr import factorize, invert_triangle
from tidycv.models.selecting.penalties import PenaltyRules

_ALIASED = 1e-7  # as in lm


class Standardized:
    """The problem `net`, whose columns are an orthonormal basis of the unpenalized ones, then the penalized ones.

    `columns` is the design, (columns, rows), and `factors` has its penalty factors. Columns are centred if there is
    an intercept, and scaled. One that is constant, has an infinite factor, or is unpenalized and aliased is left out.
    """

    def __init__(
        self,
        columns: Array,
        y: Array,
        weights: Array | None,
        offset: Array | None,
        intercept: bool,
        factors: Array,
        rules: PenaltyRules,
    ) -> None:
        self.intercept, self.rules = intercept, rules
        weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        shift = 0.0 if offset is None else offset
        self.level = self._null_intercept(y, weights, shift)

        x, self.centres, self.scales, spreads = _standardize(columns, weights, intercept)
        is_used = (spreads > 0) & np.isfinite(factors)
        is_used[:intercept] = True
        free, self.penalized = np.flatnonzero(is_used & (factors == 0)), np.flatnonzero(is_used & (factors > 0))
        self.free, self.to_free = free, np.eye(len(free))
        if len(free) > intercept:
            qr = factorize(np.vstack((x[free], np.zeros(len(y)))), weights, _ALIASED)
            self.free, self.to_free = free[qr.kept], invert_triangle(qr.r)
        order = np.concatenate((self.free, self.penalized))
        if len(free) > intercept or len(order) < len(x):
            x = x[order]
            x[: len(self.free)] = self.to_free.T @ x[: len(self.free)]

        units = (spreads if rules.standardize else 1) / self.scales
        self.factors, self.units = factors[order], units[order]
        response_spread = np.sqrt(weights @ (y - shift - self.level) ** 2)
        shrinkage = rules.shrinkage(self.factors, self.units, response_spread)
        self.net = ElasticNet(x, y, weights, shift + self.level, rules.loss, shrinkage)

    def _null_intercept(self, y: Array, weights: Array, offset: Array | float) -> float:
        """About the intercept of a model without predictors. The solver fits the difference from it."""
        family = self.rules.family
        if not self.intercept:
            return 0.0
        if family.can_separate and y.min() == y.max() and y[0] in family.distribution.bounds:
            raise InputError(
                f"the response is {y[0]:g} in every training row, so a {family.name} model has no finite intercept; "
                "use more rows, or strata= if the other outcome is rare"
            )
        return float(family.link.forward(weights @ y) - np.sum(weights * offset))

    def null_fit(self) -> Array:
        """The solver's coefficients under an infinite penalty."""
        beta, count = np.zeros(len(self.net.x)), len(self.free)
        if count:
            beta[:count] = fit_path(self.net.take(np.arange(count)), np.zeros(1)).betas[0]
        return beta

    def largest_penalty(self) -> float:
        """R's first penalty: the smallest that drops every penalized column, with a mixture of at least 0.001."""
        count = len(self.free)
        slopes = self.net.x[count:] @ self.net.scores(self.net.eta(self.null_fit()))
        return float(
            np.abs(slopes / (self.factors * self.units)[count:]).max(initial=0) / max(self.rules.mixture, 1e-3)
        )

    def path(self, penalties: Array) -> Path:
        """The coefficients of the design's columns at each of some descending penalties."""
        betas, converged = fit_path(self.net, penalties)
        return Path(self.coefficients(betas), converged)

    def coefficients(self, betas: Array) -> Array:
        """From the solver's coefficients to those of the design's columns, along the last axis."""
        count, found = len(self.free), np.zeros((*betas.shape[:-1], len(self.scales)))
        found[..., self.free], found[..., self.penalized] = betas[..., :count] @ self.to_free.T, betas[..., count:]
        found /= self.scales
        if self.intercept:
            found[..., 0] += self.level - found @ self.centres
        return found


def _standardize(columns: Array, weights: Array, intercept: bool) -> tuple[Array, Array, Array, Array]:
    """`(columns - centres) / scales`, then the centres, the scales, and the standard deviations."""
    with np.errstate(all="ignore"):
        # Measuring from the first row makes the spread of a constant column exactly 0.
        x = columns - columns[:, :1]
        shifts = x @ weights
        x -= shifts[:, None]
        means, spreads = columns[:, 0] + shifts, np.sqrt(np.einsum("ji,ji,i->j", x, x, weights))
    if not np.isfinite(spreads).all():
        raise InputError("a column is too large for floating point once it is squared; rescale it")
    if intercept:
        x[0], means[0] = 1, 0
        centres, scales = means, np.where(spreads > 0, spreads, 1)
    else:
        x[:] = columns
        centres, scales = np.zeros(len(x)), np.where(spreads > 0, np.hypot(means, spreads), 1)
    x *= 1 / scales[:, None]
    return x, centres, scales, spreads
