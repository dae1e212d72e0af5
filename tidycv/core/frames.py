"""Turn whatever users pass as data into polars, and find its columns."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement
from tidycv.core.checks import KindError, MissingColumn, SpecError, brief, listing, suggest
from tidycv.core.running.threads import thread_map
from tidycv.core.text import label_of

DataLike = Any
"""A polars DataFrame or LazyFrame, a pandas DataFrame, a dict of columns, or a `Resample`."""
Columns = str | Sequence[str]

BLANKS = " \t\r\n\0\u00a0\u200b\ufeff"
UNNAMED = re.compile(r"|_duplicated_\d+|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
"""The names that polars, pandas and readr give to a column that has none in its file."""

_NEVER_SHARED = (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Boolean, pl.Object, pl.Null)


def _is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def has_index(value: object) -> bool:
    """Whether a value labels its rows, as a pandas Series or DataFrame does."""
    return _is_pandas(value, "Series") or _is_pandas(value, "DataFrame")


def require_one_index(values: Mapping[Any, Any]) -> None:
    """Refuse pandas objects whose indexes differ, because tidycv pairs rows by position and pandas by label."""
    indexes = [(name, value.index) for name, value in values.items() if has_index(value)]
    for (first, wanted), (name, index) in pairwise(indexes):
        if not index.equals(wanted):
            raise SpecError(
                f"the pandas index of {name!r} is not that of {first!r}; match their rows with .reindex(), "
                "or pass .to_numpy() to pair them by position"
            )


def as_series(values: Any, name: str) -> pl.Series:
    """One column, from polars, pandas, NumPy, a sequence or a single value."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if _is_pandas(values, "Index") or (hasattr(values, "isna") and not hasattr(values, "index")):  # a pandas array
        values = sys.modules["pandas"].Series(values)
    if _is_pandas(values, "Series"):
        return _from_pandas(values).alias(name)
    if isinstance(values, np.ndarray | np.generic) and values.dtype.kind in "mM":
        return pl.Series(name, _in_polars_unit(np.array(values, ndmin=1)))
    if isinstance(values, np.ndarray) and values.dtype != object and values.ndim:
        return pl.Series(name, values.copy())
    items = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if items and all(isinstance(item, np.datetime64) for item in items):
        return as_series(np.array(items), name)
    items = [item.item() if isinstance(item, np.generic | np.ndarray) and not item.ndim else item for item in items]
    if any(isinstance(item, str) for item in items):
        items = [None if item != item else item for item in items]
    return pl.Series(name, items, strict=False)


def _in_polars_unit(times: Array) -> Array:
    """NumPy's dates or durations in one of the few units that polars takes."""
    unit = np.datetime_data(times.dtype)[0]
    if times.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return times.astype("datetime64[D]")
    return times if unit in ("ms", "us", "ns") else times.astype(f"{times.dtype.kind}8[us]")


def _from_pandas(values: Any) -> pl.Series:
    if values.dtype == "category":  # polars would lose the declared order
        labels = [label_of(label) for label in values.cat.categories.tolist()]
        codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
        return pl.Series(labels, dtype=pl.Enum(list(dict.fromkeys(labels)))).gather(codes)
    if _is_pandas(values.dtype, "PeriodDtype"):  # a period stands for its start
        starts = values.dt.start_time
        return pl.Series(pl.from_pandas(starts.dt.date if starts.equals(starts.dt.normalize()) else starts))
    if _is_pandas(values.dtype, "SparseDtype"):
        values = values.sparse.to_dense()
    try:
        return pl.Series(pl.from_pandas(values.copy()))
    except (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.ComputeError):
        return pl.Series(values.tolist(), dtype=pl.Object)  # this is an error only if the column is used


def as_frame(data: DataLike, *, empty: bool = False) -> pl.DataFrame:
    """`data` as a polars DataFrame, which must have rows unless `empty` allows none."""
    if isinstance(data, pl.DataFrame):
        frame = data.clone()  # this copies no data, but guards against the user's later edits in place
    elif isinstance(data, pl.LazyFrame):
        frame = data.collect()
    elif isinstance(data, Mapping) or _is_pandas(data, "DataFrame"):
        frame = _from_columns([as_series(values, str(name)) for name, values in data.items()])
        if isinstance(data, Mapping):
            require_one_index(data)
    elif _is_pandas(data, "Series") and all(isinstance(name, str) for name in data.index):  # one row, as from .iloc[0]
        frame = as_frame(data.astype(object).to_frame().T.infer_objects())
    elif hasattr(data, "to_polars"):
        frame = data.to_polars()
    else:
        hint = "; pass its .train" if hasattr(data, "train") else ""
        hint = "; lm, glm and knn take the formula first" if isinstance(data, str) and "~" in data else hint
        raise KindError(
            f"data must be a polars or pandas frame, a dict of columns or a Resample, not {brief(data)}{hint}"
        )
    if not frame.height and not empty:
        raise SpecError("data is empty: it has no rows; check the filter or the file that made it")
    return frame


