"""One fit of a scikit-learn estimator, and its predictions."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Count
from tidycv.core.estimators.introspection import is_tagged_for_gaps, parts_of
from tidycv.core.estimators.settings import values_of
from tidycv.core.frames import column
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import ListedWarning, Notice, announce, capture_warnings, importing
from tidycv.core.stored import stored_fit
from tidycv.core.variables import Numbers, Variable
from tidycv.formula.blueprint import PredictorValues
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.values import per_row
from tidycv.models.boundary.model import FormulaModel, spread
from tidycv.models.estimator.factors import explaining_text_levels, require_factors_kept
from tidycv.models.estimator.features import Encoder, gaps_by_variable, trial_row
from tidycv.models.estimator.labels import labels_for
from tidycv.models.estimator.weights import fit_weighted
from tidycv.models.outputs.prediction import Classes, Prediction


class LevelAsGapWarning(ListedWarning):
    """New rows have a level that training lacked. The message names the column and level."""

    summary = "the estimator gets a missing value for each level that training lacked: {}"


class Output(NamedTuple):
    """What an estimator's `predict` gave, and its `predict_proba`, or for want of that its `decision_function`."""

    predicted: Array | None
    probabilities: Array | None
    decisions: Array | None = None


def output_of(estimator: Any, x: Any, **options: Any) -> Output:
    predicted = estimator.predict(x, **options)
    if hasattr(estimator, "predict_proba"):
        return Output(predicted, estimator.predict_proba(x, **options))
    return Output(predicted, None, estimator.decision_function(x) if hasattr(estimator, "decision_function") else None)


