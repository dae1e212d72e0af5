"""A column as a variable: numbers, or a factor."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.core.frames import to_floats
from tidycv.core.levels import Factor, as_factor, is_text

Kind = Literal["number", "integer", "single", "logical", "date", "datetime", "days", "seconds"]
"""What numbers stand for. A `date` counts days from 1970, a `datetime` seconds; `days` and `seconds` are durations."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """Floats with NaN for missing: one number, one per row, or a matrix of shape (columns, rows).

    `suffixes` name a matrix's columns, and `zone` is the time zone of a datetime.
    """

    values: Array
    kind: Kind = "number"
    suffixes: tuple[str, ...] = ()
    zone: str | None = None


Variable = Numbers | Factor


def from_series(values: pl.Series) -> Variable:
    """A column as a variable."""
    dtype = values.dtype
    if isinstance(dtype, pl.Float64):
        return Numbers(values.to_numpy())
    if is_text(values):
        return as_factor(values)
    if dtype == pl.Boolean:
        return Numbers(to_floats(values), "logical")
    if dtype.is_integer() or dtype == pl.Float32:
        return Numbers(to_floats(values), "integer" if dtype.is_integer() else "single")
    if dtype.is_numeric() or dtype == pl.Null:
        return Numbers(to_floats(values))
    if isinstance(dtype, pl.Datetime):
        return Numbers(to_floats(values), "datetime", zone=dtype.time_zone)
    if dtype.is_temporal():
        return Numbers(to_floats(values), "date" if dtype == pl.Date else "seconds")
    hint = ""
    if dtype == pl.Object and getattr(next(iter(values), None), "tzinfo", None):
        hint = "; polars needs a named time zone, so use pandas' .dt.tz_convert(name)"
    raise SpecError(f"column {values.name!r} has the type {dtype}; cast it to numbers, text, Booleans or dates{hint}")


def missing(value: Variable) -> Array:
    """Which rows are missing."""
    if isinstance(value, Factor):
        return value.codes < 0
    gaps = np.isnan(value.values)
    return np.asarray(gaps.any(axis=0)) if gaps.ndim == 2 else gaps


def take(value: Variable, rows: Array) -> Variable:
    """Some rows of a value."""
    if isinstance(value, Factor):
        return value.take(rows)
    return Numbers(
        value.values[rows] if value.values.ndim == 1 else value.values[:, rows], value.kind, value.suffixes, value.zone
    )
