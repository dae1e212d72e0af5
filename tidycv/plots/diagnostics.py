"""The four diagnostic panels of a regression, as R's `plot(lm)` draws them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, whole_number
from tidycv.core.frames import DataLike
from tidycv.models.inference.lowess import smooth
from tidycv.models.protocol import Diagnostics, HasDiagnostics, required
from tidycv.plots.scatter import point_style, thinned
from tidycv.plots.style import BLUE, GREY, RED, canvas, caption, plain, plotnine
from tidycv.verbs.fit_and_rows import Fit

if TYPE_CHECKING:
    from plotnine import ggplot


class _Panel(NamedTuple):
    """A point for each row. The rows of highest `badness` are labelled. `guides` are dashed lines, each (x, y)."""

    title: str
    x: Array
    y: Array
    badness: Array
    guides: list[tuple[Array, Array]]
    is_smoothed: bool = True


def plot_diagnostics(model: Any, data: DataLike = None, *, labels: int = 3) -> "ggplot":
    """Plot the residuals of an `lm` or `glm` in the four panels of R's `plot(model)`.

    They show the residuals against the fit, their quantiles against the normal's, their spread against the fit, and
    their size against leverage, with contours of Cook's distance. A red line is a lowess smoother. Each panel marks its
    worst rows, as many as `labels`, with their row numbers from 0. `data` is for a model that keeps no rows.

    >>> tc.plot_diagnostics(tc.lm("y ~ x", tc.datasets.cubic())).data["panel"].nunique()
    4
    """
    p9 = plotnine()
    if isinstance(model, pl.DataFrame):
        raise KindError("plot_diagnostics draws one model; take it from the results, as in results['model'][0]")
    fit, labels = Fit.of(model), whole_number("labels", labels, 0)
    required(fit.inner, HasDiagnostics, "plot_diagnostics")
    training = fit.training("plot_diagnostics", data)
    found: Diagnostics = training.inner.diagnostics()
    rows = training.data.idx[training.places[found.rows]]
    panels, is_drawn = _panels(found)
    titles = pl.Enum([panel.title for panel in panels])

    def table(panel: _Panel, x: Array, y: Array, **more: Any) -> pl.DataFrame:
        return pl.DataFrame({"x": x, "y": y, **more}).with_columns(panel=pl.lit(panel.title, titles))

    points, marks, curves, guides, note = [], [], [], [], ""
    for panel in panels:
        every = table(panel, panel.x, panel.y, row=rows[is_drawn])
        shown, note = thinned(panel.x, panel.y)
        points.append(every[shown] if panel.is_smoothed else _without_repeats(every))
        worst = every[np.argsort(-panel.badness, kind="stable")].unique("row", keep="first", maintain_order=True)
        marks += [_placed(worst.head(labels), panel)] if labels else []
        guides += [table(panel, *line).with_columns(line=at) for at, line in enumerate(panel.guides)]
        if panel.is_smoothed and np.ptp(panel.x) > 1e-9 * np.abs(panel.x).max():
            curves.append(table(panel, *smooth(panel.x, panel.y, robust=found.is_linear)))

    plot = canvas(pl.concat(points), (9, 7), x="x", y="y") + p9.geom_point(color=BLUE, **point_style(len(points[0])))
    plot += p9.geom_line(p9.aes(group="line"), pl.concat(guides).to_pandas(), color=GREY, linetype="dashed")
    if curves:
        plot += p9.geom_line(data=pl.concat(curves).to_pandas(), color=RED, size=0.8)
    if labels:
        plot += p9.geom_text(p9.aes(label="row", ha="side"), pl.concat(marks).to_pandas(), size=8)
    lost = f"Rows left out for a leverage of 1: {(~is_drawn).sum():,}." if not is_drawn.all() else ""
    contours = "Dashed curves: Cook's distance of 0.5 and 1." if len(panels[-1].guides) > 1 else ""
    notes = caption("Labels are row numbers, from 0." if labels else "", contours, lost, note)
    return plot + p9.facet_wrap("panel", scales="free") + p9.labs(x="", y="", title=plain(found.title), caption=notes)


@np.errstate(all="ignore")
def _panels(found: Diagnostics) -> tuple[list[_Panel], Array]:
    """The panels, and which rows of the fit they show. A row of leverage 1 has no standardized residual."""
    is_drawn = np.isfinite(found.std_deviance)
    if is_drawn.sum() < 2:
        raise InputError(f"{found.title} fits its rows exactly, so it has no residuals to draw; use fewer terms")
    eta, raw = found.linear_predictor[is_drawn], found.residual[is_drawn]
    standard, deviance = found.std_pearson[is_drawn], found.std_deviance[is_drawn]
    hat, cooks = found.hat[is_drawn], found.cooks[is_drawn]
    kind, along = ("residual", "fitted value") if found.is_linear else ("Pearson residual", "linear predictor")
    root = np.sqrt(np.abs(standard))
    return [
        _Panel(f"Residuals vs fitted\n{kind} against {along}", eta, raw, np.abs(raw), [_zero_line(eta)]),
        _quantile_panel(deviance, is_half=not found.is_linear),
        _Panel(f"Scale-location\nroot of |std. {kind}| against {along}", eta, root, root, []),
        _Panel(
            f"Residuals vs leverage\nstd. {kind} against leverage",
            hat,
            standard,
            cooks,
            [_zero_line(np.append(hat, 0)), *_cook_contours(hat, standard, found.rank)],
        ),
    ], is_drawn


def _zero_line(x: Array) -> tuple[Array, Array]:
    return np.array([x.min(), x.max()]), np.zeros(2)


def _quantile_panel(residuals: Array, *, is_half: bool) -> _Panel:
    """R's `qqnorm` and its line through the quartiles. A GLM has a half-normal plot of the absolute residuals."""

    def quantile(share: Array) -> Array:
        return special.ndtri((1 + share) / 2 if is_half else share)

    y, count = np.abs(residuals) if is_half else residuals, len(residuals)
    margin = 3 / 8 if count <= 10 else 1 / 2
    x = quantile((y.argsort().argsort() + 1 - margin) / (count + 1 - 2 * margin))
    quartiles, ends = np.array([0.25, 0.75]), np.array([x.min(), x.max()])
    line = np.polyval(np.polyfit(quantile(quartiles), np.quantile(y, quartiles), 1), ends)
    axes = "|std. deviance residual| against half-normal" if is_half else "std. residual against normal"
    return _Panel(f"Q-Q\n{axes} quantile", x, y, np.abs(y), [(ends, line)], False)


