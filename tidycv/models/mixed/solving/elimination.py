"""Solve (G + inverse(S)) b = r for random effects b, where G = Z'WZ, and S = L L' is their covariance.

The links of the chain are eliminated one after another, and the crossed effects last. A level whose own part of G is
`own`, and whose products with the later effects are B, has the covariance K = L inverse(I + L' own L) L' given those
effects, and takes B' K B from their products. S is never inverted, so it may be singular.

A stack of small matrices has the levels as its last axis: (rows, columns, levels).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array
from tidycv.linalg.qr import dense
from tidycv.models.mixed.solving.layout import Cells, Layout, Products, sum_by


def times(left: Array, right: Array) -> Array:
    """The product of two stacks. `right` may have more axes in front."""
    return np.einsum("abm,...bcm->...acm", left, right)


def applied(stack: Array, vectors: Array) -> Array:
    """A stack (a, b, m) times vectors (..., b, m)."""
    return np.einsum("abm,...bm->...am", stack, vectors)


def flipped(stack: Array) -> Array:
    return stack.swapaxes(0, 1)


def sandwich(bread: Array, stack: Array) -> Array:
    """B M B' for one matrix B and each M of a stack."""
    return (bread @ (bread @ stack).swapaxes(0, 1)).swapaxes(0, 1)


def _invert(stack: Array) -> float:
    """Invert positive definite matrices in place, by Gauss-Jordan steps. Gives the sum of their log-determinants."""
    log_determinant = 0.0
    for at in range(len(stack)):
        pivot = stack[at, at].copy()
        log_determinant += np.log(pivot).sum()
        column = stack[:, at] / pivot
        stack -= column[:, None] * stack[at].copy()
        stack[at] = stack[:, at] = column
        stack[at, at] = -1 / pivot
    stack *= -1
    return log_determinant


@dataclass(eq=False)
class _Link:
    """One link of the chain, with k columns, when its turn comes. The links after it have c columns in all.

    own, covariance: (k, k, m). side: (k, c, m), its products with those links. linked: (k, cells), its products with
    the crossed effects, and `matrices` the same as k matrices (m, effects).
    """

    own: Array
    covariance: Array
    side: Array
    linked: Array
    cells: Cells
    matrices: list[Any]


class Curvature(NamedTuple):
    """With C = inverse(G + inverse(S)): the stacks that lie on the diagonals of two matrices, for each block.

    `precisions` are those of G - G C G. Their sum is the gradient of the log-determinant in S. `covariances` are those
    of C, and `where_products` has C wherever G is not zero.
    """

    precisions: list[Array]
    covariances: list[Array]
    where_products: Products


