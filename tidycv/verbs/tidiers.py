"""Fits as frames, as broom gives them: for one model, or stacked for a results frame."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, brief
from tidycv.core.frames import DataLike, as_frame, floats
from tidycv.core.rows import Rows
from tidycv.core.schema import label_columns
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.inference.wald import coefficient_table, wald
from tidycv.models.protocol import Estimates, required
from tidycv.models.scored import predict_as, require_model, scored_on
from tidycv.verbs.fits import built, fitted_rows, stacked
from tidycv.verbs.stacking import Columns, as_table, blank_unlike, join_parts, parts_of


def tidy(model: Any, conf_level: float | None = None) -> pl.DataFrame:
    """A row per coefficient: `term`, `estimate`, `std_error`, `statistic`, `p_value`; null if it is aliased.

    `conf_level` adds the Wald bounds `conf_low` and `conf_high`. Given a results frame, it stacks every fit, after
    `candidate`, `id`, and the grid and `by` columns. A coefficient is null in a resample where it would mean something
    else, as when the resample lacks a factor's reference level. A prepared recipe gives what it learned.

    >>> model = tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]})
    >>> tc.tidy(model).select("term", pl.col("estimate", "std_error").round(4)).row(1)
    ('x', 2.5, 0.2887)
    """
    if not isinstance(model, pl.DataFrame):
        is_other = hasattr(type(model), "tidy") and not hasattr(model, "coef")
        return model.tidy() if is_other else as_table(coefficient_table(model, conf_level))

    def of_sweep(found: Estimates, folds: Array) -> Columns | None:
        terms, estimate = {"term": list(found.names) * len(folds)}, found.coef[folds].ravel()
        if found.std_error is None or found.df_test is None:
            return terms | {"estimate": estimate} if conf_level is None else None
        df = np.repeat(found.df_test[folds], len(found.names))
        return terms | wald(estimate, found.std_error[folds].ravel(), df, conf_level)

    rows = fitted_rows(model)
    parts = list(parts_of(rows, lambda fit: coefficient_table(fit, conf_level), of_sweep))
    if "set" in model.columns and (model["set"] != "train").any():
        blank_unlike(rows, parts)
    return join_parts(rows, parts)


def glance(model: Any) -> pl.DataFrame:
    """One row per fit, with R's values: `nobs`, `df_residual`, `deviance`, `log_lik`, `aic`, `bic`.

    An `lm` adds `r_squared`, `adj_r_squared`, `sigma`, and its F test as `statistic`, `p_value` and `df_model`. A `glm`
    adds `null_deviance`. See `tidy` for results frames.

    >>> tc.glance(tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}))["r_squared"].round(4).item()
    0.9868
    """

    def of_fit(fit: Any) -> Columns:
        return {name: [value] for name, value in required(fit, "glance", "glance")().items()}

    def of_sweep(found: Estimates, folds: Array) -> Columns | None:
        return {name: values[folds] for name, values in found.glance().items()} if found.glance else None

    if not isinstance(model, pl.DataFrame):
        return as_table(of_fit(model))
    rows = fitted_rows(model)
    return join_parts(rows, list(parts_of(rows, of_fit, of_sweep)))


def augment(model: Any, data: DataLike = None) -> pl.DataFrame:
    """The training rows, or `data`, with `fitted`, and with `resid` if the response is there.

    Both are on the response scale. On the training rows, `lm` and `glm` add `hat`, `sigma`, `cooksd` and
    `std_resid`, which are null for rows that the fit dropped. See `tidy` for results frames.

    >>> tc.augment(tc.lm("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]})).columns
    ['x', 'y', 'fitted', 'resid', 'hat', 'sigma', 'cooksd', 'std_resid']
    """
    frame = None if data is None else as_frame(data, empty=True)
    if not isinstance(model, pl.DataFrame):
        return _augment(model, frame, getattr(model, "train", None) if hasattr(type(model), "build") else None)
    rows = fitted_rows(model)
    table = stacked(
        rows, [_augment(fit, frame, train) for fit, train in zip(built(rows["model"]), rows["train"], strict=True)]
    )
    # The `by` columns are in the data already.
    twins = [name for name in label_columns(rows) if f"{name}_label" in table.columns]
    return table.drop(f"{name}_label" for name in twins if table[name].equals(table[f"{name}_label"]))


def _augment(model: Any, frame: pl.DataFrame | None, train: DataLike) -> pl.DataFrame:
    fit = require_model(model)
    is_own = frame is None and hasattr(type(fit), "influence")
    if frame is None and train is None and not is_own:
        raise KindError(f"{brief(model)} does not keep its training data; call augment(model, data)")
    data = Rows.of(frame if frame is not None else fit.training_rows if train is None else train, empty=True)
    unseen = "error" if frame is not None else "null"
    added = [predict_as(fit, data, unseen=unseen).alias("fitted")]
    if added[0].dtype.is_float() and _has_response(model, data):
        added.append(floats("resid", scored_on(model, data, unseen).residuals()))
    if is_own:
        added += [floats(name, values) for name, values in fit.influence().items()]
    own = data.to_polars()
    return own.hstack([column.alias(f".{column.name}") if column.name in own.columns else column for column in added])


def _has_response(model: Any, data: Rows) -> bool:
    formula = getattr(model, "formula", None)
    return isinstance(formula, str) and any(name in data.names for name in parse_response(formula).names())
