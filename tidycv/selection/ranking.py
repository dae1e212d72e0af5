"""Rank candidates, or refuse to."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, listing
from tidycv.core.schema import as_results, finishers
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.lazy_model import LazyModel
from tidycv.metrics.comparable import differ_only_in_threshold, objection
from tidycv.metrics.metric import Metric, one_metric
from tidycv.metrics.pooling import pooling_bias
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.summaries import Summary

_TIE = 1e-9  # scores that agree to rounding are tied


class Ranking:
    """The validation scores of comparable candidates. `loss` is their mean, signed so that lower is better."""

    def __init__(self, results: pl.DataFrame, metric: Metric, common_rows: bool, pooled: bool | None) -> None:
        results = finishers(as_results(results, "set", "predictions", "n_train"))
        metric = one_metric(metric, "candidates are ranked by one metric; give just one")
        sign = metric.loss_sign
        is_valid = results["set"] == "valid"
        if not is_valid.any():
            raise InputError(
                f"only validation scores (set 'valid') can rank candidates, but these results have the set "
                f"{listing(results['set'].unique())}: in-sample scores reward overfitting, and choosing by test "
                "scores uses the test up; run map_models on crossv_kfold(data) or validation_set(split)"
            )
        self.stacked = StackedPredictions(results if is_valid.all() else results.filter(is_valid))
        if reason := objection(self.stacked, common_rows=common_rows):
            raise InputError(reason)
        if pooled is None and (reason := pooling_bias(self.stacked, metric)):
            raise InputError(reason)
        self.summary = Summary(self.stacked, [metric], pooled)
        self.loss = self.summary.mean[0] * sign
        if np.isnan(self.loss).all():
            raise InputError(
                f"no candidate has a {metric.name} on every resample, so none can be chosen; see the error column "
                "and add_metrics, and use larger held-out parts or another metric"
            )
        tied = self.within(np.nanmin(self.loss))
        if metric.needs != "class" and differ_only_in_threshold(self.stacked, tied):
            raise InputError(
                f"the best candidates differ only in their threshold, which {metric.name} ignores; choose a "
                "threshold by a metric of classes, such as bal_accuracy or f1, and a model before at_threshold"
            )

    def within(self, limit: float) -> Array:
        """The candidates whose loss is at most `limit`, in the order given."""
        return np.flatnonzero(self.loss <= (limit + _TIE * abs(limit) if np.isfinite(limit) else limit))

    def first_best(self, among: Array) -> int:
        """The best of some candidates, and of tied ones the first given."""
        return int(np.intersect1d(self.within(np.nanmin(self.loss[among])), among)[0])

    @cached_property
    def best(self) -> int:
        return self.first_best(np.arange(len(self.loss)))

    def fitted_by(self, at: int) -> Candidate | None:
        """What a candidate's models were fitted by, if the results still have their `model` column."""
        results = self.stacked.results
        model = results["model"][int(self.summary.first[at])] if "model" in results.columns else None
        return model.candidate if isinstance(model, LazyModel) else None

    def candidate(self, at: int) -> Candidate:
        """One candidate, under the label that it has in the results."""
        labels = self.summary.labels().row(at, named=True)
        label, formula = labels.pop("candidate"), labels.pop("formula", "")
        if (known := self.fitted_by(at)) is None:
            return Candidate(label, formula, {name: value for name, value in labels.items() if value is not None})
        own = self.stacked.results.filter(self.stacked.candidate == at)
        parts = tuple(part for side in ("test", "train") if side in own.columns for part in own[side].to_list())
        return replace(known, label=label, params=dict(known.params), chosen_on=parts)
