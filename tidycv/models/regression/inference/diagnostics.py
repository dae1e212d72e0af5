"""Residuals, the influence of rows, and variance inflation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.qr import invert_triangle, r_factor
from tidycv.models.regression.families import Family

if TYPE_CHECKING:
    from tidycv.models.regression.fit import Regression


@np.errstate(all="ignore")
def scaled_residuals(family: Family, y: Array, mu: Array, weights: Array, type: str) -> Array:
    """R's "pearson" or "deviance" residuals, whose squares add up to Pearson's chi-squared or to the deviance."""
    if type == "pearson":
        return (y - mu) * np.sqrt(weights / family.distribution.variance(mu))
    return np.sign(y - mu) * np.sqrt(weights * np.maximum(family.distribution.deviance(y, mu), 0))


def training_residuals(fit: "Regression", type: str) -> Array:
    """`scaled_residuals` on the rows of the fit."""
    return scaled_residuals(fit.family, fit.problem.y, fit.fitted, fit.problem.prior, type)


def hat_values(fit: "Regression", whitened: Any) -> Array:
    """Each row's leverage, given `fit.whitened_columns()`."""
    hat = fit.working_weights * (whitened**2).sum(axis=0)
    return np.where(hat > 1 - 1e-12, 1, hat)


@np.errstate(all="ignore")
def influence(fit: "Regression") -> dict[str, Array]:
    """For each row of the fit: R's `hatvalues`, leave-one-out sigma, `cooks.distance` and `rstandard`."""
    hat = hat_values(fit, fit.whitened_columns())
    free = np.where(hat < 1, 1 - hat, np.nan)
    deviance, pearson = training_residuals(fit, "deviance"), training_residuals(fit, "pearson")
    return {
        "hat": hat,
        "sigma": np.sqrt((fit.deviance - np.nan_to_num(deviance**2 / free)) / np.float64(fit.df_residual - 1)),
        "cooksd": pearson**2 * hat / (free**2 * fit.dispersion * len(fit.beta)),
        "std_resid": deviance / np.sqrt(fit.dispersion * free),
    }


@one_blas_thread()
def variance_inflation(root: Array, terms: list[Array]) -> Array:
    """Fox and Monette's generalized VIF for each of `terms`, which are positions among the coefficients.

    With V = root root' their covariance, it is det(V[term, term]) * det(inverse(V)[term, term]). The determinants
    come from roots of those matrices, which keeps twice as many digits on collinear columns.
    """
    triangle = r_factor((root / np.linalg.norm(root, axis=1, keepdims=True)).T)
    inverse = invert_triangle(triangle)

    def log_determinant(columns: Array) -> float:
        return 2 * np.log(np.abs(r_factor(columns).diagonal())).sum()

    return np.exp([log_determinant(triangle[:, term]) + log_determinant(inverse[term].T) for term in terms])


def smooth(x: Array, y: Array, *, robust: bool) -> tuple[Array, Array]:
    """The points of R's `lowess` with its defaults, which has three passes against outliers if it is `robust`."""
    with importing():
        from statsmodels.nonparametric.smoothers_lowess import lowess

    with np.errstate(all="ignore"):
        points = lowess(y, x, it=3 * robust, delta=0.01 * np.ptp(x))
    distinct, first = np.unique(points[:, 0], return_index=True)
    return distinct, points[first, 1]
