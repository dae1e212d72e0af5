"""The functions of a formula that learn a statistic from the training rows, and reuse it on new rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, is_constant, quantiles
from tidycv.core.checks import InputError, SpecError
from tidycv.core.running.notices import importing
from tidycv.core.variables import Numbers
from tidycv.formula.functions.calls import Call
from tidycv.formula.functions.numeric import NO, YES, ZERO, Function
from tidycv.formula.values import Value, Vector, constant, constant_numbers, from_python, is_logical, numbers, per_row

_QUARTILES = Vector((0, 0.25, 0.5, 0.75, 1))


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
    if len(values) < 2:
        return math.nan
    if is_constant(min(values.min(), centre), max(values.max(), centre)):
        return 0.0
    return math.sqrt(((values - centre) ** 2).sum() / (len(values) - 1))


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
        raise InputError(
            f"{call.node.text} divides by zero, because its input is constant; drop the term, or let a recipe's "
            "step_zv drop it"
        )
    return call.elementwise(lambda column: (column - middle) / width, x)


def _center(call: Call, x: Value) -> Value:
    with importing():
        from formulaic.transforms import center

    def learn() -> float:
        state: dict[str, Any] = {}
        center(call.present(per_row(x)), _state=state)
        return float(state["center"])

    return call.elementwise(lambda values: center(values, _state={"center": call.learn(learn)}), x)


def _quantile(call: Call, x: Value, probs: Value = _QUARTILES, na_rm: Value = NO, names: Value = YES) -> Value:
    shares = constant_numbers(probs, "probs")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise SpecError("probs must lie between 0 and 1")
    found = call.learn(lambda: quantiles(call.present(per_row(x)), shares).tolist())
    return from_python(found[0] if len(found) == 1 else found)


SUMMARY_FUNCTIONS: dict[str, Function] = {
    "mean": _mean,
    "median": _median,
    "sd": _sd,
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "quantile": _quantile,
    "scale": _scale,
    "center": _center,
}
