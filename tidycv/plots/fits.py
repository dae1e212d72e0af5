"""Plots of one fitted model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tidycv.core.checks import NotOffered, SpecError
from tidycv.core.frames import DataLike, as_frame, column, floats, nan_as_null, to_floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, importing
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.model import Model
from tidycv.models.protocol import HasExposure, HasFormula, HasResponseLabel, has
from tidycv.plots.rates import exposure_of
from tidycv.plots.scatter import axis_values, is_discrete, scatter
from tidycv.plots.style import BLUE, GREY, PALETTE, caption, categories, plain, plotnine, short, with_colours
from tidycv.verbs.grids import predictors_of
from tidycv.verbs.predictions import add_predictions

if TYPE_CHECKING:
    from plotnine import ggplot


def geom_ref_line(h: float | None = None, v: float | None = None, *, size: float = 0.8, colour: str = GREY) -> Any:
    """A horizontal reference line at `h`, or a vertical one at `v`, as a plotnine layer.

    `size` is its width, and `colour` its colour.

    >>> type(tc.geom_ref_line(h=0)).__name__
    'geom_hline'
    """
    p9 = plotnine()
    if (h is None) == (v is None):
        raise SpecError("give exactly one of h and v")
    if h is not None:
        return p9.geom_hline(yintercept=h, size=size, color=colour)
    return p9.geom_vline(xintercept=v, size=size, color=colour)


def plot_fit(
    model: Any,
    data: DataLike,
    x: str,
    *,
    color: str | None = None,
    interval: str | None = "confidence",
    level: float = 0.95,
) -> "ggplot":
    """Plot the data against column `x`, and the model's predictions with its other predictors at `typical` values.

    `color` names a column that colours the points. If it is a predictor, each of its values gets a line; of many
    numbers, the 10%, 50% and 90% quantiles do. If you add facets, each panel's lines use the typical values of its
    own rows. For a model that has intervals, a band shows the `"confidence"` or `"prediction"` interval;
    `interval=None` leaves it out. A model of two classes is drawn as the probability of the second. Counts with
    an exposure, or with an offset under a log link, are drawn as rates, unless `x` is that exposure.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_fit(tc.lm("y ~ poly(x, 3)", data), data, "x").labels.caption
    'Band: 95% confidence interval.'
    """
    with importing():
        from tidycv.plots.fit_curves import FitCurves

    p9, frame, model = plotnine(), as_frame(data), adapt(model)
    along, predictors = column(frame, x, "x").alias(""), predictors_of(frame, model)
    if has(model, HasExposure):
        predictors = {model.exposure: False} | predictors
    if x not in predictors:
        raise SpecError(f"x={x!r} is not a predictor of {model.formula!r}; choose from {list(predictors)}")
    scored = model.scored(Rows(frame), "null")
    truth, classes = scored.numeric_truth(), scored.prediction.classes
    exposure = exposure_of(model, frame)
    if exposure and x in exposure.columns:
        exposure = None
    if exposure:
        with gather_notices(), np.errstate(all="ignore"):  # a row without exposure has no rate
            truth = truth / exposure.amounts(frame)
    colours = None if color is None else _colours(column(frame, color, "color").alias(""), predictors.get(color))
    plot, note = scatter(frame, along, truth, "#444444" if colours is None else colours)
    band = interval if interval and _has_interval(model, frame, interval) else None
    curves = FitCurves(
        model, frame, predictors, x, color, colours, band, level, scored.prediction, len(plot.data), exposure
    )
    plot += curves.layers()
    if colours is not None:
        plot = with_colours(plot, colours, str(color), size=3)

    notes = [f"{'Bars' if predictors[x] else 'Band'}: {level * 100:g}% {band} interval."] if band else []
    spent = exposure.spent if exposure else set()
    if held := [f"{name} = {short(at[0], 4)}" for name, at in curves.held_at(frame).items() if name not in spent]:
        notes.append(f"Held at {', '.join(held)}, or under facets at each panel's own typical values.")
    y_label = _response_label(model) + (f" / {exposure.label}" if exposure else "")
    y_label = f"probability that {y_label} is {classes.labels[1]}" if classes else y_label
    return plot + p9.labs(x=plain(x), y=plain(y_label, 50), title=plain(model.formula), caption=caption(*notes, note))


def _response_label(model: Model) -> str:
    if has(model, HasResponseLabel):
        return model.response_label
    response = parse_response(model.formula)
    return f"proportion of {response.args[0].text}" if response.calls("cbind") else response.text


def _has_interval(model: Model, frame: pl.DataFrame, interval: str) -> bool:
    try:
        with gather_notices():
            add_predictions(frame.head(1), model, interval=interval, unseen="null")
    except NotOffered:
        return False
    return True


def _colours(values: pl.Series, as_levels: bool | None) -> pl.Series:
    """A column as categories, unless it holds more numbers than there are colours."""
    if is_discrete(values):
        return axis_values(values, values)
    distinct = nan_as_null(values).drop_nulls().unique().sort()
    if as_levels or len(distinct) <= len(PALETTE):
        return categories(values, distinct)
    return floats("", to_floats(values))


def plot_residuals(model: Any, data: DataLike, x: str | None = None) -> "ggplot":
    """Plot the residuals on `data` against the predictions, or against column `x`, round a line at zero.

    Of more than 20,000 rows, some are left out where the points are crowded, but no outlier is.

    >>> data = tc.datasets.cubic()
    >>> tc.plot_residuals(tc.lm("y ~ x", data), data).labels.y
    'residual'
    """
    p9 = plotnine()
    frame, model = as_frame(data), adapt(model)
    scored = model.scored(Rows(frame))
    residuals = scored.residuals()
    along = floats("x", scored.numeric_truth() - residuals) if x is None else column(frame, x, "x")
    plot, note = scatter(frame, along.alias(""), residuals, BLUE)
    title = plain(model.formula if has(model, HasFormula) else "")
    return plot + geom_ref_line(h=0) + p9.labs(x=plain(x or "prediction"), y="residual", title=title, caption=note)
