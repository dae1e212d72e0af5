"""Metrics for classes and their probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import KindError, SpecError, listing
from tidycv.core.levels import as_factor, is_text
from tidycv.core.text import label_of
from tidycv.core.variables import from_series
from tidycv.formula.values import factor_of
from tidycv.metrics.fields import Fields, weight_field
from tidycv.metrics.metric import Metric, documented
from tidycv.metrics.numeric import Weight, average, total
from tidycv.models.outputs.prediction import Classes

_EPSILON = float(np.finfo(float).eps)


class ClassMetric(Metric):
    """A metric whose expression depends on the list of classes: `function(fields, metric, weight)`."""

    _takes_weights = True

    def _on(self, fields: Fields, weight: Weight) -> pl.Expr:
        fields.require_classes(self.name)
        return self._function(fields, self, weight)

    def _standalone(self, truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
        # Only the columns themselves can tell which classes there are.
        parts = [truth, pred] if weight is None else [truth, pred, weight]
        return pl.map_groups(parts, self._of_columns, return_dtype=pl.Float64, returns_scalar=True)

    def _of_columns(self, columns: Sequence[pl.Series]) -> float | None:
        """Score the columns truth, prediction and perhaps weight, once they look like a classifier's predictions."""
        truth, pred, *weight = columns
        if not len(truth):
            return None
        if self.needs == "prob" and _are_classes(pred):
            raise KindError(
                f"{self.name} needs probabilities, but got the classes {listing(pred.unique(maintain_order=True))}; "
                "pass the column prob of collect_predictions, or cast a score of 0 and 1 to Float64"
            )
        classes = self._classes_in(truth, pred)
        flat = [classes.series("truth", classes.codes(from_series(truth)))]
        if self.needs == "class":
            flat.append(classes.series("pred", classes.codes(from_series(pred))))
        elif (len(pred.struct.fields) if pred.dtype == pl.Struct else 2) == len(classes.labels):
            flat += [pred.alias("prob"), truth.alias("pred")]  # no metric of probabilities reads the class
        else:
            raise SpecError(f"{self.name} needs a probability per class; for two, cast the truth to Boolean")
        flat += [column.cast(pl.Float64).alias(weight_field("w")) for column in weight]
        metric = self._variant("", weights="w" if weight else None)
        metric.name = self.name
        complete = pl.DataFrame(flat).drop_nans()
        return metric.score(complete) if complete.height else None

    def _classes_in(self, truth: pl.Series, pred: pl.Series) -> Classes:
        values = [from_series(column) for column in ([truth, pred] if self.needs == "class" else [truth])]
        if all(Classes.of(value).kind != "text" for value in values):
            return Classes.of(values[0])
        if self.needs == "class" and not _are_alike(truth, pred):
            raise KindError(f"{self.name} needs predicted classes like the true ones, not {listing(pred[:3])}")
        declared = as_factor(truth).levels if is_text(truth) else ()
        named = () if self.event is None or self.needs == "prob" else (label_of(self.event),)
        used = (label for value in values for label in factor_of(value).used())
        return Classes(tuple(dict.fromkeys((*declared, *used, *named))))


def _are_classes(pred: pl.Series) -> bool:
    return is_text(pred) or pred.dtype == pl.Boolean or (pred.dtype.is_integer() and pred.is_between(0, 1).all())


def _are_alike(truth: pl.Series, pred: pl.Series) -> bool:
    """Whether two columns can hold the same classes. A model of numeric codes predicts them as labels."""
    if pred.dtype.is_float() and not (pred == pred.round()).all():
        return False
    return is_text(truth) == is_text(pred) or not set(as_factor(truth).levels).isdisjoint(as_factor(pred).levels)


def _pairs(fields: Fields, metric: Metric) -> list[tuple[pl.Expr, pl.Expr]]:
    """For each class, or for the event and the rest: whether it is true, and its prediction or probability."""

    def pair(label: Any) -> tuple[pl.Expr, pl.Expr]:
        return fields.truth == label, fields.prob(label) if metric.needs == "prob" else fields.pred == label

    if metric.event is None:
        return [pair(label) for label in fields.classes]
    true, predicted = pair(fields.find(metric.event, metric.name))
    return [(~true, 1 - predicted if metric.needs == "prob" else ~predicted), (true, predicted)]


def _macro(scores: list[pl.Expr]) -> pl.Expr:
    """As in yardstick, the mean over the classes for which the score is defined."""
    return scores[0] if len(scores) == 1 else pl.mean_horizontal(score.fill_nan(None) for score in scores)


def _share(hits: pl.Expr, among: pl.Expr, weight: Weight) -> pl.Expr:
    """The share of the rows flagged by `among` that are `hits`."""
    return total((hits & among).cast(pl.Float64), weight) / total(among.cast(pl.Float64), weight)


