"""The models that hold another model."""

from typing import Any, Literal

from tidycv.core.conforms import Count
from tidycv.fitting.candidate import Candidate
from tidycv.models.adapters.original_scale import OriginalScaleModel, Smearing
from tidycv.models.adapters.threshold import ThresholdedModel, _UsersClassifier
from tidycv.models.adapters.workflow_model import CustomWorkflowModel, OwnWorkflowModel
from tidycv.models.left_side import LeftSide
from tidycv.models.prediction import Classes
from tidycv.models.selecting.stepwise import Step, StepwiseModel
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.selection.tuned import TunedModel
from tidycv.storage.kind import AnyModel, Kind

_WORKFLOW = {"formula": str, "recipe": PreparedRecipe, "model": AnyModel, "predictors": list[str]}


def _build_custom_workflow(left: LeftSide | None, **own: Any) -> CustomWorkflowModel:
    model = CustomWorkflowModel(**own)
    model.left = left
    return model


KINDS = [
    Kind("workflow", OwnWorkflowModel, _WORKFLOW, build=OwnWorkflowModel),
    Kind(
        "custom_workflow",
        CustomWorkflowModel,
        _WORKFLOW | {"response": LeftSide | None},
        attributes={"response": "left"},
        build=_build_custom_workflow,
    ),
    Kind(
        "smearing",
        Smearing,
        {"function": Literal["log", "log1p", "log2", "log10", "sqrt"], "moments": tuple[float, ...], "nobs": Count},
        check=lambda own: len(own.moments) == (2 if own.function == "sqrt" else 1),
    ),
    Kind(
        "original_scale",
        OriginalScaleModel,
        {
            "formula": str,
            "model": AnyModel,
            "response": LeftSide,
            "response_label": str,
            "smearing": Smearing,
            "nobs": Count,
        },
        attributes={"response": "_original"},
    ),
    Kind(
        "thresholded",
        ThresholdedModel,
        {"model": AnyModel, "threshold": float},
        build=ThresholdedModel,
        check=lambda own: 0 <= own.threshold <= 1,
    ),
    Kind(
        "custom_classifier",
        _UsersClassifier,
        {"formula": str, "model": AnyModel, "response": LeftSide | None, "classes": Classes},
        attributes={"response": "_left"},
    ),
    Kind(
        "stepwise",
        StepwiseModel,
        {"model": AnyModel, "formula": str, "steps": tuple[Step, ...]},
        build=StepwiseModel,
    ),
    Kind("stepwise_step", Step, {"step": str, "df_residual": float, "deviance": float, "aic": float}, build=Step),
    Kind("tuned", TunedModel, {"best": Candidate, "model": AnyModel}),
]
