"""Resamples from the user's own folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.frames import DataLike, as_series, column, observed_rows, own_frame
from tidycv.core.levels import as_factor
from tidycv.core.misread import as_key
from tidycv.resample.cells import empty_rows, new_resamples, numbered, require_apart, row_numbers
from tidycv.resample.units import SamplingUnits


def crossv_manual(data: DataLike, folds: Any) -> pl.DataFrame:
    """Make a resamples frame from your own folds.

    `folds` is a column name or a label per row: each label is held out in turn, in sorted order, and is the `id`.
    Or it is `(train, test)` pairs of row numbers, whose training rows may repeat.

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
    return new_resamples(frame, numbered("Fold", len(train)), train=train, test=test)
