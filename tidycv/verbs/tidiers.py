"""Fits as frames, as broom gives them: for one model, or stacked for a results frame."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import brief
from tidycv.core.frames import DataLike, as_frame, floats
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.core.schema import as_results, beside, label_columns
from tidycv.fitting.lazy_model import LazyModel
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.adapters.original_scale import OriginalScaleModel
from tidycv.models.base import Model, spread, unwrap
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.intervals import influence
from tidycv.models.scored import as_column, scored_on


def regression_of(model: Any, verb: str) -> Regression:
    """The `lm` or `glm` fit behind a model."""
    fit = unwrap(model)
    fit = unwrap(fit.model) if isinstance(fit, OriginalScaleModel) else fit
    if not isinstance(fit, Regression):
        raise TypeError(f"{verb} needs an lm or glm fit, or a results frame of them, not {brief(model)}")
    return fit


def fitted_rows(results: pl.DataFrame) -> pl.DataFrame:
    """The rows of a results frame that hold a fit, each fit once."""
    results = as_results(results, "model")
    cells = results["model"].to_list()
    if failed := cells.count(None):
        warn(f"{failed:,} failed fits are left out; see the error column")
    first = {id(cell): at for at, cell in reversed(list(enumerate(cells))) if cell is not None}
    return as_results(results[sorted(first.values())])


def _fits(rows: pl.DataFrame) -> Iterator[Any]:
    """Each row's fit in turn. They are not kept, and those of one data frame share its converted columns."""
    scopes: dict[int, Rows] = {}
    for cell in rows["model"].to_list():
        if isinstance(cell, LazyModel):
            whole = scopes.setdefault(id(cell.train.data), Rows(cell.train.data))
            yield cell.build(whole.subset(cell.train.idx))
        else:
            yield cell


def _labelled(rows: pl.DataFrame, lengths: Any, table: pl.DataFrame) -> pl.DataFrame:
    labels = rows[["candidate", "id", *label_columns(rows)]]
    return beside(labels[np.repeat(np.arange(rows.height), lengths)], table)


def _frame(columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(columns).fill_nan(None)


def _stack(model: Any, table_of: Callable[[Any], dict[str, Any]]) -> pl.DataFrame:
    if not isinstance(model, pl.DataFrame):
        return _frame(table_of(model))
    rows = fitted_rows(model)
    tables = [table_of(fit) for fit in _fits(rows)]
    lengths = [len(next(iter(table.values()))) for table in tables]
    names = dict.fromkeys(name for table in tables for name in table)
    parts = {
        name: [t[name] if name in t else np.full(n, np.nan) for t, n in zip(tables, lengths, strict=True)]
        for name in names
    }
    columns = {
        name: [x for p in part for x in p] if name == "term" else np.concatenate(part) for name, part in parts.items()
    }
    return _labelled(rows, lengths, _frame(columns))


def tidy(model: Any, conf_level: float | None = None) -> pl.DataFrame:
    """A row per coefficient: `term`, `estimate`, `std_error`, `statistic`, `p_value`; null if it is aliased.

    `conf_level` adds the Wald bounds `conf_low` and `conf_high`. Given a results frame, it stacks every fit, after
    `candidate`, `id`, and the grid and `by` columns.

    >>> model = tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]})
    >>> tc.tidy(model).select("term", pl.col("estimate", "std_error").round(4)).row(1)
    ('x', 2.5, 0.2887)
    """
    return _stack(model, lambda fit: regression_of(fit, "tidy").coefficient_table(conf_level))


def glance(model: Any) -> pl.DataFrame:
    """One row per fit, with R's values: `nobs`, `df_residual`, `deviance`, `log_lik`, `aic`, `bic`.

    An `lm` adds `r_squared`, `adj_r_squared` and `sigma`; a `glm` adds `null_deviance`. See `tidy` for results frames.

    >>> tc.glance(tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}))["r_squared"].round(4).item()
    0.9868
    """
    return _stack(model, lambda fit: {name: [value] for name, value in regression_of(fit, "glance").glance().items()})


def augment(model: Any, data: DataLike = None) -> pl.DataFrame:
    """The training rows, or `data`, with `fitted`, and with `resid` if the response is there.

    Both are on the response scale. On the training rows, `lm` and `glm` add `hat`, `sigma`, `cooksd` and
    `std_resid`, which are null for rows that the fit dropped. See `tidy` for results frames.

    >>> tc.augment(tc.lm("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]})).columns
    ['x', 'y', 'fitted', 'resid', 'hat', 'sigma', 'cooksd', 'std_resid']
    """
    frame = None if data is None else as_frame(data, empty=True)
    if not isinstance(model, pl.DataFrame):
        return _augment(model, frame, model.train if isinstance(model, LazyModel) else None)
    rows = fitted_rows(model)
    parts = [_augment(fit, frame, train) for fit, train in zip(_fits(rows), rows["train"], strict=True)]
    table = pl.concat(parts, how="diagonal_relaxed")
    # The `by` columns are in the data already.
    labelled = _labelled(rows, [part.height for part in parts], table)
    twins = [name for name in table.columns if f"{name}_label" in labelled.columns and name in label_columns(rows)]
    return labelled.drop(f"{name}_label" for name in twins if labelled[name].equals(labelled[f"{name}_label"]))


def _augment(model: Any, frame: pl.DataFrame | None, train: DataLike) -> pl.DataFrame:
    fit = unwrap(model)
    if frame is None and train is None and not isinstance(fit, Regression):
        raise TypeError(f"{brief(model)} does not keep its training data; call augment(model, data)")
    data = Rows.of(frame if frame is not None else fit.problem.data if train is None else train, empty=True)
    unseen = "error" if frame is not None else "null"
    fitted = fit.predict(data, unseen=unseen) if isinstance(fit, Model) else fit.predict(data.to_polars())
    added = [as_column(fitted, len(data), ".predict(data)").alias("fitted")]
    if added[0].dtype.is_float() and _has_response(model, data):
        added.append(floats("resid", scored_on(model, data, unseen).residuals()))
    if frame is None and isinstance(fit, Regression):
        added += [floats(name, spread(values, fit.problem.rows, len(data))) for name, values in influence(fit).items()]
    own = data.to_polars()
    return own.hstack([column.alias(f".{column.name}") if column.name in own.columns else column for column in added])


def _has_response(model: Any, data: Rows) -> bool:
    formula = getattr(model, "formula", None)
    return isinstance(formula, str) and any(name in data.names for name in parse_response(formula).names())
