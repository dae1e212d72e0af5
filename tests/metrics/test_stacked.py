"""Models that give classes and no probabilities, alone and beside other candidates."""

import polars as pl
import pytest
from helpers import predicted, sample_data

import tidycv as tc

DATA = sample_data().with_columns(pl.col("ill").cast(int))
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


class Hard:
    def __init__(self, formula, data):
        self.formula = formula

    def predict(self, data):
        return (data["z"] > 0).cast(int)


HARD = tc.map_models(FOLDS, Hard, "ill ~ z")
LOGISTIC = tc.map_models(FOLDS, tc.glm, "ill ~ z", family="binomial")
NEAREST = tc.map_models(FOLDS, tc.knn, "ill ~ z", k=1)


@pytest.mark.parametrize("others", [[], [LOGISTIC], [NEAREST], [NEAREST, LOGISTIC]])
def test_classes_are_never_scored_as_probabilities(others):
    results = pl.concat([*others, HARD], how="diagonal_relaxed")
    for frame in (results, results.select(pl.exclude(pl.Object))):
        for metric in (tc.roc_auc, tc.log_loss):
            with pytest.raises(ValueError, match="needs probabilities"):
                tc.collect_metrics(frame, metric)
    with pytest.raises(ValueError, match=r"probabilities, but Hard\(ill ~ z\)"):
        tc.calibration_curve(results)
    wrong = (predicted(HARD) != DATA["ill"]).mean()
    assert tc.collect_metrics(results, tc.mse, tc.accuracy)["mean"][-2:].to_list() == pytest.approx([wrong, 1 - wrong])
    assert tc.collect_metrics(results)["mean"].null_count() == 0


def test_a_direct_call_refuses_them_too():
    with pytest.raises(ValueError, match="needs probabilities"):
        tc.brier(Hard("ill ~ z", DATA), DATA)


def test_one_neighbours_zeros_and_ones_are_probabilities():
    both = pl.concat([NEAREST, LOGISTIC], how="diagonal_relaxed")
    assert tc.collect_metrics(both, tc.brier)["mean"][0] == tc.collect_metrics(NEAREST, tc.brier)["mean"].item()
