"""Generated models against sandwich, car and R's own drop1, add1, confint and residuals."""

import polars as pl
import pytest
from helpers import assert_close, cases, fitter_of

import tidycv as tc

pytestmark = cases("reports")


@pytest.fixture
def data(case):
    return pl.DataFrame(case["data"], strict=False)


@pytest.fixture
def model(case, data):
    return fitter_of(case)(case["formula"], data, **case["args"])


def test_sandwich_errors_are_rs(case, data, model):
    for kind, want in case["robust"].items():
        assert_close(tc.tidy(model, vcov=kind)["std_error"].drop_nulls(), want, 2e-5)
    assert_close(tc.tidy(model, cluster=data["firm"])["std_error"].drop_nulls(), case["clustered"], 2e-5)


def test_drop1_and_add1_are_rs(case, model):
    for table, want in ((tc.drop1(model), case["dropped"]), (tc.add1(model, case["scope"]), case["added"])):
        assert table["term"].to_list() == want["term"]
        for name in ("df", "deviance", "aic"):
            assert_close(table[name], want[name] or [None] * table.height, 1e-6)
        known = [value is not None for value in want["p_value"]]
        assert_close(table["p_value"].filter(known), pl.Series(want["p_value"], dtype=float).drop_nulls(), 1e-4)


def test_profile_intervals_are_rs(case, model):
    table = tc.tidy(model, 0.9, conf_method="profile")
    assert_close([*table["conf_low"], *table["conf_high"]], case["bounds"], 5e-4)  # R interpolates


def test_residuals_vif_and_the_f_test_are_rs(case, data, model):
    for kind, want in case["resid"].items():
        assert_close(tc.add_residuals(data, model, type=kind)["resid"].drop_nulls().head(5), want, 2e-5)
    if case["vif"]:
        assert_close(tc.vif(model)["vif"], case["vif"], 1e-5)
    if case["f_test"]:
        assert_close(tc.glance(model).select("statistic", "df_model").row(0), case["f_test"])
