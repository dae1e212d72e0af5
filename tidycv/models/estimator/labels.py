"""What a classifier is given as y.

scikit-learn and LightGBM sort the classes by code point, and the last of two is their positive class: the one that a
threshold, a monotone constraint and `scale_pos_weight` are about. Ours is the second level.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, brief, listing
from tidycv.core.estimators.introspection import comes_from, is_frozen, parts_of
from tidycv.core.estimators.settings import change_settings, values_of
from tidycv.core.levels import Factor
from tidycv.core.text import label_of
from tidycv.core.variables import Variable
from tidycv.formula.values import factor_of
from tidycv.models.outputs.prediction import Classes


def labels_for(unfitted: Any, response: Variable, rows: Array, classes: Classes) -> Array:
    """The classes of some rows, as users wrote them or as 0, 1, 2... Numbers then replace names in `unfitted` too."""
    codes = classes.codes(response)[rows]
    written = np.array(classes.labels, dtype=object)[codes] if isinstance(response, Factor) else response.values[rows]
    used, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
    if not _needs_numbers(unfitted, written[first].tolist()):
        return written
    if classes.kind == "text":
        numbering = _Numbering([classes.labels[code] for code in used], factor_of(response).levels)
        number = numbering.number
        change_settings(unfitted, class_weight=numbering.weights, scoring=numbering.scoring)
        change_settings(unfitted, pos_label=number, constant=number, outlier_label=number)
    return numbers


def _needs_numbers(unfitted: Any, written: list[Any]) -> bool:
    """Whether the classes as `written`, in the order of the levels, would be refused or misread."""
    parts = list(parts_of(unfitted))
    if any(comes_from(part, "xgboost") for part in parts):
        return True
    if len(written) != 2 or written == [0, 1] or any(is_frozen(part) and hasattr(part, "classes_") for part in parts):
        return False
    # A scorer such as "f1" is about the class 1. Ensembles and histogram boosting look class weights up by number.
    counts_on_numbers = any(isinstance(value, str) for value in values_of(unfitted, "scoring")) or any(
        isinstance(value, dict) for value in values_of(unfitted, "class_weight")
    )
    return counts_on_numbers or written != sorted(written)


@dataclass(frozen=True)
class _Numbering:
    """Rewrites settings that name classes. `used` are the classes of the training rows, among all the `levels`."""

    used: Sequence[str]
    levels: Sequence[str]

    def number(self, value: Any) -> Any:
        """The number of the class that `value` names, or else `value`."""
        label = _as_label(value)
        return self.used.index(label) if label in self.used else value

    def weights(self, class_weight: Any) -> Any:
        if not isinstance(class_weight, dict):
            return class_weight
        named = {key: weight for key, weight in class_weight.items() if _as_label(key) in self.used}
        if not named and set(class_weight) <= set(range(len(self.used))):  # it is by number already
            return class_weight
        strangers = [key for key in class_weight if _as_label(key) not in self.levels]
        if strangers and len(named) < len(self.used):
            raise InputError(f"class_weight names {brief(strangers[0])}, but the classes are {listing(self.used)}")
        return {self.number(key): weight for key, weight in named.items()}

    def scoring(self, scoring: Any) -> Any:
        """A scorer keeps the options of `make_scorer` as `_kwargs`, and has no public way to change them."""
        if isinstance(scoring, dict):
            return {name: self.scoring(scorer) for name, scorer in scoring.items()}
        if not hasattr(scoring, "_kwargs"):
            return scoring
        options = dict(scoring._kwargs)
        if "pos_label" in options:
            options["pos_label"] = self.number(options["pos_label"])
        if options.get("labels") is not None:
            options["labels"] = [self.number(label) for label in options["labels"]]
        scorer = copy.copy(scoring)
        scorer._kwargs = options
        return scorer


def _as_label(value: Any) -> str | None:
    if value is None:
        return None
    return label_of(value.item() if isinstance(value, np.generic) else value)
