"""Splits that never train on the future."""

import datetime as dt
import math
import re
from collections import Counter

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, brief, whole_number
from tidycv.core.frames import DataLike
from tidycv.resample.drawing.timeline import Timeline, timeline_of
from tidycv.resample.split import Shares, Split

Span = int | str | dt.timedelta

_DURATION = re.compile(r"(\d{1,15})(mo|ms|us|[ymqwdhs])")
# Each unit, in calendar months, calendar days or microseconds.
_UNITS = {"y": (12, "mo"), "q": (3, "mo"), "mo": (1, "mo"), "w": (7, "d"), "d": (1, "d")}
_UNITS |= {"h": (3600 * 10**6, "us"), "m": (60 * 10**6, "us"), "s": (10**6, "us"), "ms": (1000, "us"), "us": (1, "us")}
_LEAST_MICROSECONDS = {"mo": 28 * 86400e6, "d": 23 * 3600e6, "us": 1}
_MOST_WINDOWS = 10_000_000


def initial_time_split(data: DataLike, prop: float = 0.75, *, valid: float = 0, order_by: str | None = None) -> Split:
    """Train on the first share `prop` of the rows, validate on the next share `valid`, and test on the last.

    With `order_by`, the shares count that column's distinct times, and equal times stay together.
    This is rsample's `initial_time_split` and `initial_validation_time_split`.

    >>> tc.initial_time_split({"t": [3, 1, 4, 1, 2]}, 0.5, order_by="t").train["t"].to_list()
    [1, 1, 2]
    """
    line, shares = timeline_of(data, order_by), Shares(prop, valid)
    first = math.floor(line.count * prop)
    second = first + math.floor((line.count - first) * shares.valid_of_rest) if shares.has_test else line.count
    parts = line.rows(0, first), line.rows(first, second), line.rows(second, line.count)
    return shares.checked(Split(line.frame, *parts, line.scheme))


def rolling_origin(
    data: DataLike,
    initial: Span,
    assess: Span = 1,
    *,
    skip: int = 0,
    gap: Span = 0,
    cumulative: bool = True,
    order_by: str | None = None,
) -> pl.DataFrame:
    """Train on a window that moves forward in time, and hold out what follows it, as rsample's `rolling_origin`.

    The first window trains on `initial`, leaves out `gap`, and holds out `assess`. It grows if `cumulative`, and
    slides otherwise. `skip` windows are passed over between two that are kept. Sizes count rows; with `order_by`
    they count distinct times, or are all durations such as `"1y"`, and windows then advance by `assess`.
    A window that would run past the data, or that has no rows on one side, is left out.

    >>> [cell.idx.tolist() for cell in tc.rolling_origin({"x": range(7)}, 3, 2, skip=1)["test"]]
    [[3, 4], [5, 6]]
    """
    line, stride = timeline_of(data, order_by), whole_number("skip", skip, 0) + 1
    if isinstance(initial, str | dt.timedelta) or isinstance(assess, str | dt.timedelta):
        bounds = _duration_windows(line, initial, assess, gap, stride)
    else:
        size, ahead, lag = whole_number("initial", initial), whole_number("assess", assess), whole_number("gap", gap, 0)
        bounds = np.arange(0, line.count - size - lag - ahead + 1, stride)[:, None] + np.cumsum([0, size, lag, ahead])
    if cumulative:
        bounds[:, 0] = 0
    if (resamples := line.resamples(bounds)) is None:
        problem = "only windows with an empty side" if len(bounds) else "a window longer than the data: shorten them"
        raise SpecError(f"initial={initial!r}, gap={gap!r} and assess={assess!r} make {problem}; the data has {line}")
    return resamples


def _duration(name: str, span: Span) -> Counter[str]:
    """A span as numbers of calendar months, calendar days and microseconds."""
    if isinstance(span, dt.timedelta):
        span = f"{span.days}d{span.seconds}s{span.microseconds}us"
    parts: Counter[str] = Counter()
    if isinstance(span, str) and not _DURATION.sub("", span):
        for number, unit in _DURATION.findall(span):
            parts[_UNITS[unit][1]] += int(number) * _UNITS[unit][0]
    if not parts.total() and not (name == "gap" and (span == 0 or parts)):
        raise SpecError(
            f"{name}={brief(span)} is not a duration; write all the sizes like '1y', '3mo', '2w', '10d' or '6h', "
            "or all as counts"
        )
    return parts


def _duration_windows(line: Timeline, initial: Span, assess: Span, gap: Span, stride: int) -> Array:
    """For each window, the positions among the distinct times where train starts and stops, then test."""
    if line.times is None or not isinstance(line.times.dtype, pl.Date | pl.Datetime):
        raise SpecError(f"a duration such as {initial!r} needs order_by= to name a Date or Datetime column")
    size, lag, ahead = _duration("initial", initial), _duration("gap", gap), _duration("assess", assess)
    if line.times.dtype == pl.Date and (size + lag + ahead)["us"]:
        raise SpecError(f"{line.times.name!r} holds dates, so durations must be whole days; a month is 'mo', not 'm'")
    times = line.times.cast(pl.Datetime("us", getattr(line.times.dtype, "time_zone", None)))
    ticks = line.times.dt.epoch("us").to_numpy()
    # The last time stands for a whole step between times, so that a year of daily rows fills the window "1y".
    end = ticks[-1] + (np.quantile(np.diff(ticks), 0.85, method="lower") if len(ticks) > 1 else 0)

    def least(span: Counter[str]) -> float:
        return sum(_LEAST_MICROSECONDS[unit] * count for unit, count in span.items())

    count = int((end - ticks[0] - least(size + lag + ahead)) // (least(ahead) * stride)) + 1
    if count > _MOST_WINDOWS:
        raise SpecError(f"assess={assess!r} makes over {_MOST_WINDOWS:,} windows; lengthen it ('m' means minutes)")
    steps = pl.DataFrame({"step": np.arange(max(count, 0)) * stride})

    def edge(span: Counter[str]) -> Array:
        # Every edge is measured from the first time, so that the ends of months do not drift.
        amounts = (pl.col("step") * ahead[unit] + span[unit] for unit in ("mo", "d", "us"))
        offsets = steps.select(pl.format("{}mo{}d{}us", *amounts)).to_series()
        return times.new_from_index(0, len(offsets)).dt.offset_by(offsets).dt.epoch("us").to_numpy()

    edges = np.column_stack([edge(span) for span in (Counter(), size, size + lag, size + lag + ahead)])
    return np.searchsorted(ticks, edges[edges[:, 3] <= end])
