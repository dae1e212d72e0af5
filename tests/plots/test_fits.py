import datetime as dt

import numpy as np
import plotnine as p9
import polars as pl
import pytest
from drawing import drawn_text, lines_of
from helpers import assert_close, sample_data
from sklearn.linear_model import PoissonRegressor

import tidycv as tc

DATA = sample_data()


def test_users_can_map_the_datas_own_columns_and_levels_may_be_missing():
    data = DATA.with_columns(DATA["g"].clone().scatter(0, None))
    model = tc.lm("y ~ x + g", data)
    assert "True" in drawn_text(tc.plot_residuals(model, data, "g") + p9.facet_wrap("ill"))
    assert "count" in drawn_text(tc.plot_fit(model, data, "x") + p9.geom_point(p9.aes(color="count")))


def test_the_band_is_the_models_interval_at_typical_values():
    model = tc.lm("y ~ poly(x, 3) + z", DATA)
    band = tc.plot_fit(model, DATA, "x").draw().axes[0].collections[1].get_paths()[0].vertices
    want = tc.add_predictions({"x": band[:, 0], "z": DATA["z"].median()}, model, interval="confidence")
    assert_close(abs(band[:, 1] - want["pred"].to_numpy()), want["pred_upper"] - want["pred"])


def test_each_facet_and_each_colour_gets_its_own_line():
    model = tc.lm("y ~ x * g", DATA)
    facets = [lines[0] for lines in lines_of(tc.plot_fit(model, DATA, "x") + p9.facet_wrap("g") + p9.scale_y_log10())]
    (colours,) = lines_of(tc.plot_fit(model, DATA, "x", color="g"))
    for g, facet, colour in zip("abc", facets, colours, strict=True):
        assert_close(10 ** facet[:, 1], model.predict({"x": facet[:, 0], "g": g}))
        assert_close(colour[:, 1], model.predict({"x": colour[:, 0], "g": g}))


@pytest.mark.parametrize(("color", "count"), [("z", 3), ("g", 1)])
def test_numbers_get_three_lines_and_a_column_outside_the_model_one(color, count):
    assert len(lines_of(tc.plot_fit(tc.lm("y ~ x + z", DATA), DATA, "x", color=color))[0]) == count


class Plain:
    def __init__(self, formula, data):
        self.formula, self.predict = formula, tc.lm(formula, data).predict


@pytest.mark.parametrize(
    ("fit", "x", "label"),
    [
        (lambda d: tc.lm("log(y) ~ g + x", d), "g", "log(y)"),
        (lambda d: tc.lm("y ~ day", d), "day", "y"),
        (lambda d: tc.lm("y ~ time", d), "time", "y"),
        (lambda d: Plain("y ~ x + g", d), "x", "y"),
        (lambda d: tc.workflow(tc.recipe("y ~ x + z").step_pca(num_comp=1), tc.lm)("y ~ .", d), "x", "y"),
        (lambda d: tc.estimator(PoissonRegressor())("count ~ z", d, exposure="w"), "z", "count / w"),
        (lambda d: tc.lm("y ~ ill", d), "ill", "y"),
        (lambda d: tc.glm("ill ~ z", d, family="binomial"), "z", "probability that ill is TRUE"),
        (lambda d: tc.knn("ill ~ z + g", d), "z", "probability that ill is TRUE"),
        (lambda d: tc.original_scale(tc.lm)("log(y) ~ x", d), "x", "y"),
    ],
)
def test_fits_and_residuals_draw_for_every_kind_of_column_and_model(fit, x, label):
    data = DATA.with_columns(day=pl.Series([dt.date(2020, 1, 1) + dt.timedelta(days=i) for i in range(60)]))
    data = data.with_columns(time=(pl.col("x") * 8e12).cast(pl.Int64).cast(pl.Time))
    model = fit(data)
    assert label in drawn_text(tc.plot_fit(model, data, x))
    plot = tc.plot_residuals(model, data, x)
    assert_close(plot.data["_y"], tc.add_residuals(data, model)["resid"])
    assert "residual" in drawn_text(plot)


def test_thinning_keeps_the_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    x[:30], y[30:60] = np.linspace(6, 9, 30), np.linspace(-9, -6, 30)
    shown = tc.plot_residuals(tc.lm("y ~ 1", {"y": y}), {"x": x, "y": y}, "x").data
    assert len(shown) == 20_000
    assert set(range(60)) <= set(shown["_row"])


@pytest.mark.parametrize(
    ("fit", "label"),
    [
        (lambda d: tc.glm("count ~ z + offset(log(w))", d, family="poisson"), "count / w"),
        (lambda d: tc.glm("count ~ z + offset(log_w)", d, family="poisson"), "count / exp(log_w)"),
        (lambda d: tc.estimator(PoissonRegressor())("count ~ z", d, exposure="w"), "count / w"),
        (
            lambda d: tc.workflow(tc.recipe("count ~ z + w").step_normalize("z"), tc.glm)(
                "count ~ z + offset(log(w))", d, family="poisson"
            ),
            "count / w",
        ),
    ],
)
def test_counts_with_an_exposure_are_drawn_as_rates(fit, label):
    data = DATA.with_columns(log_w=pl.col("w").log())
    plot = tc.plot_fit(model := fit(data), data, "z")
    ((line,),) = lines_of(plot)
    assert_close(plot.data["_y"], data["count"] / data["w"])
    assert_close(line[:, 1], model.predict({"z": line[:, 0], "w": 1.0, "log_w": 0.0}))
    assert plot.labels.y == label and "Held at" not in plot.labels.caption


def test_counts_stay_counts_along_their_exposure_and_under_another_link():
    formula = "count ~ z + offset(log(w))"
    for model, x in ((tc.glm(formula, DATA, family="poisson"), "w"), (tc.lm(formula, DATA), "z")):
        assert_close(tc.plot_fit(model, DATA, x).data["_y"], DATA["count"])


def test_a_proportion_is_called_one():
    model = tc.glm("cbind(count, 20 - count) ~ z", DATA, family="binomial")
    assert tc.plot_fit(model, DATA, "z").labels.y == "proportion of count"


@pytest.mark.parametrize("color", ["ill", "g"])
def test_fitted_points_have_the_colours_of_their_data(color):
    points, *fitted = (
        tc.plot_fit(tc.lm("y ~ g * ill", DATA), DATA, "g", color=color, interval=None).draw().axes[0].collections
    )
    colours = [{tuple(rgba[:3]) for part in parts for rgba in part.get_facecolor()} for parts in ([points], fitted)]
    assert colours[0] == colours[1] and len(colours[0]) == DATA[color].n_unique()
