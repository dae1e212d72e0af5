"""Scores by a column of the data."""

import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc

DATA = sample_data(120).with_columns(
    size=pl.Series(["small", "large", None] * 40, dtype=pl.Enum(["small", "large"])), id=pl.int_range(120) % 2
)
FOLDS = tc.crossv_kfold(DATA, 4, repeats=3, seed=1)


@pytest.mark.parametrize(("by", "labels"), [("size", ["size"]), (["id", "g"], ["id_data", "g"])])
@pytest.mark.parametrize("metric", [tc.rmse, tc.roc_auc])
def test_a_subgroup_is_pooled_within_each_repeat(by, labels, metric):
    results = tc.map_models(FOLDS, tc.glm, ["ill ~ x", "ill ~ z"], family="binomial")
    keys = ["candidate", *labels]
    each = tc.collect_predictions(results, columns=by).group_by(*keys, "repeat").agg(metric.expr("truth", "prob"))
    want = each.group_by(keys).agg(pl.col(metric.name).mean()).sort(keys, nulls_last=True)
    table = tc.collect_metrics(results, metric, by=by)
    assert table[keys].equals(want[keys])
    assert_close(table["mean"], want[metric.name])


def test_one_subgroup_of_all_rows_changes_nothing():
    results = tc.map_models(tc.crossv_kfold(DATA.with_columns(all=1), seed=1), tc.lm, "y ~ x")
    assert tc.collect_metrics(results, by="all").drop("all").equals(tc.collect_metrics(results, pooled=True))


def test_a_failed_fit_fails_in_every_subgroup():
    with quiet():
        table = tc.collect_metrics(tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": [3, 500]}), tc.mae, by="g")
    assert table["mean"].is_null().to_list() == [False] * 3 + [True] * 3


def test_a_subgroup_that_is_held_out_whole_has_no_error():
    results = tc.map_models(tc.crossv_kfold(DATA, 3, group="g", repeats=2, seed=1), tc.lm, "y ~ x")
    assert tc.collect_metrics(results, tc.mae, by="g")["std_err"].null_count() == 3


@pytest.mark.parametrize(
    ("by", "message"), [("sise", "size"), ([], "one or more"), (pl.col("x") > 0, "make the column")]
)
def test_a_wrong_column_is_refused(by, message):
    with pytest.raises(tc.InputError, match=message):
        tc.collect_metrics(tc.map_models(FOLDS, tc.lm, "y ~ x"), by=by)
