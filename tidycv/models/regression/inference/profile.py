"""Profile-likelihood intervals for the coefficients of a GLM.

Hold one coefficient at some distance from its estimate, refit the others, and let

    r(distance) = sqrt((deviance - least deviance) / dispersion).

A bound lies where r reaches the normal quantile. R reads it off a spline through a few refits. Here it is solved for
by Newton's method, which is quick because r is nearly a straight line.
"""

import numpy as np
from scipy import linalg

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, listing
from tidycv.core.running.notices import warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import maximize
from tidycv.linalg.qr import dense, factorize, invert_triangle
from tidycv.models.inference.wald import critical_value
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.solving.optimum import damped_roots, find_optimum, is_stationary

_MOST_REFITS = 60
_FARTHEST = 1e4  # in units of the first distance that is tried


@one_blas_thread()
@np.errstate(all="ignore")
def profile_bounds(fit: Regression, level: float) -> Array:
    """The bounds of the coefficients that are not aliased, of shape (2, coefficients), with NaN where there is none."""
    columns, target = fit.kept_columns(), float(critical_value(level, np.inf))
    if fit.separated:  # the information is singular, so the basis is made orthonormal without it
        root = invert_triangle(factorize(np.vstack([columns, fit.eta]), fit.problem.weights, 0).r)
    else:
        root = dense(fit.root)
    basis, bounds = root.T @ columns, np.full((2, len(fit.beta)), np.nan)
    if not (fit.converged and fit.dispersion > 0 and np.isfinite(root).all()):
        warn(f"the bounds are null, because {fit.title} did not converge or fits its rows exactly; use fewer terms")
        return bounds
    for at, row in enumerate(root):
        # A step of 1 along `axis` moves this coefficient by `length`, and no step along `others` moves it.
        length = np.linalg.norm(row)
        axis, others = row / length @ basis, linalg.null_space(row[None] / length).T @ basis
        for side, sign in enumerate((-1, 1)):
            bounds[side, at] = fit.beta[at] + sign * length * _Profile(fit, sign * axis, others).crossing(target)
    names = fit.column_names()
    if lost := [names[at] for at in fit.kept[np.isnan(bounds).any(axis=0)]]:
        warn(
            f"some bounds of {listing(lost, 4)} are null, because the profile never crosses "
            "the level there, as under separation or at the edge of the range of means; drop or merge such terms"
        )
    return bounds


class _Profile:
    """The refits whose linear predictors are `fit.eta + distance * axis + slopes @ others`.

    axis: (rows,). others: (coefficients - 1, rows).
    """

    def __init__(self, fit: Regression, axis: Array, others: Array) -> None:
        self.fit, self.axis, self.others = fit, axis, others
        self.slopes = np.zeros((1, len(others)))
        self.batch = Batch(fit.family, others, fit.problem.y, fit.problem.prior, roots_of=damped_roots)

    def crossing(self, target: float) -> float:
        """The distance at which r equals `target`, or NaN."""
        fit = self.fit
        first = 1 / np.abs(self.axis).max() if fit.separated else target * np.sqrt(fit.dispersion)
        distance, below, above = first, 0.0, np.inf
        for _ in range(_MOST_REFITS):
            r, slope = self._at(distance)
            step = (target - r) / slope
            if abs(target - r) < 1e-5 and np.isfinite(step):
                return distance + step
            # Where no fit is in range, r is NaN, and the search turns back.
            below, above = (distance, above) if r < target else (below, distance)
            if below > _FARTHEST * first or above - below < 1e-9 * below:
                break
            is_safe = below < distance + step < min(above, 4 * distance)
            distance = distance + step if is_safe else min((below + above) / 2, 2 * below or np.inf)
        return np.nan

    def _at(self, distance: float) -> tuple[float, float]:
        """r, and its derivative."""
        fit, problem = self.fit, self.fit.problem
        eta = self._refit(fit.eta + distance * self.axis)
        rise = problem.prior @ fit.family.deviance_at(problem.y, eta) - fit.deviance
        r = np.sqrt(np.maximum(rise, 0) / fit.dispersion)
        return r, -(self.axis @ problem.weigh(fit.family.score(problem.y, eta))) / (fit.dispersion * r)

    def _refit(self, offset: Array) -> Array:
        """The best linear predictors: from the last refit if that converges, else from a fresh start, or else NaN."""
        if not len(self.others):
            return offset
        fit, batch = self.fit, self.batch
        batch.offset = offset[None]
        found = None if fit.separated else maximize(batch, self.slopes, tolerance=1e-7, most_steps=25)
        if found is None or not found.converged[0]:
            try:
                found = find_optimum(batch, fit.family)
            except InputError:  # no start keeps the means in range
                return offset * np.nan
        eta = offset + found.beta[0] @ self.others
        cannot_converge = fit.separated and fit.family.has_one_optimum
        if found.converged[0]:
            self.slopes = found.beta
        elif not (cannot_converge or is_stationary(fit.problem, fit.family, self.others, eta)):
            batch.origin = None
            return offset * np.nan
        return eta
