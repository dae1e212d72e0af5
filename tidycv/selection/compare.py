"""Compare candidates with the best."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import proportion
from tidycv.core.frames import floats
from tidycv.metrics.draws import scores_of_draws
from tidycv.metrics.intervals import parts_of, units_of_part
from tidycv.metrics.metric import Metric
from tidycv.models.inference.wald import critical_value, two_sided
from tidycv.selection.ranking import Ranking

_DRAWS = 1000


def compare_models(
    results: pl.DataFrame,
    metric: Metric,
    *,
    level: float = 0.95,
    common_rows: bool = False,
    pooled: bool | None = None,
) -> pl.DataFrame:
    """Each candidate's mean validation score, and its paired difference from the best, best first.

    Returns `candidate`, `mean`, `diff`, `conf_low`, `conf_high`, `p_value` and the grid. The t test allows for the
    scheme. Folds and bootstrap samples get the Nadeau-Bengio variance `(1 / n + n_test / n_train) * var`, where
    `n_train` counts distinct rows. Windows in time get a long-run variance. One validation set is bootstrapped, as by
    `score_intervals`, from a fixed seed. The test is not adjusted for multiplicity, and is null where there is no valid
    error. It refuses what `select_best` refuses.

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
        has_one_part = ranking.stacked.resample.max() == 0
        errors, df = _by_draws(ranking, level) if has_one_part else _paired_errors(ranking)
        error = errors[order]
        reach = critical_value(level, df) * error
        # Two ways of writing one model differ only by rounding, which is no evidence.
        same = np.isin(order, ranking.within(ranking.loss[ranking.best])) & np.isfinite(error)
        p_value = np.where(same, 1, two_sided(diff / error, df))
        numbers = {"mean": means, "diff": diff, "conf_low": diff - reach, "conf_high": diff + reach, "p_value": p_value}
    labels = ranking.stacked.results["candidate"].gather(summary.first[order])
    return summary.with_grid(pl.DataFrame([labels, *map(floats, numbers, numbers.values())]), order)


def _paired_errors(ranking: Ranking) -> tuple[Array, float]:
    """The standard error of each candidate's difference from the best, and its degrees of freedom."""
    summary = ranking.summary
    errors = np.full(len(ranking.loss), np.nan)
    for fits, dependence in summary.comparable_fits():
        candidates = summary.group[fits[:, 0]]
        is_best = candidates == ranking.best
        if is_best.any():
            deviations = summary.deviations[0, fits]
            errors[candidates[~is_best]] = dependence.paired_std_err(deviations[~is_best] - deviations[is_best])
            return errors, dependence.df
    return errors, np.nan


def _by_draws(ranking: Ranking, level: float) -> tuple[Array, float]:
    """The same for one validation set, from draws that all the candidates share. Each candidate is one fit."""
    stacked = ranking.stacked
    errors = np.full(len(ranking.loss), np.nan)
    (cell,) = stacked.cells(np.array([ranking.best]))
    if cell is None or cell.scheme is None:  # the rows may come in groups, or in time order
        return errors, np.nan
    others = [at for at in np.flatnonzero(~np.isnan(ranking.loss)).tolist() if at != ranking.best]
    parts = parts_of(stacked, ranking.summary.metrics[0], [ranking.best, *others])
    units = units_of_part(stacked, ranking.best, parts[0])
    if not others or not units.are_enough(level):
        return errors, np.nan
    best, *scores = scores_of_draws(parts, units, _DRAWS, seed=1)
    m = units.independent
    # If some draw has no score, or all differ alike, the few rows that count cannot show the error.
    differences = np.array(scores) - best
    is_stuck = (np.ptp(differences, axis=1) == 0) & (differences[:, 0] != 0)
    errors[others] = np.where(is_stuck, np.nan, differences.std(axis=1) * np.sqrt(m / (m - 1)))
    return errors, m - 1
