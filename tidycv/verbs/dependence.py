"""Partial dependence: the mean prediction when every row has one value of a column."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_by_code
from tidycv.core.checks import InputError, KindError, RowError, SpecError, brief, listing, proportion
from tidycv.core.frames import Columns, DataLike, as_frame, as_series, column, columns_of, floats, nan_as_null
from tidycv.core.levels import is_text, sorted_groups
from tidycv.core.rows import Rows
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.schema import beside
from tidycv.models.inference.wald import critical_value, df_of, warn_if_chosen
from tidycv.verbs.altered import Predictor, estimate_and_error, report_left_out
from tidycv.verbs.grids import seq_range, sorted_distinct

_GRID_SIZE = 50


def partial_dependence(
    model: Any, data: DataLike, variable: str, *, grid: Any = None, by: Columns | None = None, level: float = 0.95
) -> pl.DataFrame:
    """The mean prediction when every row of `data` has each value of `grid` in its column `variable`.

    Returns that column, any columns `by`, then `estimate`, `std_error`, `conf_low` and `conf_high`, as
    marginaleffects' `avg_predictions`. Each group of `by` is averaged over its own rows. The default grid is the
    column's levels or distinct values, or of more than 50 numbers, 50 evenly spaced ones.

    A model of two classes gives the probability of the second. With more, a column `class` precedes `estimate`.
    The errors, and the intervals at `level`, are by the delta method. They are null for a model without a covariance.

    >>> data = {"x": [1, 2, 3, 4], "g": list("abab"), "y": [1, 5, 4, 6]}
    >>> tc.partial_dependence(tc.lm("y ~ x + g", data), data, "g")["estimate"].round(6).to_list()
    [3.0, 5.0]
    """
    frame, level = as_frame(data), proportion("level", level)
    predictor = Predictor(model, frame)
    values = column(frame, variable, "variable")
    points = _grid(values, grid, predictor.serves_as_levels(values))
    keys = [] if by is None else columns_of(frame, by, "by")
    if variable in (key.name for key in keys):
        raise SpecError(f"{variable!r} is both the variable and in by; take it out of by")
    groups, versions = _groups(keys, frame.height), [points.slice(at, 1) for at in range(len(points))]
    try:
        with gather_notices() as notices:
            curves = [_curve(predictor, Rows(frame[rows] if keys else frame), variable, versions) for rows in groups]
    except RowError as error:  # it blames a row of the altered data, which the user never saw
        raise InputError(
            f"a term is infinite or invalid with {variable} at one of {listing(points)}; change the grid, or the data"
        ) from error
    announce(notices)
    report_left_out(f"this grid of {variable!r}", sum(used for _, used in curves), frame.height)

    found = np.stack([curve for curve, _ in curves], axis=1)
    group, point, output = np.indices(found.shape[1:]).reshape(3, -1)
    estimate, std_error = found.reshape(2, -1)
    if np.isnan(estimate).any():
        lost = points.gather(np.unique(point[np.isnan(estimate)]))
        warn(f"some estimates are null, because not every row has a prediction at {variable} = {listing(lost)}")
    if not np.isnan(std_error).all():
        warn_if_chosen(predictor.model)
    reach = critical_value(level, df_of(predictor.model)) * std_error
    numbers = {
        "estimate": estimate,
        "std_error": std_error,
        "conf_low": estimate - reach,
        "conf_high": estimate + reach,
    }
    table = pl.DataFrame([*predictor.class_column(output), *(floats(name, values) for name, values in numbers.items())])
    firsts = np.array([rows[0] for rows in groups])
    return beside(pl.DataFrame([points.gather(point), *(key.gather(firsts[group]) for key in keys)]), table)


def _groups(keys: list[pl.Series], n: int) -> list[Array]:
    """The rows of each group, in the order of the keys' levels."""
    if not keys:
        return [np.arange(n)]
    codes, firsts = sorted_groups(keys)
    return rows_by_code(codes, len(firsts))


def _curve(predictor: Predictor, rows: Rows, variable: str, versions: list[pl.Series]) -> tuple[Array, int]:
    """The estimates and their errors, (2, grid, outputs), and the number of rows that they average.

    Those are the rows that have a prediction anywhere on the grid. A point at which one of them has none is NaN.
    """
    means, counts, is_used = [], [], np.zeros(len(rows), dtype=bool)
    for predicted in predictor.on_versions(rows, variable, versions):
        present = predicted.present
        is_used |= present
        counts.append(np.count_nonzero(present))
        means.append(estimate_and_error(predicted.total(present / max(counts[-1], 1))))
    curve, used = np.stack(means, axis=1), int(is_used.sum())
    curve[:, np.array(counts) < max(used, 1)] = np.nan
    return curve, used


def _grid(values: pl.Series, grid: Any, as_levels: bool) -> pl.Series:
    """The values to give a column: those of `grid`, in a type like the column's, or else the default ones."""
    if grid is None:
        distinct = nan_as_null(values).drop_nulls().unique()
        if not len(distinct):
            raise InputError(f"{values.name!r} has only missing values; fill it, and give a grid")
        if as_levels or len(distinct) <= _GRID_SIZE:
            return sorted_distinct(distinct)
        return seq_range(distinct, _GRID_SIZE)
    if isinstance(grid, str) or not np.iterable(grid):
        raise KindError(f"grid must be a list of values, not {brief(grid)}; seq_range(x, n) gives n evenly spaced ones")
    given = nan_as_null(as_series(grid, values.name))
    if not len(given) or given.has_nulls():
        raise SpecError("grid needs at least one value, and no missing one")
    if values.dtype.is_numeric() and given.dtype.is_numeric():
        return given.cast(pl.Float64) if values.dtype.is_float() and not as_levels else given
    is_alike = is_text(given) if is_text(values) else given.dtype.base_type() == values.dtype.base_type()
    if not is_alike or (converted := given.cast(values.dtype, strict=False)).has_nulls():
        raise SpecError(f"grid has {listing(given)}, but {values.name!r} has the type {values.dtype}; give such values")
    return converted
