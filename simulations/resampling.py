"""Bootstrap intervals, permutation tests, and the error of a permutation importance."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import tidycv as tc
from simulations.runner import Error, Findings, Rejects, Study
from simulations.truths import KINDS, SLOPE, bootstrapped, last_covers, seed_from


def _slope_interval(straps: pl.DataFrame) -> Findings:
    return {"`boot_intervals`": last_covers(bootstrapped(straps, tc.lm, "y ~ x"))}


def plain(n: int, draws: int, rng: np.random.Generator) -> Findings:
    return _slope_interval(tc.bootstrap(KINDS["lm"].data(rng, n), draws, seed=seed_from(rng)))


def grouped(count: int, rng: np.random.Generator) -> Findings:
    firm = np.repeat(np.arange(count), 5)
    x, noise = rng.normal(size=(2, count))[:, firm] + rng.normal(size=(2, len(firm)))
    data = {"firm": firm, "x": x, "y": SLOPE * x + noise}
    return _slope_interval(tc.bootstrap(data, 500, group="firm", seed=seed_from(rng)))


def skewed_mean(rng: np.random.Generator) -> Findings:
    straps = tc.bootstrap({"y": rng.lognormal(size=30)}, 200, seed=seed_from(rng))
    table = tc.boot_intervals(tc.map_resamples(straps, lambda data: data["y"].mean()))
    return {"`boot_intervals`": last_covers(table, np.exp(0.5))}


def permutation_test(rng: np.random.Generator) -> Findings:
    def size(data: pl.DataFrame) -> float:
        return abs(data["z"].dot(data["y"]))

    data = KINDS["poisson"].data(rng, 30)
    null = tc.map_resamples(tc.permute(data, 100, "y", seed=seed_from(rng)), size)["estimate"]
    return {"`permute`": Rejects((1 + (null >= size(data)).sum()) / (1 + len(null)))}


def importance(resample: Callable[..., pl.DataFrame], rng: np.random.Generator) -> Findings:
    data = KINDS["lm"].data(rng, 200)
    results = tc.map_models(resample(data), tc.lm, "y ~ x + z")
    table = tc.permutation_importance(results, tc.rmse, seed=seed_from(rng))
    found = {name: Error(estimate, error) for name, estimate, error in table.rows()}
    return {"a useful column": found["x"], "a useless column": found["z"]}


SCHEMES = {
    "5 folds": partial(tc.crossv_kfold, k=5, seed=1),
    "10 bootstraps": partial(tc.bootstrap, n=10, seed=1),
    "5 windows": partial(tc.rolling_origin, initial=100, assess=20, skip=19),
}

STUDIES = [
    *(Study(f"a slope, {n} rows", partial(plain, n, 500), runs=500) for n in (20, 200)),
    Study("a slope, 200 rows, only 25 draws", partial(plain, 200, 25), runs=500),
    *(Study(f"a slope, {count} groups", partial(grouped, count), runs=500) for count in (10, 50)),
    Study("a lognormal mean, 30 rows", skewed_mean, runs=500),
    Study("a correlation, 30 rows", permutation_test),
    *(Study(f"`permutation_importance`, {name}", partial(importance, own), runs=300) for name, own in SCHEMES.items()),
]
