"""Check the numbers that steer a selection."""

from numbers import Real
from typing import Any

from tidycv.core.checks import KindError, SpecError, brief


def bounded_number(name: str, value: Any, most: float, rule: str) -> float:
    """`value` as a float from 0 to `most`. `rule` tells the user what is allowed."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise KindError(f"{name} must be one number, not {brief(value)}; use {rule}")
    if not 0 <= float(value) <= most:
        raise SpecError(f"{name}={value} is not allowed; use {rule}")
    return float(value)
