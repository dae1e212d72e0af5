import numpy as np
import pytest
from helpers import assert_close, cases, fitter_of, quiet, r_data

import tidycv as tc


@pytest.fixture
def model(case):
    return fitter_of(case)(case["formula"], r_data(case["data"]), **case["args"])


@cases("inference")
def test_tables_are_rs(case, model):
    table = tc.tidy(model, 0.9).drop_nulls("estimate")
    assert table["term"].to_list() == case["term"]
    for name, tolerance in (("estimate", 1e-6), ("std_error", 1e-6), ("p_value", 1e-4), ("conf_low", 1e-6)):
        if case[name]:
            np.testing.assert_allclose(table[name], case[name], rtol=tolerance)
    measures = tc.glance(model)[list(case["glance"])].to_numpy()[0]
    np.testing.assert_allclose(measures, np.array([*case["glance"].values()], float), rtol=1e-7)
    np.testing.assert_allclose(tc.anova(model)["p_value"].drop_nulls(), case["anova"], rtol=1e-4)


@cases("inference")
def test_predictions_and_influence_are_rs(case, model):
    with quiet():
        interval = "prediction" if case["upper"] else None
        new = tc.add_predictions(r_data(case["data"])[[0, 8, 19]], model, se=True, interval=interval, level=0.8)
    assert_close(new["pred"], case["pred"], 1e-6)
    assert_close(new["pred_se"], case["pred_se"], 1e-6)
    if interval:
        assert_close(new["pred_upper"].replace(np.inf, None), case["upper"], 1e-6)  # JSON has no infinity
    rows = tc.augment(model).drop_nulls("hat").head(3)
    for name, want in case["influence"].items():
        assert_close(rows[name], want, 1e-5)


@cases("inference")
def test_the_statsmodels_object_agrees(case, model):
    with quiet():
        results = model.statsmodels
    assert type(results).__module__.startswith("statsmodels")
    if "I(hp^9)" in case["term"]:  # these columns defeat statsmodels, so it fits a basis
        assert results.params.index[0] == "basis1"
        assert_close([results.rsquared, results.scale**0.5], [case["glance"]["r_squared"], case["glance"]["sigma"]])
        return
    assert list(results.params.index) == case["term"]
    np.testing.assert_allclose(results.params, case["estimate"], rtol=1e-6)
    np.testing.assert_allclose(results.bse, case["std_error"], rtol=1e-6)
    np.testing.assert_allclose(results.pvalues, case["p_value"], rtol=1e-4)
    if case["args"].get("family") in ("binomial", "poisson"):
        assert results.aic == pytest.approx(case["glance"]["aic"])
    assert results.df_resid == case["glance"]["df_residual"]


@cases("anova")
def test_anova_is_rs(case):
    table = tc.anova(tc.fit_with(r_data(case["data"]), fitter_of(case), case["formulas"], **case["args"]))
    for name in ("df", "statistic", "p_value"):
        assert_close(table[name], case[name], 1e-6)
