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
from tidycv.linalg.active_set import Shrinkage
from tidycv.linalg.batches import Likelihood
from tidycv.linalg.pivoting import ActiveSets
from tidycv.linalg.qr import cross_products, weighted_products

_MOST_STEPS = 60
_TOLERANCE = 1e-7  # for the largest error in a linear predictor
_SLIGHT_STEP = 0.003  # of a linear predictor, which cannot have made a Hessian stale
_STRETCH = 0.6  # the penalty may fall to this share of itself between two checks of all the columns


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

    @property
    def is_wide(self) -> bool:
        """Whether the cross-products of all the columns would cost more than working round them."""
        count, rows = self.x.shape
        if self.shrinkage.lasso.any():
            return count > max(150, rows // 10)
        return np.count_nonzero(self.shrinkage.ridge) > rows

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
    if not problem.is_wide:
        return _dense_path(problem, penalties, np.zeros(len(problem.x)))
    if problem.shrinkage.lasso.any():
        return _screened_path(problem, penalties)
    return _wide_ridge_path(problem, penalties)


def newton_paths(problems: Sequence[ElasticNet], penalties: Array, start: Array) -> list[Path]:
    """The paths of problems with a likelihood, which differ only in their weights and their shrinkage."""
    newton = _Newton(problems, start)
    betas = np.zeros((len(problems), len(penalties), len(start)))
    converged = np.zeros(betas.shape[:2], dtype=bool)
    live = np.arange(len(problems))
    for at, penalty in enumerate(penalties.tolist()):
        converged[:, at] = newton.fit(live, penalty)
        betas[:, at] = newton.beta
        live = converged[:, at].nonzero()[0]  # outcomes that are separated stay so under smaller penalties
        if not len(live):
            break
    return list(map(Path, betas, converged))


def least_squares_paths(
    hessians: Array, linears: Array, shrinkages: Sequence[Shrinkage], penalties: Array, start: Array
) -> list[Path]:
    """The paths for squared error, from the cross-products X'WX and X'Wy of each problem."""
    solvers = ActiveSets(shrinkages)
    every = np.arange(len(linears))
    solvers.renew(every, hessians, start)
    betas = np.empty((len(linears), len(penalties), len(start)))
    fits: deque[tuple[float, Array]] = deque(maxlen=2)
    for at, penalty in enumerate(penalties.tolist()):
        betas[:, at] = solvers.minimize(every, linears, penalty, _extrapolate(fits, penalty) if fits else None)
        fits.append((penalty, np.array([solvers.beta, solvers.slope])))
    return [Path(own, np.ones(len(penalties), dtype=bool)) for own in betas]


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
        return least_squares_paths(hessian[None], linear[None], [problem.shrinkage], penalties, start)[0]
    return newton_paths([problem], penalties, start)[0]


class _Newton:
    """Proximal Newton steps: each minimizes the penalty plus a quadratic expansion of the loss.

    The problems advance together, so that one product with the columns serves them all. `beta` has the shape
    (problems, columns), and `which` numbers some of the problems.

    In a large problem a Hessian costs as much as many steps. After the first fit, which starts far from its answer,
    it is therefore kept for as long as the steps shrink quickly.
    """

    def __init__(self, problems: Sequence[ElasticNet], start: Array) -> None:
        self.problems = problems
        self.shared = shared = problems[0]
        assert shared.loss
        self.loss = shared.loss
        self.weights = np.array([problem.weights for problem in problems])
        self.is_counted = (self.weights > 0).astype(float)
        self.reach = np.maximum(shared.x.max(axis=1), -shared.x.min(axis=1))
        self.is_small = shared.x.size * len(start) < 1e6
        self.beta = np.tile(start, (len(problems), 1))
        self.fits: deque[tuple[float, Array]] = deque(maxlen=4)  # a penalty, then the coefficients and the slopes
        self.solvers = ActiveSets([problem.shrinkage for problem in problems])
        self.hessian_eta = np.zeros(self.weights.shape)

    def fit(self, which: Array, penalty: float) -> Array:
        """Move `beta` to the fits at the next penalty, and flag the problems that converged."""
        is_exact = self.is_small or not self.fits
        if self.fits:
            beta, slope = _extrapolate(self.fits, penalty)
            self._step(which, beta[which], slope[which], penalty)
        converged = np.zeros(len(self.problems), dtype=bool)
        last_length = np.full(len(which), np.inf)
        is_stale = np.full(len(which), is_exact)
        for steps in range(_MOST_STEPS):
            beta = self.beta[which]
            eta = self._eta(which, beta)
            if not is_exact and last_length.max() > _SLIGHT_STEP:
                is_stale |= self._have_drifted(which, eta)
            if np.count_nonzero(is_stale):
                self._renew_hessians(which[is_stale], eta[is_stale])
            length = self._step(which, beta, self._slopes(which, eta), penalty)
            # Under an old Hessian the steps shrink by a steady ratio, which tells how large an error is left.
            if is_exact or not steps:
                ratio = np.full(len(which), 0.1 if is_exact else 0.05)
            else:
                ratio = np.minimum(np.maximum(length / last_length, 0.01), 1)
            is_short = length * ratio < _TOLERANCE
            converged[which] = is_short
            (going,) = (~is_short).nonzero()
            if not len(going):
                break
            which, last_length = which[going], length[going]
            is_stale = (ratio[going] > 0.2) | is_exact
        self.beta[(np.abs(self.beta) < 1e-11) & (self.shared.shrinkage.lasso > 0)] = 0  # on the point of entering
        self.fits.append((penalty, np.array([self.beta, self.solvers.slope])))
        return converged

    def _of(self, values: Array, which: Array) -> Array:
        return values if len(which) == len(values) else values[which]

    def _eta(self, which: Array, beta: Array) -> Array:
        eta = beta.dot(self.shared.x)
        eta += self.shared.offset
        eta *= self._of(self.is_counted, which)  # a row without weight must not overflow
        return eta

    def _have_drifted(self, which: Array, eta: Array) -> Array:
        """Until a linear predictor has moved by 1, no row's curvature has changed by more than a factor of e."""
        drift = eta - self._of(self.hessian_eta, which)
        return np.abs(drift, out=drift).max(axis=1) > 1

    def _renew_hessians(self, which: Array, eta: Array) -> None:
        curvatures = self.weights[which] * self.loss.curvature(self.shared.y, eta)
        self.solvers.renew(which, weighted_products(self.shared.x, curvatures), self.beta[which])
        self.hessian_eta[which] = eta

    def _slopes(self, which: Array, eta: Array) -> Array:
        """How fast each loss falls with each coefficient."""
        scores = self.loss.score(self.shared.y, eta)
        scores *= self._of(self.weights, which)
        return scores.dot(self.shared.x.T)

    def _step(self, which: Array, beta: Array, slope: Array, penalty: float) -> Array:
        """Move towards the minima of the expansions that have this `slope` at `beta`, and give the steps' lengths."""
        linears = (self._of(self.solvers.hessians, which) @ beta[:, :, None])[:, :, 0] + slope
        targets = self.solvers.minimize(which, linears, penalty)
        moves = np.abs(targets - self._of(self.beta, which)) * self.reach
        for at in (moves.sum(axis=1) > 0.5).nonzero()[0].tolist():
            targets[at] = self._shortened(int(which[at]), targets[at], penalty)
        self.beta[which] = targets
        return moves.max(axis=1, initial=0)

    def _shortened(self, own: int, target: Array, penalty: float) -> Array:
        """Where a step ends. A long one is halved for as long as the objective is rising at its end."""
        problem, beta = self.problems[own], self.beta[own]
        change = (target - beta) @ problem.x * self.is_counted[own]
        length = np.abs(change).max()
        if length <= 0.5:
            return target
        eta = self._eta(np.array([own]), beta[None])[0]
        extra_cost = penalty * (problem.shrinkage.cost(target) - problem.shrinkage.cost(beta))
        share = 1.0
        with np.errstate(all="ignore"):
            while share * length > 0.5 and not change @ problem.scores(eta + share * change) >= extra_cost:
                share /= 2
        return target if share == 1 else beta + share * (target - beta)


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
        return np.abs(problem.x @ problem.scores(eta).T).T * per_penalty

    start, missed, done = np.zeros(len(lasso)), lasso == 0, 0
    entry, wanted = entry_penalties(problem.eta(start)), len(penalties)
    # A small first penalty is quicker to reach by way of larger ones.
    waypoints = entry.max() * 0.7 ** np.arange(1, 40)
    penalties = np.concatenate((waypoints[waypoints > 1.2 * penalties[0]], penalties))
    path = Path.empty(len(penalties), len(lasso))
    while done < len(penalties):
        chosen = missed | (start != 0)
        chosen[np.argsort(-entry)[: 50 + int(1.6 * np.count_nonzero(start))]] = True
        columns = np.flatnonzero(chosen)
        within_reach = np.count_nonzero(penalties >= _STRETCH * penalties[max(done - 1, 0)])
        stretch = slice(done, max(done + 1, within_reach))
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
