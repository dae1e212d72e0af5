"""Learn a recipe's steps from training rows, and apply what they learned to any rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, listing
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import UnseenLevelWarning, gather_notices, pass_on, warn
from tidycv.core.stored import stored
from tidycv.recipes.columns import (
    Held,
    Table,
    as_in_training,
    held_in,
    is_empty,
    kind_of,
    pick,
    read_table,
    selector_dtypes,
)
from tidycv.recipes.levels import Dummies, Pool, stand_in
from tidycv.recipes.step import ByColumn, Change, Rule, Step, naming

_ORIGIN = "\0row"  # a column that no step picks, which tells where each row came from after sampling
_STAND_IN = "stand_in"
_TIDY = {
    "number": pl.Int64,
    "step": pl.String,
    "column": pl.String,
    "statistic": pl.String,
    "value": pl.Float64,
    "label": pl.String,
}


class Baked(NamedTuple):
    """Baked rows, and for each its position among the rows that were given."""

    frame: pl.DataFrame
    origin: Array


@stored("prepared_step")
@dataclass(frozen=True)
class PreparedStep:
    name: str
    change: Change


@stored("prepared_recipe")
@dataclass(frozen=True, repr=False)
class PreparedRecipe:
    """What a recipe learned from its training rows, of which it keeps none. `recipe(...).prep(data)` makes one.

    >>> prepared = tc.recipe("y ~ x").step_impute_mean().prep({"x": [1.0, 2.0], "y": [5, 6]})
    >>> prepared.bake({"x": [None, 7.0]})["x"].to_list()
    [1.5, 7.0]
    """

    outcomes: tuple[str, ...]
    kinds: dict[str, Held]
    """The raw predictors, and what each held in training."""
    steps: tuple[PreparedStep, ...]
    outcome_steps: tuple[str, ...] = ()
    """The steps that change an outcome, as they were written."""
    carried: tuple[str, ...] = ()
    """Columns that pass through unchanged, such as weights."""

    def bake(self, data: DataLike, *, training: bool = False) -> pl.DataFrame:
        """Apply the steps to `data`, which needs no outcome. Other columns than the recipe's are left out.

        With `training=True` the sampling steps act too, so the training rows give R's `bake(new_data = NULL)`.
        """
        return self.apply(Rows.of(data, empty=True), training=training).frame

    def apply(self, data: Rows, *, training: bool = False, unseen: str = "tell") -> Baked:
        """`bake`. A level that `step_dummy` cannot code is treated as a model's `unseen=` says, or else told of."""
        others = [name for name in (*self.outcomes, *self.carried) if training or name in data.names]
        table = _table(data, [*self.kinds, *others])
        table |= {name: as_in_training(name, table[name], kind) for name, kind in self.kinds.items()}
        table |= {
            name: as_in_training(name, table[name], "numbers") for name in self._changed_outcomes if name in table
        }
        blanks: dict[str, Array] = {}
        with gather_notices() as notices:
            for step in self.steps:
                before, told = table, len(notices)
                with naming(step.name):
                    table = (
                        step.change.apply_in_training(table, self.outcomes) if training else step.change.apply(table)
                    )
                blanks = _handed_on(blanks, table, before)
                if any(notice.category is UnseenLevelWarning for notice in notices[told:]):
                    origin = before[_ORIGIN].to_numpy()
                    blanks |= {name: origin[flags] for name, flags in step.change.unseen_cells(before).items()}
        # An unseen level is no gap, so what an imputer put in its place does not stand.
        table |= {name: _with_nulls(table, name, rows) for name, rows in blanks.items() if name in table}
        pass_on(notice for notice in notices if unseen == "warn" or notice[0] is not UnseenLevelWarning)
        if lost := [notice.message for notice in notices if notice.category is UnseenLevelWarning]:
            problem = f"step_dummy has no column for {listing(lost)}, unseen in training; put step_novel() before it"
            if unseen == "error":
                raise InputError(f"{problem}, or predict with unseen='null'")
            if unseen == "tell":
                warn(problem, UnseenLevelWarning)
        return _baked(table)

    def tidy(self) -> pl.DataFrame:
        """What each step learned: `number`, `step`, `column`, `statistic`, and its `value` or its `label`."""
        numbers = accumulate(int(step.name != _STAND_IN) for step in self.steps)  # as the user wrote them
        rows = [
            (number, step.name, column, *fact)
            for number, step in zip(numbers, self.steps, strict=True)
            for column, fact in step.change.facts()
        ]
        return pl.DataFrame(rows, _TIDY, orient="row", strict=False)

    @property
    def _changed_outcomes(self) -> list[str]:
        return [name for name in self.outcomes if any(name in _rules(step.change) for step in self.steps)]

    def for_predictors(self) -> "PreparedRecipe":
        """This recipe without the outcomes that it changes, since rows to predict may hold any placeholder there."""
        changed = self._changed_outcomes
        return replace(self, outcomes=tuple(name for name in self.outcomes if name not in changed))

    def for_outcomes(self) -> "PreparedRecipe":
        """The part of this recipe that gives the outcomes and the carried columns, and reads no predictor."""
        steps = tuple(step for step in self.steps if any(name in _rules(step.change) for name in self.outcomes))
        return replace(self, kinds={}, steps=steps)

    def __repr__(self) -> str:
        names = ", ".join(step.name for step in self.steps) or "no steps"
        return f"<PreparedRecipe on {len(self.kinds)} predictors: {names}>"


def _rules(change: Change) -> dict[str, Rule]:
    return change.rules if isinstance(change, ByColumn) else {}


