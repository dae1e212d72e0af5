"""Who counts as a neighbour under each tie rule, and what the neighbours predict for every k at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.core.rng import Rng
from tidycv.core.threads import thread_map
from tidycv.models.neighbors.search import Search

_TIE = 1 + 1e-9
_CARET = (1 + 1e-4) ** 0.5  # caret also counts squared distances this near the k-th, except in effect for k = 1


@dataclass(frozen=True, eq=False)
class Near:
    """For some `queries`, the points that hold their first k rows or tie with the k-th: flat, and nearest first.

    A run is a stretch of points at one distance. `runs` gives where each starts, and `before` the number of rows
    that are nearer to its query.
    """

    queries: Array
    points: Array
    distances: Array
    runs: Array
    before: Array


class Voters:
    """Training rows, gathered on their distinct points.

    `points` has a row per point, and `homes` gives each training row's point. `values` has a column per training
    row: its response, or one mark per class. `seed` orders the rows for `ties="random"`.
    """

    def __init__(self, points: Array, dimensions: int, homes: Array, values: Array, ties: str, seed: int) -> None:
        self.search, self.homes, self.values = Search(points, dimensions), homes, values
        self.counts = np.bincount(homes, minlength=len(points))
        self.sums = np.array([np.bincount(homes, line, len(points)) for line in values])
        self.ties, self.seed = ties, seed

    def predict(self, queries: Array, ks: Array) -> Array:
        """The mean of the neighbours' values, by value, k and query."""
        top = int(ks.max())
        means = np.empty((len(self.values), len(ks), len(queries)))
        self.search.prepare(len(queries), top)
        # An even number of equal parts, to share among threads.
        parts = 2 * -(-len(queries) * top * max(1, len(self.values) // 4) // 2**16)
        work = len(queries) * top * 30
        step = max(16, -(-len(queries) // max(parts, 1)) if work > 3e5 else len(queries))

        def fill(start: int) -> None:
            for queries_, places in self._places(queries, np.arange(start, min(start + step, len(queries))), top):
                places = places.reshape(len(places), -1, top)
                in_full = self.ties in ("all", "caret")
                found = places[:, :, ks - 1] if in_full else places.cumsum(axis=2)[:, :, ks - 1] / ks
                means[:, :, queries_] = found.transpose(0, 2, 1)

        list(thread_map(fill, range(0, len(queries), step), work))
        return means

    def _places(self, queries: Array, which: Array, top: int) -> Iterator[tuple[Array, Array]]:
        """What each of the first `top` places is worth; where ties count in full, the prediction for that k."""
        for near in self.near(queries, which, top):
            if self.ties == "random":
                yield near.queries, self.values[:, self.members(near, top)[0]]
                continue
            counts, sums = self.counts[near.points], self.sums.take(near.points, axis=1)
            if len(near.runs) < len(near.points):
                counts, sums = np.add.reduceat(counts, near.runs), np.add.reduceat(sums, near.runs, axis=1)
            places = np.clip(top - near.before, 0, counts)
            if self.ties == "share":
                yield near.queries, np.repeat(sums / counts, places, axis=1)
            else:
                yield near.queries, self._in_full(near, counts, sums, places, top)

    def _in_full(self, near: Near, counts: Array, sums: Array, places: Array, top: int) -> Array:
        """For each place, the mean of all rows up to the end of its tie. `counts`, `sums` and `places` are by run."""
        totals = np.zeros((len(sums), len(near.queries) * top))
        totals[:, offsets_of(places)[:-1][places > 0]] = sums[:, places > 0]
        totals = totals.reshape(len(sums), -1, top).cumsum(axis=2).reshape(len(sums), -1)
        run = np.repeat(np.arange(len(places)), places)
        sizes = (near.before + counts)[run]
        if self.ties == "caret":
            distances = np.append(np.where(near.before > 0, near.distances[near.runs], np.inf), np.inf)
            reach, growing = near.distances[near.runs][run] * _CARET, np.flatnonzero(np.arange(len(run)) % top)
            while len(growing := growing[distances[run[growing] + 1] <= reach[growing]]):
                run[growing] += 1
                totals[:, growing] += sums[:, run[growing]]
                sizes[growing] += counts[run[growing]]
        return totals / sizes

    def near(self, queries: Array, which: Array, k: int) -> Iterator[Near]:
        """Search for the queries `which`, and again more widely for those whose k-th place is not yet certain."""
        count = min(k, int(1.5 * k * len(self.counts) / len(self.homes)) + 2) + 1
        slack = _CARET if self.ties == "caret" and k > 1 else 1
        while len(which):
            step, left = max(1, 2**20 // count), []
            for part in (which[start : start + step] for start in range(0, len(which), step)):
                distances, points, horizon = self.search.nearest(queries[part], count)
                near, certain = _runs(part, points, distances, self.counts[points], horizon, k, slack)
                left.append(part[~certain])
                if certain.any():
                    yield near
            which, count = np.concatenate(left), 2 * count + 2

    @cached_property
    def _queue(self) -> tuple[Array, Array, Array]:
        """Each row's turn in a tie; the rows by point and then turn; and where each point starts among them."""
        turns = Rng(self.seed).sample(len(self.homes)) if self.ties == "random" else np.arange(len(self.homes))
        return turns, np.argsort(self.homes * len(turns) + turns), offsets_of(self.counts)

    def members(self, near: Near, k: int) -> tuple[Array, Array, Array, Array]:
        """The neighbours one by one, nearest first: their rows, queries, distances and weights."""
        turns, queue, starts = self._queue
        run_of = np.repeat(np.arange(len(near.runs)), np.diff(near.runs, append=len(near.points)))
        counts = self.counts[near.points]
        taken = np.minimum(counts, k - near.before[run_of]) if self.ties == "random" else counts
        rows = queue[ranges(starts[near.points], taken)]
        runs, distances = np.repeat(run_of, taken), np.repeat(near.distances, taken)
        order = np.argsort(runs * len(turns) + turns[rows])
        rows, distances, sizes = rows[order], distances[order], np.bincount(runs)
        owner = (np.cumsum(near.before == 0) - 1)[runs]
        if self.ties == "random":
            kept = np.arange(len(rows)) - offsets_of(sizes)[runs] + near.before[runs] < k
            return rows[kept], near.queries[owner[kept]], distances[kept], np.full(kept.sum(), 1 / k)
        share = (
            np.minimum(1, (k - near.before) / sizes)[runs] / k
            if self.ties == "share"
            else 1 / np.bincount(owner)[owner]
        )
        return rows, near.queries[owner], distances, share


def _runs(
    queries: Array, points: Array, distances: Array, counts: Array, horizon: Array, k: int, slack: float
) -> tuple[Near, Array]:
    """What is near to the queries whose search reached past the k-th place and its ties; and which those are."""
    before = counts.cumsum(axis=1) - counts
    starts = np.ones((len(queries), distances.shape[1] + 1), dtype=bool)
    np.greater(distances[:, 1:], distances[:, :-1] * _TIE, out=starts[:, 1:-1])
    is_full = np.column_stack((before >= k, before[:, -1] + counts[:, -1] >= k))
    ends = (starts & is_full).argmax(axis=1)
    edge = distances[np.arange(len(queries)), ends - 1] * slack
    certain = (ends > 0) & ((edge * _TIE < horizon) | np.isinf(horizon))
    kept = distances <= np.where(certain, edge, -1)[:, None]
    runs = np.flatnonzero(starts[:, :-1][kept])
    return Near(queries[certain], points[kept], distances[kept], runs, before[kept][runs]), certain
