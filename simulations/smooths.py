"""The intervals of `gam`. They are Bayesian, so each run checks them at a point drawn afresh, or else at a peak."""

from functools import partial

import numpy as np
from scipy import special

import tidycv as tc
from simulations.runner import Covers, Findings, Rejects, Study
from tidycv.models.inference.wald import critical_value

ROWS = 200
PEAK = 0.25
# For each family: its link, the mean at a linear predictor, and a draw of the response.
FAMILIES = {
    "gaussian": ("identity", np.positive, lambda rng, mean: rng.normal(mean)),
    "binomial": ("logit", special.expit, lambda rng, mean: rng.binomial(1, mean)),
    "poisson": ("log", np.exp, lambda rng, mean: rng.poisson(mean)),
    "Gamma": ("log", np.exp, lambda rng, mean: rng.gamma(4, mean / 4)),
}


def wave(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * x)


def trial(family: str, method: str, rng: np.random.Generator) -> Findings:
    link, mean_at, draw = FAMILIES[family]
    x = rng.random(ROWS)
    z = x + rng.normal(size=ROWS)  # it has no effect of its own
    data = {"x": x, "z": z, "y": draw(rng, mean_at(wave(x)))}
    model = tc.gam("y ~ s(x) + z", data, family=family, link=link, method=method)
    points = np.array([rng.random(), PEAK])
    new = {"x": points, "z": points}
    bands = tc.add_predictions(new, model, interval="confidence")["pred_lower", "pred_upper"].rows()
    (effect,), (error,) = model.smooth_curves()[0].at(points[None, :1])
    reach = critical_value(0.95, model.df_test) * error
    found: Findings = {
        "confidence, anywhere": Covers(*bands[0], mean_at(wave(points[0]))),
        "confidence, at a peak": Covers(*bands[1], mean_at(wave(PEAK))),
        "band of `plot_smooths`": Covers(effect - reach, effect + reach, wave(points[0]) - wave(x).mean()),
        "`tidy`": Rejects(tc.tidy(model)["p_value"][1]),
    }
    if family == "gaussian":
        bounds = tc.add_predictions(new, model, interval="prediction")["pred_lower", "pred_upper"].row(0)
        found["prediction"] = Covers(*bounds, draw(rng, wave(points[0])))
    return found


FITS = [("gaussian", "GCV.Cp"), ("binomial", "GCV.Cp"), *((family, "REML") for family in FAMILIES)]
STUDIES = [Study(f"`gam`, {family}, {method}", partial(trial, family, method)) for family, method in FITS]
