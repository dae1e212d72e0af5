"""The parts of models that are not stored as their own fields: a family, and a built-in fitter."""

from types import FunctionType
from typing import Any

import numpy as np

from tidycv.core.stored import FITTERS
from tidycv.models.regression.families import Family, negative_binomial, resolve_family
from tidycv.storage.kind import Kind, require


def _take_family(family: Family) -> dict[str, Any]:
    """A negative binomial is data, although statsmodels supplies its formulas."""
    if (family.name, family.link_name) == ("NegativeBinomial", "log"):
        theta = 1 / family.custom.alpha
        if type(family.custom) is type(negative_binomial(theta).custom):
            return {"theta": theta, "custom": None}
    return {"theta": None}


def _build_family(name: str, link_name: str, theta: float | None, custom: Any) -> Family:
    if theta is not None:
        require(0 < theta < np.inf, "its theta is not positive")
        return negative_binomial(theta)
    require(custom is None or hasattr(custom, "resid_dev"), "its family is not known")
    return resolve_family(name, link_name) if custom is None else Family(name, link_name, custom)


def _take_fitter(function: Any) -> dict[str, Any] | None:
    name = function.__name__
    return {"name": name} if FITTERS.get(name) is function else None


_FAMILY = {"name": str, "link_name": str, "theta": float | None, "custom": Any}

KINDS = [
    Kind("family", Family, _FAMILY, take=_take_family, build=_build_family),
    Kind("fitter", FunctionType, {"name": str}, take=_take_fitter, build=lambda name: FITTERS[name]),
]
