"""Average marginal effects: how the mean prediction moves with each column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import ROUNDING, Array
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.frames import Columns, DataLike, as_frame, columns_of, floats, nan_as_null, to_floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.text import label_of
from tidycv.models.inference.wald import df_of, wald, warn_if_chosen
from tidycv.verbs.altered import Predicted, Predictor, estimate_and_error, report_left_out
from tidycv.verbs.fit_and_rows import Fit
from tidycv.verbs.grids import like, predictors_of, sorted_distinct

Effect = tuple[str, Array]  # a contrast, and its `Predicted.total`


def marginal_effects(model: Any, data: DataLike, variables: Columns | None = None) -> pl.DataFrame:
    """The mean effect of each of `variables` on the predictions for `data`, as marginaleffects' `avg_slopes`.

    Returns `term`, `contrast`, `estimate`, `std_error`, `statistic` and `p_value`. A number's effect is its slope,
    `dY/dX`. If the predictions move in steps, as a tree's do, that is taken across one standard deviation. Each level
    of a factor is set against the first, as in `b - a`, and so are TRUE and FALSE, and 1 and 0. By default the
    variables are all that the right side of the formula reads, but for the groups of random effects.

    A model of two classes gives the probability of the second. With more, a column `class` precedes `estimate`.
    The errors are by the delta method. They are null for a model without a covariance.

    >>> data = {"x": [1, 2, 3, 4], "g": list("abab"), "y": [1, 5, 4, 6]}
    >>> effects = tc.marginal_effects(tc.lm("y ~ x + g", data), data)
    >>> effects.select("term", "contrast", pl.col("estimate").round(6)).rows()
    [('x', 'dY/dX', 1.0), ('g', 'b - a', 2.0)]
    """
    frame = as_frame(data)
    predictor, rows = Predictor(model, frame), Rows(frame)
    columns = columns_of(frame, _predictors(frame, predictor.model) if variables is None else variables, "variables")
    with gather_notices() as notices:
        effects = [(values.name, *effect) for values in columns for effect in _effects(predictor, rows, values)]
    announce(notices)
    terms, contrasts, totals = zip(*effects, strict=True)
    found = np.stack([estimate_and_error(total) for total in totals], axis=1)
    effect, output = np.indices(found.shape[1:]).reshape(2, -1)
    estimate, std_error = found.reshape(2, -1)
    if np.isnan(estimate).any():
        lost = dict.fromkeys(terms[at] for at in effect[np.isnan(estimate)])
        warn(f"some effects of {listing(lost)} are null, because a row has a prediction on only one side of them")
    if not np.isnan(std_error).all():
        warn_if_chosen(predictor.model)
    labels = pl.DataFrame({"term": terms, "contrast": contrasts})[effect]
    numbers = wald(estimate, std_error, df_of(predictor.model), None)
    return labels.with_columns(*predictor.class_column(output), *(floats(*pair) for pair in numbers.items()))


def _predictors(frame: pl.DataFrame, model: Any) -> list[str]:
    blueprint = Fit.of(model).blueprint
    groups = blueprint.terms.groups if blueprint else []
    if not (names := [name for name in predictors_of(frame, model) if name not in groups]):
        raise SpecError(f"{model.formula!r} has no predictor, so it has no effects; add a term")
    return names


def _effects(predictor: Predictor, rows: Rows, values: pl.Series) -> Iterator[Effect]:
    name = values.name
    distinct = pl.Series([False, True]) if values.dtype == pl.Boolean else nan_as_null(values).drop_nulls().unique()
    is_dummy = values.dtype.is_numeric() and len(distinct) == 2 and set(distinct) == {0, 1}
    if not (predictor.serves_as_levels(values) or is_dummy):
        yield _slope(predictor, rows, values)
        return
    if len(levels := sorted_distinct(distinct)) < 2:
        raise InputError(f"{name!r} has no two levels in data to compare; give more rows, or name other variables")
    versions = predictor.on_versions(rows, name, [levels.slice(at, 1) for at in range(len(levels))])
    first = next(versions)
    for level, predicted in zip(levels[1:], versions, strict=True):
        yield f"{label_of(level)} - {label_of(levels[0])}", _mean_change(name, first, predicted, np.ones(len(rows)))


@one_blas_thread()
def _mean_change(name: str, low: Predicted, high: Predicted, widths: Array) -> Array:
    """The mean of `(high - low) / widths`, as a `total`. It is NaN if some row has only one of the two."""
    is_used = (low.present | high.present) & ~np.isnan(widths)
    used = int(is_used.sum())
    report_left_out(f"the effect of {name!r}", used, len(is_used))
    weights = np.where(is_used, 1 / widths, 0) / used
    if (low.present != high.present)[is_used].any():
        return np.full((len(low.values), 2), np.nan)
    change = high.total(weights) - low.total(weights)
    is_rounding = np.abs(change[:, 0]) <= ROUNDING * (np.abs(np.nan_to_num(high.values)) @ weights)
    change[is_rounding, 0] = 0  # its error is rounding too, and the ratio of the two would be no test
    return change


def _slope(predictor: Predictor, rows: Rows, values: pl.Series) -> Effect:
    """The mean of each row's difference quotient, over a short step if that gives a derivative, or else a long one."""
    x = to_floats(values)
    known = x[np.isfinite(x)]
    if not len(known):
        raise InputError(f"{values.name!r} has only missing values, so it has no slope; fill it")
    extent = np.ptp(known) or abs(known[0]) or 1.0
    # No step leaves the range of the data, beyond which a term may be undefined.
    limits = (known.min(), known.max()) if np.ptp(known) else (-np.inf, np.inf)

    def across(step: Array | float, errors: bool) -> tuple[Predicted, Predicted, Array]:
        ends = [like(values, np.clip(x + side * step / 2, *limits)) for side in (-1, 1)]
        low, high = predictor.on_versions(rows, values.name, ends, errors=errors)
        return low, high, to_floats(ends[1]) - to_floats(ends[0])

    step = np.full(len(x), 1e-4 * extent)
    if known.min() >= 0 and known.any():  # a logarithm or a root bends sharply near 0
        step = np.clip(1e-3 * np.maximum(x, known[known > 0].min()), 1e-4 * step, step)
    if values.dtype == pl.Date:
        step = np.maximum(step, 2)
    short = across(step, errors=True)
    total = _mean_change(values.name, *short)
    if _is_derivative(short, across(2 * step, errors=False)):
        return "dY/dX", total
    long = _mean_change(values.name, *across(np.maximum(known.std(), step), errors=True))
    has_no_effect = not total[:, 0].any() and not long[:, 0].any()
    return ("dY/dX", total) if has_no_effect else ("dY/dX over 1 sd", long)


def _is_derivative(*steps: tuple[Predicted, Predicted, Array]) -> bool:
    """Whether two short steps give the same quotients. Across a jump they do not, and between jumps they give 0."""
    first, second = ((high.values - low.values) / widths for low, high, widths in steps)
    return bool(np.nansum(np.abs(first - second)) < 0.01 * np.nansum(np.abs(first)))
