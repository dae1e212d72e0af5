"""A GLM that does not warn is at its optimum, however hard the data. The score equations are written afresh here."""

import warnings

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import tidycv as tc
from tidycv.models.regression.families import DISTRIBUTIONS
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.lm import LinearModel
from tidycv.models.regression.solving import absorbed
from tidycv.models.regression.solving.optimum import is_stationary

MEANS = {
    "identity": (lambda eta: eta, np.ones_like),
    "log": (np.exp, np.exp),
    "inverse": (lambda eta: 1 / eta, lambda eta: -1 / eta**2),
    "1/mu^2": (lambda eta: eta**-0.5, lambda eta: -0.5 * eta**-1.5),
    "sqrt": (np.square, lambda eta: 2 * eta),
}
LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}
POWERS = {"gaussian": 0, "poisson": 1, "Gamma": 2, "inverse.gaussian": 3}
MODELS = [(family, link) for family, known in DISTRIBUTIONS.items() for link in known.links]
# These have one optimum or are separated, so nothing excuses a fit that does not converge.
CONCAVE = {("poisson", "log"), ("Gamma", "log"), ("binomial", "logit"), ("binomial", "probit")}
FORMULAS = ["y ~ x", "y ~ poly(x, 2)", "y ~ poly(x, 3) + z", "y ~ x * g", "y ~ z + g + x", "y ~ 1"]


def score_terms(family, link, y, eta):
    """The two terms whose difference is each row's score."""
    if link in LATENT:
        law = LATENT[link]
        sides = ((y, law.logcdf(eta)), (1 - y, law.logsf(eta)))
        return [np.where(share > 0, share * np.exp(law.logpdf(eta) - tail), 0) for share, tail in sides]
    mu, slope = (function(eta) for function in MEANS[link])
    if (family, link) == ("poisson", "log"):
        return y, mu
    factor = slope / (mu * (1 - mu) if family == "binomial" else mu ** POWERS[family])
    return y * factor, mu * factor


def hard_data(family, seed):
    """Heavy tails in the predictors and the response, sharp peaks, and sentinels."""
    rng = np.random.default_rng(seed)
    n = rng.choice([15, 40, 150])
    x = rng.choice([rng.normal(size=n), rng.standard_t(2, n), np.linspace(-3, 3, n), rng.lognormal(0, 1.5, n)])
    signal = rng.choice([0.3 * x.clip(-9, 9), 2 * np.tanh(x), np.log(1000 * np.exp(-((x / 0.2) ** 2)) + 0.1)])
    if family == "binomial":
        y = 1.0 * (rng.random(n) < special.expit(signal))
    elif family == "poisson":
        y = 1.0 * rng.poisson(np.exp(signal + rng.choice([0, 2]) * rng.normal(size=n)))
    else:
        y = rng.lognormal(signal, rng.choice([0.2, 1, 2.5]))
    if family != "binomial" and rng.random() < 0.35:
        y[rng.integers(n)] = rng.choice([999, 99_999, 1e7])
    weights = rng.integers(1, 6, n) if rng.random() < 0.3 else np.ones(n)
    return pl.DataFrame({"x": x, "z": rng.normal(size=n), "g": np.resize(list("abc"), n), "y": y, "w": weights})


