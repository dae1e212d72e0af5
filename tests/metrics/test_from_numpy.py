"""Metrics from functions of NumPy arrays."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error

import tidycv as tc

DATA = sample_data(90)
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)
MAE = tc.Metric.from_numpy("mine", lambda truth, pred, weight=None: np.average(abs(truth - pred), weights=weight))
LOG_LOSS = tc.Metric.from_numpy("mine", lambda truth, prob: log_loss(truth, prob), needs="prob")
ACCURACY = tc.Metric.from_numpy("mine", lambda truth, pred: accuracy_score(truth, pred), "maximize", "class")


@pytest.mark.parametrize(
    ("mine", "built_in", "formula"),
    [
        (MAE, tc.mae, "y ~ x"),
        (MAE.weighted("w"), tc.mae.weighted("w"), "y ~ x"),
        (tc.Metric.from_numpy("mine", mean_absolute_error).weighted("w"), tc.mae.weighted("w"), "y ~ x"),
        (tc.Metric.from_numpy("mine", lambda truth, pred, **_: abs(truth - pred).mean()), tc.mae, "y ~ x"),
        (LOG_LOSS, tc.log_loss, "ill ~ x"),
        (LOG_LOSS, tc.log_loss, "g ~ y"),
        (ACCURACY, tc.accuracy, "g ~ y"),
    ],
)
def test_it_gives_what_the_expression_gives(mine, built_in, formula):
    fitter = tc.lm if formula == "y ~ x" else tc.multinom
    results, model = tc.map_models(FOLDS, fitter, formula), fitter(formula, DATA)
    for pooled in (False, True):
        found, want = (tc.collect_metrics(results, metric, pooled=pooled) for metric in (mine, built_in))
        assert_close(found["mean", "std_err"].row(0), want["mean", "std_err"].row(0))
    assert mine(model, DATA) == pytest.approx(built_in(model, DATA))


def test_it_works_in_a_group_by():
    table = DATA.group_by("g").agg(MAE.expr("y", "x"), tc.mae.expr("y", "x"))
    assert_close(table["mine"], table["mae"])
    assert DATA.with_columns(x=None).select(MAE.expr("y", pl.col("x").cast(float))).item() is None


def test_the_function_must_give_one_number():
    with pytest.raises(tc.KindError, match="one number"):
        tc.Metric.from_numpy("each", lambda truth, pred: truth - pred)(tc.lm("y ~ x", DATA), DATA)
