import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
GAPPY = DATA.with_columns(
    DATA["x"].clone().scatter(0, None), DATA["y"].clone().scatter(1, None), DATA["w"].clone().scatter(2, None)
)


def test_a_design_holds_the_complete_rows():
    design = tc.design("y ~ x + g + offset(z)", GAPPY, weights="w")
    matrix = tc.model_matrix(DATA[3:], "~ x + g")
    assert design.names == matrix.columns and design.classes is None
    np.testing.assert_array_equal(design.x, matrix)
    np.testing.assert_array_equal([design.y, design.weights, design.offset], DATA[3:]["y", "w", "z"].to_numpy().T)


def test_classes_are_given_as_positions():
    design = tc.design("g ~ x", DATA.filter(pl.col("g") != "a"))
    assert [design.classes[code] for code in design.y] == DATA.filter(pl.col("g") != "a")["g"].to_list()
    assert (design.weights == 1).all() and not design.offset.any()


def test_new_rows_need_no_response_and_teach_nothing():
    design = tc.design("y ~ poly(x, 2) + scale(z) + g + offset(w)", DATA)
    for one in (design, design.without_rows()):
        x, offset = one.transform(DATA[5:6].drop("y"))
        assert_close(x[0], design.x[5])
        assert offset.tolist() == [DATA["w"][5]]
    assert design.transform(DATA[:0]).x.shape == (0, 6)


def test_a_row_that_cannot_be_built_is_nan():
    design, new = tc.design("y ~ x + g", DATA), {"x": [1, None, 1], "g": ["a", "a", "new"]}
    with pytest.warns(UserWarning, match="g = new"):
        assert np.isnan(design.transform(new).x).sum(axis=1).tolist() == [0, 4, 4]
    assert np.isnan(design.transform(new, unseen="null").x[2]).all()
    with pytest.raises(ValueError, match="unseen in training"):
        design.transform(new, unseen="error")


def test_a_design_shares_no_memory_with_the_data():
    x = np.arange(5.0)
    design = tc.design("x ~ I(x) + offset(x) - 1", pl.DataFrame({"x": x}), weights="x")
    arrays = (design.x, design.y, design.weights, design.offset, *design.transform(pl.DataFrame({"x": x})))
    assert not any(np.shares_memory(array, x) for array in arrays)
