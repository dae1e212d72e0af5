import sys
from functools import partial

import pytest
from helpers import sample_data

import tidycv as tc


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")
def test_annotations_may_name_what_only_a_type_checker_imports():
    def fitter(formula, data: Absent, weights: Absent.Name | None = None):  # noqa: F821
        return tc.lm(formula, data, weights=weights)

    def bias(truth: Absent, pred: Absent):  # noqa: F821
        return (pred - truth).mean()

    folds, metric = tc.crossv_kfold(sample_data(), 3, seed=1), tc.Metric("bias", bias)
    want = tc.collect_metrics(tc.map_models(folds, tc.lm, "y ~ x", weights="w"), metric)["mean"].item()
    got = tc.collect_metrics(tc.map_models(folds, partial(fitter, weights="w"), "y ~ x"), metric)["mean"].item()
    assert got == pytest.approx(want)
