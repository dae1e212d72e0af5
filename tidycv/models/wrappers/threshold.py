"""Classifiers that predict the second class where its probability is above a threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored
from tidycv.models.boundary.calling import name_of
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.prediction import BINARY, Classes, Prediction
from tidycv.models.protocol import Fitter
from tidycv.models.wrappers.base import WrappedModel, Wrapper


def is_above(prob: Array, threshold: float) -> Array:
    """1 where a probability is above the threshold by more than rounding, else 0, and -1 where it is NaN."""
    margin = 1e-8 * min(threshold, 1 - threshold)
    return np.where(np.isnan(prob), -1, prob > threshold + margin)


@stored("thresholded")
@dataclass(eq=False, repr=False)
class ThresholdedModel(WrappedModel):
    """Acts as `.model`, but predicts the second class where its probability is above `.threshold`."""

    threshold: float

    for_users = "threshold"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.threshold <= 1:
            raise SpecError(f"threshold={self.threshold} is not allowed; use a number from 0 to 1")
        if len(self.classes.labels) > 2:
            raise KindError(f"a threshold needs two classes, but the model has {len(self.classes.labels)}")

    def __repr__(self) -> str:
        return f"{self.inner!r} at threshold {self.threshold:g}"

    @property
    def classes(self) -> Classes:  # type: ignore[override]
        return self.inner.classes or Classes(BINARY, "number")  # a regression of a 0/1 response has none

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        found = self.inner.prediction(data, unseen)
        if found.classes and len(found.classes.labels) == 1:  # training had one class, so there is no choice
            return found
        if not found.classes:
            found = replace(Prediction.of_second(found.values, self.classes), undefined=found.undefined)
        return replace(found, chosen=is_above(found.values[1], self.threshold))

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        if type in (None, "link"):
            values = self.inner.predict_as(data, type, unseen)
            if values.dtype.is_float():  # a GLM's response is a probability, where other classifiers give the class
                return values
        return Model.predict_as(self, data, type, unseen)

    def rewrap(self, fitter: Fitter) -> Fitter:
        return Thresholded(fitter, self.threshold)


@stored("thresholded_fitter")
@dataclass(frozen=True, repr=False)
class Thresholded(Wrapper):
    """A fitter whose models are those of `fitter`, at a threshold."""

    fitter: Fitter
    threshold: float

    takes_rows = True

    def __repr__(self) -> str:
        return f"{name_of(self.fitter)} at threshold {self.threshold:g}"

    def __call__(self, formula: str, data: DataLike, **params: Any) -> ThresholdedModel:
        return ThresholdedModel(self.fit_inner(formula, data, params), self.threshold)
