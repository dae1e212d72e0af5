"""Inference on terms that the same rows chose. The response is noise, unless a study gives it a slope."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import tidycv as tc
from simulations.runner import Findings, Rejects, Study
from simulations.truths import bootstrapped, last_covers, seed_from


def _noise(rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(rng.normal(size=(100, 7)), schema=list("abcdefy"))


def _last_term(model: Any) -> Rejects:
    table = tc.tidy(model)
    return Rejects(table["p_value"][-1] if table.height > 1 else None)


def searched(fitter: Callable[..., Any], rng: np.random.Generator) -> Findings:
    data = _noise(rng)
    chosen = fitter("y ~ .", data[:50])
    terms = list(chosen.coef)[1:]
    refit = tc.lm(f"y ~ {' + '.join(['1', *terms])}", data[50:])
    return {"a chosen term": _last_term(chosen), "refitted to other rows": _last_term(refit)}


def tuned_degree(rng: np.random.Generator) -> Findings:
    folds = partial(tc.crossv_kfold, k=5, seed=1)
    fitter = tc.tuned(tc.lm, grid={"degree": [1, 2, 3, 4]}, resampler=folds, metric=tc.rmse)
    return {"the highest power": _last_term(fitter("y ~ poly(a, degree)", _noise(rng)))}


def bootstrapped_lasso(rng: np.random.Generator) -> Findings:
    """Here one slope is 0.5, which the penalty shrinks."""
    data = _noise(rng).with_columns(y=pl.col("y") + pl.col("f") / 2)
    straps = tc.bootstrap(data, 200, seed=seed_from(rng))
    table = bootstrapped(straps, tc.glmnet, "y ~ .", penalty=0.15)
    return {"`boot_intervals`, slope 0.5": last_covers(table, 0.5)}


STUDIES = [
    Study("`stepwise`, 6 columns", partial(searched, tc.stepwise(tc.lm))),
    Study("`regsubsets`, 1 of 6 columns", partial(searched, partial(tc.regsubsets, size=1))),
    Study("`tuned`, degrees 1 to 4", tuned_degree, runs=500),
    Study("`glmnet`, penalty 0.15", bootstrapped_lasso, runs=200),
]
