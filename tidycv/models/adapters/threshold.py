"""Classifiers that predict the second class where its probability is above a threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable, from_series
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.adapters.wrapping import WrappedModel
from tidycv.models.any_model import as_column, prediction_of, probabilities_of
from tidycv.models.base import Model
from tidycv.models.calling import Wrapper, call_fitter, name_of
from tidycv.models.left_side import LeftSide
from tidycv.models.prediction import BINARY, Classes, Prediction
from tidycv.models.protocol import Fitter


def is_above(prob: Array, threshold: float) -> Array:
    """1 where a probability is above the threshold by more than rounding, else 0, and -1 where it is NaN."""
    margin = 1e-8 * min(threshold, 1 - threshold)
    return np.where(np.isnan(prob), -1, prob > threshold + margin)


class ThresholdedModel(WrappedModel, Model):
    """Acts as `.model`, but predicts the second class where its probability is above `.threshold`."""

    def __init__(self, model: Any, threshold: float) -> None:
        self.model, self.threshold = model, threshold
        self.classes = model.classes or Classes(BINARY, "number")  # a regression of a 0/1 response has none
        if len(self.classes.labels) > 2:
            raise KindError(f"a threshold needs two classes, but the model has {len(self.classes.labels)}")

    # A threshold changes neither the rows nor the design, so these are passed on too.
    blueprint = property(lambda self: self.model.blueprint)
    design = property(lambda self: self.model.design)

    def __repr__(self) -> str:
        return f"{self.model!r} at threshold {self.threshold:g}"

    def truth(self, data: Rows) -> Variable:
        return self.model.truth(data)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        found = self.model.prediction(data, unseen)
        if found.classes and len(found.classes.labels) == 1:  # training had one class, so there is no choice
            return found
        if not found.classes:
            found = replace(Prediction.of_second(found.values, self.classes), undefined=found.undefined)
        return replace(found, chosen=is_above(found.values[1], self.threshold))

    def _predict(self, data: Rows, type: str | None, unseen: str) -> pl.Series | pl.DataFrame:
        if type not in ("class", "prob"):
            values = self.model.predict(data, type, unseen=unseen)
            if values.dtype.is_float():  # a GLM's response is a probability, where other classifiers give the class
                return values
        return super()._predict(data, type, unseen)


class _UsersClassifier(WrappedModel, Model):
    """A user's `.model` of two classes, with what it may not know itself: its truth and its classes."""

    def __init__(self, model: Any, formula: str, train: Rows, context: Any) -> None:
        self.model, self.formula = model, formula
        self._left = None if hasattr(model, "response") else LeftSide(parse_response(formula), train, context)
        self.classes = Classes.of(self.truth(train))

    def __repr__(self) -> str:
        return repr(self.model)

    def truth(self, data: Rows) -> Variable:
        if self._left:
            return self._left.on(data)
        return from_series(as_column(self.model.response(data.to_polars()), len(data), ".response(data)"))

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        if not hasattr(self.model, "probabilities"):
            return Prediction.of_second(prediction_of(self.model, data, unseen).values, self.classes)
        found = probabilities_of(self.model, data)
        assert self.classes and found.classes
        is_reversed = found.classes.labels == self.classes.labels[::-1]
        return Prediction(found.values[::-1], self.classes) if is_reversed else found

    def _predict(self, data: Rows, type: str | None, unseen: str) -> pl.Series:
        return as_column(self.model.predict(data.to_polars()), len(data), ".predict(data)")


@dataclass(frozen=True, repr=False)
class Thresholded(Wrapper):
    """A fitter whose models are those of `fitter`, at a threshold."""

    fitter: Fitter
    threshold: float

    def __repr__(self) -> str:
        return f"{name_of(self.fitter)} at threshold {self.threshold:g}"

    def __call__(self, formula: str, data: DataLike, **params: Any) -> ThresholdedModel:
        return self.wrap(call_fitter(self.fitter, formula, data, params), formula, data, params)

    def wrap(self, model: Any, formula: str, data: DataLike, params: dict[str, Any]) -> ThresholdedModel:
        """Set the threshold on a model that `fitter` has already fitted."""
        if not (hasattr(model, "prediction") and hasattr(model, "truth")):
            model = _UsersClassifier(model, formula, Rows.of(data), params.get("context"))
        return ThresholdedModel(model, self.threshold)
