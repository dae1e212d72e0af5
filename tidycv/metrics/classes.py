"""Metrics for classes and their probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import listing
from tidycv.core.levels import as_factor, is_text
from tidycv.core.text import label_of
from tidycv.core.variables import from_series
from tidycv.formula.values import factor_of
from tidycv.metrics.fields import Fields, weight_field
from tidycv.metrics.metric import Metric, documented
from tidycv.metrics.numeric import Weight, average, total
from tidycv.models.prediction import Classes

_EPSILON = float(np.finfo(float).eps)


class _ClassMetric(Metric):
    """A metric whose expression depends on the list of classes: `function(fields, metric, weight)`."""

    def _on(self, fields: Fields, weight: Weight) -> pl.Expr:
        fields.require_classes(self.name)
        return self._function(fields, self, weight)

    def _standalone(self, truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
        # Only the columns themselves can tell which classes there are.
        parts = [truth, pred] if weight is None else [truth, pred, weight]
        return pl.map_groups(parts, self._of_columns, return_dtype=pl.Float64, returns_scalar=True)

    def _of_columns(self, columns: Sequence[pl.Series]) -> float | None:
        truth, pred, *weight = columns
        if not len(truth):
            return None
        values = [from_series(column) for column in ([truth, pred] if self.needs == "class" else [truth])]
        classes = Classes.of(values[0])
        if any(Classes.of(value).kind == "text" for value in values):
            if self.needs == "class" and (is_text(truth) != is_text(pred) or not _is_whole(pred)):
                raise TypeError(f"{self.name} needs predicted classes like the true ones, not {listing(pred[:3])}")
            declared = as_factor(truth).levels if is_text(truth) else ()
            named = () if self.event is None or self.needs == "prob" else (label_of(self.event),)
            used = (label for value in values for label in factor_of(value).used())
            classes = Classes(tuple(dict.fromkeys((*declared, *used, *named))))
        flat = [
            classes.series(name, classes.codes(value)) for name, value in zip(("truth", "pred"), values, strict=False)
        ]
        if self.needs == "prob":
            if (len(pred.struct.fields) if pred.dtype == pl.Struct else 2) != len(classes.labels):
                raise ValueError(f"{self.name} needs a probability per class; for two, cast the truth to Boolean")
            flat.append(pred.alias("prob"))
        flat += [column.cast(pl.Float64).alias(weight_field("w")) for column in weight]
        metric = self._variant("", weights="w" if weight else None)
        metric.name = self.name
        return metric.score(pl.DataFrame(flat))


def _is_whole(values: pl.Series) -> bool:
    return not values.dtype.is_float() or bool((values == values.round()).all())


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


def _per_event(ratio: Callable[[pl.Expr, pl.Expr], tuple[pl.Expr, pl.Expr]]) -> Callable[..., pl.Expr]:
    """A metric that is a ratio of two counts for the event, and a macro average beyond two classes."""

    def function(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
        has_event = metric.event is not None or len(fields.classes) <= 2
        labels = [fields.event(metric.event, metric.name)] if has_event else fields.classes
        counts = (ratio(fields.truth == label, fields.pred == label) for label in labels)
        return _macro(
            [total(top.cast(pl.Float64), weight) / total(bottom.cast(pl.Float64), weight) for top, bottom in counts]
        )

    return function


def _accuracy(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    if metric.event is None:
        return average((fields.truth == fields.pred).cast(pl.Float64), weight)
    true, predicted = _pairs(fields, metric)[1]
    return average((true == predicted).cast(pl.Float64), weight)


def _kappa(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    shares = [[average(side.cast(pl.Float64), weight) for side in pair] for pair in _pairs(fields, metric)]
    chance = pl.sum_horizontal(true * predicted for true, predicted in shares)
    return pl.when(chance < 1 - 1e-12).then((_accuracy(fields, metric, weight) - chance) / (1 - chance))


def _log_loss(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    pairs = _pairs(fields, metric)
    if len(pairs) == 2:
        given = (pairs[0][0].cast(pl.Float64) - pairs[1][1]).abs()
    else:
        given = pl.sum_horizontal(true.cast(pl.Float64) * prob for true, prob in pairs)
    return -average(given.clip(_EPSILON, 1 - _EPSILON).log(), weight)


def _brier(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    return (
        pl.sum_horizontal(average((true.cast(pl.Float64) - prob) ** 2, weight) for true, prob in _pairs(fields, metric))
        / 2
    )


def _roc_auc(fields: Fields, metric: Metric, weight: Weight) -> pl.Expr:
    pairs = _pairs(fields, metric)
    return _macro(
        [_area(true.cast(pl.Float64), prob, weight) for true, prob in (pairs[1:] if len(pairs) == 2 else pairs)]
    )


def _area(true: pl.Expr, prob: pl.Expr, weight: Weight) -> pl.Expr:
    """The chance that an event outranks a non-event. Probabilities that agree to rounding are tied, and count half."""
    score = (prob / (1 - prob)).log().round(7)
    yes, no = (true, 1 - true) if weight is None else (true * weight, (1 - true) * weight)
    if weight is None:
        wins = (score.rank() * yes).sum() - yes.sum() * (yes.sum() + 1) / 2
    else:  # the mean of breaking every tie for the event and against it
        orders = ([score, true], [score, -true])
        wins = pl.sum_horizontal((yes.sort_by(order) * no.sort_by(order).cum_sum()).sum() for order in orders) / 2
    return wins / (yes.sum() * no.sum())


log_loss = documented(
    _ClassMetric("log_loss", _log_loss, "minimize", "prob"),
    "Minus the mean log probability of the true class, clipped at machine epsilon.",
    0.4845,
)
brier = documented(
    _ClassMetric("brier", _brier, "minimize", "prob"),
    "The mean squared error of the probability; beyond two classes, half its sum over them, as in yardstick.",
    0.165,
)
roc_auc = documented(
    _ClassMetric("roc_auc", _roc_auc, "maximize", "prob"),
    "The area under the ROC curve; beyond two classes, its mean over each class against the rest.",
    0.75,
)
accuracy = documented(
    _ClassMetric("accuracy", _accuracy, "maximize", "class"), "The share of classes predicted right.", 0.8
)
kappa = documented(_ClassMetric("kappa", _kappa, "maximize", "class"), "Cohen's kappa: accuracy beyond chance.", 0.6154)
precision = documented(
    _ClassMetric("precision", _per_event(lambda y, p: (y & p, p)), "maximize", "class"),
    "The share of predicted events that are events.",
    1.0,
)
recall = documented(
    _ClassMetric("recall", _per_event(lambda y, p: (y & p, y)), "maximize", "class"),
    "The share of events that are predicted.",
    0.6667,
)
specificity = documented(
    _ClassMetric("specificity", _per_event(lambda y, p: (~y & ~p, ~y)), "maximize", "class"),
    "The share of non-events that are predicted as such.",
    1.0,
)
f1 = documented(
    _ClassMetric(
        "f1", _per_event(lambda y, p: (y & p, (y.cast(pl.Float64) + p.cast(pl.Float64)) / 2)), "maximize", "class"
    ),
    "The harmonic mean of precision and recall; 0 if events occur but none is predicted.",
    0.8,
)
