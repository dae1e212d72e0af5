import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from lightgbm import LGBMClassifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import tidycv as tc

DATA = sample_data()
IS_SECOND = (DATA["z"] + np.sin(np.arange(60)) > 0.5).to_numpy()
LIGHT = {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
HIST = {"max_iter": 5, "min_samples_leaf": 3}
RESPONSES = [
    pl.Series(["low", "high"], dtype=pl.Enum(["low", "unused", "high"])),
    pl.Series(["no", "Yes"]),
    pl.Series(["no", "yes"]),
    pl.Series([1, 2]),
]
MODELS = {
    "monotone": lambda a, b: HistGradientBoostingClassifier(monotonic_cst=[1], **HIST),
    "threshold": lambda a, b: FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
    "pos_label": lambda a, b: FixedThresholdClassifier(LogisticRegression(), threshold=0.1, pos_label=a),
    "constant": lambda a, b: DummyClassifier(strategy="constant", constant=b),
    "class_weight": lambda a, b: make_pipeline(LogisticRegression(class_weight={b: 9})),
    "class_weight in histograms": lambda a, b: HistGradientBoostingClassifier(class_weight={a: 1, b: 9}, **HIST),
    "class_weight in a bag": lambda a, b: BaggingClassifier(LogisticRegression(class_weight={a: 9}), 2),
    "grid": lambda a, b: GridSearchCV(LogisticRegression(), {"class_weight": [{a: 9}, {b: 9}]}, scoring="recall", cv=2),
    "scorer": lambda a, b: GridSearchCV(
        LogisticRegression(), {"C": [9, 1e-6]}, scoring=make_scorer(recall_score, pos_label=a), cv=2
    ),
    "lightgbm monotone": lambda a, b: LGBMClassifier(monotone_constraints=[1], **LIGHT),
    "lightgbm scale": lambda a, b: LGBMClassifier(scale_pos_weight=9, **LIGHT),
    "lightgbm class_weight": lambda a, b: LGBMClassifier(class_weight={b: 9}, **LIGHT),
    "xgboost": lambda a, b: XGBClassifier(scale_pos_weight=9, monotone_constraints=(1,), n_estimators=3, n_jobs=1),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_the_positive_class_is_the_second_level_and_settings_name_classes(make):
    x = DATA["z"].to_numpy()[:, None]
    want = tc.estimator(make(0, 1))("y ~ x", {"x": x[:, 0], "y": IS_SECOND * 1}, seed=1)
    for classes in RESPONSES:
        data = pl.DataFrame({"x": x[:, 0], "y": classes.gather(IS_SECOND * 1)})
        fit = tc.estimator(make(*classes))("y ~ x", data, seed=1)
        assert_close(fit.predict(data, "response"), want.predict(data, "response"))
        assert fit.predict(data).cast(str).to_list() == classes.gather(want.predict(data)).cast(str).to_list()


def test_a_misspelt_class_is_refused():
    data = DATA.with_columns(y=RESPONSES[0].gather(IS_SECOND * 1))
    with pytest.raises(ValueError, match="class_weight names 'hihg'"):
        tc.estimator(LogisticRegression(class_weight={"hihg": 9}))("y ~ z", data)


def test_classes_stay_as_written_where_that_is_safe():
    data = DATA.with_columns(y=RESPONSES[2].gather(IS_SECOND * 1))
    assert tc.estimator(LogisticRegression())("y ~ z", data).estimator.classes_.tolist() == ["no", "yes"]


def test_a_frozen_classifier_keeps_its_classes_and_its_settings():
    data = DATA.with_columns(y=RESPONSES[0].gather(IS_SECOND * 1))
    inner = LogisticRegression().fit(data[["z"]].to_numpy(), data["y"].to_numpy())
    fit = tc.estimator(FixedThresholdClassifier(FrozenEstimator(inner)))("y ~ z", data)
    assert fit.predict(data).to_list() == inner.predict(data[["z"]].to_numpy()).tolist()
    assert inner.random_state is None
