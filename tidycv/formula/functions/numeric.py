"""The numeric functions that a formula may call. Parameters carry R's names, with `_` for R's dot."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, whole_number
from tidycv.core.levels import Factor
from tidycv.core.text import collation_key, label_of
from tidycv.core.variables import Numbers, missing
from tidycv.formula.functions.calls import Call
from tidycv.formula.values import (
    Value,
    Vector,
    as_written,
    constant,
    constant_numbers,
    constants,
    factor_of,
    from_python,
    is_logical,
    logical,
    matrix_of,
    numbers,
    per_row,
)

YES, NO, ZERO = from_python(True), from_python(False), from_python(0)

Function = Callable[..., Value]

_LONGEST = 1_000_000


def _identity(call: Call, x: Value) -> Value:
    return x


def _elementwise(function: Callable[..., Array]) -> Function:
    def apply(call: Call, x: Value) -> Value:
        if isinstance(x, Vector):
            return Vector(tuple(function(constant_numbers(x, "x")).tolist()))
        return call.elementwise(function, x)

    return apply


def _log(call: Call, x: Value, base: Value | None = None) -> Value:
    if base is None:
        return _elementwise(np.log)(call, x)
    radix = constant(base, "base")
    exact = {2.0: np.log2, 10.0: np.log10}
    return _elementwise(exact.get(radix, lambda values: np.log(values) / np.log(radix)))(call, x)


def _round(call: Call, x: Value, digits: Value = ZERO) -> Value:
    unit = 10.0 ** whole_number("digits", np.clip(constant(digits, "digits"), -300, 300), -300)

    def nearest(values: Array) -> Array:
        # R takes the nearer of the two candidates as doubles, so that round(0.15, 1) is 0.1.
        size = np.abs(values)
        steps = np.floor(size * unit)
        down, up = steps / unit, np.ceil(size * unit) / unit
        goes_down = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
        return np.where(steps < 1e15, np.copysign(np.where(goes_down, down, up), values), values)

    return call.elementwise(nearest, as_written(x))


def _parallel(strict: Callable[..., Array], lenient: Callable[..., Array]) -> Function:
    def apply(call: Call, x: Value, *others: Value, na_rm: Value = NO) -> Value:
        pair = lenient if constant(na_rm, "na.rm") else strict
        return call.elementwise(lambda *arrays: reduce(pair, arrays), x, *others)

    return apply


def _ifelse(call: Call, test: Value, yes: Value, no: Value) -> Value:
    condition = numbers(test)
    if condition.ndim == 2:
        raise SpecError("the test must be one column, not a matrix")
    if isinstance(yes, Factor) or isinstance(no, Factor):
        first, second = factor_of(yes), factor_of(no)
        levels = sorted({*first.levels, *second.levels}, key=collation_key)
        codes = np.where(condition != 0, first.recode(levels).codes, second.recode(levels).codes)
        return Factor(np.where(np.isnan(condition), -1, codes), tuple(levels), "text").compact()
    chosen = call.elementwise(lambda c, a, b: np.where(np.isnan(c), np.nan, np.where(c != 0, a, b)), test, yes, no)
    return Numbers(chosen.values, "logical" if is_logical(yes) and is_logical(no) else "number", chosen.suffixes)


def _is_na(call: Call, x: Value) -> Value:
    return logical(missing(x) if isinstance(x, Factor) else np.isnan(per_row(x)))


def sequence(start: float, stop: float, step: float | None = None) -> Vector:
    """The numbers from `start` to at most `stop`, with R's allowance for rounding."""
    step = math.copysign(1, stop - start) if step is None else step
    if not step or not 0 <= (steps := (stop - start) / step) <= _LONGEST:
        raise SpecError(f"the range from {start:g} to {stop:g} by {step:g} is empty or too long")
    items = start + np.arange(math.floor(steps + 1e-10) + 1) * step
    return Vector(tuple((np.minimum if step > 0 else np.maximum)(items, stop).tolist()))


def _seq(
    call: Call, from_: Value, to: Value | None = None, by: Value | None = None, length_out: Value | None = None
) -> Value:
    start = constant(from_, "from")
    stop, step = None if to is None else constant(to, "to"), None if by is None else constant(by, "by")
    if length_out is None:
        return sequence(1, start) if stop is None else sequence(start, stop, step)
    count = whole_number("length.out", constant(length_out, "length.out"))
    if count > _LONGEST or (stop is not None and step is not None):
        raise SpecError(f"length.out must be at most {_LONGEST:,}, and cannot go with both to and by")
    items = start + np.arange(count) * (step or 1) if stop is None else np.linspace(start, stop, count)
    return Vector(tuple(items.tolist()))


def _logit(share: Array) -> Array:
    return np.log(share / (1 - share))


def _concatenate(call: Call, *parts: Value) -> Value:
    items = [item for part in parts for item in constants(part, "each part of c()")]
    if any(isinstance(item, str) for item in items):
        items = [label_of(item) if item == item else item for item in items]
    return from_python(items[0]) if len(items) == 1 else Vector(tuple(items))


def _cbind(call: Call, *parts: Value) -> Value:
    arrays = [numbers(part) for part in parts]
    if max((array.ndim for array in arrays), default=0) != 1 or len(parts) != len(call.node.args):
        raise SpecError("cbind needs plain columns, as in cbind(successes, failures)")
    labels = zip(call.node.labels, call.node.args, strict=True)
    names = [label or (node.value if node.kind == "name" else "") for label, node in labels]
    return matrix_of(np.array(np.broadcast_arrays(*arrays)), names if any(names) else None)


_MATHS = {"log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_MATHS |= {"sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "floor": np.floor, "sign": np.sign}
_SHARED: dict[str, Function] = {"log": _log} | {name: _elementwise(function) for name, function in _MATHS.items()}

NUMERIC_FUNCTIONS: dict[str, Function] = {
    **_SHARED,
    **{f"np.{name}": function for name, function in _SHARED.items()},
    "ceiling": _elementwise(np.ceil),
    "np.ceil": _elementwise(np.ceil),
    "I": _identity,
    "offset": _identity,
    "round": _round,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "ifelse": _ifelse,
    "is.na": _is_na,
    "qlogis": _elementwise(_logit),
    "seq": _seq,
    "c": _concatenate,
    "cbind": _cbind,
}
