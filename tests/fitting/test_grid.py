import polars as pl
import pytest
from helpers import sample_data
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

import tidycv as tc

FOLDS = tc.crossv_kfold(sample_data(), 2, seed=1)
TREE = tc.estimator(DecisionTreeRegressor())


@pytest.mark.parametrize("make", [dict, lambda space: tc.grid_random(space, 3, seed=1)])
def test_one_and_one_point_zero_stay_apart(make):
    results = tc.map_models(FOLDS, TREE, "y ~ x + z + g", grid=make({"max_features": [1, 1.0, 0.5]}))
    used = {shown: model.estimator.max_features_ for shown, model in results["max_features", "model"].rows()}
    assert used == {"1": 1, "1.0": 4, "0.5": 2}
    assert not results["candidate"].str.contains("#").any()


def test_whole_numbers_beside_fractions_are_still_a_numeric_column():
    results = tc.map_models(FOLDS, TREE, "y ~ x + z + g", grid=tc.grid_random({"max_features": [1, 0.5]}, 2, seed=1))
    assert results["max_features"].dtype == pl.Float64
    assert {model.estimator.max_features_ for model in results["model"]} == {1, 2}


def test_a_random_grid_has_distinct_rows_or_says_how_many_there_are():
    assert tc.grid_random({"a": stats.randint(0, 3), "b": [(1,), (1, 2)]}, 6, seed=1).height == 6
    with pytest.raises(ValueError, match="the 3 distinct rows"):
        tc.grid_random({"a": stats.randint(0, 3)}, 4, seed=1)


def test_a_space_filling_grid_has_one_value_in_each_part():
    space = {"a": stats.norm(2, 3), "k": range(30), "c": ["u", 1, None]}
    grid = tc.grid_space_filling(space, 15, seed=2)
    assert sorted((space["a"].cdf(grid["a"]) * 15).astype(int)) == sorted(grid["k"] // 2) == list(range(15))
    assert [grid["c"].to_list().count(value) for value in space["c"]] == [5, 5, 5]
    assert grid["a"].equals(tc.grid_space_filling(space, 15, seed=2)["a"])
    assert not grid["a"].equals(tc.grid_space_filling(space, 15, seed=3)["a"])


def test_a_space_filling_grid_repeats_no_row():
    space = {"a": [1, 2], "b": [1, 2], "c": stats.randint(0, 3)}
    assert tc.grid_space_filling(space, 12, seed=1).n_unique() == 12
    with pytest.raises(tc.InputError, match="the 12 distinct rows"):
        tc.grid_space_filling(space, 13, seed=1)


@pytest.mark.parametrize("distribution", [stats.loguniform, stats.loguniform(0, 1)])
def test_a_distribution_needs_valid_parameters(distribution):
    with pytest.raises(tc.InputError, match="valid parameters"):
        tc.grid_space_filling({"a": distribution}, 3)
