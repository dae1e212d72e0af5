"""What a metric is, and how one scores fits of predictions."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import brief, one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.schema import nest
from tidycv.fitting.predictions import scored_frame
from tidycv.metrics.fields import Fields, as_two_classes, field, weight_field
from tidycv.models.scored import scored_on


class Domain(NamedTuple):
    """What a metric needs of its input: in words, and as an expression that flags a row outside it."""

    rule: str
    outside: Callable[[pl.Expr, pl.Expr], pl.Expr]


class Metric:
    """A score, made from a function `expr(truth, pred)` that returns a polars expression.

    `expr` may take a third argument, `weight`. `direction` is `"minimize"` or `"maximize"`. `needs` says what it
    receives: `"numeric"`, two Float64 columns; `"class"`, the true and predicted classes; or `"prob"`, for two
    classes the truth as 0 or 1 and the probability of 1, and for more the true class and a struct of probabilities.

    Call a metric as `metric(model, data)`, or pass it to `add_metrics`, `collect_metrics` or `select_best`.

    >>> worst = tc.Metric("worst", lambda truth, pred: (truth - pred).abs().max())
    >>> data = {"y": [1, 2, 6]}
    >>> round(worst(tc.lm("y ~ 1", data), data), 6)
    3.0
    """

    def __init__(
        self,
        name: str,
        expr: Callable[..., pl.Expr],
        direction: str = "minimize",
        needs: str = "numeric",
        *,
        domain: Domain | None = None,
    ) -> None:
        if not isinstance(name, str) or not callable(expr):
            raise TypeError("a Metric takes a name and a function, as in Metric('bias', lambda y, p: (p - y).mean())")
        self.name, self._function, self.domain = name, expr, domain
        self.direction = one_of("direction", direction, ("minimize", "maximize"))
        self.needs = one_of("needs", needs, ("numeric", "class", "prob"))
        if needs == "prob":
            self.domain = Domain("probabilities between 0 and 1", lambda truth, prob: (prob < 0) | (prob > 1))
        self.weights: str | None = None
        self.event: Any = None
        parameters = list(inspect.signature(expr).parameters.values())[2:3]
        self._weight_parameter = next(
            (p for p in parameters if p.default in (None, p.empty) or "weight" in p.name), None
        )

    def __repr__(self) -> str:
        return f"<Metric {self.name}, to {self.direction}>"

    def _variant(self, suffix: str, **changes: Any) -> Self:
        variant = copy.copy(self)
        vars(variant).update(changes, name=f"{self.name}_{suffix}")
        return variant

    def weighted(self, column: str) -> Self:
        """This metric with each row weighted by a data column. It is named like `rmse_by_exposure`."""
        if not isinstance(column, str):
            raise TypeError(f"weighted takes the name of a column, not {brief(column)}")
        if self._weight_parameter is None:
            raise TypeError(f"{self.name} cannot be weighted: its function needs a third argument, weight")
        return self._variant(f"by_{column}", weights=column)

    def for_event(self, event: Any) -> Self:
        """This metric for one class against the rest. It is named like `recall_yes`."""
        if self.needs == "numeric":
            raise TypeError(f"{self.name} scores numbers, so it has no event")
        return self._variant(str(event), event=event)

    def _apply(self, truth: pl.Expr, pred: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        parameter = self._weight_parameter
        if weight is None and parameter and parameter.default is parameter.empty:
            weight = pred.is_not_null().cast(pl.Float64)
        found = self._function(truth, pred) if weight is None else self._function(truth, pred, weight)
        if not isinstance(found, pl.Expr):
            raise TypeError(f"the function of {self.name} must return a polars expression, not {brief(found)}")
        return found

    def expr(self, truth: pl.Expr | str, pred: pl.Expr | str, weight: pl.Expr | str | None = None) -> pl.Expr:
        """The metric as an expression for any `select` or `group_by`. It skips incomplete rows."""
        given = [part for part in (truth, pred, self.weights if weight is None else weight) if part is not None]
        parts = [pl.col(part) if isinstance(part, str) else part for part in given]
        if self.needs == "numeric":
            parts = [part.cast(pl.Float64).fill_nan(None) for part in parts]
        complete = pl.all_horizontal(part.is_not_null() for part in parts)
        return self._standalone(*(part.filter(complete) for part in parts)).fill_nan(None).alias(self.name)

    def _standalone(self, truth: pl.Expr, pred: pl.Expr, weight: pl.Expr | None = None) -> pl.Expr:
        if self.event is not None:
            truth, pred = truth == self.event, pred == self.event if self.needs == "class" else pred
        score = self._apply(truth, pred, weight).cast(pl.Float64)
        if self.domain and self.needs == "numeric":
            return pl.when(~self.domain.outside(truth, pred).any()).then(score)
        return score

    def _inputs(self, fields: Fields) -> tuple[pl.Expr, pl.Expr]:
        if self.needs == "numeric":
            return fields.numbers(self.name)
        fields.require_classes(self.name)
        event = None if self.event is None else fields.find(self.event, self.name)
        if self.needs == "class":
            return (fields.truth, fields.pred) if event is None else (fields.truth == event, fields.pred == event)
        if event is None and len(fields.classes) != 2:
            return fields.truth, field("prob")
        event = fields.classes[1] if event is None else event
        return (fields.truth == event).cast(pl.Float64), fields.prob(event)

    def _on(self, fields: Fields, weight: pl.Expr | None) -> pl.Expr:
        return self._apply(*self._inputs(fields), weight)

    def __call__(self, model: Any, data: DataLike) -> float | None:
        """The score of a model on `data`, over the rows that have both a truth and a prediction."""
        if not hasattr(model, "predict") and not hasattr(model, "fit"):
            raise TypeError(f"call {self.name}(model, data); for two columns, use {self.name}.expr(truth, pred)")
        data = Rows.of(data)
        flat = scored_frame(scored_on(model, data))
        if self.weights:
            flat = flat.with_columns(weights_for(data, self.weights))
        flat = flat.drop_nulls(["truth", "pred"])
        if not flat.height:
            raise ValueError(f"{self.name} has nothing to score: every row lacks its truth or its prediction")
        return self.score(flat)

    def score(self, flat: pl.DataFrame) -> float | None:
        """The score of one frame of complete predictions, as `collect_predictions` gives them."""
        ((score,),), ((outside,),) = score_fits(flat, np.array([flat.height]), [self])
        if outside:
            raise ValueError(self.complaint)
        return None if np.isnan(score) else float(score)

    @property
    def complaint(self) -> str:
        return f"{self.name} needs {self.domain.rule if self.domain else 'other values'}, and some are not"


_EXAMPLES = {
    "numeric": '{"y": [1.0, 2, 4], "pred": [1.5, 2, 3]}',
    "class": '{"y": [1, 1, 1, 0, 0], "pred": [1, 1, 0, 0, 0]}',
    "prob": '{"y": [1, 1, 0, 0], "pred": [0.9, 0.4, 0.5, 0.2]}',
}


def documented(metric: Metric, text: str, example: float) -> Metric:
    """Give a built-in metric its help, with a doctest that expects `example`."""
    metric.__doc__ = (
        f"{text} {'Lower' if metric.direction == 'minimize' else 'Higher'} is better.\n\n"
        f">>> table = pl.DataFrame({_EXAMPLES[metric.needs]})\n"
        f'>>> table.select(tc.{metric.name}.expr("y", "pred").round(4)).item()\n{example}\n'
    )
    return metric


def weights_for(data: Rows, column: str, rows: Array | None = None) -> pl.Series:
    """A metric's weights on all or some rows, as a field."""
    weights = data.weights(column)
    assert weights is not None
    return pl.Series(weight_field(column), weights if rows is None else weights[rows], nan_to_null=True)


