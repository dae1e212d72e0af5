"""The residuals and the influence of the training rows."""

from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.models.protocol import Diagnostics
from tidycv.models.regression.coefficients import scaled_residuals
from tidycv.models.regression.fit import Regression


def training_residuals(fit: Regression, type: str) -> Array:
    """`scaled_residuals` on the rows of the fit."""
    return scaled_residuals(fit.family, fit.problem.y, fit.fitted, fit.problem.prior, type)


def hat_values(fit: Regression, whitened: Any) -> Array:
    """Each row's leverage, given `fit.whitened_columns()`."""
    hat = fit.working_weights * (whitened**2).sum(axis=0)
    return np.where(hat > 1 - 1e-12, 1, hat)


@np.errstate(all="ignore")
def influence(fit: Regression) -> dict[str, Array]:
    """For each row of the fit: R's `hatvalues`, leave-one-out sigma, `cooks.distance` and `rstandard`."""
    hat = hat_values(fit, fit.whitened_columns())
    free = np.where(hat < 1, 1 - hat, np.nan)
    deviance, pearson = training_residuals(fit, "deviance"), training_residuals(fit, "pearson")
    return {
        "hat": hat,
        "sigma": np.sqrt((fit.deviance - np.nan_to_num(deviance**2 / free)) / np.float64(fit.df_residual - 1)),
        "cooksd": pearson**2 * hat / (free**2 * fit.dispersion * fit.rank),
        "std_resid": deviance / np.sqrt(fit.dispersion * free),
    }


@np.errstate(all="ignore")
def for_plots(fit: Regression) -> Diagnostics:
    found = influence(fit)
    pearson = training_residuals(fit, "pearson")
    return Diagnostics(
        title=fit.title,
        is_linear=fit.is_lm,
        rank=fit.rank,
        rows=fit.used_rows(),
        linear_predictor=fit.eta,
        residual=fit.problem.y - fit.eta if fit.is_lm else pearson,
        std_pearson=pearson / np.sqrt(fit.dispersion * (1 - found["hat"])),
        std_deviance=found["std_resid"],
        hat=found["hat"],
        cooks=found["cooksd"],
    )
