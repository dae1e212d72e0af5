"""`rlm`, `glm_nb` and `multinom`, against R and on hard data."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, predicted, quiet, r_data, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.genmod.families import NegativeBinomial

import tidycv as tc
from tidycv.fitting.candidate import Candidate
from tidycv.models.regression.rlm import _mad

DATA = sample_data()
FITS = [(tc.rlm, "y"), (tc.glm_nb, "I(count^2)"), (tc.multinom, "g")]


@cases("models")
def test_the_fit_is_rs(case):
    data = r_data(case["data"])
    model = getattr(tc, case["fitter"])(case["formula"], data, weights=case["weights"])
    table = tc.tidy(model).drop_nulls("estimate")
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(table[name], case[name], rtol=2e-5)
    np.testing.assert_allclose(tc.glance(model)[list(case["glance"])].row(0), [*case["glance"].values()], rtol=1e-6)
    if case["fitter"] == "glm_nb":
        assert_close(tc.anova(model)["p_value"].drop_nulls(), [p for p in case["sequential"] if p], 1e-4)
        assert_close(tc.tidy(model, vcov="HC3")["std_error"].drop_nulls(), case["robust"], 1e-5)
        for name, want in case["dropped"].items():
            assert_close(tc.drop1(model)[name], want, 1e-4)
        assert tc.anova(tc.update(model, case["smaller"]), model)["statistic"][1] == pytest.approx(case["ratio"], 1e-5)


@pytest.mark.parametrize(("fitter", "response"), FITS)
def test_the_scale_of_the_columns_does_not_matter(fitter, response):
    plain, scaled = (fitter(f"{response} ~ {terms}", DATA) for terms in ("x + z", "I(x * 1e12) + I(z / 1e9 + 1e-5)"))
    statistics = (tc.tidy(fit).filter(pl.col("term") != "(Intercept)")["statistic"] for fit in (plain, scaled))
    assert_close(*statistics, 1e-6)


@pytest.mark.parametrize(("fitter", "response"), FITS)
def test_incomplete_rows_and_those_of_no_weight_are_dropped_and_counted(fitter, response):
    data = DATA.with_columns(DATA["x"].clone().scatter([0, 1, 2], None), DATA["w"].clone().scatter(3, 0))
    model = fitter(f"{response} ~ x", data, weights="w")
    assert_close(tc.tidy(model)["std_error"], tc.tidy(fitter(f"{response} ~ x", data[4:], weights="w"))["std_error"])
    assert "3 rows were dropped for missing values.\n1 row was dropped for a weight of 0." in model.summary()
    assert model.predict(data).null_count() == 3


@pytest.mark.parametrize("y", [[1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 3, 4, 5, 6, 7, 80], [0] * 8])
def test_rlm_finds_a_line_that_most_rows_lie_on(y):
    with quiet():
        model = tc.rlm("y ~ x", {"x": range(1, 9), "y": y})
    assert model.predict({"x": [4]}).item() == pytest.approx(y[3], abs=1e-4)


def test_rlm_minds_neither_the_size_of_an_outlier_nor_that_of_the_mean():
    def slope(outlier, mean):
        return tc.rlm("y ~ x", DATA.with_columns(DATA["y"].clone().scatter(0, outlier) + mean)).coef["x"]

    assert_close([slope(1e13, 0), slope(1e3, 1e9)], [slope(1e3, 0)] * 2, 1e-6)


@pytest.mark.parametrize("n", [1, 2, 7, 60])
def test_rlms_scale_is_the_median_absolute_residual(n):
    residuals = DATA["z"].to_numpy()[:n]
    assert _mad(None, residuals) == np.median(np.abs(residuals)) / 0.6745


@given(st.integers(0, 10**6))
@settings(max_examples=settings().max_examples // 4)
def test_rlm_solves_hubers_equations_under_heavy_tails(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=41)
    y = x + rng.standard_cauchy(41)
    model = tc.rlm("y ~ x", {"x": x, "y": y})
    residuals = y - model.predict({"x": x}).to_numpy()
    psi = np.clip(residuals / (np.median(np.abs(residuals)) / 0.6745), -1.345, 1.345)
    assert np.abs([psi.sum(), psi @ x]).max() < 1e-7


@given(st.integers(0, 10**6), st.sampled_from([0.01, 1, 30]))
def test_a_negative_binomial_fit_is_at_its_optimum_beside_huge_counts(seed, alpha):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, 40)
    y = rng.poisson(np.exp(2 + np.tanh(x) + 2 * rng.normal(size=40))) * np.where(
        np.arange(40), 1, 10 ** rng.integers(7)
    )
    model = tc.glm("y ~ x", {"x": x, "y": y}, family=NegativeBinomial(alpha=alpha))
    mu = model.predict({"x": x}).to_numpy()
    terms = (y - mu) / (1 + alpha * mu) * [np.ones(40), x]
    assert (np.abs(terms.sum(axis=1)) < 1e-6 * np.abs(terms).sum(axis=1)).all()


def test_counts_without_overdispersion_give_the_poisson_fit():
    data = DATA.with_columns(n=np.arange(60) % 3 + 5)
    with pytest.warns(UserWarning, match="not overdispersed"):
        model = tc.glm_nb("n ~ x", data)
    want = tc.glm("n ~ x", data, family="poisson")
    assert_close(tc.tidy(model)["std_error"], tc.tidy(want)["std_error"], 1e-4)
    assert model.glance()["log_lik"] == pytest.approx(want.glance()["log_lik"], 1e-4)


def test_a_level_without_counts_is_separation():
    data = DATA.with_columns(n=pl.col("count") ** 2 * (pl.col("g") != "c"))
    with pytest.warns(UserWarning, match="separation"):
        model = tc.glm_nb("n ~ g", data)
    assert model.theta == pytest.approx(tc.glm_nb("n ~ g", data.filter(pl.col("g") != "c")).theta, 1e-5)


@pytest.mark.parametrize(("response", "dtype"), [("ill", pl.Boolean), ("I(ill + 0)", pl.Int64)])
def test_two_classes_are_a_logistic_regression_and_keep_their_type(response, dtype):
    model, want = tc.multinom(f"{response} ~ x", DATA), tc.glm("ill ~ x", DATA, family="binomial")
    assert_close(tc.tidy(model)["p_value"], tc.tidy(want)["p_value"], 1e-6)
    assert model.predict(DATA).equals(want.predict(DATA, "class").cast(dtype), check_dtypes=True)


def test_separated_classes_warn_and_are_still_predicted():
    data = DATA.with_columns(band=(pl.col("x") // 3).cast(int))
    with pytest.warns(UserWarning, match="separation"):
        assert tc.accuracy(tc.multinom("band ~ x", data), data) == 1


def test_an_aliased_column_is_dropped_and_rows_that_need_it_are_null():
    model = tc.multinom("g ~ x + z", DATA.with_columns(z=2 * pl.col("x")))
    assert_close(tc.tidy(model)["estimate"].drop_nulls(), tc.tidy(tc.multinom("g ~ x", DATA))["estimate"], 1e-6)
    with pytest.warns(UserWarning, match="aliased"):
        assert model.predict({"x": [1, 1], "z": [2, 3]}).is_null().to_list() == [False, True]


@pytest.mark.parametrize("classes", [[0, 1, 2], [7, 20, 3], ["b", "c", "a"]])
def test_a_fold_that_lacks_a_class_is_still_scored(classes):
    data = DATA.with_columns(kind=pl.Series([classes[2]] + classes[:2] * 29 + [classes[0]]))
    with quiet():
        results = tc.map_models(tc.crossv_kfold(data, 3, seed=1), tc.multinom, "kind ~ x")
        held_out = tc.collect_predictions(results).sort("row")
    assert results["error"].null_count() == 3
    assert held_out["truth"].cast(str).to_list() == data["kind"].cast(str).to_list()
    assert held_out["pred"][0] != held_out["truth"][0] and held_out["pred"].null_count() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.rlm("y ~ x + I(2 * x)", DATA), r"cannot estimate I\(2"),
        (lambda: tc.rlm("g ~ x", DATA), "numeric response"),
        (lambda: tc.rlm("y ~ x", DATA[:2]), "more rows"),
        (lambda: tc.rlm("y ~ x", DATA, k="huber"), "positive number"),
        (lambda: tc.glm_nb("z ~ x", DATA), "not negative"),
        (lambda: tc.multinom("y ~ x", DATA), "fractions"),
        (lambda: tc.multinom("g ~ x", DATA.filter(g="a")), "one class"),
        (lambda: tc.multinom("g ~ x + offset(z)", DATA), "no offset"),
        (
            lambda: tc.anova(tc.glm("I(count^2) ~ 1", DATA, family="poisson"), tc.glm_nb("I(count^2) ~ z", DATA)),
            "families",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("mean", "theta"), [(1e6, 3e6), (1e8, 1e7), (1e10, 1e10)])
def test_large_counts_can_have_a_large_theta(mean, theta):
    """Such counts are nearly normal, so the fit must match their variance."""
    rng = np.random.default_rng(1)
    y = rng.poisson(mean * rng.gamma(theta, 1 / theta, 500))
    model = tc.glm_nb("y ~ 1", {"y": y})
    assert y.mean() + y.mean() ** 2 / model.theta == pytest.approx(y.var(), 1e-3)


def test_the_weights_of_multinom_count_as_rows_in_its_bic():
    data = pl.DataFrame({"g": list("ababcc"), "x": [0, 0, 1, 1, 0, 1], "n": [10, 20, 30, 5, 8, 27]})
    repeated = data[np.repeat(range(6), data["n"])]
    want = tc.multinom("g ~ x", repeated).glance()["bic"]
    assert tc.multinom("g ~ x", data, weights="n").glance()["bic"] == pytest.approx(want)


@pytest.mark.parametrize(("response", "is_spared"), [("y", True), ("I(y^5)", True), ("I(2 * x)", False)])
def test_rlm_on_resamples_needs_no_real_fits_unless_its_scale_is_zero(monkeypatch, response, is_spared):
    calls, fit = [], Candidate.fit
    monkeypatch.setattr(Candidate, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    folds, formula = tc.crossv_kfold(sample_data(300), 3, seed=1), f"{response} ~ x + g + offset(0 * z)"
    with quiet():
        quick = tc.map_models(folds, tc.rlm, formula, grid={"k": [1.345, 3]}, weights="w")
        assert len(calls) == (0 if is_spared else 6)
        refitted = tc.map_models(folds, tc.rlm, formula, grid={"k": [1.345, 3]}, weights="w", sweep=False)
    assert_close(predicted(quick), predicted(refitted))
