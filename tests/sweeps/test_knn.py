"""knn's shortcuts must give what refitting gives, and must really have run."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from helpers import predicted, quiet, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tidycv as tc
from tidycv.fitting.candidate import Candidate
from tidycv.models.neighbors.space import Neighborhood

DATA = sample_data(30)
ROW = pl.int_range(pl.len())
SCHEMES = {
    "kfold": lambda data: tc.crossv_kfold(data, 3, repeats=2, seed=1),
    "loo": tc.crossv_loo,
    "groups": lambda data: tc.crossv_loo(data.with_columns(site=ROW % 4), group="site"),
    "bootstrap": lambda data: tc.bootstrap(data, 3, seed=1),
    "mc": lambda data: tc.crossv_mc(data, 3, seed=1),
    "rolling": lambda data: tc.rolling_origin(data, 18, 3, skip=3, cumulative=False),
    "validation": lambda data: tc.validation_set(tc.initial_split(data, 0.6, valid=0.2, seed=1)),
}


def calls_of(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def compare_with_refits(resamples, formula, ks=(1, 3, 8), **args):
    """Returns how many real fits the shortcuts left, and how many searches they built."""
    args |= {"grid": {"k": ks}, "seed": 1}
    with quiet():
        with calls_of(Candidate, "fit") as fits, calls_of(Neighborhood, "__init__") as searches:
            swept = tc.map_models(resamples, tc.knn, formula, **args)
        refitted = tc.map_models(resamples, tc.knn, formula, sweep=False, **args)
    assert swept["error"].equals(refitted["error"])
    assert_frame_equal(tc.collect_predictions(swept), tc.collect_predictions(refitted), rel_tol=1e-9, abs_tol=1e-12)
    return fits.call_count, searches.call_count


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_is_swept(scheme, monkeypatch):
    monkeypatch.setattr(tc.knn, "predict_many", None)
    resamples = SCHEMES[scheme](DATA)
    assert compare_with_refits(resamples, "y ~ x + z + g") == (0, 1 if scheme == "loo" else resamples.height)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_design_that_each_fold_learns_takes_one_search_for_all_k(scheme):
    resamples = SCHEMES[scheme](DATA)
    assert compare_with_refits(resamples, "g ~ ns(x, 2) + y") == (0, resamples.height)


@given(
    st.integers(0, 999),
    st.sampled_from(["y", "g", "ill"]),
    st.sampled_from(["x + z", "x + rare", "z:rare + constant", "flag + x + once", "flag"]),
    st.fixed_dictionaries(
        {
            "ties": st.sampled_from(["share", "all", "random", "caret"]),
            "encode": st.sampled_from(["onehot", "integer", "contrasts"]),
            "scale": st.booleans(),
        }
    ),
)
@settings(max_examples=settings().max_examples // 4)
def test_leave_one_out_on_awkward_data(seed, response, right, args):
    rng = np.random.default_rng(seed)
    data = sample_data(20, seed).with_columns(
        pl.col("x").round(rng.choice([0, 9])),
        pl.when(ROW.ne(rng.integers(40))).then(pl.col("z") * np.where(np.arange(20) == rng.integers(40), 1e7, 1)),
        pl.when(ROW.ne(rng.integers(30))).then(response),
        rare=rng.choice(["p", "q", "r"], 20, p=[0.5, 0.43, 0.07]),
        flag=rng.random(20) < 0.1,
        once=(ROW == 4) * 1.0,
        constant=3,
    )
    fits, searches = compare_with_refits(tc.crossv_loo(data), f"{response} ~ {right}", **args)
    assert fits == 0 and searches <= 6


@pytest.mark.parametrize("width", [2, 25])
def test_leave_one_out_by_tree_and_by_products(width):
    data = pl.DataFrame(np.random.default_rng(0).standard_t(2, size=(1500, width + 1)))
    assert compare_with_refits(tc.crossv_loo(data)[:25], "column_0 ~ .", ks=[1, 9]) == (0, 1)


def test_a_huge_response_does_not_reach_its_own_prediction():
    data = pl.DataFrame({"x": [1, 1, 1, 5, 6], "y": [1e30, 1, 2, 3, 4]})
    assert predicted(tc.map_models(tc.crossv_loo(data), tc.knn, "y ~ x", k=2))[0] == 1.5


@pytest.mark.parametrize(("scheme", "failures"), [("loo", 60), ("kfold", 18)])
def test_only_an_impossible_k_is_refitted_for_its_error(scheme, failures):
    assert compare_with_refits(SCHEMES[scheme](DATA), "y ~ x", ks=[0, 2, 29, 30])[0] <= failures


def test_an_infinite_held_out_value_is_that_folds_error():
    for name in ("x", "y"):
        data = DATA.with_columns(pl.when(ROW == 0).then(np.inf).otherwise(name).alias(name))
        resamples = tc.crossv_manual(data, [(range(10, 30), range(5)), (range(10, 30), range(5, 10))])
        assert compare_with_refits(resamples, "y ~ x")[0] == 3
