"""Scores and predictions of a results frame."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import Columns, floats
from tidycv.core.running.notices import warn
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


def collect_predictions(results: pl.DataFrame, columns: Columns = ()) -> pl.DataFrame:
    """A row per prediction: its labels, `id`, `repeat`, `set`, then `row`, `truth`, `pred` and a classifier's `prob`.

    For two classes, `prob` is that of the second; for more, it is a struct with a field per class. `columns` adds
    those columns of the data, from each prediction's own row. One whose name is taken gets the suffix `_data`.

    >>> results = tc.crossv_loo({"x": [1, 2, 4], "y": [1, 2, 6]}).pipe(tc.map_models, tc.knn, "y ~ x", k=1)
    >>> tc.collect_predictions(results, columns=["x"]).select("id", "row", "truth", "pred", "x").row(2)
    ('Row3', 2, 6.0, 2.0, 4)
    """
    stacked = StackedPredictions(results)
    wanted = {"candidate", "formula", "id", "repeat", "set", *label_columns(stacked.results)}
    labels = stacked.results[[name for name in stacked.results.columns if name in wanted]]
    table = beside(labels[np.repeat(np.arange(labels.height), stacked.lengths)], stacked.flat)
    for name in dict.fromkeys([columns] if isinstance(columns, str) else columns or ()):
        table = table.hstack([stacked.data_column(name).alias(f"{name}_data" if name in table.columns else name)])
    return table


class Summary:
    """The scores of a results frame, summarized for each group of fits that share a candidate and a set.

    A unit is what gets one score: a fit, or if `pooled` the fits of one repeat. `scores` has the shape (metrics,
    units), and `unit_group` gives each unit's group. `mean`, `sd`, `std_err` and `n_failed` have the shape (metrics,
    groups). `first` is each group's first fit.
    """

    def __init__(self, stacked: StackedPredictions, metrics: Sequence[Metric], pooled: bool | None) -> None:
        self.stacked, self.metrics = stacked, metrics
        sets = stacked.codes("set")
        keys = stacked.candidate * (sets.max() + 1) + sets
        _, self.first, group = np.unique(keys, return_index=True, return_inverse=True)
        self._is_held_out = (stacked.results["set"] != "train").to_numpy() & ~stacked.failed
        sizes = stacked.lengths[self._is_held_out]
        self.pooled = bool(len(sizes) > 1 and (sizes == 1).all()) if pooled is None else pooled
        units, self.unit_group = np.arange(len(group)), group
        if self.pooled:
            repeats = stacked.codes("repeat") if "repeat" in stacked.results.columns else 0
            _, heads, units = np.unique(group * len(group) + repeats, return_index=True, return_inverse=True)
            self.unit_group = group[heads]
        self.scores = stacked.score(metrics, units if self.pooled else None)

        counted = stacked.failed | (stacked.scored_lengths > 0)  # a resample with nothing to score is no failure
        self.n = self._sums(counted, group)[0]
        self.n_failed = self._sums(np.isnan(self.scores)[:, units] & counted | stacked.failed, group)
        self.n_unscored = self._sums(stacked.lengths - stacked.scored_lengths, group)[0]
        with np.errstate(all="ignore"):
            self.mean, self.sd = self._moments(np.bincount(units, counted) > 0)
            self.std_err = self.sd * self.error_factor()

    def _sums(self, values: Array, groups: Array) -> Array:
        """Sum each row of `values` by group."""
        return np.array([np.bincount(groups, row, len(self.first)) for row in np.atleast_2d(values)])

    def _moments(self, counted: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the scores of the `counted` units."""
        scores, groups = self.scores[:, counted], self.unit_group[counted]
        n = np.bincount(groups, minlength=len(self.first))
        mean = np.where(self.n_failed > 0, np.nan, self._sums(scores, groups) / n)
        squares = self._sums((scores - mean[:, groups]) ** 2, groups)
        return mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan))

    def error_factor(self) -> Array:
        """For each group, the standard error of a mean over its resamples, as a multiple of their standard deviation.

        Repeats reuse the same rows, so they cannot shrink the error below that of one pass over the data.
        """
        if self.pooled:
            return np.full(len(self.first), np.nan)
        stacked = self.stacked
        shares = stacked.lengths / (stacked.lengths + stacked.results["n_train"].to_numpy())
        with np.errstate(all="ignore"):
            total, count = (np.bincount(stacked.candidate, self._is_held_out * values) for values in (shares, 1))
            return np.sqrt(np.fmax(1 / self.n, (total / count)[stacked.candidate[self.first]]))

    @cached_property
    def grid(self) -> pl.DataFrame:
        """For each group, the grid columns and whatever other labels are constant within each candidate."""
        results, candidate = self.stacked.results, self.stacked.candidate
        heads = np.unique(candidate, return_index=True)[1][candidate]
        constant = [name for name in label_columns(results) if results[name].equals(results[name].gather(heads))]
        return pl.DataFrame([results[name].gather(self.first) for name in constant])

    def labels(self) -> pl.DataFrame:
        """For each group: `candidate`, `formula`, and the `grid`."""
        results = self.stacked.results
        names = [name for name in ("candidate", "formula") if name in results.columns]
        return results[names][self.first].hstack(self.grid.get_columns())

    def with_grid(self, table: pl.DataFrame, groups: Array) -> pl.DataFrame:
        """`table`, whose rows belong to `groups`, followed by their grid."""
        if not self.grid.width:
            return table
        columns = beside(self.grid[groups], table).get_columns()
        return table.hstack(columns[: self.grid.width])

    def table(self) -> pl.DataFrame:
        """A row for each group and metric. polars prints the first and last four columns, so those say the most."""
        groups = np.repeat(np.arange(len(self.first)), len(self.metrics))
        results, fits = self.stacked.results, self.first[groups]
        numbers = {"mean": self.mean, "std_err": self.std_err, "sd": self.sd}
        counts = {"n_unscored": self.n_unscored[groups], "n_failed": self.n_failed.T.ravel(), "n": self.n[groups]}
        columns = [
            results["candidate"].gather(fits),
            pl.Series("metric", [metric.name for metric in self.metrics] * len(self.first)),
            *(floats(name, values.T.ravel()) for name, values in numbers.items()),
            pl.Series("direction", [metric.direction for metric in self.metrics] * len(self.first)),
            *([results["formula"].gather(fits)] if "formula" in results.columns else []),
            *(pl.Series(name, values.astype(np.int64)) for name, values in counts.items()),
            results["set"].gather(fits),
        ]
        return self.with_grid(pl.DataFrame(columns), groups)


def collect_metrics(
    results: pl.DataFrame, *metrics: Metric, pooled: bool | None = None, common_rows: bool = False
) -> pl.DataFrame:
    """Summarize each candidate's scores over its resamples. The default metrics are `rmse mae`, or `log_loss accuracy`.

    Returns `candidate`, `metric`, `mean`, `std_err`, `sd`, the metric's `direction`, `formula`, `n_unscored` (rows),
    `n_failed` and `n` (resamples), `set`, and last the grid and any other column that is constant within each
    candidate. A candidate with a failed fit or a null score has a null `mean`. `std_err` is
    `sd * sqrt(max(1 / n, held-out share))`, so repeats do not shrink it.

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
