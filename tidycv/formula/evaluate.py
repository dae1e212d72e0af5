"""Evaluate an R expression on some rows. Nothing here runs text as Python."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, SpecError, brief
from tidycv.core.frames import as_series, no_such_column
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.variables import Numbers, Variable, from_series
from tidycv.formula.functions import operators
from tidycv.formula.functions.bases import BASIS_FUNCTIONS
from tidycv.formula.functions.calls import Call, LearnedState, invoke
from tidycv.formula.functions.factors import FACTOR_FUNCTIONS
from tidycv.formula.functions.numeric import NUMERIC_FUNCTIONS
from tidycv.formula.functions.summaries import SUMMARY_FUNCTIONS
from tidycv.formula.functions.times import as_date, as_in_training, is_time, on_one_clock, with_time_kind
from tidycv.formula.hints import unknown_function
from tidycv.formula.syntax.parser import Node
from tidycv.formula.values import Value, Vector, constants, from_python, matrix_of

FUNCTIONS = NUMERIC_FUNCTIONS | SUMMARY_FUNCTIONS | FACTOR_FUNCTIONS | BASIS_FUNCTIONS | {"as.Date": as_date}
_CONSTANTS = {"T": True, "F": False, "True": True, "False": False, "pi": math.pi, "np.pi": math.pi}

Context = Mapping[str, Any]


@dataclass
class Evaluator:
    """Evaluates nodes on `data`. In training it fills `learned`; on new rows it only reads it."""

    data: Rows
    context: Context
    learned: LearnedState
    training: bool
    unseen: list[tuple[str, Factor]] = field(default_factory=list)

    def call(self, node: Node) -> Call:
        return Call(node, self.learned, self.training, self.unseen)

    def variable(self, node: Node) -> Variable:
        """Evaluate a node that must give one value for each row."""
        with np.errstate(all="ignore"):
            value = self._value(node)
        if isinstance(value, Vector) or not (value.codes if isinstance(value, Factor) else value.values).ndim:
            if node.calls("offset") and isinstance(value, Numbers):
                return Numbers(np.full(len(self.data), value.values))
            raise SpecError(f"{brief(node.text)} is constant, not a column of the data; a term must use a column")
        return value

    def constant(self, node: Node, argument: str) -> Any:
        """Evaluate an `argument` that must be the same for every row: one value, or a tuple of several."""
        items = constants(self._value(node), argument)
        return items[0] if len(items) == 1 else items

    def _value(self, node: Node) -> Value:
        if node.kind == "name":
            return self._lookup(node)
        if node.kind == "literal":
            return from_python(node.value)
        if node.kind in ("dot", "null"):
            raise SpecError(f"{node.text!r} cannot be used inside a call or as the response; name a column")
        is_call = node.kind == "call"
        if is_call and node.value not in FUNCTIONS and not callable(self.context.get(node.value)):
            raise unknown_function(node.value, FUNCTIONS)
        arguments = [None if is_call and arg.kind == "null" else self._value(arg) for arg in node.args]
        try:
            return self._apply(node, arguments)
        except SpecError as error:
            kind = InputError if self.learned.varying else SpecError  # with other training rows, it might work
            raise kind(f"in {brief(node.text)[1:-1]}: {error}") from None

    def _apply(self, node: Node, arguments: list[Any]) -> Value:
        call = self.call(node)
        if node.kind == "group":
            return arguments[0]
        if node.kind == "unary":
            return operators.unary(call, node.value, arguments[0])
        if node.kind == "chain":
            value = arguments[0]
            for operator, right in zip(node.labels, arguments[1:], strict=True):
                value = operators.binary(call, operator, value, right)
            return value
        if callable(self.context.get(node.value)):
            return _call_user(self.context[node.value], call, arguments, len(self.data))
        arguments = list(on_one_clock(arguments))
        return with_time_kind(invoke(FUNCTIONS[node.value], call, arguments), node.value, arguments)

    def _lookup(self, node: Node) -> Value:
        name = node.value
        # A name keeps its training meaning, even if new rows bring a column of that name.
        is_column = self.call(node).learn(lambda: name in self.data.names, varies=False)
        if is_column and name in self.data.names:
            return self._column(node)
        if not is_column and name in self.context:
            return from_python(self.context[name], name)
        if not is_column and name in _CONSTANTS:
            return from_python(_CONSTANTS[name])
        raise no_such_column(name, [*self.data.frame.columns, *self.context], "the formula's name")

    def _column(self, node: Node) -> Value:
        value = self.data[node.value]
        if not is_time(value):
            return value
        kind, zone = self.learned.state.setdefault(f"clock of {node.text}", (value.kind, value.zone))
        return as_in_training(value, kind, zone, node.text)


def _to_python(value: Value | None, rows: slice) -> Any:
    if isinstance(value, Factor) and value.codes.ndim:
        return np.array([*value.levels, None], dtype=object)[value.codes[rows]]
    if isinstance(value, Numbers) and value.values.ndim:
        return value.values.T[rows].copy()
    if value is None:
        return None
    items = constants(value, "an argument")
    return np.array(items) if isinstance(value, Vector) else items[0]


def _call_user(function: Callable[..., Any], call: Call, arguments: list[Value | None], n: int) -> Value:
    """Call a function from `context` with NumPy arrays.

    It cannot remember the training rows, so it must work row by row. In training, we check that by calling it again
    on parts of the rows.
    """

    def run(rows: slice) -> Any:
        given = [_to_python(value, rows) for value in arguments]
        named = {label: value for label, value in zip(call.node.labels, given, strict=True) if label}
        return function(*(value for label, value in zip(call.node.labels, given, strict=True) if not label), **named)

    def read(result: Any) -> Variable:
        if np.ndim(result) == 2:
            return matrix_of(np.array(result, dtype=float).T)
        return from_series(result if isinstance(result, pl.Series) else as_series(result, call.node.text))

    def agrees_on(whole: Variable, rows: slice) -> bool:
        return _agree(_to_python(whole, rows), _to_python(read(run(rows)), slice(None)))

    result = run(slice(None))
    if not any(np.ndim(getattr(value, "values", getattr(value, "codes", 0))) for value in arguments):
        return from_python(result, call.node.value)
    call.learn(lambda: None)  # this marks the call as varying, so that no sweep shares it between resamples
    parts = _trial_parts(arguments, n) if call.training else ()
    whole = read(result) if np.ndim(result) and len(result) == n else None
    if whole is None or not all(agrees_on(whole, rows) for rows in parts):
        raise SpecError(
            f"context[{call.node.value!r}] must give one value per row, from that row alone, or predictions would "
            "depend on each other; write what is learned from many rows in the formula, as scale(x), ns(x, df = 3) "
            "or an argument such as median(x)"
        )
    return whole


def _trial_parts(arguments: list[Value | None], n: int) -> list[slice]:
    """The second half of the rows, and some rows alone: the first, and those where an argument is least or greatest.

    A half can have the same median as the whole. An extreme row is far from any such summary, and alone it is its own.
    """
    rows = {0}
    for value in arguments:
        if isinstance(value, Factor | Numbers):
            columns = np.atleast_2d(value.codes if isinstance(value, Factor) else value.values)
            is_known = np.isfinite(columns)
            rows.update(np.where(is_known, columns, np.inf).argmin(axis=1).tolist())
            rows.update(np.where(is_known, columns, -np.inf).argmax(axis=1).tolist())
    return [*(slice(row, row + 1) for row in sorted(rows)), slice(n // 2, n)]


def _agree(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    if object in (first.dtype, second.dtype):
        return all(a == b or (a is None and b != b) for a, b in zip(first, second, strict=True))
    return bool(np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True))
