"""Refuse an estimator that cannot be a model of the response, or that cannot be fitted from a formula."""

from typing import Any

import numpy as np

from tidycv.core.checks import SpecError
from tidycv.core.estimators.introspection import comes_from
from tidycv.core.estimators.settings import own_parts, values_of
from tidycv.core.running.notices import importing

_LIGHTGBM_EARLY_STOPPING = ("early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change")


def require_suitable(unfitted: Any, label: str) -> None:
    """Refuse what the tags and the settings show to be wrong before any fit."""
    with importing():
        from sklearn.utils import get_tags

    tags = get_tags(unfitted)
    is_transformer = tags.transformer_tags is not None and not hasattr(unfitted, "predict")
    if tags.estimator_type not in ("classifier", "regressor") and (tags.estimator_type or is_transformer):
        raise SpecError(
            f"{label} does not predict a response; use a regressor or a classifier, if need be after it in a Pipeline"
        )
    if any(np.size(levels) > 1 for levels in values_of(unfitted, "quantile_alpha")):
        raise SpecError(
            "a model gives one prediction per row, but quantile_alpha has several values; "
            "fit each in turn, with grid={'quantile_alpha': [...]}"
        )
    for part in own_parts(unfitted):
        if comes_from(part, "xgboost", "lightgbm") and _stops_early(part):
            raise SpecError(
                f"early stopping needs an eval_set, which {label} is not given; leave it out, and "
                "choose the rounds with grid={'n_estimators': [...]}, which costs one fit per resample"
            )


def _stops_early(booster: Any) -> bool:
    """Whether it is set to. XGBoost ignores LightGBM's other names, and LightGBM ignores a number below 1."""
    names = _LIGHTGBM_EARLY_STOPPING if comes_from(booster, "lightgbm") else ["early_stopping_rounds"]
    params = booster.get_params()
    return any((params.get(name) or 0) > 0 for name in names)
