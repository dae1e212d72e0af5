"""Tests, intervals and likelihoods, with R's values."""

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import proportion
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Problem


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


def log_likelihood(family: Family, problem: Problem, mu: Array, deviance: float) -> float:
    """R's `logLik`, which estimates a dispersion from the deviance. NaN where there is no likelihood."""
    y, weights, n = problem.y, problem.prior, len(problem.y)
    with np.errstate(all="ignore"):
        dispersion = deviance / weights.sum()
        if family.name == "gaussian":
            return (np.log(weights).sum() - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2
        if family.name == "inverse.gaussian":
            return -(weights.sum() * (np.log(2 * np.pi * dispersion) + 1) + 3 * weights @ np.log(y)) / 2
        if family.name == "Gamma":
            scaled = y / (mu * dispersion)
            return weights @ (np.log(scaled) / dispersion - scaled - np.log(y) - special.gammaln(1 / dispersion))
        if family.name == "poisson":
            whole = np.allclose(y, np.round(y), rtol=1e-7, atol=1e-7)
            return weights @ (special.xlogy(y, mu) - mu - special.gammaln(y + 1)) if whole else np.nan
        if family.name == "binomial":
            trials = problem.trials if problem.trials is not None and (problem.trials > 1).any() else weights
            total, hits = np.round(trials), np.round(trials * y)
            ways = special.gammaln(total + 1) - special.gammaln(hits + 1) - special.gammaln(total - hits + 1)
            return (weights / trials) @ (ways + special.xlogy(hits, mu) + special.xlog1py(total - hits, -mu))
    if family.custom is None:
        return np.nan
    return family.custom.loglike(y, mu, var_weights=weights, scale=1.0 if family.fixed_dispersion else dispersion)
