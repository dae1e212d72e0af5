"""Linear models."""

from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.linalg.qr import QRFactor, factorize
from tidycv.models.protocol import offers
from tidycv.models.regression import backend
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.problem import Problem

TOLERANCE = 1e-7  # R's, for an aliased column


def _solve(problem: Problem) -> tuple[QRFactor, Array, Array]:
    np.subtract(problem.y, problem.shift, out=problem.augmented[-1])
    qr = factorize(problem.augmented, problem.weights, TOLERANCE)
    return qr, *backend.least_squares(qr)


class LinearModel(Regression):
    """The result of `lm`."""

    def _fit(self) -> None:
        self.qr, self.beta, self.root = _solve(self.problem)

    def deviance_of(self, problem: Problem) -> tuple[float, int]:
        qr, beta, _ = _solve(problem)
        residuals = problem.y - problem.shift - beta @ problem.columns[qr.kept]
        return float(problem.weigh(residuals**2).sum()), len(beta)

    def statistics(self) -> dict[str, float]:
        intercept, explained = self.blueprint.terms.intercept, self.fitted - self.problem.shift
        if intercept:
            explained = explained - np.average(explained, weights=self.problem.weights)
        model = self.problem.weigh(explained**2).sum() if len(self.beta) > intercept else np.float64(0)
        with np.errstate(all="ignore"):
            r_squared = model / (model + self.deviance)
            adjusted = 1 - (1 - r_squared) * (self.nobs - intercept) / np.float64(self.df_residual or np.nan)
        return {"r_squared": r_squared, "adj_r_squared": adjusted, "sigma": np.sqrt(self.dispersion)}

    @cached_property
    def statsmodels(self) -> Any:
        return backend.results_object(self, None)

    @property
    def title(self) -> str:
        return f"lm({self.formula})"


@offers(takes_rows=True)
def lm(formula: str, data: DataLike, *, weights: str | None = None, context: Context | None = None) -> LinearModel:
    """Fit a linear model by least squares, as R's `lm`.

    `weights` names a column, and `context` gives the formula more constants and functions. Incomplete rows are
    dropped. The model has `.coef` (None for an aliased column), `.nobs`, `.predict(data)`, `.summary()`, and
    `.statsmodels`, the results object.

    >>> model = tc.lm("y ~ x + I(x^2)", {"x": [0, 1, 2, 3], "y": [1, 2, 6, 10]})
    >>> {name: round(value, 2) for name, value in model.coef.items()}
    {'(Intercept)': 0.85, 'x': 0.85, 'I(x^2)': 0.75}
    """
    return LinearModel(learn(formula, Rows.of(data), context, weights), GAUSSIAN)
