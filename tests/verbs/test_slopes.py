import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, r_data, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

import tidycv as tc

DATA = sample_data(90)
NUMBERS = ["estimate", "std_error", "statistic", "p_value"]


@cases("effects")
def test_effects_match_marginaleffects(case):
    data, wanted = r_data(case["data"]), pl.DataFrame(case["slopes"]).sort("term", "contrast", maintain_order=True)
    model = getattr(tc, case["fun"])(case["formula"], data, **case["args"])
    found = tc.marginal_effects(model, data).sort("term", "contrast", maintain_order=True)
    assert found["term", "contrast"].equals(wanted["term", "contrast"])
    assert_close(found["estimate"], wanted["estimate"], 1e-4)
    assert_close(found["std_error"], wanted["std_error"], 1e-3)


@pytest.mark.parametrize("rows", [DATA, DATA[:1]])
def test_the_effects_of_a_linear_model_are_its_coefficients(rows):
    days = {"day": pl.date(2020, 1, 1) + pl.duration(days=(pl.col("w") * 20).cast(pl.Int64))}
    model = tc.lm("y ~ x + count + day + ill", DATA.with_columns(**days))
    found = tc.marginal_effects(model, rows.with_columns(**days))
    assert found["term"].to_list() == ["x", "count", "day", "ill"]
    assert_close(found[NUMBERS].to_numpy().ravel(), tc.tidy(model)[1:][NUMBERS].to_numpy().ravel(), 1e-6)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.1, 1.5), st.integers(-8, 8))
def test_a_skewed_column_in_any_units_gets_the_exact_slope(spread, power):
    data = DATA.with_columns(x=(spread * pl.col("z")).exp() * 10.0**power)
    model = tc.lm("y ~ log(x)", data)
    (effect,) = tc.marginal_effects(model, data).to_dicts()
    assert effect["contrast"] == "dY/dX"
    assert effect["estimate"] == pytest.approx(model.coef["log(x)"] * (1 / data["x"]).mean(), rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("fitter", "formula"), [(tc.estimator(DecisionTreeRegressor()), "y ~ x"), (tc.lm, "y ~ x + I(x > 50)")]
)
def test_steps_are_measured_across_one_standard_deviation(fitter, formula):
    data = pl.DataFrame({"x": np.arange(100), "y": 2.0 * np.arange(100) + (np.arange(100) > 50)})
    (effect,) = tc.marginal_effects(fitter(formula, data), data).to_dicts()
    assert (effect["contrast"], effect["estimate"]) == ("dY/dX over 1 sd", pytest.approx(2, rel=0.03))


def test_a_column_without_effect_has_a_slope_of_zero():
    assert tc.marginal_effects(tc.lm("y ~ x", DATA), DATA, "z").row(0) == ("z", "dY/dX", 0, 0, None, None)


def test_rows_without_a_value_are_announced_and_left_out():
    gappy = DATA.with_columns(pl.when(pl.int_range(90) >= 5).then("x"))
    model = tc.workflow(tc.recipe("y ~ x").step_impute_median(), tc.lm)("y ~ poly(x, 2)", gappy)
    with pytest.warns(UserWarning, match="5 of 90 rows"):
        found = tc.marginal_effects(model, gappy)
    assert_close(found[NUMBERS].row(0), tc.marginal_effects(model, DATA[5:])[NUMBERS].row(0))


def test_a_contrast_that_some_rows_cannot_have_is_null():
    data = DATA.filter(~((pl.col("g") == "c") & pl.col("ill")))
    with pytest.warns(UserWarning, match="aliased"), pytest.warns(UserWarning, match="effects of 'g' are null"):
        found = tc.marginal_effects(tc.lm("y ~ g * ill", data), data, "g")
    assert found["estimate"].is_null().to_list() == found["std_error"].is_null().to_list() == [False, True]


def test_there_must_be_something_to_compare():
    with pytest.raises(tc.InputError, match="no two levels"):
        tc.marginal_effects(tc.lm("y ~ g", DATA), DATA.filter(g="a"))
    with pytest.raises(tc.InputError, match="no predictor"):
        tc.marginal_effects(tc.lm("y ~ 1", DATA), DATA)


def test_an_effect_that_is_zero_by_construction_is_not_significant():
    data = sample_data(120)
    table = tc.marginal_effects(tc.gam("y ~ s(x, by = g, k = 5)", data), data, "g")
    assert table["estimate"].to_list() == [0, 0] and not (table["p_value"] < 0.5).any()
