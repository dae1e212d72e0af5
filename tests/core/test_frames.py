import numpy as np
import polars as pl
import pytest

import tidycv as tc
from tidycv.core.frames import detached


@pytest.mark.parametrize("n", [1, 2, 500])
def test_a_detached_frame_ignores_edits_to_its_arrays(n):
    arrays = {"*": np.ones(n), "^i$": np.arange(n), "t": np.zeros(n, "datetime64[us]"), "m": np.ones((n, 2))}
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
