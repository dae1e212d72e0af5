"""Conformal prediction intervals, and the check of any model's coverage."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from hypothesis import given
from hypothesis import strategies as st

import tidycv as tc

DATA = sample_data(59)
FOLDS = partial(tc.crossv_kfold, k=4, seed=1)


def bounds(model, level, data=DATA):
    return tc.add_predictions(data, model, interval="prediction", level=level)["pred_lower", "pred_upper"].to_numpy().T


@given(st.integers(1, 59))
def test_the_reach_is_an_order_statistic_of_the_held_out_errors(rank):
    y = DATA["y"].to_numpy()
    errors = np.sort(np.abs(y - (y.sum() - y) / 58))
    low, high = bounds(tc.conformal(tc.lm, resampler=tc.crossv_loo)("y ~ 1", DATA), rank / 60)
    assert_close([low[0], high[0]], [y.mean() - errors[rank - 1], y.mean() + errors[rank - 1]])


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_level_that_the_rows_cannot_support_is_refused(repeats):
    with pytest.raises(tc.InputError, match=r"needs 99 held-out rows, but the model has 59"):
        bounds(tc.conformal(tc.knn, resampler=partial(FOLDS, repeats=repeats))("y ~ x", DATA), 0.99)


def test_a_resampler_that_ignores_its_rows_is_refused():
    with pytest.raises(tc.SpecError, match="use its argument"):
        tc.map_models(FOLDS(DATA), tc.conformal(tc.lm, resampler=lambda rows: FOLDS(DATA)), "y ~ x")


def test_a_classifier_is_refused():
    with pytest.raises(tc.KindError, match="predicts classes"):
        tc.conformal(tc.knn, resampler=FOLDS)("g ~ x", DATA)


def test_a_failed_inner_fit_is_an_error():
    with pytest.raises(tc.InputError, match="k"):
        tc.conformal(tc.knn, resampler=FOLDS)("y ~ x", DATA, k=50)


def test_copies_in_a_bootstrap_sample_do_not_predict_each_other():
    results = tc.map_models(tc.bootstrap(DATA, 2, seed=1), tc.conformal(tc.knn, resampler=FOLDS), "y ~ x", k=1)
    assert all(model.errors.min() > 0 for model in results["model"])


@pytest.mark.parametrize(("response", "inverse"), [("log(y)", np.exp), ("sqrt(y)", np.square), ("log1p(y)", np.expm1)])
@pytest.mark.parametrize("fitter", [tc.lm, tc.conformal(tc.knn, resampler=FOLDS)], ids=["lm", "conformal"])
def test_original_scale_maps_the_bounds_back(response, inverse, fitter):
    inner, model = (each(f"{response} ~ x", DATA) for each in (fitter, tc.original_scale(fitter)))
    assert_close(bounds(model, 0.8).ravel(), inverse(bounds(inner, 0.8)).ravel())


@pytest.mark.parametrize("fitter", [tc.lm, tc.conformal(tc.knn, resampler=FOLDS)], ids=["lm", "conformal"])
def test_coverage_is_that_of_each_fits_intervals(fitter):
    folds = FOLDS(DATA)
    parts = [(fitter("y ~ x", train), test.to_polars()) for train, test in folds["train", "test"].rows()]
    low, high = np.hstack([bounds(model, 0.6, test) for model, test in parts])
    y = pl.concat(test["y"] for _, test in parts).to_numpy()
    score = high - low + 5 * ((low - y) * (y < low) + (y - high) * (y > high))
    want = [np.mean((low <= y) & (y <= high)), np.mean(high - low), score.mean()]
    assert_close(tc.collect_coverage(tc.map_models(folds, fitter, "y ~ x"), 0.6).row(0)[1:], want)


@pytest.mark.parametrize("fitter", [tc.knn, partial(tc.glm, family="poisson")])
def test_coverage_of_a_model_without_intervals_points_to_conformal(fitter):
    with pytest.raises(tc.InputError, match="conformal"):
        tc.collect_coverage(tc.map_models(FOLDS(DATA), fitter, "count ~ x"))


def test_a_classifier_has_no_coverage():
    with pytest.raises(tc.KindError, match="calibration_curve"):
        tc.collect_coverage(tc.map_models(FOLDS(DATA), tc.glm, "ill ~ x", family="binomial"))
