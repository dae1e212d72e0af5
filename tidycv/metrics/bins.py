"""Bin predictions by their size, with an interval for each bin's mean truth."""

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.frames import floats
from tidycv.metrics.ranks import tally

_LEVEL = 0.95


def binned(pred: Array, truth: Array, weight: Array, units: Array, bins: int) -> pl.DataFrame:
    """`truth` is boolean for classes. Predictions that share one of the `units` need not be independent."""
    own = _bin_of_each(pred, weight, bins)
    n = np.bincount(own, weight)
    with np.errstate(all="ignore"):
        mean_pred, mean = (np.bincount(own, weight * values) / n for values in (pred, truth))
        variance, df = _variance_of_means(own, units, weight * (truth - mean[own]) / n[own], weight)
        reach = special.stdtrit(df, (1 + _LEVEL) / 2)
        if truth.dtype == bool:
            low, high = _wilson(mean, np.where(variance > 0, mean * (1 - mean) / variance, df + 1), reach)
        else:
            low, high = mean - reach * np.sqrt(variance), mean + reach * np.sqrt(variance)
    counts = {"n": n.astype(weight.dtype), "pred": mean_pred, "truth": mean}
    table = pl.DataFrame(counts).hstack([floats("conf_low", low), floats("conf_high", high)]).filter(n > 0)
    return table.select(pl.int_range(1, pl.len() + 1).alias("bin"), pl.all())


def _bin_of_each(pred: Array, weight: Array, bins: int) -> Array:
    """Each run of tied predictions goes to the bin that holds its middle."""
    ties, _ = tally(pred, np.array([len(pred)]), {"n": weight}, rounded=True)
    highest, n = (column.to_numpy()[::-1] for column in ties)
    numbers = ((np.cumsum(n) - n / 2) * bins / n.sum()).astype(np.int64)
    return np.searchsorted(highest[np.flatnonzero(np.diff(numbers))], pred)


def _variance_of_means(bins: Array, units: Array, pulls: Array, weight: Array) -> tuple[Array, Array]:
    """Each bin's clustered variance and its degrees of freedom, from how far each row `pulls` the bin's mean."""
    if np.bincount(units).max() > 1:  # the rows of one unit within a bin count as one
        span = units.max() + 1
        pairs, pair_of_row = np.unique(bins * span + units, return_inverse=True)
        bins = pairs // span
        weight, pulls = np.bincount(pair_of_row, weight), np.bincount(pair_of_row, pulls)
    count = np.bincount(bins, weight > 0)
    squares = np.bincount(bins, pulls**2)
    return squares * count / (count - 1), count - 1


def _wilson(share: Array, trials: Array, reach: Array) -> tuple[Array, Array]:
    added = reach**2 / trials
    half = np.sqrt(added * share * (1 - share) + added**2 / 4)
    return np.maximum((share + added / 2 - half) / (1 + added), 0), np.minimum(
        (share + added / 2 + half) / (1 + added), 1
    )
