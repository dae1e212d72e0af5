"""The fitter: it sets up a copy of the estimator, and fits it to all the rows that it can take."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from tidycv.core.checks import KindError, brief, one_of
from tidycv.core.estimators.introspection import (
    comes_from,
    is_a,
    is_estimator,
    is_tagged_for_gaps,
    label_of,
    parts_of,
)
from tidycv.core.estimators.settings import change_settings, fill_seeds
from tidycv.core.frames import DataLike
from tidycv.core.rng import fix_seed
from tidycv.core.rows import Rows
from tidycv.core.running.notices import capture_warnings, gather_notices, importing, pass_on
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.models.boundary.calling import HELD, Adapter, Parameters
from tidycv.models.estimator.features import gaps_by_variable
from tidycv.models.estimator.model import EstimatorModel
from tidycv.models.estimator.rounds import has_skipped_rounds, outputs_after, rounds_parameter
from tidycv.models.estimator.suitability import require_suitable
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, Setting, alike

_OUR_ARGUMENTS = ("weights", "exposure", "seed", "context")


def _clone(value: Any) -> Any:
    with importing():
        from sklearn.base import clone
    return clone(value, safe=False)


@stored("estimator_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class _EstimatorFitter(Adapter):
    template: Any
    native: bool

    def __repr__(self) -> str:
        return label_of(self.template) + " [native]" * self.native

    @cached_property
    def _own_parameters(self) -> dict[str, Any]:
        return self.template.get_params()

    def parameters(self) -> Parameters:
        names = dict.fromkeys(_OUR_ARGUMENTS) | dict.fromkeys(self._own_parameters, HELD)
        names["seed"] = self._own_parameters.get("seed")
        takes_any_keyword = any(comes_from(part, "lightgbm", "xgboost") for part in parts_of(self.template))
        return Parameters(names.items(), is_open=takes_any_keyword)

    def _split(self, args: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        """tidycv's arguments, and a copy of the template with the others set.

        The estimator's own parameter wins a clash of names, as `weights` does in KNeighborsRegressor. The `weights` of
        a vote are numbers, so there text can only name a column.
        """
        ours = {name: args.get(name) for name in _OUR_ARGUMENTS if name not in self._own_parameters}
        if is_a(self.template, "VotingClassifier", "VotingRegressor") and isinstance(args.get("weights"), str):
            ours["weights"] = args["weights"]
        theirs = {name: _clone(value) for name, value in args.items() if name not in ours}
        return ours, _clone(self.template).set_params(**theirs)

    def __call__(self, formula: str, data: DataLike, **args: Any) -> EstimatorModel:
        with importing():
            from sklearn.base import is_classifier

        ours, unfitted = self._split(args)
        label = label_of(unfitted)  # the label shows none of what is set below
        require_suitable(unfitted, label)
        fill_seeds(unfitted, lambda: fix_seed(ours.get("seed")) % 2**32, lambda: is_classifier(unfitted))
        if self.native:  # XGBoost takes categoricals only when told to
            change_settings(unfitted, enable_categorical=lambda _: True)
        return _Training(formula, unfitted, label, self.native, ours).fit(Rows.of(data))

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
        """Where settings differ only in a booster's rounds, fit the longest, and read the others off it."""
        names = {name for setting in settings for name in setting.args if name.endswith(("n_estimators", "max_iter"))}
        answers: dict[Setting, Scored] = {}
        for name in sorted(names):
            counted = [setting for setting in settings if type(n := setting.args.get(name)) is int and n > 0]
            for group in alike(counted, but=[name]):
                try:
                    answers |= self._from_longest_fit(group, name, train, new) if len(group) > 1 else {}
                except Exception:  # the estimator may raise anything; the refits will give each its own error
                    continue
        return [answers.get(setting) for setting in settings]

    def _from_longest_fit(self, group: list[Setting], name: str, train: Rows, new: Rows) -> dict[Setting, Scored]:
        rounds = sorted({setting.args[name] for setting in group})
        args = group[0].args | {name: rounds[-1]}
        if rounds_parameter(self._split(args)[1]) != name:
            return {}
        model = self(group[0].formula, train, **args)
        rounds = rounds[-1:] if has_skipped_rounds(model.estimator) else rounds
        predictions = model.predictions(new, "warn", partial(outputs_after, rounds, model.estimator), len(rounds))
        truth, after = model.truth(new), dict(zip(rounds, predictions, strict=True))
        return {setting: Scored(truth, after[setting.args[name]]) for setting in group if setting.args[name] in after}


