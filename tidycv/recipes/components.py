"""Steps that make new columns out of several: principal components, and any scikit-learn transformer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, brief, listing, suggest, whole_number
from tidycv.core.conforms import Matrix
from tidycv.core.estimators.settings import fill_seeds
from tidycv.core.frames import as_frame, floats, nan_as_null, to_floats
from tidycv.core.running.notices import importing
from tidycv.core.stored import stored
from tidycv.recipes.columns import ANY_KIND, Table, finite_numbers, kind_of, numbered_names
from tidycv.recipes.step import Change, Fact, Step, require_between, require_text, with_new_columns


@stored("projection")
@dataclass(frozen=True, eq=False)
class Projection(Change):
    """The columns `names` are `inputs` times `loadings`, which has the shape (inputs, names)."""

    inputs: tuple[str, ...]
    names: tuple[str, ...]
    loadings: Matrix
    keep_originals: bool = False

    def apply(self, table: Table) -> Table:
        scores = self.loadings.T @ np.array([to_floats(table[name]) for name in self.inputs])
        new = {name: floats("", values) for name, values in zip(self.names, scores, strict=True)}
        return with_new_columns(table, new, () if self.keep_originals else self.inputs)

    def facts(self) -> list[tuple[str, Fact]]:
        return [
            (name, Fact("loading", loading, component))
            for component, loadings in zip(self.names, self.loadings.T.tolist(), strict=True)
            for name, loading in zip(self.inputs, loadings, strict=True)
        ]

    def _is_sound(self) -> bool:
        return self.loadings.shape == (len(self.inputs), len(self.names))


def principal_axes(x: Array, share: float | None, least: int = 1) -> Array:
    """V of x = U D V', with the fewest columns, from `least` up, whose D^2 reach `share` of the total; None keeps all.

    x: (rows, columns). The result: (columns, components).
    """
    _, lengths, axes = np.linalg.svd(np.linalg.qr(x, "r") if len(x) >= 2 * x.shape[1] else x, full_matrices=False)
    totals = np.cumsum(lengths**2)
    return axes.T if share is None else axes.T[:, : max(least, int(np.argmax(totals >= share * totals[-1])) + 1)]


@stored("step_pca", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Pca(Step):
    name = "pca"
    simpler: ClassVar = {"num_comp": "smaller", "threshold": "smaller"}
    num_comp: int = 5
    threshold: float | None = None
    prefix: str = "PC"
    keep_original_cols: bool = False

    def check(self) -> None:
        whole_number("num_comp", self.num_comp, 0)
        require_text("prefix", self.prefix)
        if self.threshold is not None:
            require_between("threshold", self.threshold, 0, 1)

    def learn(self, columns: Table) -> Projection:
        if not self.num_comp:  # as in R, this turns the step off
            return Projection(tuple(columns), (), np.empty((len(columns), 0)), keep_originals=True)
        if gappy := [name for name, values in columns.items() if values.has_nulls()]:
            raise InputError(f"column {gappy[0]!r} has missing values; put step_impute_median() before this step")
        axes = principal_axes(np.array([finite_numbers(*column) for column in columns.items()]).T, self.threshold)
        axes = axes[:, : int(self.num_comp)] if self.threshold is None else axes
        names = numbered_names(self.prefix, axes.shape[1])
        return Projection(tuple(columns), names, axes.copy(), self.keep_original_cols)


def _for_sklearn(table: Table, names: tuple[str, ...]) -> Any:
    """A pandas frame, with floats for numbers and plain objects for text."""
    dtypes = {"numbers": pl.Float64, "Booleans": pl.Float64, "text": pl.String}
    columns = {name: table[name].cast(dtypes.get(kind_of(table[name]), table[name].dtype)) for name in names}
    frame = pl.DataFrame(columns).to_pandas()
    for name in frame.columns[frame.dtypes == "object"]:  # pandas 2 has None for a gap in text; scikit-learn seeks NaN
        frame.loc[frame[name].isna(), name] = np.nan
    return frame


@contextmanager
def _refusing(transformer: Any, inputs: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{type(transformer).__name__} refuses the columns {brief(list(inputs))}: {error}") from error


def _target(table: Table, outcomes: tuple[str, ...]) -> Any:
    return _for_sklearn(table, outcomes).iloc[:, 0] if len(outcomes) == 1 else None


def _has_classes(transformer: Any, table: Table, outcomes: tuple[str, ...]) -> bool:
    with importing():
        from sklearn.utils.multiclass import type_of_target

    with _refusing(transformer, outcomes):
        return len(outcomes) == 1 and type_of_target(_target(table, outcomes)) != "continuous"


def _fit_transform(transformer: Any, table: Table, inputs: tuple[str, ...], outcomes: tuple[str, ...]) -> Any:
    """This is not always fit, then transform: a target encoder keeps each row's outcome out of its own code."""
    with _refusing(transformer, inputs):
        return transformer.fit_transform(_for_sklearn(table, inputs), _target(table, outcomes))


def _output_frame(output: Any, rows: int) -> pl.DataFrame:
    """What a transformer made of `rows` rows, as a frame."""
    index: Any = getattr(output, "index", None)
    output = output.toarray() if hasattr(output, "toarray") else output
    output = output if hasattr(output, "columns") else np.asarray(output)
    if (made := len(output) if output.shape else 1) != rows:
        raise InputError(
            f"the transformer turns {rows:,} rows into {made:,}, but must give one for each; drop rows in polars "
            "first, or balance classes with step_downsample() or step_upsample()"
        )
    is_shuffled = not getattr(index, "is_monotonic_increasing", True) and set(index) == set(range(rows))
    if is_shuffled:
        raise InputError("the transformer changes the order of the rows, which parts them from their outcome; keep it")
    if isinstance(output, np.ndarray):
        output = dict(enumerate(np.atleast_2d(output.T)))
    return as_frame(output, empty=True)


