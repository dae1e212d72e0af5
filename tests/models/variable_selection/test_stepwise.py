import pickle
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, fitter_of, predicted, quiet, r_data, sample_data
from polars.testing import assert_frame_equal

import tidycv as tc
from tidycv.models.variable_selection import regression_judges


def unordered(names):
    return [sorted(name.replace(":", " ").split()) for name in names]


@cases("steps")
def test_matches_r(case):
    data = r_data(case["data"])
    model = tc.stepwise(fitter_of(case), **case["search"])(case["formula"], data, **case["args"])
    path = model.path.filter(~(pl.col("aic").diff().fill_null(0) > 1e-7))  # R takes such a last step, but hides it
    assert unordered(path["step"]) == unordered(case["step"])
    assert_close(path["aic"], case["aic"], 1e-7)
    assert list(model.coef) == case["term"]
    assert_close(model.predict(data.drop_nulls().head(5)), case["fitted"], 1e-6)


def plain(formula, data, **args):
    """A third party's fitter, which offers no more than it must."""
    fit = tc.glm(formula, data, **args)
    return SimpleNamespace(predict=fit.predict, glance=fit.glance)


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_any_fitter_with_an_aic_is_refitted_along_the_same_path(response, family, k):
    formula, data = f"{response} ~ x * g + z + I(2 * z) + w", sample_data()
    refitted, quick = (tc.stepwise(f, scope="~ . + z:w", k=k)(formula, data, family=family) for f in (plain, tc.glm))
    assert refitted.formula == quick.formula
    assert_close(refitted.path["aic"], quick.path["aic"])
    assert tc.add_residuals(data, refitted)["resid"].null_count() == 0


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, plain])
def test_models_are_compared_on_the_rows_that_all_can_use(fitter):
    data = sample_data().with_columns(gappy=pl.when(pl.int_range(60) % 3 > 0).then(pl.int_range(60) % 7))
    search, formula = tc.stepwise(fitter), "y ~ poly(x, 3, raw=TRUE) + z + gappy"
    with pytest.warns(UserWarning, match="complete in every term"):
        model = search(formula, data)
    assert model.path.equals(search(formula, data.drop_nulls()).path)
    assert "gappy" not in model.formula
    assert model.glance()["nobs"] == 60


def test_from_an_empty_model_the_dot_of_a_scope_is_every_column():
    data = sample_data().select("y", "x", "z", "w")
    assert tc.stepwise(tc.lm, scope="~ .")("y ~ 1", data).formula == "y ~ x + z"


def test_the_model_acts_as_the_chosen_fit():
    data = sample_data()
    model = pickle.loads(pickle.dumps(tc.stepwise(tc.lm)("y ~ x + z + w", data)))
    with pytest.warns(UserWarning, match="a search chose"):
        table = tc.tidy(model)
    assert table.equals(tc.tidy(tc.lm("y ~ x + z", data)))
    assert "- w" in repr(model)
    assert "too small" in model.summary()


def test_a_workflow_keeps_the_path():
    fitter = tc.workflow(tc.recipe("y ~ x + z + w").step_normalize(), tc.stepwise(tc.lm))
    assert fitter("y ~ .", sample_data()).path["step"].to_list() == ["", "- w"]


def test_selection_on_noise_scores_as_noise():
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(50, 21))).rename({"column_0": "y"})
    results = tc.map_models(tc.crossv_kfold(noise, 5, seed=1), tc.stepwise(tc.lm), "y ~ .")
    assert tc.collect_metrics(results, tc.rsquare, pooled=True)["mean"].item() < 0


@pytest.mark.parametrize(
    ("fitter", "search", "formula", "args", "message"),
    [
        (tc.lm, {"direction": "up"}, "y ~ x", {}, "choose from 'backward'"),
        (tc.lm, {"k": -1}, "y ~ x", {}, "at least 0"),
        (tc.lm, {"scope": ["x"]}, "y ~ x", {}, "dict of 'lower' and 'upper'"),
        (tc.lm, {"scope": {"top": "~ x"}}, "y ~ x", {}, "choose from 'lower'"),
        (tc.lm, {"scope": "~ z"}, "y ~ x", {}, "which the scope lacks"),
        (tc.lm, {"scope": {"lower": "~ z"}}, "y ~ x", {}, "which the formula lacks"),
        (tc.lm, {}, "y ~ x", {"famly": "poisson"}, "'famly'"),
        (tc.lm, {}, "y ~ factor(round(x, 6))", {}, "give the other terms as scope="),
        (tc.glm, {}, "count ~ x", {"family": "quasipoisson"}, "has no AIC"),
        (tc.knn, {}, "y ~ x", {}, "has an aic"),
    ],
)
def test_bad_arguments_are_refused_with_a_fix(fitter, search, formula, args, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tc.stepwise(fitter, **search)(formula, sample_data(), **args)


FORWARD = tc.stepwise(tc.lm, scope="~ .", k=0)  # with no charge, it adds every term that it may


@pytest.mark.parametrize("fitter", [FORWARD, tc.workflow(tc.recipe("y ~ x"), FORWARD)])
def test_the_dot_of_a_scope_leaves_out_weights_and_offsets(fitter):
    data = sample_data().select("y", "x", "z", "w")
    assert list(fitter("y ~ 1 + offset(z)", data, weights="w").coef) == ["(Intercept)", "x"]
    folds = tc.crossv_kfold(data, 3, seed=1)
    found, want = (
        tc.map_models(folds, *pair, weights="w") for pair in [(fitter, "y ~ offset(z)"), (tc.lm, "y ~ x + offset(z)")]
    )
    assert_close(predicted(found), predicted(want))


def test_the_dot_of_a_scope_leaves_out_by_columns_and_refuses_row_numbers():
    data = sample_data().select("y", "x", "g")
    assert {fit.model.formula for fit in tc.fit_with(data, FORWARD, "y ~ 1", by="g")["model"]} == {"y ~ x"}
    with pytest.raises(ValueError, match="row numbers"):
        FORWARD("y ~ 1", data.with_row_index(""))


def test_a_workflow_goes_outside_the_search():
    inner = tc.workflow(tc.recipe("y ~ .").step_impute_median(), tc.lm)
    for fitter in (inner, tc.original_scale(inner)):
        with pytest.raises(ValueError, match=r"workflow\(recipe, stepwise"):
            tc.stepwise(fitter)


@pytest.mark.parametrize(
    ("response", "args"),
    [
        ("ill", {"family": "binomial"}),
        ("count", {"family": "poisson", "weights": "w"}),
        ("y", {"family": "Gamma"}),
    ],
)
@pytest.mark.parametrize("scope", [None, "~ .^2 + I(2 * z) + I(ill & x > 5)"])
def test_neighbours_fitted_together_give_the_path_of_those_fitted_alone(response, args, scope, monkeypatch):
    formula = f"{response} ~ x + z + g + I(z^2) + sin(9 * x) + cos(9 * z) + offset(x / 999)"
    fitter, data = tc.stepwise(tc.glm, scope=scope), sample_data(200)
    with quiet(), mock.patch.object(regression_judges, "solve", side_effect=regression_judges.solve) as solve:
        together = fitter(formula, data, **args)
        fitted_alone = solve.call_count
        monkeypatch.setattr(regression_judges.GeneralizedJudge, "_fit_together", lambda *_: None)
        alone = fitter(formula, data, **args)
    assert fitted_alone == 1 if scope is None else fitted_alone < solve.call_count / 2
    assert_frame_equal(together.path, alone.path, rel_tol=1e-9)
