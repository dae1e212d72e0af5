"""The fold of each row of a batch, which needs no sight of the other batches."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import BLANKS, nan_as_null
from tidycv.core.levels import Factor, as_factor, is_text
from tidycv.core.rows import Rows
from tidycv.core.variables import from_series
from tidycv.formula.values import numbers


def mixed(keys: Array) -> Array:
    """A hash of 64-bit integers, by SplitMix64. polars' own may change between its versions."""
    keys = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


@dataclass(frozen=True)
class FoldRule:
    """A row's fold is its label in the column `fold`, or else one of `k`, by a hash of its `groups` or its position."""

    fold: str | None = None
    groups: tuple[str, ...] = ()
    k: int = 1
    seed: int = 0

    @property
    def columns(self) -> tuple[str, ...]:
        return self.groups if self.fold is None else (self.fold,)

    @property
    def is_by_position(self) -> bool:
        return not self.columns and self.k > 1

    def of(self, frame: pl.DataFrame, positions: Array) -> Factor:
        if self.fold is not None:
            return as_factor(_complete(frame, self.fold))
        hashes = mixed(np.array([self.seed]))
        for keys in [_keys(_complete(frame, name)) for name in self.groups] or [positions.astype(np.uint64)]:
            hashes = mixed(hashes ^ keys)
        return Factor((hashes % np.uint64(self.k)).astype(np.int64), tuple(f"Fold{at + 1}" for at in range(self.k)))


def _complete(frame: pl.DataFrame, name: str) -> pl.Series:
    values = nan_as_null(frame.get_column(name))
    if values.has_nulls():
        raise Rows(frame).row_error(values.is_null().to_numpy(), f"{name!r} is missing", "fill it, or drop such rows")
    return values


def _keys(values: pl.Series) -> Array:
    """A number for each value, which is the same whichever type of text or number stores it."""
    if not is_text(values):
        return (numbers(from_series(values)) + 0.0).view(np.uint64)  # adding 0 makes -0.0 into 0.0
    texts = values.cast(pl.String)
    distinct = texts.unique()
    # A stray space is an error only where one batch has both spellings. Elsewhere it must not split a group.
    keys = [zlib.crc32(text.strip(BLANKS).encode()) for text in distinct]
    return texts.replace_strict(distinct, keys).to_numpy().astype(np.uint64)
