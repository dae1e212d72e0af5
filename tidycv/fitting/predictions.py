"""Lay the predictions of all cells out as one native column."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import listing
from tidycv.core.frames import floats
from tidycv.core.levels import Factor
from tidycv.core.schema import nest
from tidycv.core.variables import Variable
from tidycv.formula.values import numbers
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.outputs.scored import Scored


def common_classes(pieces: Sequence[Scored], whole: Variable | None = None) -> Classes | None:
    """The classes of all pieces, in the order of the `whole` response; None if they are numbers."""
    found = list(dict.fromkeys(piece.prediction.classes for piece in pieces))
    kinds = {classes.kind if classes else None for classes in found}
    if "text" not in kinds:
        return found[0] if len(found) == 1 else None
    if kinds - {"text", "number"}:  # a fold can meet only the 0 and 1 of the classes 0, 1 and 2
        raise ValueError("these candidates predict different kinds of response; give each kind its own call")
    labels = {label: None for classes in found if classes for label in classes.labels}
    truths = (piece.truth for piece in pieces if isinstance(piece.truth, Factor))
    labels |= {label: None for truth in truths for label in truth.used()}
    if isinstance(whole, Factor):
        order = whole.used()
        if labels.keys() <= set(order):
            return Classes(order)
        each = [set(classes.labels) for classes in found if classes]
        if any(labels.keys() - own and not own <= set(order) for own in each):
            raise ValueError(f"these candidates predict different classes, {listing(labels)}; give each its own call")
    return Classes(tuple(labels))


def flat_predictions(pieces: Iterable[tuple[int, Scored]], classes: Classes | None, total: int) -> list[pl.Series]:
    """The columns `truth`, `pred` and, for classes, `prob`, given where each piece starts among `total` slots.

    A later piece overwrites an earlier one.
    """
    if classes is None:
        return _flat_numbers(pieces, total)
    truth, pred = np.full(total, -1, dtype=np.int32), np.full(total, -1, dtype=np.int32)
    is_binary = len(classes.labels) == 2
    prob = np.empty((1 if is_binary else len(classes.labels), total))
    for start, piece in pieces:
        prediction = piece.prediction
        assert prediction.classes
        slots = slice(start, start + prediction.values.shape[-1])
        best = prediction.best()
        values = prediction.values if prediction.has_prob else prediction.values * np.nan
        if prediction.classes != classes:  # a class that training lacked has probability 0
            places = np.array([*map(classes.labels.index, prediction.classes.labels), -1])
            widened = np.zeros((len(classes.labels), 1)) * values[0]
            widened[places[:-1]] = values
            best, values = places[best], widened
        truth[slots] = classes.codes(piece.truth)
        pred[slots] = best
        prob[:, slots] = values[is_binary:]
    probs = floats("prob", prob[0]) if is_binary else Prediction(prob, classes).probabilities().to_struct("prob")
    return [classes.series("truth", truth), classes.series("pred", pred), probs]


def _flat_numbers(pieces: Iterable[tuple[int, Scored]], total: int) -> list[pl.Series]:
    """Beside a regression, a classifier gives the probability of its second class."""
    truth, pred = np.empty(total), np.empty(total)
    for start, piece in pieces:
        values = piece.prediction.values
        slots = slice(start, start + values.shape[-1])
        truth[slots] = numbers(piece.truth)
        pred[slots] = values[1] if piece.prediction.classes else values
    return [floats("truth", truth), floats("pred", pred)]


def predictions_column(columns: list[pl.Series], rows: Array, lengths: Array, failed: Array) -> pl.Series:
    """Nest the flat columns into a cell for each candidate and fold. `failed` flags those, candidate by candidate."""
    flat = pl.DataFrame([pl.Series("row", np.tile(rows, len(failed)) if len(failed) > 1 else rows), *columns])
    lengths, failed = np.tile(lengths, len(failed)), failed.ravel()
    if failed.any():
        flat = flat.filter(~np.repeat(failed, lengths))
    return nest(flat, offsets_of(lengths * ~failed), failed)


def scored_frame(scored: Scored) -> pl.DataFrame:
    """One model's predictions, as the flat columns of a results frame."""
    return pl.DataFrame(flat_predictions([(0, scored)], common_classes([scored]), scored.prediction.values.shape[-1]))
