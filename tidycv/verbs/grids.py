"""Evenly spaced data, for looking at a model."""

import math
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, quantiles
from tidycv.core.checks import NotOffered, SpecError, brief, proportion, whole_number
from tidycv.core.frames import DataLike, as_frame, as_series, column, nan_as_null, to_floats
from tidycv.core.levels import as_factor, is_text
from tidycv.formula.syntax.terms import terms_of
from tidycv.formula.syntax.tokens import quote_name
from tidycv.formula.syntax.writing import reformulate
from tidycv.models.boundary.foreign import adapt
from tidycv.models.protocol import HasBlueprint, HasFormula, HasPredictors, has
from tidycv.models.wrappers.base import layers

_MOST_ROWS = 100_000_000
_FACTORS = ("factor", "as.factor", "ordered", "C")


def seq_range(
    x: Any,
    n: int | None = None,
    by: float | None = None,
    *,
    trim: float = 0,
    expand: float = 0,
    pretty: bool = False,
) -> pl.Series:
    """`n` evenly spaced values over the range of `x`, or values `by` apart, as modelr's `seq_range`.

    `trim` first drops that share of the values, half at each end, and `expand` widens the range by that share.
    `pretty` gives round numbers. Dates give dates, with `by` in days; Datetimes count seconds.

    >>> tc.seq_range([0, 3, 10], 5).to_list()
    [0.0, 2.5, 5.0, 7.5, 10.0]
    """
    series = as_series(x, getattr(x, "name", None) or "x")
    if is_text(series):
        raise TypeError(f"seq_range needs numbers or dates, not text such as {brief(series[0])}; pass data[name]")
    values = to_floats(series)
    if not len(values := values[np.isfinite(values)]):
        raise ValueError("seq_range needs at least one finite value")
    if (n is None) == (by is None):
        raise SpecError("give exactly one of n and by")
    share = proportion("trim", trim, zero=True) / 2
    low, high = quantiles(values, [share, 1 - share])
    low, high = low - expand / 2 * (high - low), high + expand / 2 * (high - low)
    if by is None:
        count = min(whole_number("n", n), _MOST_ROWS)
        spaced = _pretty(low, high, count) if pretty and high > low else np.linspace(low, high, count)
    else:
        if not by > 0 or (high - low) / by > _MOST_ROWS:
            raise SpecError(f"by={by} must be positive, and give at most {_MOST_ROWS:,} values")
        low, high = (math.floor(low / by) * by, math.ceil(high / by) * by) if pretty else (low, high)
        spaced = np.minimum(low + by * np.arange(math.floor((high - low) / by + 1e-10) + 1), high)
    return like(series, spaced)


def _pretty(low: float, high: float, n: int) -> Array:
    """R's `pretty`: steps of 1, 2 or 5 times a power of ten, leaning towards the larger."""
    cell = (high - low) / n
    base = unit = 10.0 ** math.floor(math.log10(cell))
    for multiple, bias in ((2, 1.5), (5, 2.75), (10, 1.5)):
        if multiple * base - cell < bias * (cell - unit):
            unit = multiple * base
    return np.arange(math.floor(low / unit + 1e-7), math.ceil(high / unit - 1e-7) + 1) * unit


def like(series: pl.Series, values: Array) -> pl.Series:
    """Floats as a column, turned back into times if `series` holds times."""
    found = pl.Series(series.name, values, pl.Float64)
    if not series.dtype.is_temporal():
        return found
    one_tick = to_floats(pl.Series([1]).cast(series.dtype))[0]
    return (found / one_tick).round().fill_nan(None).cast(pl.Int64).cast(series.dtype)


