"""A plot of scores."""

from typing import TYPE_CHECKING, Any

import polars as pl

from tidycv.core.checks import listing
from tidycv.core.frames import column
from tidycv.core.schema import beside, require_frame
from tidycv.plots.score_layout import best_marks, telling_labels, whole_breaks, with_limits
from tidycv.plots.style import PALETTE, RED, canvas, caption, categories, colour_scale, plain

if TYPE_CHECKING:
    from plotnine import ggplot

_SETS = {"valid": "validation", "train": "training", "test": "test"}
_LINE_TYPES = {"validation": "solid", "training": "dashed", "test": "dotted"}
_MOST_LEVEL_LINES = 4


def plot_metrics(
    scores: pl.DataFrame, x: str = "candidate", *, log_y: bool = False, color: str | None = None, clip: bool = True
) -> "ggplot":
    """Plot the table from `collect_metrics` against a grid column or `"candidate"`, with a panel per metric.

    Bars reach one standard error each way, and a ring marks the best validation score. Training scores are dashed.
    Whatever else tells candidates apart gives the colour, unless `color` names a column. A candidate without a
    value of `x` is a level line. Scores far from the rest sit at the edge, labelled with their values, so that
    they do not flatten the others; `log_y=True` or `clip=False` draws them where they are.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), seed=1)
    >>> results = tc.map_models(folds, tc.lm, "y ~ poly(x, degree)", grid={"degree": range(1, 9)})
    >>> tc.plot_metrics(tc.collect_metrics(results), x="degree", log_y=True).labels.x
    'degree'
    """
    import plotnine as p9

    scores = require_frame(scores, ("candidate", "set", "metric", "mean", "std_err"), "scores", "collect_metrics")
    is_numeric, shown = column(scores, x, "x").dtype.is_numeric(), scores.filter(pl.col("mean").is_finite())
    if not shown[x].count():
        raise ValueError(f"no candidate has both a score and a value of {x!r}; see n_failed, or use x='candidate'")
    if log_y and (shown["mean"] <= 0).any():
        raise ValueError("log_y=True needs positive scores, and some are not; leave it off, or filter the metrics")
    table, legend = _table(shown, x, color and column(shown, color, "color").name, log_y, clip)
    level, table = table.filter(pl.col("x").is_null()), table.drop_nulls("x")
    hidden = scores.filter(~pl.col("mean").is_finite().fill_null(False))["candidate"].unique(maintain_order=True)
    notes = [
        "Scores on the training rows." * (shown["set"] == "train").all(),
        "Bars: one standard error." * (table["low"] < table["high"]).any(),
        "Ring: the best." * table["best"].any(),
        "Triangles: off the scale." * (table["where"] != "inside").any(),
        f"No score: {listing(hidden, 2)}." * bool(len(hidden)),
    ]

    plot = canvas(table, _size(table, is_numeric, bool(legend)), x="x", y="y", color="colour", group="line")
    if level["candidate"].n_unique() > _MOST_LEVEL_LINES:
        notes.append(f"Not shown: {level['candidate'].n_unique()} candidates without a value of {x}.")
    elif level.height:
        plot += _level_lines(level, table["x"].max())
    if is_numeric:
        plot += p9.geom_line(p9.aes(linetype="set"), _joined, show_legend={"linetype": table["set"].n_unique() > 1})
        plot += p9.scale_linetype_manual(values=_LINE_TYPES)
        if (table["x"] == table["x"].round()).all():
            plot += p9.scale_x_continuous(breaks=whole_breaks(table["x"]))
    plot += _points(is_numeric)
    plot += colour_scale(table["colour"].n_unique())
    y_label = (table["metric"][0] if table["metric"].n_unique() == 1 else "score") + " (log scale)" * log_y
    plot += p9.labs(x=plain(x), y=y_label, color=plain(legend), linetype="rows", caption=caption(*notes))
    if log_y:
        plot += p9.scale_y_log10(labels=lambda breaks: [f"{value:g}" for value in breaks])
    if table["metric"].n_unique() > 1:
        plot += p9.facet_wrap("metric", ncol=2 + is_numeric, scales="free_y" if is_numeric else "free_x")
    if not legend:
        plot += p9.guides(color="none")
    return plot if is_numeric else plot + p9.coord_flip()


