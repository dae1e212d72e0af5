"""Rewrite the tree of a format 1 file as format 2.

In format 1 a node is `{"kind": name, field: part, ...}`. In format 2 its fields lie apart, under `"fields"`, and have
the names that their class gives them. All the tables below are keyed by the format 1 name of a kind.
"""

from collections.abc import Callable, Mapping
from typing import Any

from tidycv.core.stored import MEMBER_KINDS

Fields = dict[str, Any]

_RENAMED_KINDS = {"custom_classifier": "foreign", "custom_workflow": "workflow"}

_MODEL = {"formula": "blueprint", "coefficients": "beta", "weights": "weights_name"}
_ESTIMATOR = {"label": "_label", "has_parts": "_has_parts", "encoder": "_encoder", "class_codes": "_code_of"}

# For each kind, the new name of each field that has one, or None for a field that is gone.
_RENAMED_FIELDS: dict[str, Mapping[str, str | None]] = {
    **dict.fromkeys(("lm", "glm", "glm_nb", "glmnet", "rlm", "multinom", "knn"), _MODEL),
    "caret": {"final_model": "inner"},
    "classes": {"type": "kind"},
    "custom_classifier": {"formula": "fitted_formula", "response": "left", "classes": "response_classes"},
    "design": {"formula": "blueprint"},
    "design_columns": {"formula": "blueprint"},
    "estimator": {"formula": "blueprint", **_ESTIMATOR},
    "family": {"link": "link_name"},
    "original_scale": {"model": "inner", "response": "original", "nobs": None},
    "prepared_recipe": {"predictors": "kinds"},
    "split": {"train": "train_idx", "valid": "valid_idx", "test": "test_idx"},
    "stepwise": {"model": "inner"},
    "thresholded": {"model": "inner"},
    "tuned": {"model": "inner"},
    "variable": {"type": "kind"},
    "workflow": {"model": "inner"},
}


def _custom_workflow(fields: Fields) -> Fields:
    """What it knew about the response of a user's model now belongs to that model."""
    inner = {"model": fields.pop("model"), "fitted_formula": fields["formula"], "left": fields.pop("response")}
    return fields | {"inner": node("foreign", inner)}


def _regression(fields: Fields) -> Fields:
    """An absorbed factor was only its position among the variables."""
    if (variable := fields["absorbed"]) is None:
        return fields
    shape = fields["blueprint"]["fields"]["shapes"][variable]
    levels = shape["fields"]["levels"]["fields"]["items"]
    return fields | {"absorbed": node("absorbed", {"variable": variable, "levels": len(levels)})}


# For a kind that has another shape, its new fields from its renamed ones. `node` makes a new part.
_RESHAPED: dict[str, Callable[[Fields], Fields]] = {
    **dict.fromkeys(("lm", "glm", "glm_nb"), _regression),
    "custom_classifier": lambda fields: {"is_taught": True, "gives_classes": False} | fields,
    "custom_workflow": _custom_workflow,
    "datetime": lambda fields: {"offset": None} | fields,
    "estimator": lambda fields: fields | {"_code_of": fields["_code_of"] or node("dict", {"keys": [], "values": []})},
    "time": lambda fields: {"offset": None} | fields,
    "formula": lambda fields: {"specials": []} | fields,
    "resamples": lambda fields: {"schemes": []} | fields,
}


def node(kind: str, fields: Fields) -> dict[str, Any]:
    """A node of format 2."""
    return {"kind": kind, "fields": fields}


def from_format_1(tree: Any) -> Any:
    """Parts are rewritten first, so a function in `_RESHAPED` meets only nodes of format 2."""
    if isinstance(tree, list):
        return [from_format_1(item) for item in tree]
    if not isinstance(tree, dict) or tree["kind"] in MEMBER_KINDS:
        return tree
    kind: str = tree.pop("kind")
    renamed = _RENAMED_FIELDS.get(kind, {})
    fields = {new: from_format_1(part) for old, part in tree.items() if (new := renamed.get(old, old))}
    if kind in _RESHAPED:
        fields = _RESHAPED[kind](fields)
    return node(_RENAMED_KINDS.get(kind, kind), fields)
