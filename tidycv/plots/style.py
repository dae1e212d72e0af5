"""What all plots share.

plotnine runs an unknown `aes` string as Python, and matplotlib reads `$` as mathematics. So plots map only
columns under names of our own, and users' text passes through `plain`.
"""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from tidycv.core.checks import InputError
from tidycv.core.running.notices import importing

# The Okabe-Ito palette, which stays distinct under colour blindness. Its yellow is too faint for lines.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#999999"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED, "#000000", "#8C6D31")
LEGEND_WIDTH = 80
"""The characters in a line of a legend below the plot."""
_MOST_KEYS = 16


def plotnine() -> Any:
    """The plotnine module. It is slow to import, so that waits for the first plot."""
    with importing():
        import plotnine

    return plotnine


def plain(text: object, width: int = 70) -> str:
    """Text that matplotlib shows as it is, wrapped to `width`."""
    return textwrap.fill(str(text), width, break_on_hyphens=False).replace("$", r"\$")


def categories(values: pl.Series, order: Iterable[Any] | None = None, width: int = 45) -> pl.Series:
    """A column as plain labels that keep their order: the one given, or else that of first appearance."""
    distinct = list(values.unique(maintain_order=True) if order is None else order)
    labels = {value: plain(value, width) for value in distinct}
    dtype = pl.Enum(list(dict.fromkeys(labels.values())))
    return pl.Series(values.name, [labels.get(value) for value in values.to_list()], dtype)


def joined_labels(table: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """The values of some columns as one text for each row."""
    columns = [table.get_column(name).to_list() for name in names]
    return pl.Series([", ".join(short(values[row]) for values in columns) for row in range(table.height)])


def short(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def caption(*notes: str) -> str:
    """The notes that are not empty, wrapped to the width of a plot."""
    return plain(" ".join(filter(None, notes)), 85)


def as_pandas(table: pl.DataFrame) -> Any:
    """A frame as plotnine takes it. It has no scale for a time of day, so that becomes a time on 1 January 1970."""
    drawable = table.select(pl.exclude(pl.Object, pl.Int128, pl.UInt128))
    return drawable.with_columns(pl.col(pl.Time).to_physical().cast(pl.Datetime("ns"))).to_pandas()


def canvas(table: pl.DataFrame, size: tuple[float, float] = (7, 4.2), **mapping: str) -> Any:
    """An empty plot of `table` in the common theme."""
    p9 = plotnine()
    theme = p9.theme(
        figure_size=size,
        panel_grid_minor=p9.element_blank(),
        legend_key=p9.element_blank(),
        plot_title=p9.element_text(size=11),
    )
    return p9.ggplot(as_pandas(table), p9.aes(**mapping)) + p9.theme_bw() + theme


def lines_in(labels: Iterable[str]) -> list[int]:
    return [label.count("\n") + 1 for label in labels]


def height_for(labels: pl.Series) -> float:
    """The inches that an upright axis needs to show these categories without overprinting."""
    lines = lines_in(labels.drop_nulls().unique())
    return len(lines) * (0.16 + 0.15 * max(lines))


def _levels(values: pl.Series) -> list[str]:
    return values.drop_nulls().unique().sort().to_list()


def colour_scale(values: pl.Series, aesthetic: str = "color", **options: Any) -> Any:
    """A colour-blind-safe scale for a column of numbers or of `categories`."""
    p9 = plotnine()
    if values.dtype.is_numeric():
        return getattr(p9, f"scale_{aesthetic}_cmap")("viridis", limits=(values.min(), values.max()), **options)
    if len(labels := _levels(values)) > len(PALETTE):
        return getattr(p9, f"scale_{aesthetic}_cmap_d")("viridis", limits=labels, **options)
    colours = dict(zip(labels, PALETTE, strict=False))
    return getattr(p9, f"scale_{aesthetic}_manual")(values=colours, na_value=GREY, **options)


def with_colours(plot: Any, values: pl.Series, title: str, **key_style: Any) -> Any:
    """Add the colour scale for a column of numbers or of `categories`, and make room for its legend.

    Long labels go below the plot. Of very many, the legend shows an evenly spaced selection. `key_style` sets
    aesthetics of its keys.
    """
    p9, (width, height) = plotnine(), plot.theme.getp("figure_size")
    plot += p9.labs(color=plain(title, 25))
    beside = p9.theme(figure_size=(width + 1.3, height))
    if values.dtype.is_numeric():
        return plot + colour_scale(values) + beside
    labels = _levels(values)
    keys = labels[:: -(-len(labels) // _MOST_KEYS)]
    plot += colour_scale(values, breaks=keys)
    plot += p9.guides(color=p9.guide_legend(ncol=1, override_aes={"alpha": 1, **key_style}))
    if max(map(len, keys)) <= 20:
        return plot + beside
    size = (width, height + 0.3 + sum(0.1 + 0.13 * lines for lines in lines_in(keys)))
    below = {"legend_position": "bottom", "legend_direction": "vertical", "legend_key_spacing_y": 4}
    return plot + p9.theme(figure_size=size, legend_text=p9.element_text(size=8, ma="left"), **below)


def log_scale(axis: str, values: pl.Series, what: str) -> Any:
    """A logarithmic `"x"` or `"y"` axis with plain numbers for labels."""
    if not values.dtype.is_numeric() or (values <= 0).any():
        raise InputError(f"log_{axis}=True needs positive {what}, and some are not; leave it off, or filter them out")
    return getattr(plotnine(), f"scale_{axis}_log10")(labels=lambda breaks: [f"{value:g}" for value in breaks])
