"""Score the fits of a results frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.running.notices import capture_warnings, gather_notices, warn
from tidycv.metrics.fields import is_zero_one, weight_field
from tidycv.metrics.forecasts import ScaledMetric, naive_errors
from tidycv.metrics.metric import Metric, ready_for
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.trials import are_shares, as_trials, has_counts, trials_of
from tidycv.models.boundary.foreign import adapt


class Scorable(NamedTuple):
    """The scored predictions of one fit after another, in the form that `metric` reads, and how many each fit has."""

    metric: Metric
    flat: pl.DataFrame
    lengths: Array

    def scores(self, lengths: Array | None = None) -> Array:
        """The score of each fit, or of each run of other `lengths`."""
        return self.metric.score_fits(self.flat, self.lengths if lengths is None else lengths)[0]

    def weights(self) -> Array:
        weights = self.metric.weights
        return self.flat[weight_field(weights)].to_numpy() if weights else np.ones(self.flat.height)

    def scores_of_parts(self, lengths: Array) -> Array:
        """As `scores`, but NaN if the metric cannot score such small parts, as a user's function may refuse one row."""
        try:
            with capture_warnings():
                return self.scores(lengths)
        except Exception:
            return np.full(len(lengths), np.nan)


def scorable(stacked: StackedPredictions, metric: Metric, pools: Array | None = None) -> Scorable:
    """`pools` gives each fit a number from 0. The fits that share a number then count as one."""
    stacked = stacked.for_ranking() if metric.reads_ranks else stacked
    weights = [metric.weights] if metric.weights else []
    if metric.needs != "numeric" and (trials := _trials(stacked)) is not None:
        flat, lengths = stacked.complete(weights, pools, [trials])
        flat = as_trials(flat, flat["trials"].to_numpy(), metric.weights)
        return Scorable(metric.by_trials(), ready_for([metric], flat), 2 * lengths)
    more = [naive_errors(stacked, metric.season)] if isinstance(metric, ScaledMetric) else []
    flat, lengths = stacked.complete(weights, pools, more)
    flat = ready_for([metric], flat)
    if metric.needs == "prob" and not flat["truth"].dtype.is_float():
        stacked.require_probabilities(metric.name)
    return Scorable(metric, flat, lengths)


def _trials(stacked: StackedPredictions) -> pl.Series | None:
    """The number of trials behind each prediction, if the truths are shares of successes."""
    results = stacked.results
    if not are_shares(stacked.flat) or "formula" not in results.columns:
        return None
    is_of_counts = any(map(has_counts, results["formula"].unique()))
    if is_of_counts and "model" not in results.columns:
        raise InputError(
            "counts of successes are scored by their trials, which the models know; keep the `model` column"
        )
    if "model" not in results.columns or (
        not is_of_counts and stacked.flat.select(is_zero_one(pl.col("truth"))).item()
    ):
        return None
    rows, owners = stacked.flat["row"].to_numpy(), np.repeat(stacked.candidate, stacked.lengths)
    found = {}
    for candidate in np.unique(owners):
        model = results["model"][int(((stacked.candidate == candidate) & ~stacked.failed).argmax())]
        with gather_notices():  # they were given when the results were made
            if (own := trials_of(adapt(model), Rows(model.train.data))) is not None:
                found[candidate] = own
    if not found:
        return None
    if not np.isin(owners, list(found)).all():
        raise InputError("only some of these candidates model counts of successes; score those apart, or use rmse")
    trials = np.empty(len(rows))
    for candidate, own in found.items():
        trials[owners == candidate] = own[rows[owners == candidate]]
    return pl.Series("trials", trials)


def score(stacked: StackedPredictions, metrics: Sequence[Metric], pools: Array | None = None) -> Array:
    """The scores, of shape (metrics, fits) or (metrics, pools), with NaN where there is none."""
    table, forms = [], dict[Any, Scorable]()
    for given in metrics:
        key = given.needs, given.reads_ranks, given.weights, given.season if isinstance(given, ScaledMetric) else None
        if key not in forms:  # metrics that read the same form share it
            forms[key] = scorable(stacked, given, pools)
        reader, flat, lengths = forms[key]
        metric = given if reader.weights == given.weights else given.by_trials()
        scores, outside = metric.score_fits(flat, lengths)
        undefined = np.isnan(scores) & ~outside & (lengths > 0)
        for nulls, reason in ((outside, metric.complaint), (undefined, _undefined(metric))):
            if nulls.any():
                first = nulls.argmax() if pools is None else (pools == nulls.argmax()).argmax()
                warn(f"{nulls.sum():,} of {len(nulls):,} scores are null, first for {stacked.label(first)}: {reason}")
        table.append(scores)
    return np.array(table)


def _undefined(metric: Metric) -> str:
    problem = f"{metric.name} is undefined there, as with one class or a constant"
    if metric.compares_rows:  # pooling would score a constant model by how its folds differ
        return f"{problem}; use crossv_kfold with strata= and larger held-out parts, or another metric"
    return f"{problem}; use strata=, larger held-out parts, or pooled=True"


@np.errstate(all="ignore")
def power_of_mean(parts: Array, sizes: Array, pools: Array, pooled: Array) -> Array:
    """For each pool: 1 if its `pooled` score is the mean of its parts', 2 if it is their root mean square, else 0.

    The parts count by their `sizes`. That a metric is such a mean shows in the numbers, so none need declare it.
    """
    parts = np.where(sizes > 0, parts, 0)
    totals = np.bincount(pools, sizes, len(pooled))
    powers = np.zeros(len(pooled), dtype=np.int64)
    for power in (2, 1):
        means = np.bincount(pools, sizes * parts**power, len(pooled)) / totals
        powers[np.isclose(means, pooled**power, rtol=1e-9, atol=0)] = power
    return powers
