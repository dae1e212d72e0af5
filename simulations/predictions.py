"""The intervals of `add_predictions`, which are also the bands of `plot_fit`, at x = 1."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

import tidycv as tc
from simulations.runner import Covers, Findings, Study
from simulations.truths import KINDS, SLOPE

NEW = {"x": [1.0], "z": [0.0], "g": ["b"], "w": [0.25]}
MEANS = {
    "binomial": special.expit(SLOPE),
    "poisson": np.exp(1 + SLOPE),
    "Gamma": np.exp(SLOPE),
    "glm_nb": np.exp(1 + SLOPE),
    "rlm": SLOPE,
}


def _covers(model: Any, **truths: float) -> Findings:
    """For each kind of interval, whether it holds its truth."""
    tables = {interval: tc.add_predictions(NEW, model, interval=interval) for interval in truths}
    return {
        name: Covers(table["pred_lower"][0], table["pred_upper"][0], truths[name]) for name, table in tables.items()
    }


def mean(name: str, rng: np.random.Generator) -> Findings:
    kind = KINDS[name]
    return _covers(kind.fitter("y ~ x + z", kind.data(rng, 50)), confidence=MEANS[name])


def weighted(rng: np.random.Generator) -> Findings:
    x, w = rng.normal(size=20), rng.uniform(0.2, 5, 20)
    model = tc.lm("y ~ x", {"x": x, "w": w, "y": rng.normal(SLOPE * x, w**-0.5)}, weights="w")
    return _covers(model, confidence=SLOPE, prediction=rng.normal(SLOPE, NEW["w"][0] ** -0.5))


def behind_a_recipe(rng: np.random.Generator) -> Findings:
    steps = tc.recipe("y ~ x + z + g").step_dummy().step_normalize()
    model = tc.workflow(steps, tc.lm)("y ~ .", KINDS["lm"].data(rng, 20))
    return _covers(model, confidence=SLOPE, prediction=rng.normal(SLOPE))


def on_the_log_scale(rng: np.random.Generator) -> Findings:
    x = rng.normal(size=20)
    model = tc.original_scale(tc.lm)("log(y) ~ x", {"x": x, "y": rng.lognormal(SLOPE * x)})
    return _covers(model, prediction=rng.lognormal(SLOPE))


STUDIES = [
    Study("`lm` with weights, 20 rows", weighted),
    Study("`lm` in a workflow, 20 rows", behind_a_recipe),
    Study("`original_scale`, 20 rows", on_the_log_scale),
    *(Study(f"`{name}`, 50 rows", partial(mean, name)) for name in MEANS),
]
