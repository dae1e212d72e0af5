"""Sandwich standard errors, with the values of R's sandwich package.

Let s be each row's score, and z = root' x its columns in the basis where the expected information is the identity.
The covariance of the coefficients is then

    root (U U') root',    with a column U[:, g] = sum of z * s over the rows of cluster g.

Without clusters, each row is its own. statsmodels does not serve here: for a GLM it uses the observed information,
and gives HC0 when asked for HC3.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing, one_of
from tidycv.core.running.notices import importing, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.qr import blocks
from tidycv.models.inference.diagnostics import hat_values
from tidycv.models.regression.coefficients import dense

if TYPE_CHECKING:
    from tidycv.models.regression.fit import Regression

# The power of 1 - hat that divides each row's squared score.
_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_FULL_LEVERAGE = 1 - 1e-8


def check_kind(kind: str | None, is_clustered: bool) -> None:
    """Refuse a `vcov=` that is unknown, or not offered with clusters."""
    if kind is not None and _POWERS[one_of("vcov", kind, _POWERS)] and is_clustered:
        raise SpecError(f"vcov={kind!r} is not offered with cluster=; use 'HC0' or 'HC1', or leave vcov out")


@one_blas_thread()
def robust_errors(fit: "Regression", kind: str) -> Array:
    """The standard errors of `vcovHC`, for the coefficients that are not aliased."""
    whitened = fit.whitened_columns()
    hat = hat_values(fit, whitened)
    is_alone = hat > _FULL_LEVERAGE
    scores = _scores(fit) / np.where(is_alone, 1, 1 - hat) ** (_POWERS[kind] / 2)
    variances = _variances(fit.root, whitened * scores)
    if kind == "HC1":
        variances *= _inflation(fit.nobs, fit.df_residual)
    if is_alone.any():
        # Such a row is fitted exactly, so it says nothing of its own variance.
        rows = listing(fit.problem_rows[is_alone].tolist(), 4)
        effect = "null" if _POWERS[kind] else "too small"
        warn(
            f"a leverage of 1 (row {rows}) makes the {kind} errors {effect} for the coefficients that rest on such "
            "a row; drop it, or merge its level with another"
        )
        if _POWERS[kind]:
            own = _variances(fit.root, whitened * np.sqrt(fit.working_weights * is_alone))
            variances[own > 1e-12 * (fit.root**2).sum(axis=1)] = np.nan
    return np.sqrt(variances)


@one_blas_thread()
def clustered_errors(fit: "Regression", clusters: Array, kind: str | None) -> tuple[Array, int]:
    """The standard errors of `vcovCL` and their degrees of freedom, given a cluster code for each row of the fit."""
    with importing():
        from scipy import sparse

    distinct, codes = np.unique(clusters, return_inverse=True)
    if (count := len(distinct)) < 2:
        raise InputError("cluster has one value in the rows of the fit; give at least two clusters, or use vcov='HC1'")
    summing = sparse.csr_array((_scores(fit), (np.arange(fit.nobs), codes)))
    variances = _variances(fit.root, fit.whitened_columns() @ summing) * _inflation(count, count - 1)
    if kind == "HC1" or (kind is None and fit.is_lm):
        variances *= _inflation(fit.nobs - 1, fit.df_residual)
    # A saturated fit has no residuals to learn the errors from.
    return np.sqrt(variances) if fit.df_residual else variances * np.nan, count - 1


def _scores(fit: "Regression") -> Array:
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
