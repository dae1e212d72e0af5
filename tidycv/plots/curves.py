"""Plots of the ROC, gain and calibration curves."""

import math
from typing import TYPE_CHECKING, Any

import polars as pl

from tidycv.core.frames import DataLike
from tidycv.metrics.curves import calibration_curve, data_follows_a_model, gain_curve, roc_curve
from tidycv.plots.style import BLUE, GREY, LEGEND_WIDTH, canvas, caption, categories, plain, plotnine, with_colours

if TYPE_CHECKING:
    from plotnine import ggplot

_STEPS = 1000


@data_follows_a_model
def plot_roc(results: Any, event: Any = None, *, data: DataLike = None, weights: str | None = None) -> "ggplot":
    """Plot each candidate's `roc_curve`, or that of a model on data, with a panel for each of three or more classes.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> tc.fit_with(data, tc.knn, "g ~ x", k=3).pipe(tc.plot_roc).labels.y
    'sensitivity'
    """
    table = roc_curve(results, event=event, data=data, weights=weights)
    table = table.with_columns(x=1 - pl.col("specificity"), y="sensitivity")
    return _curves(_thinned(table), "1 - specificity", "sensitivity", "Dashed: guessing.")


@data_follows_a_model
def plot_gain(results: Any, event: Any = None, *, data: DataLike = None, weights: str | None = None) -> "ggplot":
    """Plot each candidate's `gain_curve`, or that of a model on data, with a panel for each of three or more classes.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> tc.fit_with(data, tc.knn, "g ~ x", k=3).pipe(tc.plot_gain).labels.y
    '% of events found'
    """
    table = gain_curve(results, event=event, data=data, weights=weights)
    table = table.with_columns(x="percent_tested", y="percent_found")
    return _curves(_thinned(table), "% of rows tested, likeliest first", "% of events found", "Dashed: guessing.")


@data_follows_a_model
def plot_calibration(
    results: Any, bins: int = 10, weights: str | None = None, *, data: DataLike = None, event: Any = None
) -> "ggplot":
    """Plot each candidate's `calibration_curve`: the mean truth against the mean prediction, in each of the `bins`.

    It also takes a model and data. Each bar is a 95% interval for a bin's mean truth.

    >>> results = tc.crossv_kfold(tc.datasets.cubic(100), seed=1).pipe(tc.map_models, tc.lm, "y ~ x")
    >>> tc.plot_calibration(results).labels.x
    'mean prediction'
    """
    table = calibration_curve(results, bins=bins, weights=weights, data=data, event=event)
    table = table.with_columns(x="pred", y="truth")
    plot = _curves(table, "mean prediction", "mean truth", "Dashed: perfect calibration. Bars: 95% intervals.")
    p9, colour = plotnine(), {} if _is_of_several(table) else {"color": BLUE}
    bars = p9.geom_linerange(p9.aes(ymin="conf_low", ymax="conf_high"), alpha=0.5, na_rm=True, **colour)
    return plot + bars + p9.geom_point(size=1.8, **colour)


def _is_of_several(table: pl.DataFrame) -> bool:
    return "candidate" in table.columns and table["candidate"].n_unique() > 1


def _thinned(table: pl.DataFrame) -> pl.DataFrame:
    """The points of rising curves, without those between two that are less than a pixel apart."""
    travelled = pl.col("x") + pl.col("y")
    step = (travelled / travelled.max() * _STEPS).floor()
    curves = [name for name in ("candidate", "event") if name in table.columns]
    is_needed = (step.is_first_distinct() | step.is_last_distinct()).over(curves)
    return table.drop_nulls(["x", "y"]).filter(is_needed)


def _curves(table: pl.DataFrame, x_label: str, y_label: str, note: str) -> Any:
    """A line through `x` and `y` for each candidate, beside the diagonal, with a panel for each event."""
    p9 = plotnine()
    events = table["event"].unique(maintain_order=True).to_list() if "event" in table.columns else []
    title = plain(table["candidate"][0]) if "candidate" in table.columns and table.height else None
    if "candidate" not in table.columns:
        table = table.with_columns(candidate=pl.lit("model"))
    table = table.with_columns(colour=categories(table["candidate"], width=LEGEND_WIDTH))
    size, facets, notes = (6.5, 5.2), [], [note]
    if len(events) > 1:
        across = math.ceil(math.sqrt(len(events))) if len(events) > 3 else len(events)
        size = (min(1 + 3 * across, 20), min(1 + 3 * math.ceil(len(events) / across), 20))
        table = table.with_columns(panel=categories(table["event"], width=30))
        facets = [p9.facet_wrap("panel", ncol=across)]
        notes.append("Each class is set against the rest.")
    elif events:
        notes.append(f"The event is {events[0]}.")
    plot = canvas(table, size, x="x", y="y", color="colour") + p9.geom_abline(color=GREY, linetype="dashed")
    plot += [*facets, p9.labs(x=x_label, y=y_label, caption=caption(*notes))]
    if _is_of_several(table):
        return with_colours(plot + p9.geom_path(data=_lines, size=0.7), table["colour"], "candidate")
    return plot + p9.geom_path(data=_lines, color=BLUE, size=0.8) + p9.labs(title=title)


def _lines(rows: Any) -> Any:
    """The rows of the curves that have more than one point."""
    return rows[rows.duplicated([name for name in ("candidate", "event") if name in rows], keep=False)]
