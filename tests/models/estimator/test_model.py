import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import tidycv as tc

DATA = sample_data().with_columns(risk=pl.col("ill").cast(int).replace_strict({0: "low", 1: "high"}))
DATA = DATA.cast({"risk": pl.Enum(["low", "high"])})
FOLDS, X = tc.crossv_kfold(DATA, 3, seed=1), DATA["x", "z"].to_numpy()
SVM = tc.estimator(SVC())


@pytest.mark.parametrize("response", ["ill", "risk"])
def test_a_decision_function_serves_the_rank_metrics(response):
    formula, y = f"{response} ~ x + z", DATA["ill"].to_numpy()
    want = roc_auc_score(y, SVC().fit(X, y).decision_function(X))
    assert tc.roc_auc(SVM(formula, DATA), DATA) == pytest.approx(want)
    glm = tc.map_models(FOLDS, tc.glm, formula, family="binomial")
    results = pl.concat([tc.map_models(FOLDS, SVM, formula), glm])
    precision = tc.average_precision.for_event(DATA.filter("ill")[response][0])
    scores = tc.add_metrics(results, tc.accuracy, tc.roc_auc, precision).rename({precision.name: "average_precision"})
    for name in ("accuracy", "roc_auc", "average_precision"):
        assert_close(scores[name][:3], cross_val_score(SVC(), X, y, cv=tc.index_pairs(FOLDS), scoring=name))
    assert_close(scores["roc_auc"][3:], tc.add_metrics(glm, tc.roc_auc)["roc_auc"])
    assert tc.roc_curve(results[:3]).height > 50
    assert tc.permutation_importance(results[:3], tc.roc_auc, seed=1)["importance"].abs().min() > 0
    for refused in (lambda: tc.add_metrics(results, tc.roc_auc, tc.brier), lambda: tc.calibration_curve(results)):
        with pytest.raises(TypeError, match="needs probabilities"):
            refused()


def test_a_decision_function_of_three_classes_is_read_by_class_and_never_by_pair():
    decisions = SVC().fit(X, DATA["g"]).decision_function(X)
    want = np.mean([roc_auc_score(DATA["g"] == label, decisions[:, at]) for at, label in enumerate("abc")])
    data = DATA.cast({"g": pl.Enum(["c", "a", "b"])})
    assert tc.roc_auc(SVM("g ~ x + z", data), data) == pytest.approx(want)
    results = tc.map_models(FOLDS, SVM, "g ~ x + z")
    first = tc.roc_auc(results["model"][0], results["test"][0])
    assert tc.add_metrics(results, tc.roc_auc)["roc_auc"][0] == pytest.approx(first)
    with pytest.raises(TypeError, match="needs probabilities"):
        tc.roc_auc(SVM("g ~ x + z", data, decision_function_shape="ovo"), data)
