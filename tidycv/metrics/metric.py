"""What a metric is, and how it scores predictions."""

import copy
import inspect
from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, KindError, SpecError, brief, one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.signatures import signature_of
from tidycv.metrics.direct import complete_predictions
from tidycv.metrics.fields import Fields, as_two_classes, by_fit, evaluated, field, lacks_probability, weight_field
from tidycv.metrics.trials import TRIALS, are_shares, as_trials, trials_of
from tidycv.models.boundary.foreign import adapt
from tidycv.models.protocol import Predicts, has


class Domain(NamedTuple):
    """What a metric needs of its input: in words, and as an expression that flags a row outside it."""

    rule: str
    outside: Callable[[pl.Expr, pl.Expr], pl.Expr]


def _weight_parameter(function: Callable[..., pl.Expr]) -> inspect.Parameter | None:
    """A metric function's third parameter, unless its name and its default show that it is no weight."""
    parameters = list(signature_of(function).parameters.values())
    if len(parameters) < 3:
        return None
    third = parameters[2]
    if third.kind is third.VAR_KEYWORD:
        return None
    is_open = third.default in (None, third.empty) and third.kind is not third.KEYWORD_ONLY
    return third if is_open or "weight" in third.name else None


def _column(name: str) -> pl.Expr:
    """The column of exactly this name, even if polars would read the name as a pattern."""
    return pl.col(f"^{pl.escape_regex(name)}$" if name == "*" or name.startswith("^") else name)


