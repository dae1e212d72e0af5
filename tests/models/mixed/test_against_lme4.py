"""Generated models, hard ones too. Where the two differ, ours has the better likelihood, or warns."""

import warnings

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, recorded

import tidycv as tc

FITTED_BY_R = [case for case in recorded("mixed") if "log_lik" in case]


@pytest.mark.parametrize("case", FITTED_BY_R, ids=lambda case: f"{case['formula'][16:]}, {case['trouble']}")
def test_a_fit_is_lme4s_or_better(case):
    data, is_linear = pl.DataFrame(case["data"], strict=False), "family" not in case["args"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = (tc.lmer if is_linear else tc.glmer)(case["formula"], data, **case["args"])
    assert [str(warning.message) for warning in caught] == list(model.notes)
    gain = model.glance()["log_lik"] - case["log_lik"]
    if any("separation" in note for note in model.notes):
        return
    assert gain > -1e-4
    if gain > 1e-4 or case["warned"]:
        return
    assert model.glance()["aic"] == pytest.approx(case["aic"], abs=1e-3)
    assert_close(model.fitted[:10], case["fitted"], 5e-3)
    if model.notes or case["singular"] or gain > 1e-5:
        return
    table, effects = tc.tidy(model), model.ranef().filter(group="a")[: len(case["effects"])]
    assert np.abs((table["estimate"].to_numpy() - case["estimate"]) / case["std_error"]).max() < 1e-3
    assert np.abs((effects["estimate"].to_numpy() - case["effects"]) / case["effect_errors"]).max() < 5e-3
    assert_close(table["std_error"], case["std_error"], 1e-4 if is_linear else 2e-2)  # glmer's Hessian is rough
    assert_close(effects["std_error"], case["effect_errors"], 1e-3)
    assert_close(model.var_corr()["vcov"].sort(), case["vcov"], 2e-3)
    assert_close(model.predict(data[:10], "response"), case["fitted"], 1e-4)
    if is_linear:
        assert_close(table["df"], case["df"], 1e-3)
        assert_close(tc.augment(model)["hat"][:10], case["hat"], 1e-4)
