from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data

import tidycv as tc
from tidycv.models.wrappers.original_scale import OriginalScaleModel

STEPS = tc.recipe("y ~ x + z + g").step_normalize().step_other()
FITTERS = {
    "alone": tc.original_scale(tc.glmnet),
    "outside": tc.original_scale(tc.workflow(STEPS, tc.glmnet)),
    "inside": tc.workflow(STEPS, tc.original_scale(tc.glmnet)),
}


@pytest.mark.parametrize("left", ["log(y)", "sqrt(y)", "log1p(y)"])
@pytest.mark.parametrize("name", FITTERS)
def test_the_inner_shortcut_gives_what_refitting_gives(name, left, monkeypatch):
    folds = tc.crossv_kfold(sample_data(), 3, seed=1)
    options = {"formulas": f"{left} ~ x + z + g", "grid": {"penalty": [0.001, 0.02]}, "weights": "w"}
    refitted = tc.map_models(folds, FITTERS["alone"], sweep=False, **options)
    monkeypatch.setattr(OriginalScaleModel, "__init__", None)  # so that a real fit would fail
    quick = tc.map_models(folds, FITTERS[name], **options)
    for field in ("pred", "truth"):
        assert_close(predicted(quick, field), predicted(refitted, field))


@pytest.mark.parametrize("name", FITTERS)
def test_it_passes_on_what_needs_no_data(name):
    model = FITTERS[name]("log(y) ~ x + z", sample_data(), penalty=0.01)
    assert list(model.coef) == ["(Intercept)", "x", "z"]
    assert (model.response_label, model.nobs, FITTERS[name].simpler) == ("y", 60, {"penalty": "larger"})
    with pytest.raises(tc.NotOffered):
        tc.add_predictions(sample_data(), model, se=True)
    assert not hasattr(model, "residuals")
    assert_close(model.response(sample_data()), sample_data()["y"])


def test_a_response_that_a_step_changes_too_is_refused():
    fitter = tc.original_scale(tc.workflow(tc.recipe("y ~ x").step_log("y"), tc.glmnet))
    with pytest.raises(ValueError, match="step_log"):
        tc.map_models(tc.crossv_kfold(sample_data(), 3, seed=1), fitter, "log(y) ~ x", penalty=0.1)


def test_smearing_skips_the_rows_that_the_fit_drops():
    data = pl.DataFrame({"y": [1, 10, 100, 7, None], "w": [1, 1, 2, 0, 1]})
    model = tc.original_scale(tc.lm)("log(y) ~ 1", data, weights="w")
    assert model.nobs == 3
    assert_close(model.predict(data), np.full(5, 211 / 4))


@pytest.mark.parametrize(
    "fitter",
    [
        partial(tc.lm, weights="w"),
        partial(tc.glmnet, weights="w", penalty=1e6),
        lambda formula, data: tc.lm(formula, data, weights="w"),
    ],
)
def test_smearing_uses_the_weights_that_the_fitter_holds(fitter):
    data = {"y": [1, 10, 100, 1], "x": [0, 1, 1, 2], "w": [5, 1, 1, 5]}
    assert_close(tc.original_scale(fitter)("log(y) ~ x", data).predict(data), [10] * 4)
