import numpy as np
import polars as pl
import pytest
from drawing import drawn_text, lines_of
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 4, seed=1)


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


def test_subgroups_get_no_ring():
    scores = tc.collect_metrics(tc.map_models(tc.rolling_origin(DATA, 30, 3), tc.lm, "y ~ x"), by="horizon")
    assert not tc.plot_metrics(scores, x="horizon").data["best"].any()


def test_each_combination_of_the_other_labels_is_a_line():
    results = tc.map_models(FOLDS, tc.knn, ["y ~ x", "y ~ z"], grid={"k": [1, 2], "scale": [True, False]})
    table = tc.plot_metrics(tc.collect_metrics(results, tc.rmse), x="k", color="scale").data
    assert (table["line"].nunique(), table["colour"].nunique()) == (4, 2)


@pytest.mark.parametrize(("color", "panels"), [("scale", ["knn(y ~ x)", "knn(y ~ z)"]), ("formula", ["false", "true"])])
def test_the_panels_do_not_split_by_what_the_colour_shows(color, panels):
    results = tc.map_models(FOLDS, tc.knn, ["y ~ x", "y ~ z"], grid={"k": [1, 2], "scale": [True, False]})
    table = tc.plot_metrics(tc.collect_metrics(results, tc.rmse), x="k", color=color).data
    assert sorted(table["panel"].str.lower().unique()) == panels


@pytest.mark.parametrize(
    ("fitter", "terms", "values"),
    [
        (tc.lm, ["poly(x, k)", "poly(x, k) + poly(z, 2)"], [1, 2, 3]),
        (tc.lm, ["I(x^k) + I(w^k)", "I(x^k) + I(w^k) + I(z - 2)"], [-1, 0.5, 2]),
        (tc.knn, ["poly(x, 1)", "poly(x, 2)"], [1, 2, 3]),
    ],
)
def test_each_formula_as_it_was_given_is_a_line(fitter, terms, values):
    formulas = [f"y ~ {own}" for own in terms]
    results = tc.map_models(FOLDS, fitter, formulas, grid={"k": values})
    table = tc.plot_metrics(tc.collect_metrics(results, tc.rmse), x="k").data
    assert table.groupby("line").size().tolist() == [3, 3]
    assert [label.replace("\n", " ") for label in table["colour"].unique()] == [
        f"{fitter.__name__}({formula})" for formula in formulas
    ]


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


def test_an_argument_outside_the_grid_gets_a_line_of_its_own():
    parts = [tc.map_models(FOLDS, tc.glmnet, "y ~ x", grid={"penalty": [0.1 + a, 0.2 + a]}, mixture=a) for a in (0, 1)]
    table = tc.plot_metrics(tc.collect_metrics(pl.concat(parts), tc.rmse), x="penalty").data
    assert table["colour"].tolist() == ["glmnet(mixture=0)"] * 2 + ["glmnet(mixture=1)"] * 2
    assert table["line"].nunique() == 2


def test_the_legend_names_fitters_whose_grids_differ():
    parts = [
        tc.map_models(FOLDS, tc.knn, "ill ~ z", grid={"k": [5]}),
        tc.map_models(FOLDS, tc.glm, "ill ~ z", family="binomial"),
    ]
    scores = tc.collect_metrics(tc.at_threshold(pl.concat(parts, how="diagonal"), [0.3, 0.6]), tc.accuracy)
    table = tc.plot_metrics(scores, x="threshold").data
    assert (set(table["colour"]), table["line"].nunique()) == ({"knn(k=5)", "glm(family='binomial')"}, 2)


def four_settings(wild=1):
    settings = [(x, a, b, c) for x in (1, 2, 3, 4) for a in (10, 2, 5) for b in (20, 3) for c in "vu"]
    table = pl.DataFrame(settings, ["x", "a", "b", "c"], orient="row")
    mean = (1 + pl.col("a") / 10) * pl.when(x=4).then(wild).otherwise(1)
    labels = {"candidate": pl.format("m({}, {}, {}, x={})", "a", "b", "c", "x"), "set": pl.lit("valid")}
    return table.with_columns(**labels, metric=pl.lit("rmse"), mean=mean, std_err=0.1)


def test_settings_that_the_colours_cannot_show_get_panels_in_numeric_order():
    plot = tc.plot_metrics(four_settings(), "x")
    assert [len(lines) for lines in lines_of(plot)] == [3] * 4
    assert list(plot.data["colour"].cat.categories) == ["2", "5", "10"]
    assert list(plot.data["panel"].cat.categories) == ["3, v", "3, u", "20, v", "20, u"]


def test_scores_off_the_scale_at_one_spot_share_a_label():
    texts = drawn_text(tc.plot_metrics(four_settings(wild=100).filter(b=3, c="u"), "x"))
    assert [text.strip() for text in texts if text.startswith("  ")] == ["120 to 200"]
