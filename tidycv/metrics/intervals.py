"""How sure the score of one held-out part is."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, SpecError, proportion, whole_number
from tidycv.core.frames import floats
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.running.notices import warn
from tidycv.core.schema import as_results
from tidycv.metrics.comparable import warn_if_unlike
from tidycv.metrics.draws import Units, scores_of_draws
from tidycv.metrics.metric import Metric
from tidycv.metrics.scoring import Scorable, scorable, score
from tidycv.metrics.stacked import StackedPredictions, held_out
from tidycv.models.inference.wald import critical_value


def parts_of(stacked: StackedPredictions, metric: Metric, fits: Sequence[int]) -> list[Scorable]:
    """The scored predictions of each of some fits, in the order of the data's rows."""
    whole = scorable(stacked, metric)
    starts = offsets_of(whole.lengths)
    own = (whole.flat[int(starts[fit]) : int(starts[fit + 1])].sort("row", maintain_order=True) for fit in fits)
    return [Scorable(whole.metric, flat, np.array([flat.height])) for flat in own]


def units_of_part(stacked: StackedPredictions, fit: int, part: Scorable) -> Units:
    (cell,) = stacked.cells(np.array([fit]))
    return Units.of(cell, part.flat["row"].to_numpy())


def score_intervals(
    results: pl.DataFrame, *metrics: Metric, level: float = 0.95, n: int = 2000, seed: Seed = None
) -> pl.DataFrame:
    """An interval for each candidate's score on one held-out part, such as that of `last_fit`.

    Returns `candidate`, `metric`, `estimate`, `conf_low` and `conf_high`. It draws the part's predictions `n` times
    with replacement: whole groups if the split had groups, and blocks if it was by time. The bounds are percentiles,
    widened as t widens the normal, which matters where there are few groups or blocks. They describe the fitted model,
    and not the luck of its training rows. For folds, use the `std_err` of `collect_metrics`.

    >>> final = tc.last_fit(tc.initial_split(tc.datasets.cubic(400), seed=1), tc.lm, "y ~ poly(x, 3)")
    >>> tc.score_intervals(final, tc.rmse, seed=1).select(pl.exclude("candidate", "metric").round(1)).row(0)
    (1.7, 1.5, 1.9)
    """
    level, n, seed = proportion("level", level), whole_number("n", n), fix_seed(seed)
    if n * (1 - level) < 2:
        raise SpecError(f"n={n} draws are too few for level={level}; use n={round(100 / (1 - level))} or so")
    stacked = _one_part(results)
    chosen = stacked.metrics(metrics)
    estimates = score(stacked, chosen)
    bounds = np.full((2, *estimates.shape), np.nan)
    for at, metric in enumerate(chosen):
        fits = np.flatnonzero(~np.isnan(estimates[at])).tolist()
        for fit, part in zip(fits, parts_of(stacked, metric, fits), strict=True):
            bounds[:, at, fit] = _bounds(part, units_of_part(stacked, fit, part), level, n, seed)
    numbers = {"estimate": estimates, "conf_low": bounds[0], "conf_high": bounds[1]}
    return by_candidate_and_metric(stacked.results["candidate"], chosen, numbers)


def by_candidate_and_metric(
    candidates: pl.Series, metrics: Sequence[Metric], numbers: dict[str, Array]
) -> pl.DataFrame:
    """A row for each pair. Each of `numbers` has the shape (metrics, candidates)."""
    labels = candidates.gather(np.repeat(np.arange(len(candidates)), len(metrics)))
    names = pl.Series("metric", [metric.name for metric in metrics] * len(candidates))
    return pl.DataFrame([labels, names, *(floats(name, values.T.ravel()) for name, values in numbers.items())])


def _one_part(results: pl.DataFrame) -> StackedPredictions:
    results = held_out(as_results(results, "set", "predictions"), "score_intervals")
    if not results.height:
        raise InputError("score_intervals needs held-out rows, and these results have none; use last_fit")
    if results["candidate"].is_duplicated().any():
        raise InputError(
            "score_intervals is for one held-out part, as from last_fit or validation_set; "
            "for several resamples, use the std_err of collect_metrics"
        )
    stacked = StackedPredictions(results)
    warn_if_unlike(stacked)
    (cell,) = stacked.cells(np.zeros(1, dtype=np.int64))
    if cell is None or cell.scheme is None:
        warn(
            "these results do not say how their rows were held out, so the rows are drawn one by one; if they come in "
            "groups or in time order, the interval is too narrow: fit the models again, and keep the `test` column"
        )
    return stacked


def _bounds(part: Scorable, units: Units, level: float, n: int, seed: int) -> Array:
    if not units.are_enough(level):
        raise InputError(
            f"{units.count:,} held-out {units.name} are too few for level={level}, which needs "
            f"{units.least_for(level):,}; hold out more, lower the level, or cross-validate and use std_err"
        )
    (scores,) = scores_of_draws([part], units, n, seed)
    defined = scores[~np.isnan(scores)]
    if not len(defined) or np.ptp(defined) == 0:
        warn(
            f"{part.metric.name} has no interval, because no draw changes it, as when every event was found; "
            "hold out more rows"
        )
        return np.full(2, np.nan)
    if len(defined) < n:
        warn(
            f"{part.metric.name} is undefined on {n - len(defined):,} of {n:,} draws, as when one lacks a class, and "
            "its interval rests on the others; hold out more rows"
        )
    # Hesterberg's expanded percentiles: a bootstrap of m units is too narrow by sqrt((m - 1) / m), and by z over t.
    m = units.independent
    tail = special.ndtr(-np.sqrt(m / (m - 1)) * critical_value(level, m - 1))
    return np.quantile(defined, [tail, 1 - tail])
