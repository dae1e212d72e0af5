"""Compare candidates with the best."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import proportion
from tidycv.core.frames import floats
from tidycv.metrics.metric import Metric
from tidycv.models.inference.wald import critical_value, two_sided
from tidycv.selection.ranking import Ranking


def compare_models(
    results: pl.DataFrame,
    metric: Metric,
    *,
    level: float = 0.95,
    common_rows: bool = False,
    pooled: bool | None = None,
) -> pl.DataFrame:
    """Each candidate's mean validation score, and its paired difference from the best, best first.

    Returns `candidate`, `mean`, `diff`, `conf_low`, `conf_high`, `p_value` and the grid. Training parts overlap, so
    the t test uses the Nadeau-Bengio variance `(1 / n + n_test / n_train) * var`. It is not adjusted for
    multiplicity, and is null for a single resample or pooled scores. It refuses what `select_best` refuses.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), 5, repeats=4, seed=1)
    >>> results = tc.map_models(folds, tc.lm, {"line": "y ~ x", "cubic": "y ~ poly(x, 3)"})
    >>> tc.compare_models(results, tc.rmse).select("candidate", pl.col("p_value") < 0.05).rows()
    [('cubic', None), ('line', True)]
    """
    level = proportion("level", level)
    ranking = Ranking(results, metric, common_rows, pooled)
    summary = ranking.summary
    ranked = np.argsort(ranking.loss, kind="stable")[: np.count_nonzero(~np.isnan(ranking.loss))]
    order = np.array([ranking.best, *ranked[ranked != ranking.best]])
    means = summary.mean[0, order]
    with np.errstate(all="ignore"):
        diff = means - means[0]
        error, df = _paired_errors(ranking, order)
        reach = critical_value(level, df) * error
        # Two ways of writing one model differ only by rounding, which is no evidence.
        same = np.isin(order, ranking.within(ranking.loss[ranking.best])) & np.isfinite(error)
        p_value = np.where(same, 1, two_sided(diff / error, df))
        numbers = {"mean": means, "diff": diff, "conf_low": diff - reach, "conf_high": diff + reach, "p_value": p_value}
    labels = ranking.stacked.results["candidate"].gather(summary.first[order])
    return summary.with_grid(pl.DataFrame([labels, *map(floats, numbers, numbers.values())]), order)


def _paired_errors(ranking: Ranking, order: Array) -> tuple[Array, float]:
    """The standard error of each candidate's difference from the first in `order`, and its degrees of freedom."""
    stacked, summary, errors = ranking.stacked, ranking.summary, np.full(len(order), np.nan)
    if summary.pooled or summary.n[ranking.best] < 2:
        return errors, np.nan
    scores = np.full((len(ranking.loss), stacked.resample.max() + 1), np.nan)
    scores[stacked.candidate, stacked.resample] = summary.scores[0]
    scores = scores[order][:, ~np.isnan(scores[ranking.best])]
    n, own = scores.shape[1], stacked.candidate == ranking.best
    ratio = stacked.lengths[own].sum() / stacked.results["n_train"].to_numpy()[own].sum()
    errors[1:] = np.sqrt((1 / n + ratio) * (scores[1:] - scores[0]).var(axis=1, ddof=1))
    return errors, n - 1
