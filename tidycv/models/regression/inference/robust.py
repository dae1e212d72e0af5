"""Sandwich standard errors, with the values of R's sandwich package.

Let s be each row's score, and z = root' x its columns in the basis where the expected information is the identity.
The covariance of the coefficients is then

    root (U U') root',    with a column U[:, g] = sum of z * s over the rows of cluster g.

Without clusters, each row is its own. statsmodels does not serve here: for a GLM it uses the observed information,
and gives HC0 when asked for HC3.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, SpecError, listing, one_of
from tidycv.core.running.notices import importing, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.qr import blocks, dense
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.inference.diagnostics import hat_values

# The power of 1 - hat that divides each row's squared score.
_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_FULL_LEVERAGE = 1 - 1e-8


def check_kind(kind: str | None, is_clustered: bool) -> None:
    """Refuse a `vcov=` that is unknown, or not offered with clusters."""
    if kind is not None and _POWERS[one_of("vcov", kind, _POWERS)] and is_clustered:
        raise SpecError(f"vcov={kind!r} is not offered with cluster=; use 'HC0' or 'HC1', or leave vcov out")


@one_blas_thread()
def robust_errors(fit: Regression, kind: str) -> Array:
    """The standard errors of `vcovHC`, for the coefficients that are not aliased. One that collapses is NaN."""
    whitened = fit.whitened_columns()
    hat = hat_values(fit, whitened)
    is_alone = hat > _FULL_LEVERAGE
    scores = _scores(fit) / np.where(is_alone, 1, 1 - hat) ** (_POWERS[kind] / 2)
    variances = _variances(fit.root, whitened * scores)
    if kind == "HC1":
        variances *= _inflation(fit.nobs, fit.df_residual)
    if is_alone.any():
        # Such a row is fitted exactly, so it says nothing of its own variance.
        hidden = _variances(fit.root, whitened * np.sqrt(fit.working_weights * is_alone))
        rows = listing(fit.used_rows()[is_alone].tolist(), 4)
        reason = f"they rest on a row with a leverage of 1 (row {rows}); drop it, or merge its level with another"
        _blank(fit, variances, _rests_on(fit, hidden), reason)
    return _errors(fit, variances)


@one_blas_thread()
def clustered_errors(fit: Regression, ways: Sequence[Array], kind: str | None) -> tuple[Array, int]:
    """The standard errors of `vcovCL`, with NaN for one that collapses, and their degrees of freedom.

    Each of `ways` numbers the clusters of the fit's rows from 0. The variance for two ways is the sum of those for
    each, less that for their combinations.
    """
    fewest = min(int(codes.max()) + 1 for codes in ways)
    if fewest < 2:
        raise InputError("cluster has one value in the rows of the fit; give at least two clusters, or use vcov='HC1'")
    whitened, scores = fit.whitened_columns(), _scores(fit)
    variances = np.sum([_one_way(fit.root, whitened, scores, codes) for codes in ways], axis=0)
    if len(ways) == 2:
        cells = np.unique(ways[0] * (ways[1].max() + 1) + ways[1], return_inverse=True)[1]
        variances -= _one_way(fit.root, whitened, scores, cells)
    if kind == "HC1" or (kind is None and fit.is_lm):
        variances *= _inflation(fit.nobs - 1, fit.df_residual)
    hidden = np.sum([_variance_within_one_cluster(fit, whitened, codes) for codes in ways], axis=0)
    reason = (
        "they rest on an effect that only one cluster shows, such as a level that no other cluster has; "
        "merge such levels, or use smaller clusters"
    )
    _blank(fit, variances, _rests_on(fit, hidden), reason)
    _blank(fit, variances, variances < 0, "their two-way variances are negative; cluster in one way")
    return _errors(fit, variances), fewest - 1


def _one_way(root: Any, whitened: Any, scores: Array, codes: Array) -> Array:
    with importing():
        from scipy import sparse

    summing = sparse.csr_array((scores, (np.arange(len(codes)), codes)))
    count = summing.shape[1]
    return _variances(root, whitened @ summing) * _inflation(count, count - 1)


def _variance_within_one_cluster(fit: Regression, whitened: Any, codes: Array) -> Array:
    """The part of each coefficient's variance that comes from directions which a single cluster determines.

    The residuals of that cluster cancel along such a direction, so the sandwich misses this part. With Z the cluster's
    whitened and weighted columns, the directions are the eigenvectors of Z Z' whose eigenvalue is 1.

    Where `whitened` is sparse, its last lines are the levels of an absorbed factor. Their block of Z Z' is diagonal, so
    they are eliminated first, and the eigenproblem has only the size of the other columns.
    """
    hidden = np.zeros(fit.root.shape[0])
    # The eigenvalues add up to the cluster's leverages.
    suspects = np.flatnonzero(np.bincount(codes, hat_values(fit, whitened)) > _FULL_LEVERAGE)
    if not len(suspects):
        return hidden
    columns = whitened * np.sqrt(fit.working_weights)
    if isinstance(columns, np.ndarray):
        slopes, levels = columns, columns[:0]
    else:
        assert fit.absorbed
        columns = columns.tocsc()
        slopes, levels = dense(columns[: -fit.absorbed.levels]), columns[-fit.absorbed.levels :]
    order, starts = np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))
    is_nested = np.zeros(levels.shape[0], dtype=bool)
    for cluster in suspects:
        rows = order[starts[cluster] : starts[cluster + 1]]
        own_slopes, own_levels = slopes[:, rows], levels[:, rows]
        shares = (own_levels**2).sum(axis=1)
        is_nested |= shares > _FULL_LEVERAGE
        split = np.flatnonzero((shares > 0) & (shares <= _FULL_LEVERAGE))
        outside = np.sqrt(1 - shares[split, None])
        cross = (own_levels @ own_slopes.T)[split] / outside
        reduced = np.hstack([own_slopes, cross.T])
        if (reduced**2).sum() > _FULL_LEVERAGE:
            found = _unit_directions(reduced)
            on_levels = np.zeros((len(shares), found.shape[1]))
            on_levels[split] = cross @ found / outside
            hidden += ((fit.root @ np.vstack([found, on_levels])) ** 2).sum(axis=1)
    return hidden + fit.root**2 @ np.append(np.zeros(len(slopes)), is_nested)


def _unit_directions(block: Array) -> Array:
    """The eigenvectors of `block @ block.T` whose eigenvalue is 1, from the smaller of the two cross-products."""
    is_wide = block.shape[0] <= block.shape[1]
    values, vectors = np.linalg.eigh(block @ block.T if is_wide else block.T @ block)
    found = vectors[:, values > _FULL_LEVERAGE]
    return found if is_wide else block @ found


def _rests_on(fit: Regression, hidden: Array) -> Array:
    """Flag the coefficients for which `hidden` is a real part of the variance, and not just rounding."""
    return hidden > 1e-12 * (fit.root**2).sum(axis=1)


def _errors(fit: Regression, variances: Array) -> Array:
    """The roots of the variances, with NaN for one that is nothing beside the model's own, or is only rounding."""
    # Under separation the residuals shrink towards 0 only for as long as the fit went on.
    least_share = 1e-6 if fit.separated else 1e-14
    rounding = 1e-28 * np.mean(fit.working_weights * fit.eta**2)
    floor = (least_share * fit.dispersion + rounding) * (fit.root**2).sum(axis=1)
    reason = "the residuals behind them vanish or cancel, as in a level whose response is constant; merge such levels"
    _blank(fit, variances, variances <= floor, reason)
    return np.sqrt(variances)


def _blank(fit: Regression, variances: Array, flags: Array, reason: str) -> None:
    """Put NaN in the flagged variances, and say why."""
    if flags.any():
        variances[flags] = np.nan
        names = fit.column_names()
        warn(f"the robust errors of {listing((names[at] for at in fit.kept[flags]), 4)} are null, because {reason}")


def _scores(fit: Regression) -> Array:
    with np.errstate(all="ignore"):
        return fit.problem.weigh(fit.family.score(fit.problem.y, fit.eta))


def _inflation(count: int, df: int) -> float:
    return count / df if df else np.nan


def _variances(root: Any, sums: Any) -> Array:
    """The diagonal of `root @ sums @ sums.T @ root.T`, block by block. Both are sparse with an absorbed factor."""
    meat, size = sums @ sums.T, root.shape[0]
    root = root if isinstance(root, np.ndarray) else root.tocsr()
    parts = [(dense(root[rows] @ meat) * dense(root[rows])).sum(axis=1) for rows in blocks(size, size)]
    return np.maximum(np.concatenate([np.empty(0), *parts]), 0)
