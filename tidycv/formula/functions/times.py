"""Dates, datetimes and durations in a formula.

Dates count days and datetimes count seconds, so times that meet in one call are first put on one clock.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.core.frames import to_floats
from tidycv.core.levels import Factor
from tidycv.core.variables import Kind, Numbers
from tidycv.formula.functions.calls import Call
from tidycv.formula.values import Value, Vector, constants, datetimes, from_python

Time = Numbers | Vector

_DAY = 86400
_NAMES = {"date": "a Date", "datetime": "a Datetime", "days": "a duration", "seconds": "a duration"}
_DIFFERENCE: dict[str, Kind] = {"date": "days", "datetime": "seconds"}
# The functions that give a time when they are given one.
_KEEP_TIME = ("c", "ifelse", "max", "mean", "median", "min", "pmax", "pmin", "quantile", "seq", "+", "-")


def is_time(value: Value | None) -> TypeGuard[Time]:
    """Whether a value is a date, a datetime or a duration."""
    return value is not None and value.kind in _NAMES


def is_instant(value: Value | None) -> TypeGuard[Time]:
    """Whether a value is a date or a datetime."""
    return value is not None and value.kind in _DIFFERENCE


def _floats(value: Time) -> Array:
    return value.values if isinstance(value, Numbers) else np.array(value.items, dtype=float)


def _like(value: Value, values: Array, kind: Kind, zone: str | None = None) -> Time:
    return Vector(tuple(values.tolist()), kind, zone) if isinstance(value, Vector) else Numbers(values, kind, zone=zone)


def _in_zone(clock: Array, zone: str | None) -> Array:
    """The instants, in seconds, at which the clocks of a zone show some times. A skipped time moves an hour on."""
    if zone is None:
        return clock
    first, second = (
        datetimes(clock + shift).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for shift in (0, 3600)
    )
    return to_floats(first.fill_null(second)).reshape(clock.shape)


def on_one_clock(values: Sequence[Any]) -> Sequence[Any]:
    """The arguments of a call, with all the times among them in one unit and one zone.

    Beside a datetime, a date means its midnight. A constant without a zone is read in the zone of the others.
    """
    times = [value for value in values if is_time(value)]
    if len({(time.kind, time.zone) for time in times}) < 2:
        return values
    kinds = {time.kind for time in times}
    zone = next((time.zone for time in sorted(times, key=_is_column, reverse=True) if time.zone), None)

    def convert(time: Time) -> Time:
        if "datetime" not in kinds:
            return _like(time, _floats(time) / _DAY, "days") if time.kind == "seconds" else time
        seconds = _floats(time) * (_DAY if time.kind in ("date", "days") else 1)
        if not is_instant(time):
            return _like(time, seconds, "seconds")
        if zone and not time.zone and time.kind == "datetime" and _is_column(time):
            raise SpecError(f"a column without a time zone meets a time in {zone}; set it with .dt.replace_time_zone()")
        return _like(time, seconds if time.zone else _in_zone(seconds, zone), "datetime", zone)

    return [convert(value) if is_time(value) else value for value in values]


def _is_column(value: Time) -> bool:
    return isinstance(value, Numbers) and value.values.ndim > 0


def with_time_kind(result: Value, function: str, arguments: Sequence[Any]) -> Value:
    """The result of a function or an operator, marked as a time if it is one."""
    times = [value for value in arguments if is_time(value)]
    if not times or function not in _KEEP_TIME or isinstance(result, Factor):
        return result
    instants = [time for time in times if is_instant(time)]
    if function == "-" and len(instants) == 2:
        return replace(result, kind=_DIFFERENCE[instants[0].kind])
    source = (instants or times)[0]
    return replace(result, kind=source.kind, zone=source.zone)


def as_in_training(value: Time, kind: Kind, zone: str | None, name: str) -> Time:
    """A column of new rows on the clock that it had in training. Times without a zone are read in that one."""
    if value.kind != kind:
        raise SpecError(f"{name} was {_NAMES[kind]} in training, but is {_NAMES[value.kind]} here; cast it")
    if value.zone and not zone:
        raise SpecError(f"{name} had no time zone in training, but has one here; use .dt.replace_time_zone(None)")
    return _like(value, _floats(value) if value.zone else _in_zone(_floats(value), zone), kind, zone)


def read_beside(value: Value, other: Value) -> Value:
    """`value`, read as a time if it is text and is compared with a time."""
    is_text = isinstance(value, Factor) or (isinstance(value, Vector) and any(isinstance(i, str) for i in value.items))
    if not (is_text and is_time(other)):
        return value
    texts = constants(value, "text that is compared with a time")
    read, example = (dt.datetime, "2024-01-31") if is_instant(other) else (dt.time, "13:30")
    try:
        times = [read.fromisoformat(text.replace("/", "-")) if text == text else None for text in texts]
    except ValueError as error:
        raise SpecError(f"this text is not a date or a time; write it like {example!r} ({error})") from None
    return from_python(times if isinstance(value, Vector) else times[0])


def as_date(call: Call, x: Value, format: Value | None = None, *, origin: Value | None = None) -> Value:
    """R's `as.Date`. Unlike in R, a datetime gives the date in its own zone, and text that is no date is an error."""
    if isinstance(x, Factor):
        return Numbers(np.asarray(np.append(_read_dates(x.levels, format), np.nan)[x.codes]), "date")
    if isinstance(x, Vector) and any(isinstance(item, str) for item in x.items):
        return _like(x, _read_dates([item if item == item else None for item in x.items], format), "date")
    if isinstance(x, Numbers) and x.suffixes:
        raise SpecError("this needs one column, but got a matrix")
    if x.kind == "datetime":
        return _like(x, to_floats(datetimes(_floats(x), x.zone).dt.date()).reshape(_floats(x).shape), "date")
    start = 0 if origin is None or x.kind == "date" else constants(as_date(call, origin), "origin")[0]
    return _like(x, _floats(x) + start, "date")


def _read_dates(texts: Sequence[str | None], layout: Value | None) -> Array:
    column = pl.Series(texts, dtype=pl.String).str.strip_chars().replace("", None)
    if layout is None:  # the year comes first, and a time of day is ignored
        iso = column.str.replace_all("/", "-").str.extract(r"^(\d{4}-\d\d?-\d\d?)($|[ T])")
        dates = iso.str.to_date("%Y-%m-%d", strict=False)
    else:
        dates = column.str.to_date(str(constants(layout, "format")[0]), strict=False)
    if len(unread := column.filter(dates.is_null()).drop_nulls()):
        raise SpecError(f"{unread[0]!r} is not a date in that format; write it like '2024-01-31', or give format=")
    return to_floats(dates)