class Metric:
    """A score, made from a function `expr(truth, pred)` that returns a polars expression.

    `name` labels its scores. `expr` may take a third argument, `weight`. `direction` is `"minimize"`, `"maximize"`,
    or None if nothing is ranked by it. `needs` says what it receives: `"numeric"`, two Float64 columns; `"class"`, the
    true and predicted classes; or `"prob"`, for two classes the truth as 0 or 1 and the probability of 1, and for more
    the true class and a struct of probabilities.

    `domain` is for the built-in metrics, which use it to flag values that they cannot score, such as a negative count.

    Call a metric as `metric(model, data)`, or pass it to `add_metrics`, `collect_metrics` or `select_best`.

    >>> worst = tc.Metric("worst", lambda truth, pred: (truth - pred).abs().max())
    >>> data = {"y": [1, 2, 6]}
    >>> round(worst(tc.lm("y ~ 1", data), data), 6)
    3.0
    """

    reads_ranks = False  # whether only the order of the probabilities counts, so that other scores serve as well
    # Whether the score depends on how the predictions of different rows compare, as a rank or a correlation does.
    compares_rows = False

    def __init__(
        self,
        name: str,
        expr: Callable[..., Any],
        direction: str | None = "minimize",
        needs: str = "numeric",
        *,
        domain: Domain | None = None,
    ) -> None:
        if not isinstance(name, str) or not callable(expr):
            raise KindError("a Metric takes a name and a function, as in Metric('bias', lambda y, p: (p - y).mean())")
        self.name, self._function, self.domain = name, expr, domain
        self.direction = direction and one_of("direction", direction, ("minimize", "maximize"))
        self.needs = one_of("needs", needs, ("numeric", "class", "prob"))
        if needs == "prob":
            self.domain = Domain("probabilities between 0 and 1", lambda truth, prob: (prob < 0) | (prob > 1))
        self.weights: str | None = None
        self.event: Any = None
        self._weight_parameter = _weight_parameter(expr)

    def __repr__(self) -> str:
        return f"<Metric {self.name}, to {self.direction}>" if self.direction else f"<Metric {self.name}>"

    @staticmethod
    def from_numpy(
        name: str, fn: Callable[..., float], direction: str | None = "minimize", needs: str = "numeric"
    ) -> "Metric":
        """A metric from a function `fn(truth, pred)` of NumPy arrays, which may take a third, `weight`.

        `name`, `direction` and `needs` are as for `Metric`. For over two classes, probabilities are (rows, classes).

        >>> median = tc.Metric.from_numpy("median", lambda truth, pred: np.median(abs(truth - pred)))
        >>> data = {"y": [1, 2, 6]}
        >>> round(median(tc.lm("y ~ 1", data), data), 6)
        2.0
        """
        return ArrayMetric(name, fn, direction, needs)

    @property
    def loss_sign(self) -> int:
        """What turns a score into a loss, for which lower is better."""
        if self.direction is None:
            raise SpecError(
                f"{self.name} has a target and no direction, so nothing is ranked by it; "
                "report it with collect_metrics, and choose by a metric such as log_loss or rmse"
            )
        return 1 if self.direction == "minimize" else -1

    @property
    def _takes_weights(self) -> bool:
        return self._weight_parameter is not None

    def _variant(self, suffix: str, **changes: Any) -> Self:
        variant = copy.copy(self)
        vars(variant).update(changes, name=f"{self.name}_{suffix}")
        return variant

    def weighted(self, column: str) -> Self:
        """This metric with each row weighted by a `column` of the data. It is named like `rmse_by_exposure`."""
        if not isinstance(column, str):
            raise KindError(f"weighted takes the name of a column, not {brief(column)}")
        if not self._takes_weights:
            raise KindError(f"{self.name} cannot be weighted: its function needs a third argument, weight")
        return self._variant(f"by_{column}", weights=column)

    def for_event(self, event: Any) -> Self:
        """This metric for the class `event` against the rest. It is named like `recall_yes`."""
        if self.needs == "numeric":
            raise KindError(f"{self.name} scores numbers, so it has no event")
        return self._variant(str(event), event=event)

    def _call(self, truth: Any, pred: Any, weight: Any = None) -> Any:
        parameter = self._weight_parameter
        if weight is None:
            return self._function(truth, pred)
        if parameter and parameter.kind is parameter.KEYWORD_ONLY:  # as scikit-learn's `sample_weight`
            return self._function(truth, pred, **{parameter.name: weight})
        return self._function(truth, pred, weight)

    def _apply(self, truth: pl.Expr, pred: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        parameter = self._weight_parameter
        if weight is None and parameter and parameter.default is parameter.empty:
            weight = pred.is_not_null().cast(pl.Float64)
        found = self._call(truth, pred, weight)
        if not isinstance(found, pl.Expr):
            raise KindError(f"the function of {self.name} must return a polars expression, not {brief(found)}")
        return found

    def expr(self, truth: pl.Expr | str, pred: pl.Expr | str, weight: pl.Expr | str | None = None) -> pl.Expr:
        """The metric as an expression for any `select` or `group_by`. It skips incomplete rows.

        `truth`, `pred` and `weight` are names of columns, or expressions.
        """
        given = [part for part in (truth, pred, self.weights if weight is None else weight) if part is not None]
        parts = [_column(part) if isinstance(part, str) else part for part in given]
        if self.needs == "numeric":
            parts = [part.cast(pl.Float64).fill_nan(None) for part in parts]
        complete = pl.all_horizontal(part.is_not_null() for part in parts)
        return self._standalone(*(part.filter(complete) for part in parts)).alias(self.name)

    def _standalone(self, truth: pl.Expr, pred: pl.Expr, weight: pl.Expr | None = None) -> pl.Expr:
        """The score of any complete columns, for `expr`."""
        if self.event is not None:
            truth = truth == self.event
            pred = pred == self.event if self.needs == "class" else pred
        score = self._apply(truth, pred, weight).cast(pl.Float64).fill_nan(None)
        if self.domain and self.needs == "numeric":
            return pl.when(~self.domain.outside(truth, pred).any()).then(score)
        return score

    def _inputs(self, fields: Fields) -> tuple[pl.Expr, pl.Expr]:
        """The truth and the prediction, in the form that this metric `needs`."""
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
        """The score of one fit, as an expression of its fields."""
        return self._apply(*self._inputs(fields), weight)

    def _scores(self, flat: pl.DataFrame, lengths: Array) -> Array:
        weight = field(weight_field(self.weights)) if self.weights else None
        scores = by_fit(flat, lengths, self._on(Fields(flat.schema), weight))
        if not scores.dtype.is_numeric():
            raise KindError(f"{self.name} must give one number for a set of rows; end it with .mean() or the like")
        return scores.cast(pl.Float64).to_numpy()

    def score_fits(self, flat: pl.DataFrame, lengths: Array) -> tuple[Array, Array]:
        """For each fit: its score or NaN, and whether it has a value outside the metric's domain.

        `flat` comes from `ready_for`. It holds the complete predictions of one fit after another, and `lengths` says
        how many each has.
        """
        scores, fields = self._scores(flat, lengths), Fields(flat.schema)
        outside = np.zeros(len(lengths), dtype=bool)
        if self.domain and (self.needs == "numeric" or len(fields.classes) == 2 or self.event is not None):
            outside = by_fit(flat, lengths, self.domain.outside(*self._inputs(fields)).any()).to_numpy()
        return np.where(outside | (lengths == 0), np.nan, scores), outside

    def score(self, flat: pl.DataFrame) -> float | None:
        """The score of `flat`, a frame of complete predictions as `collect_predictions` gives them."""
        flat = ready_for([self], flat)
        if self.needs == "prob" and Fields(flat.schema).classes and lacks_probability(flat).any():
            raise KindError(
                f"{self.name} needs probabilities, but the model gives only classes; "
                "give it a .probabilities(data) method, or use accuracy"
            )
        (score,), (outside,) = self.score_fits(flat, np.array([flat.height]))
        if outside:
            raise InputError(self.complaint)
        return None if np.isnan(score) else float(score)

    def __call__(self, model: Any, data: DataLike) -> float | None:
        """The score of a model on `data`. Rows with a missing value are left out, with a warning."""
        if not has(model, Predicts) and (has(data, Predicts) or isinstance(model, str | pl.Expr) or np.iterable(model)):
            raise KindError(f"call {self.name}(model, data); for two columns, use {self.name}.expr(truth, pred)")
        rows = Rows.of(data)
        flat = complete_predictions(model, rows, self.name, self.weights, ranks=self.reads_ranks)
        if self.needs != "numeric" and are_shares(flat) and (trials := trials_of(adapt(model), rows)) is not None:
            return self.by_trials().score(as_trials(flat, trials[flat["row"]], self.weights))
        return self.score(flat)

    def by_trials(self) -> Self:
        """This metric for the rows of `as_trials`, which stand for many trials each."""
        if not self._takes_weights:
            raise KindError(
                f"{self.name} cannot score counts of successes: its function needs a third argument, weight"
            )
        variant = copy.copy(self)
        variant.weights = TRIALS
        return variant

    def scorer_of_draws(self, flat: pl.DataFrame) -> Callable[[Array, Array], Array]:
        """A function that scores many draws from the rows of `flat`, given their rows end to end, and their lengths."""
        return lambda rows, lengths: self.score_fits(flat[rows], lengths)[0]

    @property
    def complaint(self) -> str:
        return f"{self.name} needs {self.domain.rule if self.domain else 'other values'}, and some are not"


class ArrayMetric(Metric):
    """A metric whose function takes the NumPy arrays of one fit."""

    def _inputs_as_arrays(self, flat: pl.DataFrame) -> list[Array]:
        parts = [*self._inputs(Fields(flat.schema)), *([field(weight_field(self.weights))] if self.weights else [])]
        return [evaluated(flat, part).to_numpy() for part in parts]

    def _on_arrays(self, truth: Array, pred: Array, *weight: Array) -> float:
        parameter = self._weight_parameter
        if not weight and parameter and parameter.default is parameter.empty:
            weight = (np.ones(len(truth)),)
        found = self._call(truth, pred, *weight)
        if found is not None and not isinstance(found, Real | np.bool_):
            raise KindError(f"the function of {self.name} must return one number, not {brief(found)}")
        return np.nan if found is None else float(found)

    def _scores(self, flat: pl.DataFrame, lengths: Array) -> Array:
        arrays = self._inputs_as_arrays(flat)
        fits = (slice(start, end) for start, end in pairwise(offsets_of(lengths).tolist()))
        return np.array(
            [self._on_arrays(*(each[fit] for each in arrays)) if fit.stop > fit.start else np.nan for fit in fits]
        )

    def _apply(self, truth: pl.Expr, pred: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        def of_columns(columns: Sequence[pl.Series]) -> float | None:
            return self._on_arrays(*(each.to_numpy() for each in columns)) if len(columns[0]) else None

        parts = [truth, pred] if weight is None else [truth, pred, weight]
        return pl.map_groups(parts, of_columns, return_dtype=pl.Float64, returns_scalar=True)


_EXAMPLES = {
    "numeric": '{"y": [1.0, 2, 4], "pred": [1.5, 2, 3]}',
    "class": '{"y": [1, 1, 1, 0, 0], "pred": [1, 1, 0, 0, 0]}',
    "prob": '{"y": [1, 1, 0, 0], "pred": [0.9, 0.4, 0.5, 0.2]}',
}
_BETTER = {"minimize": " Lower is better.", "maximize": " Higher is better.", None: ""}


def documented(metric: Metric, text: str, example: float, on: str | None = None) -> Metric:
    """Give a built-in metric its help, with a doctest that expects `example`, by default `on` what it needs."""
    metric.__doc__ = (
        f"{text}{_BETTER[metric.direction]}\n\n"
        f">>> table = pl.DataFrame({_EXAMPLES[on or metric.needs]})\n"
        f'>>> table.select(tc.{metric.name}.expr("y", "pred").round(4)).item()\n{example}\n'
    )
    return metric


def ready_for(metrics: Sequence[Metric], flat: pl.DataFrame) -> pl.DataFrame:
    """The predictions in the form that these metrics read. Only metrics of numbers, on numbers, need no change."""
    are_numbers = "prob" not in flat.columns and all(metric.needs == "numeric" for metric in metrics)
    return flat if are_numbers else as_two_classes(flat)


def require_metrics(metrics: Sequence[Any]) -> list[Metric]:
    """The metrics, given one by one or as a list, each once."""
    found = [one for given in metrics for one in (given if isinstance(given, list | tuple) else [given])]
    for metric in found:
        if not isinstance(metric, Metric):
            raise KindError(f"expected a metric such as tc.rmse, not {brief(metric)}; make your own with tc.Metric")
    by_name = {metric.name: metric for metric in found}
    if any(by_name[metric.name]._function is not metric._function for metric in found):
        raise SpecError("two different metrics have one name; rename one")
    return list(by_name.values())


def one_metric(metric: Any, refusal: str) -> Metric:
    """A single metric, which may come in a list. `refusal` is the message for several."""
    metrics = require_metrics([metric])
    if len(metrics) != 1:
        raise KindError(refusal)
    return metrics[0]
