"""Every scheme draws as if the wholly empty rows were not there, and still counts rows in the user's data."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

CLEAN = sample_data(90).with_columns(
    site=pl.int_range(90) // 6, day=pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 3, 30))
)


def with_blank_lines(count):
    lines = CLEAN.write_csv().splitlines()
    text = "\n".join([lines[0], "", *lines[1:9], ',,," ",,,,,', *lines[9:], *[""] * count])
    return pl.read_csv(text.encode(), try_parse_dates=True)


def parts(drawn):
    if isinstance(drawn, tc.Split):
        return [drawn.train, drawn.valid, drawn.test]
    cells = drawn.values() if isinstance(drawn, dict) else [c for side in drawn.select(pl.col(pl.Object)) for c in side]
    assert all(len(cell) == len(cell.idx) for cell in cells)
    return [cell.to_polars() for cell in cells]


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: tc.crossv_kfold(data, seed=1),
        lambda data: tc.crossv_kfold(data, strata="y", seed=1),
        lambda data: tc.crossv_kfold(data, strata="g", group="site", seed=1),
        lambda data: tc.crossv_loo(data),
        lambda data: tc.crossv_mc(data, 2, seed=1),
        lambda data: tc.crossv_mc(data, 2, group="site", seed=1),
        lambda data: tc.bootstrap(data, 2, strata="g", seed=1),
        lambda data: tc.resample_partition(data, {"a": 0.5, "b": 0.5}, seed=1),
        lambda data: tc.permute(data, 2, "y", seed=1),
        lambda data: tc.initial_split(data, 0.5, valid=0.2, strata="g", seed=1),
        lambda data: tc.initial_split(data, 0.5, valid=0.2, group="site", seed=1),
        lambda data: tc.initial_time_split(data, 0.5, valid=0.2),
        lambda data: tc.rolling_origin(data, "1mo", "2w", order_by="day"),
        lambda data: tc.sliding_period(data, "day", "month"),
        lambda data: tc.crossv_manual(data, "g"),
        lambda data: tc.crossv_manual(data, [((data["x"] < 5).fill_null(True), (data["x"] > 5).fill_null(True))]),
        lambda data: tc.manual_split(data, (data["x"] < 3).fill_null(True), (data["x"] > 7).fill_null(False)),
    ],
)
def test_the_same_rows_are_drawn(scheme, count):
    for got, want in zip(parts(scheme(with_blank_lines(count))), parts(scheme(CLEAN)), strict=True):
        assert got.equals(want)


@pytest.mark.parametrize("sweep", [True, False])
@pytest.mark.parametrize("scheme", [tc.crossv_loo, lambda data: tc.crossv_kfold(data, seed=1)])
def test_scores_and_sizes_are_the_same(scheme, sweep):
    messy = with_blank_lines(3)
    got, want = (tc.map_models(scheme(data), tc.lm, "y ~ x + g", sweep=sweep) for data in (messy, CLEAN))
    assert got["n_train"].equals(want["n_train"])
    predictions = tc.collect_predictions(got)
    assert_close(predictions["pred"], tc.collect_predictions(want)["pred"])
    assert_close(messy["y"].gather(predictions["row"]), predictions["truth"])


def test_an_error_counts_rows_in_the_users_data():
    with pytest.raises(ValueError, match=r"1 missing .* row 2"):
        tc.crossv_loo({"g": [None, 1, None], "x": [np.nan, 1, 2]}, group="g")
    with pytest.raises(ValueError, match="all its cells are missing"):
        tc.crossv_loo({"x": [None, None]})