def _pools(change: Change) -> dict[str, Pool]:
    return {name: rule for name, rule in _rules(change).items() if isinstance(rule, Pool)}


def _handed_on(blanks: dict[str, Array], table: Table, before: Table) -> dict[str, Array]:
    """The rows in which each column must stay null. A step's new columns inherit them from the columns it replaces."""
    replaced = [rows for name, rows in blanks.items() if name not in table]
    if not replaced:
        return blanks
    kept = {name: rows for name, rows in blanks.items() if name in table}
    return kept | dict.fromkeys(table.keys() - before.keys(), np.concatenate(replaced))


def _with_nulls(table: Table, name: str, rows: Array) -> pl.Series:
    return table[name].set(pl.Series(np.isin(table[_ORIGIN], rows)), None)


def _table(data: Rows, names: Sequence[str]) -> Table:
    return read_table(data, names) | {_ORIGIN: pl.Series("", np.arange(len(data)))}


def _baked(table: Table) -> Baked:
    columns = {name: values for name, values in table.items() if name != _ORIGIN}
    return Baked(pl.DataFrame(columns or None, height=len(table[_ORIGIN])), table[_ORIGIN].to_numpy())


def prepare(
    steps: Sequence[Step],
    data: Rows,
    predictors: Sequence[str],
    outcomes: tuple[str, ...],
    carried: tuple[str, ...] = (),
    removed: Collection[str] = (),
    *,
    stand_ins: bool = False,
) -> tuple[PreparedRecipe, Baked]:
    """Learn each step from the training rows as the steps before it left them.

    The `carried` columns pass through. A step that names one is refused, unless it is also among the `removed`.
    `stand_ins` is for a recipe in front of a model: see `stand_in`.
    """
    table, reserved = _table(data, [*predictors, *outcomes, *carried]), {*outcomes, *carried, _ORIGIN}
    kinds = {name: held_in(table[name]) for name in predictors}
    learned, outcome_steps, pooled = [], [], []
    dtypes: dict[str, pl.DataType] = {}
    for step in steps:
        change: Change = ByColumn({})
        with naming(step.name):
            current = {name: values for name, values in table.items() if name not in reserved}
            dtypes = selector_dtypes(dtypes, current)
            if names := _chosen(step, current, dtypes, outcomes, carried, removed):
                for name in names:
                    _require_suitable(step, name, table[name], name in outcomes)
                change, table = step.prepare(names, table, outcomes)
        learned.append(PreparedStep(step.name, change))
        pooled.append({name: table[name] for name in (*_pools(change), _ORIGIN)})
        if changed := [name for name in outcomes if name in _rules(change)]:
            outcome_steps.append(f"step_{replace(step, columns=tuple(changed))}")
    if stand_ins:
        learned = _with_stand_ins(learned, pooled, table, outcomes[0])
    return PreparedRecipe(outcomes, kinds, tuple(learned), tuple(outcome_steps), carried), _baked(table)


def _with_stand_ins(steps: list[PreparedStep], pooled: list[Table], baked: Table, outcome: str) -> list[PreparedStep]:
    """The steps, with a `stand_in` after the last that pools each column, and so before any that makes dummies of it.

    `pooled` has the columns that each step pooled, and `baked` the training rows as the model gets them.
    """
    fitted = baked[_ORIGIN].filter(baked[outcome].is_not_null())  # a model learns nothing from the other rows
    coders = [step.change for step in steps if isinstance(step.change, Dummies)]
    pools = [_pools(step.change) for step in steps]
    last, found = {name: at for at, own in enumerate(pools) for name in own}, []
    for at, (step, table) in enumerate(zip(steps, pooled, strict=True)):
        rules: dict[str, Rule] = {}
        for name in (name for name in pools[at] if last[name] == at):
            values = table[name].filter(np.isin(table[_ORIGIN], fitted, kind="table"))
            dummies = {level: dummy in baked for coder in coders for level, dummy in coder.by_level(name).items()}
            if rule := stand_in(values, [own[name] for own in pools if name in own], dummies):
                rules[name] = rule
        found += [step, PreparedStep(_STAND_IN, ByColumn(rules))] if rules else [step]
    return found


def _chosen(
    step: Step,
    predictors: Table,
    dtypes: dict[str, pl.DataType],
    outcomes: tuple[str, ...],
    carried: Collection[str],
    removed: Collection[str],
) -> list[str]:
    if not step.columns:
        return step.default_columns(predictors, outcomes)
    wanted = [column for column in step.columns if not (isinstance(column, str) and column in removed)]
    if taken := [column for column in wanted if isinstance(column, str) and column in carried]:
        raise SpecError(
            f"column {taken[0]!r} serves the model as its weights, exposure, offset, groups or response, so no "
            "step may change it; to use it as a predictor too, copy it under another name"
        )
    return pick(wanted, predictors, outcomes, dtypes)


def _require_suitable(step: Step, name: str, values: pl.Series, is_outcome: bool) -> None:
    if is_outcome and not step.takes_outcome:
        raise SpecError(f"column {name!r} is the outcome, which this step must not touch; name predictors only")
    if is_empty(values) and not step.takes_empty:
        raise InputError(
            f"column {name!r} is missing in every training row; leave it out, or put step_zv() before this step"
        )
    if (kind := kind_of(values)) not in step.kinds:
        fix = "if it holds numbers, cast it, and else put step_dummy() first" if kind == "text" else "cast it"
        raise KindError(f"column {name!r} holds {kind}, but the step needs {' or '.join(step.kinds)}; {fix}")
