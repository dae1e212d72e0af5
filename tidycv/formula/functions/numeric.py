"""The numeric functions that a formula may call. Parameters carry R's names, with `_` for R's dot."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, whole_number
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


def _summary(call: Call, statistic: Callable[[Array], float], *arguments: Value) -> Numbers:
    """A statistic of the training rows where the input is present, so `na.rm` changes nothing."""

    def learn() -> float:
        parts = [constant_numbers(x, "x") if isinstance(x, Vector) else numbers(x).ravel() for x in arguments]
        present = np.concatenate([part[~np.isnan(part)] for part in parts])
        return float(statistic(present)) if len(present) else math.nan

    return Numbers(np.array(call.learn(learn)))


def _average(values: Array) -> float:
    # R sums in long double, which decides comparisons such as x > mean(x) when x ties with its mean.
    return float(values.mean(dtype=np.longdouble))


def _spread(values: Array, centre: float) -> float:
    return math.sqrt(((values - centre) ** 2).sum() / (len(values) - 1)) if len(values) > 1 else math.nan


def _mean(call: Call, x: Value, trim: Value = ZERO, na_rm: Value = NO) -> Value:
    share = constant(trim, "trim")

    def trimmed(values: Array) -> float:
        cut = min(int(len(values) * min(share, 0.5)), (len(values) - 1) // 2)
        return _average(np.sort(values)[cut:-cut] if cut > 0 else values)

    return _summary(call, trimmed if share > 0 else _average, x)


def _median(call: Call, x: Value, na_rm: Value = NO) -> Value:
    return _summary(call, np.median, x)


def _sd(call: Call, x: Value, na_rm: Value = NO) -> Value:
    return _summary(call, lambda values: _spread(values, _average(values)), x)


def _extreme(statistic: Callable[[Array], float]) -> Function:
    def apply(call: Call, x: Value, *others: Value, na_rm: Value = NO) -> Value:
        return _summary(call, statistic, x, *others)

    return apply


def _scale(call: Call, x: Value, center: Value = YES, scale: Value = YES) -> Value:
    values, shift, divisor = per_row(x), constant(center, "center"), constant(scale, "scale")

    def learn() -> tuple[float, float]:
        present = values[~np.isnan(values)]
        middle = _average(present) if is_logical(center) and shift and len(present) else shift
        return middle, (_spread(present, middle) if divisor else 1) if is_logical(scale) else divisor

    middle, width = call.learn(learn)
    if width == 0:
        raise InputError(f"{call.node.text} divides by zero, because its input is constant; drop the term")
    return call.elementwise(lambda column: (column - middle) / width, x)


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
_MATHS |= {"sin": np.sin, "cos": np.cos, "tan": np.tan, "floor": np.floor}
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
    "mean": _mean,
    "median": _median,
    "sd": _sd,
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "scale": _scale,
    "c": _concatenate,
    "cbind": _cbind,
}