def detached(frame: pl.DataFrame, names: Iterable[str] | None = None) -> pl.DataFrame:
    """`frame` with its own copy of each column, or each of `names`, that could share memory with a NumPy array.

    polars wraps an array of numbers or times without copying it, so editing the array would change the frame.
    """

    def copy(values: pl.Series) -> pl.Series:
        # Joining two chunks into one is the quickest copy that polars has.
        return values.clone().append(values.slice(0, 1)).rechunk().slice(0, frame.height)

    own, places = frame.clone(), range(frame.width) if names is None else map(frame.get_column_index, names)
    shared = {at: values for at in places if not isinstance((values := frame.to_series(at)).dtype, _NEVER_SHARED)}
    work = frame.height * len(shared) * (frame.height > 50_000)
    for at, values in zip(shared, thread_map(copy, shared.values(), work), strict=True):
        own.replace_column(at, values)
    return own


def own_frame(data: DataLike) -> pl.DataFrame:
    """`as_frame`, for a result that keeps its data. Converting other data to polars copies it already."""
    frame = as_frame(data)
    return detached(frame) if isinstance(data, pl.DataFrame | pl.LazyFrame) else frame


def _from_columns(columns: list[pl.Series]) -> pl.DataFrame:
    height = max(map(len, columns), default=0)
    # polars would rename a column called "" if it came in a list.
    named = {values.name: values.new_from_index(0, height) if len(values) == 1 else values for values in columns}
    if len(named) < len(columns) or any(len(values) != height for values in named.values()):
        sizes = listing((values.name, len(values)) for values in columns)
        raise SpecError(f"the columns of data need one length and distinct names, but are {sizes}")
    return pl.DataFrame(named)


def no_such_column(name: str, columns: Sequence[str], role: str) -> MissingColumn:
    """The error for a name that the data lacks, with the likeliest cause."""
    return MissingColumn(f"{role} {brief(name)} is not a column of the data; {_why_absent(name, columns)}", name)


def _why_absent(name: str, columns: Sequence[str]) -> str:
    for other in columns:
        if other.strip(BLANKS) == name != other:
            renaming = "str.strip" if other.strip() == name else {other: name}
            return f"did you mean {other!r}? Remove the padding with data.rename({renaming})"
        for mark in ";\t|,":
            if mark in other and name in (part.strip(BLANKS + '"') for part in other.split(mark)):
                return f"it is part of the name {brief(other)}, so read the file with separator={mark!r} (pandas: sep=)"
    if sum(bool(UNNAMED.fullmatch(other)) for other in columns) > len(columns) / 2:
        return "its columns have no names; if the file has a title, give pl.read_csv skip_rows= (pandas: skiprows=)"
    return suggest(name, columns)


def column(frame: pl.DataFrame, name: Any, argument: str) -> pl.Series:
    """The column that an argument names."""
    if not isinstance(name, str):
        raise KindError(f"{argument} must be the name of a column, not {brief(name)}")
    if name not in frame.columns:
        raise no_such_column(name, frame.columns, argument)
    return frame.get_column(name)


def columns_of(frame: pl.DataFrame, names: Columns, argument: str) -> list[pl.Series]:
    """The one or more columns that an argument names."""
    wanted = list(names) if isinstance(names, list | tuple) else [names]
    if not wanted:
        raise SpecError(f"{argument} names no column; give at least one")
    return list({found.name: found for found in (column(frame, name, argument) for name in wanted)}.values())


def nan_as_null(values: pl.Series) -> pl.Series:
    """The column with null in place of NaN, since both mean missing."""
    return values.fill_nan(None) if values.dtype.is_float() else values


def _is_full(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and not nan_as_null(values).has_nulls()


def observed_rows(frame: pl.DataFrame) -> Array | None:
    """The numbers of the rows that are not wholly empty, or None if that is every row.

    A blank line in a CSV file becomes a row of missing or blank cells, which is no observation.
    """
    if frame.width and _is_full(frame.to_series()):
        return None
    empty = None
    # A full column ends the search, so the columns that are quickest to check come first.
    for values in sorted(frame, key=lambda values: (values.null_count(), values.dtype == pl.String)):
        cells = values if empty is None else values.gather(empty)
        blank = nan_as_null(cells).is_null()
        if cells.dtype == pl.String:
            blank |= cells.str.strip_chars() == ""
        if not blank.any():
            return None
        empty = np.flatnonzero(blank.to_numpy()) if empty is None else empty[blank.to_numpy()]
    if empty is not None and len(empty) == frame.height:
        raise SpecError("data is empty: all its cells are missing; check the filter or the file that made it")
    return None if empty is None else complement(empty, frame.height)


def require_complete(values: pl.Series, argument: str, rows: Array | None = None) -> pl.Series:
    """The values in `rows` (by default, in all rows), of which none may be missing."""
    values = values if rows is None else values.gather(rows)
    if nan_as_null(values).has_nulls():
        missing = np.flatnonzero(nan_as_null(values).is_null().to_numpy())
        raise SpecError(
            f"{argument} {values.name!r} has {len(missing):,} missing (null) values, the first in row "
            f"{missing[0] if rows is None else rows[missing[0]]}; fill them or drop those rows"
        )
    return values


def to_floats(values: pl.Series) -> Array:
    """A column as float64 with NaN for missing. As in R, dates count days, and other times seconds."""
    dtype = values.dtype
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(dtype, "time_unit", "ns")]
        return values.to_physical().cast(pl.Float64).to_numpy() / per_second
    if dtype == pl.Date:
        values = values.to_physical()
    return (values if dtype == pl.Float64 else values.cast(pl.Float64)).to_numpy()


def floats(name: str, values: Array) -> pl.Series:
    """A Float64 column with null for NaN."""
    return pl.Series(name, values, nan_to_null=bool(np.isnan(values).any()))
