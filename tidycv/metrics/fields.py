"""The fields of the predictions as polars expressions, and the evaluation of such expressions for each fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import KindError, SpecError, brief, listing
from tidycv.core.schema import nest
from tidycv.core.text import label_of

# Pairs of classes whose event is obvious.
_YES_OR_NO = ({"0", "1"}, {"FALSE", "TRUE"})
_BATCH = 500_000


def field(name: str) -> pl.Expr:
    """A column of the predictions, for use in `by_fit`."""
    return pl.element().struct.field(name)


def by_fit(flat: pl.DataFrame, lengths: Array, summary: pl.Expr) -> pl.Series:
    """Evaluate an expression of fields for each fit, where `lengths` says how many rows of `flat` each has.

    The fits go in batches, which keeps the temporary columns small.
    """
    offsets = offsets_of(lengths)
    firsts = np.flatnonzero(np.diff(offsets[:-1] // _BATCH, prepend=-1))
    parts = []
    for first, end in pairwise([*firsts, len(lengths)]):
        batch = nest(flat[int(offsets[first]) : int(offsets[end])], offsets[first : end + 1] - offsets[first])
        parts.append(batch.list.agg(summary))
    return pl.concat(parts)


def evaluated(flat: pl.DataFrame, values: pl.Expr) -> pl.Series:
    """An expression of fields, for each row of `flat`."""
    return nest(flat, np.array([0, flat.height])).list.eval(values).explode(empty_as_null=False)


def weight_field(column: str) -> str:
    return f"weight {column}"


def is_zero_one(values: pl.Expr) -> pl.Expr:
    return ((values == 0) | (values == 1)).all()


def lacks_probability(flat: pl.DataFrame) -> pl.Series:
    """Flag the predicted classes that have no probability."""
    if "prob" not in flat.columns:
        return flat["pred"].is_not_null()
    prob = flat["prob"].struct[0] if flat["prob"].dtype == pl.Struct else flat["prob"]
    return prob.is_null() & flat["pred"].is_not_null()


def as_two_classes(flat: pl.DataFrame) -> pl.DataFrame:
    """Rewrite numeric predictions of a 0/1 response as a classifier's: each is a probability, which is cut at 0.5.

    Such numbers come from a regression, or from a classifier whose results were concatenated with a regression's.
    Where the response is not 0/1, such a classifier's probability becomes its `pred`.
    """
    if flat["truth"].dtype == pl.String:
        raise KindError("these results mix different kinds of response; score each kind apart")
    if not flat["truth"].dtype.is_float():
        return flat
    prob = pl.coalesce("prob", "pred") if "prob" in flat.columns else pl.col("pred")
    if not flat.select(is_zero_one(pl.col("truth"))).item():
        return flat.with_columns(pred=prob)
    return flat.with_columns(pl.col("truth").cast(pl.Int64), pred=(pl.col("pred") > 0.5).cast(pl.Int64), prob=prob)


@dataclass(frozen=True)
class Fields:
    """Expressions for use in `by_fit`, given the types of the fields."""

    schema: Mapping[str, Any]

    truth = property(lambda self: field("truth"))
    pred = property(lambda self: field("pred"))

    @cached_property
    def classes(self) -> list[Any]:
        """The classes in order; none for a regression."""
        dtype = self.schema["truth"]
        if isinstance(dtype, pl.Enum):
            return list(dtype.categories)
        if dtype.is_float():
            return []
        return [False, True] if dtype == pl.Boolean else [0, 1]

    def prob(self, label: Any, source: pl.Expr | None = None) -> pl.Expr:
        """The probability of one class. It is read from the field `prob`, unless another `source` is given."""
        at, prob = self.classes.index(label), field("prob") if source is None else source
        if len(self.classes) == 2:
            return prob if at else 1 - prob
        return prob.struct[at]  # by position, since polars reads some names as patterns

    def against_the_rest(self, flat: pl.DataFrame, label: Any) -> tuple[Array, Array]:
        """For each row of `flat`, the probability of one class, and whether that class is true."""
        prob = flat.select(self.prob(label, pl.col("prob")).cast(pl.Float64)).to_series()
        return prob.to_numpy(), (flat["truth"] == label).to_numpy()

    def find(self, event: Any, metric: str) -> Any:
        """The class that a user named."""
        wanted = label_of(event.item() if hasattr(event, "item") else event)
        for label in self.classes:
            if label == event or label_of(label) == wanted:
                return label
        raise SpecError(f"the event of {metric} is {brief(event)}, but the classes are {listing(self.classes)}")

    def event(self, named: Any, metric: str) -> Any:
        """The class that counts as the event: the one named, or else True or 1."""
        if named is not None:
            return self.find(named, metric)
        if (labels := set(map(label_of, self.classes))) not in _YES_OR_NO:
            raise SpecError(
                f"{metric} needs to know which of {listing(self.classes)} is the event; "
                f"use {metric}.for_event({self.classes[-1]!r})"
            )
        return self.find(max(labels), metric)

    def events(self, named: Any, metric: str) -> list[Any]:
        """The classes that a metric averages over: the event, or each of three or more if none is named."""
        return [self.event(named, metric)] if named is not None or len(self.classes) <= 2 else self.classes

    def numbers(self, metric: str) -> tuple[pl.Expr, pl.Expr]:
        """Truth and prediction as floats.

        For a Boolean or 0/1 response, the prediction is the probability of 1, or the class if there is no probability.
        """
        if not self.classes:
            return self.truth, self.pred
        if set(map(label_of, self.classes)) not in _YES_OR_NO:
            raise KindError(f"{metric} needs numeric predictions, but these are classes; use log_loss or accuracy")
        event = self.event(None, metric)
        truth, pred = ((side == event).cast(pl.Float64) for side in (self.truth, self.pred))
        return truth, self.prob(event).fill_null(pred)

    def require_classes(self, metric: str) -> None:
        if not self.classes:
            raise KindError(
                f"{metric} needs a classifier, but these predictions are numbers; use rmse or mae, or fit "
                "a response of classes"
            )
