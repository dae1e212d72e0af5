"""The options of `tidy`: on wrappers, on results frames, on hard data and on bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.solving.absorbed import Absorbed

DATA = sample_data().with_columns(firm=np.arange(60) % 7)
GAPPY = DATA.with_columns(DATA["x"].clone().scatter([2, 9], None), DATA["w"].clone().scatter([4, 5], [0, None]))
MODEL = tc.lm("y ~ x", DATA)
OPTIONS = [{"vcov": "HC3"}, {"cluster": "firm"}, {"conf_method": "profile"}]


def assert_same(got, want, tolerance=1e-7):
    for name in want.columns[1:]:
        assert_close(got[name], want[name], tolerance)


def test_the_errors_of_an_lm_are_those_of_statsmodels():
    model = tc.lm("y ~ x + g", DATA, weights="w")
    assert_close(tc.tidy(model, vcov="HC2")["std_error"], model.statsmodels.HC2_se)
    want = model.statsmodels.get_robustcov_results("cluster", groups=DATA["firm"].to_numpy(), use_t=True)
    assert_close(tc.tidy(model, cluster="firm")["p_value"], want.pvalues)


@pytest.mark.parametrize("options", OPTIONS)
def test_rows_that_are_dropped_or_have_no_weight_play_no_part(options):
    gappy = GAPPY.with_columns(GAPPY["firm"].clone().scatter([2, 4], [None, 99]))
    fits = (
        tc.glm("y ~ x", rows, family="Gamma", weights="w")
        for rows in (gappy, gappy.drop_nulls().filter(pl.col("w") > 0))
    )
    assert_same(*(tc.tidy(fit, **options) for fit in fits))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("step", ["step_downsample", "step_upsample"])
def test_a_workflow_is_judged_on_its_baked_rows(options, step):
    steps = getattr(tc.recipe("ill ~ x + z").step_impute_mean(), step)(seed=1)
    model = tc.workflow(steps, tc.glm)("ill ~ .", GAPPY, family="quasibinomial", weights="w")
    baked = model.recipe.bake(GAPPY, training=True).join(DATA["z", "firm"], on="z", maintain_order="left")
    want = tc.glm("ill ~ x + z", baked, family="quasibinomial", weights="w")
    assert_same(tc.tidy(model, data=GAPPY, **options), tc.tidy(want, **options))
    with pytest.raises(ValueError, match="pass them as data="):
        tc.tidy(model, **options)
    with pytest.raises(ValueError, match="data is not the"):
        tc.tidy(model, data=DATA, **options)


@pytest.mark.parametrize("options", [*OPTIONS, {"cluster": DATA["firm"]}])
@pytest.mark.parametrize("fitter", [tc.glm, tc.workflow(tc.recipe("count ~ z"), tc.glm), tc.stepwise(tc.glm)])
def test_each_fit_of_a_results_frame_is_judged_on_its_own_rows(options, fitter):
    results = tc.map_models(tc.bootstrap(DATA, 2, seed=1), fitter, "count ~ z", family="poisson")
    own = {"cluster": "firm"} if "cluster" in options else options
    want = [tc.tidy(tc.glm("count ~ z", train.to_polars(), family="poisson"), **own) for train in results["train"]]
    assert_same(tc.tidy(results, **options), pl.concat(want))


@pytest.mark.parametrize("options", OPTIONS[:2])
def test_an_absorbed_factor_changes_no_error(options, monkeypatch):
    data = sample_data(400).with_columns(firm=np.arange(400) % 7, site=np.arange(400) % 40)
    absorbed = tc.glm("y ~ x + factor(site) + I(2 * x)", data, family="Gamma", link="log")
    monkeypatch.setattr(Absorbed, "find", lambda *_: None)
    plain = tc.glm("y ~ x + factor(site) + I(2 * x)", data, family="Gamma", link="log")
    assert absorbed.absorbed and not plain.absorbed
    assert_same(tc.tidy(absorbed, **options), tc.tidy(plain, **options), 1e-6)


def test_exponentiate_leaves_the_errors_and_tests():
    model = tc.glm("ill ~ z", DATA, family="binomial")
    want = tc.tidy(model, 0.9).with_columns(pl.col("estimate", "conf_low", "conf_high").exp())
    assert tc.tidy(model, 0.9, exponentiate=True).equals(want)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_a_leverage_of_one_blanks_only_the_errors_that_rest_on_it(kind):
    model = tc.lm("y ~ x + alone", DATA.with_columns(alone=np.arange(60) == 7))
    with pytest.warns(UserWarning, match=r"leverage of 1 \(row 7\)"):
        errors = tc.tidy(model, vcov=kind)["std_error"]
    assert_close(errors, [*tc.tidy(tc.lm("y ~ x", DATA.filter(np.arange(60) != 7)), vcov=kind)["std_error"], None])


PANEL = sample_data(400).with_columns(firm=np.arange(400) % 40, year=np.arange(400) // 40)


@pytest.mark.parametrize("most_cells", [0, 10**7], ids=["sparse", "dense"])
@pytest.mark.parametrize(
    ("formula", "cluster", "kept"),
    [
        ("y ~ factor(year)", "year", []),
        ("y ~ x + factor(firm)", "firm", ["x"]),
        ("y ~ x + factor(firm) + factor(year)", ["firm", "year"], ["x"]),
        ("y ~ x + I(firm == 3)", "firm", ["(Intercept)", "x"]),
        ("y ~ x + factor(firm) + I(firm == 3 & year > 4)", "firm", ["x"]),
        (
            "y ~ x + factor(firm) + I(year == 3)",
            "year",
            ["(Intercept)", "x", *(f"factor(firm){n}" for n in range(1, 40))],
        ),
    ],
)
def test_an_effect_that_one_cluster_shows_has_no_error(formula, cluster, kept, most_cells, monkeypatch):
    """A coefficient keeps its error if it does not move when any one cluster's response moves along such an effect."""
    monkeypatch.setattr(Regression, "most_cells", most_cells)
    with pytest.warns(UserWarning, match="only one cluster"):
        table = tc.tidy(tc.lm(formula, PANEL), 0.95, cluster=cluster)
    assert table.drop_nulls("conf_low")["term"].to_list() == kept
    assert table["estimate"].null_count() == 0


