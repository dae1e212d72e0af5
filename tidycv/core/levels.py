"""Levels and their order."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, at_rows, quantiles
from tidycv.core.frames import nan_as_null
from tidycv.core.text import collation_key, interval_labels, label_of, respelt

LOGICAL = ("FALSE", "TRUE")
_SHORT = 1000


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable: `codes` holds each row's position in `levels`, or -1 if it is missing.

    `declared` levels belong to the column's type, as an Enum's do. Other levels were found in its rows.
    """

    codes: Array
    levels: tuple[str, ...]
    kind: Literal["text", "category", "factor", "ordered"] = "factor"
    declared: bool = False

    @property
    def _is_sparse(self) -> bool:
        """Whether there are far more levels than rows, as in one group of a large frame.

        The methods below then avoid a pass over all levels, which would make a fit per group quadratic.
        """
        return len(self.levels) > 100 + 4 * self.codes.size

    def _used_codes(self, codes: Array) -> Array:
        if self._is_sparse:
            return np.unique(codes[codes >= 0])
        return np.flatnonzero(np.bincount(codes.ravel() + 1, minlength=len(self.levels) + 1)[1:])

    def used(self, rows: Array | None = None) -> tuple[str, ...]:
        """The levels that occur, in all rows or in `rows`."""
        found = self._used_codes(at_rows(self.codes, rows))
        return self.levels if len(found) == len(self.levels) else tuple(self.levels[code] for code in found.tolist())

    def recode(self, levels: Sequence[str]) -> "Factor":
        """The same values under other levels. A value whose level is left out becomes missing."""
        if levels is self.levels or levels == self.levels:
            return self
        source = self.compact() if self._is_sparse else self
        position = {label: code for code, label in enumerate(levels)}
        codes = [position[label] if label in position else position.get(respelt(label), -1) for label in source.levels]
        return replace(self, codes=np.asarray(np.array([*codes, -1])[source.codes]), levels=tuple(levels))

    def compact(self) -> "Factor":
        """The same values, without the unused levels."""
        kept = self._used_codes(self.codes)
        if len(kept) == len(self.levels):
            return self
        codes = np.where(self.codes < 0, -1, np.searchsorted(kept, self.codes))
        return replace(self, codes=codes, levels=tuple(self.levels[code] for code in kept.tolist()))

    def in_text_order(self) -> "Factor":
        """The used levels, sorted by their labels."""
        return self.recode(sorted(self.used(), key=collation_key))

    def take(self, rows: Array) -> "Factor":
        """Some rows. Undeclared levels that occur only in other rows are dropped, so that those rows cannot leak."""
        taken = replace(self, codes=self.codes[rows])
        return taken if self.declared else taken.compact()


def is_text(values: pl.Series) -> bool:
    """Whether a column holds labels."""
    return isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum)


def _codes(numbered: pl.Series) -> Array:
    codes = numbered.cast(pl.Int64)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def _numbered(values: list[Any]) -> tuple[Array, list[Any]]:
    """Codes by first appearance, and the distinct values. On a short column, this beats starting a polars query."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values)), list(places)


def _text_codes(values: pl.Series) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct texts, and those texts as R sorts them."""
    codes, found = _numbered(values.to_list()) if len(values) <= _SHORT else (None, values.unique().to_list())
    distinct = sorted((text for text in found if text is not None), key=collation_key)
    if codes is None:
        return _codes(values.cast(pl.String).cast(pl.Enum(distinct)).to_physical()), distinct
    places = {text: place for place, text in enumerate(distinct)}
    return np.array([places.get(text, -1) for text in found], dtype=np.int64)[codes], distinct


def _value_codes(values: pl.Series) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct values, and those values in ascending order."""
    if values.null_count() == len(values):
        return np.full(len(values), -1), []
    if len(values) <= _SHORT and values.dtype in (pl.Float64, pl.Int64) and not values.has_nulls():
        found, codes = np.unique(values.to_numpy(), return_inverse=True)
        return codes, found.tolist()
    if values.dtype.is_integer() and not values.has_nulls() and (first := values.min()) in (0, 1):
        last: Any = values.max()
        if last <= len(values) and np.bincount(codes := _codes(values - 1 if first else values)).all():
            return codes, list(range(int(first == 1), last + 1))  # a fold column counts 1, 2, 3, and needs no ranking
    return _codes(values.rank("dense") - 1), values.unique().drop_nulls().sort().to_list()


def as_factor(values: pl.Series) -> Factor:
    """A column as a factor: an Enum in its declared order, text as R sorts it, anything else by value."""
    if isinstance(values.dtype, pl.Enum):
        return Factor(_codes(values.to_physical()), tuple(values.dtype.categories), declared=True)
    values, is_labels = nan_as_null(values), is_text(values)
    codes, distinct = _text_codes(values) if is_labels else _value_codes(values)
    # Text that differs only in how its accents are encoded is one level, as are numbers that agree to 15 digits.
    labels = tuple(unicodedata.normalize("NFC", value) if is_labels else label_of(value) for value in distinct)
    factor = Factor(codes, labels, "text" if values.dtype == pl.String else "category" if is_labels else "factor")
    return factor.recode(tuple(dict.fromkeys(labels)))


def bin_codes(values: Array, breaks: Array, *, right: bool = True, closed: bool = True) -> Array:
    """The number of the interval between `breaks` that holds each value, or -1. `closed` includes the outer ends."""
    codes = np.searchsorted(breaks, values, side="left" if right else "right") - 1
    if closed:
        codes = np.where(values == breaks[0 if right else -1], 0 if right else len(breaks) - 2, codes)
    return np.where(codes < len(breaks) - 1, codes, -1)


def quantile_bins(values: Array, probs: Array) -> Factor:
    """Numbers cut at their distinct quantiles, as rsample and caret cut them."""
    breaks = np.unique(quantiles(values[~np.isnan(values)], probs))
    if len(breaks) < 2:
        return Factor(np.where(np.isnan(values), -1, 0), ("all",))
    return Factor(bin_codes(values, breaks), tuple(interval_labels(breaks.tolist())))


def group_codes(columns: Sequence[pl.Series]) -> tuple[Array, int]:
    """Number the distinct rows of some columns in order of first appearance; also give their count."""
    is_short = len(columns[0]) <= _SHORT and sum(values.estimated_size() for values in columns) <= 1000 * _SHORT
    if is_short and not any(values.dtype.is_nested() for values in columns):
        cells = (nan_as_null(values).to_physical().to_list() for values in columns)
        codes, distinct = _numbered(list(zip(*cells, strict=True)))
        return codes, len(distinct)
    keys = pl.DataFrame([nan_as_null(values).alias(f"key{i}") for i, values in enumerate(columns)])
    first = keys.with_row_index("row").select(pl.col("row").first().over(keys.columns)).to_series().to_numpy()
    numbers = np.cumsum(first == np.arange(len(first))) - 1
    return numbers[first], int(numbers[-1]) + 1


def sorted_groups(columns: Sequence[pl.Series]) -> tuple[Array, Array]:
    """As `group_codes`, but in the order of the levels, with missing values last; also give each group's first row."""
    codes, _ = group_codes(columns)
    firsts = np.unique(codes, return_index=True)[1]
    factors = [as_factor(values.gather(firsts)) for values in reversed(columns)]
    order = np.lexsort([factor.codes % (len(factor.levels) + 1) for factor in factors])
    return np.argsort(order)[codes], firsts[order]
