"""Read a pickle from a format 1 file. A user's own model may extend or hold classes of ours that have since moved."""

import io
import pickle
from typing import Any

from tidycv.models.boundary.foreign import ForeignModel, adapt
from tidycv.models.wrappers.base import WrappedModel

# The old start of a path within tidycv.models, and the new one. The first that matches counts.
_MOVED = {
    "adapters.estimator.": "estimator.",
    "adapters.workflow_model.OwnWorkflowModel": "wrappers.workflow_model.WorkflowModel",
    "adapters.workflow_model.CustomWorkflowModel": "wrappers.workflow_model.WorkflowModel",
    "adapters.": "wrappers.",
    "base.": "boundary.model.",
    "left_side.": "outputs.left_side.",
    "prediction.": "outputs.prediction.",
    "selecting.stepwise.Step.": "variable_selection.stepwise.Move.",
    "selecting.": "variable_selection.",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}."
        for old, new in _MOVED.items():
            if path.startswith(f"tidycv.models.{old}"):
                module, name, _ = path.replace(old, new, 1).rsplit(".", 2)
                break
        return super().find_class(module, name)


def loads_format_1(content: bytes) -> Any:
    unpickler = _Unpickler(io.BytesIO(content))
    thing = unpickler.load()
    for part in unpickler.memo.copy().values():  # it has every object that was made
        if isinstance(part, WrappedModel):
            _rename_attributes(vars(part))
    return thing


def _rename_attributes(wrapper: dict[str, Any]) -> None:
    model = wrapper.pop("final_model" if "final_model" in wrapper else "model")
    if left := wrapper.pop("left", None):  # a workflow knew the response of a user's model
        model = ForeignModel(model, fitted_formula=wrapper["formula"], left=left)
    wrapper["inner"] = adapt(model)
    if "_original" in wrapper:
        wrapper["original"] = wrapper.pop("_original")
