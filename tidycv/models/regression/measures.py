"""The measures of a regression's fit, with R's values: for one fit, or for a stack of fits at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import maximize
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.optimum import null_start
from tidycv.models.regression.solving.problem import Problem
from tidycv.models.regression.solving.solve import solve


@dataclass(eq=False)
class Measures:
    """Fits with `rank` coefficients each. The arrays have the shape (rows,) or (fits, rows).

    `prior` holds the model's weights, and `counts` says how often each row was trained on, if not once.
    """

    family: Family
    rank: int
    intercept: bool
    y: Array
    eta: Array
    prior: Array
    offset: Array | None = None
    trials: Array | None = None
    counts: Array | None = None

    @staticmethod
    def of(problem: Problem, family: Family, rank: int, eta: Array) -> "Measures":
        """The measures of one fit, whose linear predictors are `eta`."""
        intercept = problem.blueprint.terms.intercept
        return Measures(family, rank, intercept, problem.y, eta, problem.prior, problem.offset, problem.trials)

    @staticmethod
    def of_refit(problem: Problem, family: Family, tolerance: float) -> tuple["Measures", bool]:
        """Solve a problem only to measure its fit. Also says whether that converged."""
        found = solve(problem, family, tolerance)
        return Measures.of(problem, family, len(found.beta), found.eta), found.converged

    @property
    def has_fixed_dispersion(self) -> bool:
        return self.family.fixed_dispersion

    @cached_property
    def weights(self) -> Array:
        return self.prior if self.counts is None else self.prior * self.counts

    @cached_property
    def mu(self) -> Array:
        return self.eta if self.family.is_linear else self.family.mean(self.eta)

    def total(self, values: Any) -> Any:
        """The weighted sum over each fit's rows. Other rows may hold anything."""
        found = np.einsum("...i,...i->...", self.weights, np.broadcast_to(values, self.weights.shape))
        return found if np.isfinite(found).all() else np.where(self.weights > 0, self.weights * values, 0).sum(axis=-1)

    @cached_property
    def nobs(self) -> Any:
        if self.counts is None:
            return self.y.shape[-1]
        return np.einsum("...i,...i->...", self.counts, 1.0 * (self.prior > 0)).astype(int)

    @property
    def df_residual(self) -> Any:
        return self.nobs - self.rank

    @cached_property
    @np.errstate(all="ignore")
    def deviance(self) -> Any:
        return self.total(self.family.distribution.deviance(self.y, self.mu))

    @cached_property
    @np.errstate(all="ignore")
    def dispersion(self) -> Any:
        """1 where the family fixes it, and else Pearson's chi-squared over its degrees of freedom."""
        if self.family.fixed_dispersion:
            return np.ones(np.shape(self.nobs))
        variance = self.family.distribution.variance
        pearson = self.deviance if self.family.is_linear else self.total((self.y - self.mu) ** 2 / variance(self.mu))
        return pearson / np.where(self.df_residual > 0, self.df_residual, np.nan)

    @np.errstate(all="ignore")
    def of_lm(self) -> dict[str, Any]:
        """The columns of `glance` for an `lm`. As in R, a model without an intercept is compared with zero."""
        explained, df_model = self.eta - (0 if self.offset is None else self.offset), self.rank - self.intercept
        if self.intercept:
            explained = explained - np.expand_dims(self.total(explained) / self.total(1), -1)
        squares = self.total(explained**2) * (df_model > 0)
        r_squared, statistic = squares / (squares + self.deviance), squares / df_model / self.dispersion
        return self.of_any(self.nobs) | {
            "r_squared": r_squared,
            "adj_r_squared": 1 - self.dispersion * (self.nobs - self.intercept) / (squares + self.deviance),
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": special.fdtrc(df_model, self.df_residual, statistic),
            "df_model": np.full(np.shape(self.nobs), df_model)[()],
        }

    @np.errstate(all="ignore")
    def of_glm(self, complete_rows: int = 0) -> dict[str, Any]:
        """The columns of `glance` for a `glm`. R's BIC counts all its complete rows, those of weight 0 too."""
        null_deviance = self.total(self.family.distribution.deviance(self.y, self._null_mean()))
        bic_rows = complete_rows if self.counts is None else self.counts.sum(axis=-1)
        return self.of_any(bic_rows) | {"null_deviance": null_deviance}

    @np.errstate(all="ignore")
    def of_any(self, bic_rows: Any) -> dict[str, Any]:
        """The columns of `glance` that an `lm` and a `glm` share."""
        log_lik, count = self.log_likelihood(), self.rank + (not self.family.fixed_dispersion)
        return {
            "nobs": self.nobs,
            "df_residual": self.df_residual,
            "deviance": self.deviance,
            "log_lik": log_lik,
            "aic": 2 * count - 2 * log_lik,
            "bic": np.log(bic_rows) * count - 2 * log_lik,
        }

    def _null_mean(self) -> Array:
        """The means of the model that has only the intercept, if there is one, and the offset."""
        family, offset = self.family, 0 if self.offset is None else self.offset
        if not self.intercept:
            return family.mean(np.zeros(self.y.shape) + offset)
        if self.offset is None or family.is_linear:
            return np.expand_dims(self.total(self.y - offset) / self.total(1), -1) + offset
        batch = Batch(family, np.ones((1, self.y.shape[-1])), self.y, self.weights, self.offset)
        level = maximize(batch, null_start(family, batch.y, batch.weights, batch.offset)).beta
        return family.mean(level.reshape(*self.weights.shape[:-1], 1) + offset)

    def _has_repeated_trials(self) -> bool:
        return self.trials is not None and bool((self.trials > 1).any())

    def log_likelihood(self) -> Any:
        """R's `logLik`, which estimates a dispersion from the deviance. It is NaN where there is no likelihood."""
        name, y, mu, prior = self.family.name, self.y, self.mu, self.prior
        dispersion = np.expand_dims(self.deviance / self.total(1), -1)
        if name == "gaussian":
            misfit = self.nobs * (np.log(2 * np.pi * self.deviance / self.nobs) + 1)
            return (self.total(np.log(prior) / prior) - misfit) / 2
        if name == "inverse.gaussian":
            return -self.total(np.log(2 * np.pi * dispersion) + 1 + 3 * np.log(y)) / 2
        if name == "Gamma":
            scaled = y / (mu * dispersion)
            return self.total(np.log(scaled) / dispersion - scaled - np.log(y) - special.gammaln(1 / dispersion))
        if name == "poisson":
            counts = np.where(np.isclose(y, np.round(y), rtol=1e-7, atol=1e-7), y, np.nan)
            return self.total(special.xlogy(counts, mu) - mu - special.gammaln(counts + 1))
        if name == "binomial":
            trials = self.trials if self._has_repeated_trials() and self.trials is not None else prior
            total, hits = np.round(trials), np.round(trials * y)
            ways = 0.0
            if total.max(initial=0) > 1:
                ways = special.gammaln(total + 1) - special.gammaln(hits + 1) - special.gammaln(total - hits + 1)
            return self.total((ways + special.xlogy(hits, mu) + special.xlog1py(total - hits, -mu)) / trials)
        if self.family.custom is None:
            return self.deviance * np.nan
        scale = 1.0 if self.family.fixed_dispersion else dispersion.item()
        return self.family.custom.loglike(y, mu, var_weights=prior, scale=scale)