@stored("transformed")
@dataclass(frozen=True, eq=False)
class Transformed(Change):
    """The columns `inputs` give way to the columns `names` that a fitted scikit-learn `transformer` makes of them."""

    transformer: Any
    inputs: tuple[str, ...]
    names: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        if not len(table[self.inputs[0]]):  # scikit-learn refuses to transform no rows
            return with_new_columns(table, dict.fromkeys(self.names, pl.Series("", [], pl.Float64)), self.inputs)
        return self.with_output(table, self._transform(self.transformer, table))

    def apply_in_training(self, table: Table, outcomes: tuple[str, ...]) -> Table:
        """What `fit_transform` gave the training rows, which are known by their teaching a new transformer the same."""
        with importing():
            from sklearn.base import clone

        twin = clone(self.transformer)
        with suppress(InputError):  # other rows may be too few to learn from
            output = _output_frame(_fit_transform(twin, table, self.inputs, outcomes), len(table[self.inputs[0]]))
            if self._transform(twin, table).equals(self._transform(self.transformer, table)):
                return self.with_output(table, output)
        return self.apply(table)

    def _transform(self, transformer: Any, table: Table) -> pl.DataFrame:
        given = _for_sklearn(table, self.inputs)
        with _refusing(transformer, self.inputs):
            output = transformer.transform(given)
        return _output_frame(output, len(given))

    def with_output(self, table: Table, output: pl.DataFrame) -> Table:
        columns = zip(self.names, self._in_order(output), strict=True)
        return with_new_columns(table, {name: nan_as_null(values.alias("")) for name, values in columns}, self.inputs)

    def _in_order(self, output: pl.DataFrame) -> list[pl.Series]:
        if output.width != len(self.names):
            raise self._other_columns(f"{output.width:,} columns")
        return output.get_columns()

    def _other_columns(self, made: str) -> InputError:
        return InputError(
            f"the transformer makes {made} here, in place of {listing(self.names)}; use one that learns its columns "
            "when it is fitted, such as OneHotEncoder()"
        )

    def facts(self) -> list[tuple[str, Fact]]:
        return [(name, Fact("made_by", label=type(self.transformer).__name__)) for name in self.names]

    def _is_sound(self) -> bool:
        return hasattr(self.transformer, "transform")


@stored("transformed_by_name")
class TransformedByName(Transformed):
    """The transformer gives a frame, whose own names say which column is which."""

    def _in_order(self, output: pl.DataFrame) -> list[pl.Series]:
        if set(output.columns) != set(self.names):
            raise self._other_columns(listing(output.columns))
        return [output.get_column(name) for name in self.names]


@stored("step_transform", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Transform(Step):
    name = "transform"
    kinds = ANY_KIND
    transformer: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.transformer, type) or not hasattr(self.transformer, "fit_transform"):
            raise KindError(
                f"step_transform takes a scikit-learn transformer first, such as KNNImputer(), "
                f"not {brief(self.transformer)}"
            )
        known = self.transformer.get_params()
        if unknown := [name for name in self.params if name not in known]:
            raise SpecError(f"step_transform: {unknown[0]!r} is not a parameter; {suggest(unknown[0], known)}")
        super().__post_init__()

    def arguments(self) -> dict[str, Any]:
        return {"transformer": self.transformer, **self.params}

    def with_arguments(self, arguments: dict[str, Any]) -> Self:
        return replace(self, params=self.params | arguments)

    def default_columns(self, predictors: Table, outcomes: tuple[str, ...]) -> list[str]:
        return [name for name, values in predictors.items() if kind_of(values) == "numbers"]

    def prepare(self, names: list[str], table: Table, outcomes: tuple[str, ...]) -> tuple[Change, Table]:
        with importing():
            from sklearn.base import clone

        own = clone(self.transformer).set_params(**self.params)
        # A fit that is made again, on a worker or on first use, must draw the same numbers.
        fill_seeds(own, lambda: self.seed, lambda: _has_classes(own, table, outcomes))
        output = _fit_transform(own, table, tuple(names), outcomes)
        frame = _output_frame(output, len(table[names[0]]))
        if hasattr(output, "columns") and all(isinstance(name, str) for name in output.columns):
            change: Transformed = TransformedByName(own, tuple(names), tuple(frame.columns))
        else:
            change = Transformed(own, tuple(names), _output_names(own, names, frame.width))
        if twins := [name for name, count in Counter(change.names).items() if count > 1]:
            raise InputError(f"{type(own).__name__} makes two columns called {twins[0]!r}; rename one of its inputs")
        return change, change.with_output(table, frame)


def _output_names(transformer: Any, inputs: list[str], count: int) -> tuple[str, ...]:
    """The names of the `count` columns of an array."""
    with suppress(AttributeError):  # it, or a part of its Pipeline, does not name its columns
        return tuple(map(str, transformer.get_feature_names_out()))
    parts = [part for _, part in getattr(transformer, "steps", ())]
    # A part that was given a frame knows its columns, whatever came before it.
    for at in reversed(range(1, len(parts))):
        if hasattr(parts[at], "feature_names_in_"):
            return _output_names(transformer[at:], list(parts[at].feature_names_in_), count)
    return tuple(inputs) if count == len(inputs) else numbered_names(type(transformer).__name__.lower(), count)
