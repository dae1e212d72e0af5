"""Plots that list estimates with their intervals: differences between candidates, and the importance of columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tidycv.core.checks import whole_number
from tidycv.core.running.notices import importing
from tidycv.core.schema import require_frame
from tidycv.plots.style import BLUE, GREY, LEGEND_WIDTH, canvas, caption, categories, height_for, plotnine, with_colours

if TYPE_CHECKING:
    from plotnine import ggplot


def plot_comparison(comparison: pl.DataFrame, *, top: int = 25) -> "ggplot":
    """Plot a `comparison` from `compare_models`: the `top` candidates' differences from the best, with intervals.

    If some differences dwarf the others, the axis is logarithmic away from zero.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), seed=1)
    >>> results = tc.map_models(folds, tc.lm, {"line": "y ~ x", "cubic": "y ~ poly(x, 3)"})
    >>> tc.plot_comparison(tc.compare_models(results, tc.rmse)).labels.x
    'difference from the best'
    """
    p9 = plotnine()
    table = require_frame(comparison, ("candidate", "diff", "conf_low", "conf_high"), "comparisons", "compare_models")
    table, notes = _listed(table, "candidate", top)
    plot = canvas(table, (8, min(1.5 + height_for(table["candidate"]), 24)), x="diff", y="candidate")
    plot += p9.geom_vline(xintercept=0, color=GREY, linetype="dashed")
    if table["conf_low"].count():
        ends = p9.aes(x="conf_low", xend="conf_high", yend="candidate")
        plot += p9.geom_segment(ends, lambda rows: rows.dropna(subset="conf_low"), color=BLUE, size=0.8)
        notes.append("Lines: corrected t intervals of the paired differences.")
    sizes = np.abs(table["diff"].to_numpy())
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if len(sizes) > 2 and sizes.max() > 20 * np.median(sizes):
        extents = np.abs(table["diff", "conf_low", "conf_high"].to_numpy())
        plot += _signed_log_scale(np.median(sizes), extents[np.isfinite(extents)].max())
        notes.append("The axis is logarithmic away from zero.")
    plot += p9.geom_point(color=BLUE, size=2.5)
    return plot + p9.labs(x="difference from the best", y="", caption=caption(*notes))


def _signed_log_scale(typical: float, largest: float) -> Any:
    """An x axis that is linear up to about `typical`, with at most three powers of ten marked on each side."""
    with importing():
        from mizani.transforms import pseudo_log_trans

    lowest, highest = int(np.floor(np.log10(typical))), int(np.log10(largest))
    step = (highest - lowest) // 3 + 1
    powers = 10.0 ** np.arange(lowest, highest + 1, step)
    breaks = [*-powers[::-1], 0, *powers]
    # This width of the linear part puts the first break as far from 0 as the breaks are from each other.
    transform = pseudo_log_trans(sigma=powers[0] / 10.0**step)
    return plotnine().scale_x_continuous(trans=transform, breaks=breaks, labels=[f"{value:g}" for value in breaks])


def _listed(table: pl.DataFrame, name: str, top: int) -> tuple[pl.DataFrame, list[str]]:
    """The rows of the first `top` values of a column, which becomes an axis that reads downwards; and any note."""
    values = table[name].unique(maintain_order=True)
    shown = values.head(whole_number("top", top))
    table = table.filter(table[name].is_in(shown.to_list()))
    notes = [f"Showing the first {len(shown)} of {len(values):,} {name}s."] if len(shown) < len(values) else []
    return table.with_columns(categories(table[name], shown.reverse())), notes


def plot_importance(importance: pl.DataFrame, *, top: int = 25) -> "ggplot":
    """Plot the table `importance` from `permutation_importance`: the `top` columns.

    Bars reach one standard error each way.

    >>> results = tc.crossv_kfold(tc.datasets.cubic(), seed=1).pipe(tc.map_models, tc.lm, "y ~ x")
    >>> tc.plot_importance(tc.permutation_importance(results, tc.rmse, seed=1)).labels.caption
    'Bars: one standard error.'
    """
    p9 = plotnine()
    table = require_frame(importance, ("variable", "importance", "std_err"), "importances", "permutation_importance")
    table = table.drop_nulls("importance").sort("importance", descending=True, maintain_order=True)
    table, notes = _listed(table, "variable", top)
    reach, colours = pl.col("std_err").fill_null(0), importance.get_column("candidate", default=None)
    table = table.with_columns(low=pl.col("importance") - reach, high=pl.col("importance") + reach)
    height, style = height_for(table["variable"]), {"color": BLUE}
    if colours is not None:
        colours = categories(table["candidate"], colours.unique(maintain_order=True), LEGEND_WIDTH)
        table = table.with_columns(colour=colours, order=colours.to_physical().rank("dense", descending=True))
        height = max(height, 0.11 * colours.n_unique() * table["variable"].n_unique())
        style = {"mapping": p9.aes(color="colour", group="order"), "position": p9.position_dodge(0.75)}
    plot = canvas(table, (7, min(1.5 + height, 18)), x="variable", y="importance", ymin="low", ymax="high")
    plot += p9.geom_hline(yintercept=0, color=GREY, linetype="dashed")
    plot += [p9.geom_linerange(size=0.8, show_legend=False, **style), p9.geom_point(size=2, **style), p9.coord_flip()]
    if table["std_err"].count():
        notes.append("Bars: one standard error.")
    plot += p9.labs(x="", y="loss of held-out score when shuffled", caption=caption(*notes))
    return plot if colours is None else with_colours(plot, colours, "candidate")
