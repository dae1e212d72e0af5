"""A model that is nothing but coefficients on a design."""

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import floats
from tidycv.core.rows import Rows
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint
from tidycv.models.base import FormulaModel, spread
from tidycv.models.prediction import Classes, Prediction
from tidycv.models.regression.families import Family
from tidycv.models.regression.fit import as_truth
from tidycv.models.scored import Scored


class CoefficientModel(FormulaModel):
    """`beta` has a coefficient for each column of the design. It holds no training rows."""

    def __init__(self, blueprint: Blueprint, nobs: int, family: Family, classes: Classes | None, beta: Array) -> None:
        super().__init__(blueprint, nobs)
        self.family, self.classes, self.beta = family, classes, beta

    @property
    def coef(self) -> dict[str, float]:
        """The coefficients under R's names, in the units of the data."""
        return dict(zip(self.blueprint.names, self.beta.tolist(), strict=True))

    def _linear(self, data: Rows, unseen: str, betas: Array) -> Array:
        predictors, rows = self.evaluate(data, unseen)
        with one_blas_thread():
            eta = spread(betas @ predictors.matrix(rows), rows, len(data))
        return eta if predictors.offset is None else eta + predictors.offset

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        return Prediction.of_second(self.family.mean(self._linear(data, unseen, self.beta)), self.classes)

    def scored_with(self, betas: Array, held_out: Rows) -> list[Scored]:
        """What each row of `betas` would predict in place of `beta`, from one design of the held-out rows."""
        truth, means = self.truth(held_out), self.family.mean(self._linear(held_out, "warn", betas))
        return [Scored(truth, Prediction.of_second(mean, self.classes)) for mean in means]

    def truth(self, data: Rows) -> Variable:
        return as_truth(super().truth(data))

    def _predict(self, data: Rows, type: str | None, unseen: str) -> pl.Series | pl.DataFrame:
        if type in ("class", "prob"):
            return super()._predict(data, type, unseen)
        eta = self._linear(data, unseen, self.beta)
        return floats("pred", eta if type == "link" else self.family.mean(eta))
