"""Find the copies of a row in a bootstrap sample, so that they stay on one side of a split, or count as two groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rank_within
from tidycv.core.conforms import Integers
from tidycv.core.frames import DataLike
from tidycv.core.levels import group_codes
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import warn
from tidycv.core.stored import stored

_handed_out: ContextVar[DataLike] = ContextVar("handed_out", default=None)


@contextmanager
def handing_out(sample: DataLike) -> Iterator[None]:
    """Put this round a user's function that gets `sample` as a plain frame, which no longer knows its copies."""
    is_sample = isinstance(sample, Resample) or (isinstance(sample, Rows) and sample.rows is not None)
    token = _handed_out.set(sample if is_sample else _handed_out.get())
    try:
        yield
    finally:
        _handed_out.reset(token)


def rows_with_copies(data: DataLike) -> Array | None:
    """The row numbers of a sample that holds some row more than once. For any other data, None."""
    is_drawn = isinstance(data, Rows) or (isinstance(data, Resample) and not data.inverted)
    if is_drawn and data.rows is not None and np.bincount(data.rows, minlength=1).max() > 1:
        return data.rows
    return None


def original_rows(data: DataLike, frame: pl.DataFrame) -> Array | None:
    """For each row of `frame`, which was made from `data`, the row that it copies. None if there are no copies."""
    if (rows := rows_with_copies(data)) is not None:
        return rows
    sample = _handed_out.get()
    if (rows := rows_with_copies(sample)) is None:
        return None
    own = set(Rows.of(sample).frame.columns)
    columns = [values for values in frame if values.dtype != pl.Object]
    values, distinct = group_codes([values for values in columns if values.name in own] or columns)
    if len(rows) == frame.height:
        _, first, original = np.unique(rows, return_index=True, return_inverse=True)
        if np.array_equal(values, values[first[original]]):
            return rows
    if distinct < frame.height:
        warn(
            "these rows seem to come from a bootstrap sample that was filtered or sorted, so its copies of a row can "
            "land on both sides of a split; number the rows before the bootstrap, and pass that column as group="
        )
    return None


@stored("draws")
class Draws(NamedTuple):
    """For each row of a bootstrap sample of whole groups: its group, and which copy of that group it is in, from 0."""

    groups: Integers
    copies: Integers


def draws_of(data: Rows) -> Draws | None:
    """The draws behind some training rows, if they come from a bootstrap that drew some group more than once."""
    sample = data.source or data
    is_handed_out = sample.rows is None and _handed_out.get() is not None
    if is_handed_out:
        sample = Rows.of(_handed_out.get())
    scheme = sample.scheme
    if scheme is None or scheme.kind != "bootstrap" or not scheme.group or rows_with_copies(sample) is None:
        return None
    if is_handed_out and original_rows(data, data.frame) is None:
        return None
    groups, _ = group_codes([sample.frame.get_column(name).gather(sample.idx) for name in scheme.group])
    return Draws(groups, rank_within(sample.idx))
