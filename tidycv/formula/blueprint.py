"""A formula as learned from training rows, and its variables on any rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Annotated

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Count
from tidycv.core.levels import Factor
from tidycv.core.misread import how_to_convert
from tidycv.core.rows import AlteredRows, Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.running.threads import thread_map
from tidycv.core.stored import stored
from tidycv.core.variables import Numbers, Variable, missing
from tidycv.formula.evaluate import Context, Evaluator
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.matrix import Contrast, code_levels, interactions, product_names
from tidycv.formula.patched import PatchedMatrix, SharedMatrix
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.sizes import check_size
from tidycv.formula.syntax.terms import Coding, Terms
from tidycv.formula.values import factor_of, per_row


@stored("variable")
@dataclass(frozen=True)
class Shape:
    """What a variable was in training.

    A matrix has the `suffixes` of its columns. A factor has the `levels` that occurred, all that were `declared`,
    and the name and the `base` of its `contrast`, which is None for plain dummies against the first level.
    """

    kind: str
    levels: tuple[str, ...] | None = None
    suffixes: tuple[str, ...] = ()
    declared: tuple[str, ...] = ()
    contrast: Annotated[str, lambda name: name in ("treatment", "sum", "helmert", "poly")] | None = None
    base: Count = 0

    def coding(self, full: bool) -> Contrast | None:
        """A factor's contrast, or None in a term where it has a column for every level."""
        return None if full else Contrast(self.contrast or "treatment", self.base)

    def width(self, full: bool) -> int:
        """The number of its columns. A `full` factor has one for every level."""
        if self.levels is None:
            return max(len(self.suffixes), 1)
        return len(self.levels) if full else len(self.levels) - 1

    def column_suffixes(self, full: bool) -> list[str]:
        if self.levels is None:
            return list(self.suffixes or [""])
        contrast = self.coding(full)
        return contrast.suffixes(self.levels) if contrast else list(self.levels)

    def _is_sound(self) -> bool:
        return self.levels is None or len(set(self.levels)) == len(self.levels) > max(self.base, 1)


@dataclass(eq=False)
class Blueprint:
    """A formula and all that it learned from its training rows."""

    formula: str
    terms: Terms
    context: Context
    learned: LearnedState
    shapes: list[Shape] = field(default_factory=list)

    @cached_property
    def factors(self) -> set[int]:
        return {at for at, shape in enumerate(self.shapes) if shape.levels is not None}

    @cached_property
    def codings(self) -> list[Coding]:
        """How each term codes its variables. The intercept comes first, as a term with no variables."""
        return [()] * self.terms.intercept + self.terms.codings(self.factors)

    def widths(self, codings: list[Coding]) -> list[int]:
        """The number of columns of each term."""
        return [math.prod(self.shapes[at].width(full) for at, full in coding) for coding in codings]

    @property
    def width(self) -> int:
        """The number of columns, without building their names."""
        return sum(self.widths(self.codings))

    def variable_names(self, at: int, full: bool) -> list[str]:
        """The names of the columns of the variable at position `at`."""
        return [self.terms.variables[at].text + suffix for suffix in self.shapes[at].column_suffixes(full)]

    @cached_property
    def names(self) -> list[str]:
        """The names that R gives the columns."""
        terms = [[self.variable_names(*pair) for pair in coding] for coding in self.codings]
        names: dict[str, None] = {}
        for name in (name for blocks in terms for name in product_names(blocks)):
            while name in names:  # a factor `x` with level 1 meets a column `x1`
                name += "'"
            names[name or "(Intercept)"] = None
        return list(names)

    def varies(self, node: Node) -> bool:
        """Whether a node's value on a row depends on which rows trained."""
        return self.learned.varies(node)

    def with_numbers(self, factors: Collection[int]) -> "Blueprint":
        """The design with some factors taken as numbers."""
        return replace(self, shapes=[Shape("number") if at in factors else s for at, s in enumerate(self.shapes)])

    def evaluator(self, data: Rows) -> Evaluator:
        return Evaluator(data, self.context, self.learned, training=False)

    def evaluate(self, data: Rows) -> "PredictorValues":
        """The right side on new rows. Nothing is learned from them."""
        if isinstance(data, AlteredRows):
            shared = data.original.remember(self, lambda: _Unaltered(self, data.original))
            if shared.is_clean:
                return shared.altered(data)
        return self.evaluate_afresh(data)

    def evaluate_afresh(self, data: Rows) -> "PredictorValues":
        evaluator = self.evaluator(data)
        return self.settle(evaluator, RawPredictors(evaluator, self.terms))

    def settle(self, evaluator: Evaluator, right: "RawPredictors") -> "PredictorValues":
        """Give each factor its training levels, and check that each number is still of its training type."""
        arrays, present = [], ~right.gaps
        for node, shape, value in zip(self.terms.variables, self.shapes, right.values, strict=True):
            if shape.levels is not None:
                arrays.append(evaluator.call(node).known(factor_of(value), shape.levels, node.text).codes)
                present &= arrays[-1] >= 0
            elif isinstance(value, Numbers) and _TIMES.get(value.kind) == _TIMES.get(shape.kind):
                arrays.append(value.values)
            elif missing(value).all():
                arrays.append(np.full(len(present), np.nan))
            else:
                raise SpecError(
                    f"{node.text} was {_TIMES.get(shape.kind, 'numeric')} in training, but is "
                    f"{_TIMES.get(value.kind, 'numeric' if isinstance(value, Numbers) else 'text')} here; "
                    f"{how_to_convert(value.used() if isinstance(value, Factor) else ())}"
                )
        return PredictorValues(self, evaluator.data, arrays, right.offset, present, right.infinite, evaluator.unseen)


