"""Scatter plots of the data, for any type of column and any number of rows."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import floats, nan_as_null, to_floats
from tidycv.core.levels import as_factor, is_text
from tidycv.core.rng import Rng
from tidycv.plots.style import canvas, categories, plotnine

MOST_POINTS = 20_000
DODGE = 0.6
"""The width over which the colours of one category are spread."""
_SQUARES, _EXTREMES = 60, 250


def is_discrete(values: pl.Series) -> bool:
    return is_text(values) or values.dtype == pl.Boolean


def axis_values(values: pl.Series, like: pl.Series) -> pl.Series:
    """Values of the column `like`, as a plot takes them."""
    values = values.alias("")
    if is_discrete(like):
        return categories(values, as_factor(like).used() if is_text(like) else [False, True], 20)
    return values if like.dtype.is_temporal() else nan_as_null(values.cast(pl.Float64))


def thinned(x: Array, y: Array) -> tuple[Array, str]:
    """Which of the finite points to draw, and a caption that says so if some are left out.

    Half are a random sample, which shows where the points are dense. The rest are the most extreme values of y and
    the points in the emptiest squares of a grid, so that no outlier is lost.
    """
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if (n := len(rows)) <= MOST_POINTS:
        return rows, ""
    rows = rows[Rng(1).sample(n)]
    across, up = (((v - v.min()) / (np.ptp(v) or 1) * (_SQUARES - 1)).astype(np.int64) for v in (x[rows], y[rows]))
    squares = pl.DataFrame({"square": across * _SQUARES + up})
    turn = squares.select(pl.int_range(pl.len()).over("square")).to_series().to_numpy(writable=True)
    by_height = np.argpartition(y[rows], [_EXTREMES, n - _EXTREMES])
    turn[: MOST_POINTS // 2] = turn[by_height[:_EXTREMES]] = turn[by_height[-_EXTREMES:]] = -1
    shown = np.sort(rows[np.argsort(turn, kind="stable")[:MOST_POINTS]])
    return shown, f"Showing {MOST_POINTS:,} of {n:,} rows; only crowded regions are thinned."


def point_style(count: int) -> dict[str, Any]:
    """Smaller and fainter points, the more there are."""
    crowd = min(1.0, (200 / max(count, 1)) ** 0.35)
    return {"size": 0.7 + 1.5 * crowd, "alpha": 0.15 + 0.7 * crowd, "stroke": 0}


def scatter(frame: pl.DataFrame, along: pl.Series, y: Array, colour: str | pl.Series) -> tuple[Any, str]:
    """A plot of `y` against the column `along`, in one colour or coloured by a column; and a note for its caption.

    The plot's data has `_x`, `_y`, `_colour` and the row number `_row`, beside the frame's own columns, which users'
    layers and facets may map.
    """
    p9 = plotnine()
    codes = as_factor(along).codes if is_text(along) else None
    rows, note = thinned(to_floats(along) if codes is None else np.where(codes < 0, np.nan, codes), y)
    added = {"_x": axis_values(along.gather(rows), along), "_y": floats("_y", y[rows]), "_row": pl.Series(rows)}
    options = point_style(len(rows))
    if isinstance(colour, str):
        options["color"] = colour
    else:
        added["_colour"], options["mapping"] = colour.gather(rows), p9.aes(color="_colour")
    if is_discrete(along) and "_colour" in added and is_text(added["_colour"]):
        options["position"] = p9.position_jitterdodge(0.15, 0, DODGE, random_state=1)
    elif is_discrete(along):
        options["position"] = p9.position_jitter(0.2, 0, random_state=1)
    table = frame[rows].with_columns(**added)
    plot = canvas(table, x="_x", y="_y") + p9.geom_point(**options)
    if along.dtype == pl.Time:
        is_brief = np.ptp(to_floats(along)[rows]) < 600
        plot += p9.scale_x_datetime(date_labels="%H:%M:%S" if is_brief else "%H:%M")
    return plot, note
