from functools import partial

import pytest
from helpers import assert_close, sample_data
from statsmodels.genmod.families import Tweedie

import tidycv as tc

DATA, OTHER = sample_data(), sample_data(seed=1)
STEPS = tc.recipe("y ~ x + z").step_normalize()


@pytest.mark.parametrize(
    ("fitter", "response", "args"),
    [
        (tc.lm, "y", {"weights": "w"}),
        (tc.glm, "y", {"family": "Gamma", "link": "log", "weights": "w"}),
        (tc.glm, "count", {"family": Tweedie(var_power=1.5)}),
        (tc.glm_nb, "I(count^2)", {"weights": "w"}),
        (tc.rlm, "y", {"k": 1, "weights": "w"}),
        (tc.multinom, "g", {"weights": "w"}),
        (tc.original_scale(tc.lm), "log(y)", {"weights": "w"}),
    ],
)
def test_a_refit_keeps_every_argument(fitter, response, args):
    fit = partial(fitter, context={"power": 2}, **args)
    updated = tc.update(fit(f"{response} ~ I(x^power) + w", DATA), ". ~ . - w + z", data=OTHER)
    want = fit(f"{response} ~ I(x^power) + z", OTHER)
    assert type(updated) is type(want) and updated.predict(DATA).equals(want.predict(DATA))


def test_a_model_is_refitted_to_its_own_rows_and_its_dot_is_written_out():
    assert tc.update(tc.lm("y ~ .", DATA["y", "x", "z"]), "~ . - x").coef == tc.lm("y ~ z", DATA).coef


def test_a_new_family_brings_its_own_link():
    model = tc.glm("y ~ x", DATA, family="gaussian", link="log")
    assert tc.update(model, family="Gamma").family.link_name == "inverse"
    assert tc.update(model, link="sqrt").title == "glm(y ~ x, family=gaussian, link=sqrt)"


def test_a_workflow_still_takes_raw_rows():
    workflow = tc.workflow(STEPS, tc.lm)
    want = workflow("y ~ x", DATA, weights="w").predict(OTHER)
    assert_close(tc.update(workflow("y ~ .", DATA, weights="w"), "~ . - z", data=DATA).predict(OTHER), want)
    assert_close(tc.update(tc.fit_with(DATA, workflow, weights="w")["model"][0], "~ . - z").predict(OTHER), want)


def test_a_threshold_is_kept_and_a_search_is_not_repeated():
    results = tc.map_models(tc.crossv_kfold(DATA, 2, seed=1), tc.glm, "ill ~ z", family="binomial")
    model = tc.select_best(tc.at_threshold(results, [0.8]), tc.accuracy).fit(DATA)
    want = tc.glm("ill ~ z + x", DATA, family="binomial").predict(DATA) > 0.8
    assert tc.update(model, "~ . + x").predict(DATA, "class").to_list() == want.to_list()
    assert tc.update(tc.stepwise(tc.lm)("y ~ x + w", DATA), "~ . + w + z").formula == "y ~ x + w + z"


def test_a_results_frame_knows_how_to_refit_any_model():
    model = tc.update(tc.fit_with(DATA, tc.knn, "y ~ x", k=3)["model"][0], "~ . + z")
    assert model.predict(OTHER).equals(tc.knn("y ~ x + z", DATA, k=3).predict(OTHER))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.update(tc.workflow(STEPS, tc.lm)("y ~ .", DATA), data=OTHER), "call it again"),
        (lambda: tc.update(tc.workflow(STEPS, tc.lm)("y ~ .", DATA)), "as data="),
        (lambda: tc.update(tc.knn("y ~ x", DATA), data=DATA), "call its fitter again"),
        (lambda: tc.update(tc.glmnet("y ~ x", DATA, penalty=0.1), ". ~ . + g"), "call its fitter again"),
        (lambda: tc.update(tc.workflow(STEPS, tc.rlm)("y ~ .", DATA)), "call it again"),
        (lambda: tc.update(tc.workflow(STEPS, tc.lm)("y ~ .", DATA), "~ . + g", data=DATA), "recipe's formula"),
        (lambda: tc.update(tc.workflow(STEPS, tc.lm)("y ~ .", DATA), weights="x", data=DATA), "as a predictor"),
        (lambda: tc.update(tc.regsubsets("y ~ x + z", DATA, size=1)), "call regsubsets again"),
        (lambda: tc.update(tc.fit_with(DATA, tc.lm, "y ~ x")), "one model"),
        (lambda: tc.update(tc.lm("y ~ x", DATA), DATA), "as data="),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_workflow_takes_new_weights():
    fitter = tc.workflow(STEPS, tc.lm)
    assert tc.update(fitter("y ~ .", DATA), weights="w", data=DATA).coef == fitter("y ~ .", DATA, weights="w").coef
