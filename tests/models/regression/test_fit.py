import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import assert_close, quiet, sample_data

import tidycv as tc

DATA = sample_data()


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm])
def test_badly_scaled_columns_give_the_well_scaled_fit(fitter):
    data = DATA.with_columns(year=1950 + 8 * pl.col("x"), big=pl.col("z") * 1e12)
    raw = fitter("y ~ year + I(year^2) + I(year^3) + big", data)
    assert_close(raw.predict(data), tc.lm("y ~ poly(year, 3) + z", data).predict(data), 1e-7)


def test_a_row_that_an_aliased_fit_cannot_estimate_is_null():
    model = tc.lm("y ~ z + double", DATA.with_columns(double=2 * pl.col("z")))
    assert model.coef["double"] is None
    with pytest.warns(UserWarning, match="aliased"):
        assert model.predict({"z": [1, 1], "double": [2, 3]}).is_null().to_list() == [False, True]


def test_more_columns_than_rows():
    model = tc.lm("y ~ .", DATA[:4])
    assert sum(value is not None for value in model.coef.values()) == 4
    assert tc.tidy(model)["std_error"].null_count() == len(model.coef)


@pytest.mark.parametrize("seed", range(30))
def test_step_halving_keeps_gamma_means_positive(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=40)
    data = pl.DataFrame({"x": x, "y": rng.gamma(0.7, np.exp(1.5 * x))})
    mu = tc.glm("y ~ x", data, family="Gamma").predict(data).to_numpy()
    assert mu.min() > 0
    assert_close([mu.sum(), mu @ x], [data["y"].sum(), data["y"].to_numpy() @ x], 1e-7)  # the score equations


@pytest.mark.parametrize(
    ("formula", "args"),
    [
        ("I(x > 5) ~ x", {"family": "binomial"}),
        ("I(x > 5) ~ x", {"family": "binomial", "link": "probit"}),
        ("I(ill & g != 'c') ~ g", {"family": "binomial"}),
        ("I(count * (g != 'c')) ~ g", {"family": "poisson"}),
    ],
)
def test_separation_warns(formula, args):
    with pytest.warns(UserWarning, match="separation"):
        tc.glm(formula, DATA, **args)


def test_an_extreme_row_is_not_separation():
    data = pl.concat([DATA, DATA[:1].with_columns(z=1e4, ill=True)])
    assert tc.glm("ill ~ z", data, family="binomial").coef == pytest.approx(
        tc.glm("ill ~ z", DATA, family="binomial").coef
    )


def test_an_optimum_on_the_boundary_warns():
    with pytest.warns(UserWarning, match="did not converge|separation"):
        tc.glm("I(x > 3) ~ x", DATA, family="binomial", link="log")


@pytest.mark.parametrize(
    "family",
    [
        sm.families.Poisson(),
        sm.families.Tweedie(var_power=1.5),
        sm.families.NegativeBinomial(alpha=0.5),
        sm.families.Poisson(sm.families.links.Power(0.3), check_link=False),
    ],
)
@pytest.mark.filterwarnings("ignore:The Power link")
def test_a_statsmodels_family_gives_statsmodels_own_fit(family):
    own = sm.GLM(DATA["count"].to_numpy(), sm.add_constant(DATA["z"].to_numpy()), family).fit(tol=1e-13)
    table = tc.tidy(tc.glm("count ~ z", DATA, family=family))
    assert_close(table["estimate"], own.params, 1e-6)
    assert_close(table["std_error"], own.bse, 1e-6)


def test_the_statsmodels_object_does_robust_errors_and_summaries():
    own = sm.OLS(DATA["y"].to_numpy(), sm.add_constant(DATA["x"].to_numpy())).fit(cov_type="HC3")
    results = tc.lm("y ~ x", DATA).statsmodels
    assert_close(results.get_robustcov_results("HC3").bse, own.bse)
    assert results.rsquared == pytest.approx(own.rsquared)
    assert "(Intercept)" in str(results.summary())
    assert "Gamma" in str(tc.glm("y ~ x", DATA, family="GAMMA").statsmodels.summary())


