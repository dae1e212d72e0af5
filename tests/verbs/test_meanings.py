import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data
from sklearn.decomposition import PCA

import tidycv as tc
from tidycv.caret.preprocess import preprocessed

DATA = sample_data()


@pytest.mark.parametrize("fitter", [tc.lm, tc.rlm, tc.workflow(tc.recipe("y ~ x + g"), tc.lm)])
def test_a_resample_without_the_reference_level_has_no_contrasts(fitter):
    data = DATA.with_columns(g=pl.Series(["a"] + ["b", "c"] * 29 + ["b"]))
    straps = tc.bootstrap(data, 12, seed=2)
    has_reference = [0 in train.idx for train in straps["train"]]
    with quiet():
        results = tc.map_models(straps, fitter, "y ~ x + g")
    with pytest.warns(UserWarning, match="lack a reference level"):
        table = tc.tidy(results)
    for term, want in (("x", [True] * 12), ("gc", has_reference), ("(Intercept)", has_reference)):
        assert table.filter(term=term)["estimate"].is_not_null().to_list() == want
    with quiet():
        got, want = (
            tc.boot_intervals(rows).filter(term="gc") for rows in (table, tc.tidy(results.filter(has_reference)))
        )
    assert not all(has_reference) and got["conf_low", "conf_high"].equals(want["conf_low", "conf_high"])


@pytest.mark.parametrize(
    ("fitter", "formula", "args"),
    [
        (tc.stepwise(tc.lm), "y ~ x + w", {}),
        (tc.workflow(tc.recipe("y ~ x + w"), tc.stepwise(tc.lm)), "y ~ .", {}),
        (tc.regsubsets, "y ~ x + w + I(w^2)", {"size": 2}),
    ],
)
def test_a_term_that_a_search_left_out_counts_as_zero(fitter, formula, args):
    results = tc.map_models(tc.bootstrap(sample_data(), 15, seed=1), fitter, formula, **args)
    want = [model.coef.get("w", 0) for model in results["model"]]
    assert 0 < want.count(0) < 15
    table = tc.tidy(results)
    assert_close(table.filter(term="w")["estimate"], want)
    assert_close(tc.boot_intervals(table).filter(term="w")["estimate"], [sum(want) / 15])


@pytest.mark.filterwarnings("ignore:some held-out rows")
def test_a_level_that_a_draw_lacks_is_not_taken_for_one_left_out():
    data = sample_data().with_columns(g=pl.when(pl.int_range(pl.len()) == 1).then(pl.lit("rare")).otherwise("g"))
    straps = tc.bootstrap(data, 10, seed=1)
    table = tc.tidy(tc.map_models(straps, tc.stepwise(tc.lm, k=0), "y ~ x + g"))
    assert table.filter(term="grare").height == sum(1 in cell.idx for cell in straps["train"]) < 10


@pytest.mark.filterwarnings("ignore")
def test_a_class_that_a_resample_lacks_is_not_taken_for_one_left_out():
    data = sample_data()
    folds = tc.crossv_manual(
        data, [(range(50), [59]), ((data["g"] != "c").arg_true()[1:], (data["g"] != "c").arg_true()[:1])]
    )
    assert tc.tidy(tc.map_models(folds, tc.multinom, "g ~ x"))["estimate"].ne(0).all()


@pytest.mark.parametrize("formula", ["y ~ x + I(2 * x) + g", "y ~ g / x"])
def test_a_sweep_blanks_the_coefficients_that_refits_blank(formula):
    data = DATA.with_columns(g=pl.when(pl.int_range(pl.len()) == 5).then(pl.lit("q")).otherwise("g"))
    folds = tc.crossv_kfold(data, 3, seed=1)
    with quiet():
        swept, refitted = (tc.tidy(tc.map_models(folds, tc.lm, formula, sweep=sweep)) for sweep in (True, False))
    assert_close(swept["estimate"], refitted["estimate"])


RARE_FIRST = DATA.with_columns(g=pl.Series(["a"] + ["b", "c"] * 29 + ["b"]), y=pl.col("y") + np.arange(60) % 2 * 50)
STRAPS = tc.bootstrap(RARE_FIRST, 8, seed=2)
HAS_FIRST = [0 in train.idx for train in STRAPS["train"]]


