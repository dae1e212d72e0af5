"""Resamples from the user's own folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.frames import DataLike, as_series, column, observed_rows, own_frame, require_one_index
from tidycv.core.levels import as_factor
from tidycv.core.misread import as_key
from tidycv.core.scheme import Scheme
from tidycv.resample.cells import empty_rows, new_resamples, numbered, require_apart, row_numbers
from tidycv.resample.units import SamplingUnits


def crossv_manual(data: DataLike, folds: Any) -> pl.DataFrame:
    """Make a resamples frame from your own folds.

    `folds` is a column name or a label per row: each label is held out in turn, in sorted order, and is the `id`.
    Or it is `(train, test)` pairs of row numbers, whose training rows may repeat. Pairs that look like bootstrap
    samples are treated as such, and so are pairs that always train on earlier rows, as windows in time.

    >>> tc.crossv_manual({"site": ["b", "a", "b"]}, "site")["id"].to_list()
    ['a', 'b']
    >>> tc.crossv_manual({"x": range(5)}, [([0, 0, 1], [4])])["train"][0]
    <Resample 3 of 5>
    """
    frame = own_frame(data)
    if isinstance(folds, str):
        return _from_labels(frame, column(frame, folds, "folds"))
    if not np.iterable(folds):
        raise KindError(f"folds must be a column name, a label per row or (train, test) pairs, not {brief(folds)}")
    items: Any = list(folds) if isinstance(folds, Iterator) else folds
    first = next(iter(items), None)
    if np.iterable(first) and not isinstance(first, str):
        return _from_pairs(frame, items)
    require_one_index({"data": data, "folds": folds})
    return _from_labels(frame, as_series(items, "folds"))


def _from_labels(frame: pl.DataFrame, labels: pl.Series) -> pl.DataFrame:
    if len(labels) != frame.height:
        raise SpecError(f"folds has {len(labels):,} labels for {frame.height:,} rows; give one label per row")
    observed = observed_rows(frame)
    factor = as_factor(as_key(labels, "the fold column", observed))
    factor = factor.compact() if factor.declared else factor
    if len(factor.levels) < 2:
        raise SpecError(f"folds has the one label {factor.levels[0]!r}, which leaves nothing to train on; use two")
    folds = SamplingUnits(frame, len(factor.codes), observed=observed).rows_by_part(factor.codes, len(factor.levels))
    return new_resamples(frame, factor.levels, test=folds)


def _from_pairs(frame: pl.DataFrame, pairs: Any) -> pl.DataFrame:
    train, test, empty = [], [], empty_rows(frame)
    for number, pair in enumerate(pairs):
        where = f"folds[{number}]"
        sides = list(pair) if np.iterable(pair) else []
        if len(sides) != 2 or np.isscalar(sides[0]):
            raise KindError(f"{where} must be a (train, test) pair of lists of row numbers, not {brief(pair)}")
        train.append(row_numbers(sides[0], frame.height, f"the train side of {where}", empty))
        test.append(row_numbers(sides[1], frame.height, f"the test side of {where}", empty))
        require_apart(train[-1], test[-1], frame.height, where)
    if _are_bootstrap_samples(train, test, frame.height - len(empty)):
        prefix, scheme = "Bootstrap", Scheme("bootstrap")
    elif len(train) > 1 and all(map(_is_in_time_order, train, test)):
        prefix, scheme = "Slice", Scheme("windows")
    else:
        prefix, scheme = "Fold", Scheme("folds")
    return new_resamples(frame, numbered(prefix, len(train)), train=train, test=test, scheme=scheme)


def _is_in_time_order(past: Array, future: Array) -> bool:
    return bool((np.diff(past) > 0).all() and past[-1] < future.min())


def _are_bootstrap_samples(train: list[Array], test: list[Array], n: int) -> bool:
    """Whether the training parts are about as large as the data, through copies of about two thirds of its rows.

    Upsampled folds can be like that too, but they hold out every row equally often.
    """
    size = np.mean([len(rows) for rows in train]) / n
    distinct = np.mean([np.count_nonzero(np.bincount(rows)) for rows in train]) / n
    if abs(size - 1) > 0.15 or distinct > 0.8:
        return False
    times_held_out = np.unique_counts(np.concatenate(test)).counts
    return len(times_held_out) < n or times_held_out.min() < times_held_out.max()
