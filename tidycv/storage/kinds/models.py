"""The models that are fitted on a formula's design."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from tidycv.core.notices import importing
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import Design
from tidycv.formula.syntax.terms import MAX_COLUMNS
from tidycv.linalg.qr import QRFactor
from tidycv.models.adapters.estimator.features import Encoder
from tidycv.models.adapters.estimator.model import EstimatorModel
from tidycv.models.neighbors.knn import NearestNeighbors
from tidycv.models.neighbors.space import Options, Space
from tidycv.models.prediction import Classes
from tidycv.models.regression.absorbed import Absorbed
from tidycv.models.regression.families import Family, negative_binomial, resolve_family
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.glm_nb import NegativeBinomialModel
from tidycv.models.regression.lm import LinearModel
from tidycv.models.regression.multinom import MultinomialModel
from tidycv.models.regression.rlm import RobustModel
from tidycv.models.selecting.glmnet import PenalizedModel
from tidycv.storage.kind import Count, Integers, Kind, Matrix, Names, Vector, all_below, instance, require
from tidycv.storage.kinds.formulas import width_of

_ATTRIBUTES = {
    "formula": "blueprint",
    "coefficients": "beta",
    "weights": "weights_name",
    "label": "_label",
    "has_parts": "_has_parts",
    "encoder": "_encoder",
}


def _model(name: str, cls: type, fields: dict[str, Any], rebuild: Callable[..., Any] = dict, **options: Any) -> Kind:
    """A `FormulaModel`. `rebuild` turns its stored fields into attributes, where those differ."""

    def build(**own: Any) -> Any:
        blueprint = own["design"].blueprint if "design" in own else own["blueprint"]
        require(blueprint.terms.response, "its model has no response")
        return instance(cls, **rebuild(**own) | {"blueprint": blueprint, "formula": blueprint.formula})

    shared = {} if "design" in fields else {"formula": Blueprint}
    shared |= {"nobs": Count, "classes": Classes | None}  # type: ignore[dict-item]
    return Kind(name, cls, shared | fields, _ATTRIBUTES, build=build, **options)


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
    blueprint, qr, width = fit.blueprint, fit.aliasing, width_of(fit.blueprint)
    if fit.positions is not None:
        if width > MAX_COLUMNS or not all_below(fit.positions, width):
            return False
        width = len(fit.positions)
    if fit.absorbed and not {(), ((fit.absorbed.variable, False),)} <= set(blueprint.codings):
        return False
    columns = np.sort(np.append(fit.kept, qr.aliased)) if qr else fit.kept
    return (
        len(columns) == width
        and np.array_equal(columns, np.arange(width))
        and (qr is None or np.array_equal(qr.kept, fit.kept))
        and fit.root.shape[1] <= fit.root.shape[0] == len(fit.beta) == len(fit.kept)
        and _has_two_classes_or_none(fit)
        and "deviance" in fit.statistics
    )


def _has_two_classes_or_none(model: Any) -> bool:
    return model.classes is None or len(model.classes.labels) == 2


def _is_sound_aliasing(qr: QRFactor) -> bool:
    kept, aliased = len(qr.kept), len(qr.aliased)
    return (qr.r.shape, qr.aliases.shape, qr.alias_norms.shape) == ((kept, kept), (kept, aliased), (aliased,))


def _is_sound_multinom(fit: MultinomialModel) -> bool:
    width, others = width_of(fit.blueprint), len(fit.classes.labels) - 1 if fit.classes else -1
    return (
        all_below(fit.kept, width)
        and fit.slopes.shape == (len(fit.kept), others)
        and fit.vcov.shape == (fit.slopes.size,) * 2
        and {len(fit.coef), *map(len, fit.coef_labels.values())} == {width * others}
    )


def _is_sound_knn(fit: NearestNeighbors) -> bool:
    # `Space` makes arrays as long as the design is wide, so that is bounded first.
    numeric = fit.blueprint.with_numbers(fit.blueprint.factors if fit.options.encode == "integer" else ())
    columns, points = fit.distinct.shape
    return (
        width_of(numeric) <= columns + 1
        and len(Space(fit.blueprint, fit.options).is_scaled) == columns
        and 1
        <= fit.k
        <= fit.nobs
        == len(fit.y)
        == len(fit.point_of_row)
        == len(fit.y if fit.rows is None else fit.rows)
        and all_below(fit.point_of_row, points)
        and bool(np.isfinite(fit.distinct).all())
        and (fit.y.dtype.kind == "f" if fit.classes is None else all_below(fit.y, len(fit.classes.labels)))
    )


_REGRESSION = {
    "family": Family,
    "coefficients": Vector,
    "kept": Integers,
    "positions": Integers | None,
    "aliasing": QRFactor | None,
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
        "classes",
        Classes,
        {"labels": Names, "type": Literal["logical", "number", "text"]},
        attributes={"type": "kind"},
        check=lambda own: (
            len(set(own.labels)) == len(own.labels) == (max(len(own.labels), 1) if own.kind == "text" else 2)
        ),
    ),
    Kind(
        "family",
        Family,
        {"name": str, "link": str, "theta": float | None, "custom": Any},
        attributes={"link": "link_name"},
        take=_take_family,
        build=_build_family,
    ),
    Kind(
        "aliasing",
        QRFactor,
        {"r": Matrix, "kept": Integers, "aliased": Integers, "aliases": Matrix, "alias_norms": Vector},
        build=lambda **own: QRFactor(products=np.empty((0, 0)), effects=np.empty(0), **own),  # only fitting needs these
        check=_is_sound_aliasing,
    ),
    *(
        _model(name, cls, _REGRESSION, _rebuild_regression, take=_take_regression, check=_is_sound_regression)
        for name, cls in {"lm": LinearModel, "glm": GeneralizedLinearModel, "glm_nb": NegativeBinomialModel}.items()
    ),
    _model(
        "rlm",
        RobustModel,
        {
            "design": Design,
            "coef": dict[str, float],
            "vcov": Matrix,
            "sigma": float,
            "df_test": float,
            "converged": bool,
        },
        check=lambda fit: fit.vcov.shape == (len(fit.coef), width_of(fit.blueprint)) == fit.vcov.shape[::-1],
    ),
    _model(
        "multinom",
        MultinomialModel,
        {
            "design": Design,
            "kept": Integers,
            "slopes": Matrix,
            "vcov": Matrix,
            "log_lik": float,
            "coef": dict[str, float | None],
            "coef_labels": dict[str, list[str]],
        },
        check=_is_sound_multinom,
    ),
    _model(
        "glmnet",
        PenalizedModel,
        {"family": Family, "coefficients": Vector, "penalty": float, "mixture": float},
        check=lambda fit: len(fit.beta) == width_of(fit.blueprint) and _has_two_classes_or_none(fit),
    ),
    Kind("knn_options", Options, {"scale": bool, "encode": str, "ties": str, "seed": int}, build=Options.checked),
    _model(
        "knn",
        NearestNeighbors,
        {
            "k": Count,
            "options": Options,
            "distinct": Matrix,
            "point_of_row": Integers,
            "y": Vector | Integers,
            "rows": Integers | None,
        },
        check=_is_sound_knn,
    ),
    Kind("estimator_input", Encoder, {"native": bool, "names": Names | None}),
    _model(
        "estimator",
        EstimatorModel,
        {
            "estimator": Any,
            "exposure": str | None,
            "label": str,
            "has_parts": bool,
            "encoder": Encoder,
            "class_codes": dict[Any, Count] | None,
        },
        lambda class_codes, **own: own | ({} if class_codes is None else {"_code_of": class_codes}),
        take=lambda fit: {"class_codes": getattr(fit, "_code_of", None)},
        check=lambda fit: hasattr(fit.estimator, "fit"),
    ),
]
