"""What linear and generalized linear fits share."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import floats
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.core.threads import one_blas_thread
from tidycv.core.variables import Numbers, Variable
from tidycv.formula.model_frame import ModelFrame
from tidycv.linalg.qr import QRFactor
from tidycv.models.base import FormulaModel, spread
from tidycv.models.prediction import Prediction
from tidycv.models.regression import inference, summary
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Problem, problem_of, proportions, read_response


class Regression(FormulaModel):
    """A fit with coefficients.

    `beta` holds those of the unaliased columns, and `root @ root.T` is their covariance over the dispersion.
    """

    beta: Array
    root: Array
    qr: QRFactor
    bic_counts_zero_weights = False

    def __init__(self, model_frame: ModelFrame, family: Family) -> None:
        response = read_response(model_frame, family)
        self.problem = problem_of(model_frame, response)
        super().__init__(model_frame.predictors.blueprint, len(self.problem.y))
        self._bic_rows = int(model_frame.complete.sum()) if self.bic_counts_zero_weights else self.nobs
        self.family, self.classes = family, response.classes
        self.weighted = model_frame.weights is not None
        with one_blas_thread():
            self._fit()
            self.eta = self.beta @ self.kept(self.problem.columns) + self.problem.shift
        self.problem.held = None  # with many levels, it is far larger than the data

    @abstractmethod
    def _fit(self) -> None:
        """Set `beta`, `root` and `qr`."""

    @abstractmethod
    def deviance_of(self, problem: Problem) -> tuple[float, int]:
        """The deviance and rank of this kind of fit to other columns."""

    @abstractmethod
    def statistics(self) -> dict[str, float]:
        """The numbers of `glance` that are particular to this kind of fit."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The call that makes this fit."""

    @property
    @abstractmethod
    def statsmodels(self) -> Any:
        """The fit as a statsmodels results object."""

    @property
    def coef(self) -> dict[str, float | None]:
        """The coefficients under R's names, with None for an aliased column."""
        found = dict(zip(self.qr.kept.tolist(), self.beta.tolist(), strict=True))
        return {name: found.get(at) for at, name in enumerate(self.blueprint.names)}

    @property
    def df_residual(self) -> int:
        return self.nobs - len(self.beta)

    def kept(self, columns: Array) -> Array:
        return columns[self.qr.kept] if len(self.qr.aliased) else columns

    @cached_property
    def fitted(self) -> Array:
        return self.family.link.inverse(self.eta)

    @cached_property
    def deviance(self) -> float:
        return float(self.problem.weigh(self.family.distribution.deviance(self.problem.y, self.fitted)).sum())

    @cached_property
    def dispersion(self) -> float:
        if self.family.fixed_dispersion:
            return 1.0
        pearson = self.problem.weigh(
            (self.problem.y - self.fitted) ** 2 / self.family.distribution.variance(self.fitted)
        )
        return float(pearson.sum()) / self.df_residual if self.df_residual else np.nan

    @property
    def df_test(self) -> float:
        """The degrees of freedom of tests and intervals: infinite, for z, where the dispersion is known."""
        return np.inf if self.family.fixed_dispersion else self.df_residual

    def linear(self, data: Rows, unseen: str = "error", *, se: bool = False) -> Array:
        """A line of linear predictors for new rows; with `se`, a second line with their standard errors."""
        predictors, rows = self.evaluate(data, unseen)
        columns = predictors.matrix(rows)
        with one_blas_thread():
            lines = [self.beta @ self.kept(columns)]
            if se:
                lines.append(np.sqrt(self.dispersion * ((self.root.T @ self.kept(columns)) ** 2).sum(axis=0)))
        result = np.array(lines) if se else lines[0][None]
        if len(self.qr.aliased) and not (estimable := self.qr.estimable(columns)).all():
            warn(
                "some predictions are null, because the fit has aliased columns and cannot estimate those rows, "
                "as with a combination of levels that training lacks; drop or merge terms"
            )
            result[:, ~estimable] = np.nan
        result = spread(result, rows, len(data))
        if predictors.offset is not None:
            result[0] += predictors.offset
        return result

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.family.link.inverse(eta)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        eta = self.linear(data, unseen)[0]
        return Prediction.of_second(self.mean(eta), self.classes).expected_at(~np.isnan(eta))

    def truth(self, data: Rows) -> Variable:
        return as_truth(super().truth(data))

    def _predict(self, data: Rows, type: str, unseen: str) -> pl.Series | pl.DataFrame:
        if type in ("class", "prob"):
            return super()._predict(data, type, unseen)
        eta = self.linear(data, unseen)[0]
        return floats("pred", eta if type == "link" else self.mean(eta))

    def summary(self) -> str:
        """The coefficient table and the measures of fit, as text."""
        return summary.in_full(self.title, self.coefficient_table(), self.glance())

    def __repr__(self) -> str:
        return summary.in_brief(f"{self.title}, {self.nobs:,} rows", self.coef)

    def coefficient_table(self, conf_level: float | None = None) -> dict[str, Any]:
        """The columns of `tidy`, with NaN for an aliased column."""
        errors = np.hypot.reduce(self.root, axis=1) * np.sqrt(self.dispersion)
        estimate, std_error = spread(np.array([self.beta, errors]), self.qr.kept, len(self.blueprint.names))
        return {"term": self.blueprint.names} | inference.wald(estimate, std_error, self.df_test, conf_level)

    def glance(self) -> dict[str, Any]:
        """The columns of `glance`."""
        log_lik = inference.log_likelihood(self.family, self.problem, self.fitted, self.deviance)
        count = len(self.beta) + (not self.family.fixed_dispersion)
        criteria = {"aic": 2 * count - 2 * log_lik, "bic": np.log(self._bic_rows) * count - 2 * log_lik}
        sizes = {"nobs": self.nobs, "df_residual": self.df_residual}
        return sizes | {"deviance": self.deviance, "log_lik": log_lik} | criteria | self.statistics()


def as_truth(response: Variable) -> Variable:
    """The response that predictions meet: for `cbind(successes, failures)`, the share of successes."""
    return Numbers(proportions(response.values)) if isinstance(response, Numbers) and response.suffixes else response
