"""Windows of whole calendar periods."""

import datetime as dt
import math

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief, one_of, whole_number
from tidycv.core.frames import DataLike
from tidycv.resample.drawing.timeline import timeline_of

# Each period as a number of calendar years, months or days, or of seconds.
_PERIODS = {
    "year": (1, "years"),
    "quarter": (3, "months"),
    "month": (1, "months"),
    "week": (7, "days"),
    "day": (1, "days"),
    "hour": (3600, "seconds"),
    "minute": (60, "seconds"),
    "second": (1, "seconds"),
}


def sliding_period(
    data: DataLike,
    order_by: str,
    period: str,
    *,
    lookback: float = 0,
    assess_start: int = 1,
    assess_stop: float = 1,
    step: int = 1,
    skip: int = 0,
    every: int = 1,
    origin: dt.date = dt.date(1970, 1, 1),
) -> pl.DataFrame:
    """Train on whole calendar periods and hold out later ones, as rsample's `sliding_period`.

    `order_by` names a Date or Datetime column, and `period` is `year`, `quarter`, `month`, `week`, `day`, `hour`,
    `minute` or `second`. Periods are `every` of those long, and are counted from `origin`, so weeks start on Thursday
    unless you move it. Each period that has rows gives a window. It trains on that period and the `lookback` before it
    (`math.inf` for all), and holds out those from `assess_start` to `assess_stop` after it.

    The first `skip` windows are dropped, and then every `step`-th is kept. Windows that reach beyond the data are left
    out. Unlike in rsample, so are those that hold out no rows.

    >>> days = {"day": np.array(["2024-01-05", "2024-01-20", "2024-02-11", "2024-03-01"], dtype="datetime64[D]")}
    >>> [cell.idx.tolist() for cell in tc.sliding_period(days, "day", "month")["train"]]
    [[0, 1], [2]]
    """
    line = timeline_of(data, order_by)
    if line.times is None or not isinstance(line.times.dtype, pl.Date | pl.Datetime):
        raise KindError(f"order_by must name a Date or Datetime column, not {order_by!r}; or use rolling_origin")
    if not isinstance(origin, dt.date):
        raise KindError(f"origin must be a datetime.date or a datetime.datetime, not {brief(origin)}")
    length, unit = _PERIODS[one_of("period", period, _PERIODS)]
    periods = _elapsed(line.times, origin, unit) // (length * whole_number("every", every))

    first = whole_number("assess_start", assess_start)
    last = math.inf if assess_stop == math.inf else whole_number("assess_stop", assess_stop, first)
    back = math.inf if lookback == math.inf else whole_number("lookback", lookback, 0)
    current = np.unique(periods)
    starts_inside = (back == math.inf) | (current - back >= periods[0])
    stops_inside = (last == math.inf) | (current + last <= periods[-1])
    current = current[starts_inside & stops_inside][whole_number("skip", skip, 0) :: whole_number("step", step)]
    resamples = line.resamples(np.searchsorted(periods, current[:, None] + [-back, 1, first, last + 1]))
    if resamples is None:
        raise SpecError(
            f"no window of period={period!r} with lookback={lookback} and assess_stop={assess_stop} has rows on both "
            f"sides; the data has {line}; lower those or skip, or choose another period"
        )
    return resamples


def _elapsed(times: pl.Series, origin: dt.date, unit: str) -> Array:
    """How many whole units lie between `origin` and each time, by the calendar of the times' own zone."""
    zone, start = getattr(times.dtype, "time_zone", None), pl.Series([origin]).cast(pl.Datetime("us"))
    if getattr(origin, "tzinfo", None) and zone:
        start = start.dt.convert_time_zone(zone)
    else:
        start = start.dt.replace_time_zone(zone)

    def count(values: pl.Series) -> Array:
        if unit in ("days", "seconds"):
            return (values.dt.date().to_physical() if unit == "days" else values.dt.epoch("s")).to_numpy()
        years = values.dt.year().to_numpy()
        return years if unit == "years" else 12 * years + values.dt.month().to_numpy()

    return count(times).astype(np.int64) - count(start)