def test_a_binomial_fit_predicts_in_four_ways():
    data = DATA.with_columns(state=pl.when("ill").then(pl.lit("yes")).otherwise(pl.lit("no")))
    model = tc.glm("state ~ z", data, family="binomial")
    p = model.predict(data)
    assert_close(model.predict(data, "link"), (p / (1 - p)).log())
    assert_close(model.predict(data, "prob")["no"], 1 - p)
    assert (model.predict(data, "class") == "yes").equals(p > 0.5)
    assert model.response(data).cast(pl.String).equals(data["state"])


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: tc.lm("y ~ ns(x, 3) + g", d),
        lambda d: tc.glm("y ~ cut(x, 3)", d, family="Gamma"),
        lambda d: tc.knn("y ~ x + g", d),
    ],
)
def test_models_pickle_and_leave_the_data_alone(fit):
    data = DATA.clone()
    model, new = fit(data), sample_data(seed=1)
    assert pickle.loads(pickle.dumps(model)).predict(new).equals(model.predict(new))
    assert data.equals(sample_data())


def test_summary_and_repr_read_well():
    model = tc.lm("y ~ z + I(2 * z)", DATA)
    assert repr(model).startswith("lm(y ~ z + I(2 * z)), 60 rows\n(Intercept)")
    lines = repr(model.summary()).splitlines()
    assert lines[2].split() == ["term", "estimate", "std_error", "statistic", "p_value"]
    assert lines[5].split()[-4:] == ["NA"] * 4


def test_fractional_counts_warn():
    with pytest.warns(UserWarning, match="quasipoisson"):
        tc.glm("w ~ x", DATA, family="poisson")


@pytest.mark.parametrize(
    ("formula", "args", "message"),
    [
        ("z ~ x", {"family": "Gamma"}, "positive, but z is -"),
        ("count ~ x", {"family": "inverse.gaussian"}, "positive"),
        ("z ~ x", {"family": "poisson"}, "not negative"),
        ("count ~ x", {"family": "binomial"}, "between 0 and 1"),
        ("g ~ x", {"family": "binomial"}, "two classes"),
        ("g ~ x", {}, "has classes"),
        ("cbind(count, -count) ~ x", {"family": "binomial"}, "negative count"),
        ("cbind(y, z) ~ x", {}, "several columns"),
        ("y ~ x", {"family": "gama"}, "Gamma"),
        ("y ~ x", {"family": "Gamma", "link": "logit"}, "link='logit'"),
        ("y ~ x", {"weights": "z"}, "negative"),
        ("y ~ x", {"weights": "g"}, "text"),
        ("y ~ x", {"weights": [1, 2]}, "name of a column"),
        ("log(count) ~ x", {}, r"log\(count\) is infinite"),
        ("y ~ poly(exp(4 * z), 30)", {}, "too high for these values"),
        ("y ~ poly(count, 30)", {}, "degree must be below the"),
    ],
)
def test_bad_input_names_its_cause(formula, args, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tc.glm(formula, DATA, **args)


def extreme_counts():
    far = pl.int_range(pl.len()) == 0
    return DATA.with_columns(x=pl.when(far).then(-2000).otherwise("x"), count=pl.when(far).then(0).otherwise("count"))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: tc.lm("y ~ I(x + 20000)", DATA),
        lambda: tc.lm("y ~ poly(I(x + 2000), 2, raw = TRUE) + offset(z)", DATA, weights="w"),
        lambda: tc.lm("y ~ x + I(z * 1e11)", DATA),
        lambda: tc.glm("count ~ x + I(z * 1e11)", DATA, family="poisson"),
        lambda: tc.glm("y ~ I(x + 20000)", DATA, family="Gamma"),
        lambda: tc.glm("count ~ I(x + 20000)", DATA, family="quasipoisson", weights="w"),
        lambda: tc.glm("count ~ x", extreme_counts(), family="poisson"),
    ],
)
def test_the_statsmodels_object_has_the_models_estimates_on_hard_data(fit):
    model = fit()
    results, table = model.statsmodels, tc.tidy(model)
    assert list(results.params.index) == table["term"].to_list()
    assert_close(results.params, table["estimate"])
    assert_close(results.bse, table["std_error"], 1e-6)
    assert results.df_resid == model.df_residual
    with quiet():
        assert "Intercept" in str(results.summary())


def test_the_statsmodels_object_of_shifted_columns_gives_robust_errors_and_leverages():
    plain, shifted = (tc.lm(formula, DATA).statsmodels for formula in ("y ~ x", "y ~ I(x + 20000)"))
    assert_close(shifted.HC3_se[1:], plain.HC3_se[1:], 1e-6)
    assert_close(shifted.get_influence().hat_matrix_diag, plain.get_influence().hat_matrix_diag, 1e-6)


