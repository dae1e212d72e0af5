"""The uncertainty of a regression's predictions, and the influence of its rows."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, one_of
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.inference import critical_value


def with_uncertainty(
    fit: Regression, data: Rows, type: str, se: bool, interval: str | None, level: float, unseen: str
) -> dict[str, Array]:
    """Predictions, and the standard errors and bounds asked for, by the suffix of their column."""
    eta, error = fit.linear(data, unseen, se=True)
    to_scale = np.positive if type == "link" else fit.mean
    found = {"": to_scale(eta)}
    with np.errstate(all="ignore"):
        if se:
            found["_se"] = error if type == "link" else error * np.abs(fit.family.link.slope(eta))
        if interval is None:
            return found
        if one_of("interval", interval, ("confidence", "prediction")) == "prediction":
            if fit.family != GAUSSIAN:
                raise SpecError(f"family {fit.family.name} has no prediction interval; use interval='confidence'")
            if fit.weighted:
                warn("as in R, this prediction interval is for a new row of weight 1")
            error = np.sqrt(error**2 + fit.dispersion)
        reach = critical_value(level, fit.df_test) * error
        ends = np.array([eta - reach, eta + reach])
        if type != "link" and fit.family.link_name in ("inverse", "1/mu^2", "sqrt"):
            ends = np.where(eta < 0, ends, np.maximum(ends, 0))  # these links end at 0
        lower, upper = np.sort(to_scale(ends), axis=0)
    return found | {"_lower": lower, "_upper": upper}


def influence(fit: Regression) -> dict[str, Array]:
    """For each row of the fit: R's `hatvalues`, leave-one-out sigma, `cooks.distance` and `rstandard`."""
    problem, family, mu = fit.problem, fit.family, fit.fitted
    with np.errstate(all="ignore"):
        hat = problem.weigh(family.information(fit.eta, mu)) * ((fit.root.T @ fit.kept(problem.columns)) ** 2).sum(
            axis=0
        )
        hat = np.where(hat > 1 - 1e-12, 1, hat)
        free = np.where(hat < 1, 1 - hat, np.nan)
        deviance = np.maximum(problem.weigh(family.distribution.deviance(problem.y, mu)), 0)
        pearson = problem.weigh((problem.y - mu) ** 2 / family.distribution.variance(mu))
        return {
            "hat": hat,
            "sigma": np.sqrt((fit.deviance - np.nan_to_num(deviance / free)) / np.float64(fit.df_residual - 1)),
            "cooksd": pearson * hat / (free**2 * fit.dispersion * len(fit.beta)),
            "std_resid": np.sign(problem.y - mu) * np.sqrt(deviance / (fit.dispersion * free)),
        }
