"""Predictions in one form, for numbers and for classes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import floats
from tidycv.core.levels import LOGICAL, Factor
from tidycv.core.stored import stored
from tidycv.core.variables import Numbers, Variable
from tidycv.formula.values import factor_of, is_logical

BINARY = ("0", "1")


@stored("classes")
@dataclass(frozen=True)
class Classes:
    """The classes of a response, and the type in which users see them."""

    labels: tuple[str, ...]
    kind: Literal["logical", "number", "text"] = "text"

    @staticmethod
    def of(response: Variable, rows: Array | None = None) -> "Classes":
        """The classes that occur in all or some rows. A Boolean or a 0/1 response always has both."""
        if is_logical(response):
            return Classes(LOGICAL, "logical")
        if isinstance(response, Numbers) and is_binary(response.values):
            return Classes(BINARY, "number")
        return Classes(factor_of(response).used(rows))

    def codes(self, response: Variable) -> Array:
        """Each value's position among the labels, or -1."""
        if isinstance(response, Numbers) and self.kind != "text":
            return (response.values == 1) * 2 + (response.values == 0) - 1
        return factor_of(response).recode(self.labels).codes

    def series(self, name: str, codes: Array) -> pl.Series:
        """Codes as a Boolean, Int64 or Enum column."""
        dtype: Any = {"logical": pl.Boolean, "number": pl.Int64, "text": pl.Enum(self.labels)}[self.kind]
        values = pl.Series(name, self.labels if self.kind == "text" else [0, 1]).cast(dtype)
        return values.extend_constant(None, 1).gather(codes)

    def _is_sound(self) -> bool:
        count = len(self.labels)
        return len(set(self.labels)) == count and (count >= 1 if self.kind == "text" else count == 2)


def is_binary(values: Array) -> bool:
    return values.ndim == 1 and bool(((values == 0) | (values == 1) | np.isnan(values)).all())


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predictions for some rows, with NaN for none.

    `values` has a number per row. With `classes`, it has the shape (classes, rows) and holds probabilities, unless
    `has_prob` is False: it then marks the predicted class with a 1. `chosen` overrides the likeliest class.
    `undefined` flags the rows that are NaN although their inputs were complete and known to the model.
    A classifier without probabilities may have `scores`, of the same shape as `values`, which only rank the rows.
    """

    values: Array
    classes: Classes | None = None
    has_prob: bool = True
    chosen: Array | None = None
    undefined: Array | None = None
    scores: Array | None = None

    def take(self, rows: Array | slice) -> "Prediction":
        """The predictions of some rows."""
        optional = (None if part is None else part[..., rows] for part in (self.chosen, self.undefined, self.scores))
        return Prediction(self.values[..., rows], self.classes, self.has_prob, *optional)

    def missing(self) -> Array:
        """Which rows have no prediction."""
        return np.isnan(self.values[0] if self.classes else self.values)

    def expected_at(self, rows: Array) -> "Prediction":
        """These predictions, noting that the flagged `rows` should have had one."""
        undefined = self.missing() & rows
        return replace(self, undefined=undefined) if undefined.any() else self

    @staticmethod
    def of_second(probability: Array, classes: Classes | None) -> "Prediction":
        """From the probability of the second of two classes, or from plain numbers if there are none."""
        return Prediction(np.array([1 - probability, probability]), classes) if classes else Prediction(probability)

    @staticmethod
    def of_labels(predicted: Factor, classes: Classes) -> "Prediction":
        codes = predicted.recode(classes.labels).codes
        return Prediction(np.where(codes < 0, np.nan, codes == np.arange(len(classes.labels))[:, None]), classes, False)

    def best(self) -> Array:
        """The code of the likeliest class, or -1. A tie, to rounding, goes to the first."""
        if self.chosen is not None:
            return self.chosen
        top = self.values.max(axis=0) - 1e-8
        codes = np.full(len(top), -1, dtype=np.int32)
        for code in reversed(range(len(self.values))):
            codes += (self.values[code] >= top) * (code - codes)
        return codes

    def series(self, name: str = "pred") -> pl.Series:
        """The numbers, or the likeliest classes."""
        return self.classes.series(name, self.best()) if self.classes else floats(name, self.values)

    def response(self) -> pl.Series:
        """The probability of the second of two classes. Where there is none, the numbers or the likeliest classes."""
        if self.classes and self.has_prob and len(self.classes.labels) == 2:
            return floats("pred", self.values[1])
        return self.series()

    def probabilities(self) -> pl.DataFrame:
        """A column per class."""
        assert self.classes
        return pl.DataFrame(
            {label: floats(label, p) for label, p in zip(self.classes.labels, self.values, strict=True)}
        )
