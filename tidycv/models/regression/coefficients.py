"""A regression's coefficients with their covariance, and what follows from them without the training rows."""

from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.core.checks import SpecError, one_of
from tidycv.core.conforms import Integers
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.variables import Numbers
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.linalg.qr import dense
from tidycv.models.boundary.model import FormulaModel
from tidycv.models.inference.wald import critical_value
from tidycv.models.protocol import Linearization, offers
from tidycv.models.regression.families import Family
from tidycv.models.regression.linear import LinearPredictorModel
from tidycv.models.regression.solving.absorbed import Absorbed


class Coefficients(LinearPredictorModel):
    """`positions` picks the model's columns from the formula's design, if it has only some.

    Of those, the `kept` ones are not aliased. `root @ root.T` is the covariance of `beta` over the `dispersion`.
    """

    weights_name: str | None
    positions: Integers | None
    kept: Integers
    absorbed: Absorbed | None
    root: Any
    dispersion: float
    statistics: dict[str, float | None]

    for_users = "df_residual dispersion residuals std_error vcov"

    def design_columns(self, predictors: PredictorValues, rows: Array | None) -> Any:
        if self.absorbed:
            columns = self.absorbed.sparse_matrix(predictors, rows)
        else:
            columns = super().design_columns(predictors, rows)
        return columns if self.positions is None else columns[self.positions]

    def column_names(self) -> list[str]:
        names = self.blueprint.names
        return names if self.positions is None else [names[at] for at in self.positions]

    @property
    def column_terms(self) -> Array:
        """For each column, the position of its term in `blueprint.codings`."""
        terms = column_terms(self.blueprint)
        return terms if self.positions is None else terms[self.positions]

    @property
    def is_binomial(self) -> bool | None:
        return self.family.base == "binomial" or None

    @property
    def coef_root(self) -> Any:
        """The rows of `root` that belong to `coef`."""
        return self.root

    @property
    def covariance_root(self) -> Any:
        return self.coef_root * np.sqrt(self.dispersion)

    @property
    def vcov(self) -> Array:
        """The covariance of the coefficients that are not aliased."""
        return dense(self.coef_root @ self.coef_root.T) * self.dispersion

    @property
    def std_error(self) -> Array:
        """The standard errors of the coefficients that are not aliased: the roots of the diagonal of `vcov`."""
        return np.sqrt((self.coef_root**2).sum(axis=1) * self.dispersion)

    @property
    def rank(self) -> Any:
        """The degrees of freedom of the fit: the number of coefficients that are not aliased."""
        return len(self.beta)

    @property
    def df_residual(self) -> Any:
        """The rows that were used, less the degrees of freedom of the fit."""
        return self.nobs - self.rank

    @property
    def df_test(self) -> float:
        """The degrees of freedom of tests and intervals: infinite, for z, where the dispersion is known."""
        return np.inf if self.family.fixed_dispersion else self.df_residual

    def weights_on(self, data: Rows) -> Array:
        """The weights of new rows, from the column that weighted the fit. Without that column they are 1."""
        if self.weights_name is not None and self.weights_name not in data.frame.columns:
            warn(f"data lacks the weights {self.weights_name!r}, so each row is given a weight of 1; add that column")
            return np.ones(len(data))
        weights = data.weights(self.weights_name)
        return np.ones(len(data)) if weights is None else weights

    def residuals(self, data: DataLike, *, type: str, unseen: str = "error") -> Array:
        """The residuals of the rows of `data`, of `type` "deviance" or "pearson". See `predict` for `unseen`."""
        rows = Rows.of(data, empty=True)
        scored = self.scored(rows, unseen)
        weights = self.weights_on(rows)
        response = FormulaModel.truth(self, rows)
        if isinstance(response, Numbers) and response.suffixes:  # the trials of cbind(successes, failures)
            weights = weights * response.values.sum(axis=0)
        mu = scored.prediction.values[1] if self.classes else scored.prediction.values
        return scaled_residuals(self.family, scored.numeric_truth(), mu, weights, type)

    @np.errstate(all="ignore")
    def uncertainty(
        self, data: DataLike, *, type: str, se: bool, interval: str | None, level: float, unseen: str
    ) -> dict[str, Array]:
        """Predictions with their standard errors and bounds. An interval is built on the link scale."""
        rows = Rows.of(data, empty=True)
        eta, error = self._linear_with_error(rows, unseen)
        to_scale = np.positive if type == "link" else self.family.mean
        found = {"": to_scale(eta)}
        if se:
            found["_se"] = error if type == "link" else error * np.abs(self.family.link.slope(eta))
        if interval is None:
            return found
        of_new_response = one_of("interval", interval, ("confidence", "prediction")) == "prediction"
        if of_new_response and not self.family.is_linear:
            raise SpecError(
                f"family {self.family.name} has no prediction interval; use interval='confidence', or conformal()"
            )
        reach = self._reach(rows, error, level, of_new_response=of_new_response)
        ends = np.array([eta - reach, eta + reach])
        if type != "link" and self.family.link_name in ("inverse", "1/mu^2", "sqrt"):
            ends = np.where(eta < 0, ends, np.maximum(ends, 0))  # these links end at 0
        lower, upper = np.sort(to_scale(ends), axis=0)
        return found | {"_lower": lower, "_upper": upper}

    def _reach(self, data: Rows, error: Array, level: float, *, of_new_response: bool) -> Array:
        """Half the width of each row's interval on the link scale, given the standard `error` of its mean."""
        if of_new_response:
            error = np.sqrt(error**2 + self.dispersion / self.weights_on(data))
        return critical_value(level, self.df_test) * error

    @offers(takes_rows=True)
    @one_blas_thread()
    def linearized(self, data: DataLike, *, unseen: str) -> Linearization:
        """The mean of a row is `m(x @ beta + offset)`, so its gradient in `beta` is `m' x`."""
        predictors, rows = self.evaluate(Rows.of(data, empty=True), unseen)
        columns = self.design_columns(predictors, rows)
        kept = self.without_aliased(columns)
        eta, _ = self.from_columns(predictors, rows, columns, lambda _, offset: self.beta @ kept + offset)

        @np.errstate(all="ignore")
        def gradient(weights: Array) -> Array:
            slopes = weights
            if self.family.link_name != "identity":
                slopes = np.where(weights == 0, 0, weights * self.family.link.slope(eta))
            return self.root.T @ (kept @ at_rows(slopes, rows)) * np.sqrt(self.dispersion)

        return Linearization(self.family.mean(eta), gradient)

    def _linear_with_error(self, data: Rows, unseen: str) -> Array:
        """The linear predictors of new rows, and a second line with their standard errors."""

        @one_blas_thread()
        def both(columns: Any, offset: Array) -> Array:
            kept = self.without_aliased(columns)
            variance = self.dispersion * ((self.root.T @ kept) ** 2).sum(axis=0)
            return np.vstack([self.beta @ kept + offset, np.sqrt(variance)])

        return self.from_design(data, unseen, both)[0]


@np.errstate(all="ignore")
def scaled_residuals(family: Family, y: Array, mu: Array, weights: Array, type: str) -> Array:
    """R's "pearson" or "deviance" residuals, whose squares add up to Pearson's chi-squared or to the deviance."""
    if type == "pearson":
        return (y - mu) * np.sqrt(weights / family.distribution.variance(mu))
    return np.sign(y - mu) * np.sqrt(weights * np.maximum(family.distribution.deviance(y, mu), 0))


def column_terms(blueprint: Blueprint) -> Array:
    """For each column of a design, the position of its term in `codings`, as R's "assign"."""
    return np.repeat(np.arange(len(blueprint.codings)), blueprint.widths(blueprint.codings))
