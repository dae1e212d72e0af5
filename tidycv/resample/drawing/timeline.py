"""The rows of a frame in time order, from which the schemes for time series cut their windows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement
from tidycv.core.checks import KindError
from tidycv.core.frames import DataLike, column, own_frame, require_complete
from tidycv.core.levels import is_text
from tidycv.core.scheme import Scheme
from tidycv.resample.cells import empty_rows, new_resamples, numbered
from tidycv.resample.copies import original_rows


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows in time `order`, the distinct `times`, and the position in `order` at which each time `starts`."""

    frame: pl.DataFrame
    order: Array
    starts: Array
    times: pl.Series | None = None
    order_by: str | None = None

    def __str__(self) -> str:
        extent = "rows" if self.times is None else f"distinct times, from {self.times[0]} to {self.times[-1]}"
        return f"{self.count:,} {extent}"

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def scheme(self) -> Scheme:
        return Scheme("windows", order_by=self.order_by)

    def rows(self, start: int, stop: int) -> Array:
        """The rows of a run of times. They are a view, so that growing windows share their memory."""
        return self.order[self.starts[start] : self.starts[stop]]

    def resamples(self, bounds: Array) -> pl.DataFrame | None:
        """A resample for each window that has rows on both sides, or None if there is no such window.

        bounds: (windows, 4), the positions among the times where training starts and stops, then where testing does.
        """
        windows = bounds[(bounds[:, 0] < bounds[:, 1]) & (bounds[:, 2] < bounds[:, 3])].tolist()
        if not windows:
            return None
        train, test = [self.rows(*window[:2]) for window in windows], [self.rows(*window[2:]) for window in windows]
        resamples = new_resamples(
            self.frame, numbered("Slice", len(windows)), train=train, test=test, scheme=self.scheme
        )
        families: dict[int, object] = defaultdict(object)
        for cell, window in zip(resamples["train"], windows, strict=True):
            cell.nested_in = families[window[0]]
        return resamples


def timeline_of(data: DataLike, order_by: str | None) -> Timeline:
    """The rows of `data` that are not wholly empty, in the order of a column, or else in the order given."""
    frame = own_frame(data)
    originals = original_rows(data, frame) if order_by is None else None
    return _in_time_order(frame, order_by, originals)


def _in_time_order(frame: pl.DataFrame, order_by: str | None, originals: Array | None) -> Timeline:
    rows = complement(empty_rows(frame), frame.height)
    if order_by is not None:
        times = require_complete(column(frame, order_by, "order_by"), "order_by", rows)
        if is_text(times) and not isinstance(times.dtype, pl.Enum):
            raise KindError(
                f"order_by {order_by!r} is text, such as {times[0]!r}, which need not sort by time; "
                f"convert it with pl.col({order_by!r}).str.to_date(format)"
            )
    elif originals is not None:
        times = pl.Series(originals[rows])  # the copies of a row in a bootstrap sample count as one time
    else:
        return Timeline(frame, rows, np.arange(len(rows) + 1))
    ticks = (times.cast(pl.Float64) if times.dtype.is_decimal() else times.to_physical()).to_numpy()
    order = np.argsort(ticks, kind="stable")
    ticks = ticks[order]
    starts = np.flatnonzero(np.concatenate(([True], ticks[1:] != ticks[:-1], [True])))
    return Timeline(frame, rows[order], starts, times.gather(order[starts[:-1]]), order_by)


def time_steps(frame: pl.DataFrame, order_by: str | None) -> Array:
    """For each row, how many distinct times come before its own. It is -1 for a row that is wholly empty."""
    line = _in_time_order(frame, order_by, None)
    steps = np.full(frame.height, -1)
    steps[line.order] = np.repeat(np.arange(line.count), np.diff(line.starts))
    return steps