class Elimination:
    """`root` is L over the columns of all the designs. `log_determinant` is that of I + L'GL, or NaN if it has none."""

    def __init__(self, layout: Layout, products: Products, root: Array) -> None:
        self.layout = layout
        self.links: list[_Link] = []
        self.log_determinant = 0.0
        for at, block in enumerate(layout.chain):
            products = self._eliminate(at, products, block.own_part(root))
        self._crossed = products.crossed
        self._roots = [block.own_part(root) for block in layout.crossed]
        if layout.crossed:
            scaled = self._by_root(self._by_root(products.crossed).T)
            scaled[np.diag_indices_from(scaled)] += 1
            self._triangle, failed = lapack.dpotrf(scaled, overwrite_a=True)
            self.log_determinant += np.nan if failed else 2 * np.log(self._triangle.diagonal()).sum()

    def _eliminate(self, at: int, products: Products, root: Array) -> Products:
        """The products of the later effects, once the link at this position is taken out."""
        layout, k = self.layout, len(root)
        local, linked, crossed = products
        own, side, cells = local[:k, :k], local[:k, k:], layout.cells[at]
        inner = sandwich(root.T, own) + np.eye(k)[:, :, None]
        self.log_determinant += _invert(inner)
        covariance = sandwich(root, inner)
        matrices = [cells.matrix(values) for values in linked[:k]] if layout.crossed else []
        self.links.append(_Link(own, covariance, side, linked[:k], cells, matrices))
        gains = applied(covariance.take(cells.level, axis=-1), linked[:k])
        for matrix, gain in zip(matrices, gains, strict=False):
            crossed = crossed - dense(matrix.T @ cells.matrix(gain))
        if at == len(layout.parents):
            return Products(local[k:, k:], linked[k:], crossed)
        local = local[k:, k:] - times(flipped(side), times(covariance, side))
        linked = linked[k:] - applied(flipped(side).take(cells.level, axis=-1), gains)
        return Products(
            sum_by(layout.parents[at], local, layout.chain[at + 1].count),
            sum_by(layout.parent_cells[at], linked, len(layout.cells[at + 1].level)),
            crossed,
        )

    def _by_root(self, values: Array, *, transposed: bool = False) -> Array:
        """`values @ L` or `values @ L.T`, for values (r, crossed effects)."""
        parts = zip(self._roots, self.layout.crossed_parts(values), strict=True)
        scaled = [np.einsum("ab,ram->rbm", root.T if transposed else root, part) for root, part in parts]
        return np.hstack([part.reshape(len(values), part.shape[1] * part.shape[2]) for part in scaled])

    def solve(self, sums: Array) -> tuple[Array, Array]:
        """For right sides (r, q): the effects b, and what is left, `sums - G b`. That equals inverse(S) b."""
        layout = self.layout
        effects, left = np.empty_like(sums), sums.copy()
        effect_parts, left_parts = layout.parts(effects), layout.parts(left)
        crossed = slice(layout.size - layout.crossed_size, None)
        carried: Any = 0
        for at, link in enumerate(self.links):
            k = len(link.own)
            if at:
                left_parts[at] += carried[:, :k]
            given_later = applied(link.covariance, left_parts[at])
            for column, matrix in enumerate(link.matrices):
                left[:, crossed] -= given_later[:, column] @ matrix
            if at < len(layout.parents):
                taken = (carried[:, k:] if at else 0) - applied(flipped(link.side), given_later)
                carried = sum_by(layout.parents[at], taken, layout.chain[at + 1].count)
        if layout.crossed:
            solved, _ = lapack.dpotrs(self._triangle, self._by_root(left[:, crossed]).T)
            effects[:, crossed] = self._by_root(solved.T, transposed=True)
            left[:, crossed] -= effects[:, crossed] @ self._crossed
        later = np.empty((len(sums), 0, layout.chain[-1].count))
        for at, link in reversed(list(enumerate(self.links))):
            if at < len(layout.parents):
                later = np.concatenate([effect_parts[at + 1], later], axis=1).take(layout.parents[at], axis=-1)
                left_parts[at] -= applied(link.side, later)
            for column, matrix in enumerate(link.matrices):
                left_parts[at][:, column] -= (matrix @ effects[:, crossed].T).T
            effect_parts[at][:] = applied(link.covariance, left_parts[at])
            left_parts[at] -= applied(link.own, effect_parts[at])
        return effects, left

    @cached_property
    def curvature(self) -> Curvature:
        """Found from the last effects back to the first."""
        layout = self.layout
        precisions, covariances, crossed = self._crossed_curvature()
        later = Products(np.empty((0, 0, layout.chain[-1].count)), np.empty((0, len(layout.cells[-1].level))), crossed)
        for at, link in reversed(list(enumerate(self.links))):
            if at < len(layout.parents):
                local = later.local.take(layout.parents[at], axis=-1)
                later = Products(local, later.linked.take(layout.parent_cells[at], axis=-1), crossed)
            precision, later = _link_curvature(link, later)
            precisions.insert(0, precision)
            covariances.insert(0, later.local[: len(precision), : len(precision)])
        return Curvature(precisions, covariances, later)

    def _crossed_curvature(self) -> tuple[list[Array], list[Array], Array]:
        if not self.layout.crossed:
            return [], [], self._crossed
        upper, _ = lapack.dpotri(self._triangle)
        inverse = upper + np.triu(upper, 1).T
        covariance = self._by_root(self._by_root(inverse, transposed=True).T, transposed=True)
        halves = self.layout.crossed_parts(covariance @ self._crossed)
        products = self.layout.crossed_parts(self._crossed)
        numbers = self.layout.crossed_parts(np.arange(len(covariance)))
        precisions = [
            self._crossed[own[:, None], own] - np.einsum("eam,ebm->abm", product, half)
            for own, product, half in zip(numbers, products, halves, strict=True)
        ]
        return precisions, [covariance[own[:, None], own] for own in numbers], covariance


def _link_curvature(link: _Link, later: Products) -> tuple[Array, Products]:
    """A link's precisions, and the covariances of its effects and the later ones, from those of the `later` alone.

    With T = I - own K, its precision is T own - T B C B' T', and its covariance is K + K B C B' K.
    """
    covariance, cells, count = link.covariance, link.cells, link.own.shape[-1]
    kept = np.eye(len(covariance))[:, :, None] - times(link.own, covariance)
    precision = times(kept, link.own)
    if not link.side.size and not link.matrices:
        return precision, Products(covariance, link.linked, later.crossed)
    # B C, in the columns of the later links and in the cells.
    at_side = times(link.side, later.local) + sum_by(cells.level, link.linked[:, None] * later.linked, count)
    at_cells = applied(link.side.take(cells.level, axis=-1), later.linked)
    for column, matrix in enumerate(link.matrices):
        at_cells[column] += cells.product(matrix, later.crossed)
    through = times(at_side, flipped(link.side)) + sum_by(cells.level, at_cells[:, None] * link.linked, count)
    precision -= times(times(kept, through), flipped(kept))
    own = covariance + times(times(covariance, through), covariance)
    side = -times(covariance, at_side)
    local = np.concatenate([np.concatenate([own, side], axis=1), np.concatenate([flipped(side), later.local], axis=1)])
    linked = np.vstack([-applied(covariance.take(cells.level, axis=-1), at_cells), later.linked])
    return precision, Products(local, linked, later.crossed)
