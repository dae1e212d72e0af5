"""A regression's coefficients and the predictions that follow from them, none of which needs its training rows."""

from abc import abstractmethod
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import DataLike, floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.variables import Numbers
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.linalg.qr import Aliasing
from tidycv.models.any_model import scored_on
from tidycv.models.base import FormulaModel, entangled_names, spread, warn_of_inestimable
from tidycv.models.inference import intervals
from tidycv.models.prediction import Prediction
from tidycv.models.regression.families import Family
from tidycv.models.regression.inference.diagnostics import scaled_residuals
from tidycv.models.regression.solving.absorbed import Absorbed


class Coefficients(FormulaModel):
    """A model whose mean is `family.mean(x @ beta + offset)`.

    `positions` picks its columns from the formula's design, if it has only some. Of those, the `kept` ones are not
    aliased, and `beta` holds their coefficients. `root @ root.T` is the covariance of `beta` over the `dispersion`.
    """

    family: Family
    weights_name: str | None
    positions: Array | None
    kept: Array
    beta: Array
    aliasing: Aliasing | None
    absorbed: Absorbed | None

    @property
    @abstractmethod
    def root(self) -> Any: ...

    @property
    @abstractmethod
    def dispersion(self) -> float: ...

    @property
    def names(self) -> list[str]:
        """The names of the columns, aliased ones included."""
        names = self.blueprint.names
        return names if self.positions is None else [names[at] for at in self.positions]

    @property
    def column_terms(self) -> Array:
        """For each of `names`, the position of its term in `blueprint.codings`."""
        terms = column_terms(self.blueprint)
        return terms if self.positions is None else terms[self.positions]

    @property
    def coef(self) -> dict[str, float | None]:
        """The coefficients under R's names, with None for an aliased column."""
        found = dict(zip(self.kept.tolist(), self.beta.tolist(), strict=True))
        return {name: found.get(at) for at, name in enumerate(self.names)}

    @property
    def entangled(self) -> tuple[frozenset[str], frozenset[str]]:
        return entangled_names(self.aliasing, self.names)

    @property
    def vcov(self) -> Array:
        """The covariance of the coefficients that are not aliased."""
        return dense(self.root @ self.root.T) * self.dispersion

    @property
    def std_error(self) -> Array:
        """The roots of the diagonal of `vcov`, without forming it."""
        return np.sqrt((self.root**2).sum(axis=1) * self.dispersion)

    @property
    def df_residual(self) -> int:
        return self.nobs - len(self.beta)

    @property
    def df_test(self) -> float:
        """The degrees of freedom of tests and intervals: infinite, for z, where the dispersion is known."""
        return np.inf if self.family.fixed_dispersion else self.df_residual

    def _matrix(self, predictors: PredictorValues, rows: Array | None) -> tuple[Any, Array | None]:
        """The kept columns of some rows, and where the fit is aliased, which of those rows it can estimate."""
        columns = self.absorbed.sparse_matrix(predictors, rows) if self.absorbed else predictors.matrix(rows)
        columns = columns if self.positions is None else columns[self.positions]
        return (columns[self.kept], self.aliasing.estimable(columns)) if self.aliasing else (columns, None)

    def linear(self, data: Rows, unseen: str = "error", *, se: bool = False) -> Array:
        """A line of linear predictors for new rows; with `se`, a second line with their standard errors."""
        predictors, rows = self.evaluate(data, unseen)
        columns, estimable = self._matrix(predictors, rows)
        with one_blas_thread():
            result = (self.beta @ columns)[None]
            if se:
                result = np.vstack([result, np.sqrt(self.dispersion * ((self.root.T @ columns) ** 2).sum(axis=0))])
        if estimable is not None and not estimable.all():
            warn_of_inestimable()
            result[:, ~estimable] = np.nan
        result = spread(result, rows, len(data))
        if predictors.offset is not None:
            result[0] += predictors.offset
        return result

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        eta = self.linear(data, unseen)[0]
        return Prediction.of_second(self.family.mean(eta), self.classes).expected_at(~np.isnan(eta))

    def _predict(self, data: Rows, type: str | None, unseen: str) -> pl.Series | pl.DataFrame:
        if type in ("class", "prob"):
            return super()._predict(data, type, unseen)
        eta = self.linear(data, unseen)[0]
        return floats("pred", eta if type == "link" else self.family.mean(eta))

    def weights_on(self, data: Rows) -> Array:
        """The weights of new rows, from the column that weighted the fit. Without that column they are 1."""
        if self.weights_name is not None and self.weights_name not in data.frame.columns:
            warn(f"data lacks the weights {self.weights_name!r}, so each row is given a weight of 1; add that column")
            return np.ones(len(data))
        weights = data.weights(self.weights_name)
        return np.ones(len(data)) if weights is None else weights

    def residuals(self, data: DataLike, *, type: str, unseen: str = "error") -> Array:
        """The "deviance" or "pearson" residuals of any rows that have the response."""
        rows = Rows.of(data, empty=True)
        scored, weights, response = scored_on(self, rows, unseen), self.weights_on(rows), FormulaModel.truth(self, rows)
        if isinstance(response, Numbers) and response.suffixes:  # the trials of cbind(successes, failures)
            weights = weights * response.values.sum(axis=0)
        mu = scored.prediction.values[1] if self.classes else scored.prediction.values
        return scaled_residuals(self.family, scored.numeric_truth(), mu, weights, type)

    def uncertainty(self, data: DataLike, **request: Any) -> dict[str, Array]:
        """Predictions with their standard errors and bounds: see `intervals.with_uncertainty`."""
        return intervals.with_uncertainty(self, Rows.of(data, empty=True), **request)


def column_terms(blueprint: Blueprint) -> Array:
    """For each column of a design, the position of its term in `codings`, as R's "assign"."""
    return np.repeat(np.arange(len(blueprint.codings)), blueprint.widths(blueprint.codings))


def dense(matrix: Any) -> Array:
    """A NumPy or a sparse array, as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
