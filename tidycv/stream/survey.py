"""The first pass. It keeps a few rows, from which a formula learns what it would learn from all of them.

Those are a random sample, and for each fold a row with each level of each factor. The ordinary code for formulas
then gives each fold its own levels, contrasts and errors.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.levels import Factor, is_text
from tidycv.core.misread import check_labels, check_text
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.variables import Variable, missing
from tidycv.formula.evaluate import Context, Evaluator
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.model_frame import check_dot
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.terms import MAX_COLUMNS, Terms, terms_of
from tidycv.models.protocol import Setting
from tidycv.stream.folds import mixed
from tidycv.stream.source import Chunk, Source, with_types

SAMPLE_ROWS = 50_000
_MOST_FOLDS = 1000
_DISTINCT = 50  # values to keep of a number that a call learns from, which is more than the degree of any `poly`


def learning_calls(node: Node, learned: LearnedState, context: Context) -> set[str]:
    """The calls within a node that learn from rows. A user's function is marked as one, but works row by row."""
    calls = (part for part in node.walk() if part.text in learned.varying)
    return {call.text for call in calls if not (call.kind == "call" and callable(context.get(call.value)))}


class _Value(NamedTuple):
    name: str
    value: Variable
    is_input: bool


def _values(node: Node, rows: Rows, context: Context, is_input: bool = False) -> Iterator[_Value]:
    """A node's value, or its inputs where one batch cannot tell its value."""
    evaluator = Evaluator(rows, context, LearnedState(), training=True)
    value = None
    with suppress(InputError):  # an error that all the rows would give comes again when the formula is learned
        value = evaluator.variable(node)
    if value is None or learning_calls(node, evaluator.learned, context):
        for argument in node.args:
            yield from _values(argument, rows, context, is_input=True)
        return
    yield _Value(node.text, value, is_input)


def _require_few_levels(formula: str, name: str, value: Factor) -> None:
    if len(levels := value.used()) > MAX_COLUMNS:
        if value.kind == "text":
            check_text(name, levels)  # numbers that were read as text are the likelier cause
        raise InputError(f"{name} has over {MAX_COLUMNS:,} levels, so it looks like an ID; leave it out of {formula}")


def _firsts(keys: Array) -> Array:
    return pl.Series(keys).arg_unique().to_numpy().astype(np.int64)


def _telling_rows(terms: Terms, setting: Setting, rows: Rows, folds: Array) -> Iterator[Array]:
    """Rows that show what each fold holds: among its incomplete rows, those of weight 0, and those that train."""
    context = setting.args["context"] or {}
    nodes = [node for node in (terms.response, *terms.variables, *terms.offsets) if node]
    values = [found for node in nodes for found in _values(node, rows, context)]
    removed = [found for node in terms.removed if node.kind != "name" for found in _values(node, rows, context)]
    gaps = [missing(found.value) for found in values + removed]
    gaps += [rows.missing(node.value) for node in terms.removed if node.kind == "name" and node.value in rows.names]
    weights = rows.weights(setting.args["weights"])
    complete = ~np.any([*gaps, np.zeros(len(rows), bool) if weights is None else np.isnan(weights)], axis=0)
    kinds = 3 * folds + complete * (2 if weights is None else 1 + (weights > 0))
    count = int(kinds.max()) + 1
    yield _firsts(kinds)
    for at, (name, value, is_input) in enumerate(values):
        if isinstance(value, Factor):
            _require_few_levels(setting.formula, name, value)
            yield _firsts(value.codes * count + kinds)
        elif is_input:
            for line in np.atleast_2d(value.values):
                table = pl.DataFrame({"kind": kinds, "x": line}).with_row_index().unique(["kind", "x"], keep="first")
                rank = pl.col("x").rank().over("kind")
                is_extreme = (rank <= _DISTINCT) | (rank > pl.len().over("kind") - _DISTINCT)
                yield table.filter(is_extreme)["index"].to_numpy().astype(np.int64)
        elif at == 0 and value.values.ndim == 1:  # one value besides 0 and 1 shows that a response is not classes
            yield _firsts(((value.values != 0) & (value.values != 1)) * count + kinds)


