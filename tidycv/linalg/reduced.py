"""Least squares on any subset of a design's columns, without going back to its rows.

With X = Q R, the residual sum of squares of a subset S is

    |Q'y - R[:, S] b|^2  +  the residual sum of squares of all the columns,

so R and Q'y can stand for X and y.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.greedy import ALIASED, project_out
from tidycv.linalg.qr import factorize, invert_triangle


@dataclass(frozen=True, eq=False)
class Reduced:
    """`columns` is R, as (columns, rank), `y` is Q'y, and `rss` belongs to the model of all the columns."""

    columns: Array
    y: Array
    rss: float

    @staticmethod
    def of(augmented: Array, weights: Array | None) -> "Reduced":
        """From a design that has the response as its last column."""
        qr = factorize(augmented, weights, ALIASED)
        columns, beta = np.empty((len(augmented) - 1, len(qr.kept))), np.zeros(len(augmented) - 1)
        columns[qr.kept], columns[qr.aliased] = qr.r.T, (qr.r @ qr.aliases).T
        beta[qr.kept] = invert_triangle(qr.r) @ qr.effects
        squares = (augmented[-1] - beta @ augmented[:-1]) ** 2
        return Reduced(columns, qr.effects, float(squares.sum() if weights is None else squares @ weights))


class SubsetFit:
    """The fit on the columns at some `positions`, and what changing them would do to its `rss`."""

    def __init__(self, problem: Reduced, positions: Array) -> None:
        self.problem, self.positions = problem, positions
        columns = problem.columns[positions]
        if problem.y.size:
            qr = factorize(np.vstack((columns, problem.y)), None, ALIASED)
            self.kept, self.effects, self.duals = columns[qr.kept], qr.effects, invert_triangle(qr.r)
        else:
            self.kept, self.effects, self.duals = columns[:0], problem.y, np.empty((0, 0))
        self.rank = len(self.kept)
        self.beta = self.duals @ self.effects
        self.residuals = problem.y - self.beta @ self.kept
        self.rss = problem.rss + float(self.residuals @ self.residuals)

    def dropping(self, groups: Sequence[range]) -> tuple[Array, Array]:
        """The residual sum of squares and the rank without each group of columns, given by design position."""
        if self.rank < len(self.positions):  # an aliased column may take the place of a dropped one
            fits = [SubsetFit(self.problem, np.setdiff1d(self.positions, group)) for group in groups]
            return np.array([fit.rss for fit in fits]), np.array([fit.rank for fit in fits])
        duals = np.empty((len(self.problem.columns), self.rank))
        duals[self.positions] = self.duals
        rises, lost = _explained(duals, self.effects, groups, np.zeros(len(duals)))
        return self.rss + rises, self.rank - lost

    def adding(self, groups: Sequence[range]) -> tuple[Array, Array]:
        """The residual sum of squares and the rank with each group of columns."""
        basis, columns = self.duals.T @ self.kept, self.problem.columns
        floors = ALIASED**2 * (columns**2).sum(axis=1)
        for _ in range(2):  # the second pass removes the rounding of the first
            columns = columns - columns @ basis.T @ basis
        falls, gained = _explained(columns, self.residuals, groups, floors)
        return np.maximum(self.rss - falls, self.problem.rss), self.rank + gained


def _explained(vectors: Array, y: Array, groups: Sequence[range], floors: Array) -> tuple[Array, Array]:
    """For each group of vectors, the squared length of `y` within their span, and its dimension.

    A vector does not count if its squared length outside the ones before it is at most its floor.
    """
    firsts = [group.start for group in groups]
    leading = vectors[firsts]
    squares = (leading**2).sum(axis=1)
    counts = squares > floors[firsts]
    explained, ranks = np.divide((leading @ y) ** 2, squares, out=0 * squares, where=counts), counts.astype(int)
    for at, group in enumerate(groups):
        if len(group) > 1:
            left, explained[at], ranks[at] = vectors[group], 0, 0
            for floor in floors[group].tolist():
                first, left = left[0], left[1:]
                if (square := first @ first) > floor:
                    explained[at] += (first @ y) ** 2 / square
                    ranks[at] += 1
                    left = project_out(left, first)
    return explained, ranks
