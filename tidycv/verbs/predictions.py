"""Add one model's predictions and residuals to data."""

from typing import Any

import polars as pl

from tidycv.core.checks import KindError, one_of, proportion
from tidycv.core.frames import DataLike, as_frame, floats
from tidycv.core.rows import Rows
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.boundary.model import Model, checked_type, checked_unseen
from tidycv.models.inference.intervals import uncertainty_of
from tidycv.models.protocol import HasResiduals, required


@hints_at_r_arguments
def add_predictions(
    data: DataLike,
    model: Any,
    var: str = "pred",
    *,
    type: str | None = None,
    se: bool = False,
    interval: str | None = None,
    level: float = 0.95,
    unseen: str = "error",
) -> pl.DataFrame:
    """Add a model's predictions as the column `var`, as modelr's `add_predictions`, but on the response scale.

    For `lm` and `glm`, `se=True` adds `pred_se`, and `interval="confidence"` or `"prediction"` adds `pred_lower`
    and `pred_upper`; a GLM's interval is built on the link scale. The prediction interval of a weighted fit
    reads the weights of the new rows from `data`.

    For two classes, `type="response"` adds the probability of the second, and `type="class"` the class. Without
    `type`, a GLM gives the former and other classifiers the latter. `type="prob"` adds `pred_<class>` for each class.

    >>> model = tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]})
    >>> tc.add_predictions({"x": [4]}, model, interval="confidence").columns
    ['x', 'pred', 'pred_lower', 'pred_upper']
    """
    frame, fit = as_frame(data, empty=True), _one_model(model, "predictions")
    checked_unseen(unseen)
    if se or interval is not None:
        scale = one_of("type", type or "response", ("response", "link"))
        level = proportion("level", level)
        found = uncertainty_of(fit, Rows(frame), se=se, interval=interval, level=level, type=scale, unseen=unseen)
        return frame.with_columns(floats(var + suffix, values) for suffix, values in found.items())
    predicted = fit.predict_as(Rows(frame), checked_type(type), unseen)
    if isinstance(predicted, pl.DataFrame):
        return frame.with_columns(column.alias(f"{var}_{column.name}") for column in predicted)
    return frame.with_columns(predicted.alias(var))


def add_residuals(
    data: DataLike, model: Any, var: str = "resid", *, type: str = "response", unseen: str = "error"
) -> pl.DataFrame:
    """Add truth minus prediction as the column `var`, as modelr's `add_residuals`, but on the response scale.

    For `lm` and `glm`, `type` may also be `"deviance"` or `"pearson"`. Those read any weights from `data`.

    >>> data = {"y": [1, 2, 6]}
    >>> tc.add_residuals(data, tc.lm("y ~ 1", data))["resid"].round(6).to_list()
    [-2.0, -1.0, 3.0]
    """
    frame, fit = as_frame(data, empty=True), _one_model(model, "residuals")
    checked_unseen(unseen)
    if one_of("type", type, ("response", "deviance", "pearson")) == "response":
        return frame.with_columns(floats(var, fit.scored(Rows(frame), unseen).residuals()))
    residuals = required(fit, HasResiduals, f"type={type!r}").residuals
    return frame.with_columns(floats(var, residuals(frame, type=type, unseen=unseen)))


def _one_model(model: Any, what: str) -> Model:
    if isinstance(model, pl.DataFrame) and "model" in model.columns and "candidate" in model.columns:
        raise KindError(
            f"add_{what} takes one model, not a results frame; use gather_{what}(data, results), "
            "or pick one, as in results['model'][0]"
        )
    return adapt(model)
