"""Thin plate regression splines in one or two variables, which are mgcv's "tp" basis.

    f(x) = sum_i delta_i kernel(|x - knot_i|) + a straight line or plane,    with the penalty delta' E delta.

The kernel is r^3 in one variable and r^2 log(r) in two, and E (knots, knots) is its value between the knots. delta is
held to the span of the k eigenvectors of E with the largest eigenvalues, and is orthogonal to every line or plane.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from tidycv.core.arrays import Array
from tidycv.core.conforms import Matrix, Vector
from tidycv.core.rng import Rng
from tidycv.core.stored import stored
from tidycv.core.text import number_label
from tidycv.models.smooths.splines import Basis, Spline, diagonalized, with_straight_ends

MOST_KNOTS = 2000
_ROUNDING = 1e-16  # of an eigenvalue, as a share of the largest
_ROWS_AT_ONCE = 32  # their kernel stays in the processor's cache


@stored("thin_plate")
@dataclass(frozen=True, eq=False)
class ThinPlate:
    """k functions of some variables, with `knots` (variables, knots).

    `weights` has a column for each function. Its rows multiply the kernel at each knot, then 1, and then each variable
    less its `centre`. In one variable, the kernel measures distance as a share of the knots' range.
    """

    centre: Vector
    knots: Matrix
    weights: Matrix

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def at(self, points: Array) -> Array:
        """The functions at `points` (variables, rows): (k, rows)."""
        if self.dimension == 1:
            return _as_spline(self).at(points)
        values = (points.T - self.centre) @ self.weights[-2:] + self.weights[-3]
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            values[rows] += _kernel(points[:, rows], self.knots) @ self.weights[:-3]
        return values.T

    def combined(self, weights: Array) -> Self:
        """The functions that are these, summed by each column of `weights`."""
        return replace(self, weights=self.weights @ weights)

    def _is_sound(self) -> bool:
        dimension, count = self.knots.shape
        return 1 <= dimension == self.dimension <= 2 <= count and len(self.weights) == count + 1 + dimension


@lru_cache(maxsize=8)  # a spline takes four times the room, so models do not keep theirs
def _as_spline(plate: ThinPlate) -> Spline:
    """In one variable the functions are cubic between knots, and running sums give each piece from the last."""
    knots, deltas, (level, tilt) = plate.knots[0], plate.weights[:-2].T.copy(), plate.weights[-2:]
    span = knots[-1] - knots[0]
    t = (knots - knots[0]) / span
    gaps = np.diff(t)
    cubics = np.zeros((4, plate.width, len(t)))
    value, slope, square, cube = cubics
    value[:, 0] = deltas @ (t * t * t) + level + tilt * (knots[0] - plate.centre[0])
    slope[:, 0] = -3 * deltas @ (t * t) + tilt * span
    np.cumsum(2 * deltas, axis=1, out=cube)
    np.cumsum(3 * gaps * cube[:, :-1], axis=1, out=square[:, 1:])
    slope[:, 1:] = (square[:, :-1] + square[:, 1:]) * gaps
    np.cumsum(slope, axis=1, out=slope)
    value[:, 1:] = (slope[:, :-1] + (square[:, :-1] + cube[:, :-1] * gaps) * gaps) * gaps
    np.cumsum(value, axis=1, out=value)
    return with_straight_ends(knots, cubics.transpose(2, 0, 1))


def thin_plate_basis(points: Array, distinct: Array, k: int) -> Basis | None:
    """The basis for `points` (variables, rows), whose knots are some of the `distinct` ones.

    It is None if rounding would decide even its smoothest functions.
    """
    centre, spread = points.mean(axis=1), points.std(axis=1)
    knots = _knots_among(distinct, centre)
    centred = knots - centre[:, None]
    if len(points) == 1:
        times_kernel = _cubic_kernel(centred[0] / np.ptp(knots))
    else:
        times_kernel = partial(blas.dsymv, 1, _lower_kernel(knots).T)
    values, vectors = _leading_eigenvectors(times_kernel, knots.shape[1], k)

    if np.sum(np.abs(values) > 3 * _ROUNDING * np.abs(values).max()) < min(k, 10):
        return None

    # The reflections run from the last eigenvector to the first, as mgcv's do.
    plane = np.vstack([np.ones(knots.shape[1]), centred / spread[:, None]])
    free = len(plane)
    allowed = np.linalg.qr((plane @ vectors).T[::-1], mode="complete")[0][::-1, ::-1][:, :-free]
    weights, penalty = np.zeros((len(vectors) + free, k)), np.zeros((k, k))
    weights[:-free, :-free] = vectors @ (allowed / np.abs(values).max())
    weights[-free:, -free:] = np.diag([1, *(1 / spread)])
    penalty[:-free, :-free] = (allowed.T * values) @ allowed
    return diagonalized(ThinPlate(centre, knots, weights), penalty, np.eye(k)[:, -free:])


def _knots_among(distinct: Array, centre: Array) -> Array:
    """All the distinct points, or those that mgcv draws of too many. It sorts pairs as text before it draws."""
    if distinct.shape[1] <= MOST_KNOTS:
        return distinct
    drawn = _draw(distinct.shape[1])
    if len(distinct) == 1:
        return distinct[:, drawn]
    texts = [f"{number_label(x)}*{number_label(z)}" for x, z in (distinct.T - centre).tolist()]
    return distinct[:, np.argsort(texts)[drawn]]


@lru_cache(maxsize=16)
def _draw(count: int) -> Array:
    return np.sort(Rng(1).sample(count, MOST_KNOTS))


def _kernel(points: Array, knots: Array) -> Array:
    """r^2 log(r^2) between `points` (2, rows) and `knots` (2, knots): (rows, knots)."""
    squares = np.subtract.outer(points[0], knots[0]) ** 2
    squares += np.subtract.outer(points[1], knots[1]) ** 2
    return squares * np.log(squares + 1e-300)


def _lower_kernel(knots: Array) -> Array:
    """The kernel between the `knots`. It is symmetric, so only its lower triangle is sure to be filled."""
    kernel = np.zeros((knots.shape[1],) * 2)
    for start in range(0, len(kernel), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        kernel[start:stop, :stop] = _kernel(knots[:, start:stop], knots[:, :stop])
    return kernel


def _cubic_kernel(x: Array) -> Callable[[Array], Array]:
    """A function that multiplies a vector by the matrix |x_i - x_j|^3, for sorted x, without making that matrix.

    The cube expands into four products of powers, whose sign depends only on whether j is below i.
    """
    powers = np.array([np.ones_like(x), x, x * x, x * x * x])
    # A running sum of complex numbers takes no longer than one of floats, so the powers go in pairs.
    of_columns = powers[::2] + 1j * powers[1::2]
    of_rows = powers[::-1] * np.array([[2], [-6], [6], [-2]])
    pairs_of_rows = of_rows[::2] - 1j * of_rows[1::2]

    def times(vector: Array) -> Array:
        sums = (of_columns * vector.astype(complex)).cumsum(axis=1)
        sums -= sums[:, -1:] / 2
        sums *= pairs_of_rows
        return sums[0].real + sums[1].real

    return times


def _leading_eigenvectors(times: Callable[[Array], Array], size: int, k: int) -> tuple[Array, Array]:
    """The k eigenvalues of largest size, in falling order, and their vectors (size, k), of a symmetric matrix.

    This is Lanczos's method. The eigenvalues fall so fast that it needs about 2k steps, and no restarts. SciPy's
    `eigsh` would take as long again to prepare for those.
    """
    krylov = np.empty((min(size, 2 * k + 4), size))
    krylov[0] = _arbitrary(size) / np.linalg.norm(_arbitrary(size))
    diagonal, beside = np.zeros(size), np.zeros(size)
    for count in range(1, size + 1):
        found, vector = krylov[:count], times(krylov[count - 1])
        diagonal[count - 1] = found[-1] @ vector
        for _ in range(2):  # the second pass removes the rounding of the first
            vector -= (found @ vector) @ found
        beside[count - 1] = length = np.sqrt(vector @ vector)
        if count == size or (count >= 1.8 * k and count % (1 + k // 20) == 0):
            values, axes, _ = lapack.dstev(diagonal[:count], beside[: count - 1])
            largest = np.sort(np.argsort(-np.abs(values))[:k])[::-1]
            allowed = 1e-7 * np.abs(values[largest]) + _ROUNDING * np.abs(values).max()
            if count == size or (length * np.abs(axes[-1, largest]) <= allowed).all():
                break
        if count == len(krylov):
            krylov = np.concatenate([krylov, krylov])
        krylov[count] = vector / length
    return values[largest], found.T @ axes[:, largest]


@lru_cache(maxsize=4)
def _arbitrary(size: int) -> Array:
    """A start that has a part of every eigenvector, even where the knots are symmetric."""
    return np.random.default_rng(0).random(size) - 0.5
