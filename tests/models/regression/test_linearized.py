"""The gradient that the delta method needs, against the errors of single predictions."""

import numpy as np
import polars as pl
import pytest

import tidycv as tc

RNG = np.random.default_rng(1)
DATA = pl.DataFrame({"x": RNG.normal(size=400), "g": RNG.integers(40, size=400), "y": RNG.poisson(5, 400)})


@pytest.mark.parametrize(
    "fit",
    [
        lambda: tc.lm("y ~ x + I(2 * x)", DATA),
        lambda: tc.glm("y ~ x + factor(g)", DATA, family="quasipoisson"),
        lambda: tc.glm("y > 4 ~ x", DATA, family="binomial", link="probit"),
        lambda: tc.workflow(tc.recipe("y ~ x").step_normalize("x"), tc.lm)("y ~ x", DATA),
    ],
)
def test_the_gradient_of_one_row_is_as_long_as_its_standard_error(fit):
    model = fit()
    new = DATA.head(3).with_columns(x=pl.Series([None, 1.0, 2.0]))
    expected = tc.add_predictions(new, model, se=True)
    values, gradient = model.linearized(new, unseen="error")
    np.testing.assert_allclose(values, expected["pred"])
    assert np.linalg.norm(gradient(np.array([0.0, 0.0, 1.0]))) == pytest.approx(expected["pred_se"][2])


def test_a_wrapper_that_changes_the_predictions_passes_on_no_gradient():
    with pytest.raises(tc.NotOffered, match="no gradient"):
        tc.original_scale(tc.lm)("log1p(y) ~ x", DATA).linearized(DATA, unseen="error")
