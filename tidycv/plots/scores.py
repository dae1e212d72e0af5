"""A plot of scores."""

import math
from typing import TYPE_CHECKING, Any

import polars as pl

from tidycv.core.checks import InputError, listing
from tidycv.core.frames import column
from tidycv.core.schema import beside, require_frame
from tidycv.plots.score_layout import (
    best_marks,
    in_order,
    model_labels,
    off_scale_labels,
    other_settings,
    whole_breaks,
    with_limits,
)
from tidycv.plots.style import (
    LEGEND_WIDTH,
    PALETTE,
    RED,
    as_pandas,
    canvas,
    caption,
    categories,
    colour_scale,
    height_for,
    joined_labels,
    log_scale,
    plain,
    plotnine,
    with_colours,
)

if TYPE_CHECKING:
    from plotnine import ggplot

_SETS = {"valid": "validation", "train": "training", "test": "test"}
_LINE_TYPES = {"validation": "solid", "training": "dashed", "test": "dotted"}
_MOST_LEVEL_LINES = 4
_MOST_PANELS = 12


def plot_metrics(
    scores: pl.DataFrame,
    x: str = "candidate",
    *,
    log_x: bool = False,
    log_y: bool = False,
    color: str | None = None,
    clip: bool = True,
) -> "ggplot":
    """Plot the `scores` from `collect_metrics` against `x`, a grid column or `"candidate"`, with a panel per metric.

    Bars reach one standard error each way, and a ring marks the best validation score. Training scores are dashed.
    A line joins candidates that differ only in `x`. The other settings give the colour, unless `color` names a
    column, and those that the colours cannot show get panels. A candidate without a value of `x` is a level line.
    Scores far from the rest sit at the edge, labelled with their values, so that they do not flatten the others;
    `log_y=True` or `clip=False` draws them where they are. `log_x=True` suits a penalty.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), seed=1)
    >>> results = tc.map_models(folds, tc.lm, "y ~ poly(x, degree)", grid={"degree": range(1, 9)})
    >>> tc.plot_metrics(tc.collect_metrics(results), x="degree", log_y=True).labels.x
    'degree'
    """
    p9 = plotnine()
    scores = require_frame(scores, ("candidate", "set", "metric", "mean", "std_err"), "scores", "collect_metrics")
    is_numeric, shown = column(scores, x, "x").dtype.is_numeric(), scores.filter(pl.col("mean").is_finite())
    if not shown[x].count():
        raise InputError(f"no candidate has both a score and a value of {x!r}; see n_failed, or use x='candidate'")
    table, legend, hidden = _table(shown, x, color and column(shown, color, "color").name, log_y, clip)
    level, table = table.filter(pl.col("x").is_null()), table.drop_nulls("x")
    notes = _notes(table, scores)
    if table["panel"].n_unique() > 1:
        notes.append(f"Panels: {', '.join(hidden)}.")
    elif hidden:
        notes.append(f"Lines of one colour differ in {', '.join(hidden)}; filter the scores to get panels.")

    plot = canvas(table, _size(table, is_numeric), x="x", y="y", color="colour", group="line")
    if level["candidate"].n_unique() > _MOST_LEVEL_LINES:
        notes.append(f"Not shown: {level['candidate'].n_unique()} candidates without a value of {x}.")
    elif level.height:
        plot += _level_lines(level, table["x"].max())
    if is_numeric and table["metric", "line"].is_duplicated().any():
        plot += p9.geom_line(p9.aes(linetype="set"), _joined, show_legend={"linetype": table["set"].n_unique() > 1})
        plot += p9.scale_linetype_manual(values=_LINE_TYPES)
    plot += _points(is_numeric, size=2 if table["x"].n_unique() <= 40 else 1)
    if log_x:
        plot += log_scale("x", table["x"], f"values of {x!r}")
    elif is_numeric and (table["x"] == table["x"].round()).all():
        plot += p9.scale_x_continuous(breaks=whole_breaks(table["x"]))
    plot += _values_off_scale(table, is_numeric, log_x)
    if log_y:
        plot += log_scale("y", shown["mean"], "scores")
    y_label = table["metric"][0] if table["metric"].n_unique() == 1 else "score"
    x_label, y_label = plain(x) + " (log scale)" * log_x, y_label + " (log scale)" * log_y
    plot += p9.labs(x=x_label, y=y_label, linetype="rows", caption=caption(*notes))
    plot += _facets(table, is_numeric)
    plot = with_colours(plot, table["colour"], legend) if legend else plot + colour_scale(table["colour"], guide=None)
    return plot if is_numeric else plot + p9.coord_flip()


