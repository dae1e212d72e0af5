"""Backtests: horizons, the scaled error and the pinball loss."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import assert_close
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss

import tidycv as tc

Y = 50 + np.random.default_rng(1).normal(size=40).cumsum()
SERIES = pl.DataFrame({"day": [dt.date(2024, 1, 1) + dt.timedelta(at + at // 5 * 2) for at in range(40)], "y": Y})
SHUFFLED = SERIES.sample(fraction=1, shuffle=True, seed=1)


@given(st.integers(1, 4), st.integers(0, 3))
def test_a_horizon_counts_the_times_since_training(assess, gap):
    panel = pl.concat([SHUFFLED, SHUFFLED])
    results = tc.map_models(tc.rolling_origin(panel, 30, assess, gap=gap, order_by="day"), tc.lm, "y ~ 1")
    misses = np.array([Y[end + gap :][:assess] - Y[:end].mean() for end in range(30, 41 - gap - assess)])
    table = tc.collect_metrics(results, tc.rmse, by="horizon")
    assert table["horizon"].to_list() == list(range(gap + 1, gap + assess + 1))
    assert_close(table["mean"], np.sqrt((misses**2).mean(axis=0)))


def test_training_rows_have_no_horizon():
    results = tc.map_models(tc.rolling_origin(SERIES, 38), tc.lm, "y ~ 1", include_train=True)
    assert set(tc.collect_predictions(results)["set", "horizon"].rows()) == {("train", None), ("valid", 1)}


@pytest.mark.parametrize(("formula", "y"), [("y ~ 1", Y), ("log(y) ~ 1", np.log(Y)), ("scale(y) ~ 1", Y)])
@pytest.mark.parametrize("season", [1, 5])
def test_mase_is_scaled_by_each_windows_own_changes(formula, y, season):
    results = tc.map_models(tc.rolling_origin(SHUFFLED, 20, 4, cumulative=False, order_by="day"), tc.lm, formula)
    windows = [(y[end - 20 : end], y[end : end + 4]) for end in range(20, 37)]
    want = [np.abs(new - old.mean()).mean() / np.abs(old[season:] - old[:-season]).mean() for old, new in windows]
    assert_close(tc.add_metrics(results, tc.mase(season))[:, -1], want)


def test_mase_scores_a_test_part_and_has_an_interval():
    final = tc.last_fit(tc.initial_time_split(SHUFFLED, 0.5, order_by="day"), tc.lm, "y ~ 1")
    estimate, low, high = tc.score_intervals(final, tc.mase(), seed=1).row(0)[2:]
    assert low < estimate < high
    assert estimate == pytest.approx(np.abs(Y[20:] - Y[:20].mean()).mean() / np.abs(np.diff(Y[:20])).mean())


@pytest.mark.parametrize(
    ("resamples", "arguments", "message"),
    [
        (tc.crossv_kfold(SERIES, seed=1), {"by": "horizon"}, "rolling_origin"),
        (tc.crossv_kfold(SERIES, seed=1), {}, "rolling_origin"),
        (tc.rolling_origin(pl.concat([SERIES, SERIES]), 30, order_by="day"), {}, "times repeat"),
        (tc.rolling_origin(SERIES, 7), {}, "season=7"),
    ],
)
def test_what_is_no_backtest_of_one_series_is_refused(resamples, arguments, message):
    with pytest.raises(tc.InputError, match=message):
        tc.collect_metrics(tc.map_models(resamples, tc.lm, "y ~ 1"), tc.mase(7), **arguments)


def test_mase_is_refused_where_it_has_no_scale():
    with pytest.raises(tc.KindError, match="use mae"):
        tc.mase()(tc.lm("y ~ 1", SERIES), SERIES)
    with pytest.raises(tc.KindError, match="use mae"):
        tc.permutation_importance(tc.map_models(tc.rolling_origin(SERIES, 30, 9), tc.lm, "y ~ day"), tc.mase())


@given(st.floats(0.01, 0.99))
def test_pinball_is_scikit_learns(q):
    table = pl.DataFrame({"y": Y, "pred": Y[::-1], "w": np.arange(40)})
    want = mean_pinball_loss(Y, Y[::-1], alpha=q, sample_weight=np.arange(40))
    assert table.select(tc.pinball(q).weighted("w").expr("y", "pred")).item() == pytest.approx(want)


def test_a_gap_does_not_shift_the_seasons_silently():
    def mase(data, rows, **order):
        return tc.add_metrics(tc.map_models(tc.rolling_origin(data, rows, 4, **order)[:1], tc.lm, "y ~ 1"), tc.mase(4))

    data = pl.DataFrame({"t": range(40), "y": np.tile([0, 10, 20, 5], 10) + Y / 50})
    gappy = data.with_columns(pl.when(pl.col("t") != 13).then("y"))
    assert mase(gappy["y",], 29)[0, -1] == pytest.approx(mase(gappy, 30, order_by="t")[0, -1])
    with pytest.warns(UserWarning, match="unevenly spaced"):
        mase(gappy.drop_nulls(), 29, order_by="t")


def test_a_scheme_must_list_its_training_rows_in_time_order():
    windows = tc.new_resamples(SERIES, ["a"], train=[np.arange(30)[::-1]], scheme=tc.Scheme("windows", order_by="day"))
    with pytest.raises(tc.InputError, match="in time order"):
        tc.collect_metrics(tc.map_models(windows, tc.lm, "y ~ 1"), by="horizon")
