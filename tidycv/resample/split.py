"""One split into training, validation and test rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, all_below, complement
from tidycv.core.checks import KindError, SpecError, brief, proportion
from tidycv.core.conforms import Integers
from tidycv.core.frames import Columns, DataLike, own_frame
from tidycv.core.rng import Rng, Seed, as_rng
from tidycv.core.scheme import FOLDS, Scheme
from tidycv.core.stored import stored
from tidycv.resample.cells import empty_rows, new_resamples, require_apart, row_numbers
from tidycv.resample.drawing.parts import draw_part, stratum_quotas
from tidycv.resample.drawing.strata import RARE, Strata, strata_of
from tidycv.resample.units import SamplingUnits, units_of

_NO_ROWS = np.empty(0, dtype=np.int64)


@stored("split")
@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The frames `.train`, `.valid` and `.test`; a part with no rows is None.

    `.train_idx`, `.valid_idx` and `.test_idx` are their row numbers in `.data`, and `.scheme` says how they were
    drawn. A `Split` is not a resamples frame, so its test rows cannot slip into tuning: only `last_fit` predicts them.

    >>> tc.initial_split({"x": range(10)}, 0.6, valid=0.2, seed=1)
    <Split: 6 train, 2 valid, 2 test>
    """

    data: pl.DataFrame
    train_idx: Integers
    valid_idx: Integers
    test_idx: Integers
    scheme: Scheme = FOLDS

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

    def _is_sound(self) -> bool:
        return all_below(np.concatenate((self.train_idx, self.valid_idx, self.test_idx)), self.data.height)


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

    @property
    def valid_of_rest(self) -> float:
        """The validation share of the rows that do not train. rsample rounds this share down, not `valid`."""
        return self.valid / (1 - self.train)

    def checked(self, split: Split) -> Split:
        """The split, unless a part that was asked for is empty."""
        parts = {"train": split.train_idx, "valid": split.valid_idx, "test": split.test_idx}
        is_wanted = {"train": True, "valid": self.valid > 0, "test": self.has_test}
        for name, rows in parts.items():
            if is_wanted[name] and not len(rows):
                raise SpecError(
                    f"prop={self.train} and valid={self.valid} leave the {name} part of these {split.data.height:,} "
                    "rows empty; give it a larger share, or use more rows, groups or times"
                )
        return split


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

    The rows are those of rsample's `initial_split` and `initial_validation_split`. The training rows are also those
    of `sample(n, prop * n)`, in the order drawn.
    If `prop + valid` is 1, there are no test rows. See `crossv_kfold` for `strata` and `group`.

    >>> tc.initial_split({"x": range(25)}, 0.2, seed=1).train["x"].to_list()
    [24, 3, 6, 0, 1]
    """
    units, shares = units_of(data, group), Shares(prop, valid)
    rng = as_rng(seed)
    train = _draw_share(units, strata_of(units, strata), prop, rng)
    rest = units.without(train)
    scheme = Scheme("folds", units.group)
    if not shares.has_test:
        return shares.checked(Split(units.frame, units.rows(train), units.rows_without(train), _NO_ROWS, scheme))
    validation = _NO_ROWS
    if valid and rest.count:
        # As in rsample, this is a second split of the remaining rows, whose strata are formed afresh.
        validation = _draw_share(rest, strata_of(rest, strata, RARE / (1 - prop)), shares.valid_of_rest, rng)
    parts = units.rows(train), rest.rows(validation), rest.rows_without(validation)
    return shares.checked(Split(units.frame, *parts, scheme))


def _draw_share(units: SamplingUnits, strata: Strata | None, share: float, rng: Rng) -> Array:
    """Draw units that hold a share of the rows."""
    if strata is None and units.codes is None:
        return rng.sample(units.count, math.floor(units.count * share))
    members = strata.draw_members(units, rng) if strata else [np.arange(units.count)]
    return draw_part(units, members, stratum_quotas(units, members, share, rare=bool(strata and strata.rare)), rng)


def manual_split(data: DataLike, train: Any, valid: Any = None) -> Split:
    """Make a `Split` from row numbers. The rows in neither `train` nor `valid` are for testing.

    >>> tc.manual_split({"x": range(5)}, [4, 0], valid=[1]).test["x"].to_list()
    [2, 3]
    """
    frame = own_frame(data)
    empty = empty_rows(frame)
    train, validation = row_numbers(train, frame.height, "train", empty), _NO_ROWS
    if valid is not None:
        validation = row_numbers(valid, frame.height, "valid", empty)
        require_apart(train, validation, frame.height, "the split")
    return Split(frame, train, validation, complement(np.concatenate((train, validation, empty)), frame.height))


def _require_split(split: Any) -> None:
    if not isinstance(split, Split):
        raise KindError(f"split must be a Split, not {brief(split)}; make one with initial_split(data)")


def validation_set(split: Split) -> pl.DataFrame:
    """The one-row resamples frame that trains on `split.train` and holds out `split.valid`.

    Its row numbers count in the data that was split. This is rsample's `validation_set`.

    >>> tc.validation_set(tc.initial_split({"x": range(10)}, 0.6, valid=0.2))["test"][0]
    <Resample 2 of 10>
    """
    _require_split(split)
    if not len(split.valid_idx):
        raise SpecError("the split has no validation rows; make it with valid=0.2, or use crossv_kfold(split.train)")
    return new_resamples(
        split.data, ["Validation"], train=[split.train_idx], test=[split.valid_idx], scheme=split.scheme
    )


def final_resample(split: Split) -> pl.DataFrame:
    """The one-row resamples frame that trains on the training and validation rows, and holds out the test rows."""
    _require_split(split)
    if not len(split.test_idx):
        raise SpecError("the split has no test rows; make it with prop + valid below 1")
    train = np.concatenate((split.train_idx, split.valid_idx))
    return new_resamples(split.data, ["Test"], train=[train], test=[split.test_idx], scheme=split.scheme)
