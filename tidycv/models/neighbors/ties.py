"""Find all the training rows that take one of a query's first k places, or that tie for the k-th.

Equal training rows are merged into one point, which has a count of rows. The points at one distance from a query
form a tie, even if there is only one of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.models.neighbors.search import Search, Shortlist

_TIED = 1 + 1e-9  # distances within this ratio are equal


@dataclass(frozen=True, eq=False)
class Queries:
    """The `points` to predict, of shape (queries, columns).

    For leave-one-out, `own_point` gives the training point from which each query's own row is taken away, or -1.
    `stretch`, of the shape of `points`, turns distances into those of the fit that lacks this row.
    """

    points: Array
    own_point: Array | None = None
    stretch: Array | None = None

    def __len__(self) -> int:
        return len(self.points)


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The neighbouring points of some `queries`, laid end to end: query by query, and nearest first.

    points, distances, counts: an entry for each neighbouring point. `counts` is its number of rows.
    tie_starts, rows_before: an entry for each tie. They give its first entry above, and the number of rows that are
    nearer to its query. So each query begins at a tie with no rows before it.
    """

    queries: Array
    points: Array
    distances: Array
    counts: Array
    tie_starts: Array
    rows_before: Array

    def sum_by_tie(self, values: Array) -> Array:
        """Sum the last axis, which has an entry for each neighbouring point, within each tie."""
        is_untied = len(self.tie_starts) == len(self.points)
        return values if is_untied else np.add.reduceat(values, self.tie_starts, axis=-1)

    def tie_of_each_point(self) -> Array:
        return np.repeat(np.arange(len(self.tie_starts)), np.diff(self.tie_starts, append=len(self.points)))

    def query_of_each_tie(self) -> Array:
        return self.queries[np.cumsum(self.rows_before == 0) - 1]


def find_neighbors(
    search: Search, counts: Array, queries: Queries, which: Array, k: int, slack: float
) -> Iterator[Neighbors]:
    """The neighbours of the queries numbered `which`, in batches, out to `slack` times the k-th distance.

    `counts` has the number of rows at each point. Where a tie may run past the end of a query's shortlist, the query
    is searched again with a longer one.
    """
    # Where points hold many rows each, fewer than k will do. One more shows where the last tie ends.
    length = min(k, int(1.5 * k * len(counts) / counts.sum()) + 2) + 1 + (queries.own_point is not None)
    while len(which):
        step, unsettled = max(1, 2**20 // length), []
        for batch in (which[start : start + step] for start in range(0, len(which), step)):
            neighbors, is_settled = _cut_after_kth(batch, *_shortlist(search, counts, queries, batch, length), k, slack)
            unsettled.append(batch[~is_settled])
            if is_settled.any():
                yield neighbors
        which, length = np.concatenate(unsettled), 2 * length + 2


def _shortlist(search: Search, counts: Array, queries: Queries, batch: Array, length: int) -> tuple[Shortlist, Array]:
    """The shortlists of a batch of queries, and the number of rows that each point on them offers to its query."""
    distances, points, horizon = found = search.nearest(queries.points[batch], length)
    if queries.own_point is None:
        return found, counts[points]
    if queries.stretch is not None:
        distances = search.distances(queries.points[batch], points, queries.stretch[batch])
        horizon = horizon * queries.stretch[batch].min(axis=1)  # no distance shrinks by more than this
    own = queries.own_point[batch, None]
    is_emptied = (points == own) & (counts[own] == 1)
    found = Shortlist.in_order(np.where(is_emptied, np.inf, distances), points, horizon)
    return found, counts[found.points] - (found.points == own)


def _cut_after_kth(batch: Array, found: Shortlist, counts: Array, k: int, slack: float) -> tuple[Neighbors, Array]:
    """Cut each shortlist after the tie that holds the k-th row, and flag the queries for which that end is certain.

    counts, and the arrays of `found`: (queries, length). Only the flagged queries are in the result.
    """
    distances, points, horizon = found
    rows_before = counts.cumsum(axis=1) - counts
    # These two have one more column, for the position just past the end of the shortlist.
    starts_tie = np.ones((len(batch), distances.shape[1] + 1), dtype=bool)
    np.greater(distances[:, 1:], distances[:, :-1] * _TIED, out=starts_tie[:, 1:-1])
    follows_kth = np.column_stack((rows_before >= k, rows_before[:, -1] + counts[:, -1] >= k))

    ends = (starts_tie & follows_kth).argmax(axis=1)  # 0 if the shortlist holds fewer than k rows
    edge = distances[np.arange(len(batch)), ends - 1] * slack
    is_settled = (ends > 0) & ((edge * _TIED < horizon) | np.isinf(horizon))
    kept = distances <= np.where(is_settled, edge, -1)[:, None]
    starts = np.flatnonzero(starts_tie[:, :-1][kept])
    flat = points[kept], distances[kept], counts[kept]
    return Neighbors(batch[is_settled], *flat, starts, rows_before[kept][starts]), is_settled
