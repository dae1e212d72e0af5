import pickle
from unittest import mock

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import tidycv as tc
from tidycv.models.neighbors.search import Search

DATA = sample_data()


@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 4, 12, 30]),
    st.sampled_from([2, 5, 10**6]),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([40, 900]),
    st.booleans(),
)
def test_each_tie_rule_matches_its_definition(seed, width, grain, k, n, far):
    rng = np.random.default_rng(seed)
    x, new, y = rng.integers(0, grain, (n, width)) / 10, rng.integers(0, grain, (30, width)) / 10, rng.normal(size=n)
    x[0] *= 1 + 1e7 * far  # single precision cannot tell the others apart then
    distances = cdist(new, x)
    edge = np.sort(distances)[:, k - 1, None]
    tied = np.isclose(distances, edge, rtol=1e-9, atol=0)
    nearer = (distances < edge) & ~tied
    shares = (nearer + tied * (k - nearer.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)) / k
    data = pl.DataFrame(x).with_columns(y=y)
    for ties, want in {
        "share": shares,
        "all": (nearer | tied) / (nearer | tied).sum(axis=1, keepdims=True),
        "random": None,
    }.items():
        model = tc.knn("y ~ .", data, k=k, scale=False, ties=ties, seed=seed)
        found, weights = model.neighbors(pl.DataFrame(new)), np.zeros(distances.shape)
        weights[found["row"], found["neighbor"]] = found["weight"]
        assert_close(found["distance"], distances[found["row"], found["neighbor"]])
        assert_close(model.predict(pl.DataFrame(new)), weights @ y)
        if want is None:
            assert (
                ((weights > 0).sum(axis=1) == k).all() and weights[nearer].all() and not weights[~nearer & ~tied].any()
            )
        else:
            np.testing.assert_allclose(weights, want)


def test_scaling_standardizes_numbers_and_leaves_one_hot_columns():
    z = (DATA["x"] - DATA["x"].mean()) / DATA["x"].std()
    points = np.c_[z, DATA["g"].to_dummies()]
    found = tc.knn("y ~ x + g", DATA, k=9).neighbors(DATA[:1])
    assert_close(found["distance"], np.sort(cdist(points[:1], points)[0])[:9])


def test_integer_codes_count_unused_levels_as_data_matrix_does():
    data = pl.DataFrame({"e": pl.Series(["a", "d"], dtype=pl.Enum(list("abcd"))), "y": [1, 2]})
    assert tc.knn("y ~ e", data, k=2, encode="integer", scale=False).neighbors({"e": ["a"]})["distance"].to_list() == [
        0,
        3,
    ]


def test_classes_come_with_probabilities_and_a_tie_goes_to_the_first():
    model = tc.knn("g ~ x", {"x": [1, 2, None, 9], "g": ["b", "a", "a", "c"]}, k=2)
    assert model.predict({"x": [1, None]}).to_list() == ["a", None]
    assert model.predict({"x": [1]}, "prob").row(0) == (0.5, 0.5, 0)
    assert model.neighbors({"x": [None, 9]}).select("row", "neighbor").rows() == [(1, 3), (1, 1)]


@pytest.mark.parametrize(
    ("formula", "args", "message"),
    [
        ("y ~ x", {"k": 61}, "k=61"),
        ("y ~ x", {"k": 0}, "k=0"),
        ("y ~ x", {"ties": "first"}, "share"),
        ("y ~ 1", {}, "predictor"),
        ("y ~ x + offset(z)", {}, "offset"),
    ],
)
def test_bad_input_names_its_cause(formula, args, message):
    with pytest.raises(ValueError, match=message):
        tc.knn(formula, DATA, **args)


@pytest.mark.parametrize("rows", [1, 300])
def test_far_off_rows_do_not_make_the_search_measure_everything(rows):
    x = np.random.default_rng(0).normal(size=(1500, 20))
    x[:rows, 0] = 1e9
    model = tc.knn("y ~ .", pl.DataFrame(x).with_columns(y=0), k=3, scale=False)
    with mock.patch.object(Search, "nearest", autospec=True, side_effect=Search.nearest) as nearest:
        found = model.neighbors(pl.DataFrame(x[250:350] + 0.1))
    assert_close(found["distance"], np.sort(cdist(x[250:350] + 0.1, x))[:, :3].ravel())
    assert sum(len(queries) * count for (_, queries, count), _ in nearest.call_args_list) < 1000


def test_a_model_is_plain_data_even_after_it_has_predicted():
    model = tc.knn("g ~ x + ill", DATA)
    want = model.predict(DATA, "prob")
    saved = pickle.dumps(model)
    assert b"scipy" not in saved and b"Voters" not in saved
    assert pickle.loads(saved).predict(DATA, "prob").equals(want)
