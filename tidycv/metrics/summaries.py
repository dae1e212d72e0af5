"""Scores and predictions of a results frame."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import Columns, floats
from tidycv.core.running.notices import warn
from tidycv.core.schema import as_results, beside, finishers, label_columns
from tidycv.metrics.comparable import objection
from tidycv.metrics.forecasts import horizons, is_backtest
from tidycv.metrics.metric import Metric
from tidycv.metrics.pooling import pooled_deviations, pooling_bias
from tidycv.metrics.scoring import score
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.standard_errors import Dependence, dependence_of, on_same_resamples
from tidycv.metrics.subgroups import by_subgroup


def add_metrics(results: pl.DataFrame, *metrics: Metric) -> pl.DataFrame:
    """Add a column per metric, with the score of each row of a results frame.

    >>> fits = tc.fit_with({"y": [1, 2, 6]}, tc.lm, "y ~ 1")
    >>> tc.add_metrics(fits, tc.mae)["mae"].round(6).to_list()
    [2.0]
    """
    stacked = StackedPredictions(results)
    chosen = stacked.metrics(metrics)
    return stacked.results.with_columns(map(floats, [metric.name for metric in chosen], score(stacked, chosen)))


def collect_predictions(results: pl.DataFrame, columns: Columns = ()) -> pl.DataFrame:
    """A row per prediction: its labels, `id`, `repeat`, `set`, then `row`, `truth`, `pred` and a classifier's `prob`.

    For two classes, `prob` is that of the second; for more, it is a struct with a field per class. `columns` adds
    those columns of the data, from each prediction's own row. One whose name is taken gets the suffix `_data`.
    Under a scheme in time there is also `horizon`, which is 1 for the first time after the training rows.

    >>> results = tc.crossv_loo({"x": [1, 2, 4], "y": [1, 2, 6]}).pipe(tc.map_models, tc.knn, "y ~ x", k=1)
    >>> tc.collect_predictions(results, columns=["x"]).select("id", "row", "truth", "pred", "x").row(2)
    ('Row3', 2, 6.0, 2.0, 4)
    """
    stacked = StackedPredictions(results)
    wanted = {"candidate", "formula", "id", "repeat", "set", *label_columns(stacked.results)}
    labels = stacked.results[[name for name in stacked.results.columns if name in wanted]]
    table = beside(labels[np.repeat(np.arange(labels.height), stacked.lengths)], stacked.flat)
    if is_backtest(stacked):
        table = beside(table, horizons(stacked).to_frame())
    for name in dict.fromkeys([columns] if isinstance(columns, str) else columns or ()):
        table = table.hstack([stacked.data_column(name).alias(f"{name}_data" if name in table.columns else name)])
    return table


class Summary:
    """The scores of a results frame, summarized for each group of fits that share a candidate and a set.

    A unit is what gets one score: a fit, or where `is_pooled` the fits of one repeat. `scores` has the shape (metrics,
    units). `group` gives each fit's group, and `unit_group` each unit's. `mean`, `sd`, `std_err` and `n_failed` have
    the shape (metrics, groups). `first` is each group's first fit.
    """

    def __init__(self, stacked: StackedPredictions, metrics: Sequence[Metric], pooled: bool | None) -> None:
        self.stacked, self.metrics = stacked, metrics
        sets = stacked.codes("set")
        keys = stacked.candidate * (sets.max() + 1) + sets
        _, self.first, self.group = np.unique(keys, return_index=True, return_inverse=True)
        count = len(self.group)
        self.is_pooled = stacked.holds_out_single_rows if pooled is None else np.full(count, pooled)
        if self.is_pooled.any():
            repeats = stacked.codes("repeat") if "repeat" in stacked.results.columns else 0
            keys = self.group * count + np.where(self.is_pooled, repeats, np.arange(count))
            _, heads, self._unit = np.unique(keys, return_index=True, return_inverse=True)
            self.unit_group = self.group[heads]
            self.scores = score(stacked, metrics, self._unit)
        else:
            self._unit, self.unit_group = np.arange(count), self.group
            self.scores = score(stacked, metrics)
        self.summarize(stacked.failed, stacked.lengths, stacked.scored_lengths)

    def summarize(self, failed: Array, lengths: Array, scored_lengths: Array) -> None:
        """Count and average, given for each fit whether it failed, and how many rows it predicted and scored."""
        counted = failed | (scored_lengths > 0)  # a resample with nothing to score is no failure
        self.n = self._sums(counted, self.group)[0]
        self.n_failed = self._sums(np.isnan(self.scores)[:, self._unit] & counted | failed, self.group)
        self.n_unscored = self._sums(lengths - scored_lengths, self.group)[0]
        with np.errstate(all="ignore"):
            self.mean, self.sd = self._moments(np.bincount(self._unit, counted) > 0)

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

    @cached_property
    def deviations(self) -> Array:
        """How far each fit pulls its group's score from the mean: (metrics, fits)."""
        means = self.mean[:, self.group]
        with np.errstate(all="ignore"):
            found = self.scores[:, self._unit] - means
            for at, metric in enumerate(self.metrics) if self.is_pooled.any() else ():
                pulls = pooled_deviations(self.stacked, metric, self._unit, self.scores[at], means[at])
                found[at, self.is_pooled] = pulls[self.is_pooled]
        return found

    def comparable_fits(self) -> Iterator[tuple[Array, Dependence]]:
        """The scored fits of groups that share their resamples, (groups, resamples), and how their scores vary."""
        for fits in on_same_resamples(self.stacked, self.group, self.stacked.scored_lengths > 0):
            if dependence := dependence_of(self.stacked, fits[0]):
                yield fits, dependence

    @cached_property
    def std_err(self) -> Array:
        errors = np.full(self.mean.shape, np.nan)
        with np.errstate(all="ignore"):
            for fits, dependence in self.comparable_fits():
                errors[:, self.group[fits[:, 0]]] = dependence.std_err(self.deviations[:, fits])
        return errors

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
            pl.Series("direction", [metric.direction for metric in self.metrics] * len(self.first), pl.String),
            *([results["formula"].gather(fits)] if "formula" in results.columns else []),
            *(pl.Series(name, values.astype(np.int64)) for name, values in counts.items()),
            results["set"].gather(fits),
        ]
        return self.with_grid(pl.DataFrame(columns), groups)


