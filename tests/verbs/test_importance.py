import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc

DATA = sample_data(90)
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


@pytest.mark.parametrize(
    ("fitter", "formula", "metric"),
    [(tc.lm, "y ~ poly(x, 3) + z", tc.rmse.weighted("w")), (tc.knn, "ill ~ x + z", tc.roc_auc)],
)
def test_importance_is_the_loss_from_shuffling_one_held_out_column(fitter, formula, metric):
    results, rng, losses = tc.map_models(FOLDS, fitter, formula), tc.Rng(4), []
    for model, part in zip(results["model"], results["test"], strict=True):
        test = part.to_polars()
        shuffled = [metric(model, test.with_columns(test["z"].gather(rng.sample(30)))) for _ in range(2)]
        losses.append((np.mean(shuffled) - metric(model, test)) * (1 if metric.direction == "minimize" else -1))
    table = tc.permutation_importance(results, metric, repeats=2, seed=4)
    assert table["importance"].is_sorted(descending=True)
    assert_close(table.filter(variable="z").row(0)[1:], [np.mean(losses), 2 * np.std(losses, ddof=1) / 3**0.5])


def test_several_candidates_and_a_users_model():
    class OnlyX:
        def __init__(self, formula, data):
            self.predict = tc.lm("y ~ x", data).predict

    table = tc.permutation_importance(tc.map_models(FOLDS, OnlyX, {"a": "y ~ z + x", "b": "y ~ x"}), tc.mae, seed=1)
    assert table["candidate", "variable"].rows() == [("a", "x"), ("a", "z"), ("b", "x")]
    assert table["importance"][1] == pytest.approx(0)
    assert table["importance"][0] == table["importance"][2]


def test_the_truth_is_never_shuffled():
    table = tc.permutation_importance(tc.map_models(FOLDS, tc.lm, "I(2 * x) ~ x"), tc.rmse, seed=1)
    assert table["importance"].item() > 3


def test_rows_with_gaps_stay_out():
    gappy = tc.crossv_kfold(DATA.with_columns(pl.when(pl.col("x") > 2).then("z")), 3, seed=1)
    with quiet():
        results = tc.map_models(gappy, tc.lm, "y ~ x + z")
    assert (tc.permutation_importance(results, tc.rmse, seed=1)["importance"] > 0).all()


def test_a_column_that_is_constant_in_each_held_out_part_has_no_importance():
    data = DATA.with_columns(batch=pl.int_range(90) % 3)
    results = tc.map_models(tc.crossv_manual(data, "batch"), tc.lm, "y ~ x + batch")
    with pytest.warns(UserWarning, match="'batch' is null"):
        assert tc.permutation_importance(results, tc.rmse, seed=1).row(1) == ("batch", None, None)


def test_results_that_cannot_tell_are_refused():
    with pytest.raises(ValueError, match="held-out rows"):
        tc.permutation_importance(tc.fit_with(DATA, tc.lm, "y ~ x"), tc.rmse)
    with pytest.raises(ValueError, match="crossv_kfold"):
        tc.permutation_importance(tc.map_models(tc.crossv_loo(DATA), tc.lm, "y ~ x"), tc.rmse)


@pytest.mark.parametrize("fitter", [tc.glm, tc.workflow(tc.recipe("count ~ z").step_normalize(), tc.glm)])
def test_an_offset_stays_with_its_row(fitter):
    results = tc.map_models(FOLDS, fitter, "count ~ z + offset(log(w))", family="poisson")
    assert tc.permutation_importance(results, tc.rmse, seed=1)["variable"].to_list() == ["z"]


def test_a_term_that_is_also_an_offset_has_no_importance():
    results = tc.map_models(FOLDS, tc.glm, "count ~ z + w + offset(log(w))", family="poisson")
    with pytest.warns(UserWarning, match="also an offset"):
        table = tc.permutation_importance(results, tc.rmse, seed=1)
    assert table.filter(pl.col("importance").is_null())["variable"].to_list() == ["w"]


def test_the_error_of_an_importance_is_about_its_spread_over_data_sets():
    found = []
    for x, noise in np.random.default_rng(0).normal(size=(100, 2, 150)):
        results = tc.map_models(tc.crossv_kfold({"x": x, "y": x / 2 + noise}, 3, seed=1), tc.lm, "y ~ x")
        found.append(tc.permutation_importance(results, tc.rmse, seed=1).row(0)[1:])
    importance, std_err = np.array(found).T
    assert 0.8 < np.sqrt(np.mean(std_err**2)) / importance.std() < 1.4


def test_one_model_has_an_importance_on_given_rows():
    model, new, rng = tc.lm("y ~ poly(x, 3) + z", DATA), sample_data(40, seed=1), tc.Rng(4)
    shuffled = [tc.mae(model, new.with_columns(new["z"].gather(rng.sample(40)))) for _ in range(2)]
    table = tc.permutation_importance(model, tc.mae, data=new, repeats=2, seed=4)
    assert table.row(1) == ("z", pytest.approx(np.mean(shuffled) - tc.mae(model, new)), None)
    with pytest.raises(tc.SpecError, match="data=rows"):
        tc.permutation_importance(model, tc.mae)
    with pytest.raises(tc.KindError, match="classifier"):
        tc.permutation_importance(model, tc.accuracy, data=new)


def test_the_results_do_not_come_to_hold_the_training_rows_of_every_fit():
    results = tc.map_models(tc.crossv_kfold(tc.datasets.cubic(100), 3, seed=1), tc.lm, "y ~ x")
    lean = tc.permutation_importance(results, tc.rmse, seed=1)
    assert all(model.kept_fit is None and model.lean_fit.training_rows is None for model in results["model"])
    assert all(len(model.training_rows) > 60 for model in results["model"])
    assert tc.permutation_importance(results, tc.rmse, seed=1).equals(lean)
