"""What a step is. A `Step` holds the user's arguments, and learns a `Change` from training rows.

Both are frozen dataclasses of plain data. Most steps treat each column alone: such a step is a `ColumnStep`, which
learns one `Rule` for each column.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl
import polars.selectors as cs

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.stored import stored
from tidycv.recipes.columns import Kind, Selection, Table, kind_of


@stored("tune")
@dataclass(frozen=True)
class Tune:
    """An argument that is left to the grid."""

    name: str | None = None

    def __repr__(self) -> str:
        return f"tune({self.name!r})" if self.name else "tune()"


def tune(name: str | None = None) -> Any:
    """Leave an argument of a step to the grid, under `name` or else under the argument's own name.

    >>> steps = tc.recipe("price ~ x + y + z").step_normalize().step_pca(num_comp=tc.tune())
    >>> folds = tc.crossv_kfold(tc.datasets.diamonds()[:500], 5, seed=1)
    >>> tc.map_models(folds, tc.workflow(steps, tc.lm), grid={"num_comp": [1, 2]})["num_comp"].unique().to_list()
    [1, 2]
    """
    if name is not None and not (isinstance(name, str) and name):
        raise KindError(f"tune() takes a name for the grid, not {brief(name)}; give the values to map_models' grid=")
    return Tune(name)


class Fact(NamedTuple):
    """One thing that a step learned about a column: a row of `tidy`."""

    statistic: str
    value: float | None = None
    label: str | None = None


class Change(ABC):
    """What a step learned. It changes each row without looking at any other."""

    @abstractmethod
    def apply(self, table: Table) -> Table:
        """The changed table. An outcome may be absent from it."""

    @abstractmethod
    def facts(self) -> list[tuple[str, Fact]]:
        """What was learned, with the column that it is about."""

    def apply_in_training(self, table: Table, outcomes: tuple[str, ...]) -> Table:
        return self.apply(table)

    def unseen_cells(self, table: Table) -> dict[str, Array]:
        """For each column that `apply` makes of `table`, the rows that an unseen level leaves null, as flags."""
        return {}


class Rule(ABC):
    """What a step learned about one column."""

    @abstractmethod
    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        """The changed column. It is an expression, so that one polars query computes all the columns of a step."""

    @abstractmethod
    def facts(self) -> list[Fact]: ...


@stored("by_column")
@dataclass(frozen=True)
class ByColumn(Change):
    """Each column is changed in place by its own rule."""

    rules: dict[str, Rule]

    def apply(self, table: Table) -> Table:
        names = [name for name in self.rules if name in table]
        changed = pl.select(self.rules[name].apply(name, table[name]).alias(str(at)) for at, name in enumerate(names))
        return table | {name: values.alias("") for name, values in zip(names, changed, strict=True)}

    def facts(self) -> list[tuple[str, Fact]]:
        return [(name, fact) for name, rule in self.rules.items() for fact in rule.facts()]


@dataclass(frozen=True, repr=False, eq=False)
class Step:
    """A step as the user wrote it: the `columns` that it picks, and in a subclass its other arguments.

    Any argument may be a `Tune`, and the step checks the others itself, so it is stored with `typed=False`.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]] = ("numbers",)
    """The kinds of column that it suits."""
    takes_empty: ClassVar[bool] = False
    """Whether it suits a column that is missing in every training row."""
    takes_outcome: ClassVar[bool] = False
    """Whether the outcome may be named among its columns."""
    simpler: ClassVar[Mapping[str, str]] = {}
    """For some arguments, whether "smaller" or "larger" values make a simpler model."""

    columns: tuple[Selection, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        with naming(self.name):
            for selection in self.columns:
                if not (isinstance(selection, str) or cs.is_selector(selection)):
                    raise KindError(
                        f"columns are given by name or by a polars selector, not as {brief(selection)}; "
                        "give other arguments by keyword"
                    )
            if not self.tuned():
                self.check()

    def check(self) -> None:
        """Refuse bad arguments."""

    def learn(self, columns: Table) -> Change:
        """Learn from the training rows of the chosen columns. A step defines either this or `prepare`."""
        raise NotImplementedError

    def prepare(self, names: list[str], table: Table, outcomes: tuple[str, ...]) -> tuple[Change, Table]:
        """Learn from the columns `names` of the training table, and change that table."""
        change = self.learn({name: table[name] for name in names})
        return change, change.apply_in_training(table, outcomes)

    def default_columns(self, predictors: Table, outcomes: tuple[str, ...]) -> list[str]:
        """The columns that it takes when none are given."""
        return [name for name, values in predictors.items() if kind_of(values) in self.kinds]

    def arguments(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self) if own.name != "columns"}

    def with_arguments(self, arguments: dict[str, Any]) -> Self:
        return replace(self, **arguments)

    def tuned(self) -> dict[str, str]:
        """The grid name of each argument that is left to the grid."""
        return {name: value.name or name for name, value in self.arguments().items() if isinstance(value, Tune)}

    def __repr__(self) -> str:
        """The step as it was written, without the arguments that have their defaults."""
        defaults = {own.name: own.default for own in fields(self)}
        hidden = {own.name for own in fields(self) if not own.repr}
        given = [
            f"{name}={brief(value)}"
            for name, value in self.arguments().items()
            if name not in hidden and (name not in defaults or repr(value) != repr(defaults[name]))
        ]
        return f"{self.name}({', '.join([*map(str, self.columns), *given])})"


class ColumnStep(Step, ABC):
    """A step that treats each column alone."""

    @abstractmethod
    def rule(self, name: str, values: pl.Series) -> Rule | None:
        """Learn from one column. None leaves the column as it is."""

    def learn(self, columns: Table) -> Change:
        rules = {name: self.rule(name, values) for name, values in columns.items()}
        return ByColumn({name: rule for name, rule in rules.items() if rule})


@contextmanager
def naming(step: str) -> Iterator[None]:
    """Put the name of a step before any refusal."""
    try:
        yield
    except InputError as error:
        error.args = (f"step_{step}: {error}",)
        raise


def with_new_columns(table: Table, new: Table, dropped: tuple[str, ...] = ()) -> Table:
    """The table without the `dropped` columns, and with the `new` ones at its end."""
    gone = set(dropped)
    kept = {name: values for name, values in table.items() if name not in gone}
    if taken := [name for name in new if name in kept]:
        raise SpecError(f"it makes the column {taken[0]!r}, which is there already; rename that column")
    return kept | new


def require_between(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise KindError(f"{name} must be a number, not {brief(value)}")
    if not (low <= float(value) <= high and math.isfinite(value)):
        raise SpecError(f"{name}={value} is not allowed; use a finite number from {low} to {high}")


def require_text(name: str, value: Any) -> None:
    if not (isinstance(value, str) and value):
        raise KindError(f"{name} must be some text, not {brief(value)}")
