"""Fitters: what it takes to fit a model again."""

from types import FunctionType

from tidycv.models.neighbors.knn import knn
from tidycv.models.protocol import Fitter
from tidycv.models.regression.glm import glm
from tidycv.models.regression.glm_nb import glm_nb
from tidycv.models.regression.lm import lm
from tidycv.models.regression.multinom import multinom
from tidycv.models.regression.rlm import rlm
from tidycv.models.variable_selection.glmnet import glmnet
from tidycv.models.variable_selection.subsets import regsubsets
from tidycv.storage.kind import Kind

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
]
