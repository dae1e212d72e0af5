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
    assert " ".join(table.columns) == "candidate formula k kind set metric mean sd std_err n n_failed n_unscored"
    assert table.select("k", "metric").rows() == [(9, "rmse"), (9, "mae"), (2, "rmse"), (2, "mae")]
    scores = tc.add_metrics(results, tc.mae)["mae"][20:]
    assert_close(table.row(3)[6:], [scores.mean(), scores.std(), scores.std() / 2, 20, 0, 0])


def test_pooling_scores_each_repeat_together_in_any_row_order():
    results = tc.map_models(tc.crossv_kfold(DATA, 4, repeats=3, seed=1), tc.lm, ["y ~ x", "y ~ z"])
    each = tc.collect_predictions(results[:12]).group_by("repeat").agg(tc.rmse.expr("truth", "pred"))["rmse"]
    shuffled = results[np.r_[0, 1 + tc.Rng(1).sample(23)]]
    assert_close(tc.collect_metrics(shuffled, tc.rmse, pooled=True).row(0)[4:8], [each.mean(), each.std(), None, 12])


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


def test_a_fold_with_one_class_fails_and_pooling_cures_it():
    results = tc.map_models(tc.crossv_kfold(DATA, 30, seed=1), tc.glm, "ill ~ z", family="binomial")
    with pytest.warns(UserWarning, match="pooled=True"):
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


def test_confusion_matrix_and_roc_curve_use_the_held_out_rows():
    results = tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.knn, "ill ~ z", include_train=True)
    held_out = results.filter(set="valid")
    assert (
        tc.confusion_matrix(results)["n"].to_list()
        == sk.confusion_matrix(DATA["ill"], predicted(held_out)).ravel().tolist()
    )
    false_alarms, hits, _ = sk.roc_curve(DATA["ill"], predicted(held_out, "prob"), drop_intermediate=False)
    curve = tc.roc_curve(results)
    assert_close(curve["sensitivity"], hits)
    assert_close(1 - curve["specificity"], false_alarms)
    three = tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.knn, "g ~ y")
    assert tc.roc_curve(three)["event"].unique(maintain_order=True).to_list() == ["a", "b", "c"]
