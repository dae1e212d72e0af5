"""Steps that balance the classes of the training rows. New rows pass through them untouched."""

import math
from dataclasses import dataclass, field

import numpy as np

from tidycv.core.arrays import rows_by_code
from tidycv.core.checks import InputError, KindError, SpecError, listing
from tidycv.core.levels import as_factor
from tidycv.core.rng import Rng
from tidycv.core.schema import MAX_PREDICTIONS
from tidycv.core.stored import stored
from tidycv.recipes.columns import Table, kind_of, level_counts
from tidycv.recipes.step import Change, Fact, Step, require_between


@stored("balance")
@dataclass(frozen=True)
class Balance(Change):
    """Each class of `column` is cut down to `target` rows, or if `grows` is filled up to it with copies."""

    column: str
    target: int
    grows: bool
    seed: int

    def apply(self, table: Table) -> Table:
        return table

    def apply_in_training(self, table: Table, outcomes: tuple[str, ...]) -> Table:
        classes, rng = as_factor(table[self.column]), Rng(self.seed)
        kept, *members = rows_by_code(classes.codes + 1, len(classes.levels) + 1)  # rows without a class all stay
        parts = [kept]
        for rows in members:
            if self.grows and 0 < len(rows) < self.target:
                parts += [rows, rows[rng.sample(len(rows), self.target - len(rows), replace=True)]]
            elif not self.grows and len(rows) > self.target:
                parts.append(rows[rng.sample(len(rows), self.target)])
            else:
                parts.append(rows)
        chosen = np.sort(np.concatenate(parts))
        return {name: values.gather(chosen) for name, values in table.items()}

    def facts(self) -> list[tuple[str, Fact]]:
        return [(self.column, Fact("target", self.target))]

    def _is_sound(self) -> bool:
        return 0 <= self.target <= MAX_PREDICTIONS


@dataclass(frozen=True, repr=False, eq=False)
class _Sampling(Step):
    kinds = ("text", "Booleans", "numbers")
    takes_outcome = True
    seed: int = field(default=0, repr=False)

    def default_columns(self, predictors: Table, outcomes: tuple[str, ...]) -> list[str]:
        if not outcomes:
            raise SpecError("the recipe has no outcome; name the column whose classes are to be balanced")
        return list(outcomes)

    def class_sizes(self, columns: Table) -> tuple[str, list[int]]:
        """The one chosen column, and the sizes of those of its classes that occur."""
        if len(columns) != 1:
            raise SpecError(f"it balances one column, not {listing(columns)}; name just one")
        ((name, values),) = columns.items()
        if kind_of(values) == "numbers" and not values.cast(float).is_in([0.0, 1.0]).all():
            raise KindError(f"column {name!r} holds numbers other than 0 and 1; if they are classes, cast it to text")
        return name, level_counts(as_factor(values).compact()).tolist()


@stored("step_downsample", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Downsample(_Sampling):
    name = "downsample"
    under_ratio: float = 1

    def check(self) -> None:
        require_between("under_ratio", self.under_ratio, 0)

    def learn(self, columns: Table) -> Balance:
        name, sizes = self.class_sizes(columns)
        if not (target := math.floor(min(sizes) * self.under_ratio)):
            raise InputError(f"under_ratio={self.under_ratio} leaves no row in the classes of {name!r}; raise it")
        return Balance(name, target, False, self.seed)


@stored("step_upsample", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Upsample(_Sampling):
    name = "upsample"
    over_ratio: float = 1

    def check(self) -> None:
        require_between("over_ratio", self.over_ratio, 0, 1000)

    def learn(self, columns: Table) -> Balance:
        name, sizes = self.class_sizes(columns)
        return Balance(name, math.floor(max(sizes) * self.over_ratio), True, self.seed)
