import itertools

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, r_data, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st

import tidycv as tc


@cases("subsets")
def test_matches_leaps(case):
    sizes = range(1, len(case["rss"]) + 1)
    models = [tc.regsubsets(case["formula"], r_data(case["data"]), size=size, **case["args"]) for size in sizes]
    assert_close([model.deviance for model in models], case["rss"])


def rss(x, y):
    x = np.column_stack([np.ones(len(y)), x])
    return np.sum((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), shape=st.sampled_from([(40, 7), (7, 7), (9, 21)]), size=st.integers(1, 3))
def test_no_subset_fits_better(seed, shape, size):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], 1))
    y = x[:, 0] - x[:, 1] + rng.normal(size=len(x))
    x = rng.permutation(np.column_stack([x, 3 * x[:, 0], x[:, 1] - x[:, 2], np.full(len(x), 0.1)]), axis=1)
    least = min(rss(x[:, subset], y) for subset in itertools.combinations(range(x.shape[1]), size))
    model = tc.regsubsets("y ~ .", pl.DataFrame(x, orient="row").with_columns(y=y), size=size)
    assert model.deviance == pytest.approx(least, rel=1e-7)
    assert [value is not None for value in model.coef.values()] == [True] * (size + 1)


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_the_first_of_two_equal_columns_is_chosen(method):
    model = tc.regsubsets("y ~ w + x + I(-3 * x) + z + I(z / 7)", sample_data(), size=2, method=method)
    assert list(model.coef) == ["(Intercept)", "x", "z"]


def test_small_effects_are_told_apart_beside_a_huge_one():
    data = sample_data().with_columns(y=1e7 * pl.col("x") + pl.col("z"))
    assert list(tc.regsubsets("y ~ w + count + x + z", data, size=2).coef) == ["(Intercept)", "x", "z"]


def test_an_exact_fit_does_not_prolong_the_search():
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(100, 45))).with_columns(y=pl.col("column_9") * 2)
    assert tc.regsubsets("y ~ .", data, size=20).coef["column_9"] == pytest.approx(2)


def test_the_model_is_an_lm_whose_summary_warns_of_selection():
    model, plain = tc.regsubsets("y ~ w + x + z", sample_data(), size=2), tc.lm("y ~ x + z", sample_data())
    with pytest.warns(UserWarning, match="a search chose"):
        table = tc.tidy(model)
    assert_close(table["std_error"], tc.tidy(plain)["std_error"])
    assert "too small" in model.summary()


@pytest.mark.parametrize(
    ("formula", "args", "message"),
    [
        ("y ~ x + g", {"size": 4}, "more than the 3 columns .* use size <= 3"),
        ("y ~ x + I(2 * x)", {"size": 2}, "1 independent columns"),
        ("y ~ 1", {"size": 1}, "more than the 0 columns"),
        ("y ~ x", {"size": 0}, "at least 1"),
        ("y ~ x", {"size": 1, "method": "seqrep"}, "choose from 'exhaustive'"),
        ("y ~ factor(round(x, 1)) * g", {"size": 20}, "use method='forward'"),
    ],
)
def test_bad_arguments_are_refused_with_a_fix(formula, args, message):
    with pytest.raises(ValueError, match=message):
        tc.regsubsets(formula, sample_data(), **args)
