"""Elastic-net fits along a path of penalties, each started from the one before.

    minimize  sum_i w_i loss(y_i, offset_i + x_i' b)  +  penalty * sum_j (lasso_j |b_j| + ridge_j b_j^2 / 2)

x: (columns, rows), of similar scale. The weights w sum to 1. A path has the shape (penalties, columns), with the
largest penalty first. An intercept is a column like any other, whose `lasso` and `ridge` are 0.
"""

import math
import operator
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.active_set import ActiveSet, Shrinkage
from tidycv.linalg.batches import Likelihood
from tidycv.linalg.qr import cross_products

_MOST_STEPS = 60
_TOLERANCE = 1e-7  # for the largest error in a linear predictor
_STRETCH = 10  # penalties to fit between two checks of all the columns


class Path(NamedTuple):
    """The coefficients at each penalty, and whether each fit converged."""

    betas: Array
    converged: Array

    @staticmethod
    def empty(penalties: int, columns: int) -> "Path":
        return Path(np.zeros((penalties, columns)), np.zeros(penalties, dtype=bool))


@dataclass(frozen=True, eq=False)
class ElasticNet:
    """The arrays of one problem. The loss is minus a concave log-likelihood, or if None, half the squared error."""

    x: Array
    y: Array
    weights: Array
    offset: Array | float
    loss: Likelihood | None
    shrinkage: Shrinkage

    def take(self, columns: Array) -> "ElasticNet":
        return replace(self, x=self.x[columns], shrinkage=self.shrinkage.take(columns))

    def eta(self, betas: Array) -> Array:
        """The linear predictors, for one vector of coefficients or for a path."""
        return betas @ self.x + self.offset

    def scores(self, eta: Any) -> Array:
        return self.weights * (self.loss.score(self.y, eta) if self.loss else self.y - eta)

    def slope(self, eta: Any) -> Array:
        """How fast the loss falls with each coefficient."""
        return np.dot(self.x, self.scores(eta))  # unlike `@`, this lets other threads run however short the result


