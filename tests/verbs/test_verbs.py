import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, r_data, recorded, sample_data

import tidycv as tc

DATA = sample_data()


def test_a_glm_interval_is_built_on_the_link_scale():
    model = tc.glm("count ~ z", DATA, family="poisson")
    link = tc.add_predictions(DATA, model, "eta", type="link", se=True)
    assert_close(
        tc.add_predictions(DATA, model, interval="confidence")["pred_lower"],
        (link["eta"] - 1.959963985 * link["eta_se"]).exp(),
    )
    falling = tc.add_predictions(DATA, tc.glm("y ~ x", DATA, family="Gamma"), interval="confidence")
    assert falling.select(pl.col("pred").is_between("pred_lower", "pred_upper").all()).item()


def test_residuals_are_on_the_response_scale():
    model = tc.glm("ill ~ z", DATA, family="binomial")
    assert_close(tc.add_residuals(DATA, model)["resid"], DATA["ill"] - model.predict(DATA))
    assert tc.add_predictions(DATA, model, type="prob").columns[-2:] == ["pred_FALSE", "pred_TRUE"]


def test_gather_and_spread_take_names_or_results():
    fits = tc.fit_with(DATA, tc.lm, {"line": "y ~ x", "flat": "y ~ 1"})
    wide = tc.spread_residuals(DATA, fits)
    long = tc.gather_residuals(DATA, line=fits["model"][0], flat=fits["model"][1])
    assert long["model"].to_list() == ["line"] * 60 + ["flat"] * 60
    assert_close(long["resid"], [*wide["line"], *wide["flat"]])
    assert_close(tc.spread_predictions(DATA, fits)["flat"], tc.gather_predictions(DATA, fits)["pred"][60:])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + g",
        "y ~ poly(x, 2) + g",
        "y ~ z + I(2 * z)",
        "y ~ x * g + offset(z)",
        "y ~ I(x + 2000) + I((x + 2000)^2)",
    ],
)
@pytest.mark.parametrize("args", [{}, {"weights": "count"}, {"family": "Gamma", "link": "log"}])
@pytest.mark.parametrize(
    "scheme", [lambda d: tc.bootstrap(d[:14], 12, seed=1), lambda d: tc.crossv_kfold(d, 3, seed=1)]
)
def test_a_stacked_table_is_that_of_each_fit(formula, args, scheme):
    fitter = tc.glm if "family" in args else tc.lm
    with quiet():
        results = tc.map_models(
            scheme(DATA.with_columns(DATA["x"].clone().scatter(2, None))), fitter, formula, include_train=True, **args
        )
        rows = results.filter(pl.col("error").is_null(), set="valid")
        for verb in (lambda model: tc.tidy(model, 0.9), tc.glance):
            stacked, each = verb(results), pl.concat([verb(fitter(formula, train, **args)) for train in rows["train"]])
            assert stacked.columns == ["candidate", "id", *each.columns]
            for name in each.columns:
                if name == "term":
                    assert stacked[name].equals(each[name])
                else:
                    # An interaction can be aliased in so few rows, which blanks the terms that take in its effect.
                    shown = stacked[name].is_not_null() | ("*" not in formula)
                    assert shown.mean() > 0.5
                    assert_close(stacked[name].filter(shown), each[name].filter(shown), 1e-6)


def test_augment_keeps_rows_aligned():
    data = DATA.with_columns(DATA["y"].clone().scatter(3, None))
    table = tc.augment(tc.lm("y ~ x", data))
    assert table.select(pl.col("fitted", "resid", "hat").null_count()).row(0) == (0, 1, 1)
    assert tc.augment(tc.lm("y ~ x", data), {"x": [1]}).columns == ["x", "fitted"]
    by_group = tc.augment(tc.fit_with(DATA, tc.knn, "y ~ x", by="g", grid={"k": [1]}))
    assert by_group.columns == ["candidate", "id", "k", *DATA.columns, "fitted", "resid"]
    assert by_group["resid"].abs().max() == 0


def test_anova_refuses_or_warns_where_the_test_means_nothing():
    line = tc.lm("y ~ x", DATA)
    for other, message in (
        (tc.lm("y ~ x + z", DATA[1:]), "different rows"),
        (tc.lm("log(y) ~ x + z", DATA), "different responses"),
    ):
        with pytest.raises(ValueError, match=message):
            tc.anova(line, other)
    with pytest.warns(UserWarning, match="not nested"):
        tc.anova(line, tc.lm("y ~ x + g", DATA.with_columns(x="z")))


def test_seq_range_is_modelrs():
    x = r_data("mtcars")["disp"].extend_constant(None, 1)
    calls = [
        {"n": 4, "trim": 0.1},
        {"by": 150, "expand": 0.2},
        {"n": 5, "pretty": True},
        {"by": 150, "pretty": True},
        {"n": 12, "pretty": True},
    ]
    for args, want in zip(calls, recorded("others")[0]["seq_range"], strict=True):
        assert_close(tc.seq_range(x, **args), want)
    assert tc.seq_range([dt.date(2020, 1, 1), dt.date(2020, 1, 5)], 3)[1] == dt.date(2020, 1, 3)


def test_a_grid_holds_the_other_predictors_at_values_that_can_be_predicted():
    data = DATA.with_columns(dose=np.resize([1, 2], 60))
    model = tc.lm("y ~ x + log(w) + factor(dose) + ill + g", data)
    grid = tc.data_grid(data, "g", x=tc.seq_range(data["x"], 2), model=model)
    assert grid.columns == ["g", "x", "w", "dose", "ill"]
    assert (grid.height, grid["w"][0]) == (6, data["w"].median())
    assert model.predict(grid).null_count() == 0
    assert tc.typical(["b", "a", None, None]) == ["a", "b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: tc.add_predictions(DATA, tc.knn("y ~ x", DATA), se=True), "lm or glm"),
        (
            lambda model: tc.add_predictions(DATA, tc.glm("y ~ x", DATA, family="Gamma"), interval="prediction"),
            "confidence",
        ),
        (lambda model: tc.add_predictions(DATA, model, interval="confidence", level=95), "level=95"),
        (lambda model: tc.add_predictions(DATA, model, type="class"), "classifier"),
        (lambda model: tc.add_predictions(DATA.drop("x"), model), "'x' is not a column"),
        (lambda model: tc.spread_predictions(DATA, model), "name each model"),
        (lambda model: tc.spread_predictions(DATA, x=model), "already a column"),
        (lambda model: tc.tidy(tc.knn("y ~ x", DATA)), "lm or glm"),
        (lambda model: tc.seq_range(DATA["x"]), "one of n and by"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(tc.lm("y ~ x", DATA))


def test_an_empty_name_is_kept():
    data = pl.DataFrame({"g": ["", "a", "b"] * 5, "": range(15)})
    assert tc.data_grid(data, "").columns == [""]
    assert tc.multinom("factor(g) ~ 1", data.drop("")).predict(data, type="prob").columns == ["", "a", "b"]
