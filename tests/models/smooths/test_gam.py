import re

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data(120).with_columns(few=pl.int_range(120) % 4)
RICH = "y ~ g + s(x, by = g, k = 5) + s(z, w, k = 8) + te(z, count, k = 3)"


def edf(model):
    return model.smooths()["edf"].to_list()


def test_the_terms_have_mgcvs_names_and_tidy_has_the_parametric_ones():
    model = tc.gam(RICH + " + s(x, by = few, k = 4)", DATA)
    assert model.smooths()["term"].to_list() == ["s(x):ga", "s(x):gb", "s(x):gc", "s(z,w)", "te(z,count)", "s(x):few"]
    assert tc.tidy(model)["term"].to_list() == ["(Intercept)", "gb", "gc"]
    assert model.glance()["edf"] == pytest.approx(3 + sum(edf(model)))
    assert model.influence()["hat"].sum() == pytest.approx(120 - model.df_residual)
    assert "te(z,count)" in model.summary()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("ill", "binomial"), ("count", "poisson")])
def test_a_fixed_cubic_smooth_is_a_natural_spline(response, family):
    knots = np.quantile(DATA["x"], [1 / 3, 2 / 3]).tolist()
    smooth = tc.gam(f"{response} ~ s(x, bs = 'cr', k = 4, fx = TRUE) + z", DATA, family=family)
    plain = tc.glm(f"{response} ~ ns(x, knots = at) + z", DATA, family=family, context={"at": knots})
    new = pl.DataFrame({"x": [-3.0, 4, 12], "z": 0.5})
    for verb in (
        lambda model: tc.add_predictions(new, model, se=True, interval="confidence"),
        lambda model: tc.marginal_effects(model, DATA, ["x", "z"])["estimate", "std_error"],
        lambda model: tc.augment(model)["hat", "cooksd"],
    ):
        assert_close(verb(smooth).to_numpy().ravel(), verb(plain).to_numpy().ravel(), 1e-5)


@pytest.mark.parametrize("method", ["GCV.Cp", "REML"])
def test_units_and_origins_change_no_fit(method):
    moved = DATA.with_columns(x=1e12 * pl.col("x") + 1e17, y=1e-9 * (pl.col("y") + 1e7))
    fits = [tc.gam("y ~ s(x) + z", rows, method=method) for rows in (DATA, moved)]
    assert_close(edf(fits[1]), edf(fits[0]), 1e-4)
    assert_close(1e9 * fits[1].predict(moved) - 1e7, fits[0].predict(DATA), 1e-5)


def test_an_exact_line_is_fitted_by_a_line():
    assert edf(tc.gam("I(2 * x) ~ s(x)", DATA)) == pytest.approx([1], abs=0.05)


def test_a_far_outlier_changes_the_curve_no_more_than_a_near_one():
    fits = [tc.gam(f"y ~ s(ifelse(x > 8.9, {far}, x))", DATA, method="REML") for far in (1e3, 2e4)]
    assert_close(fits[1].fitted, fits[0].fitted, 1e-3)


def test_rows_of_weight_zero_and_incomplete_rows_place_no_knots():
    weighted = DATA.with_columns(
        w=pl.when(pl.col("x") > 2).then("w").otherwise(0), z=pl.when(pl.col("x") < 8).then("z")
    )
    fits = [
        tc.gam("y ~ s(x) + s(z)", rows, weights="w")
        for rows in (weighted, weighted.filter(pl.col("w") > 0).drop_nulls())
    ]
    assert_close(fits[0].predict(DATA), fits[1].predict(DATA))
    assert fits[0].predict(weighted).is_null().equals(weighted["z"].is_null(), check_names=False)


def test_a_plain_term_keeps_the_line_that_a_smooth_also_has():
    both, alone = tc.gam("y ~ x + s(x)", DATA, method="REML"), tc.gam("y ~ s(x)", DATA, method="REML")
    assert_close(both.predict(DATA), alone.predict(DATA), 1e-6)
    assert edf(both)[0] == pytest.approx(edf(alone)[0] - 1, abs=1e-4)


def test_a_new_level_of_by_is_unseen():
    model, new = tc.gam("y ~ s(x, by = g, k = 4)", DATA), {"x": [2.0, 2.0], "g": ["c", "new"]}
    with pytest.raises(tc.InputError, match="'new', unseen"):
        model.predict(new)
    only_c = model.predict(DATA.with_columns(x=2.0)).filter(DATA["g"] == "c")[0]
    assert model.predict(new, unseen="null").to_list() == [pytest.approx(only_c), None]


