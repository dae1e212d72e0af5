"""Truth and predictions from any model: tidycv's own, or whatever a user's fitter returns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, brief, listing
from tidycv.core.frames import as_frame, as_series, to_floats
from tidycv.core.levels import LOGICAL, Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.text import collation_key
from tidycv.core.variables import Numbers, Variable, from_series, missing
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.values import factor_of, is_logical, per_row
from tidycv.models.base import Model, unwrap
from tidycv.models.left_side import LeftSide
from tidycv.models.prediction import BINARY, Classes, Prediction, is_binary
from tidycv.models.scored import Scored


class Origin(NamedTuple):
    """How a model came about, for one that cannot tell its own truth."""

    formula: str
    train: Rows
    context: Context | None = None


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


def _as_variable(values: Any, data: Rows) -> Variable:
    return from_series(as_column(values, len(data), ".predict(data)"))


def prediction_of(model: Any, data: Rows, unseen: str) -> Prediction:
    """The predictions of any model of a numeric response."""
    if isinstance(model, Model):
        return model.prediction(data, unseen)
    return Prediction(per_row(_as_variable(model.predict(data.to_polars()), data)))


def predict_as(model: Any, data: Rows, type: str | None = None, unseen: str = "error") -> Any:
    """Any model's predictions of one `type`: a Series, or a frame for "prob"."""
    if isinstance(model, Model):
        return model.predict(data, type, unseen=unseen)
    if type == "prob" and hasattr(model, "probabilities"):
        return probabilities_of(model, data).probabilities()
    if type == "response" and hasattr(model, "probabilities"):
        prediction = probabilities_of(model, data)
        if len(prediction.values) == 2:
            return _in_level_order(prediction, model, data).response()
    options = {} if type in (None, "response") else {"type": type}
    found = model.predict(data.to_polars(), **options)
    return (
        found if type == "prob" and isinstance(found, pl.DataFrame) else as_column(found, len(data), ".predict(data)")
    )


def _in_level_order(prediction: Prediction, model: Any, data: Rows) -> Prediction:
    """A user's probabilities of two classes, turned round if the response in `data` has them the other way."""
    assert prediction.classes
    formula, turned = getattr(model, "formula", None), prediction.classes.labels[::-1]
    try:
        truth = _truth(model, data, Origin(formula, data) if isinstance(formula, str) else None)
    except (InputError, pl.exceptions.ColumnNotFoundError):  # new rows need no response
        return prediction
    if not isinstance(truth, Factor) or tuple(level for level in truth.levels if level in turned) != turned:
        return prediction
    warn(
        f"give the columns of .probabilities(data) as {listing(turned)}: on rows without a response, their order counts"
    )
    return Prediction(prediction.values[::-1], Classes(turned))


def scored_on(model: Any, data: Rows, unseen: str = "error", origin: Origin | None = None) -> Scored:
    """Predict `data`, and set the predictions beside their truth."""
    formula, model = getattr(model, "formula", None), require_model(model)
    if isinstance(model, Model):
        return Scored(model.truth(data), model.prediction(data, unseen)).checked(data)
    return read_predictions(model.predict(data.to_polars()), data, origin, model, formula)


def read_predictions(
    values: Any, data: Rows, origin: Origin | None, model: Any = None, formula: str | None = None
) -> Scored:
    """Make sense of what `.predict(data)` gave: numbers, classes, or the probability of the second of two classes."""
    known = origin or (Origin(formula, data) if isinstance(formula, str) else None)
    truth, predicted = _truth(model, data, known), _as_variable(values, data)
    if callable(getattr(model, "probabilities", None)):
        prediction = probabilities_of(model, data)
        if isinstance(predicted, Factor) and prediction.classes:
            prediction = replace(prediction, chosen=prediction.classes.codes(predicted))
    elif isinstance(truth, Numbers):
        prediction = _read_for_numbers(predicted, truth, model, origin)
    else:
        prediction = _read_for_classes(predicted, truth, origin and _truth(model, origin.train, origin))
    if prediction.missing().any():
        prediction = prediction.expected_at(_has_usable_inputs(model, data, known))
    return Scored(truth, prediction).checked(data)


def probabilities_of(model: Any, data: Rows) -> Prediction:
    """What a model's `.probabilities(data)` gives."""
    table = as_frame(model.probabilities(data.to_polars()), empty=True)
    if table.height != len(data) or table.width < 2:
        raise InputError(f".probabilities(data) must give {len(data):,} rows and a column per class, not {table.shape}")
    values = np.array([to_floats(column) for column in table])
    for classes, names in ((Classes(LOGICAL, "logical"), ["false", "true"]), (Classes(BINARY, "number"), [*BINARY])):
        if sorted(lower := [name.lower() for name in table.columns]) == names:
            return Prediction(values[np.argsort(lower)], classes)
    return Prediction(values, Classes(tuple(table.columns)))


def _read_for_numbers(predicted: Variable, truth: Numbers, model: Any, origin: Origin | None) -> Prediction:
    if isinstance(predicted, Factor):
        raise KindError(f".predict(data) gave text, such as {listing(predicted.used(), 2)}, for a numeric response")
    if is_binary(truth.values) and _are_hard_classes(predicted, model, origin):
        classes = Classes.of(truth)
        return Prediction.of_labels(Factor(classes.codes(predicted), classes.labels), classes)
    is_probability = is_logical(truth) and not (np.abs(predicted.values - 0.5) > 0.5).any()
    return Prediction.of_second(predicted.values, Classes.of(truth) if is_probability else None)


def _are_hard_classes(predicted: Numbers, model: Any, origin: Origin | None) -> bool:
    """Whether predictions for a 0/1 response are classes, and must not be scored as probabilities."""
    if not is_binary(predicted.values) or missing(predicted).all():
        return False
    if origin is None or model is None or is_logical(predicted):
        return True
    # A few probabilities can be exactly 0 or 1, and a few counts too. The training rows tell those from classes.
    with gather_notices():
        train = origin.train
        sides = _truth(model, train, origin), _as_variable(model.predict(train.to_polars()), train)
    return all(isinstance(side, Numbers) and is_binary(side.values) for side in sides)


def _read_for_classes(predicted: Variable, truth: Factor, trained_on: Variable | None) -> Prediction:
    seen = {*truth.used(), *factor_of(trained_on or truth).used()}
    order = truth.levels if truth.declared else sorted(seen, key=collation_key)
    labels = tuple(label for label in order if label in seen)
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
    if _are_hard_classes(predicted, None, None) and predicted.kind != "number":
        return Prediction.of_labels(Factor(Classes(BINARY, "number").codes(predicted), labels), Classes(labels))
    return Prediction.of_second(predicted.values, Classes(labels))


def _has_usable_inputs(model: Any, data: Rows, origin: Origin | None) -> Array:
    """The rows that have every predictor, and no level that training lacked."""
    try:
        with gather_notices():
            blueprint = getattr(getattr(model, "design", None), "blueprint", None)
            if blueprint is None and origin:
                blueprint = learn(origin.formula, origin.train, origin.context).predictors.blueprint
            if blueprint:
                return blueprint.evaluate(data).present
    except InputError:  # the model reads its formula in a way of its own
        pass
    return ~np.any([data.missing(name) for name in data.frame.columns], axis=0)
