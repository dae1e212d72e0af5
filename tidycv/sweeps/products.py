"""Sums over the training rows of many folds: cross-products, and sums within the levels of a factor."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import sums_by_level
from tidycv.linalg.qr import weighted_products
from tidycv.resample.folds import Folds


def fold_products(folds: Folds, which: Array, columns: Array, total: Array) -> Array:
    """X'X over the training rows of some folds, (folds, p, p), given `columns` (p, n) and their `total` X'X."""
    p, n = columns.shape
    are_draws = not folds.inverted[which].any() and folds.train_sizes[which].min() >= n
    if are_draws and len(which) > p:  # many bootstrap samples are quickest as counts times each row's products
        steps = np.array_split(which, min(len(which), 1 + len(which) * n // 2**21))
        return np.concatenate([weighted_products(columns, folds.counts(step)) for step in steps])

    def add_up(rows: Array) -> Array:
        block = columns.take(rows, axis=1, mode="clip").transpose(1, 0, 2)
        with np.errstate(all="ignore"):
            return block @ block.transpose(0, 2, 1)

    return folds.train_sums(which, total, add_up, p)


def held_out_products(folds: Folds, columns: Array) -> Array | None:
    """X'X over the rows that each fold leaves out, if a few folds partition tall data.

    Their sum is the total, which saves a pass over the data.
    """
    if columns.shape[1] < 1000 * len(folds) or not folds.partition_data:
        return None
    with np.errstate(all="ignore"):
        return -fold_products(folds, np.arange(len(folds)), columns, np.zeros((len(columns),) * 2))


def rounding_scale(folds: Folds, which: Array, products: Array, total: Array) -> Array:
    """The sums of squares, (folds, p), that the rounding in `fold_products` is relative to.

    A complement is found by subtraction from the total, so a huge held-out value can swamp what is left.
    """
    return np.where(folds.inverted[which, None], total.diagonal(), products.diagonal(axis1=1, axis2=2))


def are_acceptable(rows_by_level: Array) -> Array:
    """Which folds a fit would accept, given their rows by level: it needs two levels, and refuses an ID."""
    return ((rows_by_level > 0).sum(axis=1) > 1) & (rows_by_level.max(axis=1) > 1)


class LevelSums:
    """Least squares beside a coefficient per level is least squares on columns that are centred within the levels."""

    def __init__(self, codes: Array, levels: int, columns: Array, weights: Array) -> None:
        self.codes, self.levels = codes, levels
        # What is summed: the weighted columns, then the weights, then the rows that are used.
        self.lines = np.vstack([columns * weights, weights, weights > 0])
        self.total = self._add_up(np.arange(len(weights))[None])[0]

    def _add_up(self, rows: Array) -> Array:
        keys = (self.codes[rows] + self.levels * np.arange(len(rows))[:, None]).ravel()
        sums = sums_by_level(keys, len(rows) * self.levels, self.lines.take(rows.ravel(), axis=1))
        return sums.reshape(len(self.lines), len(rows), self.levels).transpose(1, 0, 2)

    def of(self, folds: Folds, which: Array) -> tuple[Array, Array, Array]:
        """Three things for each of some folds.

        They are the columns' means by level, (folds, p, levels), with NaN for a level that the fold lacks; what
        centring on those takes from the cross-products; and whether the fold can be solved that way.
        """
        found = folds.train_sums(which, self.total, self._add_up, len(self.lines))
        sums, weights, rows = found[:, :-2], found[:, -2], found[:, -1]
        is_seen = rows > 0
        means = sums / np.where(is_seen, weights, np.inf)[:, None]
        is_precise = (~is_seen | (weights > 1e-6 * self.total[-2])).all(axis=1)
        between = means @ sums.transpose(0, 2, 1)
        return np.where(is_seen[:, None], means, np.nan), between, are_acceptable(rows) & is_precise
