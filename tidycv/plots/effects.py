"""Plots of what a model does with its predictors."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, SpecError, whole_number
from tidycv.core.frames import DataLike, as_frame, column
from tidycv.core.rng import Rng
from tidycv.core.running.notices import gather_notices
from tidycv.core.schema import require_frame
from tidycv.plots.scatter import DODGE, axis_values, is_discrete
from tidycv.plots.style import (
    GREY,
    as_pandas,
    canvas,
    caption,
    categories,
    colour_scale,
    joined_labels,
    plain,
    plotnine,
    with_colours,
)
from tidycv.verbs.altered import Predictor
from tidycv.verbs.dependence import partial_dependence

if TYPE_CHECKING:
    from plotnine import ggplot

_MOST_PANELS = 24
_MOST_TICKS = 500


def plot_dependence(
    model: Any,
    data: DataLike,
    variable: str,
    *,
    grid: Any = None,
    by: str | None = None,
    level: float = 0.95,
    ice: int = 0,
) -> "ggplot":
    """Plot the `partial_dependence` of a model on `variable`, with its interval if it has one.

    `grid` and `by` are as there, but `by` is one column. `model` may be a dict of models by name, to draw them
    together. Colours show the models, or else the groups, or else the classes; whatever else varies gets panels.
    `ice` adds the curves of that many single rows, picked at random from a fixed seed. Ticks along the axis show where
    the data lie.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_dependence(tc.lm("y ~ poly(x, 3)", data), data, "x").labels.y
    'mean prediction'
    """
    p9, frame, ice = plotnine(), as_frame(data), whole_number("ice", ice, 0)
    models = dict(model) if isinstance(model, Mapping) else {"": model}
    if not models:
        raise SpecError("model is an empty dict; give a model, or several by name")
    along = column(frame, variable, "variable")
    groups = {} if by is None else {"group": column(frame, by, "by").name}
    means = _curves(models, frame, variable, grid, groups, level)
    titles = {"model": "model", "group": by, "class": "class"}
    varying = [name for name in titles if name in means.columns and means[name].n_unique() > 1]
    table = means.with_columns(is_mean=True)
    if ice:
        row = "_" * max(map(len, frame.columns)) + "row"  # longer than any column's name
        some = frame[np.sort(Rng(1).sample(frame.height)[:ice])].with_row_index(row)
        with gather_notices():  # the means gave these warnings
            points = means["x"].unique(maintain_order=True)
            singles = _curves(models, some, variable, points, groups | {"row": row}, level)
        table = pl.concat([table, singles.with_columns(is_mean=False)], how="diagonal")
    table = table.drop_nulls("estimate")
    table = table.with_columns(
        x=axis_values(table["x"], table["x"]),
        colour=categories(joined_labels(table, varying[:1])),
        panel=categories(joined_labels(table, varying[1:]), width=35),
        line=joined_labels(table, [*varying, *(["row"] if ice else [])]),
    )

    size, facets = _panels(table, 3)
    plot = canvas(table, size, x="x", y="estimate", ymin="conf_low", ymax="conf_high", color="colour", group="line")
    predictor = Predictor(next(iter(models.values())), frame)
    as_levels, has_interval = predictor.serves_as_levels(along), table["conf_low"].count() > 0
    plot += [*facets, *_layers(table, as_levels or table["x"].n_unique() == 1)]
    if not as_levels:
        plot += _ticks(along, table["x"])
    notes = [
        f"{'Bars' if as_levels else 'Band'}: {level * 100:g}% confidence interval." if has_interval else "",
        f"Thin lines: {min(ice, frame.height):,} single rows." if ice else "",
        f"Panels: {', '.join(str(titles[name]) for name in varying[1:])}." if facets else "",
    ]
    y_label = "mean probability" if predictor.labels else "mean prediction"
    if len(predictor.labels) == 2:
        y_label += f" of {predictor.labels[1]}"
    plot += p9.labs(x=plain(variable), y=plain(y_label, 50), caption=caption(*notes))
    plot += colour_scale(table["colour"], "fill", guide=None)
    if not varying:
        return plot + colour_scale(table["colour"], guide=None)
    return with_colours(plot, table["colour"], str(titles[varying[0]]))


def _curves(
    models: dict[str, Any], frame: pl.DataFrame, variable: str, grid: Any, by: dict[str, str], level: float
) -> pl.DataFrame:
    """Each model's dependence, with the variable as `x`, and each column of `by` under its key."""
    tables = []
    for name, model in models.items():
        table = partial_dependence(model, frame, variable, grid=grid, by=list(by.values()) or None, level=level)
        own = ["x", *by]
        table.columns = [*own, *table.columns[len(own) :]]
        tables.append(table.with_columns(model=pl.lit(str(name))))
    return pl.concat(tables, how="diagonal_relaxed")


