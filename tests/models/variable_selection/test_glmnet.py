import pickle

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, quiet, r_data, sample_data
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import tidycv as tc


@cases("glmnet")
def test_matches_r(case):
    data, formula = r_data(case["data"]), case["formula"]
    args = case["args"] | {"penalty_factor": case["factor"] and [float(value) for value in case["factor"]]}
    assert_close(tc.penalty_grid(formula, data, **args)["penalty"][1:3], case["grid"], 1e-6)
    for at, penalty in enumerate(case["penalty"]):
        model = tc.glmnet(formula, data, penalty=penalty, **args)
        assert_close(model.predict(data.drop_nulls().head(5), "link"), case["link"][at], 1e-5)
        if case["coef"]:
            assert_close(model.coef.values(), case["coef"][at], 1e-5)
            assert [value == 0 for value in model.coef.values()] == [value == 0 for value in case["coef"][at]]


def hard_data(rng, family, n, p):
    """Correlated columns of many scales, among them a duplicate, a sum, a constant and two rare indicators."""
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    eta = x[:, :3] @ rng.normal(size=3) / 2
    x = np.column_stack([x, -2 * x[:, 0], x[:, 1] + x[:, 2], np.full(n, 0.1), np.arange(n) == 0, np.arange(n) < 2])
    x *= 10.0 ** rng.integers(-2, 3, x.shape[1])
    separated = eta > np.median(eta)
    y = {
        "gaussian": 100 + eta + rng.normal(size=n),
        "binomial": np.append([0, 1], rng.random(n - 2) < expit(eta[2:])) if rng.random() < 0.5 else separated,
        "poisson": rng.poisson(np.exp(eta)) + (np.arange(n) == 3),
        "Gamma": rng.gamma(2, np.exp(eta)),
    }[family]
    return x, y.astype(float)


@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(["gaussian", "binomial", "poisson", "Gamma"]),
    shape=st.sampled_from([(40, 4), (12, 25), (20, 170)]),
    mixture=st.sampled_from([1, 1, 0.5, 0]),
    standardize=st.booleans(),
    position=st.integers(0, 9),
)
def test_fits_meet_the_optimality_conditions(seed, family, shape, mixture, standardize, position):
    rng = np.random.default_rng(seed)
    x, y = hard_data(rng, family, *shape)
    weights, offset, factors = rng.uniform(0.2, 3, len(y)), rng.normal(size=len(y)) / 4, rng.choice([1, 2], x.shape[1])
    data = pl.DataFrame(x).with_columns(y=y, w=weights, o=offset)
    formula = "y ~ . - w - o + offset(o)"
    args = {"family": family, "mixture": mixture, "standardize": standardize, "penalty_factor": factors, "weights": "w"}
    penalty = tc.penalty_grid(formula, data, n=10, **args)["penalty"][position]
    model = tc.glmnet(formula, data, penalty=penalty, **args)

    def spread(values):
        return np.sqrt(np.average((values - np.average(values, 0, weights)) ** 2, 0, weights))

    mean, varies = model.predict(data).to_numpy(), np.ptp(x, axis=0) > 0
    scores = weights / weights.sum() * (y / mean - 1 if family == "Gamma" else y - mean)
    units = spread(x)[varies] if standardize else 1
    beta, charge = np.array(list(model.coef.values()))[1:], penalty * (factors / factors.mean())[varies]
    assert not beta[~varies].any()
    beta = beta[varies] * units
    ridge = (1 - mixture) * charge / (spread(y - offset) if family == "gaussian" else 1)
    slopes = scores @ x[:, varies] / units - ridge * beta
    slack = 1e-7 * spread(x)[varies] / units
    assert abs(scores.sum()) < 1e-7
    assert (np.abs(slopes) <= mixture * charge + slack).all()
    assert (np.abs(slopes - mixture * charge * np.sign(beta)) <= slack)[beta != 0].all()
    assert position or not mixture or not beta.any()


def test_the_first_of_two_equal_columns_takes_the_coefficient():
    coef = tc.glmnet("y ~ z + x + I(-3 * x)", sample_data(), penalty=0.01).coef
    assert coef["I(-3 * x)"] == 0
    assert coef["x"] == pytest.approx(tc.glmnet("y ~ z + x", sample_data(), penalty=0.01).coef["x"])


