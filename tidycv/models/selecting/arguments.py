"""Check the numbers that steer a selection."""

from numbers import Real
from typing import Any

import numpy as np

from tidycv.core.checks import KindError, SpecError, brief


def bounded_number(name: str, value: Any, most: float, rule: str) -> float:
    """`value` as a float from 0 to `most`. `rule` tells the user what is allowed."""
    if isinstance(value, bool) or not isinstance(value, Real):
        hint = f"; to try many, pass grid={{{name!r}: [...]}} to map_models or fit_with" if np.ndim(value) else ""
        raise KindError(f"{name} must be one number, not {brief(value)}{hint}")
    if not 0 <= float(value) <= most:
        raise SpecError(f"{name}={value} is not allowed; use {rule}")
    return float(value)
