"""What follows from scoring the predictions of many fits together."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.metrics.metric import Metric
from tidycv.metrics.scoring import power_of_mean, scorable
from tidycv.metrics.stacked import StackedPredictions

LEAVE_ONE_OUT_BIAS = (
    "leaving a row out moves the fit away from it, so pooled leave-one-out predictions run against the truth"
)


def pooling_bias(stacked: StackedPredictions, metric: Metric) -> str | None:
    """Why this metric misleads if these predictions are pooled, if it does."""
    if not (metric.compares_rows and stacked.leaves_one_out.any()):
        return None
    return (
        f"{metric.name} would mislead here: {LEAVE_ONE_OUT_BIAS}; use crossv_kfold, or a metric such as rmse or "
        "log_loss, or pass pooled=True for R's number"
    )


def pooled_deviations(stacked: StackedPredictions, metric: Metric, pools: Array, scores: Array, mean: Array) -> Array:
    """How far each fit pulls a pooled score from its `mean`, to first order; NaN if the fits' scores cannot tell.

    `pools` gives each fit's place in `scores`. The fits can tell if the metric is a mean over rows, or the root of one.
    """
    if metric.compares_rows:
        return np.full(len(pools), np.nan)
    fits = scorable(stacked, metric)
    own = fits.scores_of_parts(fits.lengths)
    sizes = np.bincount(np.repeat(np.arange(len(own)), fits.lengths), fits.weights(), len(own))
    sizes = np.where(np.isnan(own), 0, sizes)
    relative = sizes / (np.bincount(pools, sizes) / np.bincount(pools, fits.lengths > 0))[pools]
    if not fits.metric.weights and _are_plain_folds(stacked):
        # The variance of a fold's mean falls with its size. This gives cv.glmnet's error.
        relative = np.sqrt(relative)
    power = power_of_mean(own, sizes, pools, scores)[pools].astype(float)
    slope = np.where(mean == 0, 1, power * mean ** (power - 1))
    pulls = relative * (np.nan_to_num(own) ** power - mean**power) / slope
    return np.where(power > 0, pulls, np.nan)


def _are_plain_folds(stacked: StackedPredictions) -> bool:
    """Whether the rows were drawn one by one, and not in groups or runs that might share their errors."""
    first = np.zeros(1, dtype=np.int64)
    (cell,) = stacked.cells(first)
    has_groups = cell is not None and cell.scheme is not None and bool(cell.scheme.group)
    return not has_groups and stacked.kinds(first) != ["windows"]