def _notes(table: pl.DataFrame, scores: pl.DataFrame) -> list[str]:
    """The sentences of the caption that apply."""
    hidden = scores.filter(~pl.col("mean").is_finite().fill_null(False))["candidate"].unique(maintain_order=True)
    notes = {
        "Scores on the training rows.": (scores["set"] == "train").all(),
        "Bars: one standard error.": (table["low"] < table["high"]).any(),
        "Ring: the best.": table["best"].any(),
        "Triangles: off the scale.": (table["where"] != "inside").any(),
        f"No score: {listing(hidden, 2)}.": len(hidden),
    }
    return [note for note, applies in notes.items() if applies]


def _table(
    scores: pl.DataFrame, x: str, color: str | None, log_y: bool, clip: bool
) -> tuple[pl.DataFrame, str, list[str]]:
    """The scores beside the columns that the plot maps, the legend's title, and the settings that no colour shows."""
    along, sets = scores[x].alias("x"), scores["set"].replace(_SETS)
    if not along.dtype.is_numeric():
        along = joined_labels(scores, [x])
        along = categories(along, along.unique(maintain_order=True).reverse())
    placed, given = along.is_not_null(), scores.drop("set", "metric")
    scores = scores.with_columns(model_labels(scores, x, color)) if "model" not in scores.columns else scores
    others = other_settings(scores.filter(placed), x, color)
    coloured = [color] if color else others
    if len(coloured) > 1 and joined_labels(scores.filter(placed), coloured).n_unique() > len(PALETTE):
        coloured = coloured[:1]
    colour = joined_labels(scores, coloured) if coloured else sets
    if colour.n_unique() > len(PALETTE) + 1 and scores[coloured[0]].dtype.is_numeric():
        colour = scores[coloured[0]].alias("colour")
    else:
        order = (
            in_order(scores.filter(placed), coloured) if coloured else sets.filter(placed).unique(maintain_order=True)
        )
        colour = categories(colour, order, LEGEND_WIDTH)
    hidden = _hidden_settings(scores.filter(placed), x, others, coloured)
    panels = in_order(scores.filter(placed), hidden)
    panel = joined_labels(scores, hidden if len(panels) <= _MOST_PANELS else [])
    drawn = with_limits(scores["set", "metric", "mean", "std_err"].with_columns(best=best_marks(scores)), log_y, clip)
    drawn = drawn.drop("mean", "std_err").with_columns(
        x=along,
        metric=categories(scores["metric"]),
        set=categories(sets),
        colour=colour,
        panel=categories(panel, panels if len(panels) <= _MOST_PANELS else [""], 30),
        line=joined_labels(scores, ["set", *others]),
    )
    legend = ", ".join(coloured) or ("rows" if sets.n_unique() > 1 else "")
    return beside(given, drawn), legend, hidden


def _hidden_settings(scores: pl.DataFrame, x: str, others: list[str], coloured: list[str]) -> list[str]:
    """The settings in which lines of one colour differ. Points that no line joins need no telling apart."""
    lines = joined_labels(scores, others).n_unique()
    has_lines = scores[x].dtype.is_numeric() and lines < scores["candidate"].n_unique()
    if not has_lines or lines == joined_labels(scores, coloured).n_unique():
        return []
    return [name for name in others if name not in coloured]


