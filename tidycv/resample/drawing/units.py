"""What a scheme draws: single rows, or groups of rows that stay together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, ranges, sort_codes
from tidycv.core.frames import Columns, DataLike, columns_of, own_frame
from tidycv.core.levels import group_codes
from tidycv.core.misread import as_key
from tidycv.core.rows import Resample


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """`count` units of `frame`. `codes` gives each row's unit, and is None when the units are rows."""

    frame: pl.DataFrame
    count: int
    codes: Array | None = None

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

    def rows(self, units: Array) -> Array:
        """The rows of some units, unit by unit."""
        if self.codes is None:
            return units
        order, offsets = self._sorted
        return order[ranges(offsets[units], self.sizes[units])]

    def per_row(self, values: Array) -> Array:
        """A value per unit, repeated for its rows."""
        return values if self.codes is None else values[self.codes]

    def first(self, values: Array) -> Array:
        """Of a value per row, that of each unit's first row."""
        return values if self.codes is None else values[self._sorted[0][self._sorted[1][:-1]]]


def has_copies(data: DataLike) -> bool:
    """Whether `data` is a `Resample` that holds some row more than once."""
    return isinstance(data, Resample) and not data.inverted and int(np.bincount(data.rows, minlength=1).max()) > 1


def units_of(data: DataLike, group: Columns | None = None) -> SamplingUnits:
    """The units of `data`. The copies of a row in a bootstrap `Resample` are one unit, or they would leak."""
    frame = own_frame(data)
    if group is not None:
        keys = [as_key(values, "group") for values in columns_of(frame, group, "group")]
    elif has_copies(data):
        keys = [pl.Series(data.rows)]
    else:
        return SamplingUnits(frame, frame.height)
    codes, count = group_codes(keys)
    return SamplingUnits(frame, count, codes)
