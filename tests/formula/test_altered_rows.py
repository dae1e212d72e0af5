"""Rows with one column replaced reuse the design of the others, and must give what fresh rows give."""

import numpy as np
import polars as pl
import pytest
from helpers import sample_data

import tidycv as tc
from tidycv.core.rows import AlteredRows, Rows

DATA = sample_data()
GAPPY = DATA.with_columns(pl.when(pl.col("z") > -1).then("x"))


@pytest.mark.parametrize("data", [DATA, GAPPY])
@pytest.mark.parametrize("formula", ["y ~ poly(x, 3) * g + z + I(x * w) + offset(log(w))", "y ~ 0 + g:ill + x:z:g + w"])
def test_altered_rows_have_the_design_of_fresh_ones(formula, data):
    blueprint, original = tc.design(formula, DATA).blueprint, Rows(data)
    strange = [DATA["g"].replace("a", "new"), GAPPY["x"]]
    for replacement in [*DATA.reverse(), *strange]:
        found = blueprint.evaluate(AlteredRows(original, replacement))
        wanted = blueprint.evaluate(Rows(data.with_columns(replacement)))
        assert (found.quick_matrix is not None) == (data is DATA)
        for part in (lambda v: v.present, lambda v: v.offset, lambda v: v.matrix_with_gaps(), lambda v: len(v.unseen)):
            np.testing.assert_array_equal(part(found), part(wanted))
