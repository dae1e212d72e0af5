"""Plots of scores."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tidycv.core.frames import column
from tidycv.core.schema import SCORE_COLUMNS, require_frame
from tidycv.metrics import classes, numeric
from tidycv.metrics.metric import Metric
from tidycv.plots.style import BLUE, GREY, RED, canvas, categories, colour_scale, plain

if TYPE_CHECKING:
    from plotnine import ggplot

_SETS = {"valid": "validation", "train": "training", "test": "test"}


def plot_metrics(
    scores: pl.DataFrame, x: str = "candidate", *, log_y: bool = False, color: str | None = None
) -> "ggplot":
    """Plot the table from `collect_metrics` against a grid column or `"candidate"`, with a panel per metric.

    Bars reach one standard error each way, and a ring marks the best validation score. Training scores are dashed.
    Whatever else tells candidates apart gives the colour, unless `color` names a column. Without `log_y`, scores
    far worse than the rest sit at the edge as triangles, so that they do not flatten the others.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), seed=1)
    >>> results = tc.map_models(folds, tc.lm, "y ~ poly(x, degree)", grid={"degree": range(1, 9)})
    >>> tc.plot_metrics(tc.collect_metrics(results), x="degree", log_y=True).labels.x
    'degree'
    """
    import plotnine as p9

    scores = require_frame(scores, ("candidate", "set", "metric", "mean", "std_err"), "scores", "collect_metrics")
    column(scores, x, "x")
    shown = scores.filter(scores["mean"].is_finite() & scores[x].is_not_null())
    if not shown.height:
        raise ValueError(f"no candidate has both a score and a value of {x!r}; see n_failed, or use x='candidate'")
    if log_y and (shown["mean"] <= 0).any():
        raise ValueError("log_y=True needs positive scores, and some are not; leave it off, or filter the metrics")
    is_numeric, sets = shown[x].dtype.is_numeric(), shown["set"].n_unique()
    color = color or _second_label(shown, x)
    table = _limits(shown, log_y).with_columns(
        x=shown[x] if is_numeric else categories(shown[x], shown[x].unique(maintain_order=True).reverse()),
        metric=categories(shown["metric"]),
        set=categories(shown["set"].replace(_SETS)),
        colour=categories(column(shown, color, "color") if color else shown["set"].replace(_SETS), width=30),
    )
    table = table.with_columns(line=pl.struct("colour", "set").rank("dense"))
    panels, coloured = table["metric"].n_unique(), bool(color) or sets > 1
    across = min(panels, 3 if is_numeric else 2)
    height = (3.6 if is_numeric else 1.2 + 0.42 * table["x"].n_unique()) * -(-panels // across)
    size = (2.5 + 1.5 * (not is_numeric) + 3.5 * across + coloured, min(height + 0.6, 24))
    plot = canvas(table, size, x="x", y="y", color="colour", group="line")
    if is_numeric:
        plot += p9.geom_line(p9.aes(linetype="set"), _joined, show_legend={"linetype": sets > 1})
        plot += p9.scale_linetype_manual(values=dict(zip(_SETS.values(), ("solid", "dashed", "dotted"), strict=True)))
        if (shown[x] == shown[x].round()).all():
            plot += p9.scale_x_continuous(breaks=_whole_breaks(shown[x]))
    plot += p9.geom_linerange(p9.aes(ymin="low", ymax="high"), alpha=0.55, show_legend=False)
    plot += p9.geom_point(p9.aes(shape="where"), size=2, show_legend={"shape": False})
    plot += p9.scale_shape_manual(
        values={"inside": "o", "above": "^" if is_numeric else ">", "below": "v" if is_numeric else "<"}
    )
    plot += p9.geom_point(data=lambda rows: rows[rows["best"]], color=RED, fill="none", size=6, stroke=0.8)
    plot += colour_scale(table["colour"].n_unique())
    notes = ["Bars: one standard error."] * bool((table["low"] < table["high"]).any())
    notes += ["Ring: the best."] * bool(table["best"].any())
    notes += ["Triangles: off the scale."] * bool((table["where"] != "inside").any())
    notes += [f"Not shown: {scores.height - shown.height} without a value."] * (shown.height < scores.height)
    y_label = (table["metric"][0] if panels == 1 else "score") + " (log scale)" * log_y
    plot += p9.labs(x=plain(x), y=y_label, color=plain(color or "rows"), linetype="rows", caption=" ".join(notes))
    if log_y:
        plot += p9.scale_y_log10(labels=lambda breaks: [f"{value:g}" for value in breaks])
    if panels > 1:
        plot += p9.facet_wrap("metric", ncol=across, scales="free_y" if is_numeric else "free_x")
    if not coloured:
        plot += p9.guides(color="none")
    return plot if is_numeric else plot + p9.coord_flip()


def _joined(rows: Any) -> Any:
    """The rows of lines that have more than one point."""
    return rows[rows.duplicated(["metric", "line"], keep=False)]


def _second_label(scores: pl.DataFrame, x: str) -> str | None:
    """The first column that, with `x`, tells all candidates apart; None if `x` does so alone."""
    count = scores["candidate"].n_unique()
    if scores[x].n_unique() == count:
        return None
    own = [name for name in scores.columns if name not in (*SCORE_COLUMNS, "set", "candidate", "formula", x)]
    choices = [name for name in (*own, "formula", "candidate") if name in scores.columns]
    return next(name for name in choices if pl.DataFrame({"x": scores[x], "other": scores[name]}).n_unique() == count)


def _whole_breaks(values: pl.Series) -> list[int]:
    distinct = np.unique(values.to_numpy()).astype(np.int64)
    low, high = int(distinct[0]), int(distinct[-1])
    if len(distinct) <= 12 and np.diff(distinct).min(initial=high) * 20 >= high - low:
        return distinct.tolist()
    step = next(m * 10**e for e in range(19) for m in (1, 2, 5) if (high - low) / (m * 10**e) <= 10)
    return list(range(-(-low // step) * step, high + 1, step))


def _sign(name: str) -> float | None:
    """1 if lower is better and -1 if higher is. A table of scores cannot tell that of a user's own metric."""
    for known in (*vars(numeric).values(), *vars(classes).values()):
        if isinstance(known, Metric) and f"{name}_".startswith(f"{known.name}_"):
            return 1.0 if known.direction == "minimize" else -1.0
    return 1.0 if name.startswith("deviance_tweedie") else None


