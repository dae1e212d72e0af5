"""Arrange the random effects so that their equations can be solved without a sparse Cholesky factor.

Z has a column for each effect of each level, q in all, and is never formed. The factor with the most levels starts a
`chain`, in which each level lies inside one level of the next factor. Each link of the chain is a stack of small
matrices. The other factors are `crossed`, and share one dense matrix.

A vector of effects has the shape (..., q). A block's part of it is (..., columns, levels), flattened.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tidycv.core.arrays import Array, offsets_of, rank_within
from tidycv.core.checks import InputError, listing
from tidycv.core.running.notices import importing

MOST_CROSSED = 5_000
"""Effects in the dense matrix. At this size it takes 200 MB, and each step of a fit takes seconds."""
_FEW_CROSSED = 100  # up to here, the dense matrix is quicker than slots
_WIDEST_BLOCK = 24


class RandomDesign(NamedTuple):
    """One grouping factor: each row's level among `count`, and the `columns` (k, rows) whose effects vary by level.

    `terms` (k,) numbers the term of each column. Only the effects of one term are correlated.
    """

    name: str
    codes: Array
    levels: int
    columns: Array
    terms: Array


@dataclass(eq=False)
class Block:
    """The effects that belong to each level of one factor.

    A factor that is nested in this one, but not in the chain, has a slot here for each of its levels within a level.
    `places` gives the position of each of the `columns` among those of all the designs, and `slots` its slot.
    """

    codes: Array
    count: int
    columns: Array
    places: Array
    slots: Array

    @property
    def width(self) -> int:
        return len(self.places)

    def own_part(self, matrix: Array) -> Array:
        """A matrix over the columns of all the designs, (..., K, K), as it applies to one level: (..., k, k)."""
        return matrix[..., self.places[:, None], self.places] * (self.slots[:, None] == self.slots)


class Home(NamedTuple):
    """Where a design's effects are: level j has the columns `columns[:, j]` of the level `levels[j]` of a `block`."""

    block: Block
    columns: Array
    levels: Array


