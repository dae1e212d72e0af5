"""The Tweedie deviance, for models and for metrics."""

from collections.abc import Callable
from typing import Any

import numpy as np


def unit_deviance(y: Any, mu: Any, power: float, log: Callable[[Any], Any] = np.log) -> Any:
    """Each row's deviance when the variance is `mu ** power`: 0 is normal, 1 Poisson, 2 Gamma, 3 inverse Gaussian.

    `y` and `mu` are arrays, or polars expressions with `log=pl.Expr.log`.
    """
    if power == 0:
        return (y - mu) ** 2
    if power == 1:
        return 2 * (y * log(y.clip(1e-300) / mu) - y + mu)
    if power == 2:
        return 2 * ((y - mu) / mu - log(y / mu))
    if power == 3:  # the general form below would lose digits when y is near mu
        return ((y - mu) / mu) ** 2 / y
    a, b = 1 - power, 2 - power
    return 2 * (y.clip(0) ** b / (a * b) - y * mu**a / a + mu**b / b)
