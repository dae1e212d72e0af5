"""Build a resamples frame from row numbers, and check the row numbers that users give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement
from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.frames import observed_rows
from tidycv.core.rows import Resample
from tidycv.core.schema import as_resamples, objects
from tidycv.core.scheme import FOLDS, Scheme


class _NotDrawn(Resample):
    """The rows that are neither `drawn` nor `empty`. They are found on demand, to save memory."""

    __slots__ = ("drawn", "empty")

    def __init__(self, data: pl.DataFrame, drawn: Array, empty: Array, scheme: Scheme) -> None:
        self.data, self.drawn, self.empty = data, drawn, empty
        self.scheme = scheme
        self.inverted = False
        self.nested_in = None

    @property
    def rows(self) -> Array:  # type: ignore[override]
        return complement(np.concatenate((self.drawn, self.empty)), self.data.height)

    def __reduce__(self) -> tuple[Any, ...]:
        return Resample, (self.data, self.rows, False, self.scheme)


def empty_rows(frame: pl.DataFrame) -> Array:
    """The numbers of the wholly empty rows, which belong to neither side of a resample."""
    observed = observed_rows(frame)
    return np.empty(0, dtype=np.int64) if observed is None else complement(observed, frame.height)


def _all_but(frame: pl.DataFrame, held_out: Array, empty: Array, scheme: Scheme) -> Resample:
    """The training part that goes with some held-out rows."""
    if not len(empty):
        return Resample(frame, held_out, inverted=True, scheme=scheme)
    left_out = np.union1d(held_out, empty)
    if 2 * len(empty) > frame.height:  # a spreadsheet can end in a million blank lines
        return Resample(frame, complement(left_out, frame.height), scheme=scheme)
    return Resample(frame, left_out, inverted=True, scheme=scheme)


def row_numbers(values: Any, n: int, argument: str, empty: Array) -> Array:
    """Checked row numbers into `n` rows, from integers, a Boolean mask or a `Resample`, without the `empty` rows."""
    rows = values.idx if isinstance(values, Resample) else np.array(values)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if len(empty) and rows.ndim == 1:
        rows = rows[~np.isin(rows, empty)]
    if not rows.size:
        raise SpecError(f"{argument} has no rows; give at least one row number")
    if rows.ndim != 1 or rows.dtype.kind not in "iuf" or (rows != np.floor(rows)).any():
        raise KindError(f"{argument} must hold whole row numbers, or one Boolean per row, not {brief(values)}")
    if rows.min() < 0 or rows.max() >= n:
        worst = rows.min() if rows.min() < 0 else rows.max()
        raise SpecError(f"{argument} has row {worst}, which is out of range; rows count from 0 to {n - 1}")
    return rows.astype(np.int64, copy=False)


def require_apart(train: Array, held_out: Array, n: int, where: str) -> None:
    """Held-out rows must be distinct, and none may train."""
    counts = np.bincount(held_out, minlength=n)
    if counts.max() > 1:
        raise SpecError(f"{where} holds out row {counts.argmax()} more than once; list each held-out row once")
    if (both := train[counts[train] > 0]).size:
        raise SpecError(
            f"{where} has an overlap: row {both[0]} is both trained on and held out; remove it from one side"
        )


def shared_data(cells: Sequence[Any], kinds: tuple[type, ...] = (Resample,)) -> pl.DataFrame:
    """The one frame that all cells refer to."""
    if not all(issubclass(kind, kinds) for kind in set(map(type, cells))):
        raise KindError("the resamples frame has a cell that is not a Resample; make it with crossv_manual")
    first, *others = {id(cell.data): cell.data for cell in cells}.values()
    if not all(first.equals(other) for other in others):
        raise SpecError("these resamples refer to different data; fit each set of resamples in its own call")
    return first


def numbered(prefix: str, count: int) -> list[str]:
    """Labels that sort in their own order: Fold01 to Fold10."""
    width = len(str(count))
    return [prefix + str(number).zfill(width) for number in range(1, count + 1)]


def new_resamples(
    frame: pl.DataFrame,
    ids: Sequence[str],
    *,
    train: Sequence[Array] | None = None,
    test: Sequence[Array] | None = None,
    repeats: int = 1,
    scheme: Scheme = FOLDS,
) -> pl.DataFrame:
    """The resamples frame of a scheme of your own. `crossv_manual` does the same, and checks the row numbers.

    `frame` is the data, as `units_of(data).frame` gives it. `train` and `test` have an array of row numbers for each
    resample; a side that is not given holds all the other rows, apart from wholly empty ones. `ids` names the
    resamples of one of the `repeats`. `scheme` says how they were drawn, and so how to estimate the errors of scores.

    >>> units = tc.units_of({"g": list("aabb")}, "g")
    >>> test = [units.rows(np.array([unit])) for unit in range(units.count)]
    >>> tc.new_resamples(units.frame, ["A", "B"], test=test, scheme=tc.Scheme("folds", units.group))["train"][0].idx
    array([2, 3])
    """
    if repeats > 1:
        ids = [f"{repeat}.{name}" for repeat in numbered("Repeat", repeats) for name in ids]
    empty = empty_rows(frame)
    if train:
        trains = [Resample(frame, rows, scheme=scheme) for rows in train]
    else:
        trains = [_all_but(frame, rows, empty, scheme) for rows in test or ()]
    if test:
        tests = [Resample(frame, rows, scheme=scheme) for rows in test]
    else:
        tests = [_NotDrawn(frame, rows, empty, scheme) for rows in train or ()]
    repeat = pl.Series("repeat", np.arange(len(ids)) // (len(ids) // repeats) + 1)
    return pl.DataFrame([pl.Series("id", ids), repeat, objects("train", trains), objects("test", tests)])


def index_pairs(resamples: pl.DataFrame) -> list[tuple[Array, Array]]:
    """The `(train, test)` row numbers of each resample, which scikit-learn takes as `cv=`.

    >>> tc.index_pairs(tc.crossv_loo({"x": [5, 6, 7]}))[0]
    (array([1, 2]), array([0]))
    """
    frame = as_resamples(resamples, ("train", "test"))
    return [(train.idx, test.idx) for train, test in zip(frame["train"], frame["test"], strict=True)]


def holds_out_single_rows(resamples: pl.DataFrame) -> bool:
    return all(len(cell) == 1 for cell in resamples["test"])
