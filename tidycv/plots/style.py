"""What all plots share.

plotnine runs an unknown `aes` string as Python, and matplotlib reads `$` as mathematics. So plots map only
columns under names of our own, and users' text passes through `plain`.
"""

import textwrap
from collections.abc import Iterable
from typing import Any

import polars as pl

from tidycv.core.rng import Rng

# The Okabe-Ito palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#999999"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED, "#000000", "#F0E442")
MOST_POINTS = 20_000


def plain(text: object, width: int = 70) -> str:
    """Text that matplotlib shows as it is, wrapped to `width`."""
    return textwrap.fill(str(text), width, break_on_hyphens=False).replace("$", r"\$")


def categories(values: pl.Series, order: Iterable[Any] | None = None, width: int = 45) -> pl.Series:
    """A column as plain labels that keep their order: the one given, or else that of first appearance."""
    distinct = list(values.unique(maintain_order=True) if order is None else order)
    labels = {value: plain(value, width) for value in distinct}
    dtype = pl.Enum(list(dict.fromkeys(labels.values())))
    return pl.Series(values.name, [labels.get(value) for value in values], dtype)


def caption(*notes: str) -> str:
    """The notes that are not empty, wrapped to the width of a plot."""
    return plain(" ".join(filter(None, notes)), 85)


def colour_scale(count: int, aesthetic: str = "color") -> Any:
    """A colour-blind-safe scale for `count` categories."""
    import plotnine as p9

    if count <= len(PALETTE):
        return getattr(p9, f"scale_{aesthetic}_manual")(values=PALETTE[:count])
    return getattr(p9, f"scale_{aesthetic}_cmap_d")("viridis")


def canvas(table: pl.DataFrame, size: tuple[float, float] = (7, 4.2), **mapping: str) -> Any:
    """An empty plot of `table` in the common theme."""
    import plotnine as p9

    theme = p9.theme(figure_size=size, panel_grid_minor=p9.element_blank(), legend_key=p9.element_blank())
    return p9.ggplot(table.to_pandas(), p9.aes(**mapping)) + p9.theme_bw() + theme


def thinned(table: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """At most `MOST_POINTS` rows, drawn at random, and a caption that says so."""
    if table.height <= MOST_POINTS:
        return table, ""
    rows = Rng(1).sample(table.height, MOST_POINTS)
    return table[rows], f"Showing {MOST_POINTS:,} of {table.height:,} rows, drawn at random."


def point_style(count: int) -> dict[str, Any]:
    """Smaller and fainter points, the more there are."""
    crowd = min(1.0, (200 / max(count, 1)) ** 0.35)
    return {"size": 0.4 + 1.8 * crowd, "alpha": 0.85 * crowd, "stroke": 0}