def check_hard_fit(family, link, formula, seed):
    """Fit, and say whether it was quiet."""
    data = hard_data(family, seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = tc.glm(formula, data, family=family, link=link, weights="w")
    assert all(warning.category is UserWarning for warning in caught)
    if caught:
        assert (family, link) not in CONCAVE or "separation" in str(caught[0].message)
        return False
    x = np.linalg.qr(tc.design(formula, data).x)[0] * data["w"].to_numpy()[:, None]
    with np.errstate(all="ignore"):
        up, down = score_terms(family, link, data["y"].to_numpy(), model.predict(data, "link").to_numpy())
    assert (np.abs((up - down) @ x) <= 1e-5 * (np.abs(up) + np.abs(down)) @ np.abs(x)).all()
    fit = tc.glance(model).row(0, named=True)
    assert -1e-6 <= fit["deviance"] <= fit["null_deviance"] * (1 + 1e-8) + 1e-12
    return True


@given(st.sampled_from(MODELS), st.sampled_from(FORMULAS), st.integers(0, 10**6))
@settings(max_examples=2 * settings().max_examples)
def test_a_quiet_fit_is_at_the_optimum(model, formula, seed):
    check_hard_fit(*model, formula, seed)


def test_poisson_on_a_sharp_peak():
    t = np.arange(200.0)
    data = {"t": t, "y": np.random.default_rng(1).poisson(1000 * np.exp(-(((t - 100) / 3) ** 2)) + 0.1)}
    model = tc.glm("y ~ poly(t, 2)", data, family="poisson")
    assert_close(model.coef.values(), [-73.31468, 19.13149, -1004.9], 1e-4)  # R
    assert_close(model.statsmodels.params, model.coef.values())


@pytest.mark.parametrize(("error", "is_optimum"), [(3e-8, True), (1e-6, False)])
def test_a_row_that_decides_a_coefficient_alone_may_be_off_by_the_solvers_tolerance(error, is_optimum):
    """Its score is then the only term of an equation, so there is nothing else for it to be small beside."""
    model = tc.glm("y ~ 0 + g", {"y": [1.0, 3, 2], "g": list("aab")}, link="log")
    eta = np.log([2, 2, 2]) + np.array([0, 0, error])
    assert is_stationary(model.problem, model.family, model.kept_columns(), eta) == is_optimum


def test_the_null_model_is_the_mean_beside_a_flat_tail():
    y = np.random.default_rng(0).lognormal(0, 2.5, 100)
    assert_close(tc.glm("y ~ 1", {"y": y}, family="inverse.gaussian", link="log").coef.values(), [np.log(y.mean())])


@pytest.mark.parametrize("size", [1e4, 1e9])
def test_one_extreme_predictor_is_not_separation(size):
    data = wide_data(80).with_columns(y=pl.col("x") + pl.col("w") > 2)
    more = pl.concat([data, data[:1].with_columns(x=size, y=True)])
    assert_close(*(tc.glm("y ~ x", rows, family="binomial").coef.values() for rows in (more, data)), 1e-6)


@pytest.mark.parametrize("family", ["inverse.gaussian", "Gamma", "poisson"])
@pytest.mark.parametrize("huge", [1e6, 1e12])
def test_a_huge_held_out_response_changes_no_fit(family, huge):
    rng = np.random.default_rng(2)
    data = pl.DataFrame({"y": rng.poisson(4, 100) + 1.0, "g": rng.choice(["a", "b"], 100), "h": rng.random(100) < 0.5})
    folds = tc.crossv_manual(data.with_columns(data["y"].clone().scatter(99, huge)), [(range(80), range(80, 100))])
    results = tc.map_models(folds, tc.glm, "y ~ g * h", family=family)
    assert_close(predicted(results), tc.lm("y ~ g * h", data[:80]).predict(data[80:]), 1e-7)


def wide_data(n=1500, levels=40):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"x": rng.normal(size=n), "g": rng.integers(levels, size=n), "w": rng.integers(1, 4, n)})
    return data.with_columns(y=rng.poisson(np.exp(0.3 * data["x"].to_numpy())), h=rng.choice(list("uvw"), n))


@pytest.mark.parametrize(("fitter", "args"), [(tc.lm, {}), (tc.glm, {"family": "quasipoisson"})])
def test_an_absorbed_factor_gives_the_fit_with_its_columns(fitter, args, monkeypatch):
    def report():
        model = fitter("y ~ h + factor(g) + x:h + offset(x / 9)", data, weights="w", **args)
        tables = tc.tidy(model), tc.glance(model), tc.augment(model), tc.add_predictions(data, model, se=True)
        return model, [table.select(pl.col(pl.Float64)).to_numpy().ravel() for table in tables]

    data = wide_data()
    monkeypatch.setattr(LinearModel if fitter is tc.lm else Regression, "most_cells", 0)
    lean, got = report()
    monkeypatch.undo()
    monkeypatch.setattr(absorbed, "_FEWEST_LEVELS", 999)
    dense, want = report()
    assert lean.absorbed and not dense.absorbed
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, 1e-6)
    assert_close(lean.statsmodels.params, dense.statsmodels.params, 1e-6)


@pytest.mark.parametrize("level", [0, 7])
def test_a_level_without_events_leaves_the_other_estimates_alone(level):
    data = wide_data().with_columns(pl.col("y") * (pl.col("g") != level))
    with pytest.warns(UserWarning, match="separation"):
        model = tc.glm("y ~ x + factor(g)", data, family="poisson")
    rest = data.filter(pl.col("g") != level)
    without = tc.glm("y ~ x + factor(g)", rest, family="poisson")
    assert_close(model.predict(rest), without.predict(rest))
    assert_close(tc.tidy(model).row(1)[1:], tc.tidy(without).row(1)[1:], 1e-6)
    assert model.predict(data.filter(g=level)).max() < 1e-10
    assert_close(model.statsmodels.fittedvalues, model.predict(data), 1e-6)


@pytest.mark.parametrize(
    "spoil",
    [
        pl.lit(2.0),
        pl.col("x") * 2,
        pl.col("g") % 7 + pl.col("x"),
        (pl.int_range(1500) < 3) & (pl.col("y") == 0),
        pl.when((pl.col("y") == 0).cum_sum() == 1, pl.col("y") == 0).then(-1e9).otherwise(pl.col("x") ** 3),
    ],
    ids=["constant", "duplicate", "constant within levels", "separating", "extreme"],
)
def test_a_spoiled_column_beside_an_absorbed_factor(spoil, monkeypatch):
    def fit():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = tc.glm("y ~ x + factor(g) + k", data, family="poisson")
            new = model.predict(data.with_columns(pl.col("k") + (pl.int_range(1500) == 9)))
        return model, new, [str(warning.message) for warning in caught]

    data = wide_data().with_columns(k=spoil.cast(float))
    lean, got, said = fit()
    monkeypatch.setattr(absorbed, "_FEWEST_LEVELS", 999)
    dense, want, expected = fit()
    assert lean.absorbed and not dense.absorbed and said == expected
    assert_close(got, want, 1e-6)
    for name in ("estimate", "std_error"):
        assert_close(tc.tidy(lean)[name][:-1], tc.tidy(dense)[name][:-1], 1e-5)
