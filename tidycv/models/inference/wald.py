"""Wald tests and intervals."""

from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, brief, proportion
from tidycv.models.protocol import required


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


def coefficient_table(model: Any, conf_level: float | None = None) -> dict[str, Any]:
    """The columns of `tidy`, from whatever a model offers. A coefficient that is None gets NaN."""
    coef = required(model, "coef", "tidy")
    estimate = np.array(list(coef.values()), dtype=float)
    labels = dict(getattr(model, "coef_labels", None) or {"term": list(coef)})
    errors = getattr(model, "std_error", None)
    if errors is None and (vcov := getattr(model, "vcov", None)) is not None:
        errors = np.sqrt(np.diagonal(vcov))
    if errors is None:
        if conf_level is not None:
            raise KindError(
                f"{brief(model)} gives estimates but no covariance, so it has no intervals; leave conf_level out"
            )
        return labels | {"estimate": estimate}
    std_error = np.full(len(estimate), np.nan)
    std_error[[value is not None for value in coef.values()]] = errors
    return labels | wald(estimate, std_error, getattr(model, "df_test", np.inf), conf_level)