def fit_path(problem: ElasticNet, penalties: Array) -> Path:
    """The fit at each of some descending penalties."""
    count, rows = problem.x.shape
    if problem.shrinkage.lasso.any():
        if count > max(150, rows // 10):  # all the cross-products would cost more than finding the few that matter
            return _screened_path(problem, penalties)
    elif np.count_nonzero(problem.shrinkage.ridge) > rows:
        return _wide_ridge_path(problem, penalties)
    return _dense_path(problem, penalties, np.zeros(count))


def least_squares_path(hessian: Array, linear: Array, shrinkage: Shrinkage, penalties: Array, start: Array) -> Path:
    """The path for squared error, from the cross-products X'WX and X'Wy."""
    solver, betas = ActiveSet(hessian, shrinkage, start), np.empty((len(penalties), len(linear)))
    fits: deque[tuple[float, Array]] = deque(maxlen=2)
    for at, penalty in enumerate(penalties.tolist()):
        betas[at] = solver.minimize(linear, penalty, _extrapolate(fits, penalty) if fits else None)
        fits.append((penalty, np.array([solver.beta, solver.slope])))
    return Path(betas, np.ones(len(penalties), dtype=bool))


def _extrapolate(known: Sequence[tuple[float, Array]], penalty: float) -> Array:
    """Follow the polynomial through the values at the last few penalties, unless the next penalty is far from them."""
    knots = [knot for knot, _ in known]
    if len(knots) == 1 or knots[-1] - penalty > 2 * min(map(operator.sub, knots, knots[1:])):
        return known[-1][1]
    weights = [math.prod([(penalty - other) / (knot - other) for other in knots if other != knot]) for knot in knots]
    return reduce(operator.iadd, [weight * value for weight, (_, value) in zip(weights, known, strict=True)])


def _dense_path(problem: ElasticNet, penalties: Array, start: Array) -> Path:
    if problem.loss is None:
        hessian, linear = cross_products(problem.x, problem.weights), problem.slope(problem.offset)
        return least_squares_path(hessian, linear, problem.shrinkage, penalties, start)
    newton, path = _Newton(problem, problem.loss, start), Path.empty(len(penalties), len(start))
    for at, penalty in enumerate(penalties.tolist()):
        path.converged[at], path.betas[at] = newton.fit(penalty), newton.beta
        if not path.converged[at]:  # the outcomes are separated, and stay so under smaller penalties
            break
    return path


class _Newton:
    """Proximal Newton steps: each minimizes the penalty plus a quadratic expansion of the loss.

    In a large problem a Hessian costs as much as many steps. After the first fit, which starts far from its answer,
    it is therefore kept for as long as the steps shrink quickly.
    """

    def __init__(self, problem: ElasticNet, loss: Likelihood, start: Array) -> None:
        self.problem, self.loss, self.beta = problem, loss, start
        self.reach = np.maximum(problem.x.max(axis=1), -problem.x.min(axis=1))
        self.is_small = problem.x.size * len(start) < 1e6
        self.fits: deque[tuple[float, Array, Array]] = deque(maxlen=3)  # penalty, coefficients, slope of the loss
        self._renew_hessian(problem.eta(start))

    def _renew_hessian(self, eta: Array) -> None:
        problem = self.problem
        hessian = cross_products(problem.x, problem.weights * self.loss.curvature(problem.y, eta))
        self.solver, self.hessian_eta = ActiveSet(hessian, problem.shrinkage, self.beta), eta

    def fit(self, penalty: float) -> bool:
        """Move `beta` to the fit at the next penalty, and return whether it converged."""
        problem, is_exact = self.problem, self.is_small or not self.fits
        last_length, is_stale = np.inf, self.is_small
        if self.fits:
            linears = [(known, self.solver.hessian @ beta + slope) for known, beta, slope in self.fits]
            self._step_towards(self.solver.minimize(_extrapolate(linears, penalty), penalty), penalty)
        for _ in range(_MOST_STEPS):
            eta = problem.eta(self.beta)
            # Until a linear predictor has moved by 1, no row's curvature has changed by more than a factor of e.
            if is_stale or np.abs(eta - self.hessian_eta).max() > 1:
                self._renew_hessian(eta)
            target = self.solver.minimize(self.solver.hessian @ self.beta + problem.slope(eta), penalty)
            length = (np.abs(target - self.beta) * self.reach).max(initial=0)
            self._step_towards(target, penalty)
            # Under an old Hessian the steps shrink by a steady ratio, which tells how large an error is left.
            if is_exact:
                ratio = 0.1
            elif last_length < np.inf:
                ratio = max(length / last_length, 0.01)
            else:
                ratio = 0.05
            if length * min(ratio, 1) < _TOLERANCE:
                target[(np.abs(target) < 1e-11) & (problem.shrinkage.lasso > 0)] = 0  # on the point of entering
                self.fits.append((penalty, target, self.solver.slope))
                return True
            last_length, is_stale = length, is_exact or ratio > 0.2
        return False

    def _step_towards(self, target: Array, penalty: float) -> None:
        """Take a short step whole. Halve a long one for as long as the objective is rising at its end."""
        problem, share, step = self.problem, 1.0, target - self.beta
        if np.abs(step) @ self.reach > 0.5 and (length := np.abs(change := step @ problem.x).max()) > 0.5:
            eta = problem.eta(self.beta)
            extra_cost = penalty * (problem.shrinkage.cost(target) - problem.shrinkage.cost(self.beta))
            with np.errstate(all="ignore"):
                while share * length > 0.5 and not change @ problem.scores(eta + share * change) >= extra_cost:
                    share /= 2
        self.beta = target if share == 1 else self.beta + share * step


def _wide_ridge_path(problem: ElasticNet, penalties: Array) -> Path:
    """Ridge coefficients lie in the span of the rows, so a basis of that span can stand for the penalized columns."""
    ridge = problem.shrinkage.ridge
    free, penalized = np.flatnonzero(ridge == 0), np.flatnonzero(ridge)
    scales = ridge[penalized, None] ** -0.5
    basis, lengths, rotated = np.linalg.svd(problem.x[penalized] * scales, full_matrices=False)
    rank = np.count_nonzero(lengths > 1e-13 * lengths[0])
    scale = np.sqrt(len(problem.y))  # gives the new columns a mean square of 1
    charges = np.concatenate((ridge[free], (scale / lengths[:rank]) ** 2))
    x = np.vstack((problem.x[free], scale * rotated[:rank]))
    found = _dense_path(replace(problem, x=x, shrinkage=Shrinkage(0 * charges, charges)), penalties, 0 * charges)
    betas = np.empty((len(penalties), len(ridge)))
    betas[:, free] = found.betas[:, : len(free)]
    betas[:, penalized] = (found.betas[:, len(free) :] * scale / lengths[:rank]) @ (basis[:, :rank] * scales).T
    return Path(betas, found.converged)


def _screened_path(problem: ElasticNet, penalties: Array) -> Path:
    """Fit a stretch of the path on the likeliest columns, and keep as much of it as no other column would improve."""
    lasso = problem.shrinkage.lasso
    per_penalty = np.divide(1, lasso, out=np.zeros(len(lasso)), where=lasso > 0)

    def entry_penalties(eta: Array) -> Array:
        """For each column, the penalty below which it would enter the fits with these linear predictors."""
        return np.abs(problem.scores(eta) @ problem.x.T) * per_penalty

    start, missed, done = np.zeros(len(lasso)), lasso == 0, 0
    entry, wanted = entry_penalties(problem.eta(start)), len(penalties)
    # A small first penalty is quicker to reach by way of larger ones.
    waypoints = entry.max() * 0.7 ** np.arange(1, 40)
    penalties = np.concatenate((waypoints[waypoints > 1.2 * penalties[0]], penalties))
    path = Path.empty(len(penalties), len(lasso))
    while done < len(penalties):
        chosen = missed | (start != 0)
        chosen[np.argsort(-entry)[: 50 + int(1.6 * np.count_nonzero(start))]] = True
        columns, stretch = np.flatnonzero(chosen), slice(done, done + _STRETCH)
        found = _dense_path(smaller := problem.take(columns), penalties[stretch], start[columns])
        path.betas[stretch], path.converged[stretch] = 0, found.converged
        path.betas[stretch, columns] = found.betas
        entries = entry_penalties(smaller.eta(found.betas))
        # A column that only ties with an active one is missed too, since the tie may be settled in its favour.
        misses = (entries > (1 - 1e-6) * penalties[stretch, None]) & ~chosen
        good = int(np.append(misses.any(axis=1), True).argmax())
        last = min(good, len(entries) - 1)
        start, entry, done = path.betas[done + last].copy(), entries[last], done + good
        missed = (lasso == 0) if good else chosen
        missed[np.argsort(-entry * misses[last])[: min(misses[last].sum(), len(columns))]] = True
    return Path(path.betas[-wanted:], path.converged[-wanted:])
