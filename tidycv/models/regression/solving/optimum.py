"""Find the optimum of one GLM, and check it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import Optimum, maximize
from tidycv.linalg.qr import Aliasing, cross_products, inflation_of, inverse_roots, sums_of_squares
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.problem import Problem

ONLY = np.zeros(1, dtype=np.int64)  # the one problem of a batch
_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Solution:
    """`beta` holds the coefficients of the `kept` columns, and `eta` the linear predictors.

    `whitener.T @ columns` is a well-conditioned basis of the kept columns. `root @ root.T` is the covariance of `beta`
    over the dispersion. With an `absorbed` factor both are sparse. `root` is given if it came at no cost.
    """

    beta: Array
    eta: Array
    kept: Array
    whitener: Any
    root: Any = None
    aliasing: Aliasing | None = None
    absorbed: Absorbed | None = None
    converged: bool = True
    separated: bool = False
    iterations: int = 1


def is_stationary(problem: Problem, family: Family, columns: Any, eta: Array) -> bool:
    """Whether the score equations `X' (w * score) = 0` hold, relative to the size of the terms that they add up."""
    with np.errstate(all="ignore"):
        score = problem.weigh(family.score(problem.y, eta))
        # A row that decides a coefficient alone has a score near 0, so allow for an error of 1e-7 in each `eta`.
        rounding = 0.1 * problem.weigh(family.information(eta)) * np.maximum(family.room(eta), np.abs(eta))
        return bool((np.abs(columns @ score) <= 1e-6 * (abs(columns) @ (np.abs(score) + rounding))).all())


def find_optimum(batch: Batch, family: Family, tolerance: float = 1e-9) -> Optimum:
    """The optimum of a batch of one problem, from the best of several starts."""
    least_gain = least_gain_of(family, batch.y, batch.weights)
    if (rough := _sample_optimum(batch, family)) is not None:
        found = maximize(batch, rough, tolerance=tolerance, most_steps=12, least_gain=least_gain)
        if found.converged[0]:
            return found
    with np.errstate(all="ignore"):
        starts = [(batch.deviance(ONLY, start)[0], start) for start in _starts(batch, family)]
    starts = [(deviance, start) for deviance, start in starts if np.isfinite(deviance)]
    if not starts:
        raise InputError(
            f"no coefficients keep the means of family {family.name} with the {family.link_name} link in range; "
            "add an intercept, or use another link"
        )
    optima = []
    for _, start in sorted(starts, key=lambda pair: pair[0]):
        batch.origin = None
        found = maximize(batch, start, tolerance=tolerance, least_gain=least_gain)
        if family.has_one_optimum:
            return found
        # Here starts can lead to different optima, so each is followed.
        deviance = batch.deviance(ONLY, found.beta)[0]
        if found.converged[0]:  # it wins a tie
            deviance *= 1 - 1e-9
        optima.append((deviance, found))
    return min(optima, key=lambda pair: pair[0])[1]


def _resolution(y: Array, weights: Array) -> float:
    """The size of one event, against which a change in the deviance counts as nothing."""
    return float(weights.max() * min(1, y.max() or 1))


def _sample_optimum(batch: Batch, family: Family) -> Array | None:
    """On tall data, a start from every few rows, if those determine all the coefficients."""
    stride = batch.y.shape[1] // max(_SAMPLE, 200 * len(batch.columns))
    if stride < 3 or family.has_units or not family.has_one_optimum:
        return None
    columns, y, weights = (np.ascontiguousarray(part[:, ::stride]) for part in (batch.columns, batch.y, batch.weights))
    offset = None if batch.offset is None else batch.offset[:, ::stride]
    sample = Batch(family, columns, y, weights, offset, roots_of=damped_roots)
    found = maximize(sample, _starts(sample, family)[0], tolerance=1e-2, most_steps=8)
    if not found.converged[0]:
        return None
    inflation = inflation_of(sample.roots[0], sums_of_squares(columns, weights[0]))
    return found.beta if inflation < MostInflation.SAMPLE_START else None


@np.errstate(all="ignore")
def _starts(batch: Batch, family: Family) -> list[Array]:
    """The nearest fit to the mean response, and R's start, which is the nearest fit to the responses themselves."""
    columns, y, weights = batch.columns, batch.y[0], batch.weights[0]
    offset = np.zeros(len(y)) if batch.offset is None else batch.offset[0]

    def nearest(eta: Array, row_weights: Array) -> Array:
        root = damped_roots(cross_products(columns, row_weights)[None])[0]
        return (root @ (columns @ (row_weights * (eta - offset)) @ root))[None]

    own = family.start(y, weights)
    mu = own if np.isfinite(family.link.forward(own)).all() else np.maximum(own, np.abs(own).mean() / 10)
    eta = family.link.forward(mu)
    information = family.information(eta)
    return [
        nearest(null_start(family, y, weights, offset) + offset, weights),
        nearest(eta + family.score(y, eta) / information, weights * information),
    ]


def null_start(family: Family, y: Array, weights: Array, offset: Array | None) -> Array:
    """An intercept near that of the null model, which keeps every mean in range. It works along the last axis."""
    mean = (weights * y).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    low, high = family.distribution.bounds
    if family.link_name != "identity" and (low == 0 or family.link_name != "inverse"):
        mean = np.where(mean <= 0, 0.1 * (np.abs(y).max() or 1), np.where(mean >= high, 0.9, mean))
    if offset is None:
        return family.link.forward(mean)
    if family.has_units:  # the linear predictor must stay positive
        return family.link.forward(mean) - np.where(weights > 0, offset, np.inf).min(axis=-1, keepdims=True)
    return family.link.forward(mean) - np.where(weights > 0, offset, -np.inf).max(axis=-1, keepdims=True)


def damped_roots(hessians: Array, which: Array | None = None) -> Array:
    """Inverse roots that exist even where a few rows carry nearly all the curvature."""
    diagonal = np.abs(hessians.diagonal(axis1=1, axis2=2))
    damping = 1e-14 * diagonal + 1e-30 * diagonal.max(initial=0)
    return inverse_roots(hessians + damping[:, None] * np.eye(hessians.shape[1]))


def least_gain_of(family: Family, y: Array, weights: Array) -> float:
    """The gain below which a fit that still moves is running off to infinity."""
    return family.can_separate * 1e-11 * _resolution(y, weights)


def at_the_edge(problem: Problem, family: Family, eta: Array) -> Array:
    """Which rows have a response at the end of its range, and a fitted mean that has all but reached it."""
    y, weights = problem.y, problem.prior
    is_fitted = weights * np.abs(y - family.mean(eta)) < 1e-9 * _resolution(y, weights)
    return is_fitted & np.isin(y, family.distribution.bounds) & family.can_separate


def is_singular(batch: Batch, family: Family, eta: Array) -> bool:
    """Whether some direction has lost nearly all its curvature, so that a short step there proves nothing."""
    typical = sums_of_squares(batch.columns, batch.weights[0]) * family.information(eta).mean()
    return bool(inflation_of(batch.roots[0], typical) > MostInflation.CURVATURE)
