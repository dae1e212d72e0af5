"""`gam` on the models that tests/fixtures/record_smooths.R generates."""

import numpy as np
import polars as pl
from helpers import assert_close, recorded
from scipy import special, stats

import tidycv as tc


def generated(seed, n, family, strength):
    """The rows that `smooth_data` draws in R."""
    rng = tc.Rng(seed)
    x, z, v, r, w = (
        rng.runif(n),
        rng.rnorm(n),
        np.exp(rng.rnorm(n)),
        np.round(20 * rng.runif(n)),
        0.5 + 2 * rng.runif(n),
    )
    g, u = np.array(list("abc"))[(3 * rng.runif(n)).astype(int)], rng.runif(n)
    signal = strength * (np.sin(2 * np.pi * x) * (1 + (g == "b") / 2) + np.tanh(z) * x + np.sqrt(r) / 4 - 1)
    if family == "gaussian":
        y = 10 + signal + special.ndtri(u)
    elif family.endswith("poisson"):
        y = stats.poisson.ppf(u, np.exp(1.5 + signal / 2))
    elif family.endswith("binomial"):
        y = 1.0 * (u < special.expit(signal))
    else:
        y = stats.gamma.ppf(u, 8) / 8 * np.exp(1 + signal / 4)
    hits = stats.binom.ppf(u, 6, special.expit(signal / 2))
    return pl.DataFrame({"x": x, "z": z, "v": v, "r": r, "w": w, "g": g, "y": y, "hits": hits})


def fit(case):
    data = generated(case["seed"], case["n"], case["args"]["family"], case["strength"])
    return tc.gam(case["formula"], data, **case["args"])


def new_rows(case):
    """Some lie outside the range of the training rows."""
    return generated(case["seed"] + 1, 6, case["args"]["family"], case["strength"]).with_columns(
        x=1.2 * pl.col("x") - 0.1
    )


def gain_over_mgcv(model, case):
    """How much lower our criterion is, in units of log-likelihood."""
    measures = model.glance()
    if "reml" in measures:
        return case["score"] - measures["reml"]
    if "ubre" in measures:
        return (case["score"] - measures["ubre"]) * case["n"] / 2
    return np.log(case["score"] / measures["gcv"]) * case["n"] / 2


def assert_as_in_mgcv(model, case):
    np.testing.assert_allclose(model.smooths()["edf"], case["edf"], atol=0.01)
    found, table = tc.add_predictions(new_rows(case), model, type="link", se=True), tc.tidy(model)
    np.testing.assert_allclose((found["pred"] - np.array(case["link"])) / found["pred_se"], 0, atol=0.01)
    np.testing.assert_allclose(found["pred_se"], case["link_se"], rtol=0.01)
    np.testing.assert_allclose((table["estimate"] - np.array(case["estimate"])) / table["std_error"], 0, atol=0.01)
    np.testing.assert_allclose(table["std_error"], case["std_error"], rtol=0.01)
    np.testing.assert_allclose(table["p_value"], case["p_value"], atol=0.002)
    assert_close([model.deviance], [case["deviance"]], 1e-4)
    if case["aic"] is not None:
        np.testing.assert_allclose(model.glance()["aic"], case["aic"], atol=0.02)


def test_each_fit_is_that_of_mgcv_but_for_a_few_with_a_better_criterion():
    every, better = recorded("smooths"), 0
    for case in every:
        model = fit(case)
        gain = gain_over_mgcv(model, case)
        if gain > 1e-3:
            better += 1
            continue
        print(case["formula"], case["args"], case["seed"])  # to name the case that fails
        assert_as_in_mgcv(model, case)
        # Where terms share a line, REML differs by a constant.
        assert gain > -1e-3 or ("s(z) + te(x, z" in case["formula"] and "reml" in model.glance())
    assert better < 0.1 * len(every)
