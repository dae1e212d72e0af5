"""Tables that describe predictions: the confusion matrix, and the ROC, gain and calibration curves."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, whole_number
from tidycv.core.frames import DataLike
from tidycv.core.rows import Resample
from tidycv.core.running.notices import warn
from tidycv.core.schema import as_results
from tidycv.core.text import label_of
from tidycv.metrics.bins import binned
from tidycv.metrics.direct import complete_predictions
from tidycv.metrics.draws import Units
from tidycv.metrics.fields import Fields, as_two_classes, lacks_probability, weight_field
from tidycv.metrics.pooling import LEAVE_ONE_OUT_BIAS
from tidycv.metrics.ranks import tally_events
from tidycv.metrics.stacked import StackedPredictions, held_out
from tidycv.models.protocol import Predicts, has

Result = TypeVar("Result")


def data_follows_a_model(verb: Callable[..., Result]) -> Callable[..., Result]:
    """Let `verb(model, data, ...)` stand for `verb(model, ..., data=data)`."""

    @wraps(verb)
    def call(results: Any, *arguments: Any, **options: Any) -> Result:
        if arguments and has(results, Predicts):
            return verb(results, *arguments[1:], data=arguments[0], **options)
        return verb(results, *arguments, **options)

    return call


def _describe(
    table: Callable[[pl.DataFrame], pl.DataFrame],
    results: Any,
    data: DataLike,
    verb: str,
    weights: str | None,
    *,
    probabilities: bool = True,
    ranks: bool = False,
    units: bool = False,
) -> pl.DataFrame:
    """The `table` of a model's predictions for `data`, or that of each candidate of a results frame.

    With `units`, the predictions have a column `unit`: their row, their group, or their block of times.
    """
    if has(results, Predicts) != (data is not None):
        raise SpecError(f"call {verb}(model, data), or {verb}(results) without data")
    if data is None:
        parts = _by_candidate(results, verb, weights, probabilities=probabilities, ranks=ranks)
        tables = {label: table(_with_units(flat, cell) if units else flat) for label, flat, cell in parts}
        return _labelled("candidate", tables)
    flat = as_two_classes(complete_predictions(results, data, verb, weights, ranks=ranks))
    if probabilities and Fields(flat.schema).classes and lacks_probability(flat).any():
        raise KindError(
            f"{verb} needs probabilities, but this model gives only classes; give it a .probabilities(data) method"
        )
    return table(flat.with_columns(unit="row"))


def _with_units(flat: pl.DataFrame, cell: Resample | None) -> pl.DataFrame:
    units = Units.of(cell, flat["row"].to_numpy())
    return flat.with_columns(unit=units.codes // units.block)


def _by_candidate(
    results: pl.DataFrame, verb: str, weights: str | None, *, probabilities: bool, ranks: bool
) -> list[tuple[str, pl.DataFrame, Resample | None]]:
    """Each candidate's label, complete predictions, and first cell. Only held-out rows count, if there are any."""
    results = as_results(results, "set")
    stacked = StackedPredictions(results if (results["set"] == "train").all() else held_out(results, verb))
    stacked = stacked.for_ranking() if ranks else stacked
    if stacked.failed.any():
        warn(f"{verb} lacks the rows of {stacked.failed.sum():,} failed fits; see the error column")
    flat, lengths = stacked.complete([weights] if weights else [], stacked.candidate)
    if not flat.height:
        raise InputError(f"{verb} has nothing to describe: every row lacks its truth or its prediction")
    flat = as_two_classes(flat)
    if probabilities and Fields(flat.schema).classes:
        stacked.require_probabilities(verb)
    if probabilities and stacked.leaves_one_out.any():
        warn(f"{verb} makes a weak model look worse than it is: {LEAVE_ONE_OUT_BIAS}; use crossv_kfold")
    labels = stacked.results["candidate"].unique(maintain_order=True)
    cells = stacked.cells(np.unique(stacked.candidate, return_index=True)[1])
    parts = zip(labels, np.cumsum(lengths) - lengths, lengths, cells, strict=True)
    return [(label, flat.slice(start, length), cell) for label, start, length, cell in parts if length]


