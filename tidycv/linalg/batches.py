"""Batches of GLMs, and the sums over rows that Newton's method needs of them.

Each problem of a batch has coefficients `beta`, linear predictors `eta = X beta + offset`, and a log-likelihood with

    gradient = X' (w * score(y, eta))        hessian = X' diag(w * curvature(y, eta)) X.

Shapes: p columns, n rows. A "line" is one set of row weights, such as a fold; several problems may share a line.
Methods take `which`, the numbers of some problems, and `beta` of shape (len(which), p).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.threads import thread_map
from tidycv.linalg.qr import blocks, inflation_of, inner_products, inverse_roots, weighted_products
from tidycv.linalg.tolerances import MostInflation


class Likelihood(Protocol):
    """What the solver needs of a family and its link. All but the flags work row by row."""

    @property
    def has_one_optimum(self) -> bool: ...
    @property
    def has_units(self) -> bool: ...
    def score(self, y: Array, eta: Array) -> Array: ...
    def curvature(self, y: Array, eta: Array) -> Array: ...
    def information(self, eta: Array) -> Array: ...
    def deviance_at(self, y: Array, eta: Array) -> Array: ...
    def room(self, eta: Array) -> Array | float: ...


def nan_if_singular(roots: Array, hessians: Array, most_inflation: float = MostInflation.HESSIAN) -> Array:
    """The inverse roots of some Hessians, with NaN for one that is singular or nearly so."""
    roots[inflation_of(roots, hessians.diagonal(axis1=1, axis2=2)) > most_inflation] = np.nan
    return roots


def roots_within(masks: Array, hessians: Array, most_inflation: float) -> Array:
    """Inverse roots that hold each problem to the columns in its mask, with NaN if those are nearly singular."""
    padded = np.where(masks[:, :, None] & masks[:, None], hessians, np.eye(masks.shape[1]))
    return nan_if_singular(inverse_roots(padded) * masks[:, :, None], padded, most_inflation)


def _checked_roots(hessians: Array, which: Array) -> Array:
    return nan_if_singular(inverse_roots(hessians), hessians)


class Batch:
    """GLMs on the same columns (p, n), which differ in their weights (lines, n).

    `y` and `offset` have a line each, or one for all. `lines` gives each problem's line. `roots_of(hessians, which)`
    inverts the Hessians, and can hold a problem to some of the columns by giving a root of lower rank.
    """

    def __init__(
        self,
        family: Likelihood,
        columns: Array,
        y: Array,
        weights: Array,
        offset: Array | None = None,
        lines: Array | None = None,
        roots_of: Callable[[Array, Array], Array] = _checked_roots,
    ) -> None:
        self.family, self.columns, self.roots_of = family, columns, roots_of
        self.y, self.weights = np.atleast_2d(y), np.atleast_2d(weights)
        self.offset = None if offset is None else np.atleast_2d(offset)
        self.lines = np.arange(len(self.weights)) if lines is None else lines
        self.roots = np.zeros((len(self.lines), columns.shape[-2], columns.shape[-2]))
        # The coefficients at which each problem's Hessian was last computed.
        self.origin: Array | None = None

    def mean_squares(self) -> Array:
        """A typical square of each column, to measure the length of a step."""
        return np.einsum("ij,ij->i", self.columns, self.columns) / self.columns.shape[1]

    def linear_predictors(self, beta: Array) -> Array:
        """`eta` for every problem, on all the rows of its line."""
        return self._eta(self.lines, slice(None), beta)

    def gradient(self, which: Array, beta: Array) -> Array:
        return self._sum(which, beta, self.family.score, self._project)

    def deviance(self, which: Array, beta: Array) -> Array:
        return self._sum(which, beta, self.family.deviance_at, lambda lines, rows, values: values.sum(axis=1))

    def hessian(self, which: Array, beta: Array, *, expected: bool = False) -> Array:
        """Minus the second derivatives of the log-likelihood: as observed, or their expectation."""
        term = (lambda y, eta: self.family.information(eta)) if expected else self.family.curvature
        return self._sum(which, beta, term, self._products)

    def refresh(self, which: Array, beta: Array, *, expected: bool = False) -> None:
        """Compute and invert the Hessians at `beta`."""
        if self.origin is None:
            self.origin = np.zeros((len(self.lines), beta.shape[1]))
        self.origin[which] = beta
        self._invert(which, self.hessian(which, beta, expected=expected))
        indefinite = ~np.isfinite(self.roots[which]).all(axis=(1, 2))
        if indefinite.any() and not (expected or self.family.has_one_optimum):
            self.refresh(which[indefinite], beta[indefinite], expected=True)

    def solve(self, which: Array, gradient: Array) -> Array:
        """The Newton steps, by the Hessians as they stand."""
        roots = self.roots[which]
        return np.einsum("bij,bj->bi", roots, np.einsum("bij,bi->bj", roots, gradient))

    def correct(self, which: Array, step: Array, before: Array, after: Array) -> None:
        """Give the Hessians the curvature that a whole step met, given the gradients `before` and `after` it.

        This is the BFGS update, in the form `root += step (v' root)`, which keeps a problem to its own columns.
        It is skipped where the curvature was far from the expected, since a new Hessian will follow.
        """
        fall = before - after
        met, expected = (np.einsum("bi,bi->b", step, slope)[:, None] for slope in (fall, before))
        v = np.where((expected / 4 < met) & (met < 4 * expected), before / np.sqrt(met * expected) - fall / met, 0)
        self.roots[which] += step[:, :, None] * (v[:, None] @ self.roots[which])

    def largest_moves(self, which: Array, beta: Array, step: Array, enough: tuple[Array, float]) -> tuple[Array, Array]:
        """Over each problem's own rows: how far `step` moves `eta`, and how far `eta` has moved since the Hessian.

        Both are in units of the family's `room`, the distance over which a row's curvature changes little. The step
        is taken relative to `eta` where that is larger, because rounding is. Upper bounds are given instead, if they
        are all below `enough`.
        """
        assert self.origin is not None
        since = beta - self.origin[which]
        if self.family.has_one_optimum and not self.family.has_units:  # the room is 1, and a bound often settles it
            move, drift = np.abs(step) @ self.reach, np.abs(since) @ self.reach
            if (move <= enough[0]).all() and (drift <= enough[1]).all():
                return move, drift
        found = self.measured_moves(which, beta, step, since)
        return found[:, 0], found[:, 1]

    def measured_moves(self, which: Array, beta: Array, step: Array, since: Array) -> Array:
        """The two `largest_moves`, from the rows themselves: (problems, 2)."""

        def measure(part: slice, lines: Array, rows: slice) -> Array:
            eta, counts = self._eta(lines, rows, beta[part]), _of(self.weights, lines, rows) > 0
            room = self.family.room(eta)
            unit = room if self.family.has_units else np.maximum(room, np.abs(eta, out=eta))
            moves = (self._linear(lines, rows, step[part]) / unit, self._linear(lines, rows, since[part]) / room)
            return np.column_stack([np.fmax.reduce(np.abs(move, out=move) * counts, axis=1) for move in moves])

        return self._reduce(which, measure, np.fmax)

    @cached_property
    def reach(self) -> Array:
        """The most that one unit of each coefficient can move a linear predictor."""
        others = (0, 2) if self.columns.ndim == 3 else 1
        return np.maximum(self.columns.max(axis=others), -self.columns.min(axis=others))

    def _sum(self, which: Array, beta: Array, term: Callable[[Array, Array], Array], add_up: Any) -> Array:
        def partial_sum(part: slice, lines: Array, rows: slice) -> Array:
            weights = _of(self.weights, lines, rows)
            values = term(_of(self.y, lines, rows), self._eta(lines, rows, beta[part]))
            values *= weights
            if not np.isfinite(found := add_up(lines, rows, values)).all():
                # A row outside the training part may be out of range, and must not count.
                found = add_up(lines, rows, np.where(weights > 0, values, 0))
            return found

        return self._reduce(which, partial_sum, np.add)

    def _reduce(self, which: Array, compute: Callable[[slice, Array, slice], Array], combine: np.ufunc) -> Array:
        """Compute something for groups of problems on blocks of rows, in threads, and combine it over the blocks."""

        def run(piece: tuple[slice, slice]) -> Array:
            with np.errstate(all="ignore"):
                return compute(piece[0], self.lines[which[piece[0]]], piece[1])

        pieces = self._pieces(len(which))
        if len(pieces) == 1:
            return run(pieces[0])
        totals: dict[int, Array] = {}
        work = len(which) * self.weights.shape[1] * 4
        for (part, _), found in zip(pieces, thread_map(run, pieces, work), strict=True):
            totals[part.start] = combine(totals[part.start], found) if part.start in totals else found
        return np.concatenate(list(totals.values()))

    def _eta(self, lines: Array, rows: slice, beta: Array) -> Array:
        eta = self._linear(lines, rows, beta)
        if self.offset is not None:
            eta += _of(self.offset, lines, rows)
        return eta

    # The methods below are all that depends on how the columns are stored.

    def _pieces(self, count: int) -> list[tuple[slice, slice]]:
        n = self.weights.shape[1]
        size = min(count, max(64, 2**15 // n))
        return [(slice(at, at + size), rows) for at in range(0, count, size) for rows in blocks(n, size)]

    def _linear(self, lines: Array, rows: slice, beta: Array) -> Array:
        return beta @ self.columns[:, rows]

    def _project(self, lines: Array, rows: slice, values: Array) -> Array:
        return inner_products(values, self.columns[:, rows])

    def _products(self, lines: Array, rows: slice, values: Array) -> Array:
        return weighted_products(self.columns[:, rows], values)

    def _invert(self, which: Array, hessians: Array) -> None:
        self.roots[which] = self.roots_of(hessians, which)


class StackedBatch(Batch):
    """GLMs on small parts of the data: each line has its own columns, (lines, p, n), padded by rows of weight 0."""

    def mean_squares(self) -> Array:
        return (self.columns[:100] ** 2).mean(axis=(0, 2))

    def _pieces(self, count: int) -> list[tuple[slice, slice]]:
        size = max(1, 2**15 // self.weights.shape[1])
        return [(slice(at, at + size), slice(None)) for at in range(0, count, size)]

    def _linear(self, lines: Array, rows: slice, beta: Array) -> Array:
        return (beta[:, None] @ _of(self.columns, lines, rows))[:, 0]

    def _project(self, lines: Array, rows: slice, values: Array) -> Array:
        return (_of(self.columns, lines, rows) @ values[:, :, None])[:, :, 0]

    def _products(self, lines: Array, rows: slice, values: Array) -> Array:
        columns = _of(self.columns, lines, rows)
        return (columns * values[:, None]) @ columns.transpose(0, 2, 1)


class LevelBatch(Batch):
    """GLMs with an effect for each level of a factor, which gets no columns. `beta` is p slopes, then the effects.

    The effects' block of the Hessian is diagonal, with each level's total curvature. Eliminating it leaves the
    cross-products of the columns centred on their curvature-weighted `level_means`, which is only (p, p).
    """

    most_inflation = MostInflation.LEVEL_HESSIAN

    def __init__(self, codes: Array, levels: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.codes, self.levels, self.p = codes, levels, len(self.columns)
        self.level_totals = np.zeros((len(self.lines), levels))
        self.level_means = np.zeros((len(self.lines), self.p, levels))

    def mean_squares(self) -> Array:
        return np.append(super().mean_squares(), np.full(self.levels, 1 / self.levels))

    @cached_property
    def reach(self) -> Array:
        return np.append(super().reach, np.ones(self.levels))

    def solve(self, which: Array, gradient: Array) -> Array:
        means, by_level = self.level_means[which], gradient[:, self.p :]
        slopes = super().solve(which, gradient[:, : self.p] - np.einsum("bjl,bl->bj", means, by_level))
        return np.hstack([slopes, by_level / self.level_totals[which] - np.einsum("bjl,bj->bl", means, slopes)])

    def correct(self, which: Array, step: Array, before: Array, after: Array) -> None:
        """Do nothing, because a correction would fill in the diagonal block."""

    def _pieces(self, count: int) -> list[tuple[slice, slice]]:
        size = max(1, 2**15 // len(self.codes))
        return [(slice(at, at + size), slice(None)) for at in range(0, count, size)]

    def _linear(self, lines: Array, rows: slice, beta: Array) -> Array:
        return beta[:, : self.p] @ self.columns + beta[:, self.p :].take(self.codes, axis=1)

    def _project(self, lines: Array, rows: slice, values: Array) -> Array:
        return np.hstack([values @ self.columns.T, sums_by_level(self.codes, self.levels, values)])

    def _products(self, lines: Array, rows: slice, values: Array) -> Array:
        """The first p rows of the Hessian, then a row that ends with the effects' diagonal."""
        found = np.zeros((len(values), self.p + 1, self.p + self.levels))
        for at, column in enumerate(self.columns):
            found[:, at] = self._project(lines, rows, values * column)
        found[:, -1, self.p :] = sums_by_level(self.codes, self.levels, values)
        return found

    def _invert(self, which: Array, hessians: Array) -> None:
        own, mixed, totals = hessians[:, :-1, : self.p], hessians[:, :-1, self.p :], hessians[:, -1, self.p :]
        self.level_totals[which] = totals = np.where(totals > 0, totals, np.inf)  # a level without rows stays put
        self.level_means[which] = means = mixed / totals[:, None]
        roots = self.roots_of(own - means @ mixed.transpose(0, 2, 1), which)
        self.roots[which] = nan_if_singular(roots, own, self.most_inflation)


def sums_by_level(codes: Array, levels: int, values: Array) -> Array:
    """Values (lines, n) summed within the levels that `codes` (n,) give: (lines, levels)."""
    return np.array([np.bincount(codes, line, levels) for line in values]).reshape(len(values), levels)


def _of(values: Array, lines: Array, rows: slice) -> Array:
    """Some lines of an array, without a copy where they are consecutive, or where one line serves all."""
    if len(values) == 1:
        return values[..., rows]
    if (lines[1:] - lines[:-1] == 1).all():
        return values[lines[0] : lines[-1] + 1, ..., rows]
    return values[lines, ..., rows]
