import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc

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
