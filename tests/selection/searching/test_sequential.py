import sys

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.tree import ExtraTreeRegressor

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)
ZEROS = tc.crossv_kfold({"y": [0.0] * 4}, 2, seed=1)
WIDE = {"a": stats.uniform(0, 100)}
DISTANCE = tc.Metric("distance", lambda truth, pred: (truth - pred).abs().mean(), "maximize")


class Miss:
    """Its error is the distance of `a` from 30."""

    def __init__(self, formula, data, a, b=None):
        self.formula, self.miss = formula, abs(a - 30)

    def predict(self, data):
        return np.full(len(data), float(self.miss))


def search(space=WIDE, fitter=Miss, **options):
    return tc.search_models(ZEROS, fitter, "y ~ 1", space=space, **{"metric": tc.mae, "seed": 1} | options)


@pytest.mark.parametrize("space", [WIDE, {"a": range(200)}])
def test_proposals_follow_the_direction_of_the_metric(space, capfd):
    near, far = (
        tc.collect_metrics(search(space, metric=metric, n=20), tc.mae)["mean"] for metric in (tc.mae, DISTANCE)
    )
    assert near[:10].equals(far[:10]) and near[10:].mean() < far[10:].mean() / 1.5
    assert capfd.readouterr().err == ""


def test_the_results_are_those_of_map_models():
    found = tc.search_models(FOLDS, tc.knn, "y ~ x", space={"k": range(1, 30)}, metric=tc.rmse, n=4, seed=1)
    full = tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": found["k"].unique(maintain_order=True)})
    assert found.schema == full.schema and found["candidate", "id"].equals(full["candidate", "id"])
    assert_close(predicted(found), predicted(full))


def test_the_seed_fixes_the_fits_too():
    fitter, space = tc.estimator(ExtraTreeRegressor()), {"max_depth": range(2, 9)}
    first, again, other = (
        tc.search_models(FOLDS, fitter, "y ~ x + z", space=space, metric=tc.rmse, n=2, seed=seed) for seed in (1, 1, 2)
    )
    assert predicted(first).equals(predicted(again)) and not predicted(first).equals(predicted(other))


def test_initial_results_guide_the_first_proposals():
    initial = tc.map_models(ZEROS, Miss, "y ~ 1", grid={"a": np.linspace(0, 100, 21)})
    found = search(initial=initial, n=5)
    assert found["candidate"][:42].equals(initial["candidate"])
    assert (found["a"][42:] - 30).abs().median() < 8


def test_a_small_space_is_used_up_without_a_repeat():
    space = {"a": [1, 30, 2.5], "b": ["u", None, (1, 2)]}
    initial = tc.map_models(ZEROS, Miss, "y ~ 1", grid={"b": space["b"], "a": [30]})
    assert tc.compare_models(search(space, initial=initial, n=6), tc.mae).height == 9
    with pytest.raises(tc.InputError, match="n=7 is more than the 6 new"):
        search(space, initial=initial, n=7)
    with pytest.warns(UserWarning, match="2 of 3 candidates, and then found no other"):
        search({"a": stats.randint(0, 2)}, n=3)


def test_values_that_print_alike_are_told_apart():
    assert search({"a": [1], "b": [lambda: 1, lambda: 2]}, n=2)["candidate"].n_unique() == 2


def test_formulas_are_searched_and_a_race_is_resumed():
    folds, formulas = tc.crossv_kfold(DATA, 6, seed=1), ["y ~ poly(x, d)", "y ~ poly(x, d) + z"]
    race = tc.race_models(folds, tc.lm, formulas, grid={"d": [1, 3]}, metric=tc.rmse)
    found = tc.search_models(folds, tc.lm, formulas, space={"d": range(1, 5)}, metric=tc.rmse, n=4, initial=race)
    assert found["formula"].n_unique() == 8 and tc.select_best(found, tc.rmse).formula == "y ~ poly(x, 3) + z"


def test_initial_results_outside_the_space_are_kept_with_a_warning():
    with pytest.warns(UserWarning, match="cannot guide"):
        found = search(initial=tc.map_models(ZEROS, Miss, "y ~ 1", grid={"a": [-1]}), n=1)
    assert found.height == 4


def test_failed_fits_give_one_warning():
    def fragile(formula, data, a):
        return Miss(formula, data, a) if a < 50 else 1 / 0

    with pytest.warns(UserWarning, match="of 24 fits failed") as caught:
        found = search(fitter=fragile, n=12)
    assert len(caught) == 1 and found["error"].is_null().equals(found["a"] < 50)


def test_an_interrupt_keeps_the_finished_candidates():
    fits = iter(range(7))

    def interrupted(formula, data, a):
        if next(fits, None) is None:
            raise KeyboardInterrupt
        return Miss(formula, data, a)

    with pytest.warns(UserWarning, match="3 of 25 candidates, and then was interrupted"):
        found = search(fitter=interrupted)
    assert tc.collect_metrics(found, tc.mae)["n"].to_list() == [2, 2, 2]
    with pytest.raises(KeyboardInterrupt):
        search(fitter=interrupted)


def never(formula, data, size):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"sise": [1, 2]}}, "did you mean 'size'"),
        ({"space": {"num_leafs": [2, 3]}, "fitter": tc.estimator(LGBMRegressor())}, "did you mean 'num_leaves'"),
        ({"space": [1, 2]}, "space must be a dict"),
        ({"grid": {"size": [1]}}, "initial="),
        ({"n": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    with pytest.raises(tc.InputError, match=message):
        search(**{"space": {"size": range(50)}, "fitter": never} | options)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (tc.crossv_kfold(DATA, 3, seed=2), "other rows"),
        (tc.crossv_kfold(DATA, 4, seed=1), "other ids"),
        (tc.crossv_kfold(DATA.with_columns(y=pl.col("y") + 1), 3, seed=1), "other data"),
    ],
)
def test_initial_must_share_the_resamples(other, message):
    initial = tc.map_models(other, tc.lm, "y ~ x")
    with pytest.raises(tc.InputError, match=message):
        tc.search_models(FOLDS, never, "y ~ x", space={"size": range(50)}, metric=tc.rmse, initial=initial)


def test_without_optuna_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"tidycv\[search\]"):
        search()
