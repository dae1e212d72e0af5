import pickle

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data
from sklearn.linear_model import LogisticRegression

import tidycv as tc

DATA = sample_data(120).with_columns(
    n=pl.col("ill").cast(int), state=pl.when("ill").then(pl.lit("sick")).otherwise(pl.lit("fine"))
)
SPLIT = tc.initial_split(DATA, seed=1)
FOLDS = tc.crossv_kfold(SPLIT.train, 3, seed=1)


class Sigmoid:
    """A user's model that knows neither its formula nor its classes."""

    def __init__(self, formula, data):
        pass

    def predict(self, data):
        return 1 / (1 + np.exp(-data["z"].to_numpy()))


class Backwards(Sigmoid):
    def probabilities(self, data):
        return {"sick": self.predict(data), "fine": 1 - self.predict(data)}


def second_class(results):
    return predicted(results).to_physical().cast(bool).to_list()


@pytest.mark.parametrize(
    ("fitter", "response", "args"),
    [
        (tc.glm, "state", {"family": "binomial"}),
        (tc.knn, "ill", {"k": 7}),
        (tc.lm, "n", {}),
        (tc.estimator(LogisticRegression()), "state", {}),
        (Sigmoid, "state", {}),
        (Sigmoid, "n", {}),
        (Backwards, "state", {}),
    ],
)
def test_a_threshold_stays_with_the_results_the_models_and_the_candidate(fitter, response, args):
    plain = tc.map_models(FOLDS, fitter, f"{response} ~ z", **args)
    results = tc.at_threshold(plain, [0.3, 0.99])
    low = results.filter(threshold=0.3)
    assert_close(predicted(low, "prob"), predicted(plain, "pred" if response == "n" else "prob"))
    assert second_class(low) == (predicted(low, "prob") > 0.3).to_list()
    assert (
        low["model"][0].predict(low["test"][0], "class").to_list() == tc.collect_predictions(low[0])["pred"].to_list()
    )

    best = tc.select_best(results, tc.accuracy)
    final, model = tc.last_fit(SPLIT, best), pickle.loads(pickle.dumps(best.fit(SPLIT.train)))
    assert best.params == {"threshold": 0.3} and final["threshold"].item() == model.threshold == 0.3
    assert second_class(final) == (predicted(final, "prob") > 0.3).to_list()
    assert tc.accuracy(model, SPLIT.test) == tc.collect_metrics(final, tc.accuracy)["mean"].item()


def test_the_model_passes_all_else_through():
    results = tc.at_threshold(tc.map_models(FOLDS, tc.glm, "ill ~ z", family="binomial"), 0.2)
    model, plain = tc.select_best(results, tc.f1).fit(DATA), tc.glm("ill ~ z", DATA, family="binomial")
    assert model.coef == plain.coef
    assert model.predict(DATA).equals(plain.predict(DATA))
    assert model.predict(DATA, "link").equals(plain.predict(DATA, "link"))


def test_nothing_is_refitted():
    fits = []

    def counted(formula, data):
        fits.append(formula)
        return tc.knn(formula, data)

    results = tc.at_threshold(tc.map_models(FOLDS, counted, "ill ~ z"), np.arange(0.1, 0.35, 0.1))
    assert [model.threshold for model in results["model"]] == [0.1] * 3 + [0.2] * 3 + [0.3] * 3
    assert len(fits) == 3


def test_a_probability_on_the_threshold_is_not_above_it():
    results = tc.at_threshold(tc.map_models(FOLDS, tc.knn, "ill ~ z", k=10), 0.3)
    assert second_class(results) == (predicted(results, "prob").round(6) > 0.3).to_list()


@pytest.mark.parametrize(
    ("formula", "thresholds", "message"),
    [("g ~ z", 0.5, "have 3"), ("y ~ z", 0.5, "have numbers"), ("ill ~ z", 50, "0 to 1"), ("ill ~ z", [], "one or")],
)
def test_bad_input_names_its_cause(formula, thresholds, message):
    with pytest.raises(ValueError, match=message):
        tc.at_threshold(tc.map_models(FOLDS, tc.knn, formula), thresholds)


def test_a_second_threshold_is_refused():
    with pytest.raises(ValueError, match="already"):
        tc.map_models(FOLDS, tc.knn, "ill ~ z").pipe(tc.at_threshold, 0.4).pipe(tc.at_threshold, 0.6)


@pytest.mark.parametrize("metric", [tc.roc_auc, tc.log_loss, tc.rmse])
def test_a_metric_that_ignores_the_threshold_cannot_choose_it(metric):
    results = tc.map_models(FOLDS, tc.glm, ["n ~ z", "n ~ z + x", "n ~ x + z"], family="binomial")
    with pytest.raises(ValueError, match=f"threshold, which {metric.name} ignores"):
        tc.select_best(tc.at_threshold(results, [0.1, 0.5]), metric)
    assert tc.select_best(tc.at_threshold(results, 0.3), metric).formula == "n ~ z + x"
