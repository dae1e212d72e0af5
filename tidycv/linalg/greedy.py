"""Forward and backward searches for a subset of columns that fits well by least squares.

They work on a stack of problems that QR has reduced: `columns` is (problems, columns, rank) and `y` is (problems,
rank), so all the columns together fit `y` exactly. A subset's loss is its residual sum of squares here, which is
how much its real one exceeds the full model's. `y` and each column have a length of at most 1.
"""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.qr import invert_triangle, r_factor

ALIASED = 1e-7  # as in lm, a column adds nothing if less than this much of it lies outside the others


class Nested(NamedTuple):
    """A greedy search. The model of size k has the columns `order[:, :k]`, and the loss `losses[:, k - 1]`."""

    order: Array
    losses: Array

    def subsets(self, size: int, count: int) -> Array:
        """The models of one size, as flags of the shape (problems, count)."""
        flags = np.zeros((len(self.order), count), dtype=bool)
        np.put_along_axis(flags, self.order[:, :size], True, axis=1)
        return flags


def forward(columns: Array, y: Array, largest: int) -> Nested:
    """Add the column that lowers the loss most, `largest` times. A tie goes to the first column."""
    each, order, losses = np.arange(len(y)), [], []
    vectors = np.concatenate((columns, y[:, None]), axis=1)
    for _ in range(largest):
        squares, products = _squares(vectors[:, :-1]), _dot(vectors[:, :-1], vectors[:, -1])
        gains = np.divide(products**2, squares, out=np.full(squares.shape, -1.0), where=squares > ALIASED**2)
        order.append((gains >= (1 - 1e-10) * gains.max(axis=1, keepdims=True).clip(0)).argmax(axis=1))
        vectors = project_out(vectors, vectors[each, order[-1]])
        losses.append(_squares(vectors[:, -1]))
    return Nested(np.transpose(order), np.transpose(losses))


def backward(columns: Array, y: Array) -> Nested:
    """Drop the column that raises the loss least, until none is left. A tie drops the last column."""
    duals, effects = duals_of(columns, y)
    each, order, rises = np.arange(len(y)), [], [np.zeros(len(y))]
    left = np.ones(columns.shape[:2], dtype=bool)
    for _ in range(columns.shape[1]):
        costs = drop_costs(duals, effects, left)
        is_least = costs <= with_ties(costs.min(axis=1, keepdims=True))
        order.append(columns.shape[1] - 1 - is_least[:, ::-1].argmax(axis=1))
        rises.append(costs[each, order[-1]])
        left[each, order[-1]] = False
        duals = project_out(duals, duals[each, order[-1]])
    return Nested(np.transpose(order[::-1]), np.cumsum(rises[:-1], axis=0)[::-1].T)


def _squares(vectors: Array) -> Array:
    return np.einsum("...i,...i", vectors, vectors)


def _dot(vectors: Array, other: Array) -> Array:
    return (vectors @ other[..., None])[..., 0]


def project_out(vectors: Array, pivot: Array) -> Array:
    """The part of `vectors`, (..., count, length), that is at right angles to `pivot`, (..., length)."""
    return vectors - _dot(vectors, pivot / _squares(pivot)[..., None])[..., None] * pivot[..., None, :]


def with_ties(loss: Array) -> Array:
    """The largest loss that differs from this one only by rounding."""
    return loss + 1e-11 * np.sqrt(loss.clip(0)) + 1e-22


def duals_of(columns: Array, y: Array) -> tuple[Array, Array]:
    """Each column's dual, which is its row of the inverse of R, and the effects Q'y.

    A coefficient is a dual times the effects. Dropping a column projects its dual out of the others.
    """
    count, stacked = columns.shape[1], np.concatenate((columns, y[:, None]), axis=1).mT
    if count > y.shape[1]:  # a ridge far too small to change a loss makes dependent columns independent
        ridge = 1e-8 * np.sqrt(_squares(columns))[..., None] * np.eye(count, count + 1)
        stacked = np.concatenate((stacked, ridge), axis=1)
    triangles = r_factor(stacked)
    return np.array([invert_triangle(r[:count, :count]) for r in triangles]), triangles[:, :count, count]


def drop_costs(duals: Array, effects: Array, droppable: Array) -> Array:
    """How much the loss rises without each column; infinite unless it is `droppable`."""
    return np.divide(_dot(duals, effects) ** 2, _squares(duals), out=np.full(droppable.shape, np.inf), where=droppable)
