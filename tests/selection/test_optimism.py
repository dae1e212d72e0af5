"""Harrell's correction and the .632 estimate."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc
from tidycv.selection import optimism

DATA = sample_data(80).with_columns(pl.when(pl.int_range(80) != 5).then("z"))
STRAPS = tc.bootstrap(DATA, 6, seed=1)


def by_refitting(fit, metric, straps):
    apparent = metric(fit(DATA), DATA)
    scores = [
        [metric(fit(train), rows) for rows in (train, DATA, test)] for train, test in straps["train", "test"].rows()
    ]
    own, whole, out_of_bag = np.mean(scores, axis=0)
    return [apparent, out_of_bag, apparent - own + whole, 0.368 * apparent + 0.632 * out_of_bag]


@pytest.mark.parametrize(
    ("fitter", "formula", "args", "metric"),
    [
        (tc.lm, "y ~ poly(x, 3) + z", {}, tc.rsquare),
        (tc.lm, "y ~ x", {"weights": "w"}, tc.rmse.weighted("w")),
        (tc.glm, "ill ~ ns(x, 2) + z", {"family": "binomial"}, tc.calibration_slope),
        (tc.lmer, "y ~ x + (1 | count)", {}, tc.mse),
        (tc.stepwise(tc.lm), "y ~ x + w + count", {}, tc.mae),
    ],
)
@pytest.mark.parametrize("straps", [STRAPS, tc.bootstrap(DATA, 4, group="count", seed=1)], ids=["rows", "groups"])
def test_it_is_what_refitting_gives(fitter, formula, args, metric, straps, monkeypatch):
    monkeypatch.setattr(optimism, "_BATCH", 300)
    with quiet():
        found = tc.optimism(tc.map_models(straps, fitter, formula, **args), metric).row(0)[2:]
        assert_close(found, by_refitting(lambda rows: fitter(formula, rows, **args), metric, straps), 1e-6)


def test_candidates_of_several_fitters_keep_their_rows_and_a_failed_one_is_null():
    with quiet():
        parts = [tc.map_models(STRAPS, tc.knn, "y ~ x", grid={"k": [500, 3]}), tc.map_models(STRAPS, tc.lm, "y ~ x")]
        table = tc.optimism(pl.concat(parts, how="diagonal"), tc.rmse, tc.mae)
    assert table["corrected"].is_null().to_list() == [True] * 2 + [False] * 4
    assert table[4:].equals(tc.optimism(parts[1], tc.rmse, tc.mae))


def test_only_the_finishers_of_a_race_are_corrected():
    race = tc.race_models(STRAPS, tc.lm, ["y ~ poly(x, 3)", "y ~ 1"], metric=tc.rmse)
    assert tc.optimism(race, tc.rmse)["candidate"].to_list() == ["lm(y ~ poly(x, 3))"]


def test_it_needs_a_bootstrap():
    with pytest.raises(tc.InputError, match="bootstrap"):
        tc.optimism(tc.map_models(tc.crossv_kfold(DATA, seed=1), tc.lm, "y ~ x"))


def test_a_fit_that_fails_on_all_the_rows_is_named():
    def fitter(formula, data):
        assert data["x"].is_duplicated().any(), "no copies"
        return tc.lm(formula, data)

    with pytest.warns(UserWarning, match="fails on all the rows.*no copies"):
        assert tc.optimism(tc.map_models(STRAPS, fitter, "y ~ x"), tc.rmse)["corrected"].item() is None
