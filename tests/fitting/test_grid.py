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
