"""No row leaves a score in silence, and classes are not taken for probabilities."""

import numpy as np
import polars as pl
import pytest
from helpers import predicted, sample_data

import tidycv as tc

DATA = sample_data().with_columns(one=pl.col("ill").cast(int), gaps=pl.when(pl.int_range(60) % 4 > 0).then("x"))
FOLDS = tc.crossv_kfold(DATA, 3, repeats=2, seed=1)


def predicting(expression):
    class Fixed:
        def __init__(self, formula, data):
            self.formula = formula

        def predict(self, data):
            return data.select(expression).to_series()

    return Fixed


@pytest.mark.parametrize("fitter", [tc.lm, tc.knn, predicting(pl.col("gaps"))])
def test_one_warning_counts_the_rows_without_inputs(fitter):
    with pytest.warns(UserWarning, match="15 rows are not scored.* 'gaps';") as caught:
        tc.map_models(FOLDS, fitter, ["y ~ gaps", "y ~ gaps + z"])
    assert len(caught) == 1


def holed(**rows):
    return DATA.select("y", "x", "z").with_columns(
        pl.when(~pl.int_range(60).is_in(gaps)).then(name) for name, gaps in rows.items()
    )


@pytest.mark.parametrize("is_direct", [False, True])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (holed(y=[0, 1], x=[0, 1]), "^2 rows .* values in 'y'; drop those rows first$"),
        (holed(z=[0, 1], x=[1, 2]), "^2 rows .* values in 'z'; fill a predictor"),
        (holed(y=[3], z=[0, 1], x=[1, 3]), "^3 rows .* values in 'y', 'z'; fill a predictor"),
    ],
)
def test_a_predictor_that_the_recipe_fills_is_not_blamed(data, message, is_direct):
    fitter = tc.workflow(tc.recipe("y ~ .").step_impute_mean("x"), tc.lm)
    with pytest.warns(UserWarning, match=message):
        tc.rmse(fitter("y ~ .", data), data) if is_direct else tc.map_models(tc.crossv_kfold(data, 3, seed=1), fitter)


def test_rows_that_a_gap_costs_only_sometimes_are_still_counted():
    fitter = predicting(pl.when(pl.int_range(pl.len()) < 8).then("gaps").otherwise(0))
    with pytest.warns(UserWarning, match="2 rows are not scored, because they lack"):
        tc.rmse(fitter("y ~ gaps", DATA), DATA)


@pytest.mark.parametrize("sweep", [True, False])
def test_a_mean_outside_the_range_of_its_link_fails_the_fit(sweep):
    data = {"x": [1, 2, 3, 4, 5, 60], "y": [1, 1.2, 1.3, 1.7, 2, 3]}
    folds = tc.crossv_manual(data, [(range(5), [5]), (range(4), [4])])
    with pytest.warns(UserWarning, match="1 of 2 fits failed.*undefined.*row 5"):
        results = tc.map_models(folds, tc.glm, "y ~ x", family="inverse.gaussian", sweep=sweep)
    assert tc.collect_metrics(results, tc.rmse)["mean"].item() is None


def test_nan_from_a_users_model_on_complete_inputs_is_an_error():
    with pytest.raises(ValueError, match="undefined"):
        tc.map_models(FOLDS, predicting(pl.col("z").sqrt()), "y ~ z")


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Boolean])
def test_zeros_and_ones_are_classes(dtype):
    results = tc.map_models(FOLDS, predicting((pl.col("z") > 0).cast(dtype)), "one ~ z")
    assert predicted(results, "prob").count() == 0
    assert tc.collect_metrics(results, tc.accuracy)["mean"].item() == pytest.approx(
        ((DATA["z"] > 0) == DATA["ill"]).mean()
    )


def test_a_probability_of_exactly_one_stays_a_probability():
    results = tc.map_models(tc.crossv_loo(DATA), predicting(pl.col("z").clip(0, 1)), "one ~ z")
    assert tc.collect_metrics(results, tc.brier)["mean"].item() == pytest.approx(
        np.mean((DATA["z"].clip(0, 1) - DATA["one"]).to_numpy() ** 2)
    )
