"""Truth and predictions from any model: tidycv's own, or whatever a user's fitter returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, brief, listing
from tidycv.core.frames import as_series
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.text import collation_key
from tidycv.core.variables import Numbers, Variable, from_series, missing
from tidycv.formula.evaluate import Context, Evaluator
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.model_frame import checked_context
from tidycv.formula.syntax.parser import Node, parse_response
from tidycv.formula.values import factor_of, is_logical, per_row
from tidycv.models.base import Model, unwrap
from tidycv.models.prediction import Classes, Prediction


@dataclass(frozen=True, eq=False)
class Scored:
    """Predictions beside their truth."""

    truth: Variable
    prediction: Prediction

    def numeric_truth(self) -> Array:
        """The truth as numbers; for two classes, 1 for the second."""
        classes = self.prediction.classes
        if classes is None:
            return per_row(self.truth)
        if len(classes.labels) != 2:
            raise KindError(f"this needs numbers or two classes, not {len(classes.labels)}; use confusion_matrix")
        codes = classes.codes(self.truth)
        return np.where(codes < 0, np.nan, codes)

    def residuals(self) -> Array:
        """Truth minus prediction; for two classes, in terms of the second."""
        return self.numeric_truth() - (self.prediction.values[1] if self.prediction.classes else self.prediction.values)


def as_column(values: Any, n: int, source: str) -> pl.Series:
    """What a user's `source` method gave for `n` rows, as one column."""
    if isinstance(values, pl.DataFrame) and values.width == 1:
        values = values.to_series()
    elif len(getattr(values, "shape", ())) == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    if not np.iterable(values) or isinstance(values, str | dict) or len(getattr(values, "shape", "1")) != 1:
        raise KindError(f"{source} must give one value per row, but gave {brief(values)}")
    column = as_series(values, "pred")
    if len(column) != n:
        raise InputError(f"{source} gave the wrong length: {len(column):,} values for {n:,} rows; keep every row")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise KindError(f"{source} must give numbers or classes, but gave the type {column.dtype}")
    return column


class LeftSide:
    """An expression on the left of a formula. Whatever it learns, as `scale(y)` does, it learns from `train`."""

    def __init__(self, node: Node, train: Rows, context: Context | None = None) -> None:
        self._node, self._context, self._learned = node, checked_context(context), LearnedState()
        self.in_training = Evaluator(train, self._context, self._learned, training=True).variable(node)

    def on(self, data: Rows) -> Variable:
        return Evaluator(data, self._context, self._learned, training=False).variable(self._node)


def left_side(formula: str, data: Rows, context: Context | None = None) -> Variable:
    """The response on all of `data`."""
    return LeftSide(parse_response(formula), data, context).in_training


class Origin(NamedTuple):
    """How a model came about, for one that cannot tell its own truth."""

    formula: str
    train: Rows
    context: Context | None = None


def _truth(model: Any, data: Rows, origin: Origin | None) -> Variable:
    """The model's `.response(data)` if it has one, else the formula's left side."""
    if isinstance(model, Model):
        return model.truth(data)
    if callable(getattr(model, "response", None)):
        return from_series(as_column(model.response(data.to_polars()), len(data), ".response(data)"))
    if origin is None:
        raise KindError(f"{brief(model)} does not say what it predicts; give it .response(data) or a .formula")
    return LeftSide(parse_response(origin.formula), origin.train, origin.context).on(data)


def require_model(model: Any) -> Any:
    """The model behind any proxies, which must be able to predict."""
    fit = unwrap(model)
    if not callable(getattr(fit, "predict", None)):
        hint = "fit it first, with .fit(data)" if hasattr(fit, "fit") else "check the order of the arguments"
        raise KindError(f"a model needs a .predict(data) method, which {brief(fit)} lacks; {hint}")
    return fit


def _predicted(model: Any, data: Rows) -> Variable:
    return from_series(as_column(model.predict(data.to_polars()), len(data), ".predict(data)"))


def prediction_of(model: Any, data: Rows, unseen: str) -> Prediction:
    """The predictions of any model of a numeric response."""
    return model.prediction(data, unseen) if isinstance(model, Model) else Prediction(per_row(_predicted(model, data)))


def scored_on(model: Any, data: Rows, unseen: str = "error", origin: Origin | None = None) -> Scored:
    """Predict `data`. A user's model may give numbers, classes, or the probability of the second of two classes."""
    formula, model = getattr(model, "formula", None), require_model(model)
    truth = _truth(model, data, origin or (Origin(formula, data) if isinstance(formula, str) else None))
    if isinstance(truth, Numbers):
        if truth.values.ndim != 1:
            raise KindError("the response has several columns; give the model a .response(data) method")
        if (infinite := np.isinf(truth.values)).any():
            raise InputError(*data.row_error(infinite, "the response is infinite", "drop that row").args)
    if isinstance(model, Model):
        prediction = model.prediction(data, unseen)
    else:
        trained_on = _truth(model, origin.train, origin) if origin and isinstance(truth, Factor) else None
        prediction = _read_prediction(_predicted(model, data), truth, trained_on)
    if isinstance(truth, Factor) and not prediction.classes:
        raise KindError(
            f"the model predicts numbers, but the response here is text, such as {listing(truth.used(), 2)}"
        )
    return Scored(truth, prediction)


def _read_prediction(predicted: Variable, truth: Variable, trained_on: Variable | None) -> Prediction:
    if isinstance(truth, Numbers):
        if isinstance(predicted, Factor):
            raise KindError(f".predict(data) gave text, such as {listing(predicted.used(), 2)}, for a numeric response")
        if not (is_logical(truth) and is_logical(predicted)):
            in_range = not (np.abs(predicted.values - 0.5) > 0.5).any()
            return Prediction.of_second(predicted.values, Classes.of(truth) if is_logical(truth) and in_range else None)
        return Prediction.of_labels(factor_of(predicted), Classes.of(truth))
    seen = {*truth.used(), *factor_of(trained_on or truth).used()}
    labels = tuple(
        label for label in (truth.levels if truth.declared else sorted(seen, key=collation_key)) if label in seen
    )
    if isinstance(predicted, Factor) or missing(predicted).all() or set(factor_of(predicted).used()) <= seen:
        predicted = factor_of(predicted)
        strangers = [label for label in predicted.used() if label not in seen]
        if strangers and trained_on is not None:
            raise InputError(f".predict(data) gave {listing(strangers)}, but the classes are {listing(labels)}")
        return Prediction.of_labels(predicted, Classes((*labels, *strangers)))
    if len(labels) != 2 or (np.abs(predicted.values - 0.5) > 0.5).any():
        raise KindError(
            f".predict(data) gave numbers for the classes {listing(labels)}; "
            "give classes, or for two classes the probability of the second"
        )
    return Prediction.of_second(predicted.values, Classes(labels))
