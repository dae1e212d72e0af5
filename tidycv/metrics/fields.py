"""The fields of one set of predictions, as expressions, in the forms that metrics ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from tidycv.core.checks import brief, listing
from tidycv.core.text import label_of

_YES = ({"0", "1"}, {"FALSE", "TRUE"})


def field(name: str) -> pl.Expr:
    return pl.element().struct.field(name)


def weight_field(column: str) -> str:
    return f"weight {column}"


def as_two_classes(flat: pl.DataFrame) -> pl.DataFrame:
    """Predictions of a response of zeros and ones, as a classifier's; any others as they are.

    They come from a regression or a user's fitter, or from a classifier whose results were concatenated with such.
    """
    if flat["truth"].dtype == pl.String:
        raise TypeError("these results mix different kinds of response; score each kind apart")
    if not flat["truth"].dtype.is_float():
        return flat
    prob = pl.coalesce("prob", "pred") if "prob" in flat.columns else pl.col("pred")
    if not flat["truth"].is_in([0.0, 1.0]).all():
        return flat.with_columns(pred=prob)
    return flat.with_columns(pl.col("truth").cast(pl.Int64), pred=(pl.col("pred") > 0.5).cast(pl.Int64), prob=prob)


@dataclass(frozen=True)
class Fields:
    """Expressions for use inside `list.agg`, given the types of the fields."""

    schema: Mapping[str, Any]

    truth = property(lambda self: field("truth"))
    pred = property(lambda self: field("pred"))

    @cached_property
    def classes(self) -> list[Any]:
        """The classes in order; none for a regression."""
        dtype = self.schema["truth"]
        if isinstance(dtype, pl.Enum):
            return list(dtype.categories)
        return [] if dtype.is_float() else [False, True] if dtype == pl.Boolean else [0, 1]

    def prob(self, label: Any) -> pl.Expr:
        """The probability of one class."""
        at = self.classes.index(label)
        if len(self.classes) == 2:
            return field("prob") if at else 1 - field("prob")
        return field("prob").struct[at]  # by position, since polars reads some names as patterns

    def find(self, event: Any, metric: str) -> Any:
        """The class that a user named."""
        wanted = label_of(event.item() if hasattr(event, "item") else event)
        for label in self.classes:
            if label == event or label_of(label) == wanted:
                return label
        raise ValueError(f"the event of {metric} is {brief(event)}, but the classes are {listing(self.classes)}")

    def event(self, named: Any, metric: str) -> Any:
        """The class that counts as the event: the one named, or else True or 1."""
        if named is not None:
            return self.find(named, metric)
        if (labels := set(map(label_of, self.classes))) not in _YES:
            raise ValueError(
                f"{metric} needs to know which of {listing(self.classes)} is the event; "
                f"use {metric}.for_event({self.classes[-1]!r})"
            )
        return self.find(max(labels), metric)

    def numbers(self, metric: str) -> tuple[pl.Expr, pl.Expr]:
        """Truth and prediction as floats. A Boolean or 0/1 response meets the probability of True."""
        if not self.classes:
            return self.truth, self.pred
        if set(map(label_of, self.classes)) not in _YES:
            raise TypeError(f"{metric} needs numeric predictions, but these are classes; use log_loss or accuracy")
        event = self.event(None, metric)
        return (self.truth == event).cast(pl.Float64), self.prob(event)

    def require_classes(self, metric: str) -> None:
        if not self.classes:
            raise TypeError(
                f"{metric} needs a classifier, but these predictions are numbers; use rmse or mae, or fit "
                "a response of classes"
            )
