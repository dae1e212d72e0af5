"""Many resamples of one frame, laid out for array code."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.core.rows import Resample
from tidycv.core.running.threads import thread_map
from tidycv.resample.cells import empty_rows


class Stack(NamedTuple):
    """The same stretch of some row lists, which are those at `positions`."""

    positions: Array
    start: int
    stretches: list[Array]

    @property
    def rows(self) -> Array:
        """The row numbers, (lists, length). They are put together only now, by the thread that reads them."""
        return self.stretches[0][None] if len(self.stretches) == 1 else np.array(self.stretches)


def stacks(lists: Sequence[Array], which: Array, budget: int, *, whole: bool = False) -> list[Stack]:
    """Stack the row lists `which` by equal length, about `budget` rows at a time. Long ones are cut, unless `whole`.

    The same stretch of several long lists is stacked, since for folds it lies in the same stretch of the data, and a
    gather then reads each part of that into the cache only once.
    """
    step = sys.maxsize if whole else max(1024, budget // max(len(which), 1))
    alike: dict[tuple[int, int], list[int]] = {}
    for at in which.tolist():
        length = len(lists[at])
        for start in range(0, length, step):
            alike.setdefault((start, min(start + step, length)), []).append(at)
    found = []
    for (start, stop), positions in sorted(alike.items()):
        count = max(1, budget // (stop - start))
        for first in range(0, len(positions), count):
            part = positions[first : first + count]
            found.append(Stack(np.array(part), start, [lists[at][start:stop] for at in part]))
    return found


@dataclass(frozen=True, eq=False)
class Folds:
    """For each fold, the training `Resample` and the rows to predict, which are called its targets."""

    data: pl.DataFrame
    train: Sequence[Resample]
    targets: Sequence[Array]

    def __len__(self) -> int:
        return len(self.train)

    @cached_property
    def lengths(self) -> Array:
        return np.fromiter(map(len, self.targets), np.int64, len(self))

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.lengths)

    @cached_property
    def rows(self) -> Array:
        """The targets of all folds, end to end."""
        return np.concatenate(self.targets)

    @cached_property
    def stored(self) -> list[Array]:
        """The rows that each training `Resample` stores: those it leaves out if `inverted`, else its own."""
        return [cell.rows for cell in self.train]

    @cached_property
    def inverted(self) -> Array:
        return np.fromiter((cell.inverted for cell in self.train), bool, len(self))

    @cached_property
    def train_sizes(self) -> Array:
        sizes = np.fromiter(map(len, self.stored), np.int64, len(self))
        return np.where(self.inverted, self.data.height - sizes, sizes)

    @cached_property
    def leaves_one_out(self) -> bool:
        """Whether every fold predicts one row from all the others."""
        if not (self.inverted.all() and (self.lengths == 1).all()):
            return False
        if all(stored is target for stored, target in zip(self.stored, self.targets, strict=True)):
            return True
        # Wholly empty rows are left out of every training part, and no fit would use them.
        empty = empty_rows(self.data)
        if any(len(rows) != len(empty) + 1 for rows in self.stored):
            return False
        stored = np.array(self.stored)
        return np.array_equal(stored[stored != self.rows[:, None]], np.tile(empty, len(self)))

    @cached_property
    def partition_data(self) -> bool:
        """Whether each row is left out of exactly one training part, as in k-fold cross-validation."""
        n = self.data.height
        if not self.inverted.all() or sum(map(len, self.stored)) != n:
            return False
        is_left_out = np.zeros(n, dtype=bool)
        for rows in self.stored:
            is_left_out[rows] = True
        return bool(is_left_out.all())

    @cached_property
    def are_small(self) -> bool:
        """Whether training parts are so small, as with a fit per group, that a pass over all rows for each is waste."""
        return self.data.height > max(1000, 10 * self.train_sizes.mean())

    def slots(self, folds: Array) -> Array | slice:
        """Where the targets of some ascending folds lie in `rows`."""
        if len(folds) and folds[-1] - folds[0] == len(folds) - 1:
            return slice(self.offsets[folds[0]], self.offsets[folds[-1] + 1])
        return ranges(self.offsets[folds], self.lengths[folds])

    def any_target(self, flags: Array, folds: Array | slice = slice(None)) -> Array:
        """Which of some `folds` have a flagged target, given a flag for each of their targets."""
        ends = offsets_of(self.lengths[folds])
        return np.diff(offsets_of(flags)[ends]) > 0

    def counts(self, folds: Array) -> Array:
        """How often each row of the data is in the training part of some folds: (folds, rows), as floats."""
        n = self.data.height
        lists = [self.stored[fold] for fold in folds.tolist()]
        if self.inverted[folds].all():
            counts = np.ones((len(lists), n))
            for line, rows in zip(counts, lists, strict=True):
                line[rows] = 0
            return counts
        starts = np.arange(len(lists)) * n
        keys = np.concatenate(lists) + np.repeat(starts, list(map(len, lists)))
        counts = np.bincount(keys, minlength=len(lists) * n).reshape(len(lists), n).astype(float)
        return np.subtract(1, counts, out=counts, where=self.inverted[folds, None])

    def chunks(self, values_per_fold: int) -> Iterator[Array]:
        """The folds, in runs that keep the working arrays to some tens of megabytes."""
        step = max(1, 2**22 // max(values_per_fold, 1))
        return (np.arange(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def training_rows(self, values_per_row: int) -> Iterator[tuple[Array, Array | None, Array]]:
        """The training parts in chunks of `(folds, rows, counts)`, where `counts` has a line per fold.

        Small parts of like size are stacked as `rows`, which is padded by rows that count 0. Otherwise `rows` is None,
        and `counts` covers the whole data.
        """
        if not self.are_small:
            yield from ((which, None, self.counts(which)) for which in self.chunks(self.data.height))
            return
        classes = np.ceil(2 * np.log2(np.maximum(self.train_sizes, 1)))
        for alike in (np.flatnonzero(classes == size) for size in np.unique(classes)):
            longest = self.train_sizes[alike].max()
            pieces = 1 + len(alike) * longest * values_per_row // 2**22
            for which in np.array_split(alike, min(len(alike), pieces)):
                is_real = np.arange(longest) < self.train_sizes[which, None]
                rows = np.zeros(is_real.shape, dtype=np.int64)
                rows[is_real] = np.concatenate([self.train[fold].idx for fold in which.tolist()])
                yield which, rows, is_real.astype(float)

    def train_sums(self, folds: Array, total: Array, add_up: Callable[[Array], Array]) -> Array:
        """A sum over the training rows of each of `folds`, touching as few rows as possible.

        `add_up` takes a stack of row lists and gives a sum for each. `total` is the sum over the whole data, from
        which a fold that stores the rows it leaves out subtracts them.
        """
        sums = self.stored_sums(folds, add_up, total.shape)
        inverted = self.inverted[folds]
        sums[inverted] = total - sums[inverted]
        return sums

    def stored_sums(self, folds: Array, add_up: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
        """A sum of some `shape` over the `stored` rows of each of `folds`. A growing window adds only its new rows."""
        lists = [self.stored[fold] for fold in folds.tolist()]
        tokens = [self.train[fold].nested_in for fold in folds.tolist()]
        grown = [
            i
            for i in range(1, len(lists))
            if tokens[i] is not None and tokens[i] is tokens[i - 1] and len(lists[i]) >= len(lists[i - 1])
        ]
        for i in reversed(grown):
            lists[i] = lists[i][len(lists[i - 1]) :]
        values_per_row = shape[0]
        work = stacks(lists, np.arange(len(lists)), max(64, 2**19 // values_per_row, values_per_row))
        found = thread_map(lambda stack: add_up(stack.rows), work, sum(map(len, lists)) * values_per_row)
        sums = np.zeros((len(folds), *shape))
        for stack, added in zip(work, found, strict=True):
            sums[stack.positions] += added
        for i in grown:
            sums[i] += sums[i - 1]
        return sums