def collect_metrics(
    results: pl.DataFrame,
    *metrics: Metric,
    by: Columns | None = None,
    pooled: bool | None = None,
    common_rows: bool = False,
) -> pl.DataFrame:
    """Summarize each candidate's scores over its resamples. The default metrics are `rmse mae`, or `log_loss accuracy`.

    Returns `candidate`, `metric`, `mean`, `std_err`, `sd`, the metric's `direction`, `formula`, `n_unscored` (rows),
    `n_failed` and `n` (resamples), `set`, and last the grid and any other column that is constant within each
    candidate. A candidate with a failed fit or a null score has a null `mean`. `std_err` allows for the scheme: repeats
    do not shrink it, and nor do windows that overlap or whose errors are correlated in time.

    `pooled=True` scores the predictions of each repeat together, and is the default for a candidate whose resamples
    each hold out one row. Only a metric that is a mean over rows, or the root of one, then has a `std_err`.
    Leave-one-out biases the metrics of rank, so they are null unless you pass `pooled=True`. `common_rows=True` scores
    only the rows that every candidate predicted.

    `by` names columns of the data, or `"horizon"` under a scheme in time. Each subgroup then gets its own rows, with
    those columns last, and its predictions are pooled by default.

    >>> results = tc.crossv_loo({"y": [1, 2, 6]}).pipe(tc.map_models, tc.lm, "y ~ 1")
    >>> tc.collect_metrics(results, tc.mae).select("candidate", "metric", pl.col("mean").round(6), "n").row(0)
    ('lm(y ~ 1)', 'mae', 3.0, 3)
    """
    stacked = StackedPredictions(finishers(as_results(results, "n_train")))
    chosen = stacked.metrics(metrics)
    if reason := objection(stacked, common_rows=common_rows):
        warn(reason)
    parts = stacked if by is None else by_subgroup(stacked, by)
    summary = Summary(parts, chosen, True if by is not None and pooled is None else pooled)
    for at, metric in enumerate(chosen):
        if pooled is None and (reason := pooling_bias(stacked, metric)):
            warn(reason)
            if metric.reads_ranks:
                biased = stacked.results["candidate"].filter(stacked.leaves_one_out).implode()
                is_biased = parts.results["candidate"].is_in(biased) & (parts.results["set"] != "train")
                summary.mean[at, is_biased.gather(summary.first)] = np.nan
    return summary.table()
