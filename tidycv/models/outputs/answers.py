"""Make sense of what the methods of a user's model give."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, brief, listing
from tidycv.core.frames import as_frame, as_series, to_floats
from tidycv.core.levels import LOGICAL, Factor
from tidycv.core.variables import Numbers, Variable, missing
from tidycv.formula.values import factor_of
from tidycv.models.outputs.prediction import BINARY, Classes, Prediction, is_binary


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


def is_zeros_and_ones(values: Variable) -> bool:
    return isinstance(values, Numbers) and is_binary(values.values)


def read_probabilities(given: Any, n: int) -> Prediction:
    """What `.probabilities(data)` gave for `n` rows."""
    table = as_frame(given, empty=True)
    if table.height != n or table.width < 2:
        raise InputError(f".probabilities(data) must give {n:,} rows and a column per class, not {table.shape}")
    values = np.array([to_floats(column) for column in table])
    names = [name.lower() for name in table.columns]
    if sorted(names) == ["false", "true"]:
        return Prediction(values[np.argsort(names)], Classes(LOGICAL, "logical"))
    if sorted(names) == [*BINARY]:
        return Prediction(values[np.argsort(names)], Classes(BINARY, "number"))
    return Prediction(values, Classes(tuple(table.columns)))


def read_predictions(predicted: Variable, classes: Classes | None, are_classes: bool, *, is_sure: bool) -> Prediction:
    """What `.predict(data)` gave: numbers, classes, or the probability of the second of two classes.

    `classes` are those of the response, or None for numbers. They may be incomplete or unknown, unless `is_sure`.
    `are_classes` says that the predictions are zeros and ones which must not be scored as probabilities.
    """
    if classes is None and isinstance(predicted, Factor) and not is_sure:
        classes = Classes(())
    if classes and classes.kind == "text":
        return _for_labels(predicted, classes.labels, is_sure)
    if isinstance(predicted, Factor):
        raise KindError(f".predict(data) gave text, such as {listing(predicted.used(), 2)}, for a numeric response")
    if classes and are_classes:
        return Prediction.of_labels(Factor(classes.codes(predicted), classes.labels), classes)
    is_probability = classes and classes.kind == "logical" and _are_probabilities(predicted)
    return Prediction.of_second(predicted.values, classes if is_probability else None)


def _are_probabilities(predicted: Numbers) -> bool:
    return not (np.abs(predicted.values - 0.5) > 0.5).any()


def _for_labels(predicted: Variable, labels: tuple[str, ...], is_sure: bool) -> Prediction:
    if isinstance(predicted, Factor) or missing(predicted).all() or set(factor_of(predicted).used()) <= set(labels):
        predicted = factor_of(predicted)
        strangers = [label for label in predicted.used() if label not in labels]
        if strangers and is_sure:
            raise InputError(f".predict(data) gave {listing(strangers)}, but the classes are {listing(labels)}")
        return Prediction.of_labels(predicted, Classes((*labels, *strangers)))
    if len(labels) != 2 or not _are_probabilities(predicted):
        raise KindError(
            f".predict(data) gave numbers for the classes {listing(labels)}; "
            "give classes, or for two classes the probability of the second"
        )
    if is_binary(predicted.values) and predicted.kind != "number":  # Booleans or integers, which name a class
        return Prediction.of_labels(Factor(Classes(BINARY, "number").codes(predicted), labels), Classes(labels))
    return Prediction.of_second(predicted.values, Classes(labels))
