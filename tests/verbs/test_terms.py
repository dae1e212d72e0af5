import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
MODEL = tc.lm("y ~ x * g + z", DATA)
VERBS = [tc.drop1, lambda model, **data: tc.add1(model, "~ .^2", **data), tc.anova]


@pytest.mark.parametrize("verb", VERBS)
def test_wrappers_give_the_table_of_the_fit_inside(verb):
    formula = "log(y) ~ x + z"
    want = verb(tc.lm(formula, DATA))["p_value"]
    tuned = tc.tuned(tc.lm, grid={"weights": [None]}, resampler=lambda d: tc.crossv_kfold(d, 2, seed=1), metric=tc.rmse)
    for fitter in (tc.original_scale(tc.lm), tc.stepwise(tc.lm, k=0), tuned):
        assert_close(verb(fitter(formula, DATA))["p_value"], want)
    assert_close(verb(tc.caret.train(formula, DATA, seed=1))["p_value"], want)
    workflow = tc.workflow(tc.recipe("y ~ x + z").step_normalize(), tc.lm)
    assert_close(verb(workflow(formula, DATA), data=DATA)["p_value"], want)
    assert_close(verb(tc.fit_with(DATA, workflow, formula))["p_value"], want)
    with pytest.raises(ValueError, match="pass them as data="):
        verb(workflow(formula, DATA))


@pytest.mark.parametrize("verb", [*VERBS, tc.vif])
def test_a_results_frame_gives_a_table_for_each_fit(verb):
    table = verb(tc.fit_with(DATA, tc.lm, "y ~ x + z", by="g")).filter(id="g=b")
    want = verb(tc.lm("y ~ x + z", DATA.filter(g="b")))
    assert_close(table[want.columns[-2]], want[want.columns[-2]])


@pytest.mark.parametrize("verb", [tc.drop1, tc.anova])
def test_an_absorbed_factor_changes_no_test(verb):
    data = sample_data(400).with_columns(site=np.arange(400) % 40)
    absorbed, plain = (
        tc.glm(f"count ~ x * g + {term}", data, family="poisson")
        for term in ("factor(site)", "C(factor(site), contr.sum)")
    )
    assert absorbed.absorbed and not plain.absorbed
    assert_close(verb(absorbed)["statistic"], verb(plain)["statistic"], 1e-6)


def test_a_scope_picks_terms_in_any_spelling():
    want = tc.drop1(MODEL).filter(pl.col("term") != "z")
    assert tc.drop1(MODEL, "~ g:x").equals(want) and tc.drop1(MODEL, ["x:g"]).equals(want)
    assert tc.add1(MODEL, ["w", "w:z", "I(w > 1)"])["term"].to_list() == ["<none>", "w", "I(w > 1)"]


def test_add1_compares_all_models_on_the_same_rows():
    data = DATA.with_columns(DATA["z"].clone().scatter([0, 1], None))
    with pytest.warns(UserWarning, match="58 of the fit's 60 rows"):
        table = tc.add1(tc.lm("y ~ x", data), "~ . + z + g")
    assert_close(table["p_value"], tc.add1(tc.lm("y ~ x", data[2:]), "~ . + z + g")["p_value"])


def test_a_subset_of_columns_is_tested_as_it_stands():
    model = tc.regsubsets("y ~ w + x + g", DATA, size=2)
    want = tc.lm("y ~ x + I(g == 'b')", DATA)
    assert list(model.coef) == ["(Intercept)", "x", "gb"]
    assert_close(tc.drop1(model)["p_value"].drop_nulls(), tc.drop1(want)["p_value"].drop_nulls())
    assert_close(tc.anova(model)["p_value"].drop_nulls(), tc.anova(want)["p_value"].drop_nulls())
    assert_close(tc.vif(model)["vif"], tc.vif(want)["vif"])


def test_vif_needs_no_rows():
    want = [1 / (1 - tc.glance(tc.lm("x ~ z", DATA))["r_squared"].item())] * 2
    assert_close(tc.vif(tc.workflow(tc.recipe("y ~ x + z"), tc.lm)("y ~ .", DATA))["vif"], want)
    assert_close(tc.vif(tc.rlm("y ~ x + z", DATA))["vif"], want)
    assert tc.vif(tc.lm("y ~ 1", DATA)).is_empty()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.drop1(MODEL, "x"), "x cannot be dropped while x:g"),
        (lambda: tc.drop1(MODEL, "w"), "not a term of the model"),
        (lambda: tc.drop1(MODEL, 3), "scope must be"),
        (lambda: tc.add1(MODEL, "~ x + z"), "no term that the model lacks"),
        (lambda: tc.add1(MODEL, "~ . + nowhere"), "'nowhere' is not a column"),
        (lambda: tc.drop1(tc.knn("y ~ x", DATA)), "lm or glm"),
        (lambda: tc.vif(tc.lm("y ~ x + I(2 * x)", DATA)), r"I\(2 \* x\)' is infinite"),
        (lambda: tc.vif(tc.knn("y ~ x + z", DATA)), "vcov"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