def _common_type(first: pl.Series, second: pl.Series) -> Any:
    """The type of a column, given its values in two partitions."""
    if first.dtype == second.dtype or second.is_null().all():
        return first.dtype
    if first.is_null().all():
        return second.dtype
    if isinstance(first.dtype, pl.Enum) and isinstance(second.dtype, pl.Enum):
        return pl.Enum(list(dict.fromkeys([*first.dtype.categories, *second.dtype.categories])))
    if is_text(first) != is_text(second):
        raise SpecError(
            f"column {first.name!r} is {first.dtype} in one partition, but {second.dtype} in another; give it one "
            "type, as with data.astype()"
        )
    return pl.concat([part.clear().to_frame() for part in (first, second)], how="vertical_relaxed").dtypes[0]


@dataclass(frozen=True, eq=False)
class Survey:
    """The kept rows, with the position and the fold of each, and the `sizes` of the folds."""

    settings: Sequence[Setting]
    frame: pl.DataFrame
    positions: Array
    folds: pl.Series
    sizes: dict[str, int]

    @staticmethod
    def of(source: Source, settings: Sequence[Setting]) -> "Survey":
        rule = source.rule

        def check_folds(frame: pl.DataFrame) -> None:
            for name in rule.columns:
                check_labels(frame[name], "the fold column" if rule.fold else "group")

        def of_chunk(chunk: Chunk) -> Survey:
            check_folds(chunk.rows.frame)
            for setting in settings if chunk.positions[0] == 0 else ():
                check_dot(setting.formula, chunk.rows)  # a sample would not show that a column counts the rows
            labels, codes = chunk.folds.levels, chunk.folds.codes
            sizes = {label: size for label, size in zip(labels, np.bincount(codes).tolist(), strict=False) if size}
            folds = pl.Series(labels, dtype=pl.String).gather(codes)
            return Survey(settings, chunk.rows.frame, chunk.positions, folds, sizes)._thinned(codes)

        survey: Survey = source.total(of_chunk)
        check_folds(survey.frame)
        source.schema = survey.frame.schema
        return survey

    def _thinned(self, fold_codes: Array) -> "Survey":
        if len(self.sizes) > _MOST_FOLDS:
            raise InputError(f"there are over {_MOST_FOLDS:,} folds; pass that column as group=, with a smaller k")
        # The sample is the rows with the lowest hashes. A late batch can tell that few of its rows will be among them.
        fewest_rows = max(self.positions.max() + 1, sum(self.sizes.values()))
        kept = [np.flatnonzero(mixed(self.positions) <= SAMPLE_ROWS / fewest_rows * 2.0**64)]
        rows = Rows(self.frame)
        with gather_notices():
            for setting in self.settings:
                terms = terms_of(setting.formula, self.frame.columns, setting.args["context"])
                kept += _telling_rows(terms, setting, rows, fold_codes)
        at = np.flatnonzero(np.bincount(np.concatenate(kept)))
        return replace(self, frame=self.frame[at], positions=self.positions[at], folds=self.folds[at])

    def __add__(self, other: "Survey") -> "Survey":
        schema = {name: _common_type(self.frame[name], other.frame[name]) for name in self.frame.columns}
        frame = pl.concat([with_types(part.frame, schema) for part in (self, other)], how="diagonal", rechunk=True)
        folds = pl.concat([self.folds, other.folds])
        sizes = {label: self.sizes.get(label, 0) + other.sizes.get(label, 0) for label in self.sizes | other.sizes}
        positions = np.concatenate((self.positions, other.positions))
        both = Survey(self.settings, frame, positions, folds, sizes)
        return both._thinned(folds.cast(pl.Enum(list(sizes))).to_physical().to_numpy().astype(np.int64))

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.frame)

    def training(self, fold: str | None) -> Rows:
        """The kept rows outside a fold."""
        return self.rows if fold is None else self.rows.subset(np.flatnonzero((self.folds != fold).to_numpy()))
