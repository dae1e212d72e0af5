import numpy as np
import polars as pl
import pytest
from helpers import assert_close, r_data, sample_data

import tidycv as tc

CARS = r_data("mtcars")


def layer(plot, geom, panel, which=0):
    found = [one for one in plot.layers if type(one.geom).__name__ == geom][which]
    table = plot.data if geom == "geom_point" else found.geom.data
    return table[table["panel"].astype(str).str.startswith(panel)]


def test_the_panels_hold_what_r_draws():
    model = tc.lm("mpg ~ wt + hp", CARS)
    plot, rows = tc.plot_diagnostics(model), tc.augment(model)
    assert len(plot.draw().axes) == 4
    assert_close(layer(plot, "geom_point", "Residuals vs fitted")["y"], rows["resid"])
    assert_close(layer(plot, "geom_point", "Scale")["y"], rows["std_resid"].abs().sqrt())
    assert_close(layer(plot, "geom_point", "Residuals vs leverage")["x"], rows["hat"])
    assert layer(plot, "geom_point", "Q-Q")["x"].max() == pytest.approx(2.153875)  # max(qnorm(ppoints(32)))
    assert set(layer(plot, "geom_text", "Residuals vs leverage")["row"]) == set(rows["cooksd"].arg_sort()[-3:])


def test_labels_count_the_rows_of_the_data_that_was_given():
    data = sample_data().with_columns(
        y=np.where(np.arange(60) == 40, 99, np.arange(60) % 3), x=pl.when(pl.col("x") > 2).then("x")
    )
    data = data.with_columns(data["x"].clone().scatter(40, 5))
    model = tc.workflow(tc.recipe("y ~ x + z"), tc.glm)("y ~ .", data, family="poisson")
    assert layer(tc.plot_diagnostics(model, data, labels=1), "geom_text", "Scale")["row"].tolist() == [40]


def test_a_model_without_predictors_is_drawn_and_an_exact_fit_is_refused():
    assert len(tc.plot_diagnostics(tc.lm("mpg ~ 1", CARS), labels=0).draw().axes) == 4
    with pytest.raises(ValueError, match="no residuals"):
        tc.plot_diagnostics(tc.lm("mpg ~ wt", CARS[1:3]))