def score_fits(flat: pl.DataFrame, lengths: Array, metrics: Sequence[Metric]) -> tuple[Array, Array]:
    """By metric and fit: the score, or NaN, and whether a value lay outside the metric's domain.

    `flat` holds the complete predictions of consecutive fits.
    """
    flat = as_two_classes(flat) if "prob" in flat.columns or any(m.needs != "numeric" for m in metrics) else flat
    fields, by_fit, wanted = Fields(flat.schema), pl.col("predictions").list, {}
    for at, metric in enumerate(metrics):
        if metric.weights and flat[weight_field(metric.weights)].has_nulls():
            raise ValueError(f"{metric.name} meets a missing weight in {metric.weights!r}; fill it, or drop the row")
        wanted[f"score {at}"] = by_fit.agg(
            metric._on(fields, field(weight_field(metric.weights)) if metric.weights else None)
        )
        if metric.domain and (metric.needs == "numeric" or len(fields.classes) == 2):
            wanted[f"outside {at}"] = by_fit.agg(metric.domain.outside(*metric._inputs(fields)).any())
        if metric.needs != "class" and fields.classes:
            wanted[f"blank {at}"] = by_fit.agg(fields.prob(fields.classes[-1]).is_null().any())
    table = nest(flat, offsets_of(lengths)).to_frame().select(**wanted)
    scores, outside = np.empty((len(metrics), len(lengths))), np.zeros((len(metrics), len(lengths)), dtype=bool)
    for at, metric in enumerate(metrics):
        if not table[f"score {at}"].dtype.is_numeric():
            raise TypeError(f"{metric.name} must give one number for a set of rows; end it with .mean() or the like")
        scores[at] = table[f"score {at}"].cast(pl.Float64).to_numpy()
        if f"outside {at}" in wanted:
            outside[at] = table[f"outside {at}"].fill_null(False).to_numpy()
        if f"blank {at}" in wanted:
            blank = table[f"blank {at}"].to_numpy()
            if blank.any() and blank[lengths > 0].all():
                raise TypeError(f"{metric.name} needs probabilities, but the model gives only classes; use accuracy")
            scores[at, blank] = np.nan
    scores[outside | (lengths == 0)] = np.nan
    return scores, outside


def require_metrics(metrics: Sequence[Any]) -> list[Metric]:
    """The metrics, given one by one or as a list, each once."""
    found = [one for given in metrics for one in (given if isinstance(given, list | tuple) else [given])]
    for metric in found:
        if not isinstance(metric, Metric):
            raise TypeError(f"expected a metric such as tc.rmse, not {brief(metric)}; make your own with tc.Metric")
    by_name = {metric.name: metric for metric in found}
    if any(by_name[metric.name]._function is not metric._function for metric in found):
        raise ValueError("two different metrics have one name; rename one")
    return list(by_name.values())