def _typical(series: pl.Series) -> pl.Series:
    present = nan_as_null(series).drop_nulls()
    if not len(present):
        raise ValueError(f"{series.name!r} has only missing values, so none is typical")
    if is_text(present):
        factor = as_factor(present)
        counts = np.bincount(factor.codes)
        commonest = [factor.levels[at] for at in np.flatnonzero(counts == counts.max())]
        return pl.Series(series.name, commonest, series.dtype)
    if present.dtype == pl.Boolean:
        return pl.Series(series.name, [bool(to_floats(present).mean() >= 0.5)])
    return like(series, np.median(to_floats(present), keepdims=True))


def typical(x: Any) -> Any:
    """The median of the numbers or dates in `x`, or its commonest level or Boolean, as modelr's `typical`.

    Levels that tie come as a list.

    >>> tc.typical([1, 2, 9]), tc.typical(["a", "b", "b"])
    (2.0, 'b')
    """
    values = _typical(as_series(x, "x")).to_list()
    return values[0] if len(values) == 1 else values


def sorted_distinct(values: pl.Series) -> pl.Series:
    """The distinct values, with levels in their order and null last."""
    distinct = values.unique()
    if not is_text(values):
        return distinct.sort(nulls_last=True)
    factor = as_factor(distinct)
    return distinct.gather(np.argsort(factor.codes % (len(factor.levels) + 1)))


def data_grid(data: DataLike, /, *columns: str, model: Any = None, **values: Any) -> pl.DataFrame:
    """Every combination of the distinct values of `columns` and of the `values` given, as modelr's `data_grid`.

    With `model`, its other predictors are added at their `typical` values.

    >>> tc.data_grid({"g": ["b", "a", "b"]}, "g", x=[0, 1]).rows()
    [('a', 0), ('a', 1), ('b', 0), ('b', 1)]
    """
    frame = as_frame(data)
    axes = {name: column(frame, name, "columns") for name in columns}
    axes |= {name: as_series(given, name) for name, given in values.items()}
    axes = {name: sorted_distinct(axis) for name, axis in axes.items()}
    if model is not None:
        predictors = predictors_of(frame, model).items()
        axes |= {name: typical_predictor(frame[name], levels) for name, levels in predictors if name not in axes}
    if not axes:
        raise SpecError("data_grid needs a column, some values or a model")
    if (rows := math.prod(map(len, axes.values()))) > _MOST_ROWS:
        raise SpecError(f"the grid would have {rows:,} rows, over the limit of {_MOST_ROWS:,}; use seq_range(x, n)")
    spots = np.unravel_index(np.arange(rows), [len(axis) or 1 for axis in axes.values()])
    return pl.DataFrame({axis.name: axis.gather(at) for axis, at in zip(axes.values(), spots, strict=True)})


def predictors_of(frame: pl.DataFrame, model: Any) -> dict[str, bool]:
    """The columns that a model's formula reads on its right side, and whether each serves as levels."""
    fit = adapt(model)
    inner = layers(fit)[-1]
    if not has(fit, HasFormula):
        raise NotOffered(f"model must be a fit with a .formula, not {brief(model)}")
    if has(fit, HasPredictors):  # a workflow's formula reads baked columns
        terms = terms_of(reformulate(map(quote_name, fit.predictors)), ())
    else:
        terms = fit.blueprint.terms if has(fit, HasBlueprint) else terms_of(fit.formula, frame.columns)
    nodes = [part for node in (*terms.predictors, *terms.offsets) for part in node.walk()]
    coded = {node.args[0].value for node in nodes if node.kind == "call" and node.value in _FACTORS and node.args}
    coded.update((inner.blueprint.terms if has(inner, HasBlueprint) else terms).groups)
    names = [node.value for node in nodes if node.kind == "name" and node.value in frame.columns]
    return {name: name in coded or is_text(frame[name]) or frame[name].dtype == pl.Boolean for name in names}


def typical_predictor(values: pl.Series, as_levels: bool) -> pl.Series:
    """A predictor's typical values. The median of numbers that serve as levels might be no level at all."""
    is_coded = as_levels and not is_text(values) and values.dtype != pl.Boolean
    return nan_as_null(values).drop_nulls().mode().sort().head(1) if is_coded else _typical(values)
