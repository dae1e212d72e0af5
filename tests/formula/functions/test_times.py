import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close

import tidycv as tc

ZONE = "America/New_York"
HOURS = pl.datetime_range(dt.datetime(2021, 6, 1), dt.datetime(2021, 6, 3, 23), "1h", time_zone=ZONE, eager=True)
DATA = pl.DataFrame({"t": HOURS, "y": np.arange(72.0)}).with_columns(
    naive=pl.col("t").dt.replace_time_zone(None),
    utc=pl.col("t").dt.convert_time_zone("UTC"),
    day=pl.col("t").dt.date(),
    clock=pl.col("t").dt.time(),
    text=pl.col("t").dt.to_string("%d.%m.%Y"),
)
CONTEXT = {
    "date": dt.date(2021, 6, 3),
    "midnight": dt.datetime(2021, 6, 3),
    "numpy": np.datetime64("2021-06-03", "ns"),
    "tokyo": pd.Timestamp("2021-06-03 13:00", tz="Asia/Tokyo"),
    "dates": [dt.date(2021, 6, 3)],
    "two_days": dt.timedelta(2),
}


def values(term, data=DATA):
    return tc.model_matrix(data, f"~ I({term})", context=CONTEXT)[:, 1].to_list()


@pytest.mark.parametrize(
    "test",
    [
        *(f"{x} >= {at}" for x in ("t", "naive", "day") for at in ("date", "midnight", "numpy", "'2021-06-03'")),
        "t >= tokyo",
        "t >= '2021-06-03T04:00Z'",
        "t >= as.Date('2021/6/2') + 1",
        "t >= max(day)",
        "t - min(t) >= two_days",
        "day - min(day) >= two_days",
        "day + two_days - date == 2",
        "pmax(t, date) == t",
        "day %in% dates",
        "day %in% c('2021-06-03', '2022-01-01')",
        "as.Date(t) == date",
        "as.Date(text, '%d.%m.%Y') == date",
        "as.Date(y %/% 24, origin = '2021-06-01') == date",
    ],
)
def test_each_way_to_pick_the_last_day(test):
    assert values(test) == [0] * 48 + [1] * 24


def test_differences():
    assert values("t - day") == values("naive - day") == values("clock") == [3600 * (hour % 24) for hour in range(72)]
    assert values("t - utc") == [0] * 72
    assert sum(values("clock >= '18:00'")) == 18


def test_levels_are_named_as_in_r():
    assert tc.model_matrix(DATA[23:25], "~ 0 + factor(t)").columns == [
        "factor(t)2021-06-01 23:00:00",
        "factor(t)2021-06-02",
    ]
    bins = tc.model_matrix(DATA, "~ 0 + cut(t, as.Date(c('2021-01-01', '2021-06-03', '2022-01-01')))")
    assert ([name[-10:] for name in bins.columns], bins.sum().row(0)) == (["2021-01-01", "2021-06-03"], (48, 24))


def test_an_hour_that_the_clocks_repeat_is_two_levels():
    night = pl.datetime_range(dt.datetime(2021, 11, 7), dt.datetime(2021, 11, 7, 2), "1h", time_zone=ZONE, eager=True)
    assert tc.model_matrix({"t": night}, "~ 0 + factor(t)").width == 4


def test_new_rows_are_read_on_the_training_clock():
    model = tc.lm("y ~ I(t - date) + I(t >= '2021-06-02'):t", DATA.with_columns(pl.col("y") ** 2), context=CONTEXT)
    for other in ("utc", "naive"):
        assert_close(model.predict(DATA.with_columns(t=other)), model.predict(DATA))
    with pytest.raises(ValueError, match="a Datetime in training"):
        model.predict(DATA.with_columns(t="day"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("t - naive", "replace_time_zone"),
        ("day > 'June'", "2024-01-31"),
        ("as.Date(text)", "format="),
        ("as.Date(poly(y, 2))", "matrix"),
    ],
)
def test_what_is_ambiguous_is_refused(term, message):
    with pytest.raises(ValueError, match=message):
        values(term)
