"""What every tidycv model offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import SpecError, one_of
from tidycv.core.frames import DataLike, floats
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.design import predictors_on
from tidycv.linalg.qr import Aliasing
from tidycv.models.habits import hints_at_r_arguments
from tidycv.models.prediction import Classes, Prediction


class Model(ABC):
    """A fitted model, with its `formula` and `nobs`, the number of rows that it used."""

    formula: str
    nobs: int
    classes: Classes | None = None

    @abstractmethod
    def prediction(self, data: Rows, unseen: str) -> Prediction:
        """Predict on the response scale. `unseen` may also be "warn", for held-out rows."""

    @abstractmethod
    def truth(self, data: Rows) -> Variable:
        """What the predictions are compared with."""

    @overload
    def predict(self, data: DataLike, type: Literal["prob"], *, unseen: str = ...) -> pl.DataFrame: ...
    @overload
    def predict(self, data: DataLike, type: str | None = ..., *, unseen: str = ...) -> pl.Series: ...
    @hints_at_r_arguments
    def predict(self, data: DataLike, type: str | None = None, *, unseen: str = "error") -> pl.Series | pl.DataFrame:
        """Predict every row of `data`, with null where a predictor is missing.

        `type` is `"response"` or `"link"`; for classifiers also `"class"`, or `"prob"` for a frame with a column
        per class. The response of two classes is the probability of the second, if the model has one. Without `type`,
        a GLM gives its response, and any other classifier gives classes.

        A level unseen in training is an error, or null with `unseen="null"`.
        """
        if type is not None:
            one_of("type", type, ("response", "link", "class", "prob"))
        one_of("unseen", unseen, ("error", "null"))
        if type in ("class", "prob") and not self.classes:
            raise SpecError(f"type={type!r} needs a classifier, but this model predicts numbers; use type='response'")
        rows = Rows.of(data, empty=True)
        if type == "response" and self.classes:
            return self.prediction(rows, unseen).response()
        return self._predict(rows, type, unseen)

    def _predict(self, data: Rows, type: str | None, unseen: str) -> pl.Series | pl.DataFrame:
        prediction = self.prediction(data, unseen)
        if (type == "prob" and not prediction.has_prob) or (type == "link" and self.classes):
            raise SpecError(f"this model has no type={type!r}; use type='class'")
        return prediction.probabilities() if type == "prob" else prediction.series()

    def response(self, data: DataLike) -> pl.Series:
        """The formula's left side on `data`."""
        truth = self.truth(Rows.of(data, empty=True))
        if isinstance(truth, Factor) or self.classes:
            classes = Classes.of(truth)
            if isinstance(truth, Factor) and self.classes:
                classes = Classes(tuple(dict.fromkeys(self.classes.labels + classes.labels)))
            return classes.series("truth", classes.codes(truth))
        return floats("truth", truth.values)


class FormulaModel(Model):
    """A model whose predictors come from a design."""

    def __init__(self, blueprint: Blueprint, nobs: int) -> None:
        self.blueprint, self.formula, self.nobs = blueprint, blueprint.formula, nobs

    def truth(self, data: Rows) -> Variable:
        assert self.blueprint.terms.response
        evaluator = self.blueprint.evaluator(data)
        return evaluator.variable(self.blueprint.terms.response)

    def evaluate(self, data: Rows, unseen: str) -> tuple[PredictorValues, Array | None]:
        """The predictors of new rows, and the rows that can be predicted, or None for all."""
        predictors = predictors_on(self.blueprint, data, unseen)
        return predictors, rows_unless_all(predictors.present)


def warn_of_inestimable() -> None:
    warn(
        "some predictions are null, because the fit has aliased columns and cannot estimate those rows, "
        "as with a combination of levels that training lacks; drop or merge terms"
    )


def entangled_names(aliasing: Aliasing | None, names: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
    """The aliased columns, and the columns whose coefficients have taken in their effects."""
    if not aliasing:
        return frozenset(), frozenset()
    takers = aliasing.kept[aliasing.takers]
    return frozenset(names[at] for at in aliasing.aliased), frozenset(names[at] for at in takers)


def spread(values: Array, rows: Array | None, n: int) -> Array:
    """Values for some of `n` rows, with NaN for the rest."""
    if rows is None:
        return values
    whole = np.full((*values.shape[:-1], n), np.nan)
    whole[..., rows] = values
    return whole


class Proxy(ABC):
    """Acts as another model."""

    __slots__ = ()

    @abstractmethod
    def unwrap(self) -> Any:
        """The model that this one acts as."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # polars, pickle and IPython probe for such names
            raise AttributeError(name)
        return getattr(self.unwrap(), name)


def unwrap(model: Any) -> Any:
    """The model behind any proxies."""
    while isinstance(model, Proxy):
        model = model.unwrap()
    return model
