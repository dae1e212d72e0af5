"""The links of a GLM, as R defines them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from tidycv.core.arrays import Array

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Link:
    """A link `eta = forward(mu)`, its inverse, the slope of that inverse, and its class in statsmodels.

    `hazards` gives `slope / mu` and `slope / (1 - mu)`, which stay exact where a probability rounds to 0 or 1.
    """

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    statsmodels: str = ""
    hazards: Callable[[Array], tuple[Array, Array]] | None = None


def _inside(probability: Array) -> Array:
    return np.clip(probability, _EPSILON, 1 - _EPSILON)


def _exp(eta: Array) -> Array:
    return np.maximum(np.exp(eta), 1e-300)


def logistic(eta: Array) -> Array:
    """Several times faster than SciPy's `expit`."""
    with np.errstate(over="ignore"):
        odds = np.exp(-eta)
    odds += 1
    return 1 / odds


def _probit_hazards(eta: Array) -> tuple[Array, Array]:
    scale, root = np.sqrt(2 / np.pi), eta / np.sqrt(2)
    return scale / special.erfcx(-root), scale / special.erfcx(root)


def _cloglog_hazards(eta: Array) -> tuple[Array, Array]:
    rate = np.exp(np.minimum(eta, 700))
    return 1 / special.exprel(rate), rate


def _cauchit_hazards(eta: Array) -> tuple[Array, Array]:
    return 1 / ((1 + eta**2) * np.arctan2(1, -eta)), 1 / ((1 + eta**2) * np.arctan2(1, eta))


LINKS = {
    "identity": Link(np.positive, np.positive, np.ones_like, "Identity"),
    "log": Link(np.log, _exp, _exp, "Log"),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2, "InversePower"),
    "1/mu^2": Link(lambda mu: mu**-2, lambda eta: eta**-0.5, lambda eta: -0.5 * eta**-1.5, "InverseSquared"),
    "sqrt": Link(np.sqrt, np.square, lambda eta: 2 * eta, "Sqrt"),
    "logit": Link(
        special.logit,
        lambda eta: _inside(logistic(eta)),
        lambda eta: np.maximum(logistic(eta) * logistic(-eta), _EPSILON),
        "Logit",
    ),
    "probit": Link(
        special.ndtri,
        lambda eta: _inside(special.ndtr(eta)),
        lambda eta: np.maximum(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), _EPSILON),
        "Probit",
        _probit_hazards,
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _inside(-np.expm1(-np.exp(eta))),
        lambda eta: np.maximum(np.exp(eta - np.exp(eta)), _EPSILON),
        "CLogLog",
        _cloglog_hazards,
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _inside(np.arctan2(1, -eta) / np.pi),
        lambda eta: 1 / (np.pi * (1 + eta**2)),
        "Cauchy",
        _cauchit_hazards,
    ),
}
