"""The `std_err` of a score and the test of `compare_models`, under each scheme.

`y = a + c + noise`, so `y ~ a` and `y ~ c` are equally good. There are 365 rows, one a day or in 73 groups of 5.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy.signal import lfilter

import tidycv as tc
from simulations.runner import Error, Findings, Rejects, Study

ROWS = 365
Scheme = Callable[[pl.DataFrame], pl.DataFrame]


def independent(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(3, ROWS))


def in_groups(rng: np.random.Generator) -> np.ndarray:
    """Rows of one group have a correlation of 0.64."""
    return 0.8 * np.repeat(rng.normal(size=(3, ROWS // 5)), 5, axis=1) + 0.6 * independent(rng)


def persistent(rng: np.random.Generator) -> np.ndarray:
    """Neighbouring days have a correlation of 0.85."""
    return lfilter([(1 - 0.85**2) ** 0.5], [1, -0.85], rng.normal(size=(3, ROWS + 100)))[:, 100:]


def trial(draw: Callable[[np.random.Generator], np.ndarray], scheme: Scheme, rng: np.random.Generator) -> Findings:
    a, c, noise = draw(rng)
    data = pl.DataFrame({"a": a, "c": c, "y": a + c + noise, "group": np.arange(ROWS) // 5})
    results = tc.map_models(scheme(data), tc.lm, ["y ~ a", "y ~ c"])
    return {
        "`std_err`": Error(*tc.collect_metrics(results, tc.rmse)["mean", "std_err"].row(0)),
        "`compare_models`": Rejects(tc.compare_models(results, tc.rmse)["p_value"][1]),
    }


SCHEMES = {
    "10 folds": (independent, partial(tc.crossv_kfold, k=10, seed=1)),
    "5 folds, 10 repeats": (independent, partial(tc.crossv_kfold, repeats=10, seed=1)),
    "leave-one-out": (independent, tc.crossv_loo),
    "50 Monte Carlo splits": (independent, partial(tc.crossv_mc, n=50, seed=1)),
    "50 bootstraps": (independent, partial(tc.bootstrap, n=50, seed=1)),
    "10 folds of groups": (in_groups, partial(tc.crossv_kfold, k=10, group="group", seed=1)),
    "leave one group out": (in_groups, partial(tc.crossv_loo, group="group")),
    "50 bootstraps of groups": (in_groups, partial(tc.bootstrap, n=50, group="group", seed=1)),
    "5 disjoint windows": (independent, partial(tc.rolling_origin, initial=200, assess=33, skip=32)),
    "152 overlapping windows of 14": (independent, partial(tc.rolling_origin, initial=200, assess=14)),
    "12 overlapping windows of 14": (independent, partial(tc.rolling_origin, initial=340, assess=14)),
    "165 single steps": (independent, partial(tc.rolling_origin, initial=200)),
    "165 single steps, autocorrelated": (persistent, partial(tc.rolling_origin, initial=200)),
    "152 windows of 14, autocorrelated": (persistent, partial(tc.rolling_origin, initial=200, assess=14)),
    "30 single steps, autocorrelated": (persistent, partial(tc.rolling_origin, initial=335)),
}

STUDIES = [Study(name, partial(trial, *pair)) for name, pair in SCHEMES.items()]
