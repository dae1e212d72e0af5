"""The smooths of an additive model, as mgcv's `plot(gam)` draws them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, NotOffered, brief, listing, proportion
from tidycv.models.inference.wald import critical_value, df_of
from tidycv.models.protocol import HasSmooths, SmoothCurve, has
from tidycv.plots.style import BLUE, RED, canvas, caption, plain, plotnine
from tidycv.verbs.fit_and_rows import Fit

if TYPE_CHECKING:
    from plotnine import ggplot

_CELLS = 50  # along each side of a surface
_TOO_FAR = 0.1  # from every training point, as a share of each axis, for a cell to be drawn


def plot_smooths(model: Any, *, level: float = 0.95) -> "ggplot":
    """Plot each smooth of a `gam` in a panel: its part of the linear predictor, against its variable.

    A curve has a pointwise band at `level`, and a rug of training values. A smooth of two variables is a map in colour,
    blank where it is far from the training rows. For effects on the response, see `plot_dependence`.

    >>> tc.plot_smooths(tc.gam("y ~ s(x)", tc.datasets.cubic())).data["term"].unique().tolist()
    ['s(x)']
    """
    if isinstance(model, pl.DataFrame):
        raise KindError("plot_smooths draws one model; take it from the results, as in results['model'][0]")
    p9, inner = plotnine(), Fit.of(model).inner
    if not has(inner, HasSmooths):
        raise NotOffered(f"plot_smooths needs a gam fit, not {brief(model)}; for any model, use plot_dependence")
    reach = float(critical_value(proportion("level", level), df_of(inner)))
    every = inner.smooth_curves()
    curves = [curve for curve in every if len(curve.variables) <= 2 and curve.points.size]
    if not curves:
        raise InputError("the model has no smooth of one or two variables; use plot_dependence")
    titles = pl.Enum([_title(curve) for curve in curves])

    def stacked(dimension: int, columns_of: Any) -> pl.DataFrame | None:
        tables = [
            pl.DataFrame(columns_of(curve)).with_columns(term=pl.lit(curve.term), panel=pl.lit(_title(curve), titles))
            for curve in curves
            if len(curve.variables) == dimension
        ]
        return pl.concat(tables) if tables else None

    lines, cells = stacked(1, lambda curve: _line(curve, reach)), stacked(2, _cells)
    across = len(curves) if len(curves) < 4 else 2 if len(curves) == 4 else 3
    size = 2.8 + 2.2 * across + (cells is not None), 1.2 + 2.6 * -(-len(curves) // across)
    plot = canvas(pl.concat([table for table in (lines, cells) if table is not None], how="diagonal"), size, x="x")
    notes = []
    if lines is not None and (rug := stacked(1, lambda curve: {"x": curve.points[0]})) is not None:
        plot += p9.geom_ribbon(p9.aes(ymin="low", ymax="high"), lines.to_pandas(), fill=BLUE, alpha=0.2)
        plot += p9.geom_line(p9.aes(y="effect"), lines.to_pandas(), color=BLUE, size=0.8)
        plot += p9.geom_rug(data=rug.to_pandas(), sides="b", alpha=0.3)
        notes.append(f"Bands are pointwise {level * 100:g}% intervals.")
    if cells is not None and (dots := stacked(2, lambda curve: dict(zip("xy", curve.points, strict=True)))) is not None:
        edges = {name: name for name in ("xmin", "xmax", "ymin", "ymax")}
        plot += p9.geom_rect(p9.aes(fill="effect", **edges), cells.to_pandas())
        plot += p9.geom_point(p9.aes(y="y"), dots.to_pandas(), size=0.8, stroke=0, alpha=0.6)
        plot += p9.scale_fill_gradient2(low=BLUE, mid="#F7F7F7", high=RED)
        notes.append("A map has its first variable across, and its second upwards.")
    if left_out := [curve.term for curve in every if len(curve.variables) > 2]:
        notes.append(f"Left out for having over two variables: {listing(left_out)}.")
    labels = p9.labs(x="", y="effect on the linear predictor" if cells is None else "", caption=caption(*notes))
    return plot + p9.facet_wrap("panel", ncol=across, scales="free") + labels


def _title(curve: SmoothCurve) -> str:
    return plain(f"{curve.term}, edf {curve.edf:.1f}", 35)


def _line(curve: SmoothCurve, reach: float) -> dict[str, Any]:
    x = np.linspace(curve.points.min(), curve.points.max(), 200)
    effect, error = curve.at(x[None])
    return {"x": x, "effect": effect, "low": effect - reach * error, "high": effect + reach * error}


def _cells(curve: SmoothCurve) -> dict[str, Any]:
    low, span = curve.points.min(axis=1, keepdims=True), np.ptp(curve.points, axis=1, keepdims=True)
    span = np.where(span > 0, span, 1)
    shares = np.array(np.meshgrid(*[np.linspace(0, 1, _CELLS)] * 2)).reshape(2, -1)
    gaps = shares[:, :, None] - ((curve.points - low) / span)[:, None]
    middles = low + span * shares[:, np.hypot(*gaps).min(axis=1) < _TOO_FAR]
    half = span / (_CELLS - 1) / 2
    columns = *middles, *(middles - half), *(middles + half), curve.at(middles)[0]
    return dict(zip(("x", "y", "xmin", "ymin", "xmax", "ymax", "effect"), columns, strict=True))