_TIMES = {"date": "a Date", "datetime": "a Datetime"}


def _is_finite(value: Variable) -> bool:
    return isinstance(value, Numbers) and bool(np.isfinite(value.values).all())


class RawPredictors:
    """The variables and the offset as they were evaluated, with the rows where any is missing or infinite."""

    def __init__(self, evaluator: Evaluator, terms: Terms) -> None:
        self.gaps = np.zeros(len(evaluator.data), dtype=bool)
        self.infinite: list[tuple[Node, Array]] = []
        self.values = [evaluator.variable(node) for node in terms.variables]
        work = len(self.gaps) * len(self.values) * (len(self.gaps) > 200_000)
        are_finite = thread_map(_is_finite, self.values, work)
        for node, value, is_finite in zip(terms.variables, self.values, are_finite, strict=True):
            if not is_finite:
                self.note_gaps(node, value)
        for node in terms.special_variables:
            self.note_gaps(node, evaluator.variable(node))
        offsets = [per_row(self.note_gaps(node, evaluator.variable(node))) for node in terms.offsets]
        with np.errstate(invalid="ignore"):
            self.offset = np.sum(offsets, axis=0) if offsets else None

    def note_gaps(self, node: Node, value: Variable) -> Variable:
        """Record the rows where a variable is missing or infinite, and return it."""
        if isinstance(value, Factor):
            self.gaps |= missing(value)
        elif not np.isfinite(value.values).all():
            infinite = np.isinf(np.atleast_2d(value.values)).any(axis=0)
            self.gaps |= missing(value) & ~infinite
            self.infinite.append((node, infinite))
        return value


