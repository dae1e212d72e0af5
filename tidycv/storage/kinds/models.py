"""The stored kinds of the models other than `lm`, `glm` and their relatives, and the fields that all models share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidycv.core.arrays import all_below
from tidycv.core.conforms import Count, Integers, Matrix, Names, Vector
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import Design
from tidycv.linalg.qr import Aliasing
from tidycv.models.estimator.features import Encoder
from tidycv.models.estimator.model import EstimatorModel
from tidycv.models.neighbors.knn import NearestNeighbors
from tidycv.models.neighbors.space import Options, Space
from tidycv.models.outputs.prediction import Classes
from tidycv.models.regression.multinom import MultinomialModel
from tidycv.models.regression.rlm import RobustModel
from tidycv.storage.kind import Kind, instance, require
from tidycv.storage.kinds.formulas import width_of

_ATTRIBUTES = {
    "formula": "blueprint",
    "coefficients": "beta",
    "weights": "weights_name",
    "label": "_label",
    "has_parts": "_has_parts",
    "encoder": "_encoder",
}


def model_kind(
    name: str, cls: type, fields: dict[str, Any], rebuild: Callable[..., Any] = dict, **options: Any
) -> Kind:
    """Declare how a `FormulaModel` is saved and loaded. `fields` gives each attribute that it needs, with its type.

    Loading sets those attributes without calling `__init__`. `_ATTRIBUTES` lists the fields that are stored under
    another name, and `rebuild` turns fields into attributes where they differ by more. See `Kind` for the `options`.
    """

    def build(**own: Any) -> Any:
        blueprint = own["design"].blueprint if "design" in own else own["blueprint"]
        require(blueprint.terms.response, "its model has no response")
        return instance(cls, **rebuild(**own) | {"blueprint": blueprint, "formula": blueprint.formula})

    shared = {} if "design" in fields else {"formula": Blueprint}
    shared |= {"nobs": Count, "classes": Classes | None}  # type: ignore[dict-item]
    return Kind(name, cls, shared | fields, _ATTRIBUTES, build=build, **options)


def is_kept_or_aliased(fit: Any, width: int) -> bool:
    """Whether each of a fit's `width` columns is either among its `kept` ones, or among those of its `aliasing`."""
    if fit.aliasing and not np.array_equal(fit.aliasing.kept, fit.kept):
        return False
    columns = np.sort(np.append(fit.kept, fit.aliasing.aliased)) if fit.aliasing else fit.kept
    return len(columns) == width and np.array_equal(columns, np.arange(width))


def _is_sound_multinom(fit: MultinomialModel) -> bool:
    width, others = width_of(fit.blueprint), len(fit.classes.labels) - 1 if fit.classes else -1
    return (
        is_kept_or_aliased(fit, width)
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


KINDS = [
    model_kind(
        "rlm",
        RobustModel,
        {
            "design": Design,
            "notes": Names,
            "k": float,
            "weights": str | None,
            "coef": dict[str, float],
            "vcov": Matrix,
            "sigma": float,
            "df_test": float,
            "converged": bool,
        },
        check=lambda fit: fit.vcov.shape == (len(fit.coef), width_of(fit.blueprint)) == fit.vcov.shape[::-1],
    ),
    model_kind(
        "multinom",
        MultinomialModel,
        {
            "design": Design,
            "weights": str | None,
            "notes": Names,
            "kept": Integers,
            "aliasing": Aliasing | None,
            "slopes": Matrix,
            "vcov": Matrix,
            "log_lik": float,
            "coef": dict[str, float | None],
            "coef_labels": dict[str, list[str]],
            "total_weight": float | None,
        },
        check=_is_sound_multinom,
    ),
    Kind("knn_options", Options, {"scale": bool, "encode": str, "ties": str, "seed": int}, build=Options.checked),
    model_kind(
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
    model_kind(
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