def _labelled(name: str, tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables end to end, after a column of their keys."""
    return pl.concat(table.select(pl.lit(key).alias(name), pl.all()) for key, table in tables.items())


def _by_event(flat: pl.DataFrame, named: Any, verb: str, curve: Callable[[Any], pl.DataFrame]) -> pl.DataFrame:
    """The `curve` of the class that is named, or else of the second of two classes, or of each of more."""
    fields = Fields(flat.schema)
    fields.require_classes(verb)
    if named is not None:
        events = [fields.find(named, verb)]
    else:
        events = fields.classes[1:] if len(fields.classes) == 2 else fields.classes
    return _labelled("event", {label_of(event): curve(event) for event in events})


def confusion_matrix(results: Any, data: DataLike = None, *, weights: str | None = None) -> pl.DataFrame:
    """Count each pair of true and predicted class: `truth`, `pred`, `n`.

    It takes a model and data, or a results frame. For results, it counts over all resamples, and starts with
    `candidate`. With a column of `weights`, `n` is their sum.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.crossv_loo(data).pipe(tc.map_models, tc.knn, "g ~ x", k=1)
    >>> tc.confusion_matrix(results).drop("candidate").rows()
    [('a', 'a', 2), ('a', 'b', 0), ('b', 'a', 1), ('b', 'b', 2)]
    >>> tc.confusion_matrix(tc.knn("g ~ x", data, k=1), data)["n"].to_list()
    [2, 0, 0, 3]
    """
    table = partial(_confusion, weights=weights)
    return _describe(table, results, data, "confusion_matrix", weights, probabilities=False)


def _confusion(flat: pl.DataFrame, weights: str | None) -> pl.DataFrame:
    fields = Fields(flat.schema)
    fields.require_classes("confusion_matrix")
    classes = pl.Series(fields.classes, dtype=flat["truth"].dtype)
    count = len(classes)
    truth, pred = (flat[side].to_physical().cast(pl.Int64).to_numpy() for side in ("truth", "pred"))
    n = np.bincount(truth * count + pred, flat[weight_field(weights)] if weights else None, count**2)
    rows, columns = np.divmod(np.arange(count**2), count)
    return pl.DataFrame({"truth": classes.gather(rows), "pred": classes.gather(columns), "n": n})


def _threshold_curves(
    results: Any, data: DataLike, verb: str, named: Any, weights: str | None, **points: pl.Expr
) -> pl.DataFrame:
    """For each candidate, event and threshold, some `points`.

    Those are expressions of `yes` and `no`, the events and the other rows whose probability is at least the threshold.
    """

    def curve(flat: pl.DataFrame, event: Any) -> pl.DataFrame:
        steps, _ = tally_events(flat, np.array([flat.height]), event, weights, rounded=False)
        start = pl.DataFrame([(np.inf, 0.0, 0.0)], steps.schema, orient="row")
        reached = pl.concat([start, steps]).with_columns(pl.col("yes", "no").cum_sum())
        return reached.select(threshold="score", **points).fill_nan(None)

    def curves(flat: pl.DataFrame) -> pl.DataFrame:
        return _by_event(flat, named, verb, partial(curve, flat))

    return _describe(curves, results, data, verb, weights, ranks=True)


def _share(reached: pl.Expr) -> pl.Expr:
    return reached / reached.last()


@data_follows_a_model
def roc_curve(results: Any, event: Any = None, *, data: DataLike = None, weights: str | None = None) -> pl.DataFrame:
    """The points of each candidate's ROC curve, over the predictions of all resamples.

    Returns `candidate`, `event`, `threshold`, `specificity`, `sensitivity`; a row is called an event if its
    probability is at least the threshold. The event is the class named, or else the second of two classes, or each of
    more against the rest. `weights` names a column of the data.
    `roc_curve(model, data)` describes one model on some rows, and has no `candidate`.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.fit_with(data, tc.knn, "g ~ x", k=3)
    >>> tc.roc_curve(results).select(pl.col("threshold").round(2), "specificity").rows()
    [(inf, 1.0), (1.0, 1.0), (0.33, 0.0)]
    """
    specificity, sensitivity = 1 - _share(pl.col("no")), _share(pl.col("yes"))
    return _threshold_curves(
        results, data, "roc_curve", event, weights, specificity=specificity, sensitivity=sensitivity
    )


@data_follows_a_model
def gain_curve(results: Any, event: Any = None, *, data: DataLike = None, weights: str | None = None) -> pl.DataFrame:
    """The share of all events that is found by testing the likeliest rows first, as yardstick's `gain_curve`.

    Returns `candidate`, `event`, `threshold`, then `n` and `n_events` among the rows whose probability is at least
    the threshold, and the same as `percent_tested` and `percent_found`. See `roc_curve` for the arguments.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.fit_with(data, tc.knn, "g ~ x", k=3)
    >>> tc.gain_curve(results).select("percent_tested", pl.col("percent_found").round()).rows()
    [(0.0, 0.0), (40.0, 67.0), (100.0, 100.0)]
    """
    n, found = pl.col("yes") + pl.col("no"), pl.col("yes")
    points = {"n": n, "n_events": found, "percent_tested": 100 * _share(n), "percent_found": 100 * _share(found)}
    return _threshold_curves(results, data, "gain_curve", event, weights, **points)


@data_follows_a_model
def calibration_curve(
    results: Any, bins: int = 10, weights: str | None = None, *, data: DataLike = None, event: Any = None
) -> pl.DataFrame:
    """The mean prediction and the mean truth, in a number of `bins` of equal size from the lowest predictions up.

    Returns `candidate`, `bin`, `n`, `pred`, `truth`, and a 95% interval for that mean truth, `conf_low` and
    `conf_high`, which allows for repeats, groups and time order. Tied predictions share a bin, so there may be fewer
    bins. For numbers, this is an actuary's lift chart. For two classes, it is about the second. With more classes or a
    named `event`, a column `event` follows `candidate`. With `weights`, the bins have equal weight, and `n` is that
    weight. `calibration_curve(model, data)` describes one model on some rows, and has no `candidate`.

    >>> results = tc.crossv_kfold(tc.datasets.cubic(100), seed=1).pipe(tc.map_models, tc.lm, "y ~ x")
    >>> tc.calibration_curve(results, bins=4).select("bin", "n").rows()
    [(1, 25), (2, 25), (3, 25), (4, 25)]
    """
    bins = whole_number("bins", bins)

    def curves(flat: pl.DataFrame) -> pl.DataFrame:
        fields = Fields(flat.schema)
        weight = flat[weight_field(weights)].to_numpy() if weights else np.ones(flat.height, dtype=np.int64)
        if not weight.any():
            raise InputError(f"the weights {weights!r} are all 0; give some rows a positive weight")
        curve = partial(binned, weight=weight, units=flat["unit"].to_numpy(), bins=bins)
        if not fields.classes and event is None:
            return curve(flat["pred"].to_numpy(), flat["truth"].to_numpy())
        table = _by_event(flat, event, "calibration_curve", lambda label: curve(*fields.against_the_rest(flat, label)))
        return table.drop("event") if event is None and len(fields.classes) == 2 else table

    return _describe(curves, results, data, "calibration_curve", weights, units=True)
