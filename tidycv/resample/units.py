"""What a scheme draws: single rows, or groups of rows that stay together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, at_rows, ranges, rows_by_code, sort_codes
from tidycv.core.frames import Columns, DataLike, column, columns_of, observed_rows, own_frame
from tidycv.core.levels import group_codes
from tidycv.core.misread import as_key
from tidycv.resample.copies import original_rows


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The `count` units that a scheme draws from `frame`.

    `observed` holds the numbers of the rows that take part, or is None if all do. `codes` gives the unit of each of
    those rows, or is None if each row is its own unit. `group` names the columns that define the units.
    The methods return row numbers that count in the whole frame.
    """

    frame: pl.DataFrame
    count: int
    codes: Array | None = None
    observed: Array | None = None
    group: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.count:,} {'rows' if self.codes is None else 'groups'}"

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        assert self.codes is not None
        return sort_codes(self.codes, self.count)

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each unit."""
        return np.ones(self.count, dtype=np.int64) if self.codes is None else np.diff(self._sorted[1])

    def _in_frame(self, positions: Array) -> Array:
        return positions if self.observed is None else self.observed[positions]

    def column(self, name: str, argument: str) -> pl.Series:
        """The column that an argument names, on the rows that take part."""
        values = column(self.frame, name, argument)
        return values if self.observed is None else values.gather(self.observed)

    def rows(self, units: Array) -> Array:
        """The rows of some units, unit by unit."""
        if self.codes is None:
            return self._in_frame(units)
        order, offsets = self._sorted
        return self._in_frame(order[ranges(offsets[units], self.sizes[units])])

    def rows_by_part(self, parts: Array, count: int) -> list[Array]:
        """The ascending rows of each of `count` parts, given the part of each unit."""
        positions = rows_by_code(parts if self.codes is None else parts[self.codes], count)
        return [self._in_frame(part) for part in positions]

    def rows_without(self, units: Array) -> Array:
        """The ascending rows of all the other units."""
        others = np.bincount(units, minlength=self.count) == 0
        return self._in_frame(np.flatnonzero(others if self.codes is None else others[self.codes]))

    def without(self, units: Array) -> "SamplingUnits":
        """All the other units, numbered afresh."""
        others = np.bincount(units, minlength=self.count) == 0
        codes = None if self.codes is None else (np.cumsum(others) - 1)[self.codes[others[self.codes]]]
        return SamplingUnits(self.frame, int(others.sum()), codes, self.rows_without(units), self.group)

    def first(self, values: Array) -> Array:
        """The value of each unit's first row, given a value for each row of the frame."""
        values = at_rows(values, self.observed)
        return values if self.codes is None else values[self._sorted[0][self._sorted[1][:-1]]]


def row_units(frame: pl.DataFrame) -> SamplingUnits:
    """Each row that is not wholly empty, as a unit of its own."""
    observed = observed_rows(frame)
    return SamplingUnits(frame, frame.height if observed is None else len(observed), None, observed)


def units_of(data: DataLike, group: Columns | None = None) -> SamplingUnits:
    """What a scheme should draw from `data`: its rows, or the groups that the columns `group` define.

    The result has `.frame`, `.count`, `.group`, and `.rows(units)`, which gives the row numbers of an array of units.
    Wholly empty rows are left out. The copies of a row in a bootstrap sample form one unit, or they would land on both
    sides of a split. See `new_resamples`.

    >>> tc.units_of({"g": list("aab")}, "g").count
    2
    """
    rows = row_units(own_frame(data))
    if group is not None:
        keys = [as_key(values, "group", rows.observed) for values in columns_of(rows.frame, group, "group")]
        codes, count = group_codes(keys)
        return replace(rows, count=count, codes=codes, group=tuple(key.name for key in keys))
    if (originals := original_rows(data, rows.frame)) is not None:
        codes, count = group_codes([pl.Series(at_rows(originals, rows.observed))])
        return replace(rows, count=count, codes=codes)
    return rows
