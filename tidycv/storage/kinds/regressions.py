"""The models that have a family and a link."""

from typing import Any

import numpy as np

from tidycv.core.arrays import all_below
from tidycv.core.conforms import Count, Integers, Matrix, Names, Vector
from tidycv.core.running.notices import importing
from tidycv.formula.syntax.terms import MAX_COLUMNS
from tidycv.linalg.qr import Aliasing
from tidycv.models.regression.families import Family, negative_binomial, resolve_family
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.glm_nb import NegativeBinomialModel
from tidycv.models.regression.lm import LinearModel
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.variable_selection.glmnet import PenalizedModel
from tidycv.storage.kind import Kind, require
from tidycv.storage.kinds.formulas import width_of
from tidycv.storage.kinds.models import is_kept_or_aliased, model_kind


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


def _take_regression(fit: Regression) -> dict[str, Any]:
    lean = vars(fit.without_rows())
    if not isinstance(lean["root"], np.ndarray):
        sparse = lean["root"].tocoo()
        lean["root"] = sparse.data, sparse.row, sparse.col
    return lean | {"absorbed": fit.absorbed and fit.absorbed.variable}


def _rebuild_regression(root: Any, absorbed: int | None, **own: Any) -> dict[str, Any]:
    if isinstance(root, tuple):
        with importing():
            from scipy.sparse import coo_array

        root = coo_array((root[0], root[1:]), shape=(len(own["beta"]),) * 2).tocsr()  # this checks the positions
    factor = None if absorbed is None else Absorbed(absorbed, len(own["blueprint"].shapes[absorbed].levels))
    return own | {"root": root, "absorbed": factor, "_problem": None}


def _is_sound_regression(fit: Regression) -> bool:
    blueprint, width = fit.blueprint, width_of(fit.blueprint)
    if fit.positions is not None:
        if width > MAX_COLUMNS or not all_below(fit.positions, width):
            return False
        width = len(fit.positions)
    if fit.absorbed and not {(), ((fit.absorbed.variable, False),)} <= set(blueprint.codings):
        return False
    return (
        is_kept_or_aliased(fit, width)
        and fit.root.shape[1] <= fit.root.shape[0] == len(fit.beta) == len(fit.kept)
        and _has_two_classes_or_none(fit)
        and "deviance" in fit.statistics
    )


def _has_two_classes_or_none(model: Any) -> bool:
    return model.classes is None or len(model.classes.labels) == 2


_REGRESSION = {
    "family": Family,
    "coefficients": Vector,
    "kept": Integers,
    "positions": Integers | None,
    "aliasing": Aliasing | None,
    "absorbed": Count | None,
    "root": Matrix | tuple[Vector, Integers, Integers],  # if it is sparse: its values, their rows and their columns
    "dispersion": float,
    "statistics": dict[str, float | None],
    "weights": str | None,
    **dict.fromkeys(("n_complete", "n_given", "iterations"), Count),
    **dict.fromkeys(("converged", "separated"), bool),
    "notes": Names,
}

KINDS = [
    Kind(
        "family",
        Family,
        {"name": str, "link": str, "theta": float | None, "custom": Any},
        attributes={"link": "link_name"},
        take=_take_family,
        build=_build_family,
    ),
    *(
        model_kind(name, cls, _REGRESSION, _rebuild_regression, take=_take_regression, check=_is_sound_regression)
        for name, cls in {"lm": LinearModel, "glm": GeneralizedLinearModel, "glm_nb": NegativeBinomialModel}.items()
    ),
    model_kind(
        "glmnet",
        PenalizedModel,
        {"family": Family, "coefficients": Vector, "penalty": float, "mixture": float},
        check=lambda fit: len(fit.beta) == width_of(fit.blueprint) and _has_two_classes_or_none(fit),
    ),
]