def _per_event(name: str, score: Callable[[pl.Expr, pl.Expr, Weight], pl.Expr]) -> Metric:
    """A metric of whether the event is true and whether it is predicted. Beyond two classes, it is a macro average."""

    def function(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
        events = fields.events(metric.event, metric.name)
        return _macro([score(fields.truth == event, fields.pred == event, weight) for event in events])

    return ClassMetric(name, function, "maximize", "class")


def _f1(true: pl.Expr, predicted: pl.Expr, weight: Weight) -> pl.Expr:
    hits, events, calls = (total(flags.cast(pl.Float64), weight) for flags in (true & predicted, true, predicted))
    return 2 * hits / (events + calls)


def _accuracy(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    if metric.event is None:
        return average((fields.truth == fields.pred).cast(pl.Float64), weight)
    true, predicted = _pairs(fields, metric)[1]
    return average((true == predicted).cast(pl.Float64), weight)


def _shares(fields: Fields, metric: Metric, weight: Weight) -> list[list[pl.Expr]]:
    """For each class, its share of the true classes and its share of the predicted ones."""
    return [[average(side.cast(pl.Float64), weight) for side in pair] for pair in _pairs(fields, metric)]


def _kappa(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    chance = pl.sum_horizontal(true * predicted for true, predicted in _shares(fields, metric, weight))
    return pl.when(chance < 1 - 1e-12).then((_accuracy(fields, metric, weight) - chance) / (1 - chance))


def _mcc(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    """The correlation of the true and the predicted classes, each coded as a column per class (Gorodkin's R_K)."""
    shares = _shares(fields, metric, weight)
    covariance = _accuracy(fields, metric, weight) - pl.sum_horizontal(true * predicted for true, predicted in shares)
    true, predicted = (1 - pl.sum_horizontal(share**2 for share in side) for side in zip(*shares, strict=True))
    return pl.when(true > 1e-12, predicted > 1e-12).then(covariance / (true * predicted).sqrt())


def _bal_accuracy(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    pairs = _pairs(fields, metric)
    pairs = pairs[1:] if len(pairs) == 2 else pairs
    recalls = [_share(predicted, true, weight) for true, predicted in pairs]
    specificities = [_share(~predicted, ~true, weight) for true, predicted in pairs]
    return (_macro(recalls) + _macro(specificities)) / 2


def _log_loss(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    pairs = _pairs(fields, metric)
    if len(pairs) == 2:
        given = (pairs[0][0].cast(pl.Float64) - pairs[1][1]).abs()
    else:
        given = pl.sum_horizontal(true.cast(pl.Float64) * prob for true, prob in pairs)
    return -average(given.clip(_EPSILON, 1 - _EPSILON).log(), weight)


def _brier(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    squares = [(true.cast(pl.Float64) - prob) ** 2 for true, prob in _pairs(fields, metric)]
    return pl.sum_horizontal(average(square, weight) for square in squares) / 2


log_loss = documented(
    ClassMetric("log_loss", _log_loss, "minimize", "prob"),
    "Minus the mean log probability of the true class, clipped at machine epsilon.",
    0.4845,
)
brier = documented(
    ClassMetric("brier", _brier, "minimize", "prob"),
    "The mean squared error of the probability; beyond two classes, half its sum over them, as in yardstick.",
    0.165,
)
accuracy = documented(
    ClassMetric("accuracy", _accuracy, "maximize", "class"), "The share of classes predicted right.", 0.8
)
kappa = documented(ClassMetric("kappa", _kappa, "maximize", "class"), "Cohen's kappa: accuracy beyond chance.", 0.6154)
mcc = documented(
    ClassMetric("mcc", _mcc, "maximize", "class"),
    "Matthews' correlation of the true and predicted classes; null if either is constant.",
    0.6667,
)
bal_accuracy = documented(
    ClassMetric("bal_accuracy", _bal_accuracy, "maximize", "class"),
    "The mean of recall and specificity; beyond two classes, of their macro averages, as in yardstick.",
    0.8333,
)
precision = documented(
    _per_event("precision", lambda true, predicted, weight: _share(true, predicted, weight)),
    "The share of predicted events that are events.",
    1.0,
)
recall = documented(
    _per_event("recall", lambda true, predicted, weight: _share(predicted, true, weight)),
    "The share of events that are predicted.",
    0.6667,
)
specificity = documented(
    _per_event("specificity", lambda true, predicted, weight: _share(~predicted, ~true, weight)),
    "The share of non-events that are predicted as such.",
    1.0,
)
f1 = documented(
    _per_event("f1", _f1), "The harmonic mean of precision and recall; 0 if events occur but none is predicted.", 0.8
)
