import numpy as np
import polars as pl
import pytest
from drawing import drawn_text
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data(90)


def test_a_curve_is_the_terms_part_of_the_prediction_with_its_band():
    model = tc.gam("y ~ 0 + s(x, by = w)", DATA)
    table = pl.from_pandas(tc.plot_smooths(model, level=0.8).data)
    wanted = tc.add_predictions(table.select("x", w=1.0), model, interval="confidence", level=0.8)
    assert_close(table["effect", "low", "high"].to_numpy().ravel(), wanted.drop("x", "w").to_numpy().ravel())
    assert (table["x"].min(), table["x"].max()) == pytest.approx((DATA["x"].min(), DATA["x"].max()))


def test_a_map_shows_the_surface_near_the_rows():
    model = tc.gam("y ~ s(x, z, k = 10)", DATA)
    cells = pl.from_pandas(tc.plot_smooths(model).data)
    assert_close(cells["effect"] + model.coef["(Intercept)"], model.predict(cells.select("x", z="y")))
    assert 1000 < cells.height < 2400


def test_each_smooth_has_a_panel_even_inside_a_wrapper():
    formula = "log(y) ~ s(x, by = g, k = 4) + te(z, w, k = 3) + te(x, z, count, k = 3)"
    text = " ".join(drawn_text(tc.plot_smooths(tc.original_scale(tc.gam)(formula, DATA, method="REML"))))
    assert np.all([f"{term}, edf" in text for term in ("s(x):ga", "s(x):gb", "s(x):gc", "te(z,w)")])
    assert "'te(x,z,count)'" in text


@pytest.mark.parametrize("fitter", [tc.lm, tc.gam])
def test_a_model_without_smooths_is_refused(fitter):
    with pytest.raises(tc.InputError, match="plot_dependence"):
        tc.plot_smooths(fitter("y ~ x", DATA))
