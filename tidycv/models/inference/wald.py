"""Wald tests and intervals."""

from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered, brief, proportion
from tidycv.core.running.notices import warn
from tidycv.models.protocol import (
    ChoseItsTerms,
    HasCoefficientDf,
    HasCoefficientLabels,
    HasCoefficients,
    HasCovariance,
    HasCovarianceRoot,
    HasTestDf,
    has,
    required,
)


def critical_value(level: float, df: Array | float) -> Array:
    """How many standard errors a two-sided interval reaches: t, or z for infinite `df`."""
    return special.stdtrit(df, (1 + level) / 2)


def two_sided(statistic: Array, df: Array | float) -> Array:
    """The p-value of a t statistic."""
    return 2 * special.stdtr(df, -np.abs(statistic))


def wald(estimate: Array, std_error: Array, df: Array | float, conf_level: float | None) -> dict[str, Array]:
    """The numeric columns of `tidy`."""
    with np.errstate(all="ignore"):
        statistic = estimate / std_error
    table = {"estimate": estimate, "std_error": std_error, "statistic": statistic, "p_value": two_sided(statistic, df)}
    if conf_level is not None:
        reach = critical_value(proportion("conf_level", conf_level), df) * std_error
        table |= {"conf_low": estimate - reach, "conf_high": estimate + reach}
    return table


def for_every_coefficient(model: Any, values: Array) -> Array:
    """Spread the values of the estimated coefficients over all of them, with NaN for one that is None."""
    is_estimated = [value is not None for value in model.coef.values()]
    every = np.full(len(is_estimated), np.nan)
    every[is_estimated] = values
    return every


def own_errors(model: Any) -> Array | None:
    """The standard errors of a model's estimated coefficients, if it offers their covariance."""
    if has(model, HasCovarianceRoot):
        return np.sqrt((model.covariance_root**2).sum(axis=1))
    return np.sqrt(np.diagonal(model.vcov)) if has(model, HasCovariance) else None


def root_of(vcov: Array) -> Array:
    """A matrix R with `R @ R.T = vcov`. It works on the correlations, so that the units of a column cost no digits."""
    vcov = np.asarray(vcov, dtype=float)
    if not np.isfinite(vcov).all():
        return np.full(vcov.shape, np.nan)
    errors = np.sqrt(np.diagonal(vcov))
    units = np.where(errors > 0, errors, 1)
    values, vectors = np.linalg.eigh(vcov / np.outer(units, units))
    return errors[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def df_of(model: Any) -> float:
    """The degrees of freedom of a model's tests and intervals."""
    return model.df_test if has(model, HasTestDf) else np.inf


def warn_if_chosen(model: Any) -> None:
    """Say that the errors of a model whose terms a search chose do not allow for that search."""
    if has(model, ChoseItsTerms):
        warn(
            "a search chose these terms on the same rows, so their p-values are too small and their intervals too "
            "narrow; for valid ones, fit the chosen formula to rows that the search did not see"
        )


def coefficient_table(
    model: Any, conf_level: float | None = None, errors: Array | None = None, df: float | None = None
) -> dict[str, Any]:
    """The columns of `tidy`, from whatever a model offers, or with other `errors` and `df` than its own."""
    coef = required(model, HasCoefficients, "tidy").coef
    estimate = np.array(list(coef.values()), dtype=float)
    labels = dict(model.coef_labels) if has(model, HasCoefficientLabels) else {"term": list(coef)}
    errors = own_errors(model) if errors is None else errors
    if errors is None:
        if conf_level is not None:
            raise NotOffered(
                f"{brief(model)} gives estimates but no covariance, so it has no intervals; leave conf_level out"
            )
        return labels | {"estimate": estimate}
    errors = for_every_coefficient(model, errors)
    if df is None and has(model, HasCoefficientDf):
        own_df = for_every_coefficient(model, model.coef_df)
        return labels | wald(estimate, errors, own_df, conf_level) | {"df": own_df}
    return labels | wald(estimate, errors, df_of(model) if df is None else df, conf_level)
