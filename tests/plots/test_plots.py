import datetime as dt
from itertools import combinations

import numpy as np
import plotnine as p9
import polars as pl
import pytest
from helpers import assert_close, sample_data
from matplotlib.text import Text
from sklearn.linear_model import PoissonRegressor

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 4, seed=1)


def drawn_text(plot):
    figure = plot.draw()
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def lines_of(plot):
    """For each panel, the points of its lines."""
    return [[line.get_xydata() for line in panel.lines] for panel in plot.draw().axes]


def overprints(plot):
    """Whether two tick or legend labels overlap, or one leaves the figure."""
    figure = plot.draw()
    figure.draw_without_rendering()
    ticks = [text for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis) for text in axis.get_ticklabels()]
    keys = [text for text in figure.findobj(Text) if "candidate number" in text.get_text()]
    boxes = [text.get_window_extent() for text in {*ticks, *keys} if text.get_visible()]
    inside = all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    return not inside or any(a.overlaps(b) for a, b in combinations(boxes, 2))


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
        (lambda d: tc.estimator(PoissonRegressor())("count ~ z", d, exposure="w"), "z", "count"),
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
        tc.plot_fit(model, data, name, color="g"),
        tc.plot_calibration(results),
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


def test_thinning_keeps_the_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    x[:30], y[30:60] = np.linspace(6, 9, 30), np.linspace(-9, -6, 30)
    shown = tc.plot_residuals(tc.lm("y ~ 1", {"y": y}), {"x": x, "y": y}, "x").data
    assert len(shown) == 20_000
    assert set(range(60)) <= set(shown["_row"])


def test_the_ring_follows_the_direction_and_not_the_name():
    skill = tc.Metric("mae_skill", lambda y, p: -(y - p).abs().mean(), "maximize")
    table = tc.plot_metrics(tc.collect_metrics(tc.map_models(FOLDS, tc.lm, ["y ~ 1", "y ~ x"]), skill)).data
    assert table["best"].tolist() == [False, True]


def test_a_random_grid_is_not_joined():
    grid = pl.DataFrame({"penalty": np.geomspace(0.01, 1, 12), "mixture": np.linspace(0.1, 1, 12)})
    scores = tc.collect_metrics(tc.map_models(FOLDS, tc.glmnet, "y ~ x + z", grid=grid), tc.rmse)
    assert lines_of(tc.plot_metrics(scores, "penalty", log_x=True)) == [[]]
    ((line,),) = lines_of(tc.plot_metrics(scores.drop("mixture"), "penalty", log_x=True))
    assert_close(line[:, 0], np.log10(grid["penalty"]))
    with pytest.raises(ValueError, match="log_x=True needs positive"):
        tc.plot_metrics(scores.with_columns(pl.col("penalty") - 0.01), "penalty", log_x=True)


@pytest.mark.parametrize(
    "plot",
    [
        tc.plot_roc,
        lambda results: tc.plot_comparison(tc.compare_models(results, tc.brier)),
        lambda results: tc.plot_importance(tc.permutation_importance(results, tc.brier, repeats=1, seed=1)),
    ],
)
def test_eight_long_labels_do_not_overprint(plot):
    formulas = {f"candidate number {at} " + "with a long label " * 9: "ill ~ z + x" for at in range(8)}
    assert not overprints(plot(tc.map_models(FOLDS, tc.knn, formulas)))


def test_curves_are_drawn_through_their_tables():
    results = tc.map_models(FOLDS, tc.knn, "ill ~ z")
    roc, gain, bins = tc.roc_curve(results), tc.gain_curve(results), tc.calibration_curve(results)
    wanted = {
        tc.plot_roc: roc.select(1 - pl.col("specificity"), "sensitivity"),
        tc.plot_gain: gain["percent_tested", "percent_found"],
        tc.plot_calibration: bins["pred", "truth"],
    }
    for plot, want in wanted.items():
        assert_close(lines_of(plot(results))[0][-1].ravel(), want.to_numpy().ravel())
    assert len(lines_of(tc.plot_roc(tc.map_models(FOLDS, tc.knn, "g ~ y")))) == 3


def test_coefficients_get_a_line_each_and_are_zero_where_absent():
    formula = "y ~ z + poly(x, d, raw=TRUE)"
    fits = tc.fit_with(DATA, tc.lm, formula, grid={"d": [1, 2]})
    table = tc.plot_coefficients(fits, "d").data
    assert_close(table[table["term"] == "z"]["estimate"], [model.coef["z"] for model in fits["model"]])
    assert (table.groupby("term").size() == 2).all() and (table["estimate"] == 0).any()
    grouped = tc.fit_with(DATA, tc.lm, "y ~ z + I(x^d)", grid={"d": [1, 2]}, by="ill")
    assert [len(lines) for lines in lines_of(tc.plot_coefficients(grouped, "d"))] == [3, 3]


def test_bad_input_names_its_cause():
    results = tc.map_models(FOLDS, tc.lm, "y ~ x")
    with pytest.raises(ValueError, match="collect_metrics"):
        tc.plot_metrics(results, x="formula")
    with pytest.raises(ValueError, match="'degree' is not a column"):
        tc.plot_metrics(tc.collect_metrics(results), x="degree")
    with pytest.raises(ValueError, match="not a predictor"):
        tc.plot_fit(results["model"][0], DATA, "z")
