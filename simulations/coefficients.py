"""The intervals that `tidy` gives from a model's own likelihood."""

import numpy as np

import tidycv as tc
from simulations.runner import Covers, Findings, Study


def linear(rng: np.random.Generator) -> Findings:
    x, noise = rng.normal(size=(2, 20))
    table = tc.tidy(tc.lm("y ~ x", {"x": x, "y": x + noise}), 0.95)
    return {"Wald": Covers(*table["conf_low", "conf_high"].row(-1), 1)}


STUDIES = [Study("`lm`, 20 rows", linear)]
