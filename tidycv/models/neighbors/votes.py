"""What the neighbours predict under each tie rule, for every k at once.

Line up a query's neighbours, nearest first, in places 1 to K, where K is the largest k. Then

    prediction(k) = (worth of place 1 + ... + worth of place k) / k.

With ties="share", a place is worth the mean value of the tie that holds it. With "random", it is worth the value of
the one row that is drawn for it. With "all" and "caret", prediction(k) is instead the mean of all rows up to the end
of the tie that holds place k.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.core.rng import Rng
from tidycv.core.running.threads import thread_map
from tidycv.models.neighbors.search import Search
from tidycv.models.neighbors.ties import Neighbors, Queries, find_neighbors

_CARET = (1 + 1e-4) ** 0.5  # beyond k = 1, caret counts squared distances within a relative 1e-4 as tied


class Members(NamedTuple):
    """Neighbouring training rows one by one, query by query and nearest first. A query's weights sum to 1."""

    queries: Array
    rows: Array
    distances: Array
    weights: Array


class Voters:
    """Training rows, gathered on the distinct points of a `search`.

    point_of_row: (rows,). values: (outputs, rows), where the outputs are a number, or a 0/1 mark for each class.
    `seed` orders the rows for `ties="random"`.
    """

    def __init__(self, search: Search, point_of_row: Array, values: Array, ties: str, seed: int) -> None:
        self.search, self.point_of_row, self.values, self.ties, self.seed = search, point_of_row, values, ties, seed
        self.counts = np.bincount(point_of_row, minlength=len(search.points))
        self.sums = self.sum_by_point(values)

    def sum_by_point(self, values: Array) -> Array:
        """(outputs, rows) to (outputs, points)."""
        return np.array([np.bincount(self.point_of_row, output, len(self.counts)) for output in values])

    def neighbors(self, queries: Queries, which: Array, k: int) -> Iterator[Neighbors]:
        slack = _CARET if self.ties == "caret" and k > 1 else 1
        return find_neighbors(self.search, self.counts, queries, which, k, slack)

    def predict(self, queries: Queries, ks: Array, own_sums: Array | None = None) -> Array:
        """The neighbours' mean values, of shape (outputs, ks, queries).

        For leave-one-out, query i is training row i, and `own_sums`, of shape (outputs, queries), has the sum of the
        other rows at its point.
        """
        top, n = int(ks.max()), len(queries)
        means = np.empty((len(self.values), len(ks), n))
        self.search.prepare(n, top)
        leave_out = own_sums is not None

        def fill(which: Array) -> None:
            for near in self.neighbors(queries, which, top):
                if self.ties == "random":
                    found = _running_means(self.values[:, self.members(near, top, leave_out).rows], ks)
                else:
                    found = self._from_ties(near, self._sums_at(near, queries, own_sums), ks)
                means[:, :, near.queries] = found.transpose(0, 2, 1)

        # An even number of equal batches shares out well, and batches of this size stay in the cache.
        per_query = top * max(1, len(self.values) // 4)
        if leave_out and self.ties == "random":
            per_query += int(self.counts.max())
        batches = 2 * -(-n * per_query // 2**16) if n * per_query > 1e4 else 1
        list(thread_map(fill, np.array_split(np.arange(n), max(1, min(batches, n // 16))), work=30 * n * top))
        return means

    def _sums_at(self, near: Neighbors, queries: Queries, own_sums: Array | None) -> Array:
        """The sum of the values at each neighbouring point, of shape (outputs, neighbouring points)."""
        sums = self.sums.take(near.points, axis=1)
        if own_sums is not None and queries.own_point is not None:
            query = near.query_of_each_tie()[near.tie_of_each_point()]
            is_own = near.points == queries.own_point[query]
            sums[:, is_own] = own_sums[:, query[is_own]]
        return sums

    def _from_ties(self, near: Neighbors, sums: Array, ks: Array) -> Array:
        """The predictions, of shape (outputs, queries, ks), from the `sums` at each neighbouring point."""
        top, sizes, sums = int(ks.max()), near.sum_by_tie(near.counts), near.sum_by_tie(sums)
        places = np.clip(top - near.rows_before, 0, sizes)  # how many of the first `top` places each tie holds
        if self.ties in ("all", "caret"):
            return self._means_of_whole_ties(near, sizes, sums, places, top)[:, :, ks - 1]
        return _running_means(np.repeat(sums / sizes, places, axis=1), ks)

    def _means_of_whole_ties(self, near: Neighbors, sizes: Array, sums: Array, places: Array, top: int) -> Array:
        """For each place, the mean of all rows up to the end of its tie, of shape (outputs, queries, top).

        sizes, places: (ties,). sums: (outputs, ties).
        """
        totals = np.zeros((len(sums), len(near.queries) * top))
        totals[:, offsets_of(places)[:-1][places > 0]] = sums[:, places > 0]  # a tie's sum goes in its first place
        totals = totals.reshape(len(sums), -1, top).cumsum(axis=2).reshape(len(sums), -1)
        tie = np.repeat(np.arange(len(places)), places)  # the last tie that each place has taken in
        rows = (near.rows_before + sizes)[tie]
        if self.ties == "caret":  # every place but the first also takes in the following ties that are nearly as near
            distances = near.distances[near.tie_starts]
            next_distance = np.append(np.where(near.rows_before > 0, distances, np.inf)[1:], np.inf)
            reach, growing = distances[tie] * _CARET, np.flatnonzero(np.arange(len(tie)) % top)
            while len(growing := growing[next_distance[tie[growing]] <= reach[growing]]):
                tie[growing] += 1
                totals[:, growing] += sums[:, tie[growing]]
                rows[growing] += sizes[tie[growing]]
        return (totals / rows).reshape(len(sums), -1, top)

    @cached_property
    def _turns(self) -> Array:
        """Each row's turn. Within a tie, the rows with the earlier turns come first."""
        n = len(self.point_of_row)
        return Rng(self.seed).sample(n) if self.ties == "random" else np.arange(n)

    @cached_property
    def _turns_of_one_fewer(self) -> Array:
        """The turns that a leave-one-out fit draws for its rows."""
        return Rng(self.seed).sample(len(self.point_of_row) - 1)

    @cached_property
    def _rows_by_point(self) -> tuple[Array, Array]:
        """The rows sorted by point and then by turn, and where each point starts among them."""
        return np.argsort(self.point_of_row * len(self._turns) + self._turns), offsets_of(self.counts)

    def members(self, near: Neighbors, k: int, leave_out: bool = False) -> Members:
        """The rows at the neighbouring points. With `ties="random"` there are exactly k for each query.

        With `leave_out`, query i is training row i, and gets the neighbours of a fit that lacks that row.
        """
        (sorted_rows, starts), tie = self._rows_by_point, near.tie_of_each_point()
        taken = self.counts[near.points]
        if self.ties == "random" and not leave_out:  # only a point's first few turns can get a place
            taken = np.minimum(taken, k - near.rows_before[tie])
        rows = sorted_rows[ranges(starts[near.points], taken)]
        tie, distances = np.repeat(tie, taken), np.repeat(near.distances, taken)
        queries, turns = near.query_of_each_tie()[tie], self._turns[rows]
        if leave_out:
            is_other = rows != queries
            rows, tie, distances, queries = rows[is_other], tie[is_other], distances[is_other], queries[is_other]
            turns = self._turns_of_one_fewer[rows - (rows > queries)]
        order = np.argsort(tie * len(self._turns) + turns)  # this moves rows only within their tie
        rows, distances, sizes = rows[order], distances[order], np.bincount(tie)
        if self.ties == "random":
            kept = near.rows_before[tie] + np.arange(len(rows)) - offsets_of(sizes)[tie] < k
            return Members(queries[kept], rows[kept], distances[kept], np.full(kept.sum(), 1 / k))
        if self.ties == "share":
            return Members(queries, rows, distances, np.minimum(1, (k - near.rows_before) / sizes)[tie] / k)
        return Members(queries, rows, distances, 1 / np.bincount(queries)[queries])


def _running_means(worth: Array, ks: Array) -> Array:
    """The mean of the first k places. worth: (outputs, queries * max(ks)). The result: (outputs, queries, ks)."""
    return worth.reshape(len(worth), -1, ks.max()).cumsum(axis=2)[:, :, ks - 1] / ks