def _table(scores: pl.DataFrame, x: str, color: str | None, log_y: bool, clip: bool) -> tuple[pl.DataFrame, str]:
    """The scores beside the columns that the plot maps, and the title of the colour legend, if there is one."""

    def text(names: list[str]) -> pl.Series:
        rows = zip(*(scores[name] for name in names), strict=True)
        return pl.Series([", ".join(map(str, row)) for row in rows])

    is_numeric, sets = scores[x].dtype.is_numeric(), scores["set"].replace(_SETS)
    placed = scores[x].is_not_null() | (not is_numeric)
    others = telling_labels(scores.filter(placed), [x, color] if color else [x])[1:]
    coloured = [color] if color else others if others and text(others).n_unique() <= len(PALETTE) else others[:1]
    colour = text(coloured) if coloured else sets
    drawn = with_limits(scores["set", "metric", "mean", "std_err"].with_columns(best=best_marks(scores)), log_y, clip)
    drawn = drawn.drop("mean", "std_err").with_columns(
        x=scores[x] if is_numeric else categories(text([x]), text([x]).unique(maintain_order=True).reverse()),
        metric=categories(scores["metric"]),
        set=categories(sets),
        colour=categories(colour, colour.filter(placed).unique(maintain_order=True), 30),
        line=text(["set", *others]),
    )
    legend = ", ".join(coloured) or "rows" * (sets.n_unique() > 1)
    return beside(scores.drop("set", "metric"), drawn), legend


def _size(table: pl.DataFrame, is_numeric: bool, has_legend: bool) -> tuple[float, float]:
    panels = table["metric"].n_unique()
    across = min(panels, 2 + is_numeric)
    lines = max(str(label).count("\n") for label in table["x"]) + 1
    height = 3.6 if is_numeric else 1.2 + (0.22 + 0.16 * lines) * table["x"].n_unique()
    width = 2.5 + 1.5 * (not is_numeric) + 3.5 * across + 1.5 * has_legend
    return width, min(height * -(-panels // across) + 0.6, 24)


def _joined(rows: Any) -> Any:
    """The rows on the scale, of lines that have more than one such point."""
    rows = rows[rows["where"] == "inside"]
    return rows[rows.duplicated(["metric", "line"], keep=False)]


def _points(is_numeric: bool) -> list[Any]:
    import plotnine as p9

    def off_scale(side: str) -> Any:
        def rows_of(rows: Any) -> Any:
            rows = rows[rows["where"] == side]
            return rows.assign(value=[f"  {value:.3g}  " for value in rows["mean"]])

        inward = {"ha": "right" if side == "above" else "left"}
        upright = {"angle": 90, "va": "top" if side == "above" else "bottom"}
        placing: dict[str, Any] = upright if is_numeric else inward
        return p9.geom_text(p9.aes(label="value"), rows_of, size=7, show_legend=False, **placing)

    shapes = {"inside": "o", "above": "^" if is_numeric else ">", "below": "v" if is_numeric else "<"}
    return [
        p9.geom_linerange(p9.aes(ymin="low", ymax="high"), alpha=0.55, show_legend=False),
        p9.geom_point(p9.aes(shape="where"), size=2, show_legend={"shape": False}),
        p9.scale_shape_manual(values=shapes),
        *map(off_scale, ("above", "below")),
        p9.geom_point(data=lambda rows: rows[rows["best"]], color=RED, fill="none", size=6, stroke=0.8),
    ]


def _level_lines(level: pl.DataFrame, right: Any) -> list[Any]:
    import plotnine as p9

    def label(row: dict[str, Any]) -> str:
        notes = [row["set"]] * (level["set"].n_unique() > 1) + ["the best"] * row["best"]
        notes += [f"off the scale at {row['mean']:.3g}"] * (row["where"] != "inside")
        return plain(", ".join([row["candidate"], *notes]), 55)

    rows = level.with_columns(x=pl.lit(right), label=pl.Series(map(label, level.to_dicts()))).to_pandas()
    text = p9.aes("x", "y", label="label")
    return [
        p9.geom_hline(p9.aes(yintercept="y"), rows, color="#444444", linetype="dotted"),
        p9.geom_text(text, rows, inherit_aes=False, ha="right", va="bottom", size=8, color="#444444"),
    ]
