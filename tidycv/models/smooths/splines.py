"""Cubic splines in one variable, and mgcv's "cr" and "cc" bases of them.

A basis has k functions. Its penalty is the roughness of their sum f, which is the integral of f''(x)^2.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.conforms import Matrix, Vector
from tidycv.core.running.notices import importing
from tidycv.core.stored import stored


@stored("spline")
@dataclass(frozen=True, eq=False)
class Spline:
    """k piecewise cubics. Beyond the `knots` they go on straight, or repeat if they are cyclic.

    `pieces` has the shape (4 * (knots + 1), k). Each four rows are the coefficients of 1, t, t^2 and t^3, where t is
    the distance from a knot, as a share of the knots' range. The first four are for values below the first knot.
    """

    knots: Vector
    pieces: Matrix
    is_cyclic: bool = False

    dimension = 1

    @property
    def width(self) -> int:
        return self.pieces.shape[1]

    def at(self, points: Array) -> Array:
        """The functions at `points` (1, rows): (k, rows)."""
        with importing():
            from scipy.sparse import bsr_array

        x, knots = points[0], self.knots
        span = knots[-1] - knots[0]
        if self.is_cyclic:
            x = knots[0] + (x - knots[0]) % span
        piece = _count_up_to(knots, x)
        t = (x - np.append(knots[0], knots).take(piece)) / span
        powers = np.column_stack([np.ones(len(x)), t, t * t, t * t * t])
        # Each row of this matrix has its four powers in the columns of its own piece.
        starts = np.arange(len(x) + 1, dtype=np.int32)
        by_piece = bsr_array((powers[:, None], piece.astype(np.int32), starts), shape=(len(x), len(self.pieces)))
        return (by_piece @ self.pieces).T

    def combined(self, weights: Array) -> Self:
        """The functions that are these, summed by each column of `weights`."""
        return replace(self, pieces=self.pieces @ weights)

    def _is_sound(self) -> bool:
        return len(self.knots) > 1 and len(self.pieces) == 4 * (len(self.knots) + 1)


def _count_up_to(knots: Array, x: Array) -> Array:
    """How many `knots` each x reaches. Bisecting for all x at once is five times as quick as `searchsorted`."""
    depth = len(knots).bit_length()
    padded = np.append(knots, np.full(2**depth - len(knots), np.inf))
    counts = np.zeros(len(x), dtype=np.intp)
    for step in (2**level for level in reversed(range(depth))):
        counts += (padded[step - 1 :].take(counts, mode="clip") <= x) * np.int32(step)
    return counts


class Basis(NamedTuple):
    """k `functions`, of which the first is constant. The penalty of coefficients b is `roughness @ b**2`.

    Column j of `of_mgcv` (k, k) holds the coefficients of mgcv's function j, since those decide where its search for
    the smoothness starts.
    """

    functions: Any
    roughness: Array
    of_mgcv: Array


def diagonalized(functions: Any, penalty: Array, straight: Array) -> Basis:
    """Rotate some functions so that their `penalty` (k, k) is diagonal.

    The columns of `straight` are the coefficients of the functions that have no penalty, with the constant first.
    """
    free = straight.shape[1]
    rotation = np.linalg.qr(straight, mode="complete")[0]
    curved = rotation[:, free:]
    roughness, axes = np.linalg.eigh(curved.T @ penalty @ curved)
    rotation[:, free:] = curved @ axes
    roughness = np.maximum(roughness / roughness[-1], 1e-18)  # rounding must not free a curved function
    return Basis(functions.combined(rotation), np.append(np.zeros(free), roughness), rotation.T)


def with_straight_ends(knots: Array, cubics: Array, is_cyclic: bool = False) -> Spline:
    """The spline whose coefficients at each knot are `cubics` (knots, 4, k)."""
    pieces = np.empty((len(knots) + 1, *cubics.shape[1:]))
    pieces[0], pieces[1:] = cubics[0], cubics
    pieces[[0, -1], 2:] = 0
    return Spline(knots, pieces.reshape(-1, cubics.shape[2]), is_cyclic)


def cubic_basis(distinct: Array, k: int, *, is_cyclic: bool) -> Basis:
    """Splines through k knots at even quantiles of the `distinct` values. Each is 1 at one knot and 0 at the others.

    The last knot of a cyclic basis is also its first, so it has k - 1 functions.
    """
    with importing():
        from scipy.interpolate import CubicSpline

    knots = np.quantile(distinct, np.linspace(0, 1, k))
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    values = np.eye(k - 1)[np.arange(k) % (k - 1)] if is_cyclic else np.eye(k)
    through = CubicSpline(unit, values, bc_type="periodic" if is_cyclic else "natural")
    cubics = np.stack([values, through(unit, 1), through(unit, 2) / 2, through(unit, 3) / 6], axis=1)
    # Between two knots f'' is linear, so its square integrates to the gap times (mean^2 + rise^2 / 12).
    bends, gaps = 2 * cubics[:, 2], np.diff(unit)
    mean, rise = (bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0)
    penalty = (mean.T * gaps) @ mean + (rise.T * gaps) @ rise / 12
    straight = np.ones((k - 1, 1)) if is_cyclic else np.column_stack([np.ones(k), unit])
    return diagonalized(with_straight_ends(knots, cubics, is_cyclic), penalty, straight)
