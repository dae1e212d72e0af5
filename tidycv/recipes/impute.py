"""Steps that fill gaps, or mark them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.levels import as_factor
from tidycv.core.stored import stored
from tidycv.core.text import label_of
from tidycv.recipes.columns import ANY_KIND, Table, level_counts, observed
from tidycv.recipes.step import (
    Change,
    ColumnStep,
    Fact,
    Rule,
    Step,
    require_between,
    require_text,
    with_new_columns,
)


@stored("fill")
@dataclass(frozen=True)
class Fill(Rule):
    """Gaps get one `value`, which is the `statistic` of the training rows."""

    statistic: str
    value: float | str

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        if not values.has_nulls():
            return pl.lit(values)
        if isinstance(values.dtype, pl.Enum) and self.value not in values.dtype.categories:
            values = values.cast(pl.String)
        return pl.lit(values.cast(pl.Float64) if isinstance(self.value, float) else values).fill_null(self.value)

    def facts(self) -> list[Fact]:
        if isinstance(self.value, str | bool):
            return [Fact(self.statistic, label=label_of(self.value))]
        return [Fact(self.statistic, self.value)]


def _fill_with(statistic: str, value: Any, values: pl.Series) -> Fill:
    """As in R, an integer column stays one, so its value is rounded."""
    return Fill(statistic, round(float(value)) if values.dtype.is_integer() else float(value))


@stored("step_impute_mean", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class ImputeMean(ColumnStep):
    name = "impute_mean"
    trim: float = 0

    def check(self) -> None:
        require_between("trim", self.trim, 0, 0.5)

    def rule(self, name: str, values: pl.Series) -> Fill:
        numbers = observed(name, values)
        # A trim of one half leaves the middle one or two values, whose mean is the median.
        if cut := min(math.floor(len(numbers) * self.trim), (len(numbers) - 1) // 2):
            numbers = np.sort(numbers)[cut:-cut]
        return _fill_with("mean", numbers.mean(), values)


@stored("step_impute_median", typed=False)
class ImputeMedian(ColumnStep):
    name = "impute_median"

    def rule(self, name: str, values: pl.Series) -> Fill:
        return _fill_with("median", pl.Series(observed(name, values)).median(), values)


@stored("step_impute_mode", typed=False)
class ImputeMode(ColumnStep):
    name = "impute_mode"
    kinds = ("text", "Booleans")

    def rule(self, name: str, values: pl.Series) -> Fill:
        factor = as_factor(values)
        mode = factor.levels[level_counts(factor).argmax()]  # R breaks a tie at random; here the first level wins
        return Fill("mode", mode == "TRUE" if values.dtype == pl.Boolean else mode)


@stored("indicators")
@dataclass(frozen=True)
class Indicators(Change):
    """Each column gets a 0/1 column, under its name in `names`, that marks its gaps."""

    names: dict[str, str]
    keep_originals: bool

    def apply(self, table: Table) -> Table:
        new = {indicator: table[name].is_null().cast(pl.Int32) for name, indicator in self.names.items()}
        return with_new_columns(table, new, () if self.keep_originals else tuple(self.names))

    def facts(self) -> list[tuple[str, Fact]]:
        return [(name, Fact("indicator", label=indicator)) for name, indicator in self.names.items()]


@stored("step_indicate_na", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class IndicateNa(Step):
    name = "indicate_na"
    kinds = ANY_KIND
    takes_empty = True
    prefix: str = "na_ind"
    keep_original_cols: bool = True

    def check(self) -> None:
        require_text("prefix", self.prefix)

    def learn(self, columns: Table) -> Indicators:
        return Indicators({name: f"{self.prefix}_{name}" for name in columns}, self.keep_original_cols)
