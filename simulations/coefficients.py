"""The intervals that `tidy` gives from a model's own likelihood."""

from functools import partial

import numpy as np

from simulations.runner import Findings, Study
from simulations.truths import KINDS, slope_covers

WALD = {"Wald": {}}
BOTH = WALD | {"profile": {"conf_method": "profile"}}


def right_model(name: str, n: int, rng: np.random.Generator) -> Findings:
    kind = KINDS[name]
    has_profile = name not in ("lm", "rlm", "multinom")
    return slope_covers(kind.fitter("y ~ z + x", kind.data(rng, n)), BOTH if has_profile else WALD)


def overdispersed(rng: np.random.Generator) -> Findings:
    model = KINDS["poisson"].fitter("y ~ z + x", KINDS["quasipoisson"].data(rng, 200))
    return slope_covers(model, WALD | {"HC3": {"vcov": "HC3"}})


STUDIES = [
    *(Study(f"`{name}`, 50 rows", partial(right_model, name, 50)) for name in KINDS),
    Study("`poisson` on overdispersed counts, 200 rows", overdispersed),
]
