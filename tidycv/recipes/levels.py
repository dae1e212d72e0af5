"""Steps on the levels of text columns: a level for gaps, for new values or for rare ones, and dummy columns."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing, whole_number
from tidycv.core.frames import floats
from tidycv.core.levels import as_factor
from tidycv.core.misread import check_labels, plain_spelling
from tidycv.core.running.notices import UnseenLevelWarning, warn
from tidycv.core.stored import stored
from tidycv.formula.syntax.sizes import check_size
from tidycv.formula.syntax.tokens import quote_name
from tidycv.recipes.columns import Table, level_counts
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

_FEW_CODES = 20


@lru_cache(maxsize=256)
def _check_levels(name: str, levels: tuple[str, ...]) -> None:
    """A formula refuses numbers that were read as text. These steps would hide them from it, so they check too.

    A few labels that are all digits show no sign of misreading, and pass as codes.
    """
    labels = pl.Series(quote_name(name), levels, pl.String)
    check_labels(labels, "column", codes=False, few=_FEW_CODES if all(map(str.isdigit, levels)) else 0)


class _OnLevels(Step):
    """A step on text. Its `learn` gets each column as an Enum of the training levels, so text is read just once."""

    kinds = ("text",)

    def prepare(self, names: list[str], table: Table, outcomes: tuple[str, ...]) -> tuple[Change, Table]:
        table = dict(table)
        for name in names:
            if not isinstance(table[name].dtype, pl.Enum):
                factor = as_factor(table[name])
                _check_levels(name, factor.levels)
                table[name] = pl.Series("", [*factor.levels, None], pl.Enum(factor.levels)).gather(factor.codes)
        return super().prepare(names, table, outcomes)


@stored("pool")
@dataclass(frozen=True)
class Pool(Rule):
    """The column becomes an Enum of `levels`, and some of its values go `into` one level.

    Those are the `pooled` levels, with None for a gap, and if `takes_unseen` any value that is not in `levels`.
    A value that ends up outside `levels` is added after them, for a later step or the model to deal with.
    """

    levels: tuple[str, ...]
    into: str
    pooled: tuple[str | None, ...] = ()
    takes_unseen: bool = False

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        factor, known, pooled = as_factor(values).compact(), set(self.levels), set(self.pooled)

        def target(level: str | None) -> str | None:
            is_unseen = level is not None and level not in known
            return self.into if level in pooled or (is_unseen and self.takes_unseen) else level

        if self.takes_unseen:
            self._warn_of_misspellings(name, sorted({*factor.levels} - known - pooled))
        targets = [target(level) for level in (*factor.levels, None)]  # a gap has the code -1, and so takes the last
        strangers = dict.fromkeys(level for level in targets if level is not None and level not in known)
        return pl.lit(pl.Series("", targets, pl.Enum([*self.levels, *strangers])).gather(factor.codes))

    def _warn_of_misspellings(self, name: str, unseen: list[str]) -> None:
        known = {plain_spelling(level): level for level in self.levels if level != self.into} if unseen else {}
        if twins := {level: known[plain] for level in unseen if (plain := plain_spelling(level)) in known}:
            warn(
                f"column {name!r} has {listing(twins)} where training had {listing(dict.fromkeys(twins.values()))}; "
                f"such a spelling counts as an unseen level, {self.into!r}, so clean it with .str.strip_chars() or "
                ".replace()"
            )

    def facts(self) -> list[Fact]:
        kept = [Fact("level", label=level) for level in self.levels]
        return kept + [Fact("pooled", label=level) for level in self.pooled if level is not None]

    def _is_sound(self) -> bool:
        return len(set(self.levels)) == len(self.levels)


@dataclass(frozen=True, repr=False, eq=False)
class _NewLevel(_OnLevels, ColumnStep):
    pooled: ClassVar[tuple[None, ...]] = ()
    new_level: str = ""

    def check(self) -> None:
        require_text("new_level", self.new_level)

    def rule(self, name: str, values: pl.Series) -> Pool:
        levels = as_factor(values).levels
        if self.new_level in levels:
            raise InputError(f"column {name!r} already has the level {self.new_level!r}; choose another new_level=")
        return Pool((*levels, self.new_level), self.new_level, self.pooled, takes_unseen=not self.pooled)


@stored("step_unknown", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Unknown(_NewLevel):
    name = "unknown"
    pooled = (None,)
    new_level: str = "unknown"


@stored("step_novel", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Novel(_NewLevel):
    name = "novel"
    new_level: str = "new"


@stored("step_other", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Other(_OnLevels, ColumnStep):
    name = "other"
    simpler: ClassVar = {"threshold": "larger"}
    threshold: float = 0.05
    other: str = "other"

    def check(self) -> None:
        require_between("threshold", self.threshold, 0)
        if self.threshold >= 1:
            whole_number("threshold", self.threshold)
        require_text("other", self.other)

    def rule(self, name: str, values: pl.Series) -> Pool:
        factor = as_factor(values)
        counts = level_counts(factor)
        is_rare = (counts if self.threshold >= 1 else counts / counts.sum()) < self.threshold
        has_other = is_rare.any()
        is_rare[counts.argmax()] = False  # the most common level always stays
        kept = [level for level, rare in zip(factor.levels, is_rare, strict=True) if not rare]
        pooled = [level for level, rare in zip(factor.levels, is_rare, strict=True) if rare and level != self.other]
        levels = (*kept, self.other) if has_other and self.other not in kept else tuple(kept)
        return Pool(levels, self.other, tuple(pooled), takes_unseen=True)


@stored("as_reference")
class AsReference(Pool):
    """A stand-in that depends on the order of the levels, and so says when it is used."""

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        if found := [level for level in as_factor(values).used() if level in self.pooled]:
            warn(
                f"no training row has {listing(found)} in column {name!r}, so after step_dummy such rows count "
                f"as the reference level, {self.into!r}; leave out step_dummy to predict them as the most common level"
            )
        return super().apply(name, values)


def stand_in(values: pl.Series, pools: list[Pool], dummies: dict[str, bool]) -> Pool | None:
    """The rule that replaces those levels of `pools` that no training row has, since no model can learn about them.

    `dummies` says, for each level that gets a dummy column, whether the model sees that column. Where some level has
    training rows and no such column, an empty level has the same row of zeros, and R predicts it as that reference
    level. So does this. Otherwise the most common level stands in, or in a tie the one that occurs first.
    """
    factor = as_factor(values)
    used, offered = factor.used(), [pool.into for pool in pools]
    if any(pool.takes_unseen for pool in pools):
        offered += factor.levels
    seen = set(used)
    empty = tuple(level for level in dict.fromkeys(offered) if level not in seen)
    if not (used and empty) or (used[0] in dummies and not any(dummies.values())):
        return None  # in the second case `step_pca` took the dummies, and no level's row equals a row of zeros
    references = [level for level in used if not dummies.get(level)]
    if dummies and references:
        return AsReference(used, references[0], empty)
    codes = factor.codes[factor.codes >= 0]
    commonest = codes[level_counts(factor)[codes].argmax()]
    return Pool(used, factor.levels[commonest], empty)


@stored("dummies")
@dataclass(frozen=True)
class Dummies(Change):
    """Each column, with its training `levels`, gives way to 0/1 columns. `names` are those of its last levels."""

    levels: dict[str, tuple[str, ...]]
    names: dict[str, tuple[str, ...]]
    keep_originals: bool

    def apply(self, table: Table) -> Table:
        for name, levels in self.levels.items():
            found = as_factor(table[name])
            codes = found.recode(levels).codes
            for level in found.used(codes < 0):
                warn(f"{name} = {level}", UnseenLevelWarning)
            zero, first = np.where(codes < 0, np.nan, 0), len(levels) - len(self.names[name])
            new = {dummy: floats("", zero + (codes == code)) for code, dummy in enumerate(self.names[name], first)}
            table = with_new_columns(table, new, () if self.keep_originals else (name,))
        return table

    def unseen_cells(self, table: Table) -> dict[str, Array]:
        cells: dict[str, Array] = {}
        for name, levels in self.levels.items():
            found = as_factor(table[name])
            cells |= dict.fromkeys(self.names[name], (found.recode(levels).codes < 0) & (found.codes >= 0))
        return cells

    def by_level(self, name: str) -> dict[str, str]:
        """The name of the dummy of each level of a column that has one."""
        return dict(zip(self.levels.get(name, ())[::-1], self.names.get(name, ())[::-1], strict=False))

    def facts(self) -> list[tuple[str, Fact]]:
        return [(name, Fact("dummy", label=dummy)) for name, dummies in self.names.items() for dummy in dummies]

    def _is_sound(self) -> bool:
        return all(len(self.levels[name]) - len(self.names[name]) in (0, 1) for name in self.levels | self.names)


def _dummy_names(name: str, levels: tuple[str, ...]) -> tuple[str, ...]:
    """R's names, by `make.names`. Where two levels would share one, R stops; here the second gains a dot."""
    names: dict[str, None] = {}
    for level in levels:
        suffix = re.sub(r"[^\w.]", ".", level if re.match(r"[^\W\d_]|\.(?!\d)", level) else f"X{level}")
        suffix += "." if suffix != "." and quote_name(suffix) != suffix else ""  # a reserved word, such as TRUE
        while f"{name}_{suffix}" in names:
            suffix += "."
        names[f"{name}_{suffix}"] = None
    return tuple(names)


@stored("step_dummy", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Dummy(_OnLevels):
    name = "dummy"
    one_hot: bool = False
    keep_original_cols: bool = False

    def check(self) -> None:
        if not isinstance(self.one_hot, bool):
            raise SpecError(f"one_hot must be True or False, not {self.one_hot!r}")

    def learn(self, columns: Table) -> Dummies:
        levels = {name: as_factor(values).levels for name, values in columns.items()}
        for name, values in columns.items():
            check_size(len(levels[name]), len(values), f"column {name!r}, unless step_other() pools its levels,")
        names = {name: _dummy_names(name, own if self.one_hot else own[1:]) for name, own in levels.items()}
        return Dummies(levels, names, self.keep_original_cols)