@stored_fit("estimator")
class EstimatorModel(FormulaModel):
    """A fitted scikit-learn estimator, which is `.estimator`. `.exposure` names its column of exposures, if any."""

    for_users = "estimator exposure"

    estimator: Any
    exposure: str | None
    _label: str
    _has_parts: bool
    _encoder: Encoder
    _code_of: dict[Any, Count]

    def __init__(self, model_frame: ModelFrame, unfitted: Any, label: str, native: bool, exposure: str | None) -> None:
        with importing():
            from sklearn.base import is_classifier

        predictors, response, weights = model_frame.predictors, model_frame.response, model_frame.weights
        assert response
        if predictors.blueprint.terms.offsets:
            raise SpecError("an estimator takes no offset; remove it, and for counts pass exposure='column' instead")
        rows = np.flatnonzero(model_frame.complete)
        self.estimator, self.exposure, self._label = unfitted, exposure, label
        self._has_parts = len(list(parts_of(unfitted))) > 1
        self._encoder = Encoder.suiting(unfitted, predictors.blueprint, native)
        self._code_of = {}
        if is_classifier(unfitted):
            if exposure is not None:
                raise SpecError(f"exposure= is for counts, but {label} is a classifier; use a regressor")
            y = self._learn_classes(response, rows)
        elif isinstance(response, Factor):
            raise SpecError(f"the response has classes, but {label} is not a classifier; use one")
        elif exposure is None:
            y = per_row(response)[rows]
        else:
            amounts = _exposures(predictors.data, exposure)
            rows = _exposed_rows(model_frame, per_row(response), amounts, exposure)
            y = per_row(response)[rows] / amounts[rows]
            weights = amounts if weights is None else weights * amounts
        super().__init__(predictors.blueprint, len(rows))
        x = self._encoder(predictors, rows)
        with explaining_text_levels(x):
            if weights is None:
                unfitted.fit(x, y)
            else:
                fit_weighted(unfitted, x, y, weights[rows])
        require_factors_kept(unfitted, x, label)

    def __repr__(self) -> str:
        return f"{self._label}({self.formula}), {self.nobs:,} rows"

    def _is_sound(self) -> bool:
        return hasattr(self.estimator, "fit") and not self.aliasing

    def _learn_classes(self, response: Variable, rows: Array) -> Array:
        """The classes as y. `_code_of` leads back from each value of y to its place among `.classes`."""
        self.classes = Classes.of(response, rows)
        y = labels_for(self.estimator, response, rows, self.classes)
        codes, first = np.unique(self.classes.codes(response)[rows], return_index=True)
        self._code_of = dict(zip(y[first].tolist(), codes.tolist(), strict=True))
        return y

    def refused_variables(self, predictors: PredictorValues, gaps: Array) -> list[int]:
        """Of the variables that have `gaps`, those in which the estimator cannot take one.

        A Pipeline may impute some columns and not others, and its tags do not tell, so it is tried on a made-up row.
        """
        gappy = np.flatnonzero(gaps.any(axis=1)).tolist()
        if not self._has_parts:
            return [] if not gappy or is_tagged_for_gaps(self.estimator) else gappy
        if not gappy or self._can_predict(trial_row(predictors, gappy)):
            return []
        return [at for at in gappy if len(gappy) == 1 or not self._can_predict(trial_row(predictors, [at]))]

    def _can_predict(self, row: PredictorValues) -> bool:
        try:
            with capture_warnings():
                predicted = np.asarray(self.estimator.predict(self._encoder(row, np.arange(1))))
        except ValueError:
            return False
        return bool((predicted == predicted).all())  # only NaN differs from itself

    def _evaluate_with_gaps(self, data: Rows, unseen: str) -> tuple[PredictorValues, Array]:
        """The predictors of new rows, and a flag for each row that the estimator can be given."""
        predictors, _ = self.evaluate(data, "null" if self._encoder.native else unseen)
        given = predictors.present.copy()
        if not given.all():
            gaps = gaps_by_variable(predictors)
            given[:] = ~gaps[self.refused_variables(predictors, gaps)].any(axis=0)
        if self._encoder.native:
            levels = (f"{name} = {level}" for name, lost in predictors.unseen for level in lost.used())
            announce(Notice(LevelAsGapWarning, level) for level in levels)
        else:
            for _, lost in predictors.unseen:
                given &= lost.codes < 0
        predictors.require_finite(given)
        return predictors, given

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        return self.predictions(data, unseen, lambda x: [output_of(self.estimator, x)], 1)[0]

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        is_of_two = self.classes is not None and len(self.classes.labels) == 2
        wants_probabilities = type == "prob" or (type == "response" and is_of_two)
        if not (wants_probabilities and self.classes and hasattr(self.estimator, "predict_proba")):
            return super().predict_as(data, type, unseen)
        # Asking for the classes too would double the time.
        (found,) = self.predictions(data, unseen, lambda x: [Output(None, self.estimator.predict_proba(x))], 1)
        return found.probabilities() if type == "prob" else found.response()

    def predictions(
        self, data: Rows, unseen: str, outputs: Callable[[Any], Iterable[Output]], count: int
    ) -> list[Prediction]:
        """A prediction from each of the `count` outputs that `outputs` makes of X."""
        predictors, given = self._evaluate_with_gaps(data, unseen)
        amounts = None if self.exposure is None else _exposures(data, self.exposure)
        if amounts is not None:
            given &= ~np.isnan(amounts)
        rows, n = np.flatnonzero(given), len(data)
        if not len(rows):
            nothing = np.full((len(self.classes.labels), n) if self.classes else n, np.nan)
            has_prob = not self.classes or hasattr(self.estimator, "predict_proba")
            return [Prediction(nothing, self.classes, has_prob)] * count
        found = (self._read(output, rows, n) for output in outputs(self._encoder(predictors, rows)))
        return [(each if amounts is None else Prediction(each.values * amounts)).expected_at(given) for each in found]

    def _read(self, output: Output, rows: Array, n: int) -> Prediction:
        """An output for some of `n` rows, as a prediction for them all."""
        if self.classes is None:
            return Prediction(spread(np.asarray(output.predicted, dtype=float).ravel(), rows, n))
        chosen = np.full(n, -1)
        if output.predicted is not None:
            chosen[rows] = [self._code_of[label] for label in np.ravel(output.predicted).tolist()]
        if output.probabilities is None:
            labels = Prediction.of_labels(Factor(chosen, self.classes.labels), self.classes)
            scores = self._scores(output.decisions)
            return labels if scores is None else replace(labels, scores=spread(scores, rows, n))
        values = self._by_class(output.probabilities)
        values[:, np.isnan(values).any(axis=0)] = np.nan
        values = spread(values, rows, n)
        return Prediction(values, self.classes, chosen=np.where(np.isnan(values[0]), -1, chosen))

    def _by_class(self, columns: Array) -> Array:
        """The estimator's (rows, its classes) as (our classes, rows), with 0 for a class that training lacked."""
        assert self.classes
        values = np.zeros((len(self.classes.labels), len(columns)))
        values[[self._code_of[label] for label in self.estimator.classes_.tolist()]] = columns.T
        return values

    def _scores(self, decisions: Array | None) -> Array | None:
        """A decision function as a score for each class. None if it has a column for each pair of classes."""
        if decisions is None or not hasattr(self.estimator, "classes_"):
            return None
        if decisions.ndim == 1:
            return self._by_class(np.column_stack([-decisions, decisions]))
        return None if "ovo" in values_of(self.estimator, "decision_function_shape") else self._by_class(decisions)


def _exposures(data: Rows, name: str) -> Array:
    """The column that `exposure=` names, with NaN for missing."""
    column(data.frame, name, "exposure")
    if not isinstance(amounts := data[name], Numbers):
        raise SpecError(f"exposure {name!r} is text; read or cast the column as numbers")
    if (bad := (amounts.values < 0) | np.isinf(amounts.values)).any():
        raise data.row_error(bad, f"exposure {name!r} is negative or infinite", "drop that row")
    return amounts.values


def _exposed_rows(model_frame: ModelFrame, counts: Array, amounts: Array, name: str) -> Array:
    """The complete rows that have some exposure. A row without exposure and without events says nothing."""
    if (impossible := model_frame.complete & (amounts == 0) & (counts != 0)).any():
        problem = f"exposure {name!r} is 0 although the response is not"
        raise model_frame.predictors.data.row_error(impossible, problem, "drop that row")
    rows = np.flatnonzero(model_frame.complete & (amounts > 0))
    if not len(rows):
        raise InputError(f"exposure {name!r} is 0 or missing in every complete row; give the time or amount at risk")
    return rows