def _layers(table: pl.DataFrame, as_points: bool) -> list[Any]:
    """The single rows' lines, and then the means: points and bars, or lines and bands."""
    p9 = plotnine()

    def means(rows: Any) -> Any:
        return rows[rows["is_mean"]]

    def intervals(rows: Any) -> Any:
        return means(rows).dropna(subset="conf_low")

    position = p9.position_dodge(DODGE) if is_discrete(table["x"]) else "identity"
    if as_points:
        interval = p9.geom_linerange(data=intervals, position=position, size=1, show_legend=False)
        middle = p9.geom_point(data=means, position=position, size=3)
    else:
        unlined = {"color": None, "outline_type": "full"}
        interval = p9.geom_ribbon(p9.aes(fill="colour"), intervals, alpha=0.2, show_legend=False, **unlined)
        middle = p9.geom_line(data=means, size=1.1)
    singles = p9.geom_line(data=lambda rows: rows[~rows["is_mean"]], size=0.3, alpha=0.3, show_legend=False)
    return [singles] * (not table["is_mean"].all()) + [interval] * (table["conf_low"].count() > 0) + [middle]


def _ticks(along: pl.Series, drawn: pl.Series) -> Any:
    """A tick for each value of the data within the grid, or for evenly spaced quantiles of many."""
    p9, values = plotnine(), axis_values(along, along).drop_nulls().sort()
    values = values.gather_every(len(values) // _MOST_TICKS + 1)
    ticks = pl.DataFrame({"x": values}).filter(pl.col("x").is_between(drawn.min(), drawn.max()))
    return p9.geom_rug(p9.aes(x="x"), as_pandas(ticks), inherit_aes=False, alpha=0.3, length=0.02)


def _panels(table: pl.DataFrame, height: float, **options: Any) -> tuple[Any, list[Any]]:
    """The size of a figure with a facet of this `height` for each `panel`, and those facets if it needs any."""
    count = table["panel"].n_unique()
    if count > _MOST_PANELS:
        raise InputError(f"there are {count} panels to draw, and room for {_MOST_PANELS}; choose fewer")
    if table["panel"][0] == "":
        return (7, 4.2), []
    across = 2 if count == 4 else min(count, 3)
    size = (max(1 + 3 * across, 6), 1 + height * math.ceil(count / across))
    return size, [plotnine().facet_wrap("panel", ncol=across, **options)]


def plot_marginal_effects(effects: pl.DataFrame) -> "ggplot":
    """Plot the table `effects` from `marginal_effects`. Bars reach two standard errors each way.

    Each term has a panel and an axis of its own, since each has its own units. The classes get colours, and so do
    the values of a column `model`, which you may add to draw several tables together.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_marginal_effects(tc.marginal_effects(tc.lm("y ~ x", data), data)).labels.caption
    'Bars: two standard errors.'
    """
    p9 = plotnine()
    table = require_frame(effects, ("term", "contrast", "estimate", "std_error"), "effects", "marginal_effects")
    if not (table := table.drop_nulls("estimate")).height:
        raise InputError("effects has no estimate to draw; see the warnings of marginal_effects")
    coloured, reach = [name for name in ("model", "class") if name in table.columns], 2 * pl.col("std_error")
    colours = categories(joined_labels(table, coloured))
    table = table.with_columns(
        low=pl.col("estimate") - reach.fill_null(0),
        high=pl.col("estimate") + reach.fill_null(0),
        contrast=categories(table["contrast"], table["contrast"].unique(maintain_order=True).reverse(), 20),
        panel=categories(table["term"], width=30),
        colour=colours,
    )
    lines = table.group_by("panel").agg(pl.col("contrast").n_unique())["contrast"].to_numpy().max()
    size, facets = _panels(table, min(0.8 + lines * (0.2 + 0.1 * colours.n_unique()), 5), scales="free")
    plot = canvas(table, size, x="contrast", y="estimate", ymin="low", ymax="high", color="colour") + facets
    plot += p9.geom_hline(yintercept=0, color=GREY, linetype="dashed")
    dodge = p9.position_dodge(DODGE)
    plot += [p9.geom_linerange(position=dodge, size=0.8, show_legend=False), p9.geom_point(position=dodge, size=2)]
    note = "Bars: two standard errors." if table["std_error"].count() else ""
    plot += [p9.coord_flip(), p9.labs(x="", y="mean effect on the prediction", caption=note)]
    if not coloured:
        return plot + colour_scale(colours, guide=None)
    return with_colours(plot, colours, ", ".join(coloured))
