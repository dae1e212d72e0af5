import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data
from sklearn import metrics as sk

import tidycv as tc

DATA = sample_data()


def test_the_table_summarizes_the_scores_of_the_rows():
    results = tc.map_models(tc.crossv_kfold(DATA, 4, repeats=5, seed=1), tc.knn, "y ~ x", grid={"k": [9, 2]})
    table = tc.collect_metrics(results.with_columns(kind=pl.lit("near"), varies=pl.col("repeat")))
    assert (
        " ".join(table.columns) == "candidate metric mean std_err sd direction formula n_unscored n_failed n set k kind"
    )
    assert table.select("k", "metric").rows() == [(9, "rmse"), (9, "mae"), (2, "rmse"), (2, "mae")]
    scores = tc.add_metrics(results, tc.mae)["mae"][20:]
    assert_close(
        table["mean", "sd", "std_err", "n", "n_failed", "n_unscored"].row(3),
        [scores.mean(), scores.std(), scores.std() / 2, 20, 0, 0],
    )


def test_pooling_scores_each_repeat_together_in_any_row_order():
    results = tc.map_models(tc.crossv_kfold(DATA, 4, repeats=3, seed=1), tc.lm, ["y ~ x", "y ~ z"])
    each = tc.collect_predictions(results[:12]).group_by("repeat").agg(tc.rmse.expr("truth", "pred"))["rmse"]
    shuffled = results[np.r_[0, 1 + tc.Rng(1).sample(23)]]
    table = tc.collect_metrics(shuffled, tc.rmse, pooled=True)
    assert_close(table["mean", "sd", "n"].row(0), [each.mean(), each.std(), 12])


def test_leave_one_out_is_pooled_unless_told_otherwise():
    results = tc.map_models(tc.crossv_loo(DATA), tc.lm, "y ~ x")
    errors = predicted(results) - DATA["y"]
    assert tc.collect_metrics(results, tc.rmse)["mean"].item() == pytest.approx((errors**2).mean() ** 0.5)
    assert tc.collect_metrics(results, tc.rmse, pooled=False)["mean"].item() == pytest.approx(errors.abs().mean())


def test_a_value_outside_the_domain_fails_that_score_alone():
    results = tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.lm, ["w ~ 1", "w ~ z - 1"])
    with pytest.warns(UserWarning, match="z - 1.*positive"):
        table = tc.collect_metrics(results, tc.rmse, tc.deviance_gamma)
    assert table.select(pl.col("mean").is_null(), "n_failed").rows() == [(False, 0)] * 3 + [(True, 3)]


def test_a_fold_with_one_class_fails_unless_pooled():
    results = tc.map_models(tc.crossv_kfold(DATA, 30, seed=1), tc.glm, "ill ~ z", family="binomial")
    with pytest.warns(UserWarning, match="strata= and larger held-out parts, or another"):
        assert tc.collect_metrics(results, tc.roc_auc)["mean"].item() is None
    want = sk.roc_auc_score(DATA["ill"], predicted(results, "prob"))
    assert tc.collect_metrics(results, tc.roc_auc, pooled=True)["mean"].item() == pytest.approx(want)


def test_a_label_never_hides_a_score_column():
    table = tc.collect_metrics(tc.fit_with(DATA, tc.lm, "y ~ poly(x, n)", grid={"n": [3]}), tc.rmse)
    assert table.select("n_label", "n").row(0) == (3, 1)


@pytest.mark.parametrize("response", ["ill", "g", "factor(ill * 1)"])
def test_class_results_survive_parquet(response, tmp_path):
    results = tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.knn, f"{response} ~ x + z")
    results.select(pl.exclude(pl.Object)).write_parquet(tmp_path / "saved.parquet")
    metrics = (tc.log_loss, tc.roc_auc, tc.f1, tc.kappa)
    assert tc.collect_metrics(pl.read_parquet(tmp_path / "saved.parquet"), *metrics).equals(
        tc.collect_metrics(results, *metrics)
    )


def test_scores_do_not_depend_on_the_batches(monkeypatch):
    results = tc.map_models(tc.crossv_kfold(DATA, 7, seed=1), tc.knn, "ill ~ z", grid={"k": [3, 9]})
    whole = tc.collect_metrics(results, tc.brier, tc.mae)
    monkeypatch.setattr("tidycv.metrics.fields._BATCH", 20)
    assert tc.collect_metrics(results, tc.brier, tc.mae).equals(whole)


def test_predictions_carry_columns_of_their_own_data():
    split = tc.initial_split(DATA.with_columns(pl.col("y").alias("^y$"), id="y"), seed=1)
    results = tc.map_models(tc.crossv_kfold(split.train, 3, seed=1), tc.lm, "y ~ x")
    both = pl.concat([results, tc.last_fit(split, tc.select_best(results, tc.rmse))])
    table = tc.collect_predictions(both, columns=["^y$", "id"])
    assert table.columns[-2:] == ["^y$", "id_data"]
    assert table.get_column("^y$").to_list() == table["id_data"].to_list() == table["truth"].to_list()
    with pytest.raises(ValueError, match="did you mean 'x'"):
        tc.collect_predictions(results, "X")
    with pytest.raises(ValueError, match="keep their `train`"):
        tc.collect_predictions(results.drop("train"), "x")
