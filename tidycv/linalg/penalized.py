"""Elastic-net fits along a path of penalties, each started from the one before.

    minimize  sum_i w_i loss(y_i, offset_i + x_i' b)  +  penalty * sum_j (lasso_j |b_j| + ridge_j b_j^2 / 2)

x: (columns, rows), of similar scale. The weights w sum to 1. A path has the shape (penalties, columns), with the
largest penalty first. An intercept is a column like any other, whose `lasso` and `ridge` are 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.active_set import solve_lasso
from tidycv.linalg.qr import cross_products

_MOST_STEPS = 60
_CONVERGED = 1e-7  # a Newton step this short in the linear predictor leaves an error of about its square
_FEW_COLUMNS = 150


class Shrinkage(NamedTuple):
    """For each column, what a penalty of 1 charges for its coefficient's size and for half its square."""

    lasso: Array
    ridge: Array

    def take(self, columns: Array) -> "Shrinkage":
        return Shrinkage(self.lasso[columns], self.ridge[columns])

    def times(self, penalty: float) -> "Shrinkage":
        return Shrinkage(penalty * self.lasso, penalty * self.ridge)

    def cost(self, beta: Array) -> float:
        return float(self.lasso @ np.abs(beta) + self.ridge @ beta**2 / 2)

    def minimize(self, hessian: Array, linear: Array, start: Array) -> Array:
        """The minimum of `b' hessian b / 2 - linear' b + cost(b)`."""
        return solve_lasso(hessian + np.diag(self.ridge) if self.ridge.any() else hessian, linear, self.lasso, start)


class Loss(NamedTuple):
    """A convex loss, as functions of `(y, eta)`: its derivative by `eta`, negated, and its second derivative."""

    score: Callable[[Array, Array], Array]
    curvature: Callable[[Array, Array], Array]


class Path(NamedTuple):
    """The coefficients at each penalty, and whether each fit converged."""

    betas: Array
    converged: Array


@dataclass(frozen=True, eq=False)
class ElasticNet:
    """The arrays of one problem. Without a `loss`, it is half the squared error."""

    x: Array
    y: Array
    weights: Array
    offset: Array | float
    loss: Loss | None
    shrinkage: Shrinkage

    def take(self, columns: Array) -> "ElasticNet":
        return replace(self, x=self.x[columns], shrinkage=self.shrinkage.take(columns))

    def scores(self, betas: Array) -> Array:
        """Each row's weighted score, for one vector of coefficients or for a path."""
        eta = betas @ self.x + self.offset
        return self.weights * (self.loss.score(self.y, eta) if self.loss else self.y - eta)


def fit_path(problem: ElasticNet, penalties: Array, start: Array) -> Path:
    """The fit at each of some descending penalties."""
    if len(problem.x) > max(_FEW_COLUMNS, len(problem.y) // 10) and problem.shrinkage.lasso.any():
        return _screened_path(problem, penalties, start)
    return _dense_path(problem, penalties, start)


def least_squares_path(hessian: Array, linear: Array, shrinkage: Shrinkage, penalties: Array, start: Array) -> Path:
    """The path for squared error, from the cross-products X'WX and X'Wy."""
    betas = np.empty((len(penalties), len(linear)))
    for at, penalty in enumerate(penalties.tolist()):
        betas[at] = start = shrinkage.times(penalty).minimize(hessian, linear, start)
    return Path(betas, np.ones(len(penalties), dtype=bool))


def _dense_path(problem: ElasticNet, penalties: Array, start: Array) -> Path:
    x, weights = problem.x, problem.weights
    if problem.loss is None:
        linear = x @ (weights * (problem.y - problem.offset))
        return least_squares_path(cross_products(x, weights), linear, problem.shrinkage, penalties, start)
    path = Path(np.empty((len(penalties), len(x))), np.zeros(len(penalties), dtype=bool))
    for at, penalty in enumerate(penalties.tolist()):
        path.betas[at], path.converged[at] = newton(problem, penalty, start)
        start = path.betas[at] if path.converged[at] else start
    return path


def newton(problem: ElasticNet, penalty: float, beta: Array) -> tuple[Array, bool]:
    """One fit, and whether it converged. Each step minimizes the penalty plus the loss's quadratic expansion."""
    assert problem.loss
    x, y, weights, loss = problem.x, problem.y, problem.weights, problem.loss
    shrinkage = problem.shrinkage.times(penalty)
    for _ in range(_MOST_STEPS):
        eta = beta @ x + problem.offset
        hessian = cross_products(x, weights * loss.curvature(y, eta))
        target = shrinkage.minimize(hessian, hessian @ beta + x @ (weights * loss.score(y, eta)), beta)
        change = (target - beta) @ x
        length = np.abs(change).max()
        if length < _CONVERGED * (1 + np.abs(eta).max() / 100):
            return target, True
        # The curvature changes little within a short step. A long one is halved while the objective rises at its end.
        share, extra_cost = 1.0, shrinkage.cost(target) - shrinkage.cost(beta)
        with np.errstate(all="ignore"):
            while share * length > 0.5 and not (weights * change) @ loss.score(y, eta + share * change) >= extra_cost:
                share /= 2
        beta = target if share == 1 else beta + share * (target - beta)
    return beta, False


def _screened_path(problem: ElasticNet, penalties: Array, start: Array) -> Path:
    """Fit a stretch of the path on the likeliest columns, and keep as much of it as no other column would improve."""
    lasso = problem.shrinkage.lasso
    per_penalty = np.divide(1, lasso, out=np.zeros(len(lasso)), where=lasso > 0)

    def entry_penalties(betas: Array) -> Array:
        """For each column, the penalty below which it would enter these fits."""
        return np.abs(problem.scores(betas) @ problem.x.T) * per_penalty

    path = Path(np.zeros((len(penalties), len(lasso))), np.zeros(len(penalties), dtype=bool))
    entry, missed, done = entry_penalties(start), lasso == 0, 0
    while done < len(penalties):
        chosen = missed | (start != 0)
        chosen[np.argsort(-entry)[: 50 + 2 * np.count_nonzero(start)]] = True
        columns, stretch = np.flatnonzero(chosen), slice(done, done + 12)
        found = _dense_path(problem.take(columns), penalties[stretch], start[columns])
        path.betas[stretch], path.converged[stretch] = 0, found.converged
        path.betas[stretch, columns] = found.betas
        entries = entry_penalties(path.betas[stretch])
        # A column that only ties with an active one is missed too, since the tie may be settled in its favour.
        misses = (entries > (1 - 1e-6) * penalties[stretch, None]) & ~chosen
        good = int(np.append(misses.any(axis=1), True).argmax())
        last = min(good, len(entries) - 1)
        start, entry, done = path.betas[done + last].copy(), entries[last], done + good
        missed = (lasso == 0) if good else chosen
        missed[np.argsort(-entry * misses[last])[: min(misses[last].sum(), len(columns))]] = True
    return path
