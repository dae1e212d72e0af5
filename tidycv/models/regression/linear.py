"""Models whose mean is a function of a linear predictor."""

from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.conforms import Vector
from tidycv.core.frames import floats
from tidycv.core.rows import Rows
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.variables import Numbers, Variable
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.models.boundary.model import FormulaModel
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.outputs.scored import Scored
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.problem import proportions


class LinearPredictorModel(FormulaModel):
    """The mean is `family.mean(x @ beta + offset)`. `beta` has a coefficient for each column that is not aliased."""

    for_users = "coef"

    family: Family
    beta: Vector

    def __init__(self, blueprint: Blueprint, nobs: int, family: Family, classes: Classes | None, beta: Array) -> None:
        super().__init__(blueprint, nobs)
        self.family, self.classes, self.beta = family, classes, beta

    @property
    def coef(self) -> dict[str, float | None]:
        """The coefficients under R's names, in the units of the data, with None for an aliased column."""
        names = self.column_names()
        kept = self.aliasing.kept.tolist() if self.aliasing else range(len(names))
        found = dict(zip(kept, self.beta.tolist(), strict=True))
        return {name: found.get(at) for at, name in enumerate(names)}

    def design_columns(self, predictors: PredictorValues, rows: Array | None) -> Any:
        return predictors.matrix_to_multiply(rows)

    def without_aliased(self, columns: Any) -> Any:
        return columns[self.aliasing.kept] if self.aliasing else columns

    def linear(self, data: Rows, unseen: str, betas: Array | None = None) -> Array:
        """The linear predictors of new rows. With `betas` in place of `beta`, there is a line for each of those."""
        betas = self.beta if betas is None else betas

        @one_blas_thread()
        def predictors(columns: Any, offset: Array) -> Array:
            return betas @ self.without_aliased(columns) + offset

        return self.from_design(data, unseen, predictors)[0]

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        eta = self.linear(data, unseen)
        return Prediction.of_second(self.family.mean(eta), self.classes).expected_at(~np.isnan(eta))

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        if type in ("class", "prob"):
            return super().predict_as(data, type, unseen)
        eta = self.linear(data, unseen)
        return floats("pred", eta if type == "link" else self.family.mean(eta))

    def scored_with(self, betas: Array, held_out: Rows) -> list[Scored]:
        """What each row of `betas` would predict in place of `beta`, from one design of the held-out rows."""
        truth = self.truth(held_out)
        means = self.family.mean(self.linear(held_out, "warn", betas))
        return [Scored(truth, Prediction.of_second(mean, self.classes)) for mean in means]

    def truth(self, data: Rows) -> Variable:
        return as_truth(super().truth(data))

    def _is_sound(self) -> bool:
        return self.classes is None or len(self.classes.labels) == 2


def as_truth(response: Variable) -> Variable:
    """The response that predictions meet: for `cbind(successes, failures)`, the share of successes."""
    return Numbers(proportions(response.values)) if isinstance(response, Numbers) and response.suffixes else response
