"""Fitters: what it takes to fit a model again."""

from types import FunctionType
from typing import Any

from tidycv.metrics.metric import Metric
from tidycv.models.adapters.estimator.fitter import _EstimatorFitter
from tidycv.models.adapters.original_scale import OriginalScale
from tidycv.models.adapters.threshold import Thresholded
from tidycv.models.adapters.workflow import Workflow
from tidycv.models.neighbors.knn import knn
from tidycv.models.protocol import Fitter
from tidycv.models.regression.glm import glm
from tidycv.models.regression.glm_nb import glm_nb
from tidycv.models.regression.lm import lm
from tidycv.models.regression.multinom import multinom
from tidycv.models.regression.rlm import rlm
from tidycv.models.selecting.glmnet import glmnet
from tidycv.models.selecting.stepwise import Stepwise
from tidycv.models.selecting.subsets import regsubsets
from tidycv.recipes.recipe import Recipe
from tidycv.selection.tuned import Tuned
from tidycv.storage.kind import AnyFitter, Kind

_BUILT_IN: dict[str, Fitter] = {
    "lm": lm,
    "glm": glm,
    "glm_nb": glm_nb,
    "rlm": rlm,
    "multinom": multinom,
    "glmnet": glmnet,
    "regsubsets": regsubsets,
    "knn": knn,
}


KINDS = [
    Kind(
        "fitter",
        FunctionType,
        {"name": str},
        take=lambda function: next(({"name": name} for name, own in _BUILT_IN.items() if own is function), None),
        build=lambda name: _BUILT_IN[name],
    ),
    Kind("workflow_fitter", Workflow, {"recipe": Recipe, "fitter": AnyFitter}),
    Kind("original_scale_fitter", OriginalScale, {"fitter": AnyFitter}),
    Kind("thresholded_fitter", Thresholded, {"fitter": AnyFitter, "threshold": float}),
    Kind(
        "stepwise_fitter",
        Stepwise,
        {"fitter": AnyFitter, "scope": str | dict[str, str] | None, "direction": str | None, "k": float},
    ),
    Kind("tuned_fitter", Tuned, {"fitter": AnyFitter, "grid": Any, "resampler": AnyFitter, "metric": Metric}),
    Kind("estimator_fitter", _EstimatorFitter, {"template": Any, "native": bool}),
]
