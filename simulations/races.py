"""How often a race drops the candidate that is truly best, under the schemes of `scores`.

`y = 1.1 * a + c + d + e + 0.5 * f + noise`, and each candidate uses one column. So `y ~ a` is best, by so little that
365 rows can hardly tell it from three rivals, and `y ~ f` is a little worse still.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import tidycv as tc
from simulations.runner import Findings, Rejects, Study
from simulations.scores import ROWS, SCHEMES, Scheme


def trial(draw: Callable[[np.random.Generator], np.ndarray], scheme: Scheme, rng: np.random.Generator) -> Findings:
    a, c, d, e, f, noise = np.vstack([draw(rng), draw(rng)])
    columns = {"a": a, "c": c, "d": d, "e": e, "f": f, "group": np.arange(ROWS) // 5}
    data = pl.DataFrame(columns).with_columns(y=1.1 * a + c + d + e + 0.5 * f + noise)
    race = tc.race_models(scheme(data), tc.lm, [f"y ~ {name}" for name in "acdef"], metric=tc.rmse)
    has_finished = race["dropped_after"][0] is None
    return {"the best is dropped": Rejects(p_value=float(has_finished))}


RACED = [
    "10 folds",
    "10 folds of groups",
    "5 disjoint windows",
    "12 overlapping windows of 14",
    "5 folds, 10 repeats",
    "50 bootstraps",
    "152 windows of 14, autocorrelated",
    "165 single steps",
]
STUDIES = [Study(name, partial(trial, *SCHEMES[name]), runs=200) for name in RACED]
