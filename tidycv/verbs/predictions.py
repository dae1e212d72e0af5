"""Add predictions and residuals to data, for one model or several."""

from collections.abc import Callable
from typing import Any

import polars as pl

from tidycv.core.checks import SpecError, brief, one_of, proportion
from tidycv.core.frames import DataLike, as_frame, floats
from tidycv.core.rows import Rows
from tidycv.core.schema import as_results
from tidycv.models.base import Model
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.intervals import with_uncertainty
from tidycv.models.scored import as_column, require_model, scored_on


def add_predictions(
    data: DataLike,
    model: Any,
    var: str = "pred",
    *,
    type: str = "response",
    se: bool = False,
    interval: str | None = None,
    level: float = 0.95,
    unseen: str = "error",
) -> pl.DataFrame:
    """Add a model's predictions as the column `var`, as modelr's `add_predictions`, but on the response scale.

    For `lm` and `glm`, `se=True` adds `pred_se`, and `interval="confidence"` or `"prediction"` adds `pred_lower`
    and `pred_upper`; a GLM's interval is built on the link scale. `type="prob"` adds `pred_<class>` for each class.

    >>> model = tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]})
    >>> tc.add_predictions({"x": [4]}, model, interval="confidence").columns
    ['x', 'pred', 'pred_lower', 'pred_upper']
    """
    frame, fit = as_frame(data, empty=True), require_model(model)
    if se or interval is not None:
        if not isinstance(fit, Regression):
            raise TypeError(f"standard errors and intervals need an lm or glm fit, not {brief(model)}")
        one_of("type", type, ("response", "link"))
        one_of("unseen", unseen, ("error", "null"))
        found = with_uncertainty(fit, Rows(frame), type, se, interval, proportion("level", level), unseen)
        return frame.with_columns(floats(var + suffix, values) for suffix, values in found.items())
    if isinstance(fit, Model):
        predicted: Any = fit.predict(frame, type, unseen=unseen)
    else:
        predicted = fit.predict(frame) if type == "response" else fit.predict(frame, type=type)
    if type == "prob" and isinstance(predicted, pl.DataFrame):
        return frame.with_columns(column.alias(f"{var}_{column.name}") for column in predicted)
    return frame.with_columns(as_column(predicted, frame.height, ".predict(data)").alias(var))


def add_residuals(data: DataLike, model: Any, var: str = "resid", *, unseen: str = "error") -> pl.DataFrame:
    """Add truth minus prediction as the column `var`, as modelr's `add_residuals`, but on the response scale.

    >>> data = {"y": [1, 2, 6]}
    >>> tc.add_residuals(data, tc.lm("y ~ 1", data))["resid"].round(6).to_list()
    [-2.0, -1.0, 3.0]
    """
    frame = as_frame(data, empty=True)
    scored = scored_on(model, Rows(frame), one_of("unseen", unseen, ("error", "null")))
    return frame.with_columns(floats(var, scored.residuals()))


def _named(fits: tuple[Any, ...], models: dict[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for given in fits:
        if isinstance(given, dict):
            named |= given
            continue
        if not isinstance(given, pl.DataFrame):
            raise TypeError("name each model, as in line=model, or pass the result of fit_with")
        rows = as_results(given, "model").unique(["candidate", "id"], keep="first", maintain_order=True)
        several = rows["id"].n_unique() > 1
        for label, resample, model in zip(rows["candidate"], rows["id"], rows["model"], strict=True):
            if model is None:
                raise ValueError(f"the fit of {label} failed; filter the results to rows whose error is null")
            named[f"{label}, {resample}" if several else label] = model
    if not (named := named | models):
        raise SpecError("there is no model; give some by name, as in line=model, or pass the result of fit_with")
    return named


def _spread(data: DataLike, models: dict[str, Any], add: Callable[[pl.DataFrame, Any], pl.Series]) -> pl.DataFrame:
    frame = as_frame(data, empty=True)
    if taken := [name for name in models if name in frame.columns]:
        raise SpecError(f"the model name {taken[0]!r} is already a column of data; rename the model")
    return frame.with_columns(add(frame, model).alias(name) for name, model in models.items())


def _gather(data: DataLike, models: dict[str, Any], key: str, add: Callable[..., pl.DataFrame]) -> pl.DataFrame:
    frame = as_frame(data, empty=True)
    if key in frame.columns:
        raise SpecError(f"data already has a column {key!r}; choose another name with key=")
    parts = [add(frame, model).select(pl.lit(name).alias(key), pl.all()) for name, model in models.items()]
    return pl.concat(parts, how="vertical_relaxed")


def spread_predictions(data: DataLike, /, *fits: Any, type: str = "response", **models: Any) -> pl.DataFrame:
    """Add a column of predictions for each model, given by name or as the result of `fit_with`.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.spread_predictions(data, flat=tc.lm("y ~ 1", data), line=tc.lm("y ~ x", data)).columns
    ['x', 'y', 'flat', 'line']
    """
    one_of("type", type, ("response", "link", "class"))
    return _spread(data, _named(fits, models), lambda frame, model: add_predictions(frame, model, type=type)["pred"])


def spread_residuals(data: DataLike, /, *fits: Any, **models: Any) -> pl.DataFrame:
    """Add a column of residuals for each model, given by name or as the result of `fit_with`.

    >>> data = {"y": [1, 3]}
    >>> tc.spread_residuals(data, flat=tc.lm("y ~ 1", data))["flat"].round(6).to_list()
    [-1.0, 1.0]
    """
    return _spread(data, _named(fits, models), lambda frame, model: add_residuals(frame, model)["resid"])


def gather_predictions(
    data: DataLike, /, *fits: Any, var: str = "pred", key: str = "model", type: str = "response", **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its predictions in `var`.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.gather_predictions(data, tc.fit_with(data, tc.lm, ["y ~ 1", "y ~ x"]))["model"][-1]
    'lm(y ~ x)'
    """
    return _gather(data, _named(fits, models), key, lambda frame, model: add_predictions(frame, model, var, type=type))


def gather_residuals(
    data: DataLike, /, *fits: Any, var: str = "resid", key: str = "model", **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its residuals in `var`.

    >>> data = {"y": [1, 3]}
    >>> tc.gather_residuals(data, flat=tc.lm("y ~ 1", data)).columns
    ['model', 'y', 'resid']
    """
    return _gather(data, _named(fits, models), key, lambda frame, model: add_residuals(frame, model, var))
