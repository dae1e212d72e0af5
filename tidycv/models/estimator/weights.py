"""Bring sample weights to the final models of an estimator, and to the scores by which it chooses among them.

Most wrappers hand an argument of `fit` on. The others need scikit-learn's metadata routing, which is used only for
them, because some estimators do not support it.
"""

from typing import Any

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, brief
from tidycv.core.estimators.introspection import is_a, is_estimator, is_frozen, label_of, parts_of
from tidycv.core.estimators.settings import change_settings, own_parts
from tidycv.core.running.notices import importing
from tidycv.core.signatures import signature_of

_NEED_ROUTING = (
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
    *("BaseThresholdClassifier", "SelfTrainingClassifier", "RFECV"),
)
# These use the weights themselves, and know them only as `sample_weight`, which a Pipeline inside them refuses.
_NEED_THE_PLAIN_NAME = ("BaseSearchCV", "CalibratedClassifierCV", "_BaseHeterogeneousEnsemble")


def fit_weighted(estimator: Any, x: Any, y: Array, weights: Array) -> None:
    with importing():
        from sklearn import config_context, get_config

    if get_config()["enable_metadata_routing"]:  # the user has said which parts get the weights
        _require_weights(estimator)
        estimator.fit(x, y, sample_weight=weights)
    elif argument := _weight_argument(estimator):
        estimator.fit(x, y, **{argument: weights})
    else:
        with config_context(enable_metadata_routing=True):
            _request_weights(estimator)
            estimator.fit(x, y, sample_weight=weights)


def _names_weights(method: Any) -> bool:
    return "sample_weight" in signature_of(method).parameters


def _require_weights(estimator: Any) -> None:
    parameters = signature_of(estimator.fit).parameters.values()
    if not any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters):
        raise SpecError(f"{label_of(estimator)} takes no sample weights; leave out weights= and exposure=")


def _is_model(part: Any) -> bool:
    with importing():
        from sklearn.base import is_classifier, is_regressor
    return not is_frozen(part) and (is_classifier(part) or is_regressor(part))


def _weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` that brings the weights everywhere without routing, or None if there is none."""
    _require_weights(estimator)
    if is_frozen(estimator):
        return "sample_weight"
    if is_a(estimator, *_NEED_ROUTING):
        return None
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        argument = _weight_argument(last) if is_estimator(last) else None
        return argument and f"{name}__{argument}"
    if is_a(estimator, *_NEED_THE_PLAIN_NAME):
        params = estimator.get_params(deep=False)
        members = [member for _, member in params.get("estimators", ())]
        inside = filter(is_estimator, [*params.values(), *members])
        return "sample_weight" if all(_weight_argument(each) == "sample_weight" for each in inside) else None
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return _weight_argument(inner) if is_estimator(inner) and not _names_weights(estimator.fit) else "sample_weight"


def _request_weights(estimator: Any) -> None:
    """Make the models and their scorers ask for the weights, and the transformers decline them."""
    with importing():
        from sklearn.utils import get_tags

    models = {id(part) for part in parts_of(estimator, _is_model)}
    for part in own_parts(estimator):
        if is_a(part, "BaseWeightBoosting"):
            raise SpecError(
                f"scikit-learn cannot pass weights to AdaBoost inside {label_of(estimator)}; "
                "take it out of the wrapper, and tune it with grid= or tuned()"
            )
        is_weighted = id(part) in models
        if is_weighted:
            _require_weights(part)
        if is_a(part, "BaseSearchCV") and part.scoring is None:
            part.set_params(scoring=_scoring_of_wrapper(part.estimator))
        if is_a(part, "RFECV", "LogisticRegressionCV") and part.scoring in (None, "warn"):  # the default, by name
            part.set_params(scoring="r2" if get_tags(part).estimator_type == "regressor" else "accuracy")
        for name in ("set_fit_request", "set_score_request"):
            request = getattr(part, name, None)
            if request and _names_weights(request):
                request(sample_weight=is_weighted)
    change_settings(estimator, scoring=_weighted_scoring)


def _scoring_of_wrapper(estimator: Any) -> str | None:
    """The scorer that equals a wrapper's own `score`, to which routing brings no weights. None for a plain model."""
    if hasattr(estimator, "steps"):
        return _scoring_of_wrapper(estimator.steps[-1][1])
    if len(own_parts(estimator)) < 2:
        return None
    return {"ClassifierMixin.score": "accuracy", "RegressorMixin.score": "r2"}.get(estimator.score.__qualname__)


def _weighted_scoring(scoring: Any) -> Any:
    with importing():
        from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(scorer) for name, scorer in scoring.items()}
    if not callable(scoring) and scoring not in get_scorer_names():  # None, or histogram boosting's "loss"
        return scoring
    scorer = get_scorer(scoring)
    if not hasattr(scorer, "set_score_request"):
        raise SpecError(f"scoring={brief(scoring)} cannot be given weights; make it with make_scorer")
    return scorer.set_score_request(sample_weight=True)
