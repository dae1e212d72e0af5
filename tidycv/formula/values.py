"""The kinds of value that an R expression can have here, and conversions between them."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, brief
from tidycv.core.frames import as_series, floats
from tidycv.core.levels import LOGICAL, Factor, as_factor
from tidycv.core.text import label_of
from tidycv.core.variables import Kind, Numbers, from_series


@dataclass(frozen=True)
class Vector:
    """Constants that are not tied to rows, from `c()` or `1:3`. Times have a `kind` and a `zone`, as in `Numbers`."""

    items: tuple[Any, ...]
    kind: Kind = "number"
    zone: str | None = None


Value = Numbers | Factor | Vector

_PYTHON_TIMES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)


def from_python(value: Any, name: str = "") -> Value:
    """A literal, or an entry of `context`, as a value."""
    if isinstance(value, str):
        return Factor(np.array(0), (value,), "text")
    if value is None or isinstance(value, bool | np.bool_):
        return Numbers(np.array(value, dtype=float), "logical")
    is_list = np.iterable(value)
    if isinstance(next(iter(value), None) if is_list else value, _PYTHON_TIMES):
        times = from_series(as_series(value, name))
        if isinstance(times, Numbers):
            listed = Vector(tuple(times.values.tolist()), times.kind, times.zone)
            return listed if is_list else replace(times, values=times.values.reshape(()))
    try:
        if is_list:
            return Vector(tuple(item if isinstance(item, str) else float(item) for item in value))
        return Numbers(np.array(float(value)))
    except (TypeError, ValueError):
        raise SpecError(f"context[{name!r}] is {brief(value)}; give a number, text or a list of them") from None


def datetimes(seconds: Array, zone: str | None = None) -> pl.Series:
    """Seconds since 1970 as a Datetime column."""
    microseconds = floats("", np.round(seconds.ravel() * 1e6)).cast(pl.Int64, strict=False)
    return microseconds.cast(pl.Datetime("us", zone))


def numbers(value: Value) -> Array:
    """The floats of a value that must be numeric."""
    if isinstance(value, Numbers):
        return value.values
    if isinstance(value, Factor):
        raise SpecError(
            f"this needs numbers, but got text or levels such as {brief(value.levels[:3])}; "
            "read the column as numbers (see pl.read_csv's null_values= and decimal_comma=), or use as.numeric()"
        )
    raise SpecError("a list of constants is not a column; use it with %in%, or as knots, breaks or levels")


def as_written(value: Value) -> Value:
    """A Float32 column as the decimals that it stands for, so that its 0.1 equals a formula's 0.1.

    That is slow, so it is kept for where equality matters.
    """
    if not isinstance(value, Numbers) or value.kind != "single":
        return value
    return Numbers(pl.Series(value.values, dtype=pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy())


def per_row(value: Value) -> Array:
    """The floats of a value that must have one number per row."""
    values = numbers(value)
    if values.ndim != 1:
        raise SpecError(f"this needs one column, but got {'a matrix' if values.ndim else 'a constant'}")
    return values


def constants(value: Value, argument: str) -> tuple[Any, ...]:
    """The floats or strings of an argument that must be the same for every row."""
    if isinstance(value, Vector):
        return value.items
    if isinstance(value, Factor) and not value.codes.ndim:
        return (value.levels[value.codes] if value.codes >= 0 else float("nan"),)
    if isinstance(value, Numbers) and not value.values.ndim:
        return (bool(value.values) if is_logical(value) and value.values == value.values else float(value.values),)
    raise SpecError(f"{argument} must be constant, not a column; pass its value in grid= or context=")


def constant_numbers(value: Value, argument: str) -> Array:
    """The floats of a value that must be constant and present."""
    items = constants(value, argument)
    if any(isinstance(item, str) or item != item for item in items):
        raise SpecError(f"{argument} must be numeric and not missing, but is {brief(items)}")
    return np.array(items, dtype=float)


def constant(value: Value, argument: str) -> float:
    """The float of a value that must be a single number."""
    items = constant_numbers(value, argument)
    if len(items) != 1:
        raise SpecError(f"{argument} must be one number, not {len(items)}")
    return float(items[0])


def is_logical(value: Value) -> bool:
    return isinstance(value, Numbers) and value.kind == "logical"


def logical(truth: Array, unknown: Any = False) -> Numbers:
    """A logical value that is NA where `unknown`."""
    return Numbers(np.where(unknown, np.nan, truth), "logical")


def factor_of(value: Value) -> Factor:
    """A value as a factor, with the labels that R would give it."""
    if isinstance(value, Factor):
        return value
    values = numbers(as_written(value))
    if is_logical(value):
        return Factor(np.where(np.isnan(values), -1, values).astype(np.int64), LOGICAL, declared=True)
    if values.ndim == 2:
        raise SpecError("a matrix cannot be a factor")
    if (np.abs(values[np.isfinite(values)]) >= 1e15).any():
        raise InputError("numbers of over 15 digits would merge as levels; cast the column to pl.String")
    column = floats("", values.ravel())
    if isinstance(value, Numbers) and value.kind == "integer":
        column = column.cast(pl.Int64, strict=False)
    elif isinstance(value, Numbers) and value.kind == "date":
        column = column.cast(pl.Int32).cast(pl.Date)
    elif isinstance(value, Numbers) and value.kind == "datetime":
        column = datetimes(values, value.zone)
    factor = as_factor(column)
    return Factor(factor.codes.reshape(values.shape), factor.levels)


def labels_of(value: Value, argument: str) -> list[str]:
    """The labels that some constants have as levels. Missing ones are left out."""
    items = [item for item in constants(value, argument) if item == item]
    if isinstance(value, Factor) or value.kind not in ("date", "datetime"):
        return [label_of(item) for item in items]
    times = factor_of(Numbers(np.array(items), value.kind, zone=value.zone))
    return [times.levels[code] for code in times.codes]


def matrix_of(columns: Array, suffixes: list[str] | None = None) -> Numbers:
    """A matrix whose columns are numbered unless named. As in R, a single column has no suffix."""
    if len(columns) == 1:
        return Numbers(columns[0])
    return Numbers(columns, suffixes=tuple(suffixes or map(str, range(1, len(columns) + 1))))
