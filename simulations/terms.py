"""The tests of whole terms, on a factor that has no effect."""

from functools import partial

import numpy as np

import tidycv as tc
from simulations.runner import Findings, Rejects, Study
from simulations.truths import KINDS


def useless_factor(name: str, rng: np.random.Generator) -> Findings:
    kind = KINDS[name]
    data = kind.data(rng, 50)
    small, large = kind.fitter("y ~ x", data), kind.fitter("y ~ x + g", data)
    tables = {"`anova`": tc.anova(small, large)}
    if name in ("lm", "glm_nb"):  # the other families have one test behind all three verbs, as lm has
        tables |= {"`drop1`": tc.drop1(large, "g"), "`add1`": tc.add1(small, "g")}
    return {label: Rejects(table["p_value"][-1]) for label, table in tables.items()}


def useless_model(rng: np.random.Generator) -> Findings:
    data = KINDS["lm"].data(rng, 20).with_columns(w=rng.uniform(0.2, 5, 20))
    data = data.with_columns(y=data["x"] + rng.normal(size=20) / data["w"].sqrt())
    model = tc.lm("y ~ z + g + offset(x)", data, weights="w")
    return {"`glance`": Rejects(tc.glance(model)["p_value"].item())}


STUDIES = [
    *(Study(f"`{name}`, 50 rows", partial(useless_factor, name)) for name in KINDS if name not in ("rlm", "multinom")),
    Study("`lm` with weights and an offset, 20 rows", useless_model),
]
