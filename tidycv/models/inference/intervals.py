"""The uncertainty of any model's predictions."""

from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered, SpecError, brief
from tidycv.core.frames import to_floats
from tidycv.core.rows import Rows
from tidycv.models.boundary.model import Model
from tidycv.models.inference.wald import critical_value, df_of, root_of
from tidycv.models.outputs.answers import as_column
from tidycv.models.protocol import (
    HasCoefficients,
    HasCovariance,
    HasDesign,
    HasLinearization,
    HasUncertainty,
    Linearization,
    has,
    offered,
    required,
)


def uncertainty_of(model: Model, data: Rows, **request: Any) -> dict[str, Array]:
    """A model's predictions with what `request` asks for, by the suffix of their column. See `HasUncertainty`."""
    if not has(model, HasUncertainty):
        return _of_linear_predictions(model, data, **request)
    found = dict(model.uncertainty(data.to_polars(), **request))
    wanted = ["", *(["_se"] if request["se"] else []), *(["_lower", "_upper"] if request["interval"] else [])]
    if absent := [key for key in wanted if key not in found]:
        raise NotOffered(f".uncertainty(data) of {brief(model)} gave no {absent[0]!r}, which this call needs")
    return {key: to_floats(as_column(values, len(data), ".uncertainty(data)")) for key, values in found.items()}


def _of_linear_predictions(
    model: Model, data: Rows, *, type: str, se: bool, interval: str | None, level: float, unseen: str
) -> dict[str, Array]:
    """From a design and a covariance, for a model that predicts `x @ coef + offset`."""
    x, vcov, predicted = _linear_parts(model, data, unseen)
    if interval not in (None, "confidence"):
        raise SpecError(f"{brief(model)} has no interval={interval!r}; use interval='confidence', or conformal()")
    error = np.sqrt((x @ vcov * x).sum(axis=1))
    found = {"": predicted, "_se": error} if se else {"": predicted}
    if interval:
        reach = critical_value(level, df_of(model)) * error
        found |= {"_lower": predicted - reach, "_upper": predicted + reach}
    return found


def linearization_of(model: Model, data: Rows, unseen: str) -> Linearization:
    """A model's predictions with their gradient. It raises `NotOffered` if the model has no valid one."""
    if has(model, HasLinearization):
        rows: Any = data if offered(model.linearized, "takes_rows") else data.to_polars()
        return model.linearized(rows, unseen=unseen)
    x, vcov, predicted = _linear_parts(model, data, unseen)
    x, root = np.nan_to_num(x), root_of(vcov)
    return Linearization(predicted, lambda weights: weights @ x @ root)


def _linear_parts(model: Model, data: Rows, unseen: str) -> tuple[Array, Array, Array]:
    """The estimated columns x (rows, columns), their covariance, and predictions that must be `x @ coef + offset`."""
    verb = "a standard error or an interval"
    if model.classes:
        raise NotOffered(f"{verb} needs an lm or glm fit, or a classifier with .uncertainty, not {brief(model)}")
    vcov = required(model, HasCovariance, verb).vcov
    design = required(model, HasDesign, verb).design
    coef = list(required(model, HasCoefficients, verb).coef.values())
    x, offset = design.transform(data, unseen=unseen)
    x = x[:, [value is not None for value in coef]]
    predicted = model.prediction(data, unseen).values
    if not np.allclose(x @ [value for value in coef if value is not None] + offset, predicted, equal_nan=True):
        raise NotOffered(f"{brief(model)} does not predict design @ coef, so intervals need its own .uncertainty(data)")
    return x, vcov, predicted
