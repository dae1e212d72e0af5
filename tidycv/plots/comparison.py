"""A plot of differences from the best candidate."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tidycv.core.schema import require_frame
from tidycv.plots.style import BLUE, GREY, canvas, caption, categories

if TYPE_CHECKING:
    from plotnine import ggplot


def plot_comparison(comparison: pl.DataFrame) -> "ggplot":
    """Plot the table from `compare_models`: each candidate's difference from the best, with its interval.

    If some differences dwarf the others, the axis is logarithmic away from zero.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), seed=1)
    >>> results = tc.map_models(folds, tc.lm, {"line": "y ~ x", "cubic": "y ~ poly(x, 3)"})
    >>> tc.plot_comparison(tc.compare_models(results, tc.rmse)).labels.x
    'difference from the best'
    """
    import plotnine as p9

    table = require_frame(comparison, ("candidate", "diff", "conf_low", "conf_high"), "comparisons", "compare_models")
    table = table.with_columns(categories(table["candidate"], table["candidate"].reverse()))
    plot = canvas(table, (7.5, min(1.5 + 0.45 * table.height, 24)), x="diff", y="candidate")
    plot += p9.geom_vline(xintercept=0, color=GREY, linetype="dashed")
    ends = p9.aes(x="conf_low", xend="conf_high", yend="candidate")
    plot += p9.geom_segment(ends, lambda rows: rows.dropna(subset="conf_low"), color=BLUE, size=0.8)
    notes = ["Lines: corrected t intervals of the paired differences."] * bool(table["conf_low"].count())
    sizes = np.abs(table["diff"].to_numpy())
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if len(sizes) > 2 and sizes.max() > 20 * np.median(sizes):
        from mizani.transforms import pseudo_log_trans

        powers = 10.0 ** np.arange(np.floor(np.log10(np.median(sizes))), np.log10(sizes.max()) + 1)
        powers = powers[:: -(-len(powers) // 4)]
        breaks = [*-powers[::-1], 0, *powers]
        labels = [f"{value:g}" for value in breaks]
        plot += p9.scale_x_continuous(trans=pseudo_log_trans(sigma=powers[0] / 4), breaks=breaks, labels=labels)
        notes.append("The axis is logarithmic away from zero.")
    plot += p9.geom_point(color=BLUE, size=2.5)
    return plot + p9.labs(x="difference from the best", y="", caption=caption(*notes))
