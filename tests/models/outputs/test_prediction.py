"""Classes and probabilities mean the same for every model."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import tidycv as tc

RISK = pl.Series(["low"] * 3 + ["high", "low"] + ["high"] * 3, dtype=pl.Enum(["low", "high"]))
DATA = pl.DataFrame({"x": [0.0] * 4 + [1.0] * 4, "y": RISK})
CLASSES, SHARES = ["low"] * 4 + ["high"] * 4, [0.25] * 4 + [0.75] * 4
GLM = tc.glm("y ~ x", DATA, family="binomial")
TREE = tc.estimator(DecisionTreeClassifier())


class Own:
    def __init__(self, formula, data, order=("low", "high")):
        self.formula, self.order = formula, order

    def predict(self, data):
        return np.where(data["x"].to_numpy() > 0.5, "high", "low")

    def probabilities(self, data):
        return data.select(low=0.75 - pl.col("x") / 2, high=0.25 + pl.col("x") / 2).select(self.order)


def thresholded(formula, data):
    results = tc.map_models(tc.crossv_loo(data), TREE, formula)
    return tc.select_best(tc.at_threshold(results, 0.6), tc.accuracy).fit(data)


FITTERS = {
    "knn": lambda formula, data: tc.knn(formula, data, k=4),
    "multinom": tc.multinom,
    "estimator": TREE,
    "threshold": thresholded,
    "workflow": tc.workflow(tc.recipe("y ~ x").step_normalize(), tc.multinom),
    "own in a workflow": tc.workflow(tc.recipe("y ~ x").step_zv(), Own),
    "caret": lambda formula, data: tc.caret.train(formula, data, method=TREE, control=tc.caret.train_control("none")),
}


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
def test_the_response_is_the_probability_of_the_second_class(fitter):
    model, new = fitter("y ~ x", DATA), DATA.drop("y")
    assert list(model.predict(new)) == tc.add_predictions(new, model)["pred"].to_list() == CLASSES
    assert_close(model.predict(new, type="response"), SHARES, 1e-5)
    assert_close(tc.add_predictions(new, model, type="response")["pred"], SHARES, 1e-5)
    assert_close(tc.gather_predictions(new, other=model, glm=GLM)["pred"], SHARES * 2, 1e-5)
    assert_close(tc.spread_predictions(new, glm=GLM, other=model)["other"], SHARES, 1e-5)


def test_classes_stay_classes_where_no_model_gives_probabilities():
    assert tc.gather_predictions(DATA, a=TREE("y ~ x", DATA), b=Own("y ~ x", DATA))["pred"].to_list() == CLASSES * 2


def test_the_levels_say_which_of_a_users_columns_is_the_second():
    with pytest.warns(UserWarning, match="columns of .probabilities"):
        table = tc.add_predictions(DATA, Own("y ~ x", DATA, ("high", "low")), type="response")
    assert_close(table["pred"], SHARES)


@pytest.mark.parametrize("verb", [tc.gather_predictions, tc.spread_predictions])
@pytest.mark.parametrize("y", [pl.col("y"), (pl.col("y") == "high").cast(int)], ids=["text", "0 and 1"])
def test_a_model_without_probabilities_is_not_set_beside_one_with_them(verb, y):
    data = DATA.with_columns(y)
    models = {"glm": tc.glm("y ~ x", data, family="binomial"), "svm": tc.estimator(LinearSVC())("y ~ x", data)}
    with pytest.raises(TypeError, match=r"svm gives only classes.*type='class'"):
        verb(data, **models)
    assert verb(data, **models, type="class")[:8, -1].to_list() == data["y"].gather([0] * 4 + [7] * 4).to_list()
