"""Robust and clustered intervals, on data where the usual ones fail."""

from functools import partial

import numpy as np
import polars as pl

import tidycv as tc
from simulations.runner import Findings, Study
from simulations.truths import KINDS, SLOPE, slope_covers

CLUSTERED = {"clustered": {"cluster": "firm"}}


def unequal_variances(n: int, rng: np.random.Generator) -> Findings:
    x, noise = rng.normal(size=(2, n))
    model = tc.lm("y ~ x", {"x": x, "y": SLOPE * x + np.abs(x) * noise})
    return slope_covers(model, {"Wald": {}} | {kind: {"vcov": kind} for kind in ("HC0", "HC1", "HC2", "HC3")})


def _shared(rng: np.random.Generator, *ways: np.ndarray) -> np.ndarray:
    """A value for each row, with equal parts from the row itself and from its cluster in each way."""
    return rng.normal(size=len(ways[0])) + sum(rng.normal(size=codes.max() + 1)[codes] for codes in ways)


def one_way(name: str, count: int, rng: np.random.Generator) -> Findings:
    """A Poisson model's slope is the same within clusters and over them, so its truth is known too."""
    firm, kind = np.repeat(np.arange(count), 10), KINDS[name]
    x = _shared(rng, firm)
    y = kind.draw(rng, SLOPE * x + rng.normal(size=count)[firm] / 2)
    return slope_covers(kind.fitter("y ~ x", {"firm": firm, "x": x, "y": y}), CLUSTERED)


def _by_rows_and_by_means(firm: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> Findings:
    data = pl.DataFrame({"firm": firm, "x": x, "y": SLOPE * x + _shared(rng, firm)})
    means = data.group_by("firm", maintain_order=True).mean()
    by_means = slope_covers(tc.lm("y ~ x", means), {"Wald, on the clusters' means": {}})
    return slope_covers(tc.lm("y ~ x", data), CLUSTERED) | by_means


def one_large_cluster(rng: np.random.Generator) -> Findings:
    firm = np.repeat(np.arange(50), [490] + [10] * 49)
    return _by_rows_and_by_means(firm, _shared(rng, firm), rng)


def few_treated(treated: int, rng: np.random.Generator) -> Findings:
    firm = np.repeat(np.arange(50), 10)
    return _by_rows_and_by_means(firm, (firm < treated).astype(float), rng)


def two_ways(firms: int, years: int, rng: np.random.Generator) -> Findings:
    firm, year = np.divmod(np.arange(firms * years), years)
    x = _shared(rng, firm, year)
    model = tc.lm("y ~ x", {"firm": firm, "year": year, "x": x, "y": SLOPE * x + _shared(rng, firm, year)})
    return slope_covers(model, {"by firm alone": {"cluster": "firm"}, "two ways": {"cluster": ["firm", "year"]}})


STUDIES = [
    *(Study(f"unequal variances, {n} rows", partial(unequal_variances, n), runs=3000) for n in (30, 300)),
    *(Study(f"`lm`, {count} clusters", partial(one_way, "lm", count)) for count in (5, 15, 50)),
    Study("`lm`, 50 clusters, one with half the rows", one_large_cluster),
    *(Study(f"`poisson`, {count} clusters", partial(one_way, "poisson", count)) for count in (15, 200)),
    *(Study(f"`lm`, {count} of 50 clusters treated", partial(few_treated, count)) for count in (1, 2, 10)),
    *(Study(f"`lm`, {count} firms by {count} years", partial(two_ways, count, count)) for count in (8, 40)),
]
