"""What a batch hands back: values of a fixed size, which add up to those of all the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import ROUNDING, Array
from tidycv.linalg.qr import r_factor


def added(first: Any, second: Any) -> Any:
    """The sum of two batches' values. Dicts add key by key, tuples item by item, and sets unite."""
    if isinstance(first, dict):
        return first | {key: added(first[key], value) if key in first else value for key, value in second.items()}
    if isinstance(first, tuple):
        return tuple(map(added, first, second))
    return first | second if isinstance(first, set) else first + second


@dataclass(frozen=True, eq=False)
class Largest:
    """The largest value so far in each place of an array."""

    values: Array

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(np.fmax(self.values, other.values))


@dataclass(frozen=True, eq=False)
class Triangle:
    """The R of some weighted columns, with R'R = X'WX. Unlike X'WX, it keeps the digits of ill-conditioned columns."""

    r: Array

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(r_factor(np.concatenate((self.r, other.r))))

    def stand_ins(self) -> Array:
        """A few rows of equal weight, (columns - 1, rows), with the means and covariances of the real ones.

        The first column must be all ones. The first row of R then holds the means, and the others the spread.
        """
        means, spread = self.r[0, 1:] / self.r[0, 0], self.r[1:, 1:] / self.r[0, 0]
        is_constant = np.hypot.reduce(spread, axis=0, initial=0) < ROUNDING * np.abs(means) / 2
        steps = np.where(is_constant, 0, spread) * np.sqrt(len(spread) + 0.5)
        return np.vstack((means, means + steps, means - steps)).T.copy()
