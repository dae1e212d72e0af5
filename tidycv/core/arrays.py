"""Small array routines that several parts need."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

ROUNDING = 1e-13
"""Numbers that differ by under this share of their size are equal. A sum of thousands of parts errs by less."""


def offsets_of(lengths: ArrayLike) -> Array:
    """The start of each of some consecutive runs, and then the end of the last: [2, 3] gives [0, 2, 5]."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate `range(start, start + length)` over both arrays."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def sort_codes(codes: Array, count: int) -> tuple[Array, Array]:
    """Sort the rows by their codes, stably. Returns that order, and the position in it at which each code starts."""
    # NumPy sorts integers of up to 16 bits by radix.
    order = np.argsort(codes.astype(np.min_scalar_type(count), copy=False), kind="stable")
    return order, offsets_of(np.bincount(codes, minlength=count))


def rows_by_code(codes: Array, count: int) -> list[Array]:
    """The ascending row numbers of each code from 0 to `count - 1`."""
    order, offsets = sort_codes(codes, count)
    bounds = offsets.tolist()
    return [order[start:stop] for start, stop in itertools.pairwise(bounds)]


def all_below(positions: Array, size: int) -> bool:
    """Whether all of `positions` point into something of this `size`."""
    return not positions.size or bool(positions.min() >= 0 and positions.max() < size)


def rows_unless_all(flags: Array) -> Array | None:
    """The flagged row numbers, or None if that is every row, so that callers can skip a copy."""
    return None if flags.all() else np.flatnonzero(flags)


def at_rows(values: Array, rows: Array | None) -> Array:
    """The values in some rows, where None means all."""
    return values if rows is None else values[rows]


def largest(values: Array) -> float:
    """The largest absolute value, or NaN if there is one."""
    return float(np.maximum(values.max(), -values.min()))


def is_constant(low: ArrayLike, high: ArrayLike) -> Array:
    """Whether the numbers from `low` to `high` are equal up to rounding, as sums of shares are.

    Dividing such a column by its standard deviation would make a predictor of its rounding errors.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        width = np.abs(np.subtract(high, low))
    return np.asarray(np.equal(low, high) | (width < ROUNDING * np.minimum(np.abs(low), np.abs(high))))


def complement(rows: Array, n: int) -> Array:
    """The ascending row numbers below `n` that are not in `rows`."""
    kept = np.ones(n, dtype=bool)
    kept[rows] = False
    return np.flatnonzero(kept)


def quantiles(values: Array, probs: ArrayLike) -> Array:
    """R's default quantiles. They round as R's do, so that a value on a break falls in the same bin as in R."""
    ordered = np.sort(values)
    index = 1 + (len(ordered) - 1) * np.asarray(probs, dtype=float)
    low, high = ordered[np.floor(index).astype(int) - 1], ordered[np.ceil(index).astype(int) - 1]
    weight = index - np.floor(index)
    with np.errstate(invalid="ignore"):
        return np.where(low == high, low, (1 - weight) * low + weight * high)


def distinct_rows(columns: Array) -> tuple[Array, Array]:
    """Find the equal rows of a finite matrix of shape (columns, rows), by sorting a weighted sum of its columns.

    Returns one row number for each distinct row, and every row's position among those. Unequal rows are never merged,
    but equal ones stay apart if they are too few to repay the sort.
    """
    n = columns.shape[1]
    if n < 2:
        return np.arange(n), np.arange(n)
    sample = columns[:, np.unique(np.random.default_rng(0).integers(n, size=8 * int(n**0.5)))]
    scale = np.abs(sample).max(axis=1)
    mix = np.sqrt(np.arange(len(columns)) + np.pi) / np.where(scale > 0, scale, 1)
    # If a good share of the rows had a twin, this sample would hold some.
    if len(np.unique(mix @ sample)) == sample.shape[1]:
        return np.arange(n), np.arange(n)
    key = mix @ columns
    order = np.argsort(key)
    is_new = np.concatenate(([True], np.diff(key[order]) != 0))
    first, inverse = order[is_new], np.empty(n, dtype=np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    # Unequal rows can have the same weighted sum, so compare each row with the one that stands for it.
    twin, differs = first[inverse], np.zeros(n, dtype=bool)
    for column in columns:
        differs |= column != column[twin]
    apart = np.flatnonzero(differs)
    inverse[apart] = len(first) + np.arange(len(apart))
    return np.concatenate((first, apart)), inverse


def rank_within(codes: Array) -> Array:
    """For each code, how many equal ones come before it."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), dtype=np.int64)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks
