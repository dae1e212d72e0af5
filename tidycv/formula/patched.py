"""A design matrix that differs from another in a few columns, and shares the other's part in its products."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array


class SharedMatrix:
    """A `matrix`, (columns, rows), which remembers its latest products."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self._latest: dict[Hashable, tuple[Array, Array]] = {}

    def _remembered(self, key: Hashable, given: Array, product: Callable[[], Array]) -> Array:
        if key not in self._latest or not np.array_equal(self._latest[key][0], given):
            self._latest[key] = given.copy(), product()
        return self._latest[key][1]

    def times(self, weights: Array) -> Array:
        """`matrix @ weights`."""
        return self._remembered("weights", weights, lambda: self.matrix @ weights)

    def combined(self, betas: Array) -> Array:
        """`betas @ matrix`, as a sum over blocks of columns. Only a block with new coefficients is multiplied again."""
        size = math.isqrt(len(self.matrix)) + 1

        def of_block(start: int) -> Array:
            own = betas[..., start : start + size]
            return self._remembered(start, own, lambda: np.dot(own, self.matrix[start : start + size]))

        def of_all() -> Array:
            total = np.zeros((*betas.shape[:-1], self.matrix.shape[1]))
            for start in range(0, len(self.matrix), size):
                total += of_block(start)
            return total

        return self._remembered("betas", betas, of_all)


@dataclass(frozen=True, eq=False)
class PatchedMatrix:
    """Acts as the `shared` matrix with `patch` in place of the columns at `places`."""

    shared: SharedMatrix
    places: list[int]
    patch: Array

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to this class

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shared.matrix.shape

    @cached_property
    def dense(self) -> Array:
        matrix = self.shared.matrix.copy()
        matrix[self.places] = self.patch
        return matrix

    def __getitem__(self, columns: Any) -> Array:
        return self.dense[columns]

    def __matmul__(self, weights: Array) -> Array:
        sums = self.shared.times(weights).copy()
        sums[self.places] = self.patch @ weights
        return sums

    def __rmatmul__(self, betas: Array) -> Array:
        # To subtract the old columns from a whole product would lose digits, and part the rows that ought to tie.
        others = betas.copy()
        others[..., self.places] = 0
        return self.shared.combined(others) + np.dot(betas[..., self.places], self.patch)