@dataclass(eq=False)
class Cells:
    """The pairs of a `level` of a link in the chain and a crossed `effect` that share a row, sorted by level."""

    level: Array
    effect: Array
    shape: tuple[int, int]

    @staticmethod
    def of(levels: Array, effects: Array, shape: tuple[int, int]) -> tuple["Cells", Array]:
        """The distinct pairs, and the cell of each pair that was given."""
        keys, found = np.unique(levels * shape[1] + effects, return_inverse=True)
        return Cells(keys // max(shape[1], 1), keys % max(shape[1], 1), shape), found.reshape(effects.shape)

    @cached_property
    def starts(self) -> Array:
        """The first cell of each level."""
        return np.searchsorted(self.level, np.arange(self.shape[0] + 1))

    def matrix(self, values: Array) -> Any:
        """A value for each cell as a matrix (levels, effects), which is sparse if that is quicker."""
        if self.shape[0] * self.shape[1] <= max(20_000, 6 * len(values)):
            matrix = np.zeros(self.shape)
            matrix[self.level, self.effect] = values
            return matrix
        with importing():
            from scipy.sparse import csr_array

        return csr_array((values, self.effect, self.starts), shape=self.shape)

    def product(self, matrix: Any, square: Array) -> Array:
        """`matrix @ square` in the cells alone, a few levels at a time."""
        found = np.empty(len(self.level))
        step = 2**20 // self.shape[1]
        for first in range(0, self.shape[0], step):
            last = min(first + step, self.shape[0])
            cells = slice(self.starts[first], self.starts[last])
            found[cells] = (matrix[first:last] @ square)[self.level[cells] - first, self.effect[cells]]
        return found


class Products(NamedTuple):
    """Z'WZ in three parts. C counts the columns of the chain, and m the levels of its first link.

    local: (C, C, m), between those columns. linked: (C, cells), between those and the crossed effects.
    crossed: (effects, effects).
    """

    local: Array
    linked: Array
    crossed: Array


def sum_by(codes: Array, values: Array, count: int) -> Array:
    """Sum the last axis of `values` within each of `count` codes."""
    sums = np.empty((*values.shape[:-1], count))
    for at in np.ndindex(values.shape[:-1]):
        sums[at] = np.bincount(codes, values[at], count)
    return sums


def parents_of(codes: Array, count: int, outer: Array) -> Array | None:
    """The outer code of each of `count` levels, or None if some level has more than one."""
    parents = np.zeros(count, dtype=np.int64)
    parents[codes] = outer
    return parents if np.array_equal(parents[codes], outer) else None


class Layout:
    """The `blocks` of some designs, which come in order of falling numbers of levels."""

    def __init__(self, designs: Sequence[RandomDesign]) -> None:
        self.chain: list[Block] = []
        self.crossed: list[Block] = []
        self.parents: list[Array] = []  # for each link but the last, the level of the next that holds each of its own
        self.homes = self._arrange(designs)
        self.blocks = self.chain + self.crossed
        self.ends = offsets_of([block.width * block.count for block in self.blocks])
        self.size = int(self.ends[-1])
        self.crossed_size = self.size - int(self.ends[len(self.chain)])
        if self.crossed_size > MOST_CROSSED:
            names = [one.name for one, home in zip(designs, self.homes, strict=True) if home.block in self.crossed]
            raise InputError(
                f"{listing(names)} would have {self.crossed_size:,} effects that are crossed with {designs[0].name}, "
                f"over the limit of {MOST_CROSSED:,}; drop a term or a slope, or merge rare levels"
            )
        self._chain_columns = np.vstack([block.columns for block in self.chain])
        self._find_cells()

    def _arrange(self, designs: Sequence[RandomDesign]) -> list[Home]:
        starts = offsets_of([len(design.columns) for design in designs])
        places = [np.arange(*ends) for ends in pairwise(starts)]
        homes = [self._in_chain(design, own) for design, own in zip(designs, places, strict=True)]
        return [
            home or self._in_slots(design, own) or _as_block(design, own, self.crossed)
            for home, design, own in zip(homes, designs, places, strict=True)
        ]

    def _in_chain(self, design: RandomDesign, places: Array) -> Home | None:
        if self.chain:
            last = self.chain[-1]
            parents = parents_of(last.codes, last.count, design.codes)
            if parents is None or design.levels == last.count:
                return None
            self.parents.append(parents)
        return _as_block(design, places, self.chain)

    def _in_slots(self, design: RandomDesign, places: Array) -> Home | None:
        """A home for `s:b` beside the chain of `s:a` and `s`, or for a factor with the same groups as another."""
        width = len(places)
        for block in self.chain:
            parents = parents_of(design.codes, design.levels, block.codes)
            if parents is None:
                continue
            slot = rank_within(parents)
            slots = int(slot.max()) + 1
            if slots > 1 and (design.levels * width <= _FEW_CROSSED or block.width + slots * width > _WIDEST_BLOCK):
                return None
            home = Home(block, block.width + slot * width + np.arange(width)[:, None], parents)
            row_slots = slot[design.codes]
            block.columns = np.vstack([block.columns, *(design.columns * (row_slots == at) for at in range(slots))])
            block.places = np.append(block.places, np.tile(places, slots))
            block.slots = np.append(block.slots, np.repeat(np.arange(slots), width))
            return home
        return None

    def _find_cells(self) -> None:
        """Each row has an entry for each crossed column: its value, and the number of the effect that it multiplies."""
        first = self.chain[0]
        numbers = self.crossed_parts(np.arange(self.crossed_size))
        effects = [own[:, block.codes] for block, own in zip(self.crossed, numbers, strict=True)]
        no_entries = np.empty((0, len(first.codes)), dtype=np.int64)
        self._entry_effects = np.vstack([no_entries, *effects])
        self._entry_values = np.vstack([no_entries, *(block.columns for block in self.crossed)])
        cells, self._entry_cells = Cells.of(first.codes, self._entry_effects, (first.count, self.crossed_size))
        self.cells = [cells]
        self.parent_cells = []
        for parents, block in zip(self.parents, self.chain[1:], strict=True):
            cells, found = Cells.of(parents[cells.level], cells.effect, (block.count, self.crossed_size))
            self.cells.append(cells)
            self.parent_cells.append(found)

    def parts(self, effects: Array) -> list[Array]:
        """Views of (..., q) as (..., columns, levels) for each block."""
        return _cut(effects, self.blocks)

    def crossed_parts(self, effects: Array) -> list[Array]:
        """The same for the crossed effects alone."""
        return _cut(effects, self.crossed)

    def sums(self, values: Array, weights: Array | None = None) -> Array:
        """Z'W values: (..., rows) gives (..., q). The lines go one at a time, to stay in the processor's cache."""
        sums = np.empty((*values.shape[:-1], self.size))
        for block, part in zip(self.blocks, self.parts(sums), strict=True):
            for at, column in enumerate(block.columns):
                weighted = column if weights is None else column * weights
                for line in np.ndindex(values.shape[:-1]):
                    part[(*line, at)] = np.bincount(block.codes, values[line] * weighted, block.count)
        return sums

    def on_rows(self, effects: Array) -> Array:
        """Z effects: (..., q) gives (..., rows)."""
        terms = (
            part[..., at, :].take(block.codes, axis=-1) * column
            for block, part in zip(self.blocks, self.parts(effects), strict=True)
            for at, column in enumerate(block.columns)
        )
        return sum(terms, next(terms))

    def products(self, weights: Array) -> Products:
        """Z'WZ."""
        first, columns, size = self.chain[0], self._chain_columns, self.crossed_size
        weighted = columns * weights
        local = np.empty((len(columns), len(columns), first.count))
        for at, column in enumerate(weighted):
            local[at, at:] = local[at:, at] = sum_by(first.codes, columns[at:] * column, first.count)
        linked = np.zeros((len(columns), len(self.cells[0].level)))
        crossed = np.zeros(size * size)
        for values, effects, cells in zip(self._entry_values, self._entry_effects, self._entry_cells, strict=True):
            linked += sum_by(cells, weighted * values, linked.shape[1])
            pairs = effects * size + self._entry_effects
            crossed += np.bincount(pairs.ravel(), (self._entry_values * (values * weights)).ravel(), size * size)
        return Products(local, linked, crossed.reshape(size, size))

    def row_variances(self, covariance: Products) -> Array:
        """The diagonal of Z C Z', given C in the places where Z'WZ is not zero."""
        columns = self._chain_columns
        total = np.einsum("an,abn,bn->n", columns, covariance.local.take(self.chain[0].codes, axis=-1), columns)
        for values, effects, cells in zip(self._entry_values, self._entry_effects, self._entry_cells, strict=True):
            with_chain = (columns * covariance.linked[:, cells]).sum(axis=0)
            with_crossed = (self._entry_values * covariance.crossed[effects, self._entry_effects]).sum(axis=0)
            total += values * (2 * with_chain + with_crossed)
        return total


def _as_block(design: RandomDesign, places: Array, blocks: list[Block]) -> Home:
    blocks.append(Block(design.codes, design.levels, design.columns, places, np.zeros_like(places)))
    return Home(blocks[-1], np.arange(len(places))[:, None], np.arange(design.levels))


def _cut(effects: Array, blocks: Sequence[Block]) -> list[Array]:
    parts, start = [], 0
    for block in blocks:
        stop = start + block.width * block.count
        parts.append(effects[..., start:stop].reshape(*effects.shape[:-1], block.width, block.count))
        start = stop
    return parts
