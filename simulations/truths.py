"""Data from models whose coefficients are known, and the findings that many studies share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

import tidycv as tc
from simulations.runner import Covers, Findings

SLOPE = 0.5


class Kind(NamedTuple):
    """A fitter, and how to draw a response that suits it from a linear predictor."""

    fitter: Callable[..., Any]
    draw: Callable[[np.random.Generator, np.ndarray], np.ndarray]

    def data(self, rng: np.random.Generator, n: int) -> pl.DataFrame:
        """`y` depends on `x` by `SLOPE`. It depends on neither `z` nor the three levels of `g`."""
        x, z = rng.normal(size=(2, n))
        return pl.DataFrame({"x": x, "z": z, "g": np.resize(["a", "b", "c"], n), "y": self.draw(rng, SLOPE * x)})


def _overdispersed(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    """Counts whose variance is three times their mean."""
    return rng.poisson(rng.gamma(np.exp(1 + eta) / 2, 2))


def _three_classes(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    """The last class has the log odds `eta` against the first."""
    utilities = np.outer(eta, [0, 0, 1]) + rng.gumbel(size=(len(eta), 3))
    return np.array(["u", "v", "w"])[utilities.argmax(axis=1)]


KINDS = {
    "lm": Kind(tc.lm, lambda rng, eta: rng.normal(eta)),
    "binomial": Kind(partial(tc.glm, family="binomial"), lambda rng, eta: rng.binomial(1, special.expit(eta))),
    "poisson": Kind(partial(tc.glm, family="poisson"), lambda rng, eta: rng.poisson(np.exp(1 + eta))),
    "quasipoisson": Kind(partial(tc.glm, family="quasipoisson"), _overdispersed),
    "Gamma": Kind(partial(tc.glm, family="Gamma", link="log"), lambda rng, eta: rng.gamma(3, np.exp(eta) / 3)),
    "inverse.gaussian": Kind(
        partial(tc.glm, family="inverse.gaussian", link="log"), lambda rng, eta: rng.wald(np.exp(eta), 8)
    ),
    "glm_nb": Kind(tc.glm_nb, lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2))),
    "rlm": Kind(tc.rlm, lambda rng, eta: eta + rng.standard_t(3, len(eta))),
    "multinom": Kind(tc.multinom, _three_classes),
}


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def bootstrapped(straps: pl.DataFrame, fitter: Callable[..., Any], formula: str, **args: Any) -> pl.DataFrame:
    return tc.boot_intervals(tc.tidy(tc.map_models(straps, fitter, formula, **args)))


def last_covers(table: pl.DataFrame, truth: float = SLOPE) -> Covers:
    """The interval in the last row of a table from `tidy` or `boot_intervals`."""
    return Covers(table["conf_low"][-1], table["conf_high"][-1], truth)


def slope_covers(model: Any, options: dict[str, dict[str, Any]]) -> Findings:
    """The interval of a model's last coefficient, under each named set of `tidy`'s options."""
    return {label: last_covers(tc.tidy(model, 0.95, **own)) for label, own in options.items()}