def test_a_level_without_events_warns_and_leaves_the_curve_to_the_others():
    rows = DATA.with_columns(pl.col("count") * (pl.col("g") != "a"))
    formula = "count ~ g + s(z, bs = 'cr', k = 3)"
    with pytest.warns(UserWarning, match="separation in gam"):
        model = tc.gam(formula, rows, family="poisson", method="REML")
    others = rows.filter(pl.col("g") != "a")
    assert_close(model.predict(others), tc.gam(formula, others, family="poisson", method="REML").predict(others), 0.01)


def test_separation_by_a_curve_warns():
    with pytest.warns(UserWarning, match="separation in gam"):
        tc.gam("I(x > 3 & x < 6) ~ s(x)", DATA, family="binomial")


@pytest.mark.parametrize(
    ("terms", "rows", "fix"),
    [
        ("s(few)", 120, "s(few, k = 4)"),
        ("s(few, bs = 'cc') + te(x, I(-few))", 120, 's(few, k = 4, bs = "cc") + te(x, I(-few), k = c(5, 4))'),
        ("s(x, by = g, k = 20) + s(z)", 40, "s(x, k = 11, by = g)"),
        ("s(x) + s(z)", 8, "s(x, k = 4) + s(z, k = 4)"),
    ],
)
def test_too_large_a_k_gets_one_that_works(terms, rows, fix):
    with pytest.raises(tc.InputError, match=re.escape(f"; write {fix}") + "$"):
        tc.gam(f"y ~ {terms}", DATA[:rows])
    assert tc.gam(f"y ~ {fix}" + " + s(z)" * ("by" in fix), DATA[:rows], method="REML").converged


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(ill)", "2 distinct values of ill.*plain term"),
        ("s(g)", r"s\(x, by = g\)"),
        ("s(x, k = 2)", "k = 3 or more"),
        ("s(x, k = 4.5)", "whole number"),
        ("s(x, k = c(4, 5))", "2 values of k"),
        ("s(x, bs = 'ps')", "choose from"),
        ("s(x, sp = 1)", "takes k, bs, by and fx"),
        ("s(x, fx = 2)", "TRUE or FALSE"),
        ("s(x, x)", "different variables"),
        ("s(x, z, w)", "write te"),
        ("s(poly(x, 2))", "one column"),
        ("s(x) + s(x, k = 4)", "twice"),
        ("s(x, I(2 * x))", "on a line"),
        ("s(ifelse(x > 8.9, 1e9, x))", "unevenly spread"),
        ("0", "no coefficients"),
    ],
)
def test_a_bad_term_is_refused(terms, message):
    with pytest.raises(tc.InputError, match=message):
        tc.gam(f"y ~ {terms}", DATA)


def test_verbs_that_would_mislead_are_refused_and_other_fitters_name_gam():
    model = tc.gam("y ~ s(x) + z + w", DATA)
    for verb in (tc.anova, tc.drop1, tc.vif, lambda fit: tc.anova(tc.lm("y ~ x", DATA), fit)):
        with pytest.raises(tc.NotOffered, match=r"ns\(x, df\)"):
            verb(model)
    with pytest.raises(tc.SpecError, match="fit it with gam"):
        tc.lm("y ~ s(x)", DATA)


def test_update_keeps_the_family_and_the_method():
    model = tc.update(tc.gam("y ~ s(x)", DATA, family="Gamma", link="log", method="REML"), ". ~ . + s(z)")
    assert model.title == "gam(y ~ s(x) + s(z), family=Gamma, link=log, method=REML)"


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_fold_is_the_fit_to_its_own_rows(n_jobs):
    folds = tc.crossv_kfold(DATA, 2, seed=1)
    results = tc.map_models(folds, tc.gam, "y ~ s(x, k = size) + g", grid={"size": [4, 8]}, n_jobs=n_jobs)
    for row in results.iter_rows(named=True):
        own = tc.gam(row["formula"], row["train"].to_polars())
        assert_close([one["pred"] for one in row["predictions"]], own.predict(row["test"]))
        assert_close(row["model"].influence()["hat"], own.influence()["hat"])
    assert tc.tidy(results).height == 12


def test_a_loaded_model_keeps_its_smooths_and_takes_its_rows_back(tmp_path):
    model = tc.gam(RICH, DATA)
    tc.save(model, tmp_path / "model")
    loaded = tc.load(tmp_path / "model")
    assert loaded.smooths().equals(model.smooths())
    assert_close(tc.augment(loaded, DATA)["cooksd"], tc.augment(model)["cooksd"])


def test_a_workflow_passes_on_the_variables_of_smooths():
    model = tc.workflow(tc.recipe("y ~ x + z").step_normalize(), tc.gam)("y ~ s(x) + .", DATA)
    assert_close(model.predict(DATA), tc.gam("y ~ s(x) + z", DATA).predict(DATA), 1e-6)
