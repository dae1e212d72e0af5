"""The slope and the intercept of the truth on the predictions."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import ROUNDING, Array
from tidycv.core.checks import SpecError
from tidycv.metrics.fields import Fields
from tidycv.metrics.metric import ArrayMetric, Domain, documented
from tidycv.models.regression.links import logistic

_EPSILON = float(np.finfo(float).eps)
_MOST_STEPS = 50
_MOST_STEPS_FROM_NEARBY = 8
# The logit of such a row is infinite, and no positive slope fits it.
_NEVER_SURE_AND_WRONG = Domain(
    "probabilities between 0 and 1 that are never both certain and wrong",
    lambda truth, prob: (prob < 0) | (prob > 1) | ((truth - prob).abs() == 1),
)


class _Calibration(ArrayMetric):
    """A coefficient of the regression of the truth on the prediction: logistic, on the logit, for two classes."""

    _takes_weights = True

    def __init__(self, name: str, *, has_slope: bool) -> None:
        super().__init__(name, _Rows.logistic, None, "prob")
        self._has_slope = self.compares_rows = has_slope
        if has_slope:
            self.domain = _NEVER_SURE_AND_WRONG

    def _inputs(self, fields: Fields) -> tuple[pl.Expr, pl.Expr]:
        if not fields.classes:
            return fields.truth, fields.pred
        if self.event is None and len(fields.classes) > 2:
            raise SpecError(f"{self.name} is about one class; use {self.name}.for_event({fields.classes[-1]!r})")
        return super()._inputs(fields)

    def _scores(self, flat: pl.DataFrame, lengths: Array) -> Array:
        truth, pred, *weight = self._inputs_as_arrays(flat)
        rows = _Rows(truth, weight[0] if weight else np.ones(len(truth)), lengths)
        if Fields(flat.schema).classes:
            return rows.logistic(pred, self._has_slope)
        return rows.linear(pred, self._has_slope)

    def scorer_of_draws(self, flat: pl.DataFrame) -> Callable[[Array, Array], Array]:
        """Each draw's regression starts from that of all the rows. One that does not soon settle starts afresh."""
        afresh = super().scorer_of_draws(flat)
        if not Fields(flat.schema).classes:
            return afresh
        truth, prob, *weights = self._inputs_as_arrays(flat)
        weight = weights[0] if weights else np.ones(len(truth))
        x = _logit(prob)
        start = _Rows(truth, weight, np.array([len(x)])).logistic_line(x, self._has_slope)

        def scores(rows: Array, lengths: Array) -> Array:
            intercept, slope = _Rows(truth[rows], weight[rows], lengths).logistic_line(x[rows], self._has_slope, start)
            found = slope if self._has_slope else intercept
            if (lost := np.isnan(found)).any():
                found[lost] = afresh(rows[np.repeat(lost, lengths)], lengths[lost])
            return found

        return scores

    def _on_arrays(self, truth: Array, pred: Array, *weight: Array) -> float:
        """For `expr`, which has only the two columns to tell classes from numbers."""
        if truth.dtype == object:
            raise SpecError(f"{self.name}.expr needs to know the event; use {self.name}.for_event({truth[0]!r})")
        rows = _Rows(truth.astype(float), weight[0] if weight else np.ones(len(truth)), np.array([len(truth)]))
        are_classes = np.isin(truth, (0, 1)).all() and ((pred >= 0) & (pred <= 1)).all()
        return float((rows.logistic if are_classes else rows.linear)(pred, self._has_slope)[0])


def _logit(prob: Array) -> Array:
    return special.logit(np.clip(prob, _EPSILON, 1 - _EPSILON))


class _Rows:
    """The truths of one fit after another, with their weights. Every result has a value for each fit."""

    def __init__(self, truth: Array, weight: Array, lengths: Array) -> None:
        self.truth, self.weight, self.lengths = truth, weight, lengths
        self._starts = (np.cumsum(lengths) - lengths)[lengths > 0]

    def sums(self, values: Array) -> Array:
        sums = np.zeros(len(self.lengths))
        sums[self.lengths > 0] = np.add.reduceat(values, self._starts) if len(values) else ()
        return sums

    def each(self, values: Array) -> Array:
        return np.repeat(values, self.lengths)

    def _line(self, x: Array, weight: Array, weighted_y: Array, has_slope: bool) -> tuple[Array, Array]:
        """The intercept and slope of weighted least squares. The slope is NaN where x is constant, or 0 if unwanted."""
        total = self.sums(weight)
        level = self.sums(weighted_y) / total
        if not has_slope:
            return level, np.zeros(len(level))
        centre = self.sums(weight * x) / total
        centred = x - self.each(centre)
        squares = self.sums(weight * centred**2)
        varies = squares > total * (ROUNDING * centre) ** 2
        slope = np.where(varies, self.sums(weighted_y * centred) / squares, np.nan)
        return level - slope * centre, slope

    @np.errstate(all="ignore")
    def linear(self, pred: Array, has_slope: bool) -> Array:
        intercept, extra_slope = self._line(pred, self.weight, self.weight * (self.truth - pred), has_slope)
        return 1 + extra_slope if has_slope else intercept

    def logistic(self, prob: Array, has_slope: bool) -> Array:
        intercept, slope = self.logistic_line(_logit(prob), has_slope)
        return slope if has_slope else intercept

    @np.errstate(all="ignore")
    def logistic_line(self, x: Array, has_slope: bool, nearby: Array | None = None) -> Array:
        """Newton's method on logit(P(truth)) = intercept + slope * x: (2, fits). It is NaN under separation.

        It may start from a `nearby` line, (2, 1), and then gives up sooner.
        """
        flat_line = [[0.0], [0.0 if has_slope else 1.0]]  # from there, no step overshoots
        intercept, slope = np.tile(flat_line if nearby is None else nearby, len(self.lengths))
        for _ in range(_MOST_STEPS if nearby is None else _MOST_STEPS_FROM_NEARBY):
            mean = logistic(self.each(intercept) + self.each(slope) * x)
            information = self.weight * mean * (1 - mean)
            shift, tilt = self._line(x, information, self.weight * (self.truth - mean), has_slope)
            intercept += shift if has_slope else np.clip(shift, -2, 2)
            slope += tilt
            is_moving = np.abs(shift) + np.abs(tilt) > 1e-6
            if not is_moving.any():
                break
        return np.where(is_moving, np.nan, [intercept, slope])


calibration_slope = documented(
    _Calibration("calibration_slope", has_slope=True),
    "The slope of the truth on the prediction; for two classes, by logistic regression on the logit of the "
    "probability. Its target is 1, and under that the predictions are too extreme. Nothing is ranked by it.",
    1.4697,
)
calibration_intercept = documented(
    _Calibration("calibration_intercept", has_slope=False),
    "The intercept of that regression with its slope fixed at 1. Its target is 0, and above that the predictions are "
    "too low. Nothing is ranked by it.",
    0.1667,
    on="numeric",
)