def estimated(table, **labels):
    """For each of `STRAPS`, whether the table has a number for a coefficient."""
    ids = table.filter(**labels).drop_nulls("estimate")["id"]
    return [id in ids for id in STRAPS["id"]]


def quiet_tidy(*args, **options):
    with quiet():
        return tc.tidy(tc.map_models(*args, **options))


@pytest.mark.parametrize("fitter", [tc.lm, tc.stepwise(tc.lm, k=0), tc.stepwise(tc.lm)])
def test_dummies_of_a_recipe_keep_one_reference_level(fitter):
    table = quiet_tidy(STRAPS, tc.workflow(tc.recipe("y ~ x + g").step_dummy().step_normalize(), fitter))
    assert not all(HAS_FIRST) and all(estimated(table, term="x"))
    for term in ("(Intercept)", "g_b", "g_c"):
        assert estimated(table, term=term) == HAS_FIRST


def test_carets_dummies_keep_one_reference_level():
    table = quiet_tidy(STRAPS, preprocessed(tc.lm, "center"), "y ~ x + g")
    assert estimated(table, term="gc") == HAS_FIRST and all(estimated(table, term="x"))


def test_one_hot_dummies_lose_their_meaning_only_without_the_last_level():
    straps = tc.bootstrap(RARE_FIRST.with_columns(pl.col("g").replace("a", "z")), 8, seed=2)
    table = quiet_tidy(straps, tc.workflow(tc.recipe("y ~ g").step_dummy(one_hot=True), tc.lm))
    assert estimated(table, term="g_b") == HAS_FIRST


def test_multinom_keeps_one_reference_class():
    assert estimated(quiet_tidy(STRAPS, tc.multinom, "g ~ 1"), **{"class": "c"}) == HAS_FIRST


def test_multinom_blanks_what_takes_in_an_aliased_column():
    table = quiet_tidy(STRAPS, tc.multinom, "ill ~ x + I(x + (g == 'a'))")
    assert estimated(table, term="x") == HAS_FIRST


def test_an_interaction_has_one_name_whatever_the_order_of_the_search():
    a, b, noise = np.random.default_rng(3).normal(size=(3, 120))
    straps = tc.bootstrap({"a": a, "b": b, "y": a + b + 0.25 * a * b + noise}, 20, seed=1)
    results = tc.map_models(straps, tc.stepwise(tc.lm, scope="~ a * b"), "y ~ 1")
    coefs = [model.coef for model in results["model"]]
    assert {name for coef in coefs for name in coef} >= {"a:b", "b:a"}
    table = tc.tidy(results).filter(pl.col("term").str.contains(":"))
    assert table["term"].to_list() == ["a:b"] * 20
    assert_close(table["estimate"], [coef.get("a:b", coef.get("b:a", 0)) for coef in coefs])


NORMALIZED = tc.recipe("y ~ .").step_normalize()


@pytest.mark.parametrize(
    "fitter",
    [
        tc.workflow(NORMALIZED.step_pca(num_comp=1), tc.lm),
        tc.workflow(NORMALIZED.step_transform(PCA(1)), tc.lm),
        preprocessed(tc.lm, "pca"),
    ],
)
def test_a_component_keeps_the_sign_that_it_has_on_all_rows(fitter):
    a, c, noise = np.random.default_rng(1).normal(size=(3, 200))
    data = {"a": a, "c": -0.8 * a + 0.6 * c, "y": a + noise}
    results = tc.map_models(tc.bootstrap(data, 20, seed=1), fitter, "y ~ .")
    _, (term, slope), *_ = fitter("y ~ .", data).coef.items()
    slopes = [model.coef[term] for model in results["model"]]
    with pytest.warns(UserWarning, match="another sign"):
        table = tc.tidy(results)
    assert_close(table.filter(term=term)["estimate"], [own if own * slope > 0 else None for own in slopes])
    assert table.filter(term="(Intercept)")["estimate"].null_count() == 0
