"""Steps that drop predictors: the constant, the nearly constant, and the highly correlated."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from tidycv.core.arrays import ROUNDING, Array, is_constant
from tidycv.core.checks import InputError, one_of
from tidycv.core.running.notices import importing
from tidycv.core.stored import stored
from tidycv.recipes.columns import ANY_KIND, Table, finite_numbers
from tidycv.recipes.step import Change, Fact, Step, require_between, with_new_columns

_USES = ("pairwise.complete.obs", "complete.obs", "na.or.complete", "everything", "all.obs")


@stored("drop")
@dataclass(frozen=True)
class Drop(Change):
    names: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return with_new_columns(table, {}, self.names)

    def facts(self) -> list[tuple[str, Fact]]:
        return [(name, Fact("removed")) for name in self.names]


@stored("step_zv", typed=False)
class ZeroVariance(Step):
    name = "zv"
    kinds = ANY_KIND
    takes_empty = True

    def learn(self, columns: Table) -> Drop:
        return Drop(tuple(name for name, values in columns.items() if self.drops(values)))

    def drops(self, values: pl.Series) -> bool:
        low, high = values.min(), values.max()  # both are None if every value is missing
        if isinstance(low, float) and isinstance(high, float):
            return bool(is_constant(low, high))
        return bool(low == high)


@stored("step_nzv", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class NearZeroVariance(ZeroVariance):
    name = "nzv"
    simpler: ClassVar = {"freq_cut": "smaller", "unique_cut": "larger"}
    freq_cut: float = 95 / 5
    unique_cut: float = 10

    def check(self) -> None:
        require_between("freq_cut", self.freq_cut, 0)
        require_between("unique_cut", self.unique_cut, 0, 100)

    def drops(self, values: pl.Series) -> bool:
        if super().drops(values):
            return True
        present = values.drop_nulls()
        if 100 * present.n_unique() / len(values) > self.unique_cut:
            return False
        second, first = np.sort(present.unique_counts().to_numpy())[-2:]
        return bool(first / second > self.freq_cut)


@stored("step_corr", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Correlation(Step):
    name = "corr"
    simpler: ClassVar = {"threshold": "smaller"}
    threshold: float = 0.9
    use: str = "pairwise.complete.obs"
    method: str = "pearson"

    def check(self) -> None:
        require_between("threshold", self.threshold, 0, 1)
        one_of("use", self.use, _USES)
        one_of("method", self.method, ("pearson", "spearman", "kendall"))

    def learn(self, columns: Table) -> Drop:
        names = list(columns)
        return Drop(tuple(names[at] for at in self.redundant(self._sizes(columns))))

    def redundant(self, sizes: Array) -> list[int]:
        """Of each pair over the threshold, the column with the larger mean correlation, or in a tie the first."""
        means = sizes.mean(axis=0)
        first, second = np.nonzero(np.triu(sizes > self.threshold, 1))
        return np.unique(np.where(means[second] > means[first] + ROUNDING, second, first)).tolist()

    def _sizes(self, columns: Table) -> Array:
        """The absolute correlations, (columns, columns). One that is undefined counts as 0."""
        with importing():
            import pandas as pd  # for R's pairwise rule and rank correlations

        x = np.array([finite_numbers(name, values) for name, values in columns.items()])
        gaps = np.isnan(x)
        if self.use == "all.obs" and gaps.any():
            name = list(columns)[gaps.any(axis=1).argmax()]
            raise InputError(f"column {name!r} has missing values, which use='all.obs' forbids; impute them first")
        if self.use == "everything":
            x[gaps.any(axis=1)] = 0
        elif self.use != "pairwise.complete.obs":
            x = x[:, ~gaps.any(axis=0)]
        if self.method == "pearson" and x.shape[1] > 1 and not np.isnan(x).any():
            with np.errstate(invalid="ignore", divide="ignore"):
                found = np.atleast_2d(np.corrcoef(x - x[:, :1]))  # the shift makes a constant column exactly 0
        else:
            found = pd.DataFrame(x.T).corr(self.method).to_numpy()
        sizes = np.minimum(np.abs(np.nan_to_num(found)), 1)
        np.fill_diagonal(sizes, 1)
        return sizes
