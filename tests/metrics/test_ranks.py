import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import tidycv as tc


@given(seed=st.integers(0, 999), scale=st.sampled_from([1, 1e-30, 1e30]), shift=st.sampled_from([0, -3, -1e9]))
@settings(max_examples=25)
def test_any_score_is_ranked(seed, scale, shift):
    rng = np.random.default_rng(seed)
    truth, score = rng.permutation(40) < 15, (rng.integers(9, size=40) + shift) * scale
    table = pl.DataFrame({"truth": np.append(truth, True), "score": np.append(score, np.nan)})
    got = table.select(metric.expr("truth", "score") for metric in (tc.roc_auc, tc.average_precision)).row(0)
    assert_close(got, [sk.roc_auc_score(truth, score), sk.average_precision_score(truth, score)])


@pytest.mark.parametrize("score", [0.3, -7.0])
def test_scores_that_differ_by_rounding_are_tied(score):
    table = pl.DataFrame({"truth": [0, 1], "score": [score, score * (1 + 1e-14)]})
    assert table.select(tc.roc_auc.expr("truth", "score")).item() == 0.5


def test_each_fit_is_ranked_apart_and_the_sweep_agrees_with_refits():
    folds = tc.crossv_kfold(sample_data(), 4, strata="ill", seed=1)
    swept, refits = (tc.map_models(folds, tc.glm, "ill ~ g", family="binomial", sweep=s) for s in (True, False))
    parts = tc.collect_predictions(refits).partition_by("id")
    want = [sk.roc_auc_score(part["truth"], part["prob"].round(6)) for part in parts]
    assert_close(tc.add_metrics(swept, tc.roc_auc)["roc_auc"], want)
