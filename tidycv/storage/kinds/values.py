"""The plain values that JSON lacks. They turn up in `context`, in grids and in other kinds' fields."""

import datetime as dt
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from tidycv.storage.kind import Kind


def _collection(cls: type) -> Kind:
    return Kind(
        cls.__name__, cls, {"items": list}, take=lambda own: {"items": list(own)}, build=lambda items: cls(items)
    )


def _time(name: str, cls: type) -> Kind:
    """A time is stored as a column of one value, which keeps its unit and its zone."""

    def take(time: Any) -> dict[str, Any]:
        return {"column": np.array([time]) if isinstance(time, np.generic) else pl.Series([time])}

    fields = {"column": np.ndarray if issubclass(cls, np.generic) else pl.Series}
    return Kind(name, cls, fields, take=take, build=lambda column: column[0], check=lambda time: type(time) is cls)


def _clock(name: str, cls: type) -> Kind:
    """A time with a clock. polars keeps a named zone, but not a bare offset from UTC, so that is stored too."""

    def take(time: Any) -> dict[str, Any]:
        offset = time.utcoffset()
        return {"column": pl.Series([time]), "offset": None if offset is None else offset.total_seconds()}

    def build(column: pl.Series, offset: float | None) -> Any:
        time = column[0]
        if offset is None or time.utcoffset() == dt.timedelta(seconds=offset):
            return time
        zone = dt.timezone(dt.timedelta(seconds=offset))
        return time.astimezone(zone) if cls is dt.datetime else time.replace(tzinfo=zone)

    fields = {"column": pl.Series, "offset": float | None}
    return replace(_time(name, cls), fields=fields, take=take, build=build)


KINDS = [
    *map(_collection, (tuple, set, frozenset)),
    Kind(
        "dict",
        dict,
        {"keys": list, "values": list},
        take=lambda own: {"keys": list(own), "values": list(own.values())},
        build=lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    Kind(
        "not_finite",
        float,
        {"text": Literal["nan", "inf", "-inf"]},
        take=lambda number: {"text": repr(number)},
        build=lambda text: float(text),
    ),
    Kind(
        "series",
        pl.Series,
        {"frame": pl.DataFrame},
        take=lambda series: {"frame": series.to_frame()},
        build=lambda frame: frame.to_series(),
    ),
    _time("date", dt.date),
    _clock("datetime", dt.datetime),
    _clock("time", dt.time),
    _time("duration", dt.timedelta),
    _time("numpy_datetime", np.datetime64),
    _time("numpy_duration", np.timedelta64),
]
