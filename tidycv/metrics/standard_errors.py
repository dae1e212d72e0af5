"""The standard error of a mean score, which depends on how the resamples were drawn.

The scores of resamples are not independent, so `sd / sqrt(n)` would be too small. Each class here takes `deviations`,
whose last axis has each resample's departure from the mean score, and gives an error for all the other axes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.metrics.stacked import StackedPredictions
from tidycv.resample.drawing.timeline import time_steps

_DISTINCT_SHARE = 1 - math.exp(-1)  # of the rows of a bootstrap sample
_MOST_WAVES = 60  # more degrees of freedom would hardly shorten an interval


@dataclass(frozen=True)
class SharedTraining:
    """Resamples whose training parts overlap, as folds and bootstrap samples do.

    The variance of a mean score is `factor` times that of the `n` scores. For a difference it is `paired_factor` times.
    """

    n: int
    factor: float
    paired_factor: float

    @staticmethod
    def of(held_out: Array, trained: Array, *, is_bootstrap: bool) -> "SharedTraining":
        """From the size of each resample's two parts."""
        n = len(held_out)
        distinct = trained * _DISTINCT_SHARE if is_bootstrap else trained
        corrected = 1 / n + held_out.sum() / distinct.sum()  # Nadeau and Bengio's
        if is_bootstrap:
            return SharedTraining(n, corrected, corrected)
        # For k folds this is the usual 1 / k. Repeats reuse the same rows, so they cannot shrink it.
        one_pass = np.mean(held_out / (held_out + trained))
        return SharedTraining(n, max(1 / n, one_pass), corrected)

    @property
    def df(self) -> int:
        return self.n - 1

    def std_err(self, deviations: Array) -> Array:
        return np.sqrt(self._variance(deviations) * self.factor)

    def paired_std_err(self, deviations: Array) -> Array:
        return np.sqrt(self._variance(deviations) * self.paired_factor)

    def _variance(self, deviations: Array) -> Array:
        return (deviations**2).sum(axis=-1) / self.df


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows in time, whose scores are correlated because they share rows, or because errors persist.

    This is the equal-weighted cosine estimate of a long-run variance. The scores' slow cosine waves vary about as much
    as their mean does, so the mean square of those estimates its variance, on a degree of freedom for each.
    `waves` has the shape (df, windows).
    """

    waves: Array

    @staticmethod
    def of(rows: Array, lengths: Array, times: Array) -> "Windows":
        """From the held-out `rows` of one window after another, the `lengths` of those, and each window's time."""
        n = len(lengths)
        count = min(max(4, 0.4 * n ** (2 / 3)), n - 1, _MOST_WAVES)
        distinct, rows = np.unique(rows, return_inverse=True)
        if len(distinct) < len(rows):  # the windows overlap, so a wave must be far longer than one of them
            count = min(count, len(distinct) / lengths.mean() / 2)
        places = np.argsort(np.argsort(times, kind="stable"))
        waves = np.cos(np.pi * np.outer(np.arange(1, max(int(count), 1) + 1), places + 0.5) / n)

        def spread(weights: Array) -> float:
            """The standard deviation of a weighted sum of the scores, if the rows' losses were independent."""
            return float(np.linalg.norm(np.bincount(rows, np.repeat(weights / lengths, lengths))))

        # Overlap damps a wave more than it damps the mean. Scaling undoes that, which matters in a short backtest.
        spreads = np.array([spread(wave) for wave in waves])
        spreads[spreads < 1e-12] = np.nan  # all the windows hold out the same rows
        return Windows(waves * (spread(np.full(n, 1 / n)) / spreads)[:, None])

    @property
    def df(self) -> int:
        return len(self.waves)

    def std_err(self, deviations: Array) -> Array:
        return np.sqrt(((deviations @ self.waves.T) ** 2).mean(axis=-1))

    paired_std_err = std_err


Dependence = SharedTraining | Windows


def dependence_of(stacked: StackedPredictions, fits: Array) -> Dependence | None:
    """How the scores of some fits of one candidate and set vary together, or None if they give no valid error."""
    kinds = set(stacked.kinds(fits))
    if len(fits) < 2 or len(kinds) > 1:
        return None
    lengths = stacked.lengths[fits]
    if stacked.results["set"][int(fits[0])] == "train":
        # In-sample scores of the same rows hardly differ, however unsure they are. Those of separate groups do.
        are_apart = np.bincount(_rows(stacked, fits)).max() == 1
        return SharedTraining(len(fits), 1 / len(fits), 1 / len(fits)) if are_apart else None
    if kinds == {"windows"}:
        rows = _rows(stacked, fits)
        return Windows.of(rows, lengths, _times(stacked, fits, rows))
    if _share_their_rows(stacked, fits):
        return None
    trained = stacked.results["n_train"].to_numpy()[fits]
    return SharedTraining.of(lengths, trained, is_bootstrap=kinds == {"bootstrap"})


def _share_their_rows(stacked: StackedPredictions, fits: Array) -> bool:
    """Whether all the fits hold out the same rows, as repeats do for a subgroup that is one of the groups."""
    return all(np.array_equal(_rows(stacked, fits[:1]), _rows(stacked, fit)) for fit in fits[1:, None])


def _rows(stacked: StackedPredictions, fits: Array) -> Array:
    """The predicted rows of one fit after another."""
    return stacked.flat["row"].gather(ranges(offsets_of(stacked.lengths)[fits], stacked.lengths[fits])).to_numpy()


def _times(stacked: StackedPredictions, fits: Array, rows: Array) -> Array:
    """The mean time of each window's held-out `rows`, on any scale that keeps their order."""
    (cell,) = stacked.cells(fits[:1])
    if cell is None or cell.scheme is None:
        return stacked.results["id"].gather(fits).rank().to_numpy()
    lengths = stacked.lengths[fits]
    return np.add.reduceat(time_steps(cell.data, cell.scheme.order_by)[rows], offsets_of(lengths)[:-1]) / lengths


def on_same_resamples(stacked: StackedPredictions, groups: Array, counted: Array) -> Iterator[Array]:
    """Stack the `counted` fits of those groups that have the same resamples, as arrays of shape (groups, resamples)."""
    fits = np.flatnonzero(counted)
    fits = fits[np.lexsort((stacked.resample[fits], groups[fits]))]
    alike: dict[bytes, list[Array]] = {}
    for own in np.split(fits, np.flatnonzero(np.diff(groups[fits])) + 1) if len(fits) else ():
        alike.setdefault(stacked.resample[own].tobytes(), []).append(own)
    return map(np.array, alike.values())