@pytest.mark.parametrize("options", OPTIONS[:2])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_level_with_a_constant_response_has_no_robust_error(options, family):
    with quiet():
        model = tc.glm("count ~ 0 + g", DATA.with_columns(pl.col("count") * (pl.col("g") != "a")), family=family)
    with pytest.warns(UserWarning, match="vanish"):
        assert tc.tidy(model, **options)["p_value"].is_null().to_list() == [True, False, False]


def test_an_exact_fit_has_no_robust_errors():
    with pytest.warns(UserWarning, match="vanish"):
        assert tc.tidy(tc.lm("I(3 * x) ~ x + z", DATA), vcov="HC1")["std_error"].null_count() == 3


def test_two_ways_test_on_the_fewer_clusters():
    table = tc.tidy(tc.lm("y ~ x", PANEL), 0.95, cluster=["firm", "year"])
    assert_close((table["conf_high"] - table["estimate"]) / table["std_error"], [2.262157] * 2, 1e-6)  # qt(0.975, 9)


def test_a_pandas_cluster_must_be_known_to_be_in_the_order_of_the_rows():
    data = DATA.to_pandas()
    shuffled = data.sample(frac=1, random_state=1)
    model, want = tc.lm("y ~ x", shuffled), tc.tidy(MODEL, cluster="firm")
    assert_same(tc.tidy(model, cluster=shuffled["firm"]), want)
    assert_same(tc.tidy(model, cluster=shuffled["firm"].rename("other"), data=shuffled), want)
    for options in ({"cluster": data["firm"]}, {"cluster": data["firm"], "data": shuffled}):
        with pytest.raises(ValueError, match="index"):
            tc.tidy(model, **options)


def test_no_other_pandas_argument_is_paired_against_its_index():
    data = DATA.to_pandas()
    backwards = data["firm"][::-1]
    with pytest.raises(ValueError, match="index of 'folds'"):
        tc.crossv_manual(data, backwards)
    with pytest.raises(ValueError, match="index of 'x'"):
        tc.lm("y ~ x", {"y": data["y"], "x": backwards})


@pytest.mark.parametrize("formula", ["ill ~ z + rare", "ill ~ rare", "ill ~ sure"])
def test_under_separation_a_profile_has_one_bound(formula):
    data = DATA.with_columns(rare=pl.col("ill") & (pl.col("x") > 7.5), sure=pl.col("ill") * 2 + pl.col("w"))
    with quiet():
        model = tc.glm(formula, data, family="binomial")
    with pytest.warns(UserWarning, match="never crosses"):
        *_, low, high = tc.tidy(model, conf_method="profile").row(-1)
    rest, _, last = formula.replace("~", "~ 1 +").rpartition(" + ")
    with quiet():
        held = tc.glm(f"{rest} + offset({low} * {last})", data, family="binomial")
    assert high is None
    assert held.deviance - model.deviance == pytest.approx(3.841459, abs=1e-4)


def test_a_saturated_fit_has_no_errors_and_no_profile():
    model = tc.glm("y ~ x", DATA[:2], family="Gamma")
    with pytest.warns(UserWarning, match="only one cluster"):
        assert tc.tidy(model, cluster=[1, 2])["std_error"].null_count() == 2
    with pytest.warns(UserWarning, match="fits its rows exactly"):
        assert tc.tidy(model, conf_method="profile")["conf_low"].null_count() == 2


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODEL, {"cluster": [1, 2]}, "2 values, but the data has 60 rows"),
        (MODEL, {"cluster": [1.0] * 30 + [np.nan] * 30}, "missing in row 30"),
        (MODEL, {"cluster": ["a"] * 60}, "at least two"),
        (MODEL, {"cluster": "~firm"}, "did you mean 'firm'"),
        (MODEL, {"cluster": DATA["firm", "g"]}, "one or two columns"),
        (MODEL, {"cluster": ["firm", "g", "ill"]}, "one or two columns"),
        (MODEL, {"cluster": pd.Series(range(60))}, "to_numpy"),
        (MODEL, {"cluster": "firm", "vcov": "HC3"}, "not offered with cluster"),
        (MODEL, {"vcov": "robust"}, "HC0"),
        (MODEL, {"vcov": "HC1", "conf_method": "profile"}, "choose one"),
        (tc.rlm("y ~ x", DATA), {"vcov": "HC1"}, "lm or glm"),
        (tc.fit_with(DATA, tc.lm, "y ~ x"), {"vcov": "HC1", "data": DATA}, "leave data= out"),
        (tc.fit_with(DATA, tc.lm, "y ~ x", by="g"), {"cluster": np.arange(20)}, "20 values"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        tc.tidy(model, **options)
