"""Bootstrap the predictions for one held-out part: its rows, its whole groups, or blocks of its times."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array, ranges, sort_codes
from tidycv.core.levels import group_codes
from tidycv.core.rows import Resample
from tidycv.core.running.progress import progress_bar
from tidycv.metrics.scoring import Scorable, power_of_mean
from tidycv.resample.drawing.timeline import time_steps

_BATCH = 2**17  # rows that are drawn at a time; more would not fit in the cache
_CHECKED_DRAWS = 8

RowFinder = Callable[[Array], tuple[Array, Array]]
"""From the units of some draws to their predictions end to end, and how many each draw has."""


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn. `codes` gives each prediction's unit. Units in time are drawn in runs of `block` at a time."""

    codes: Array
    count: int
    name: str = "rows"
    block: int = 1

    @staticmethod
    def of(cell: Resample | None, rows: Array) -> "Units":
        """The units of some `rows` of the data, under the scheme of `cell`."""
        scheme = None if cell is None else cell.scheme
        if cell is not None and scheme and scheme.kind == "windows":
            times, codes = np.unique(time_steps(cell.data, scheme.order_by)[rows], return_inverse=True)
            return Units(codes, len(times), "times", round(math.sqrt(len(times))))
        if cell is not None and scheme and scheme.group:
            return Units(*group_codes([cell.data.get_column(name).gather(rows) for name in scheme.group]), "groups")
        distinct_up_to = np.cumsum(np.bincount(rows) > 0)
        return Units(distinct_up_to[rows] - 1, int(distinct_up_to[-1]))

    @property
    def independent(self) -> float:
        """How many independent parts there are."""
        return self.count / self.block

    def are_enough(self, level: float) -> bool:
        return self.count >= self.least_for(level)

    @staticmethod
    def least_for(level: float) -> int:
        """With fewer units, each is a larger share of the data than both tails together should be, twice over."""
        return max(4, math.ceil(round(0.5 / (1 - level), 9)))

    def draws(self, n: int, seed: int) -> Iterator[Array]:
        """The units of `n` draws, as arrays of shape (draws, count). Blocks wrap round, so all are drawn as often."""
        rng = np.random.default_rng(seed % 2**32)
        step = max(1, _BATCH // len(self.codes))
        for start in range(0, n, step):
            firsts = rng.integers(self.count, size=(min(step, n - start), math.ceil(self.independent)))
            if self.block == 1:
                yield firsts
            else:
                runs = (firsts[:, :, None] + np.arange(self.block)) % self.count
                yield runs.reshape(len(firsts), -1)[:, : self.count]

    def counts(self, drawn: Array) -> Array:
        """How often each draw holds each unit."""
        return np.array([np.bincount(each, minlength=self.count) for each in drawn], dtype=float)


def scores_of_draws(parts: Sequence[Scorable], units: Units, n: int, seed: int) -> Array:
    """The score of each of some `parts`, which predict the same rows, on the same `n` draws: (parts, draws)."""
    rows_of = _row_finder(units)
    sums = {at: found for at, part in enumerate(parts) if (found := _UnitSums.of(part, units, rows_of))}
    scorers = {at: part.metric.scorer_of_draws(part.flat) for at, part in enumerate(parts) if at not in sums}
    scores, done = np.empty((len(parts), n)), 0
    with progress_bar(n, None, unit="draw") as tick, np.errstate(all="ignore"):
        for drawn in units.draws(n, seed):
            batch = slice(done, done + len(drawn))
            if sums:
                counts = units.counts(drawn)
                for at, own in sums.items():
                    scores[at, batch] = own.scores(counts)
            if scorers:
                rows, lengths = rows_of(drawn)
                for at, scorer in scorers.items():
                    scores[at, batch] = scorer(rows, lengths)
            done += len(drawn)
            tick(len(drawn))
    return scores


@dataclass(frozen=True, eq=False)
class _UnitSums:
    """For a metric that is the `power`-th root of a mean over rows: each unit's sum of `losses` and of `weights`."""

    losses: Array
    weights: Array
    power: int

    @staticmethod
    @np.errstate(all="ignore")
    def of(part: Scorable, units: Units, rows_of: RowFinder) -> "_UnitSums | None":
        """Some draws check it, since a metric may be such a mean on these rows alone, as recall on even classes."""
        if part.metric.compares_rows:
            return None
        each = part.scores_of_parts(np.ones(part.flat.height, dtype=np.int64))
        weights = np.where(np.isnan(each), 0, part.weights())
        (power,) = power_of_mean(each, weights, np.zeros(len(each), dtype=np.int64), part.scores())
        if not power:
            return None
        losses = weights * np.nan_to_num(each) ** power
        sums = _UnitSums(np.bincount(units.codes, losses), np.bincount(units.codes, weights), power)
        scorer = part.metric.scorer_of_draws(part.flat)
        for drawn in units.draws(_CHECKED_DRAWS, 0):
            if not np.allclose(sums.scores(units.counts(drawn)), scorer(*rows_of(drawn)), rtol=1e-9, atol=0):
                return None
        return sums

    def scores(self, counts: Array) -> Array:
        return (counts @ self.losses / (counts @ self.weights)) ** (1 / self.power)


def _row_finder(units: Units) -> RowFinder:
    if np.array_equal(units.codes, np.arange(len(units.codes))):
        return lambda drawn: (drawn.ravel(), np.full(len(drawn), units.count))
    order, offsets = sort_codes(units.codes, units.count)
    sizes = np.diff(offsets)

    def rows_of(drawn: Array) -> tuple[Array, Array]:
        own = sizes[drawn]
        return order[ranges(offsets[drawn.ravel()], own.ravel())], own.sum(axis=1)

    return rows_of
