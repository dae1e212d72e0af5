"""What every plot must do."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from drawing import drawn_text
from helpers import sample_data
from matplotlib.text import Text

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 4, seed=1)


def overprints(plot):
    """Whether two tick or legend labels overlap, or one leaves the figure."""
    figure = plot.draw()
    figure.draw_without_rendering()
    ticks = [text for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis) for text in axis.get_ticklabels()]
    keys = [text for text in figure.findobj(Text) if "candidate number" in text.get_text()]
    boxes = [text.get_window_extent() for text in {*ticks, *keys} if text.get_visible()]
    inside = all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    return not inside or any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_users_text_is_neither_code_nor_mathematics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "open('made', 'w') $^$"
    data = DATA.with_columns(pl.col("x").alias(name), g="$^" + pl.col("g") + "^$")
    results = tc.map_models(tc.crossv_manual(data, "g"), tc.lm, {"$^$": "y ~ x", name: "y ~ 1"})
    model, odd = tc.lm(f"y ~ `{name}` + g", data), tc.Metric("$^$", lambda y, p: (y - p).mean())
    plots = [
        *(tc.plot_fit(model, data, x) for x in (name, "g")),
        tc.plot_residuals(model, data, name),
        tc.plot_metrics(tc.collect_metrics(results, odd, tc.rmse)),
        tc.plot_metrics(tc.collect_metrics(results, odd).rename({"formula": name}), x=name),
        tc.plot_comparison(tc.compare_models(results, tc.rmse)),
        tc.plot_fit(model, data, name, color="g"),
        tc.plot_calibration(results),
        tc.plot_resamples(results, order_by=name),
    ]
    assert all(any(r"\$^" in text for text in drawn_text(plot)) for plot in plots)
    assert not list(tmp_path.iterdir())


def test_large_inputs_are_thinned_and_say_so():
    data = pl.DataFrame({"x": np.arange(30_000.0), "y": np.arange(30_000) % 7})
    assert "20,000 of 30,000" in tc.plot_residuals(tc.lm("y ~ x", data), data).labels.caption
    assert "30 of 30,000 resamples" in tc.plot_resamples(tc.crossv_loo(data)).labels.caption


@pytest.mark.parametrize(
    "plot",
    [
        tc.plot_roc,
        lambda results: tc.plot_comparison(tc.compare_models(results, tc.brier)),
        lambda results: tc.plot_importance(tc.permutation_importance(results, tc.brier, repeats=1, seed=1)),
    ],
)
def test_eight_long_labels_do_not_overprint(plot):
    formulas = {f"candidate number {at} " + "with a long label " * 9: "ill ~ z + x" for at in range(8)}
    assert not overprints(plot(tc.map_models(FOLDS, tc.knn, formulas)))


def test_bad_input_names_its_cause():
    results = tc.map_models(FOLDS, tc.lm, "y ~ x")
    with pytest.raises(ValueError, match="collect_metrics"):
        tc.plot_metrics(results, x="formula")
    with pytest.raises(ValueError, match="'degree' is not a column"):
        tc.plot_metrics(tc.collect_metrics(results), x="degree")
    with pytest.raises(ValueError, match="not a predictor"):
        tc.plot_fit(results["model"][0], DATA, "z")
