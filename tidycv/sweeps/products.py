"""Sums over the training rows of many folds: cross-products, and sums within the levels of a factor.

Nothing here solves anything. The sweeps take these sums, and solve each fold from them.
"""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import sums_by_level
from tidycv.linalg.qr import cross_products, weighted_products
from tidycv.resample.folds import Folds


class Products(NamedTuple):
    """The `matrices` X'X of some folds, (folds, p, p), and the `squares`, (folds, p), that set their rounding.

    Those are a fold's own sums of squares, unless it was found by subtraction from the total. Then they are the
    total's, since a huge held-out value can swamp what is left.
    """

    matrices: Array
    squares: Array


class FoldProducts:
    """The cross-products of some `columns`, (p, n), over all rows and over each fold's training rows."""

    def __init__(self, folds: Folds, columns: Array) -> None:
        self.folds = folds
        self.columns = columns
        self._held_out = None
        p, n = columns.shape
        if n >= max(1000, p) * len(folds) and folds.partition_data:
            # The held-out parts add up to the total, so one pass over tall data gives both.
            self._held_out = folds.stored_sums(np.arange(len(folds)), self._add_up, (p, p))
            self.total = self._held_out.sum(axis=0)
        else:
            self.total = cross_products(columns)

    @np.errstate(all="ignore")
    def _add_up(self, rows: Array) -> Array:
        block = self.columns.take(rows, axis=1, mode="clip").transpose(1, 0, 2)
        return block @ block.transpose(0, 2, 1)

    @np.errstate(all="ignore")
    def of(self, which: Array) -> Products:
        folds = self.folds
        p, n = self.columns.shape
        are_draws = not folds.inverted[which].any() and folds.train_sizes[which].min() >= n
        if self._held_out is not None:
            matrices = self.total - self._held_out[which]
        elif are_draws and len(which) > p:  # many bootstrap samples are quickest as counts times each row's products
            steps = np.array_split(which, min(len(which), 1 + len(which) * n // 2**21))
            matrices = np.concatenate([weighted_products(self.columns, folds.counts(step)) for step in steps])
        else:
            matrices = folds.train_sums(which, self.total, self._add_up)
        own_squares = matrices.diagonal(axis1=1, axis2=2)
        return Products(matrices, np.where(folds.inverted[which, None], self.total.diagonal(), own_squares))


class FoldLevelSums:
    """The sums of some `lines`, (lines, n), within each level, over all rows and over each fold's training rows."""

    def __init__(self, folds: Folds, codes: Array, levels: int, lines: Array) -> None:
        self.folds = folds
        self.codes, self.levels = codes, levels
        self.lines = lines
        self.total = sums_by_level(codes, levels, lines)

    def _add_up(self, rows: Array) -> Array:
        keys = self.codes[rows] + self.levels * np.arange(len(rows))[:, None]
        sums = sums_by_level(keys.ravel(), len(rows) * self.levels, self.lines.take(rows.ravel(), axis=1))
        return sums.reshape(len(self.lines), len(rows), self.levels).transpose(1, 0, 2)

    def of(self, which: Array) -> Array:
        """The sums of some folds: (folds, lines, levels)."""
        return self.folds.train_sums(which, self.total, self._add_up)
