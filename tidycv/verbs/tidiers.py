"""Fits as frames, as broom gives them: for one model, or stacked for a results frame."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, brief
from tidycv.core.frames import DataLike, as_frame, floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import announce, gather_notices
from tidycv.core.schema import label_columns
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.boundary.model import Model, spread
from tidycv.models.inference.wald import wald, warn_if_chosen
from tidycv.models.protocol import (
    Estimates,
    HasFormula,
    HasGlance,
    HasInfluence,
    TakesRowsBack,
    has,
    required,
)
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.verbs.coefficient_errors import Inference
from tidycv.verbs.fit_and_rows import Fit, fitted_rows, table_of
from tidycv.verbs.meanings import make_comparable
from tidycv.verbs.stacking import Columns, as_table, join_parts, parts_of


@hints_at_r_arguments
def tidy(
    model: Any,
    conf_level: float | None = None,
    *,
    exponentiate: bool = False,
    conf_method: str = "wald",
    vcov: str | None = None,
    cluster: Any = None,
    data: DataLike = None,
) -> pl.DataFrame:
    """A row per coefficient: `term`, `estimate`, `std_error`, `statistic`, `p_value`; null if it is aliased.

    `conf_level` adds `conf_low` and `conf_high`. `exponentiate` turns them and the estimate into odds or rate ratios.

    Three more options are for `lm` and `glm`. `conf_method="profile"` gives the bounds of R's `confint`, by default at
    0.95. `vcov`, from `"HC0"` to `"HC3"`, gives the errors of sandwich's `vcovHC`. `cluster`, the names of one or
    two columns or a value for each row of the data, gives those of `vcovCL`, and tests by t on one less than the number
    of clusters. An error that the residuals cannot show, as when it rests on one cluster, is null. These options need
    the training rows, so pass those as `data` if the model does not keep them, as a workflow's does not.

    Given a results frame, it stacks every fit, after `candidate`, `id`, and the grid and `by` columns. A coefficient is
    null in a resample where it would mean something else, as when the resample lacks a reference level or class,
    or a component has another sign. It is 0 in one whose `stepwise` or `regsubsets` search left it out. A prepared
    recipe gives what it learned.

    >>> model = tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]})
    >>> tc.tidy(model).select("term", pl.col("estimate", "std_error").round(4)).row(1)
    ('x', 2.5, 0.2887)
    """
    conf_level = 0.95 if conf_level is None and conf_method == "profile" else conf_level
    inference = Inference(conf_level, conf_method, vcov, cluster, data)
    if isinstance(model, pl.DataFrame):
        table = _tidy_results(model, inference)
    elif isinstance(model, PreparedRecipe):
        if exponentiate or inference.needs_rows:
            raise KindError(f"{brief(model)} has no coefficients, so tidy takes no options for it; leave them out")
        return model.tidy()
    else:
        fit = Fit.of(model)
        table = as_table(inference.table(fit))
        if "p_value" in table.columns:
            warn_if_chosen(fit.model)
    ratios = [name for name in ("estimate", "conf_low", "conf_high") if exponentiate and name in table.columns]
    return table.with_columns(pl.col(name).exp() for name in ratios)


def _tidy_results(results: pl.DataFrame, inference: Inference) -> pl.DataFrame:
    conf_level = inference.conf_level

    def of_sweep(found: Estimates, folds: Array) -> Columns | None:
        terms, estimate = {"term": list(found.names) * len(folds)}, found.coef[folds].ravel()
        if found.std_error is None or found.df_test is None:
            return terms | {"estimate": estimate} if conf_level is None else None
        df = np.repeat(found.df_test[folds], len(found.names))
        return terms | wald(estimate, found.std_error[folds].ravel(), df, conf_level)

    rows = fitted_rows(results, inference.data)
    with gather_notices() as notices:
        parts = list(parts_of(rows, inference.table, None if inference.needs_rows else of_sweep))
    announce(notices)
    if "set" in results.columns and (results["set"] != "train").any():
        make_comparable(rows, parts)
    return join_parts(rows, parts)


def glance(model: Any) -> pl.DataFrame:
    """One row per fit, with R's values: `nobs`, `df_residual`, `deviance`, `log_lik`, `aic`, `bic`.

    An `lm` adds `r_squared`, `adj_r_squared`, `sigma`, and its F test as `statistic`, `p_value` and `df_model`. A `glm`
    adds `null_deviance`. See `tidy` for results frames.

    >>> tc.glance(tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}))["r_squared"].round(4).item()
    0.9868
    """

    def of_fit(fit: Fit) -> Columns:
        return {name: [value] for name, value in required(fit.model, HasGlance, "glance").glance().items()}

    def of_sweep(found: Estimates, folds: Array) -> Columns | None:
        return {name: values[folds] for name, values in found.glance().items()} if found.glance else None

    if not isinstance(model, pl.DataFrame):
        return as_table(of_fit(Fit.of(model)))
    rows = fitted_rows(model)
    return join_parts(rows, list(parts_of(rows, of_fit, of_sweep)))


@hints_at_r_arguments
def augment(model: Any, data: DataLike = None) -> pl.DataFrame:
    """The training rows, or `data`, with `fitted`, and with `resid` if the response is there.

    Both are on the response scale. On the training rows, whether they are the model's own or given as `data`, `lm` and
    `glm` add `hat`, `sigma`, `cooksd` and `std_resid`. Those are null for rows that the fit dropped. See `tidy` for
    results frames.

    >>> tc.augment(tc.lm("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]})).columns
    ['x', 'y', 'fitted', 'resid', 'hat', 'sigma', 'cooksd', 'std_resid']
    """
    frame = None if data is None else as_frame(data, empty=True)
    table = table_of(model, lambda fit: _augment(fit, frame))
    if not isinstance(model, pl.DataFrame):
        return table
    # The `by` columns are in the data already.
    twins = [name for name in label_columns(model) if f"{name}_label" in table.columns]
    return table.drop(f"{name}_label" for name in twins if table[name].equals(table[f"{name}_label"]))


def _augment(fit: Fit, frame: pl.DataFrame | None) -> pl.DataFrame:
    data = fit.rows("augment") if frame is None else Rows(frame)
    unseen = "null" if frame is None else "error"
    added = [fit.model.predict_as(data, None, unseen).alias("fitted")]
    if added[0].dtype.is_float() and _has_response(fit.model, data):
        added.append(floats("resid", fit.model.scored(data, unseen).residuals()))
    added += [floats(name, values) for name, values in _influence(fit, frame).items()]
    own = data.to_polars()
    return own.hstack([column.alias(f".{column.name}") if column.name in own.columns else column for column in added])


def _influence(fit: Fit, frame: pl.DataFrame | None) -> dict[str, Array]:
    """The influence of each training row, or nothing if the model offers none or `frame` holds new rows."""
    can_check_rows = has(fit.inner, TakesRowsBack) and fit.train is None
    if not has(fit.inner, HasInfluence) or (frame is not None and not can_check_rows):
        return {}
    try:
        training = fit.training("augment", frame)
    except InputError:  # these are other rows
        if frame is None:
            raise
        return {}
    found = training.inner.influence()
    return {name: spread(np.asarray(values), training.places, len(training.data)) for name, values in found.items()}


def _has_response(model: Model, data: Rows) -> bool:
    return has(model, HasFormula) and any(name in data.names for name in parse_response(model.formula).names())
