"""The uncertainty of a regression's predictions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief, one_of
from tidycv.core.rows import Rows
from tidycv.models.any_model import prediction_of

if TYPE_CHECKING:
    from tidycv.models.regression.coefficients import Coefficients
from tidycv.models.inference.wald import critical_value, own_errors


def has_intervals(model: Any) -> bool:
    """Whether a model can put standard errors on its predictions."""
    if own_errors(model) is None:
        return False
    return hasattr(model, "uncertainty") or (hasattr(model, "design") and not getattr(model, "classes", None))


def uncertainty_of(model: Any, data: Rows, **request: Any) -> dict[str, Array]:
    """Any model's predictions with what `request` asks for, by the suffix of their column."""
    if hasattr(model, "uncertainty"):
        return dict(model.uncertainty(data if hasattr(model, "prediction") else data.to_polars(), **request))
    if not has_intervals(model):
        raise KindError(
            f"standard errors and intervals need an lm or glm fit, or .vcov and .design, unlike {brief(model)}"
        )
    if request["interval"] not in (None, "confidence"):
        raise SpecError(f"{brief(model)} has no interval={request['interval']!r}; use interval='confidence'")
    x, offset = model.design.transform(data, unseen=request["unseen"])
    x = x[:, [value is not None for value in model.coef.values()]]
    linear = x @ [value for value in model.coef.values() if value is not None] + offset
    if not np.allclose(linear, prediction_of(model, data, request["unseen"]).values, equal_nan=True):
        raise KindError(f"{brief(model)} does not predict design @ coef, so intervals need its own .uncertainty(data)")
    error = np.sqrt((x @ model.vcov * x).sum(axis=1))
    reach = critical_value(request["level"], getattr(model, "df_test", np.inf)) * error
    bounds = {"_lower": linear - reach, "_upper": linear + reach} if request["interval"] else {}
    return {"": linear} | ({"_se": error} if request["se"] else {}) | bounds


def with_uncertainty(
    fit: "Coefficients", data: Rows, *, type: str, se: bool, interval: str | None, level: float, unseen: str
) -> dict[str, Array]:
    """Predictions, and the standard errors and bounds asked for, by the suffix of their column."""
    eta, error = fit.linear(data, unseen, se=True)
    to_scale = np.positive if type == "link" else fit.family.mean
    found = {"": to_scale(eta)}
    with np.errstate(all="ignore"):
        if se:
            found["_se"] = error if type == "link" else error * np.abs(fit.family.link.slope(eta))
        if interval is None:
            return found
        if one_of("interval", interval, ("confidence", "prediction")) == "prediction":
            if not fit.family.is_linear:
                raise SpecError(f"family {fit.family.name} has no prediction interval; use interval='confidence'")
            error = np.sqrt(error**2 + fit.dispersion / fit.weights_on(data))
        reach = critical_value(level, fit.df_test) * error
        ends = np.array([eta - reach, eta + reach])
        if type != "link" and fit.family.link_name in ("inverse", "1/mu^2", "sqrt"):
            ends = np.where(eta < 0, ends, np.maximum(ends, 0))  # these links end at 0
        lower, upper = np.sort(to_scale(ends), axis=0)
    return found | {"_lower": lower, "_upper": upper}