@dataclass(frozen=True)
class _Training:
    """Fits an estimator to all the rows that it can take. `args` are tidycv's own arguments."""

    formula: str
    unfitted: Any
    label: str
    native: bool
    args: dict[str, Any]

    def fit(self, data: Rows) -> EstimatorModel:
        has_parts = len(list(parts_of(self.unfitted))) > 1
        model_frame = self._learn(data, keep_gaps=has_parts or is_tagged_for_gaps(self.unfitted))
        if not has_parts or model_frame.predictors.present[model_frame.complete].all():
            return self._model(model_frame, self.unfitted)
        # The tags of a Pipeline or a search do not tell whether it takes gaps. Only trying does.
        return self._attempt(model_frame) or self._fit_without_refused_gaps(model_frame)

    def _learn(self, data: Rows, keep_gaps: bool) -> ModelFrame:
        return learn(self.formula, data, self.args.get("context"), self.args.get("weights"), keep_gaps=keep_gaps)

    def _model(self, model_frame: ModelFrame, unfitted: Any) -> EstimatorModel:
        # On a thin design, the iterative linear models are up to ten times slower with a second BLAS thread.
        is_linear = type(unfitted).__module__.startswith("sklearn.linear_model")
        with one_blas_thread() if is_linear and len(model_frame.predictors.blueprint.names) < 100 else nullcontext():
            return EstimatorModel(model_frame, unfitted, self.label, self.native, self.args.get("exposure"))

    def _attempt(self, model_frame: ModelFrame) -> EstimatorModel | None:
        """The fit to rows with gaps, or None if the estimator refuses them or then cannot predict them."""
        try:
            with capture_warnings() as notices:
                model = self._model(model_frame, _clone(self.unfitted))
        except ValueError:
            return None
        gaps = gaps_by_variable(model_frame.predictors) & model_frame.complete
        if model.refused_variables(model_frame.predictors, gaps):
            return None
        pass_on(notices)
        return model

    def _fit_without_refused_gaps(self, with_gaps: ModelFrame) -> EstimatorModel:
        """Fit the complete rows. If that model takes gaps in some variables, fit again with those rows too."""
        data, gaps = with_gaps.predictors.data, gaps_by_variable(with_gaps.predictors) & with_gaps.complete
        if not (with_gaps.complete & with_gaps.predictors.present).any():
            return self._model(with_gaps, self.unfitted)  # no row is complete, so show the estimator's own error
        with gather_notices():  # the formula's warnings have been given
            complete = self._learn(data, keep_gaps=False)
        model = self._model(complete, _clone(self.unfitted))
        kept = ~gaps[model.refused_variables(complete.predictors, gaps)].any(axis=0)
        if kept.all() or not gaps[:, kept].any():
            return model
        with gather_notices():
            wider = self._learn(data.subset(data.idx[kept]), keep_gaps=True)
        return self._attempt(wider) or model


def estimator(obj: Any, *, encode: str = "matrix") -> Fitter:
    """Make a fitter of `obj`, a scikit-learn estimator or Pipeline, LightGBM's and XGBoost's included.

    It is cloned for each fit, and gets the formula's design matrix without the intercept. With `encode="native"` it
    gets a pandas frame of the formula's variables, with factors as categoricals. Rows with gaps are passed on if it
    can take them, and dropped if not.

    Grid values and other arguments of the fitter become its parameters, except for these:

    - `weights=` names a column of sample weights.
    - `exposure=` names a column of exposures. The rate is fitted, weighted by exposure, and the count is predicted.
    - `seed=` fills each `random_state` that is left at None, also that of a splitter such as `KFold`.

    >>> from sklearn.linear_model import Ridge
    >>> model = tc.estimator(Ridge())("y ~ x", {"x": [0, 1, 2], "y": [0, 2, 4]}, alpha=2)
    >>> model.predict({"x": [3]}).round(6).to_list()
    [4.0]
    """
    if not is_estimator(obj):
        raise KindError(f"estimator needs a scikit-learn estimator such as Ridge(), not {brief(obj)}")
    return _EstimatorFitter(_clone(obj), one_of("encode", encode, ("matrix", "native")) == "native")
