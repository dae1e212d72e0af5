"""The columns that steps work on: their kinds, how a step picks them, and how they are read."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, listing, suggest
from tidycv.core.frames import no_such_column, to_floats
from tidycv.core.levels import LOGICAL, Factor, as_factor, is_text
from tidycv.core.misread import how_to_convert
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.text import label_of, respelt

Table = dict[str, pl.Series]
"""Columns by name, with null for every gap. The Series are unnamed, as polars reads a name like `^a$` as a regex."""

Selection = str | cs.Selector
Kind = Literal["numbers", "text", "Booleans", "dates", "objects"]
ANY_KIND: tuple[Kind, ...] = ("numbers", "text", "Booleans", "dates")
Held = Kind | Literal["integer levels", "number levels", "Boolean levels"]
"""What a raw column held. An Enum whose levels spell values, as a pandas category's may, takes such values later."""

LOG_OF_ZERO = "; if step_log met a zero, give it offset=1"

_SPELT: dict[Held, Kind] = {"integer levels": "numbers", "number levels": "numbers", "Boolean levels": "Booleans"}
_DTYPES = {"numbers": pl.Float64, "text": pl.String, "Booleans": pl.Boolean}


def kind_of(values: pl.Series) -> Kind:
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        return "numbers"
    if is_text(values):
        return "text"
    return "Booleans" if values.dtype == pl.Boolean else "dates" if values.dtype.is_temporal() else "objects"


def held_in(values: pl.Series) -> Held:
    if not isinstance(values.dtype, pl.Enum):
        return kind_of(values)
    levels = values.dtype.categories.to_list()
    if all(level in LOGICAL for level in levels):
        return "Boolean levels"
    if all(re.fullmatch(r"0|-?[1-9]\d*", level) for level in levels):
        return "integer levels"
    if all(re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", level) and label_of(float(level)) == level for level in levels):
        return "number levels"
    return "text"


def _as_labels(values: pl.Series, held: Held) -> pl.Series:
    """Numbers or Booleans, spelt as the training levels were."""
    factor = as_factor(values.cast(pl.Float64) if held == "number levels" else values)
    labels = [respelt(label) if held == "integer levels" and "e" in label else label for label in factor.levels]
    return pl.Series("", [*labels, None], pl.String).gather(factor.codes)


def is_empty(values: pl.Series) -> bool:
    return values.null_count() == len(values)


def read_table(data: Rows, names: Sequence[str]) -> Table:
    """Some columns of `data`."""
    if absent := [name for name in names if name not in data.names]:
        raise no_such_column(absent[0], data.frame.columns, "the recipe's column")
    frame = pl.DataFrame({str(at): data.frame.get_column(data.names[name]) for at, name in enumerate(names)})
    frame = frame if data.rows is None else frame[data.rows]
    return {name: values.alias("") for name, values in zip(names, frame.fill_nan(None), strict=True)}


def as_in_training(name: str, values: pl.Series, held: Held) -> pl.Series:
    """A column of new rows, which must be of the kind that it `held` in training unless it is all gaps."""
    if _SPELT.get(held) == kind_of(values):
        return _as_labels(values, held)
    kind = "text" if held in _SPELT else held
    if kind in _DTYPES and is_empty(values):
        return pl.Series("", dtype=_DTYPES[kind]).extend_constant(None, len(values))
    if kind_of(values) != kind and not is_empty(values):
        fix = how_to_convert(as_factor(values).used() if is_text(values) else ())
        raise KindError(f"column {name!r} held {kind} in training, but holds {kind_of(values)} here; {fix}")
    return values


def pick(
    selections: Sequence[Selection], predictors: Table, outcomes: Collection[str], dtypes: Mapping[str, pl.DataType]
) -> list[str]:
    """The names that some names and selectors stand for. A selector matches predictors only.

    `dtypes` are the types that selectors see, of the predictors and of those that earlier steps dropped.
    """
    names: list[str] = []
    for selection in selections:
        if not isinstance(selection, str):
            names += _matches(selection, predictors, dtypes)
        elif selection in predictors or selection in outcomes:
            names.append(selection)
        else:
            raise SpecError(f"{selection!r} is not a predictor at this step; {suggest(selection, predictors)}")
    return list(dict.fromkeys(names))


def _matches(selector: cs.Selector, predictors: Table, dtypes: Mapping[str, pl.DataType]) -> Sequence[str]:
    """As in R, a selector may match nothing, since a filter may drop its columns in some folds."""
    with suppress(pl.exceptions.ColumnNotFoundError):
        if found := cs.expand_selector({name: dtypes[name] for name in predictors}, selector):
            return found
    problem = f"the selector {selector} does not match the predictors at this step, {listing(predictors)}"
    try:
        found = cs.expand_selector(dtypes, selector)
    except pl.exceptions.ColumnNotFoundError:
        raise SpecError(problem) from None
    if not found:
        warn(f"{problem}, or any before it; correct it, or leave it out")
    return [name for name in found if name in predictors]


def selector_dtypes(earlier: Mapping[str, pl.DataType], predictors: Table) -> dict[str, pl.DataType]:
    """The `earlier` types, brought up to date. Text keeps its first type, although steps make it an Enum."""
    dtypes = dict(earlier)
    for name, values in predictors.items():
        if not (isinstance(values.dtype, pl.Enum) and dtypes.get(name) in (pl.String, pl.Categorical)):
            dtypes[name] = values.dtype
    return dtypes


def finite_numbers(name: str, values: pl.Series) -> Array:
    """A column to learn from, as floats with NaN for gaps."""
    numbers = to_floats(values)
    if np.isinf(numbers).any():
        hint = LOG_OF_ZERO if np.isneginf(numbers).any() else ""
        raise InputError(f"column {name!r} has infinite values; make them null, or drop those rows{hint}")
    return numbers


def observed(name: str, values: pl.Series) -> Array:
    """The numbers of a column, without its gaps."""
    return finite_numbers(name, values.drop_nulls() if values.has_nulls() else values)


def level_counts(factor: Factor) -> Array:
    """How many rows have each level."""
    return np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]


def numbered_names(prefix: str, count: int) -> tuple[str, ...]:
    """As in R, the numbers are padded to one width: PC1 to PC9, but PC01 to PC10."""
    return tuple(f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1))
