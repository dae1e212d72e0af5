"""The calibration slope and intercept."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import assert_close, quiet, sample_data
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import tidycv as tc

DATA = sample_data(200)
BOTH = (tc.calibration_slope, tc.calibration_intercept)


def logistic(truth, logit, weights=None):
    options = {"family": sm.families.Binomial(), "var_weights": weights}
    slope = sm.GLM(truth, sm.add_constant(logit), **options).fit(tol=1e-12).params[1]
    start = [special.logit(np.mean(truth)) - logit.mean()]
    return [slope, sm.GLM(truth, np.ones(len(truth)), offset=logit, **options).fit(start, tol=1e-12).params[0]]


@given(st.integers(0, 99), st.floats(0.1, 4), st.floats(-6, 6))
def test_they_are_logistic_regressions_however_bad_the_predictions(seed, stretch, shift):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=150), rng.uniform(0, 2, 150)
    table = pl.DataFrame({"y": 1.0 * (rng.logistic(size=150) < x), "p": special.expit(stretch * x + shift), "w": w})
    found = table.select(metric.weighted("w").expr("y", "p") for metric in BOTH).row(0)
    assert found == pytest.approx(logistic(table["y"].to_numpy(), stretch * x + shift, w), abs=1e-5)


def test_each_fold_has_its_own():
    results = tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.glm, "ill ~ x + z", family="binomial")
    folds = tc.collect_predictions(results).partition_by("id")
    want = [logistic(fold["truth"].cast(float).to_numpy(), special.logit(fold["prob"].to_numpy())) for fold in folds]
    assert_close(tc.add_metrics(results, *BOTH)[:, -2:].to_numpy().ravel(), np.ravel(want), 1e-6)


def test_for_numbers_they_are_least_squares():
    model, new = tc.lm("y ~ x", DATA[:20]), DATA[20:]
    truth, pred = new["y"].to_numpy(), model.predict(new).to_numpy()
    assert_close([metric(model, new) for metric in BOTH], [np.polyfit(pred, truth, 1)[0], np.mean(truth - pred)])


def test_a_constant_or_a_separating_prediction_has_no_slope():
    table = pl.DataFrame({"y": [0, 0, 1, 1], "flat": 0.3, "apart": [0.1, 0.2, 0.6, 0.7]})
    with quiet():
        assert [table.select(tc.calibration_slope.expr("y", name)).item() for name in ("flat", "apart")] == [None] * 2


def test_nothing_is_ranked_by_them():
    results = tc.map_models(tc.crossv_kfold(DATA, seed=1), tc.lm, ["y ~ x", "y ~ z"])
    assert tc.collect_metrics(results, *BOTH)["direction"].null_count() == 4
    for verb in (tc.select_best, tc.compare_models, tc.permutation_importance):
        with pytest.raises(tc.SpecError, match="calibration_slope has a target"):
            verb(results, tc.calibration_slope)
    with pytest.raises(tc.SpecError, match="calibration_slope has a target"):
        tc.tuned(tc.knn, grid={"k": [1]}, resampler=tc.crossv_loo, metric=tc.calibration_slope)


def test_more_classes_need_an_event():
    model = tc.multinom("g ~ y", DATA)
    with pytest.raises(tc.SpecError, match="for_event"):
        tc.calibration_slope(model, DATA)
    logit = special.logit(model.predict(DATA, "prob")["b"].to_numpy())
    assert_close(
        [tc.calibration_slope.for_event("b")(model, DATA)],
        logistic(1.0 * (DATA["g"] == "b").to_numpy(), logit)[:1],
        1e-6,
    )


def test_a_certain_and_wrong_prediction_leaves_no_slope():
    results = tc.map_models(tc.crossv_kfold(DATA, seed=1), tc.knn, "ill ~ x", k=3)
    with pytest.warns(UserWarning, match="certain and wrong"):
        assert tc.collect_metrics(results, *BOTH, pooled=True)["mean"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("metric", [*BOTH, tc.calibration_slope.weighted("w")])
@pytest.mark.parametrize("n", [14, 200])
def test_draws_score_as_their_own_rows_do(metric, n):
    """Some draws of few rows are separated, or lie far from the line of all the rows."""
    rng = np.random.default_rng(2)
    prob = special.expit(rng.normal(size=n))
    truth = (rng.uniform(size=n) < prob).astype(int)
    flat = pl.DataFrame({"truth": truth, "pred": truth, "prob": prob, "weight w": rng.uniform(size=n)})
    rows, lengths = rng.integers(n, size=300 * n), np.full(300, n)
    found = metric.scorer_of_draws(flat)(rows, lengths)
    assert np.isfinite(found).sum() > 100
    np.testing.assert_allclose(found, metric.score_fits(flat[rows], lengths)[0], rtol=1e-7, atol=1e-9)
