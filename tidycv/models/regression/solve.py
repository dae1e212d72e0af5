"""Find the estimates of one regression, dropping aliased columns as R does, and check the answer.

This is what statsmodels lacks: R's aliasing, a start that is safe, steps that cannot overshoot, and a test for
separation. `backend` then has statsmodels fit the model from here.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.notices import importing
from tidycv.linalg.batches import Batch, LevelBatch
from tidycv.linalg.newton import Optimum, maximize
from tidycv.linalg.qr import (
    QRFactor,
    cross_products,
    factorize,
    inflation_of,
    inverse_roots,
    invert_triangle,
    working_basis,
)
from tidycv.models.regression.absorbed import Absorbed
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Problem

_ONLY = np.zeros(1, dtype=np.int64)  # the one problem of a batch
_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Solution:
    """`beta` holds the coefficients of the `kept` columns, and `eta` the linear predictors.

    `whitener.T @ columns` is a well-conditioned basis of the kept columns. `root @ root.T` is the covariance of `beta`
    over the dispersion, if that came at no cost. With an `absorbed` factor both are sparse, and there is no `qr`.
    """

    beta: Array
    eta: Array
    kept: Array
    whitener: Any
    root: Any = None
    qr: QRFactor | None = None
    absorbed: Absorbed | None = None
    converged: bool = True
    separated: bool = False
    iterations: int = 1


@np.errstate(all="ignore")
def solve(problem: Problem, family: Family, tolerance: float) -> Solution:
    """A column is aliased if less than `tolerance` of it lies outside the columns before it."""
    if problem.positions is None:
        absorbed = Absorbed.find(problem.blueprint.codings, problem.predictors, family, problem.y, problem.rows)
        if absorbed and (solution := _solve_absorbed(problem, family, absorbed)):
            return solution
    qr = factorize(problem.augmented, problem.weights, tolerance)
    whitener, columns = invert_triangle(qr.r), problem.columns[qr.kept] if len(qr.aliased) else problem.columns
    if family.is_linear or not len(qr.kept):
        beta = whitener @ qr.effects
        return Solution(beta, beta @ columns + problem.shift, qr.kept, whitener, whitener, qr)
    basis, transform = working_basis(problem.columns, qr)
    batch = Batch(family, basis, problem.y, problem.prior, problem.offset, roots_of=damped_roots)
    found = find_optimum(batch, family)
    beta, eta = found.beta[0], found.beta[0] @ basis + problem.shift
    converged = bool(found.converged[0]) and is_stationary(problem, family, basis, eta)
    beta = beta if transform is None else transform @ beta
    solution = Solution(beta, eta, qr.kept, whitener, None, qr, None, converged, False, found.iterations)
    is_singular = inflation_of(batch.roots[0], _squares(basis, problem.prior) * family.information(eta).mean()) > 1e10
    return solution if converged and not is_singular else _diagnose(problem, family, columns, solution)


def is_stationary(problem: Problem, family: Family, columns: Any, eta: Array) -> bool:
    """Whether the score equations `X' (w * score) = 0` hold, relative to the size of the terms that they add up."""
    with np.errstate(all="ignore"):
        score = problem.weigh(family.score(problem.y, eta))
        rounding = 1e-3 * problem.weigh(family.information(eta)) * np.maximum(family.room(eta), np.abs(eta))
        return bool((np.abs(columns @ score) <= 1e-6 * (abs(columns) @ (np.abs(score) + rounding))).all())


def find_optimum(batch: Batch, family: Family, tolerance: float = 1e-9) -> Optimum:
    """The optimum of a batch of one problem, from the best of several starts."""
    least_gain = family.can_separate * 1e-11 * _resolution(batch.y, batch.weights)
    if (rough := _sample_optimum(batch, family)) is not None:
        found = maximize(batch, rough, tolerance=tolerance, most_steps=12, least_gain=least_gain)
        if found.converged[0]:
            return found
    with np.errstate(all="ignore"):
        starts = [(batch.deviance(_ONLY, start)[0], start) for start in _starts(batch, family)]
    if not (starts := [pair for pair in starts if np.isfinite(pair[0])]):
        raise InputError(
            f"no coefficients keep the means of family {family.name} with the {family.link_name} link in range; "
            "add an intercept, or use another link"
        )
    best, lowest = None, np.inf
    for _, start in sorted(starts, key=lambda pair: pair[0]):
        batch.origin = None
        found = maximize(batch, start, tolerance=tolerance, least_gain=least_gain)
        if family.has_one_optimum:
            return found
        # Here starts can lead to different optima, so each is followed.
        if (deviance := batch.deviance(_ONLY, found.beta)[0] * (1 - 1e-9 * found.converged[0])) < lowest or not best:
            best, lowest = found, deviance
    assert best
    return best


def _squares(columns: Array, weights: Array) -> Array:
    return np.einsum("ij,ij,j->i", columns, columns, weights)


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
    return (
        found.beta
        if found.converged[0] and inflation_of(sample.roots[0], _squares(columns, weights[0])) < 1e6
        else None
    )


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
    offset, counted = np.broadcast_to(offset, weights.shape), {"axis": -1, "keepdims": True, "where": weights > 0}
    if family.has_units:  # the linear predictor must stay positive
        return family.link.forward(mean) - offset.min(initial=np.inf, **counted)  # type: ignore[call-overload]
    return family.link.forward(mean) - offset.max(initial=-np.inf, **counted)  # type: ignore[call-overload]


def damped_roots(hessians: Array, which: Array | None = None) -> Array:
    """Inverse roots that exist even where a few rows carry nearly all the curvature."""
    diagonal = np.abs(hessians.diagonal(axis1=1, axis2=2))
    damping = 1e-14 * diagonal + 1e-30 * diagonal.max(initial=0)
    return inverse_roots(hessians + damping[:, None] * np.eye(hessians.shape[1]))


def _diagnose(problem: Problem, family: Family, columns: Array, solution: Solution) -> Solution:
    """Tell separation from a few extreme rows, for a fit that has run some means to the edge of their range.

    There is separation if the other rows cannot determine every coefficient. If they can, the extreme rows only hid
    them from the solver, and their fit is the fit to all rows.
    """
    if not family.can_separate:
        return solution
    y, weights = problem.y, problem.prior
    with np.errstate(all="ignore"):
        is_fitted = weights * np.abs(y - family.mean(solution.eta)) < 1e-9 * _resolution(y, weights)
    inside = np.flatnonzero(~(is_fitted & np.isin(y, family.distribution.bounds)))
    if len(inside) == len(y):
        return solution
    rest = np.vstack([columns, y])[:, inside]
    if not len(inside) or len((qr := factorize(rest, weights[inside], 1e-11)).aliased):
        return replace(solution, converged=True, separated=True)
    basis, transform = working_basis(rest[:-1], qr)
    offset = None if problem.offset is None else problem.offset[inside]
    found = find_optimum(Batch(family, basis, y[inside], weights[inside], offset, roots_of=damped_roots), family)
    beta = found.beta[0] if transform is None else transform @ found.beta[0]
    eta = beta @ columns + problem.shift
    if found.converged[0] and is_stationary(problem, family, columns, eta):
        return replace(solution, beta=beta, eta=eta, converged=True)
    return solution


def _solve_absorbed(problem: Problem, family: Family, absorbed: Absorbed) -> Solution | None:
    """The fit by sums over a factor's levels, or None if it is not clear-cut, as with an aliased column."""
    codes, weights = absorbed.codes(problem.predictors, problem.rows), problem.prior
    columns = problem.predictors.matrix(problem.rows, absorbed.others(problem.blueprint.codings))
    means = absorbed.means(codes, columns, weights)
    if not np.isfinite(means).all() or not np.bincount(codes, minlength=absorbed.levels).all():
        return None
    centred = np.vstack([columns - means[:, codes], problem.y])
    qr = factorize(centred, weights, 1e-7)
    if len(qr.aliased) or inflation_of(transform := invert_triangle(qr.r), _squares(columns, weights)) > 1e10:
        return None
    basis, p = transform.T @ centred[:-1], len(columns)
    edges = absorbed.edges(codes, family, problem.y, weights[None])[0]
    batch = LevelBatch(codes, absorbed.levels, family, basis, problem.y, weights * (edges[codes] == 0), problem.offset)
    beta = np.append(np.zeros(p), np.repeat(null_start(family, problem.y, weights, problem.offset), absorbed.levels))[
        None
    ]
    if family.is_linear:
        batch.refresh(_ONLY, beta)
        found = Optimum(beta + batch.solve(_ONLY, batch.gradient(_ONLY, beta)), np.ones(1, dtype=bool), 1)
    else:
        found = maximize(batch, beta, most_steps=40)
    slopes, effects = found.beta[0, :p], found.beta[0, p:]
    rest = slopes @ basis + problem.shift
    if edges.any():
        effects = np.where(edges, absorbed.at_edges(codes, family, rest[None], weights, edges)[0], effects)
    batch.weights = weights[None]
    batch.refresh(_ONLY, np.append(slopes, effects)[None], expected=True)
    if not (found.converged[0] and np.isfinite(batch.roots).all()):
        return None
    to_coefficients = _to_coefficients(absorbed, problem, transform, means)
    root = to_coefficients @ _level_root(batch)
    beta, kept = to_coefficients @ np.append(slopes, effects), np.arange(p + absorbed.levels)
    eta = rest + effects[codes]
    return Solution(beta, eta, kept, root, root, None, absorbed, True, bool(edges.any()), found.iterations)


