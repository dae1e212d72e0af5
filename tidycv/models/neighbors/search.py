"""Exact nearest-point search: a k-d tree in few dimensions, matrix products in many."""

from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.notices import importing

_GROUP = 16


class Search:
    """Finds the nearest of `points`, which has a row per point. `dimensions` is how many of its axes vary freely."""

    def __init__(self, points: Array, dimensions: int) -> None:
        self.points, self.dimensions = points, dimensions

    def __reduce__(self) -> tuple[Any, ...]:
        return Search, (self.points, self.dimensions)

    def prepare(self, queries: int, count: int) -> None:
        """Choose the quicker method for that many queries, and build what it needs before threads share it."""
        n, width = self.points.shape
        # Both in microseconds, as measured on normal points.
        by_tree = (count + 10) / 4 * 1.7 ** (min(self.dimensions, 30) - 5) * (n / 24_000) ** 0.25
        by_products = n * (4e-4 + 1e-5 * width) + 0.15 * count + 1
        self._uses_tree = queries * (by_products - by_tree) > 0.1 * n * ("_tree" not in vars(self))
        _ = self._tree if self._uses_tree else self._single

    def nearest(self, queries: Array, count: int) -> tuple[Array, Array, Array]:
        """For each query, the ascending distances and the numbers of `count` near points, and a horizon.

        Every point nearer than the horizon is among them.
        """
        if count >= len(self.points):
            everything = np.broadcast_to(np.arange(len(self.points)), (len(queries), len(self.points)))
            return *self._measure(queries, everything), np.full(len(queries), np.inf)
        if self._uses_tree:
            distances, found = self._tree.query(queries, count)
            return distances, found, distances[:, -1]
        step = max(8, 2**19 // len(self.points))
        parts = [self._screen(queries[start : start + step], count) for start in range(0, len(queries), step)]
        found, horizon = (np.concatenate(side) for side in zip(*parts, strict=True))
        return *self._measure(queries, found), horizon

    @cached_property
    def _tree(self) -> Any:
        with importing():
            from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=48, balanced_tree=False)

    @cached_property
    def _single(self) -> tuple[Array, Array, float]:
        """The centre and unit of the points, and in those the single-precision matrix that gives squared distances."""
        centre = self.points.mean(axis=0)
        unit = float(np.abs(self.points - centre).max(initial=0)) or 1.0
        points = (self.points - centre) / unit
        table = np.zeros((points.shape[1] + 1, len(points) + -len(points) % _GROUP), dtype=np.float32)
        table[-1] = 1e30
        table[:-1, : len(points)], table[-1, : len(points)] = -2 * points.T, np.einsum("ij,ij->i", points, points)
        return table, centre, unit

    def _screen(self, queries: Array, count: int) -> tuple[Array, Array]:
        """Pick candidates in single precision. The horizon allows for the most that rounding can do."""
        table, centre, unit = self._single
        moved = np.ones((len(queries), len(table)), dtype=np.float32)
        moved[:, :-1] = np.clip((queries - centre) / unit, -1e12, 1e12)
        squares = np.einsum("ij,ij->i", moved[:, :-1], moved[:, :-1], dtype=float)
        rough, groups = moved @ table, table.shape[1] // _GROUP
        lines = np.arange(len(queries))[:, None]
        candidates = np.broadcast_to(np.arange(table.shape[1]), rough.shape)
        if groups > 4 * count:  # the nearest points lie in the groups whose own nearest are nearest
            best = np.argpartition(rough.reshape(len(queries), _GROUP, groups).min(axis=1), count - 1)[:, :count]
            candidates = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(queries), -1)
            rough = rough.take(candidates + lines * table.shape[1])
        picks = np.argpartition(rough, count - 1)[:, :count]
        reach = np.maximum(rough[lines[:, 0], picks[:, -1]] + squares, 0)
        # A point within reach is no further from the centre than the query's distance from it plus the reach.
        error = 1.2e-7 * (len(table) + 4) * (2 * np.sqrt(squares) + np.sqrt(reach)) ** 2 + 1e-30
        return candidates[lines, picks], unit * np.sqrt(np.maximum(reach - error, 0))

    def _measure(self, queries: Array, found: Array) -> tuple[Array, Array]:
        distances = np.empty(found.shape)
        step = max(1, 2**17 // max(1, found.shape[1] * queries.shape[1]))
        for part in (slice(start, start + step) for start in range(0, len(queries), step)):
            gaps = self.points[found[part]] - queries[part, None]
            distances[part] = np.einsum("ijk,ijk->ij", gaps, gaps)
        order = np.argsort(distances)
        return np.sqrt(np.take_along_axis(distances, order, 1)), np.take_along_axis(found, order, 1)