@dataclass(eq=False)
class PredictorValues:
    """A design's variables on some rows, as floats or level codes. Only `present` rows have meaningful values."""

    blueprint: Blueprint
    data: Rows
    arrays: list[Array]
    offset: Array | None
    present: Array
    infinite: list[tuple[Node, Array]]
    unseen: list[tuple[str, Factor]]
    # A faster way to the whole `matrix()`. `replace` does not copy it, since it may change the arrays.
    quick_matrix: Callable[[], PatchedMatrix] | None = field(default=None, init=False)

    @property
    def infinite_anywhere(self) -> bool:
        return any(flags.any() for _, flags in self.infinite)

    def doubtful_rows(self) -> Array:
        """Flag the rows with an infinite value or an unseen level. Predicting one gives an error or a warning."""
        found = np.zeros(len(self.present), dtype=bool)
        for _, flags in self.infinite:
            found |= flags
        for _, lost in self.unseen:
            found |= lost.codes >= 0
        return found

    def gaps(self) -> dict[int, Array]:
        """By their positions, the variables that are missing or infinite in a row that is not `present`, and where."""
        absent = np.flatnonzero(~self.present)
        found = {
            at: array[absent] < 0
            if array.dtype.kind == "i"
            else ~np.isfinite(np.atleast_2d(array)[:, absent]).all(axis=0)
            for at, array in enumerate(self.arrays if len(absent) else ())
        }
        return {at: flags for at, flags in found.items() if flags.any()}

    def with_numbers(self, scores: Mapping[int, Array]) -> "PredictorValues":
        """These rows with the levels of some factors replaced by a score each."""
        arrays = [scores[at][array] if at in scores else array for at, array in enumerate(self.arrays)]
        return replace(self, blueprint=self.blueprint.with_numbers(scores), arrays=arrays)

    def require_finite(self, rows: Array) -> None:
        """Refuse an infinite value in the flagged `rows`."""
        for node, flags in self.infinite:
            if (bad := flags & rows).any():
                error = self.data.row_error(bad, f"{node.text} is infinite", "drop that row, or change the term")
                raise InputError(str(error)) if self.blueprint.varies(node) else error

    def block(self, at: int, full: bool, rows: Array | None = None, out: Array | None = None) -> Array:
        """The columns of the variable at position `at`, with shape (columns, rows)."""
        shape, array = self.blueprint.shapes[at], self.arrays[at]
        array = array if rows is None else array[..., rows]
        if shape.levels is not None:
            return code_levels(array, len(shape.levels), shape.coding(full), out)
        if out is not None:
            out[:] = array
        return np.atleast_2d(array)

    def matrix(self, rows: Array | None = None, codings: list[Coding] | None = None, spare: int = 0) -> Array:
        """The design matrix of all or some rows, of shape (columns + spare, rows). The caller fills the spare ones."""
        if self.quick_matrix and rows is None and codings is None and not spare:
            return self.quick_matrix().dense
        codings = self.blueprint.codings if codings is None else codings
        widths, n = self.blueprint.widths(codings), len(self.present if rows is None else rows)
        widest = codings[widths.index(max(widths))] if codings else ()
        label = ":".join(self.blueprint.terms.variables[at].text for at, _ in widest)
        check_size(sum(widths), n, f"the formula, whose widest term is {label[:80]!r},")
        starts, matrix = [0, *accumulate(widths)], np.empty((sum(widths) + spare, n))

        def fill(term: int) -> None:
            if not codings[term]:
                matrix[starts[term]] = 1
            elif len(codings[term]) == 1:
                self.block(*codings[term][0], rows, matrix[starts[term] : starts[term + 1]])

        list(thread_map(fill, range(len(codings)), matrix.size * (n > 50_000)))
        # Terms come in order of their number of variables, so the interactions are the last columns.
        if products := [coding for coding in codings if len(coding) > 1]:
            blocks = {pair: self.block(*pair, rows) for pair in {pair for coding in products for pair in coding}}
            first = starts[len(codings) - len(products)]
            matrix[first : starts[-1]] = interactions([[blocks[pair] for pair in coding] for coding in products])
        return matrix

    def matrix_to_multiply(self, rows: Array | None) -> Array | PatchedMatrix:
        """`matrix(rows)`, or for altered rows a stand-in whose products take less work."""
        return self.quick_matrix() if self.quick_matrix and rows is None else self.matrix(rows)

    def matrix_with_gaps(self, rows: Array | None = None) -> Array:
        """The design matrix, with NaN for a missing value or an unseen level in just the columns of its terms."""
        blueprint, matrix = self.blueprint, self.matrix(rows)
        if self.present.all():
            return matrix
        starts = [0, *accumulate(blueprint.widths(blueprint.codings))]
        for coding, start, stop in zip(blueprint.codings, starts, starts[1:], strict=False):
            for codes in (self.arrays[at] for at, _ in coding if at in blueprint.factors):
                matrix[start:stop, at_rows(codes, rows) < 0] = np.nan
        return matrix


class _Unaltered:
    """A formula's variables on some rows. Each altered version of those computes only what reads its column.

    The rows must be clean for that, since a gap or a warning might come from the column that is replaced.
    """

    def __init__(self, blueprint: Blueprint, data: Rows) -> None:
        with gather_notices() as notices:
            values = blueprint.evaluate_afresh(data)
        self.values = replace(values, data=data.bare())  # `data` holds this object, and a cycle would be freed late
        self.is_clean = values.present.all() and not (notices or values.infinite or values.unseen)
        self._variables_reading: dict[str | None, list[int]] = defaultdict(list)
        for at, node in enumerate(blueprint.terms.variables):
            for name in set(node.names()):
                self._variables_reading[data.names.get(name)].append(at)
        self._terms_with: dict[int, list[int]] = defaultdict(list)
        for term, coding in enumerate(blueprint.codings):
            for at, _ in coding:
                self._terms_with[at].append(term)
        self._starts = [0, *accumulate(blueprint.widths(blueprint.codings))]

    @cached_property
    def _matrix(self) -> SharedMatrix:
        return SharedMatrix(self.values.matrix())

    def altered(self, data: AlteredRows) -> PredictorValues:
        blueprint, changed = self.values.blueprint, self._variables_reading[data.altered]
        terms = replace(blueprint.terms, variables=tuple(blueprint.terms.variables[at] for at in changed))
        part = replace(blueprint, terms=terms, shapes=[blueprint.shapes[at] for at in changed]).evaluate_afresh(data)
        arrays = list(self.values.arrays)
        for at, array in zip(changed, part.arrays, strict=True):
            arrays[at] = array
        values = replace(part, blueprint=blueprint, arrays=arrays)
        values.quick_matrix = partial(self._patched, replace(values), changed)
        return values

    def _patched(self, values: PredictorValues, changed: list[int]) -> PatchedMatrix:
        """The design matrix of `values`, which differ from these in the variables that have `changed`."""
        terms = sorted({term for at in changed for term in self._terms_with[at]})
        columns = [at for term in terms for at in range(self._starts[term], self._starts[term + 1])]
        patch = values.matrix(codings=[values.blueprint.codings[term] for term in terms])
        return PatchedMatrix(self._matrix, columns, patch)
