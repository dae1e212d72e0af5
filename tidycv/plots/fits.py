"""Plots of one fitted model."""

from typing import TYPE_CHECKING, Any

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.core.frames import DataLike, as_frame, column, floats, nan_as_null
from tidycv.core.levels import as_factor, is_text
from tidycv.core.rows import Rows
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.adapters.original_scale import OriginalScaleModel
from tidycv.models.base import unwrap
from tidycv.models.regression.fit import Regression
from tidycv.models.scored import scored_on
from tidycv.plots.style import BLUE, GREY, RED, canvas, caption, categories, plain, point_style, thinned
from tidycv.verbs.grids import data_grid, predictors_of, seq_range, typical_predictor
from tidycv.verbs.predictions import add_predictions

if TYPE_CHECKING:
    from plotnine import ggplot


def geom_ref_line(h: float | None = None, v: float | None = None, *, size: float = 0.8, colour: str = GREY) -> Any:
    """A horizontal reference line at `h`, or a vertical one at `v`, as a plotnine layer.

    >>> type(tc.geom_ref_line(h=0)).__name__
    'geom_hline'
    """
    import plotnine as p9

    if (h is None) == (v is None):
        raise SpecError("give exactly one of h and v")
    if h is not None:
        return p9.geom_hline(yintercept=h, size=size, color=colour)
    return p9.geom_vline(xintercept=v, size=size, color=colour)


def _is_discrete(values: pl.Series) -> bool:
    return is_text(values) or values.dtype == pl.Boolean


def _axis(values: pl.Series, like: pl.Series) -> pl.Series:
    """Values of the column `like`, as a plot takes them."""
    if is_text(like):
        return categories(values, as_factor(like).used(), 20)
    return values if like.dtype.is_temporal() or like.dtype == pl.Boolean else nan_as_null(values.cast(pl.Float64))


def _scatter(frame: pl.DataFrame, along: pl.Series, y: Array, colour: str) -> tuple[Any, str]:
    """The points, as `_x` and `_y` beside the data's own columns, which users' layers may map; and a note."""
    import plotnine as p9

    own = frame.select(pl.exclude(pl.Object, pl.Int128, pl.UInt128))
    table = own.with_columns(_x=_axis(along, along), _y=floats("_y", y))
    table, note = thinned(table.drop_nulls(["_x", "_y"]))
    spread = p9.position_jitter(0.2, 0, random_state=1) if _is_discrete(along) else "identity"
    points = p9.geom_point(color=colour, position=spread, **point_style(table.height))
    return canvas(table, x="_x", y="_y") + points, note


def plot_fit(
    model: Any, data: DataLike, x: str, *, interval: str | None = "confidence", level: float = 0.95
) -> "ggplot":
    """Plot the data against column `x`, and the model's predictions with its other predictors at `typical` values.

    For `lm` and `glm`, a band shows the `"confidence"` or `"prediction"` interval; `interval=None` leaves it out.
    A model of two classes is drawn as the probability of the second.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_fit(tc.lm("y ~ poly(x, 3)", data), data, "x").labels.caption
    'Band: 95% confidence interval.'
    """
    import plotnine as p9

    frame, fit = as_frame(data), unwrap(model)
    along, held = column(frame, x, "x"), predictors_of(frame, model)
    if x not in held:
        raise SpecError(f"x={x!r} is not a predictor of {model.formula!r}; choose from {list(held)}")
    others = {name: typical_predictor(frame[name], levels).head(1) for name, levels in held.items() if name != x}
    has_levels = held[x]
    grid = data_grid(frame, **{x: along.drop_nulls() if has_levels else seq_range(along, 200)}, **others)
    scored = scored_on(model, Rows(frame), "null")
    classes = scored.prediction.classes
    truth = scored.numeric_truth()
    band = interval if isinstance(fit, Regression) else None
    kind = "prob" if classes and not isinstance(fit, Regression) else "response"
    name = "_" * max(map(len, grid.columns)) + "fit"  # longer than any column's, so none is overwritten
    predicted = add_predictions(grid, model, name, type=kind, interval=band, level=level, unseen="null")
    columns = {"_y": predicted.columns[-1] if kind == "prob" else name}
    columns |= {"low": f"{name}_lower", "high": f"{name}_upper"} if band else {}
    curve = pl.DataFrame({"_x": _axis(grid[x], along)} | {key: predicted[source] for key, source in columns.items()})
    curve = curve.drop_nulls("_y").to_pandas()

    plot, note = _scatter(frame, along, truth, "#444444")
    # These layers name their own columns, so that a user may map more of the data for the points.
    middle, bounds = p9.aes("_x", "_y"), p9.aes("_x", ymin="low", ymax="high")
    own: dict[str, Any] = {"data": curve, "inherit_aes": False}
    if band and has_levels:
        plot += p9.geom_linerange(bounds, color=RED, size=1.2, **own)
    elif band:
        plot += p9.geom_ribbon(bounds, fill=BLUE, alpha=0.25, **own)
    plot += (
        p9.geom_point(middle, color=RED, size=3, **own)
        if has_levels
        else p9.geom_line(middle, color=BLUE, size=1, **own)
    )
    notes = [f"{'Bars' if has_levels else 'Band'}: {level * 100:g}% {band} interval."] if band else []
    if others:
        notes.append(f"Held at {', '.join(f'{key} = {_short(values[0])}' for key, values in others.items())}.")
    response = parse_response(model.formula)
    y_label = (response.args[0] if isinstance(fit, OriginalScaleModel) else response).text
    y_label = f"probability that {y_label} is {classes.labels[1]}" if classes else y_label
    return plot + p9.labs(x=plain(x), y=plain(y_label, 50), title=plain(model.formula), caption=caption(*notes, note))


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def plot_residuals(model: Any, data: DataLike, x: str | None = None) -> "ggplot":
    """Plot the residuals on `data` against the predictions, or against column `x`, round a line at zero.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_residuals(tc.lm("y ~ x", data), data).labels.y
    'residual'
    """
    import plotnine as p9

    frame = as_frame(data)
    scored = scored_on(model, Rows(frame))
    residuals = scored.residuals()
    along = floats("x", scored.numeric_truth() - residuals) if x is None else column(frame, x, "x")
    plot, note = _scatter(frame, along, residuals, BLUE)
    title = plain(getattr(model, "formula", ""))
    return plot + geom_ref_line(h=0) + p9.labs(x=plain(x or "prediction"), y="residual", title=title, caption=note)
