import datetime as dt
import math

import polars as pl
import pytest
from helpers import cases

import tidycv as tc

DAYS = pl.DataFrame({"t": pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 4, 30), eager=True), "i": range(121)})


@cases("periods")
def test_windows_are_rsamples(case):
    times = pl.from_epoch(pl.Series("t", case["at"])).dt.replace_time_zone("UTC")
    times = times.dt.date() if case["zone"] == "date" else times.dt.convert_time_zone(case["zone"])
    args = {name: math.inf if value is None else value for name, value in case["args"].items()}
    if case["origin"]:
        args["origin"] = dt.date.fromisoformat(case["origin"])
    if not case["windows"]:
        with pytest.raises(ValueError, match="no window"):
            tc.sliding_period(times.to_frame(), "t", **args)
        return
    pairs = tc.index_pairs(tc.sliding_period(times.to_frame(), "t", **args))
    assert [[train[0], train[-1], test[0], test[-1]] for train, test in pairs] == case["windows"]


def test_rows_need_not_be_sorted():
    held_out = tc.sliding_period(DAYS.reverse(), "t", "month")["test"][0].to_polars()
    assert held_out.equals(DAYS[31:60])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"order_by": "i"}, "Date or Datetime"),
        ({"period": "1mo"}, "'month'"),
        ({"assess_start": 0}, "assess_start=0"),
        ({"assess_start": 2}, "assess_stop=1"),
        ({"lookback": 3}, "no window"),
        ({"origin": "2024-01-01"}, "origin must"),
    ],
)
def test_bad_input_names_its_cause(args, message):
    with pytest.raises(ValueError, match=message):
        tc.sliding_period(DAYS, **{"order_by": "t", "period": "month"} | args)


@pytest.mark.parametrize(("lookback", "families"), [(math.inf, 1), (0, 3)])
def test_only_growing_windows_are_marked_as_nested(lookback, families):
    cells = tc.sliding_period(DAYS, "t", "month", lookback=lookback)["train"]
    assert len({cell.nested_in for cell in cells}) == families
