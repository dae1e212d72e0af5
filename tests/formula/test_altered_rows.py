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


@pytest.mark.parametrize("formula", ["y ~ poly(x, 3) * g + z + w", "y ~ 0 + x", "y ~ x + I(2 * x) + z"])
def test_the_products_of_an_altered_design_are_those_of_a_fresh_one(formula):
    blueprint, original, rng = tc.design(formula, DATA).blueprint, Rows(DATA), np.random.default_rng(1)
    for _ in range(2):  # what was remembered for other coefficients and weights must not come back
        betas, weights = rng.normal(size=(2, blueprint.width)), rng.normal(size=DATA.height)
        for replacement in DATA.reverse():
            found = blueprint.evaluate(AlteredRows(original, replacement)).matrix_to_multiply(None)
            wanted = blueprint.evaluate(Rows(DATA.with_columns(replacement))).matrix()
            assert not isinstance(found, np.ndarray)
            np.testing.assert_allclose(betas[0] @ found, betas[0] @ wanted, atol=1e-12)
            np.testing.assert_allclose(found @ weights, wanted @ weights, atol=1e-12)
            np.testing.assert_array_equal(found[[0]], wanted[[0]])
        np.testing.assert_allclose(betas @ found, betas @ wanted, atol=1e-12)


def test_a_replaced_value_leaves_no_trace_however_large_it_was():
    model = tc.lm("y ~ x + z", DATA)
    original = Rows(pl.DataFrame({"x": [1e20, 0.1], "z": [0.3, 0.3]}))
    found = model.prediction(AlteredRows(original, pl.Series("x", [1.0, 1.0])), "error").values
    assert found[0] == found[1] == pytest.approx(model.predict({"x": [1.0], "z": [0.3]}).item())
