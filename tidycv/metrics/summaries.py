"""Scores and predictions of a results frame."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import floats
from tidycv.core.notices import warn
from tidycv.core.schema import as_results, beside, label_columns
from tidycv.metrics.comparable import objection
from tidycv.metrics.metric import Metric
from tidycv.metrics.stacked import StackedPredictions


def add_metrics(results: pl.DataFrame, *metrics: Metric) -> pl.DataFrame:
    """Add a column per metric, with the score of each row of a results frame.

    >>> fits = tc.fit_with({"y": [1, 2, 6]}, tc.lm, "y ~ 1")
    >>> tc.add_metrics(fits, tc.mae)["mae"].round(6).to_list()
    [2.0]
    """
    stacked = StackedPredictions(results)
    chosen = stacked.metrics(metrics)
    return stacked.results.with_columns(map(floats, [metric.name for metric in chosen], stacked.score(chosen)))


def collect_predictions(results: pl.DataFrame) -> pl.DataFrame:
    """A row per prediction: its labels, `id`, `repeat`, `set`, then `row`, `truth`, `pred` and a classifier's `prob`.

    For two classes, `prob` is that of the second; for more, it is a struct with a field per class.

    >>> results = tc.crossv_loo({"y": [1, 2, 6]}).pipe(tc.map_models, tc.knn, "y ~ I(y * 1)", k=1)
    >>> tc.collect_predictions(results).select("id", "row", "truth", "pred").row(2)
    ('Row3', 2, 6.0, 2.0)
    """
    stacked = StackedPredictions(results)
    wanted = {"candidate", "formula", "id", "repeat", "set", *label_columns(stacked.results)}
    labels = stacked.results[[name for name in stacked.results.columns if name in wanted]]
    return beside(labels[np.repeat(np.arange(labels.height), stacked.lengths)], stacked.flat)


class Summary:
    """Scores by metric and group, where a group is a candidate and a set.

    `scores` has them by metric and unit: a fit, or if `pooled` the fits of one repeat. `first` is each group's
    first fit.
    """

    def __init__(self, stacked: StackedPredictions, metrics: Sequence[Metric], pooled: bool | None) -> None:
        self.stacked, self.metrics = stacked, metrics
        sets, is_train = stacked.codes("set"), (stacked.results["set"] == "train").to_numpy()
        _, self.first, group = np.unique(
            stacked.candidate * (sets.max() + 1) + sets, return_index=True, return_inverse=True
        )
        held_out = stacked.lengths[~is_train & ~stacked.failed]
        self.pooled = bool(len(held_out) > 1 and (held_out == 1).all()) if pooled is None else pooled
        counted = stacked.failed | (stacked.scored_lengths > 0)  # a resample with nothing to score is nobody's failure
        if self.pooled:
            repeats = stacked.codes("repeat") if "repeat" in stacked.results.columns else 0
            _, heads, units = np.unique(group * len(group) + repeats, return_index=True, return_inverse=True)
            self.scores = stacked.score(metrics, units)
            unscored = np.isnan(self.scores)[:, units] & counted | stacked.failed
            self.unit_group, unit_counted = group[heads], np.bincount(units, counted) > 0
        else:
            self.scores = stacked.score(metrics)
            unscored, self.unit_group, unit_counted = np.isnan(self.scores) & counted, group, counted

        def by_group(lines: Array, groups: Array = group) -> Array:
            return np.array([np.bincount(groups, line, len(self.first)) for line in np.atleast_2d(lines)])

        self.n, self.n_failed = by_group(counted)[0], by_group(unscored)
        self.n_unscored = by_group(stacked.lengths - stacked.scored_lengths)[0]
        units_n = by_group(unit_counted, self.unit_group)
        with np.errstate(all="ignore"):
            mean = by_group(np.where(unit_counted, self.scores, 0), self.unit_group) / units_n
            self.mean = np.where(self.n_failed > 0, np.nan, mean)
            squares = np.where(unit_counted, (self.scores - self.mean[:, self.unit_group]) ** 2, 0)
            self.sd = np.sqrt(by_group(squares, self.unit_group) / np.where(units_n > 1, units_n - 1, np.nan))
            # Repeats reuse the same rows, so they cannot shrink the error below that of one pass over the data.
            held = ~is_train & ~stacked.failed
            shares = np.where(held, stacked.lengths / (stacked.lengths + stacked.results["n_train"].to_numpy()), 0)
            share = np.bincount(stacked.candidate, shares) / np.bincount(stacked.candidate, held)
            factor = np.fmax(1 / self.n, share[stacked.candidate[self.first]])
            self.std_err = self.sd * (np.nan if self.pooled else np.sqrt(factor))

    def labels(self) -> pl.DataFrame:
        """For each group: `candidate`, `formula`, and the other labels that are constant within each candidate."""
        results, candidate = self.stacked.results, self.stacked.candidate
        heads = np.unique(candidate, return_index=True)[1][candidate]
        constant = [name for name in label_columns(results) if results[name].equals(results[name].gather(heads))]
        return results[[name for name in ("candidate", "formula") if name in results.columns] + constant][self.first]

    def table(self) -> pl.DataFrame:
        groups = np.repeat(np.arange(len(self.first)), len(self.metrics))
        numbers = {"mean": self.mean, "sd": self.sd, "std_err": self.std_err}
        counts = {"n": self.n[groups], "n_failed": self.n_failed.T.ravel(), "n_unscored": self.n_unscored[groups]}
        columns = [
            self.stacked.results["set"].gather(self.first[groups]),
            pl.Series("metric", [metric.name for metric in self.metrics] * len(self.first)),
            *(floats(name, values.T.ravel()) for name, values in numbers.items()),
            *(pl.Series(name, values.astype(np.int64)) for name, values in counts.items()),
        ]
        return beside(self.labels()[groups], pl.DataFrame(columns))


def collect_metrics(
    results: pl.DataFrame, *metrics: Metric, pooled: bool | None = None, common_rows: bool = False
) -> pl.DataFrame:
    """Summarize each candidate's scores over its resamples. The default metrics are `rmse mae`, or `log_loss accuracy`.

    Returns `candidate`, `formula`, the columns that are constant within each candidate, `set`, `metric`, `mean`,
    `sd`, `std_err`, `n` (resamples), `n_failed` and `n_unscored` (rows). A candidate with a failed fit or a null
    score has a null `mean`. `std_err` is `sd * sqrt(max(1 / n, held-out share))`, so repeats do not shrink it.

    `pooled=True` scores the predictions of each repeat together, and is the default when each resample holds out
    one row. `common_rows=True` scores only the rows that every candidate predicted.

    >>> results = tc.crossv_loo({"y": [1, 2, 6]}).pipe(tc.map_models, tc.lm, "y ~ 1")
    >>> tc.collect_metrics(results, tc.mae).select("candidate", "metric", pl.col("mean").round(6), "n").row(0)
    ('lm(y ~ 1)', 'mae', 3.0, 3)
    """
    stacked = StackedPredictions(as_results(results, "n_train"))
    chosen = stacked.metrics(metrics)
    if reason := objection(stacked, common_rows=common_rows):
        warn(reason)
    return Summary(stacked, chosen, pooled).table()
