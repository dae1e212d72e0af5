import datetime as dt

import numpy as np
import plotnine as p9
import polars as pl
import pytest
from helpers import assert_close, sample_data
from matplotlib.text import Text

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 4, seed=1)


def drawn_text(plot):
    figure = plot.draw()
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def layer_data(plot, geom):
    return next(layer._data for layer in plot.layers if type(layer.geom) is geom)


def test_scores_get_panels_colours_whole_breaks_and_one_best_each():
    results = tc.map_models(
        FOLDS, tc.knn, "y ~ x + z", grid={"k": [1, 2, 4], "scale": [True, False]}, include_train=True
    )
    plot = tc.plot_metrics(tc.collect_metrics(results, tc.rmse, tc.rsquare), x="k")
    best = plot.data[plot.data["best"]]
    assert best["candidate"].tolist() == [tc.select_best(results, metric).label for metric in (tc.rmse, tc.rsquare)]
    assert {"rmse", "rsquare", "scale", "training", "validation", "1", "2", "4"} <= set(drawn_text(plot))


def test_a_candidate_without_x_is_a_level_line_and_can_be_the_best():
    results = pl.concat(
        [
            tc.map_models(FOLDS, tc.lm, {"cubic": "y ~ poly(x, 3) + z + g"}),
            tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": [1, 2]}),
        ],
        how="diagonal",
    )
    plot = tc.plot_metrics(tc.collect_metrics(results, tc.rmse), x="k")
    assert not plot.data["best"].any()
    assert "cubic, the best" in drawn_text(plot)


def test_scores_of_different_responses_get_no_ring():
    with pytest.warns(UserWarning, match="responses"):
        scores = tc.collect_metrics(tc.map_models(FOLDS, tc.lm, ["y ~ x", "log(y) ~ x"]))
    assert not tc.plot_metrics(scores).data["best"].any()


def test_each_combination_of_the_other_labels_is_a_line():
    results = tc.map_models(FOLDS, tc.knn, ["y ~ x", "y ~ z"], grid={"k": [1, 2], "scale": [True, False]})
    table = tc.plot_metrics(tc.collect_metrics(results, tc.rmse), x="k", color="scale").data
    assert (table["line"].nunique(), table["colour"].nunique()) == (4, 2)


def test_users_can_map_the_datas_own_columns_and_levels_may_be_missing():
    data = DATA.with_columns(DATA["g"].clone().scatter(0, None))
    model = tc.lm("y ~ x + g", data)
    assert "True" in drawn_text(tc.plot_residuals(model, data, "g") + p9.facet_wrap("ill"))
    assert "count" in drawn_text(tc.plot_fit(model, data, "x") + p9.geom_point(p9.aes(color="count")))


def test_a_wild_score_does_not_flatten_the_rest():
    results = tc.map_models(
        tc.crossv_kfold(tc.datasets.cubic(), repeats=20, seed=1), tc.lm, "y ~ poly(x, d)", grid={"d": range(1, 13)}
    )
    scores = tc.collect_metrics(results, tc.rmse)
    table = tc.plot_metrics(scores, x="d").data
    assert scores["mean"].max() > 50 * scores["mean"].min()
    assert table["high"].max() < 10 * table["y"].min()
    assert table["where"].tolist()[-1] == "above"
    for options in ({"log_y": True}, {"clip": False}):
        assert_close(tc.plot_metrics(scores, x="d", **options).data["y"], scores["mean"])


def test_the_band_is_the_models_interval_at_typical_values():
    model = tc.lm("y ~ poly(x, 3) + z", DATA)
    curve = layer_data(tc.plot_fit(model, DATA, "x"), p9.geom_ribbon)
    want = tc.add_predictions({"x": curve["_x"], "z": DATA["z"].median()}, model, interval="confidence")
    assert_close(curve["high"], want["pred_upper"])


@pytest.mark.parametrize(
    ("fit", "x", "label"),
    [
        (lambda d: tc.lm("log(y) ~ g + x", d), "g", "log(y)"),
        (lambda d: tc.lm("y ~ day", d), "day", "y"),
        (lambda d: tc.lm("y ~ ill", d), "ill", "y"),
        (lambda d: tc.glm("ill ~ z", d, family="binomial"), "z", "probability that ill is TRUE"),
        (lambda d: tc.knn("ill ~ z + g", d), "z", "probability that ill is TRUE"),
        (lambda d: tc.original_scale(tc.lm)("log(y) ~ x", d), "x", "y"),
    ],
)
def test_fits_and_residuals_draw_for_every_kind_of_column_and_model(fit, x, label):
    data = DATA.with_columns(day=pl.Series([dt.date(2020, 1, 1) + dt.timedelta(days=i) for i in range(60)]))
    model = fit(data)
    assert label in drawn_text(tc.plot_fit(model, data, x))
    plot = tc.plot_residuals(model, data, x)
    assert_close(plot.data["_y"], tc.add_residuals(data, model)["resid"])
    assert "residual" in drawn_text(plot)


def test_users_text_is_neither_code_nor_mathematics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "open('made', 'w') $^$"
    data = DATA.with_columns(pl.col("x").alias(name), g="$^" + pl.col("g") + "^$")
    results = tc.map_models(tc.crossv_manual(data, "g"), tc.lm, {"$^$": "y ~ x", name: "y ~ 1"})
    model, odd = tc.lm(f"y ~ `{name}` + g", data), tc.Metric("$^$", lambda y, p: (y - p).mean())
    plots = [
        *(tc.plot_fit(model, data, x) for x in (name, "g")),
        tc.plot_residuals(model, data, name),
        tc.plot_metrics(tc.collect_metrics(results, odd, tc.rmse)),
        tc.plot_metrics(tc.collect_metrics(results, odd).rename({"formula": name}), x=name),
        tc.plot_comparison(tc.compare_models(results, tc.rmse)),
        tc.plot_resamples(results, order_by=name),
    ]
    assert all(any(r"\$^" in text for text in drawn_text(plot)) for plot in plots)
    assert not list(tmp_path.iterdir())


def test_resamples_are_drawn_as_runs_of_rows():
    table = tc.plot_resamples(tc.rolling_origin(DATA, 30, 20, gap=5, skip=9)).data
    assert table[["start", "stop", "role"]].to_numpy().tolist() == [
        [0, 30, "train"],
        [30, 35, "unused"],
        [35, 55, "held out"],
        [55, 60, "unused"],
    ]
    assert "test" in drawn_text(tc.plot_resamples(tc.initial_split(DATA, 0.5, valid=0.2)))


def test_large_inputs_are_thinned_and_say_so():
    data = pl.DataFrame({"x": np.arange(30_000.0), "y": np.arange(30_000) % 7})
    assert "20,000 of 30,000" in tc.plot_residuals(tc.lm("y ~ x", data), data).labels.caption
    assert "30 of 30,000 resamples" in tc.plot_resamples(tc.crossv_loo(data)).labels.caption


def test_bad_input_names_its_cause():
    results = tc.map_models(FOLDS, tc.lm, "y ~ x")
    with pytest.raises(ValueError, match="collect_metrics"):
        tc.plot_metrics(results, x="formula")
    with pytest.raises(ValueError, match="'degree' is not a column"):
        tc.plot_metrics(tc.collect_metrics(results), x="degree")
    with pytest.raises(ValueError, match="not a predictor"):
        tc.plot_fit(results["model"][0], DATA, "z")