def _facets(table: pl.DataFrame, is_numeric: bool) -> Any:
    p9, has_metrics = plotnine(), table["metric"].n_unique() > 1
    if table["panel"].n_unique() == 1:
        scales = "free_y" if is_numeric else "free_x"
        return p9.facet_wrap("metric", ncol=2 + is_numeric, scales=scales) if has_metrics else None
    if has_metrics:
        return p9.facet_grid("metric", "panel", scales="free_y")
    return p9.facet_wrap("panel", ncol=_across(table["panel"].n_unique()))


def _across(panels: int) -> int:
    return 2 if panels == 4 else min(panels, 3)


def _size(table: pl.DataFrame, is_numeric: bool) -> tuple[float, float]:
    """The figure's width and height in inches. Candidates that are not numbers are listed down its left side."""
    panels, settings = table["metric"].n_unique(), table["panel"].n_unique()
    if settings > 1:
        across = settings if panels > 1 else _across(settings)
        return min(1.5 + 3 * across, 22), min(1 + 2.6 * math.ceil(panels * settings / across), 24)
    across = min(panels, 3 if is_numeric else 2)
    margin, height = (2.5, 3.6) if is_numeric else (4, 1.2 + height_for(table["x"]))
    return margin + 3.5 * across, min(height * math.ceil(panels / across) + 0.6, 24)


def _joined(rows: Any) -> Any:
    """The rows on the scale, of lines that have more than one such point."""
    rows = rows[rows["where"] == "inside"]
    return rows[rows.duplicated(["metric", "line"], keep=False)]


def _points(is_numeric: bool, size: float) -> list[Any]:
    p9 = plotnine()
    shapes = {"inside": "o", "above": "^" if is_numeric else ">", "below": "v" if is_numeric else "<"}
    return [
        p9.geom_linerange(p9.aes(ymin="low", ymax="high"), alpha=0.55, show_legend=False),
        p9.geom_point(p9.aes(shape="where"), size=size, show_legend={"shape": False}),
        p9.scale_shape_manual(values=shapes),
        p9.geom_point(data=lambda rows: rows[rows["best"]], color=RED, fill="none", size=6, stroke=0.8),
    ]


def _values_off_scale(table: pl.DataFrame, is_numeric: bool, log_x: bool) -> list[Any]:
    p9, layers = plotnine(), []
    for (side,), labels in off_scale_labels(table, log_x).group_by("where", maintain_order=True):
        inward = {"ha": "right" if side == "above" else "left"}
        upright = {"angle": 90, "va": "top" if side == "above" else "bottom"}
        placing: dict[str, Any] = upright if is_numeric else inward
        text = p9.aes("x", "y", label="value")
        layers.append(p9.geom_text(text, as_pandas(labels), inherit_aes=False, size=7, color="#444444", **placing))
    return layers


def _level_lines(level: pl.DataFrame, right: Any) -> list[Any]:
    p9 = plotnine()

    def label(row: dict[str, Any]) -> str:
        notes = [row["set"]] * (level["set"].n_unique() > 1) + ["the best"] * row["best"]
        notes += [f"off the scale at {row['mean']:.3g}"] * (row["where"] != "inside")
        return plain(", ".join([row["candidate"], *notes]), 55)

    # Lines at one height, as those off the scale are, share a label. Without `panel`, they are in every panel.
    heights = level.with_columns(label=pl.Series(map(label, level.to_dicts()))).group_by(
        "metric", "y", maintain_order=True
    )
    rows = as_pandas(heights.agg(pl.col("label").str.join("\n")).with_columns(x=pl.lit(right)))
    text = p9.aes("x", "y", label="label")
    return [
        p9.geom_hline(p9.aes(yintercept="y"), rows, color="#444444", linetype="dotted"),
        p9.geom_text(text, rows, inherit_aes=False, ha="right", va="bottom", size=8, color="#444444"),
    ]
