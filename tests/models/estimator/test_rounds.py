import numpy as np
import polars as pl
import pytest
from helpers import predicted, sample_data
from lightgbm import LGBMClassifier, LGBMRegressor
from polars.testing import assert_frame_equal
from sklearn import ensemble
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

import tidycv as tc
from tidycv.models.estimator.model import EstimatorModel

DATA = sample_data(120)
FOLDS = tc.crossv_kfold(DATA.with_columns(gaps=pl.when(pl.int_range(120) % 7 > 0).then("z")), 2, seed=1)
LIGHT = {"min_child_samples": 3, "verbose": -1, "n_jobs": 1}
SAMPLED = {"subsample": 0.6, "colsample_bytree": 0.6}
STOPS = {"n_iter_no_change": 1, "learning_rate": 1.0}


@pytest.fixture
def fits(monkeypatch):
    made, fit = [], EstimatorModel.__init__
    monkeypatch.setattr(EstimatorModel, "__init__", lambda self, *args: (made.append(self), fit(self, *args))[1])
    return made


@pytest.mark.parametrize(
    ("model", "name", "formula", "count"),
    [
        (ensemble.HistGradientBoostingRegressor(max_features=0.5), "max_iter", "y ~ x + gaps", 2),
        (ensemble.HistGradientBoostingClassifier(early_stopping=True, **STOPS), "max_iter", "ill ~ x + z", 2),
        (ensemble.GradientBoostingRegressor(subsample=0.5, **STOPS), "n_estimators", "y ~ x + z", 2),
        (ensemble.GradientBoostingClassifier(subsample=0.5), "n_estimators", "g ~ y + z", 2),
        (ensemble.AdaBoostRegressor(), "n_estimators", "y ~ x + z", 2),
        (ensemble.AdaBoostClassifier(), "n_estimators", "g ~ y + z", 2),
        (LGBMRegressor(**LIGHT, **SAMPLED, subsample_freq=1), "n_estimators", "y ~ x + gaps + g", 2),
        (LGBMClassifier(**LIGHT), "n_estimators", "g ~ y + z", 2),
        (XGBRegressor(**SAMPLED, n_jobs=1, num_parallel_tree=2), "n_estimators", "y ~ x + gaps + g", 2),
        (XGBClassifier(**SAMPLED, n_jobs=1), "n_estimators", "g ~ y + z", 2),
        (
            make_pipeline(SimpleImputer(), Pipeline([("skip", None), ("boost", XGBRegressor(n_jobs=1))])),
            "pipeline__boost__n_estimators",
            "y ~ x + gaps",
            2,
        ),
        # In these a short fit is not the start of a long one.
        (LGBMRegressor(**LIGHT, boosting_type="dart"), "n_estimators", "y ~ x", 6),
        (LGBMRegressor(**LIGHT, num_trees=9), "n_estimators", "y ~ x", 6),
        (LGBMRegressor(**LIGHT, subsample=0.3, subsample_freq=1, min_split_gain=60), "n_estimators", "y ~ x", 6),
        (XGBRegressor(booster="dart", rate_drop=0.5, n_jobs=1), "n_estimators", "y ~ x", 6),
        (XGBRegressor(booster="gblinear", n_jobs=1), "n_estimators", "y ~ x", 6),
        (XGBRFRegressor(n_jobs=1), "n_estimators", "y ~ x", 6),
    ],
)
def test_one_fit_serves_all_rounds_where_that_equals_a_refit(model, name, formula, count, fits):
    args = {"grid": {name: [4, 1, 9]}, "seed": 1, "weights": "w", "include_train": True}
    quick = tc.map_models(FOLDS, tc.estimator(model), formula, **args)
    assert len(fits) == count
    slow = tc.map_models(FOLDS, tc.estimator(model), formula, sweep=False, **args)
    assert_frame_equal(tc.collect_predictions(quick), tc.collect_predictions(slow), rel_tol=1e-12, abs_tol=0)


def test_other_settings_get_their_own_fit_and_a_later_model_is_the_one_that_was_scored(fits):
    grid = {"n_estimators": [2, 5], "max_depth": [1, 3]}
    results = tc.map_models(
        FOLDS, tc.estimator(XGBRegressor(**SAMPLED, n_jobs=1)), "count ~ z", grid=grid, exposure="w"
    )
    assert len(fits) == 4
    np.testing.assert_array_equal(results["model"][0].predict(results["test"][0]), predicted(results[0]))


def test_a_boosters_error_is_the_failure_of_that_fit():
    fitter, grid = tc.estimator(LGBMRegressor(**LIGHT)), {"n_estimators": [0, 2, 3], "num_leaves": [1, 4]}
    with pytest.warns(UserWarning, match="8 of 12 fits failed"):
        quick, slow = (tc.map_models(FOLDS, fitter, "y ~ x", grid=grid, sweep=sweep) for sweep in (True, False))
    assert quick["error"].equals(slow["error"])
