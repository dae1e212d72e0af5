"""One split into training, validation and test rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement
from tidycv.core.checks import SpecError, brief, proportion
from tidycv.core.frames import Columns, DataLike, own_frame
from tidycv.core.rng import Seed, as_rng
from tidycv.resample.drawing.parts import draw_part, quotas, stratum_quotas
from tidycv.resample.drawing.strata import strata_of
from tidycv.resample.drawing.units import units_of
from tidycv.resample.table import new_resamples, require_apart, row_numbers

_NO_ROWS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The frames `.train`, `.valid` and `.test`; a part with no rows is None.

    `.train_idx`, `.valid_idx` and `.test_idx` are their row numbers in `.data`. A `Split` is not a resamples
    frame, so its test rows cannot slip into tuning: only `last_fit` predicts them.

    >>> tc.initial_split({"x": range(10)}, 0.6, valid=0.2, seed=1)
    <Split: 6 train, 2 valid, 2 test>
    """

    data: pl.DataFrame
    train_idx: Array
    valid_idx: Array
    test_idx: Array

    @cached_property
    def train(self) -> pl.DataFrame:
        return self.data[self.train_idx]

    @cached_property
    def valid(self) -> pl.DataFrame | None:
        return self.data[self.valid_idx] if len(self.valid_idx) else None

    @cached_property
    def test(self) -> pl.DataFrame | None:
        return self.data[self.test_idx] if len(self.test_idx) else None

    def __repr__(self) -> str:
        parts = {"train": self.train_idx, "valid": self.valid_idx, "test": self.test_idx}
        return f"<Split: {', '.join(f'{len(rows):,} {name}' for name, rows in parts.items() if len(rows))}>"


@dataclass(frozen=True)
class Shares:
    """The checked `prop` and `valid` of a split."""

    train: float
    valid: float

    def __post_init__(self) -> None:
        if proportion("prop", self.train) + proportion("valid", self.valid, zero=True) > 1 + 1e-9:
            raise SpecError(f"prop={self.train} and valid={self.valid} add up to more than 1; lower one of them")

    @property
    def has_test(self) -> bool:
        return self.train + self.valid < 1 - 1e-9

    def split(self, frame: pl.DataFrame, train: Array, valid: Array, test: Array) -> Split:
        """The split, unless a part that was asked for is empty."""
        for name, rows, wanted in (("train", train, True), ("valid", valid, self.valid), ("test", test, self.has_test)):
            if wanted and not len(rows):
                raise SpecError(
                    f"prop={self.train} and valid={self.valid} leave the {name} part of these {frame.height:,} rows "
                    "empty; give it a larger share, or use more rows, groups or times"
                )
        return Split(frame, train, valid, test)


def initial_split(
    data: DataLike,
    prop: float = 0.75,
    *,
    valid: float = 0,
    strata: str | None = None,
    group: Columns | None = None,
    seed: Seed = None,
) -> Split:
    """Draw a share `prop` of the rows for training and a share `valid` for validation; the rest are for testing.

    The training rows are those of rsample's `initial_split` and of `sample(n, prop * n)`, in the order drawn.
    If `prop + valid` is 1, there are no test rows. See `crossv_kfold` for `strata` and `group`.

    >>> tc.initial_split({"x": range(25)}, 0.2, seed=1).train["x"].to_list()
    [24, 3, 6, 0, 1]
    """
    units, shares = units_of(data, group), Shares(prop, valid)
    layers, rng, n = strata_of(units, strata), as_rng(seed), units.frame.height
    members = layers.draw_members(units, rng) if layers else [np.arange(units.count)]
    plain = layers is None and units.codes is None
    if plain:
        train = rng.sample(n, math.floor(n * prop))
    else:
        train = draw_part(units, members, stratum_quotas(units, members, prop, rare=bool(layers and layers.rare)), rng)
    rest, checked = complement(train, units.count), _NO_ROWS
    if not shares.has_test:
        checked = rest
    elif valid and plain:
        checked = rest[rng.sample(len(rest), math.floor(n * valid))]
    elif valid:
        is_left = np.bincount(rest, minlength=units.count) > 0
        members = [stratum[is_left[stratum]] for stratum in members]
        sizes = np.array([units.sizes[stratum].sum() for stratum in members])
        checked = draw_part(units, members, quotas(sizes, math.floor(n * valid)), rng)
    train, checked = units.rows(train), units.rows(checked)
    return shares.split(units.frame, train, checked, complement(np.concatenate((train, checked)), n))


def manual_split(data: DataLike, train: Any, valid: Any = None) -> Split:
    """Make a `Split` from row numbers. The rows in neither `train` nor `valid` are for testing.

    >>> tc.manual_split({"x": range(5)}, [4, 0], valid=[1]).test["x"].to_list()
    [2, 3]
    """
    frame = own_frame(data)
    train, checked = row_numbers(train, frame.height, "train"), _NO_ROWS
    if valid is not None:
        checked = row_numbers(valid, frame.height, "valid")
        require_apart(train, checked, frame.height, "the split")
    return Split(frame, train, checked, complement(np.concatenate((train, checked)), frame.height))


def _require_split(split: Any) -> None:
    if not isinstance(split, Split):
        raise TypeError(f"split must be a Split, not {brief(split)}; make one with initial_split(data)")


def validation_set(split: Split) -> pl.DataFrame:
    """The one-row resamples frame that trains on `split.train` and holds out `split.valid`.

    Its row numbers count in the data that was split. This is rsample's `validation_set`.

    >>> tc.validation_set(tc.initial_split({"x": range(10)}, 0.6, valid=0.2))["test"][0]
    <Resample 2 of 10>
    """
    _require_split(split)
    if not len(split.valid_idx):
        raise SpecError("the split has no validation rows; make it with valid=0.2, or use crossv_kfold(split.train)")
    return new_resamples(split.data, ["Validation"], train=[split.train_idx], test=[split.valid_idx])


def final_resample(split: Split) -> pl.DataFrame:
    """The one-row resamples frame that trains on the training and validation rows, and holds out the test rows."""
    _require_split(split)
    if not len(split.test_idx):
        raise SpecError("the split has no test rows; make it with prop + valid below 1")
    train = np.concatenate((split.train_idx, split.valid_idx))
    return new_resamples(split.data, ["Test"], train=[train], test=[split.test_idx])
