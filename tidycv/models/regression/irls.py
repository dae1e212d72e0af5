"""Find a GLM's optimum by iteratively reweighted least squares, halving any step that does not improve it."""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.linalg.qr import cross_products, inverse_root
from tidycv.models.regression.families import Family

MAX_ITERATIONS = 100
_SAMPLE = 8000


@dataclass(frozen=True, eq=False)
class Optimum:
    beta: Array
    iterations: int
    converged: bool
    separated: bool = False


@dataclass(frozen=True, eq=False)
class _Point:
    beta: Array
    eta: Array
    mu: Array
    deviance: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A GLM on well-conditioned `columns`."""

    family: Family
    columns: Array
    y: Array
    weights: Array
    offset: Array | float

    def maximize(self, tolerance: float = 1e-18) -> Optimum:
        """Iterate until a step promises less than `tolerance` of the deviance."""
        with np.errstate(all="ignore"):
            point, before, drifting = self._start(), np.inf, 0
            counts = self.family.can_separate
            for iteration in range(1, MAX_ITERATIONS + 1):
                curvature = self.weights * self.family.curvature(self.y, point.eta, point.mu)
                gradient = self.columns @ (self.weights * self.family.score(self.y, point.eta, point.mu))
                step = self._solve(curvature, gradient)
                gain, size = gradient @ step, point.deviance + 0.1 * counts * self.weights.mean()
                magnitude = curvature @ (point.eta**2 + (not self.family.has_units))  # sets the size of rounding
                moved, whole = self._advance(point, step, 1e-10 * size + 1e-15 * magnitude)
                # Under separation the deviance levels off while some rows keep heading for infinity.
                adrift = counts and gain < 1e-11 * size and np.abs(moved.eta - point.eta).max() > 0.01
                drifting, stuck, point = (drifting + 1) * adrift, moved is point, moved
                settled = gain <= tolerance * size + 1e-28 * magnitude or before <= gain < 1e-14 * size
                if whole and (drifting == 2 or (settled and not adrift)):
                    return Optimum(point.beta, iteration, converged=True, separated=bool(drifting))
                if stuck:
                    break
                before = gain
        return Optimum(point.beta, iteration, converged=False)

    def _solve(self, weights: Array, right: Array) -> Array:
        products = cross_products(self.columns, weights)
        root = inverse_root(products)
        if np.isfinite(root).all():
            return root @ (right @ root)
        return np.linalg.lstsq(products, right)[0] if np.isfinite(products).all() else right * np.nan

    def _point(self, beta: Array) -> _Point:
        eta = beta @ self.columns + self.offset
        mu = self.family.link.inverse(eta)
        deviance = (
            self.weights @ self.family.distribution.deviance(self.y, mu) if self.family.allows(eta, mu) else np.inf
        )
        return _Point(beta, eta, mu, float(deviance))

    def _advance(self, point: _Point, step: Array, slack: float) -> tuple[_Point, bool]:
        """The first of the step, its half, and so on, that is no worse; and whether the whole step was in range."""
        in_range = True
        for halvings in range(40):
            moved = self._point(point.beta + step / 2**halvings)
            if moved.deviance <= point.deviance + slack:
                return moved, in_range
            in_range &= bool(np.isfinite(moved.deviance))
        return point, False

    def _start(self) -> _Point:
        family, link = self.family, self.family.link
        stride = len(self.y) // max(_SAMPLE, 100 * len(self.columns))
        if stride >= 3 and family.has_one_optimum:
            rows = slice(None, None, stride)
            offset = self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset
            part = Likelihood(family, self.columns[:, rows].copy(), self.y[rows], self.weights[rows], offset)
            if (rough := part._rough()) is not None and np.isfinite((point := self._point(rough)).deviance):
                return point
        # R starts from the responses themselves. Where that leads out of range, their mean usually does not.
        own = family.start(self.y, self.weights)
        mu = own if np.isfinite(link.forward(own)).all() else np.maximum(own, np.abs(own).mean() / 10)
        eta = link.forward(mu)
        information = self.weights * family.information(eta, mu)
        working = information * (eta - self.offset) + self.weights * family.score(self.y, eta, mu)
        point = self._point(self._solve(information, self.columns @ working))
        if not np.isfinite(point.deviance):
            level = link.forward(np.array([np.average(mu, weights=self.weights)]))
            point = self._point(self._solve(self.weights, self.columns @ (self.weights * (level - self.offset))))
        if not np.isfinite(point.deviance):
            raise InputError(
                f"no coefficients keep the means of family {family.name} with the {family.link_name} link in range; "
                "add an intercept, or use another link"
            )
        return point

    def _rough(self) -> Array | None:
        """A start from these rows, which are a sample, unless they are too few to pin every column down."""
        if not np.isfinite(inverse_root(cross_products(self.columns, self.weights))).all():
            return None
        try:
            found = self.maximize(1e-4)
        except ValueError:
            return None
        return found.beta if found.converged and found.iterations <= 6 else None
