"""A bootstrap sample that a user's function resamples again."""

import numpy as np
import polars as pl
import pytest

import tidycv as tc

DATA = pl.DataFrame({"i": range(80), "y": tc.Rng(1).rnorm(80)})
STRAPS = tc.bootstrap(DATA, 3, seed=1)


def leaks(resamples):
    return tc.check_leakage(resamples, "i")["n_leaked"].sum()


@pytest.mark.parametrize(
    "scheme",
    [
        lambda rows: tc.crossv_kfold(rows, 4),
        lambda rows: tc.crossv_mc(rows.with_columns(pl.col("y").exp()).with_row_index(), 4),
        lambda rows: tc.initial_split(rows.to_pandas()),
        lambda rows: tc.bootstrap(rows, 4),
    ],
)
def test_copies_stay_together_in_a_statistic_and_in_a_fitter(scheme):
    assert tc.map_resamples(STRAPS, lambda rows: leaks(scheme(rows)))["estimate"].to_list() == [0, 0, 0]
    found = []

    def fitter(formula, data):
        found.append(leaks(scheme(data)))
        return tc.lm(formula, data)

    tc.map_models(STRAPS, fitter, "y ~ 1")
    assert found == [0, 0, 0]


def test_copies_that_cannot_be_traced_get_a_warning_whose_advice_works():
    with pytest.warns(UserWarning, match="copies.*group="):
        tc.map_resamples(STRAPS, lambda rows: leaks(tc.crossv_kfold(rows.sort("y"))))
    assert not tc.map_resamples(STRAPS, lambda rows: leaks(tc.crossv_kfold(rows[5:], group="i")))["estimate"].sum()


def test_other_data_is_left_alone():
    other = DATA.with_columns(y=pl.col("y") + 1)
    found = tc.map_resamples(STRAPS, lambda rows: tc.crossv_kfold(other, seed=1)["test"][0].idx.sum())
    assert found["estimate"].to_list() == [tc.crossv_kfold(other, seed=1)["test"][0].idx.sum()] * 3


def test_a_double_bootstrap_has_the_variance_of_its_sample():
    sample = STRAPS["train"][0]
    means = tc.map_resamples(tc.bootstrap(sample, 1000, seed=1), lambda rows: rows["y"].mean())["estimate"]
    assert means.std() == pytest.approx(sample.to_polars()["y"].std(ddof=0) / np.sqrt(80), rel=0.08)