@pytest.mark.parametrize(("fitter", "args"), [(tc.lm, {}), (tc.lm, {"weights": "w"}), (tc.glm, {"family": "Gamma"})])
def test_statsmodels_fits_a_basis_where_the_columns_would_defeat_it(fitter, args):
    with pytest.warns(UserWarning, match="fit to a basis"):
        results = fitter("y ~ poly(I(9 * x + 2000), 3, raw = TRUE)", DATA, **args).statsmodels
    assert results.model.data.const_idx == 0
    want = fitter("y ~ poly(x, 3)", DATA, **args).statsmodels
    assert list(results.params.index) == ["basis1", "basis2", "basis3", "basis4"]
    assert_close(results.fittedvalues, want.fittedvalues, 1e-6)
    assert_close([results.llf, results.df_model, results.scale], [want.llf, 3, want.scale], 1e-6)


@pytest.mark.parametrize(("fitter", "kind"), [(tc.lm, sm.OLS), (tc.glm, sm.GLM)])
def test_a_fit_that_left_statsmodels_out_has_it_fit_on_first_use(fitter, kind, monkeypatch):
    model = tc.map_models(tc.crossv_kfold(DATA, 2, seed=1), fitter, "y ~ ns(x, 3)")["model"][0]
    real, fits = kind.fit, []
    monkeypatch.setattr(kind, "fit", lambda *given, **options: fits.append(real(*given, **options)) or fits[-1])
    assert model.statsmodels is fits[-1]
    assert_close(model.statsmodels.params, model.coef.values())


@pytest.mark.parametrize(("fitter", "kind"), [(tc.lm, sm.OLS), (tc.glm, sm.GLM)])
def test_the_constructors_fit_to_a_basis_is_not_made_again(fitter, kind, monkeypatch):
    real, fits = kind.fit, []
    monkeypatch.setattr(kind, "fit", lambda *given, **options: fits.append(real(*given, **options)) or fits[-1])
    model = fitter("y ~ poly(I(9 * x + 2000), 3, raw = TRUE)", DATA)
    with pytest.warns(UserWarning, match="fit to a basis"):
        assert model.statsmodels is fits[0]


@pytest.mark.parametrize("size", [1e10, 1e12, 1e14, 1e16])
def test_statsmodels_robust_errors_are_right_in_any_units_or_belong_to_a_basis(size):
    with quiet():
        plain, scaled = (tc.lm(f"y ~ x + I(z * {unit})", DATA).statsmodels for unit in (1, size))
    if scaled.params.index[0] == "basis1":
        assert_close(*([results.get_robustcov_results("HC1").fvalue] for results in (scaled, plain)))
    else:
        assert_close(scaled.HC3_se * [1, 1, size], plain.HC3_se, 1e-4)


def test_an_exact_fit_keeps_its_columns_in_statsmodels():
    results = tc.lm("I(2 * x + 1) ~ x + I(9 * z + 2000) + I((9 * z + 2000)^2)", DATA).statsmodels
    assert results.params["x"] == pytest.approx(2)


def test_a_separated_fit_has_a_statsmodels_object_and_an_empty_one_says_why_not():
    with quiet():
        model = tc.glm("I(x > 5) ~ x * g", DATA, family="binomial")
    assert_close(model.statsmodels.params, model.coef.values())
    with pytest.raises(ValueError, match="no coefficients"):
        _ = tc.lm("y ~ 0", DATA).statsmodels


def test_editing_a_family_changes_no_fit():
    family = sm.families.NegativeBinomial(alpha=0.5)
    expected = tc.glm("count ~ x", DATA, family=family).deviance
    model, results = tc.glm("count ~ x", DATA, family=family), tc.fit_with(DATA, tc.glm, "count ~ x", family=family)
    family.alpha = 5
    assert_close([model.deviance, results["model"][0].deviance], [expected] * 2)


def test_a_level_without_events_has_the_lowest_mean_in_any_units():
    data = DATA.with_columns(rate=pl.when(pl.col("g") == "c").then(0).otherwise(pl.col("count") * 1e-14))
    with pytest.warns(UserWarning, match="separation"):
        means = tc.glm("rate ~ g", data, family="quasipoisson").predict({"g": ["a", "c"]})
    assert means[1] < 1e-9 * means[0]


def test_binomial_counts_are_judged_whole_without_their_weights():
    data = pl.DataFrame({"s": [1, 2, 3, 1], "f": [3, 2, 1, 1], "w": [0.5, 1.3, 1, 2.2]})
    assert tc.glm("cbind(s, f) ~ 1", data, family="binomial", weights="w").nobs == 4
    with pytest.warns(UserWarning, match="whole counts"):
        tc.glm("cbind(s / 2, f) ~ 1", data.with_columns(w=2), family="binomial", weights="w")
