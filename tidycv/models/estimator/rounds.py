"""What a boosted model would predict had it been fitted with fewer rounds.

A round depends only on the rounds before it, so the first r rounds of a long fit are the fit with r rounds. That
holds under subsampling too, given one seed. It fails for DART, whose later rounds rescale the earlier trees.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from tidycv.models.estimator.model import Output, output_of

# For each library, the parameter that counts the rounds of each booster. A subclass may differ, and is refitted.
_ROUNDS = {
    "sklearn": {"HistGradientBoosting": "max_iter", "GradientBoosting": "n_estimators", "AdaBoost": "n_estimators"},
    "lightgbm": {"LGBM": "n_estimators"},
    "xgboost": {"XGB": "n_estimators"},
}
# These overrule `n_estimators`, or let the course of a fit depend on its length.
_SPOILERS = {
    "sklearn": [],
    "lightgbm": [
        *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds", "nrounds"),
        *("num_boost_round", "max_iter"),
    ],
    "xgboost": ["callbacks", "rate_drop", "one_drop"],
}
_METHOD_NAMES, _ADDITIVE_METHODS = ("boosting_type", "boosting", "boost", "booster"), (None, "gbdt", "goss", "gbtree")


def _library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _steps(estimator: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Each step with the prefix of its parameters, looking into a Pipeline that is the last step of another."""
    if _library(estimator) != "sklearn" or not hasattr(estimator, "steps"):
        return [(prefix, estimator)]
    *before, last = [(f"{prefix}{name}__", step) for name, step in estimator.steps]
    return [*before, *_steps(last[1], last[0])]


def rounds_parameter(estimator: Any) -> str | None:
    """The parameter that counts the rounds of a booster or of a Pipeline that ends in one.

    None if it is no booster, or if its settings keep a long fit from standing in for a short one.
    """
    prefix, booster = _steps(estimator)[-1]
    family = type(booster).__name__.removesuffix("Regressor").removesuffix("Classifier")
    if (name := _ROUNDS.get(_library(booster), {}).get(family)) is None:
        return None
    params = booster.get_params(deep=False)
    is_additive = all(params.get(key) in _ADDITIVE_METHODS for key in _METHOD_NAMES)
    return prefix + name if is_additive and not any(map(params.get, _SPOILERS[_library(booster)])) else None


def has_skipped_rounds(fitted: Any) -> bool:
    """Whether the trees cannot be matched to rounds. LightGBM keeps no tree for a round that finds no split.

    Without subsampling every later round finds none either, but with it a later round may.
    """
    booster = _steps(fitted)[-1][1]
    return _library(booster) == "lightgbm" and booster.booster_.current_iteration() < booster.n_estimators


def outputs_after(rounds: Sequence[int], fitted: Any, x: Any) -> Iterator[Output]:
    """The output on `x` after each of some ascending, distinct numbers of rounds."""
    *transformers, booster = (step for _, step in _steps(fitted))
    for transformer in transformers:
        x = x if transformer in (None, "passthrough") else transformer.transform(x)
    if _library(booster) == "lightgbm":
        return (output_of(booster, x, num_iteration=count) for count in rounds)
    if _library(booster) == "xgboost":
        return (output_of(booster, x, iteration_range=(0, count)) for count in rounds)
    return _staged_outputs(rounds, booster, x)


def _staged_outputs(rounds: Sequence[int], booster: Any, x: Any) -> Iterator[Output]:
    """scikit-learn's stages. If the fit stopped early, any fit that was allowed more rounds stops there too."""
    probabilities = booster.staged_predict_proba(x) if hasattr(booster, "predict_proba") else repeat(None)
    stages, done = map(Output, booster.staged_predict(x), probabilities), 1
    output = next(stages)
    for count in rounds:
        for _ in range(done, count):
            output = next(stages, output)
        done = count
        yield output