def _level_root(batch: LevelBatch) -> Any:
    """A sparse root of the covariance of the slopes and the effects, from the parts of their Hessian."""
    with importing():
        from scipy import sparse

    root, means, own = batch.roots[0], batch.level_means[0], sparse.diags_array(batch.level_totals[0] ** -0.5)
    return sparse.hstack([np.vstack([root, -means.T @ root]), sparse.vstack([sparse.csr_array(means.shape), own])])


def _to_coefficients(absorbed: Absorbed, problem: Problem, transform: Array, means: Array) -> Any:
    """The sparse matrix that turns slopes on a centred basis, and an effect per level, into R's coefficients."""
    with importing():
        from scipy import sparse

    p, levels = means.shape
    uncentre = sparse.hstack([np.vstack([transform, -means.T @ transform]), sparse.eye_array(p + levels, levels, k=-p)])
    # The intercept is the first level's effect, and each dummy's coefficient is a difference from it.
    later, size = np.arange(p + 1, p + levels), (p + levels, p + levels)
    contrast = sparse.eye_array(p + levels) - sparse.coo_array(
        (np.ones(len(later)), (later, np.full(len(later), p))), size
    )
    return sparse.csr_array(contrast @ uncentre)[np.argsort(np.concatenate(absorbed.positions(problem.blueprint)))]
