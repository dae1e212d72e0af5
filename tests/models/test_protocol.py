"""What a third party's fitter and model get from each thing that they offer."""

import functools

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


class Shrunk:
    """The mean, shrunk towards zero."""

    fits = 0

    def __init__(self, formula, data, by=1):
        Shrunk.fits += 1
        self.formula, self.level = formula, data["y"].mean() * by

    def predict(self, data):
        return np.full(len(data), self.level)

    @staticmethod
    def predict_many(settings, train, new):
        return [np.full(len(new), train["y"].mean() * s.args["by"]) if s.args["by"] else None for s in settings]


def test_predict_many_replaces_the_fits_that_it_answers_for(monkeypatch):
    args = {"grid": {"by": [0, 0.5, 1]}, "include_train": True}
    want = tc.map_models(FOLDS, Shrunk, "y ~ 1", sweep=False, **args)
    monkeypatch.setattr(Shrunk, "fits", 0)
    got = tc.map_models(FOLDS, Shrunk, "y ~ 1", **args)
    assert Shrunk.fits == 3
    assert tc.collect_predictions(got).equals(tc.collect_predictions(want))


def test_predict_many_may_answer_with_one_array(monkeypatch):
    monkeypatch.setattr(Shrunk, "predict_many", lambda settings, train, new: np.ones((len(settings), len(new))))
    assert set(predicted(tc.map_models(FOLDS, Shrunk, "y ~ 1", grid={"by": [1, 2]}))) == {1}


def test_a_bug_in_a_shortcut_is_not_hidden(monkeypatch):
    monkeypatch.setattr(Shrunk, "predict_many", lambda *_: int("many"))
    with pytest.raises(ValueError, match="invalid literal"):
        tc.map_models(FOLDS, Shrunk, "y ~ 1")


def test_a_wrapper_does_not_inherit_the_sweep_of_what_it_wraps():
    @functools.wraps(tc.lm)
    def on_x(formula, data):
        assert isinstance(data, pl.DataFrame)
        return tc.lm("y ~ x", data)

    assert_close(predicted(tc.map_models(FOLDS, on_x, "y ~ z")), predicted(tc.map_models(FOLDS, tc.lm, "y ~ x")))


def test_probabilities_make_a_classifier_of_many_classes():
    class Voter:
        def __init__(self, formula, data):
            self.knn = tc.knn(formula, data, k=9)

        def predict(self, data):
            return self.knn.predict(data)

        def probabilities(self, data):
            return self.knn.predict(data, "prob")

    mine, own = tc.map_models(FOLDS, Voter, "g ~ y"), tc.map_models(FOLDS, tc.knn, "g ~ y", k=9)
    assert mine["predictions"].equals(own["predictions"])


@pytest.mark.parametrize("answers", [[], [np.ones(3)]])
def test_answers_of_the_wrong_length_are_a_bug(answers, monkeypatch):
    monkeypatch.setattr(Shrunk, "predict_many", lambda *_: answers)
    with pytest.raises(ValueError, match="must give 1 answers, each None or 20"):
        tc.map_models(FOLDS, Shrunk, "y ~ 1")


def test_a_missing_argument_is_named_before_any_shortcut_meets_it():
    class Needy(Shrunk):
        def __init__(self, formula, data, *, by):
            super().__init__(formula, data, by)

    with pytest.raises(TypeError, match="required keyword-only argument: 'by'"):
        tc.map_models(FOLDS, Needy, "y ~ 1")


def test_a_misspelt_direction_is_refused(monkeypatch):
    monkeypatch.setattr(Shrunk, "simpler", {"by": "Smaller"}, raising=False)
    with pytest.raises(ValueError, match="'smaller', 'larger'"):
        tc.select_one_se(tc.map_models(FOLDS, Shrunk, "y ~ 1", grid={"by": [0.9, 1]}), tc.rmse)
