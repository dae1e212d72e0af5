"""Exact search for the nearest points: a k-d tree in few dimensions, and matrix products in many.

The products use |q - p|^2 = |q|^2 + [q, 1] . [-2 p, |p|^2], so that one matrix product compares many queries q with
all the points p. It runs in single precision and only makes a shortlist, whose distances are then measured exactly.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing

_GROUP = 16  # the shortlist is made in two steps, first of groups of this many points
_FARTHEST = 1e12  # coordinates are clipped here, so that their squares fit in single precision
_ROUNDING = 1.2e-7  # of single precision


class Shortlist(NamedTuple):
    """Some near points for each query. Every point that is nearer than the query's `horizon` is among them.

    distances, points: (queries, count), nearest first. horizon: (queries,).
    """

    distances: Array
    points: Array
    horizon: Array

    @staticmethod
    def in_order(distances: Array, points: Array, horizon: Array) -> "Shortlist":
        order = np.argsort(distances)
        return Shortlist(np.take_along_axis(distances, order, 1), np.take_along_axis(points, order, 1), horizon)


def sample_of(points: Array) -> Array:
    """A few hundred evenly spaced rows, which are enough to find the middle of the points."""
    return points[:: 1 + len(points) // 256]


class Search:
    """Finds the nearest of `points`, of shape (points, columns). `dimensions` is how many axes vary freely."""

    def __init__(self, points: Array, dimensions: float) -> None:
        self.points, self.dimensions = points, dimensions

    def prepare(self, queries: int, count: int) -> None:
        """Choose the quicker method for that many queries, and build what it needs before threads share it."""
        n, width = self.points.shape
        # These costs are in microseconds, as measured on normal points.
        by_tree = (count + 10) / 4 * 1.7 ** (min(self.dimensions, 30) - 5) * (n / 24_000) ** 0.25
        by_products = n * (4e-4 + 1e-5 * width) + 0.15 * count + 1
        building_tree = 0 if "_tree" in vars(self) else 0.1 * n
        self._uses_tree = queries * (by_products - by_tree) > building_tree
        _ = self._tree if self._uses_tree else self._table

    def nearest(self, queries: Array, count: int) -> Shortlist:
        """A shortlist of `count` points for each row of `queries`."""
        if count >= len(self.points):
            everything = np.broadcast_to(np.arange(len(self.points)), (len(queries), len(self.points)))
            return Shortlist.in_order(self.distances(queries, everything), everything, np.full(len(queries), np.inf))
        if self._uses_tree:
            return self._by_tree(queries, count)
        step = max(8, 2**19 // len(self.points))
        parts = [self._by_products(queries[start : start + step], count) for start in range(0, len(queries), step)]
        found, horizon, is_blurred = (np.concatenate(side) for side in zip(*parts, strict=True))
        if is_blurred.any():
            _, found[is_blurred], horizon[is_blurred] = self._by_tree(queries[is_blurred], count)
        return Shortlist.in_order(self.distances(queries, found), found, horizon)

    def distances(self, queries: Array, found: Array, stretch: Array | None = None) -> Array:
        """The exact distance from each query to each of its `found` points, of shape (queries, count).

        `stretch`, of shape (queries, columns), multiplies the differences along each axis.
        """
        squares = np.empty(found.shape)
        step = max(1, 2**17 // max(1, found.shape[1] * queries.shape[1]))
        for part in (slice(start, start + step) for start in range(0, len(queries), step)):
            differences = self.points.take(found[part], axis=0) - queries[part, None]
            if stretch is not None:
                differences *= stretch[part, None]
            squares[part] = np.einsum("ijk,ijk->ij", differences, differences)
        return np.sqrt(squares)

    @cached_property
    def _tree(self) -> Any:
        with importing():
            from scipy.spatial import KDTree
        return KDTree(self.points, leafsize=48, balanced_tree=False)

    def _by_tree(self, queries: Array, count: int) -> Shortlist:
        distances, found = self._tree.query(queries, count)
        return Shortlist(distances, found, distances[:, -1])

    @cached_property
    def _origin_and_unit(self) -> tuple[Array, float]:
        """Medians, which keep the bulk of the points small and precise however far off an outlier lies."""
        sample = sample_of(self.points)
        origin = np.median(sample, axis=0)
        return origin, float(np.median(np.abs(sample - origin).max(axis=1))) or 1.0

    def _rescaled(self, points: Array) -> Array:
        """Clipping only brings points closer together, so a horizon that is found after it still holds."""
        origin, unit = self._origin_and_unit
        return np.clip((points - origin) / unit, -_FARTHEST, _FARTHEST)

    @cached_property
    def _table(self) -> Array:
        """A column [-2 p, |p|^2] for each point p. Remote dummies pad it to a whole number of groups."""
        points, n = self._rescaled(self.points), len(self.points)
        table = np.zeros((points.shape[1] + 1, n + -n % _GROUP), dtype=np.float32)
        table[:-1, :n] = -2 * points.T
        table[-1, :n] = np.einsum("ij,ij->i", points, points)
        table[-1, n:] = 1e30
        return table

    def _by_products(self, queries: Array, count: int) -> tuple[Array, Array, Array]:
        """Each query's `count` near points in no order, its horizon, and whether rounding blurs its distances.

        That happens in a cluster far from the origin, such as the rows where 999999 stands for a missing value.
        """
        table, n = self._table, len(queries)
        augmented = np.ones((n, len(table)), dtype=np.float32)
        augmented[:, :-1] = self._rescaled(queries)
        squared_norms = np.einsum("ij,ij->i", augmented[:, :-1], augmented[:, :-1], dtype=float)
        found, largest = _smallest(augmented @ table, count)
        squared_reach = np.maximum(largest + squared_norms, 0)
        # Rounding is relative to (|q| + |p|)^2, and a point within reach has |p| <= |q| + reach.
        error = _ROUNDING * (len(table) + 4) * (2 * np.sqrt(squared_norms) + np.sqrt(squared_reach)) ** 2 + 1e-30
        horizon = self._origin_and_unit[1] * np.sqrt(np.maximum(squared_reach - error, 0))
        return found, horizon, error > 0.05 * squared_reach


def _smallest(values: Array, count: int) -> tuple[Array, Array]:
    """The columns of the `count` smallest values in each row, and the largest of those values.

    The smallest values lie in the `count` groups with the smallest minima, so only those groups are looked into.
    Group g holds the columns g, g + groups, g + 2 groups, and so on.
    """
    (n, width), rows = values.shape, np.arange(len(values))[:, None]
    groups, columns = width // _GROUP, np.broadcast_to(np.arange(width), values.shape)
    if groups > 4 * count:
        best = np.argpartition(values.reshape(n, _GROUP, groups).min(axis=1), count - 1)[:, :count]
        columns = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(n, -1)
        values = values.take(columns + rows * width)
    picks = np.argpartition(values, count - 1)[:, :count]
    return columns[rows, picks], values[rows[:, 0], picks[:, -1]]
