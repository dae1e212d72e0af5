"""R's operators, in floating point, with R's handling of missing values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.core.levels import Factor
from tidycv.core.text import collation_key, label_of, respelt
from tidycv.core.variables import Numbers, missing
from tidycv.formula.functions.calls import Call
from tidycv.formula.functions.numeric import sequence
from tidycv.formula.functions.times import is_time, on_one_clock, read_beside, with_time_kind
from tidycv.formula.values import Value, Vector, as_written, constant, constants, factor_of, logical, numbers

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[..., Array]] = {
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def _plain(value: Value) -> Array:
    """The floats of a value that is compared or negated."""
    if (values := numbers(as_written(value))).ndim == 2:
        raise SpecError("a matrix cannot be compared or negated; use one column")
    return values


def unary(call: Call, sign: str, value: Value) -> Value:
    """Apply `!`, `-` or `+` to one value."""
    if sign == "!":
        return logical(_plain(value) == 0, np.isnan(_plain(value)))
    if isinstance(value, Vector):
        return binary(call, sign, Numbers(np.array(0.0)), value)
    return call.elementwise(np.negative if sign == "-" else np.positive, value)


def binary(call: Call, operator: str, left: Value, right: Value) -> Value:
    """Apply an operator to two values."""
    if not (is_time(left) or is_time(right)):
        return _apply(call, operator, left, right)
    if operator in _COMPARISONS or operator == "%in%":
        left, right = read_beside(left, right), read_beside(right, left)
    sides = on_one_clock((left, right))
    return with_time_kind(_apply(call, operator, *sides), operator, sides)


def _apply(call: Call, operator: str, left: Value, right: Value) -> Value:
    if operator in _ARITHMETIC:
        if isinstance(left, Vector) or isinstance(right, Vector):
            return _on_constants(_ARITHMETIC[operator], left, right)
        return call.elementwise(_ARITHMETIC[operator], left, right)
    if operator in _COMPARISONS:
        return _compare(call, operator, left, right)
    if operator == "%in%":
        return _is_in(left, constants(right, "the right side of %in%"))
    if operator == ":":
        return sequence(constant(left, "the start of a:b"), constant(right, "the end of a:b"))
    if operator in ("&&", "||"):
        raise SpecError(f"{operator} does not work row by row; use {operator[0]}")
    a, b = _plain(left), _plain(right)
    unknown = np.isnan(a) | np.isnan(b)
    # One known side can settle it: FALSE & NA is FALSE, and TRUE | NA is TRUE.
    settled = (a == 0) | (b == 0) if operator == "&" else (np.abs(a) > 0) | (np.abs(b) > 0)
    return logical(~settled if operator == "&" else settled, unknown & ~settled)


def _on_constants(function: Callable[..., Array], left: Value, right: Value) -> Vector:
    sides = [constants(side, "what is combined with c() or a:b") for side in (left, right)]
    if any(isinstance(item, str) for side in sides for item in side) or len({*map(len, sides)} - {1}) > 1:
        raise SpecError("arithmetic on constants needs numbers, in lists of one length")
    return Vector(tuple(function(*(np.array(side, dtype=float) for side in sides)).tolist()))


def _is_in(value: Value, items: tuple[Any, ...]) -> Numbers:
    has_na = any(item != item for item in items)
    if isinstance(value, Factor) or any(isinstance(item, str) for item in items):
        factor = factor_of(value)
        listed = factor.recode([label_of(item) for item in items if item == item]).codes >= 0
        return logical(listed | (has_na & missing(factor)))
    values = _plain(value)
    return logical(np.isin(values, items) | (has_na & np.isnan(values)))


def _compare(call: Call, operator: str, left: Value, right: Value) -> Numbers:
    if isinstance(left, Factor) or isinstance(right, Factor):
        a, b = _comparable(call, operator, left, right), _comparable(call, operator, right, left, flipped=True)
    else:
        a, b = _plain(left), _plain(right)
    return logical(_COMPARISONS[operator](a, b), np.isnan(a) | np.isnan(b))


def _comparable(call: Call, operator: str, value: Value, other: Value, flipped: bool = False) -> Array:
    """One side of a comparison that involves text or levels, as ranks that can be compared with the other side's.

    Ordered and declared levels rank in their own order, and other text in R's sort order. `value` is the right side
    if `flipped`.
    """
    sides = [factor_of(side) for side in ((other, value) if flipped else (value, other))]
    ranked = [side for side in sides if side.codes.ndim and (side.kind == "ordered" or side.declared)]
    if operator in ("==", "!="):
        known = {*sides[0].levels, *map(respelt, sides[0].levels)}
        levels = (*sides[0].levels, *(level for level in sides[1].levels if level not in known))
    elif not (isinstance(value, Factor) and isinstance(other, Factor)) and not ranked and call.training:
        raise SpecError(f"{operator} would compare text with a number; read the column as numbers")
    elif not (ranked if call.training else call.node.text in call.learned.state):
        levels = tuple(sorted({*sides[0].levels, *sides[1].levels}, key=collation_key))
    else:
        return call.ranks(sides[flipped], ranked[0] if ranked else sides[flipped])
    own = sides[flipped].recode(levels)
    return np.where(missing(own), np.nan, own.codes)