def _cook_contours(hat: Array, standard: Array, rank: float) -> list[tuple[Array, Array]]:
    """Where `standard^2 * hat / (rank * (1 - hat))` is 0.5 and 1, as far as that is near the points."""
    x, lines = np.linspace(0, hat.max(), 200)[1:], []
    for distance in (0.5, 1):
        y = np.sqrt(distance * rank * (1 - x) / x)
        for sign in (-1, 1):
            if (is_near := y < 1.1 * (sign * standard).max()).sum() > 1:
                lines.append((x[is_near], sign * y[is_near]))
    return lines


def _without_repeats(points: pl.DataFrame) -> pl.DataFrame:
    """The points of a Q-Q plot, less those that would be drawn on the same spot as another."""
    axes = pl.col("x"), pl.col("y")
    spots = (((axis - axis.min()) / (axis.max() - axis.min()) * 2000).round() for axis in axes)
    return points.filter(pl.struct(*spots).is_first_distinct())


def _placed(marks: pl.DataFrame, panel: _Panel) -> pl.DataFrame:
    """Labels, each beside its point on the side of the panel's middle, and moved down if it would cover another."""
    marks = marks.sort("y", descending=True)
    x, y, width, line = marks["x"].to_numpy(), marks["y"].to_numpy().copy(), np.ptp(panel.x), 0.05 * np.ptp(panel.y)
    for at in range(len(y)):
        for above in sorted(y[:at][np.abs(x[:at] - x[at]) < 0.2 * width], reverse=True):
            y[at] = above - line if abs(y[at] - above) < line else y[at]
    is_right = x > panel.x.min() + width / 2
    return marks.with_columns(
        x=x + np.where(is_right, -0.015, 0.015) * width, y=y, side=np.where(is_right, "right", "left")
    )
