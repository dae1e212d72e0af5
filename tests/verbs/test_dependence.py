import datetime as dt
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, r_data, sample_data
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import tidycv as tc

DATA = sample_data(90)


@cases("effects")
def test_dependence_matches_marginaleffects(case):
    data = r_data(case["data"])
    model = getattr(tc, case["fun"])(case["formula"], data, **case["args"])
    curve = tc.partial_dependence(model, data, case["variable"], grid=case["grid"])
    assert_close(curve["estimate"], case["curve"]["estimate"], 1e-6)
    assert_close(curve["std_error"], case["curve"]["std_error"], 1e-4)


@pytest.mark.parametrize("n", [90, 5000])  # few rows are predicted for several values at a time
def test_each_group_is_averaged_over_its_own_rows(n):
    data = sample_data(n).with_columns(pl.when(pl.col("w") > 0.7).then("ill"))
    model = tc.glm("count ~ ns(x, 3) * z + g", data, family="poisson")
    table = tc.partial_dependence(model, data, "x", grid=[8, 2], by="ill")
    assert table["x", "ill"].rows() == [(x, ill) for ill in (False, True, None) for x in (8, 2)]
    for x, ill, estimate, *_ in table.rows():
        assert estimate == pytest.approx(
            model.predict(data.filter(pl.col("ill").eq_missing(ill)).with_columns(x=x)).mean()
        )


def test_one_row_has_the_interval_of_its_prediction():
    model = tc.lm("y ~ x * g", DATA)
    wanted = tc.add_predictions(DATA[0].with_columns(x=3), model, interval="confidence", level=0.8)
    found = tc.partial_dependence(model, DATA[0], "x", grid=[3], level=0.8)
    assert_close(found["conf_low", "conf_high"].row(0), wanted["pred_lower", "pred_upper"].row(0))


def test_the_default_grid_suits_the_column():
    data = DATA.with_columns(day=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(90)), lot=pl.int_range(90) % 60)
    model = tc.lm("y ~ x + g + day + factor(lot)", data)
    grids = {name: tc.partial_dependence(model, data, name)[name].to_list() for name in ("x", "g", "day", "lot")}
    assert_close(grids["x"], np.linspace(data["x"].min(), data["x"].max(), 50))
    assert (grids["g"], grids["lot"], grids["day"][-1]) == (["a", "b", "c"], list(range(60)), dt.date(2020, 3, 30))


def test_classifiers_give_probabilities_or_else_the_shares_of_their_choices():
    model = tc.estimator(LogisticRegression())("g ~ x + y", DATA)
    table = tc.partial_dependence(model, DATA, "x", grid=[2.0])
    assert table["class"].to_list() == ["a", "b", "c"] and table["std_error"].null_count() == 3
    assert_close(table["estimate"], model.predict(DATA.with_columns(x=2.0), "prob").mean().row(0))
    model = tc.estimator(RidgeClassifier())("ill ~ x + z", DATA)
    share = model.predict(DATA.with_columns(x=2.0)).mean()
    assert tc.partial_dependence(model, DATA, "x", grid=[2.0])["estimate"].item() == pytest.approx(share)


def test_a_recipe_is_differentiated_through():
    steps = tc.recipe("y ~ x + z + g").step_log("x").step_dummy().step_normalize()
    for fitter in (tc.lm, tc.rlm):
        behind, bare = tc.workflow(steps, fitter)("y ~ .", DATA), fitter("y ~ log(x) + z + g", DATA)
        assert_frame_equal(tc.partial_dependence(behind, DATA, "x"), tc.partial_dependence(bare, DATA, "x"))


class Capped:
    """A user's model that passes on all the attributes of a fit, but not its predictions."""

    def __init__(self, fit):
        self.fit = fit

    def predict(self, data):
        return self.fit.predict(data).clip(upper_bound=26)

    def __getattr__(self, name):
        return getattr(self.fit, name)


@pytest.mark.parametrize(
    "model",
    [Capped(tc.lm("y ~ x + z", DATA)), Capped(tc.rlm("y ~ x + z", DATA)), tc.original_scale(tc.lm)("log(y) ~ x", DATA)],
)
def test_changed_predictions_do_not_get_the_errors_of_the_inner_fit(model):
    found = tc.partial_dependence(model, DATA, "x", grid=[8.0])
    assert found.row(0) == (8.0, pytest.approx(model.predict(DATA.with_columns(x=8.0)).mean()), None, None, None)


@pytest.mark.filterwarnings("ignore:.*is NaN for some rows")
def test_every_point_averages_the_same_rows():
    gappy = DATA.with_columns(pl.when(pl.int_range(90) >= 5).then("z"))
    model = tc.lm("y ~ z + sqrt(x - w / 4)", gappy)
    with pytest.warns(UserWarning, match="5 of 90 rows are left out"), pytest.warns(UserWarning, match="x = 0.3"):
        curve = tc.partial_dependence(model, gappy, "x", grid=[0.3, 2.0])
    assert curve.row(0) == (0.3, None, None, None, None)
    assert_close(curve.row(1), tc.partial_dependence(model, DATA[5:], "x", grid=[2.0]).row(0))


def test_chosen_terms_are_announced():
    with pytest.warns(UserWarning, match="a search chose"):
        tc.partial_dependence(tc.stepwise(tc.lm)("y ~ x + w", DATA), DATA, "x")


def test_memory_does_not_grow_with_the_grid():
    data = sample_data(10_000)
    model, peaks = tc.lm("y ~ x + z", data), []
    for size in (5, 100):
        tracemalloc.start()
        tc.partial_dependence(model, data, "x", grid=np.linspace(1, 9, size))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("x", {"grid": 20}, "seq_range"),
        ("x", {"grid": []}, "at least one"),
        ("x", {"grid": ["a"]}, "has the type Float64"),
        ("g", {"grid": ["d"]}, "unseen in training"),
        ("g", {"by": "g"}, "take it out of by"),
        ("x", {"grid": [0, 1]}, "change the grid"),
        ("xx", {}, "xx"),
    ],
)
def test_bad_arguments_are_refused(variable, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.partial_dependence(tc.lm("y ~ log(x) + g", DATA), DATA, variable, **options)
