"""Metrics for numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import quantiles
from tidycv.core.checks import SpecError, brief
from tidycv.core.deviance import unit_deviance
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.metrics.direct import scored_for
from tidycv.metrics.metric import Domain, Metric, documented

Weight = pl.Expr | None


def total(values: pl.Expr, weight: Weight) -> pl.Expr:
    return (values if weight is None else values * weight).sum()


def average(values: pl.Expr, weight: Weight) -> pl.Expr:
    return values.mean() if weight is None else total(values, weight) / weight.sum()


def _varies(values: pl.Expr, weight: Weight) -> pl.Expr:
    """Whether values differ by more than rounding. A constant's sum of squares about its mean need not be 0."""
    counted = values if weight is None else values.filter(weight > 0)
    return counted.max() - counted.min() > 1e-14 * counted.abs().max()


def _mse(truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
    return average((truth - pred) ** 2, weight)


def _rsquare(truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
    unexplained = _mse(truth, pred, weight) / _mse(truth, average(truth, weight), weight)
    return pl.when(_varies(truth, weight)).then(1 - unexplained)


def _rsquare_cor(truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
    a, b = truth - average(truth, weight), pred - average(pred, weight)
    squared = total(a * b, weight) ** 2 / (total(a**2, weight) * total(b**2, weight))
    return pl.when(_varies(truth, weight) & _varies(pred, weight)).then(squared)


def deviance_tweedie(power: float) -> Metric:
    """The mean Tweedie deviance of a given `power`: 0 is `mse`, 1 is Poisson, 2 is Gamma. Lower is better.

    >>> tc.deviance_tweedie(1.5)
    <Metric deviance_tweedie_1.5, to minimize>
    """
    if not math.isfinite(power) or 0 < power < 1:
        raise SpecError(f"power={power} has no Tweedie distribution; use 0 or less, or 1 or more")
    return _deviance(f"deviance_tweedie_{power:g}", float(power))


def _deviance(name: str, power: float) -> Metric:
    if power == 0:
        return Metric(name, _mse)
    if power >= 2:
        domain = Domain("positive truths and predictions", lambda y, mu: (y <= 0) | (mu <= 0))
    elif power >= 1:
        domain = Domain("positive predictions and truths of at least 0", lambda y, mu: (y < 0) | (mu <= 0))
    else:
        domain = Domain("positive predictions", lambda y, mu: mu <= 0)

    def mean_deviance(y: pl.Expr, mu: pl.Expr, weight: Weight = None) -> pl.Expr:
        return average(unit_deviance(y, mu, power, pl.Expr.log), weight)

    return Metric(name, mean_deviance, domain=domain)


mse = documented(Metric("mse", _mse), "The mean squared error.", 0.4167)
rmse = documented(
    Metric("rmse", lambda y, p, weight=None: _mse(y, p, weight).sqrt()), "The root mean squared error.", 0.6455
)
mae = documented(
    Metric("mae", lambda y, p, weight=None: average((y - p).abs(), weight)), "The mean absolute error.", 0.5
)
mape = documented(
    Metric(
        "mape",
        lambda y, p, weight=None: average(((y - p) / y).abs(), weight),
        domain=Domain("truths that are non-zero", lambda y, p: y == 0),
    ),
    "The mean absolute error relative to the truth, as a fraction.",
    0.25,
)
rsae = documented(
    Metric(
        "rsae",
        lambda y, p, weight=None: total((y - p).abs(), weight) / total(y.abs(), weight),
        domain=Domain("truths that are non-zero", lambda y, p: (y == 0).all()),
    ),
    "The sum of absolute errors over the sum of absolute truths.",
    0.2143,
)
rsquare = documented(
    Metric("rsquare", _rsquare, "maximize"), "1 - SSE/SST, at most 1; null for a constant truth.", 0.7321
)
rsquare_cor = documented(
    Metric("rsquare_cor", _rsquare_cor, "maximize"),
    "The squared correlation of truth and prediction, as caret's Rsquared; null if either is constant.",
    1.0,
)
rsquare_cor.compares_rows = True
deviance_gamma = documented(_deviance("deviance_gamma", 2), "The mean Gamma deviance.", 0.0785)
deviance_poisson = documented(_deviance("deviance_poisson", 1), "The mean Poisson deviance.", 0.1635)


def qae(
    model: Any, data: DataLike, probs: float | Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)
) -> dict[float, float]:
    """Quantiles of the absolute error at the probabilities `probs`, as modelr's `qae`.

    >>> data = {"y": [1, 2, 6]}
    >>> round(tc.qae(tc.lm("y ~ 1", data), data, [0.5])[0.5], 6)
    2.0
    """
    wanted = [float(prob) for prob in np.atleast_1d(probs)]
    if not all(0 <= prob <= 1 for prob in wanted):
        raise SpecError(f"probs={brief(probs)} must lie between 0 and 1")
    errors = abs(scored_for("qae", model, Rows.of(data)).residuals())
    errors = errors[~np.isnan(errors)]
    return dict(zip(wanted, quantiles(errors, wanted).tolist(), strict=True))
