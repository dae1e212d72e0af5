import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc
from tidycv.core.frames import as_series, detached


@pytest.mark.parametrize("n", [1, 2, 500])
def test_a_detached_frame_ignores_edits_to_its_arrays(n):
    arrays = {"*": np.ones(n), "^i$": np.arange(n), "": np.zeros(n, "datetime64[us]"), "m": np.ones((n, 2))}
    frame = pl.DataFrame(arrays | {"g": ["a"] * n})
    copy, before = detached(frame), frame.rows()
    for array in arrays.values():
        array += 1
    assert frame.rows() != before
    assert (copy.rows(), copy.schema) == (before, frame.schema)


@pytest.mark.parametrize(
    "data_of",
    [
        lambda data: tc.crossv_kfold(data)["test"][0].data,
        lambda data: tc.crossv_manual(data.lazy(), [0, 1] * 5)["test"][0].data,
        lambda data: tc.rolling_origin(data, 5)["test"][0].data,
        lambda data: tc.permute(data, 1, "x")["perm"][0].data,
        lambda data: tc.manual_split(data, [0]).data,
    ],
)
def test_resamples_ignore_edits_to_the_array_behind_their_data(data_of):
    x = np.ones(10)
    kept = data_of(pl.DataFrame({"x": x}))
    x *= 2
    assert kept["x"].sum() == 10


@pytest.mark.parametrize(
    ("values", "want"),
    [
        (pd.Categorical([1.0, 2.5, None]), ["1", "2.5", None]),
        (pd.Categorical([True, False]), ["TRUE", "FALSE"]),
        (pd.PeriodIndex(["2020-02", None], freq="M"), [dt.date(2020, 2, 1), None]),
        (pd.period_range("2020-02-01 10:00", periods=1, freq="h"), [dt.datetime(2020, 2, 1, 10)]),
        (pd.array([1, None]), [1, None]),
        (pd.arrays.SparseArray([0, 1.5]), [0, 1.5]),
        (np.array(["2020-02"], "datetime64[M]"), [dt.date(2020, 2, 1)]),
        (np.datetime64("2020-02-01T10:00", "ns"), [dt.datetime(2020, 2, 1, 10)]),
        (np.timedelta64(2, "D"), [dt.timedelta(2)]),
    ],
)
def test_columns_keep_their_meaning(values, want):
    assert as_series(values, "x").to_list() == want


@pytest.mark.parametrize("odd", [1j, 10**30, pd.Timestamp("2020-01-01 10:00+05:30"), pd.Interval(0, 1)])
def test_an_odd_column_matters_only_if_it_is_used(odd):
    data = sample_data().to_pandas().assign(odd=odd)
    assert tc.map_models(tc.crossv_kfold(data), tc.lm, "y ~ x")["error"].is_null().all()
    with pytest.raises(ValueError, match="'odd' has the type"):
        tc.lm("y ~ odd", data)


def test_a_pandas_row_is_data():
    data = sample_data().to_pandas().astype({"g": "category", "z": "Float64"})
    data.loc[1, "z"] = pd.NA
    model = tc.lm("y ~ x + z + g + ill", data)
    assert_close([model.predict(data.iloc[row])[0] for row in (0, 1)], model.predict(data[:2]))


@pytest.mark.parametrize("n", [1, 5, 200_000])
@pytest.mark.parametrize("names", [None, ["", "^a$", "time"]])
def test_a_detached_frame_outlives_edits_to_its_arrays(n, names):
    arrays = {"": np.ones(n), "^a$": np.arange(n), "time": np.zeros(n, "datetime64[us]")}
    frame = pl.DataFrame(arrays | {"text": ["t"] * n})
    own = detached(frame, names)
    assert own.equals(frame)
    for values in arrays.values():
        values.view(np.int64)[:] = 7
    assert own.row(0) == (1, 0, dt.datetime(1970, 1, 1), "t")
    assert frame["^a$"].to_list() == [7] * n or n == 1  # polars keeps a single value apart
