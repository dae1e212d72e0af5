"""The figures of the diamonds workflow, each as R gives it.

The workflow is that of Michael Mayer's "Introduction to Machine Learning", chapter 2 (CC BY 2.0).
"""

import pytest

import tidycv as tc

DIAMONDS = tc.datasets.diamonds()
SPLIT = tc.initial_split(DIAMONDS, 0.8, seed=9838)
PRICE = "price ~ carat + color + cut + clarity"


def folds(data, seed):
    return tc.crossv_manual(data, tc.Rng(seed).sample(5, len(data), replace=True))


def test_fold_sizes():
    assert [len(cell) for cell in folds(DIAMONDS, 9838)["test"]] == [10798, 10702, 10807, 10744, 10889]


def test_five_neighbours():
    assert tc.knn(PRICE, DIAMONDS, encode="integer").predict(DIAMONDS[9999]).item() == pytest.approx(4907.8)


def test_linear_model():
    scores = folds(SPLIT.train, 9838).pipe(tc.map_models, tc.lm, PRICE).pipe(tc.collect_metrics, tc.rmse)
    assert scores["mean"].item() == pytest.approx(1154.32179, abs=1e-5)


def test_gamma_degree_and_test_deviance():
    formula, grid = "price ~ poly(log(carat), degree) + color + cut + clarity", {"degree": range(1, 13)}
    results = tc.map_models(folds(SPLIT.train, 9387), tc.glm, formula, grid=grid, family="Gamma", link="log")
    best = tc.select_best(results, tc.deviance_gamma)
    assert best.params == {"degree": 8}
    assert tc.collect_metrics(tc.last_fit(SPLIT, best), tc.deviance_gamma)["mean"].item() == pytest.approx(0.01523814)
