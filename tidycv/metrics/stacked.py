"""The predictions of a results frame, ready to be compared and scored."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.core.levels import group_codes
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.core.schema import as_results, unnest
from tidycv.metrics.classes import accuracy, log_loss
from tidycv.metrics.fields import Fields
from tidycv.metrics.metric import Metric, require_metrics, score_fits, weights_for
from tidycv.metrics.numeric import mae, rmse
from tidycv.resample.table import shared_data


class StackedPredictions:
    """The predictions of all the fits in a results frame, end to end in the frame `flat`.

    A fit is one row of the results: a candidate on one resample. `lengths` says how many predictions each fit has.
    """

    def __init__(self, results: pl.DataFrame) -> None:
        self.results = as_results(results, "set", "predictions")
        self.flat, self.lengths = unnest(self.results["predictions"])
        self.failed = self.results["predictions"].is_null().to_numpy()
        # Which predictions are scored, or None for all.
        self.scored: Array | None = None
        if self.flat["truth"].has_nulls() or self.flat["pred"].has_nulls():
            self.scored = (self.flat["truth"].is_not_null() & self.flat["pred"].is_not_null()).to_numpy()

    def codes(self, *columns: str) -> Array:
        """Each fit's number among the distinct values of some columns, by first appearance."""
        return group_codes([self.results[name] for name in columns])[0]

    @cached_property
    def candidate(self) -> Array:
        return self.codes("candidate")

    @cached_property
    def resample(self) -> Array:
        return self.codes("id", "set")

    @cached_property
    def lost(self) -> Array:
        """The fits of candidates that have a failed fit."""
        return np.bincount(self.candidate, self.failed)[self.candidate] > 0

    def label(self, fit: int | np.integer) -> str:
        return str(self.results["candidate"][int(fit)])

    def sums(self, values: Array) -> Array:
        """A value per prediction, summed by fit. Unsigned integers wrap around."""
        sums, filled = np.zeros(len(self.lengths), dtype=np.result_type(values, np.uint32)), self.lengths > 0
        if filled.any():
            sums[filled] = np.add.reduceat(values, offsets_of(self.lengths)[:-1][filled], dtype=sums.dtype)
        return sums

    @property
    def scored_lengths(self) -> Array:
        return self.lengths if self.scored is None else self.sums(self.scored).astype(np.int64)

    def keep_common_rows(self) -> None:
        """Score only the rows that every candidate without a failure predicted."""
        if self.scored is not None:
            rows = self.flat["row"].to_numpy()
            keys = np.repeat(self.resample, self.lengths) * (int(rows.max()) + 1) + rows
            self.scored = self.scored & ~np.isin(keys, keys[~self.scored & ~np.repeat(self.lost, self.lengths)])

    def metrics(self, given: Sequence[Metric]) -> list[Metric]:
        """The metrics asked for, or the defaults for this kind of prediction."""
        if given:
            return require_metrics(given)
        fields = Fields(self.flat.schema)
        if not fields.classes:
            return [rmse, mae]
        prob = self.flat["prob"].struct[0] if self.flat["prob"].dtype == pl.Struct else self.flat["prob"]
        return [log_loss, accuracy] if prob.count() else [accuracy]

    def score(self, metrics: Sequence[Metric], pools: Array | None = None) -> Array:
        """The scores by metric and fit, with NaN for none. Fits that share a pool are scored as one."""
        flat, lengths = self.flat, self.scored_lengths
        for column in {metric.weights for metric in metrics if metric.weights}:
            if "train" not in self.results.columns:
                raise ValueError(f"the weights {column!r} are in the data, which these results lack; keep `train`")
            data = Rows(shared_data(self.results["train"].to_list()))
            flat = flat.with_columns(weights_for(data, column, flat["row"].to_numpy()))
        if self.scored is not None:
            flat = flat.filter(self.scored)
        if pools is not None:
            if (np.diff(pools) < 0).any():
                order = np.argsort(pools, kind="stable")
                flat = flat[ranges(offsets_of(lengths)[order], lengths[order])]
            lengths = np.bincount(pools, lengths).astype(np.int64)
        scores, outside = score_fits(flat, lengths, metrics)
        for metric, line, flags in zip(metrics, scores, outside, strict=True):
            for faulty, reason in (
                (flags, metric.complaint),
                (np.isnan(line) & ~flags & (lengths > 0), _undefined(metric)),
            ):
                if faulty.any():
                    first = faulty.argmax() if pools is None else (pools == faulty.argmax()).argmax()
                    warn(f"{faulty.sum():,} of {len(line):,} scores are null, first for {self.label(first)}: {reason}")
        return scores


def _undefined(metric: Metric) -> str:
    return (
        f"{metric.name} is undefined there, as with one class or a constant; "
        "use strata=, larger held-out parts, or pooled=True"
    )