def _limits(scores: pl.DataFrame, log_y: bool) -> pl.DataFrame:
    """The scores with what is drawn of them: `y`, the bar from `low` to `high`, `where` it lies, and `best`."""
    mean, error = pl.col("mean"), pl.col("std_err").fill_null(0)
    signs = pl.Series([_sign(name) for name in scores["metric"]], dtype=pl.Float64)
    scores = scores.with_columns(best=pl.when(pl.col("set") == "valid").then(mean * signs))
    scores = scores.with_columns((pl.col("best").rank("ordinal").over("metric") == 1).fill_null(False))
    best = pl.col("best")
    if log_y:
        floor, ceiling = (mean.min() / 2).over("metric"), pl.lit(np.inf)
    else:
        # The scale ends where a score is several times further from the best than is usual.
        top = pl.coalesce(mean.filter(best).first(), mean.median())
        reach = 4 * (mean - top).abs().quantile(0.4, "linear") + 2 * top.abs()
        floor, ceiling = (top - reach).over("metric"), (top + reach).over("metric")
        floor = pl.when((mean.min() >= 0).over("metric")).then(floor.clip(0)).otherwise(floor)
    is_train = pl.col("set") == "train"
    return scores.with_columns(
        y=mean.clip(floor, ceiling),
        low=pl.when(is_train | (mean > ceiling)).then(mean).otherwise(mean - error).clip(floor, ceiling),
        high=pl.when(is_train | (mean < floor)).then(mean).otherwise(mean + error).clip(floor, ceiling),
        where=pl.when(mean > ceiling)
        .then(pl.lit("above"))
        .when(mean < floor)
        .then(pl.lit("below"))
        .otherwise(pl.lit("inside")),
    )


def plot_comparison(comparison: pl.DataFrame) -> "ggplot":
    """Plot the table from `compare_models`: each candidate's difference from the best, with its interval.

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
    caption = "Lines: corrected t intervals of the paired differences." * bool(table["conf_low"].count())
    return plot + p9.geom_point(color=BLUE, size=2.5) + p9.labs(x="difference from the best", y="", caption=caption)