def test_without_a_penalty_it_is_lm_even_on_ill_conditioned_and_aliased_columns():
    data, formula = sample_data().with_columns(t=1950 + 8 * pl.col("x")), "y ~ t + I(t^2) + I(t^3) + z + I(2 * z)"
    expected = [value or 0 for value in tc.lm(formula, data).coef.values()]
    assert_close(tc.glmnet(formula, data, penalty=0).coef.values(), expected, 1e-6)


def test_penalty_factors_may_name_terms_or_columns():
    def fit(factors):
        return tc.glmnet("y ~ x + g + z", sample_data(), penalty=0.2, penalty_factor=factors).coef

    assert fit({"g": 0, "z": np.inf}) == fit([1, 0, 0, np.inf])
    assert fit({"g": 2, "gc": 0}) == fit([1, 2, 0, 1])


def test_separation_without_a_penalty_warns():
    with pytest.warns(UserWarning, match="separate"):
        tc.glmnet("I(x > 5) ~ x + z", sample_data(), penalty=0, family="binomial")


def test_it_refuses_errors_and_intervals():
    model = tc.glmnet("y ~ x + z", sample_data(), penalty=0.1)
    assert tc.tidy(model).columns == ["term", "estimate"]
    with pytest.raises(TypeError, match="interval"):
        tc.tidy(model, conf_level=0.9)
    with pytest.raises(TypeError, match="biased towards 0"):
        tc.add_predictions(sample_data(), model, interval="confidence")


def test_a_classifier_predicts_as_glm_does():
    data = sample_data().with_columns(ill=pl.when("ill").then(pl.lit("yes")).otherwise(pl.lit("no")))
    new = data.head(4).with_columns(x=pl.Series([1.0, None, 5, 9]))
    ours = tc.glmnet("ill ~ x + g", data, penalty=0, family="binomial")
    plain = tc.glm("ill ~ x + g", data, family="binomial")
    for kind in ("response", "link"):
        assert_close(ours.predict(new, kind), plain.predict(new, kind), 1e-6)
    assert ours.predict(new, "class").equals(plain.predict(new, "class"))


def test_the_model_holds_no_training_rows():
    small, large = (len(pickle.dumps(tc.glmnet("y ~ x + g", sample_data(n), penalty=0.1))) for n in (60, 6000))
    assert large < small + 20


def test_a_model_of_nothing_but_an_offset():
    model = tc.glmnet("ill ~ 0 + offset(z)", sample_data(), penalty=1, family="binomial")
    assert_close(model.predict(sample_data(), "link"), sample_data()["z"])


def test_a_constant_response_gives_a_constant():
    data = sample_data().with_columns(y=0.1)
    assert_close(tc.glmnet("y ~ x + z", data, penalty=0.1, mixture=0.5).coef.values(), [0.1, 0, 0])
    with pytest.raises(ValueError, match="every penalty gives the same fit"):
        tc.penalty_grid("y ~ x + z", data)
    with quiet(), pytest.raises(ValueError, match="no finite intercept"):
        tc.glmnet("I(y > 5) ~ x", data, penalty=0.1, family="binomial")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"penalty": -1}, "at least 0"),
        ({"penalty": np.nan}, "at least 0"),
        ({"penalty": [0.1, 1]}, "pass grid="),
        ({"mixture": 1.5}, "between 0 .ridge. and 1"),
        ({"family": "multinomial"}, "choose from 'gaussian'"),
        ({"standardize": "yes"}, "True or False"),
        ({"penalty_factor": [1]}, "has 1 values, but the design has 2"),
        ({"penalty_factor": {"zz": 0}}, "did you mean 'z'"),
        ({"penalty_factor": [-1, 1]}, "0 to leave a term unpenalized"),
        ({"penalty_factor": [0, 0]}, "use penalty=0"),
    ],
)
def test_bad_arguments_are_refused_with_a_fix(args, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tc.glmnet("y ~ x + z", sample_data(), **{"penalty": 0.1} | args)


def test_many_classes_are_sent_to_multinom():
    with pytest.raises(ValueError, match=r"by multinom$"):
        tc.glmnet("g ~ x", {"g": list("abcabc"), "x": range(6)}, family="multinomial", penalty=0.1)
