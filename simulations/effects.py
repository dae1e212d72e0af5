"""The intervals of `partial_dependence` at x = 1, and the errors and tests of `marginal_effects`.

The truth is the mean over the rows that were drawn, since the errors take those rows as given.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import tidycv as tc
from simulations.runner import Error, Findings, Rejects, Study
from simulations.truths import KINDS, SLOPE, last_covers

# The mean response, or the probability of the last class, at a linear predictor.
MEANS: dict[str, Callable[[Any], Any]] = {
    "lm": np.positive,
    "binomial": special.expit,
    "poisson": lambda eta: np.exp(1 + eta),
    "Gamma": np.exp,
    "glm_nb": lambda eta: np.exp(1 + eta),
    "rlm": np.positive,
    "multinom": lambda eta: np.exp(eta) / (2 + np.exp(eta)),
}


def effects(name: str, fitter: Callable[..., Any], rng: np.random.Generator) -> Findings:
    data, mean = KINDS[name].data(rng, 200), MEANS[name]
    model, x = fitter("y ~ x * z + g", data), data["x"].to_numpy()
    true_slope = np.mean(mean(SLOPE * (x + 1e-5)) - mean(SLOPE * (x - 1e-5))) / 2e-5
    table = tc.marginal_effects(model, data, ["x", "g"])
    slopes = table.filter(term="x")
    return {
        "dependence": last_covers(tc.partial_dependence(model, data, "x", grid=[1.0]), mean(SLOPE)),
        "slope": Error(slopes["estimate"][-1] - true_slope, slopes["std_error"][-1]),
        "contrast": Rejects(table["p_value"][-1]),
    }


NORMALIZED = tc.workflow(tc.recipe("y ~ x + z + g").step_normalize(), KINDS["poisson"].fitter)
STUDIES = [
    *(Study(f"`{name}`, 200 rows", partial(effects, name, KINDS[name].fitter)) for name in MEANS),
    Study("`poisson` in a workflow, 200 rows", partial(effects, "poisson", NORMALIZED)),
]
