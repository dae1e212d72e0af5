import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import tidycv as tc

DATA = sample_data()
LIGHT = {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
X, HEAVY = np.sin(np.arange(100)), np.arange(100) % 5 == 0
# The few heavy rows slope up, and the many light ones slope down.
OPPOSED = pl.DataFrame({"x": X, "y": np.where(HEAVY, X, -X), "w": np.where(HEAVY, 100.0, 1)})


def weighted(model, type="response"):
    return tc.estimator(model)("ill ~ z + x", DATA, weights="w", seed=1).predict(DATA, type).cast(float)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, FixedThresholdClassifier, TunedThresholdClassifierCV])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3),
        LGBMClassifier(**LIGHT),
        XGBClassifier(n_estimators=3, n_jobs=1),
    ],
)
def test_weights_reach_the_model_inside_a_wrapper(wrapper, model):
    assert_close(weighted(wrapper(model)), weighted(model), 1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        CalibratedClassifierCV,
        lambda model: VotingClassifier([("a", model)], voting="soft"),
        lambda model: StackingClassifier([("a", model)]),
        lambda model: StackingClassifier([("a", LogisticRegression())], model),
    ],
)
def test_a_pipeline_inside_an_ensemble_is_weighted_as_its_model_would_be(wrap):
    assert_close(weighted(wrap(make_pipeline(LogisticRegression()))), weighted(wrap(LogisticRegression())))


@pytest.mark.parametrize("model", [RidgeClassifierCV(), LogisticRegressionCV(Cs=3), RFECV(LogisticRegression())])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_that_tunes_itself_is_weighted_inside_a_wrapper(model):
    assert_close(weighted(OneVsRestClassifier(model), "class"), weighted(model, "class"))


@pytest.mark.parametrize("scoring", [{}, {"scoring": "neg_mean_squared_error"}, {"scoring": ["r2"], "refit": "r2"}])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Ridge(), "alpha"),
        (make_pipeline(StandardScaler(), Ridge()), "ridge__alpha"),
        (TransformedTargetRegressor(make_pipeline(Ridge())), "regressor__ridge__alpha"),
        (make_pipeline(LGBMRegressor(**LIGHT)), "lgbmregressor__reg_lambda"),
        (make_pipeline(XGBRegressor(n_estimators=3, max_depth=1, n_jobs=1)), "xgbregressor__reg_lambda"),
    ],
)
def test_a_search_scores_with_the_weights(model, name, scoring):
    search = GridSearchCV(model, {name: [1e9, 1e-3]}, cv=2, **scoring)
    assert tc.estimator(search)("y ~ x", OPPOSED, weights="w").estimator.best_params_ == {name: 1e-3}


def test_a_model_that_only_the_grid_names_is_weighted():
    search = GridSearchCV(make_pipeline(Ridge(1e9)), {"ridge": [Ridge(0)]}, cv=2)
    fit = tc.estimator(search)("y ~ x", OPPOSED, weights="w")
    assert_close(fit.predict(OPPOSED), tc.lm("y ~ x", OPPOSED, weights="w").predict(OPPOSED))


@pytest.mark.parametrize(
    ("model", "scoring", "message"),
    [
        (AdaBoostRegressor(), None, "AdaBoost.*grid="),
        (KNeighborsRegressor(), None, "takes no sample weights"),
        (Ridge(), lambda model, x, y: 0, "make_scorer"),
    ],
)
def test_weights_that_cannot_arrive_are_refused(model, scoring, message):
    with pytest.raises(ValueError, match=message):
        tc.estimator(GridSearchCV(make_pipeline(model), {}, scoring=scoring))("y ~ x", OPPOSED, weights="w")
