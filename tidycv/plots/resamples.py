"""A picture of which rows go where."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import column
from tidycv.core.levels import as_factor
from tidycv.core.schema import as_resamples
from tidycv.plots.style import BLUE, GREEN, ORANGE, canvas, plain, plotnine
from tidycv.resample.cells import shared_data
from tidycv.resample.split import Split

if TYPE_CHECKING:
    from plotnine import ggplot

_MOST_RESAMPLES, _MOST_ROWS = 30, 600
_COLOURS = {"train": BLUE, "train, repeated": "#003552", "held out": ORANGE, "test": GREEN, "unused": "#E5E5E5"}
_TRAIN, _REPEATED, _HELD_OUT, _TEST, _UNUSED = range(5)


def _roles(n: int, train: Array, held_out: Array) -> Array:
    roles = np.array([_UNUSED, _TRAIN, _REPEATED])[np.minimum(np.bincount(train, minlength=n), 2)]
    roles[held_out] = _HELD_OUT
    return roles


def plot_resamples(resamples: pl.DataFrame | Split, order_by: str | None = None) -> "ggplot":
    """Plot each resample, or a `Split`, as a strip that shows which rows train and which are held out.

    `order_by` sorts the rows by a column, such as the group, stratum or time. Of many resamples or rows, an evenly
    spaced selection is drawn.

    >>> tc.plot_resamples(tc.crossv_kfold(tc.datasets.cubic(), seed=1)).labels.x
    'row'
    """
    p9 = plotnine()
    notes = []
    if isinstance(resamples, Split):
        data, ids = resamples.data, ["Split"]
        strips = [_roles(data.height, resamples.train_idx, resamples.valid_idx)]
        strips[0][resamples.test_idx] = _TEST
    else:
        resamples = as_resamples(resamples).unique("id", keep="first", maintain_order=True)
        shown = resamples[_evenly(resamples.height, _MOST_RESAMPLES)]
        notes += [f"{shown.height} of {resamples.height:,} resamples"] * (shown.height < resamples.height)
        data, ids = shared_data(shown["train"].to_list()), shown["id"].to_list()
        strips = [_roles(data.height, train.idx, test.idx) for train, test in shown.select("train", "test").iter_rows()]
    order, ticks = np.arange(data.height), {}
    if order_by is not None:
        key = as_factor(column(data, order_by, "order_by"))
        order, breaks = np.argsort(key.codes, kind="stable"), (np.arange(0.1, 1, 0.2) * data.height).astype(int)
        labels = [plain((*key.levels, "NA")[code][:19]) for code in key.codes[order[breaks]]]
        ticks = {"breaks": (breaks + 0.5).tolist(), "labels": labels}
    positions = _evenly(data.height, _MOST_ROWS)
    notes += [f"{len(positions)} of {data.height:,} rows"] * (len(positions) < data.height)
    edges, blocks = np.append(positions, data.height), []
    for at, strip in enumerate(strips):
        roles = strip[order[positions]]
        starts = np.flatnonzero(np.diff(roles, prepend=-1))
        ends = np.append(starts[1:], len(roles))
        blocks.append(pl.DataFrame({"start": edges[starts], "stop": edges[ends], "role": roles[starts], "strip": -at}))
    table = pl.concat(blocks)
    used = [name for at, name in enumerate(_COLOURS) if at in table["role"]]
    table = table.with_columns(
        role=pl.Series(list(_COLOURS)).gather(table["role"]).cast(pl.Enum(used)),
        bottom=pl.col("strip") - 0.4,
        top=pl.col("strip") + 0.4,
    )
    size = (7.5, 1.4 + 0.27 * len(ids))
    return (
        canvas(table, size, xmin="start", xmax="stop", ymin="bottom", ymax="top", fill="role")
        + p9.geom_rect()
        + p9.scale_fill_manual(values=_COLOURS)
        + p9.scale_x_continuous(expand=(0, 0), **ticks)
        + p9.scale_y_continuous(breaks=[-at for at in range(len(ids))], labels=list(map(plain, ids)), expand=(0, 0.1))
        + p9.theme(panel_grid_major=p9.element_blank())
        + p9.labs(
            x="row" if order_by is None else plain(f"rows in order of {order_by}"),
            y="",
            fill="",
            caption=f"Showing {' and '.join(notes)}, evenly spaced." if notes else "",
        )
    )


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
