"""A design made ready for the penalized solver, and the way back to coefficients in the data's units."""

import numpy as np

from tidycv.core.arrays import ROUNDING, Array, is_constant
from tidycv.core.checks import InputError
from tidycv.core.running.threads import thread_map
from tidycv.linalg.greedy import ALIASED
from tidycv.linalg.penalized import ElasticNet, Path, fit_path
from tidycv.linalg.qr import factorize, invert_triangle
from tidycv.models.variable_selection.penalties import PenaltyRules


class Standardized:
    """The problem `net`, whose columns are an orthonormal basis of the unpenalized ones, then the penalized ones.

    `x` is the design, (columns, rows), and is overwritten. `factors` has its penalty factors. Columns are centred if
    there is an intercept, and scaled. One that is constant, has an infinite factor, or is unpenalized and aliased is
    left out. `units` are what each coefficient of `net` is multiplied by before it is penalized.
    """

    def __init__(
        self,
        x: Array,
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

        self.centres, self.scales, spreads = _standardize(x, weights, intercept)
        is_used = (spreads > 0) & np.isfinite(factors)
        is_used[:intercept] = True
        free, self.penalized = np.flatnonzero(is_used & (factors == 0)), np.flatnonzero(is_used & (factors > 0))
        self.free, self.to_free = free, np.eye(len(free))
        if len(free) > intercept:
            qr = factorize(np.vstack((x[free], np.zeros(len(y)))), weights, ALIASED)
            self.free, self.to_free = free[qr.kept], invert_triangle(qr.r)
        order = np.concatenate((self.free, self.penalized))
        if len(free) > intercept or len(order) < len(x):
            x[: len(order)] = x[order]
            x = x[: len(order)]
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
        count, eta = len(self.free), self.net.eta(self.null_fit())
        if np.allclose(self.rules.family.mean(eta), self.net.y, rtol=1e-13, atol=0):  # all that is left is rounding
            return 0.0
        entries = np.abs(self.net.slope(eta)[count:]) / (self.factors * self.units)[count:]
        return float(entries.max(initial=0) / max(self.rules.mixture, 1e-3))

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


def _standardize(x: Array, weights: Array, intercept: bool) -> tuple[Array, Array, Array]:
    """Turn `x` into `(x - centres) / scales`, and give the centres, the scales and the standard deviations."""
    centres, scales, spreads = np.zeros(len(x)), np.ones(len(x)), np.zeros(len(x))
    reference = int(weights.argmax())

    @np.errstate(all="ignore")
    def in_place(part: slice) -> None:
        # Measuring from one row makes the spread of a constant column exactly 0.
        origins = x[part, reference].copy()
        centred = np.subtract(x[part], origins[:, None], out=x[part] if intercept else None)
        shifts = centred @ weights
        centred -= shifts[:, None]
        spreads[part], means = np.sqrt(centred**2 @ weights), origins + shifts
        # A column's range is at least its spread, so most columns need no second look.
        for at in np.flatnonzero(spreads[part] < ROUNDING * np.abs(means)):
            values = means[at] + centred[at, weights > 0]
            if is_constant(values.min(), values.max()):
                spreads[part.start + at] = 0
        centres[part] = means if intercept else 0
        scales[part] = np.where(spreads[part] > 0, np.hypot(spreads[part], means - centres[part]), 1)
        x[part] *= 1 / scales[part, None]

    step = max(1, 2**16 // x.shape[1])
    list(thread_map(in_place, [slice(start, start + step) for start in range(intercept, len(x), step)], x.size))
    if not np.isfinite(spreads).all():
        raise InputError("a column is too large for floating point once it is squared; rescale it")
    return centres, scales, spreads
