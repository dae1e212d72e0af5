"""The exact minimum of a quadratic with an elastic-net penalty, by an active-set method.

    minimize  b' H b / 2  -  c' b  +  sum_j (lasso_j |b_j| + ridge_j b_j^2 / 2)

H is `hessian`, of shape (columns, columns), and c is `linear`. Once the signs of the coefficients are known, the
nonzero ("active") ones solve a linear system. The search changes signs until the optimality conditions hold: the
slope `c - H b` balances the penalty for an active column, and is at most `lasso_j` in size for any other.
The columns should be of similar scale, and those without a penalty must be independent.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array

SLOPE_ROUNDING = 1e-13  # relative to the largest slope
_DEPENDENT = 1e-11  # a column is dependent if less than this share of its squares lies outside the other active ones
TIED = 1e-7  # a dropped column is as good as an active one if its slope is this near to its penalty


class Shrinkage(NamedTuple):
    """What a penalty of 1 charges each column for its coefficient's size, and for half its square."""

    lasso: Array
    ridge: Array

    def take(self, columns: Array) -> "Shrinkage":
        return Shrinkage(self.lasso[columns], self.ridge[columns])

    def cost(self, beta: Array) -> float:
        return float(self.lasso @ np.abs(beta) + self.ridge @ beta**2 / 2)


class ActiveSet:
    """Minimizes for one Hessian and many penalties or linear terms, each time from the last minimum, `beta`.

    `active` lists the active columns in the order in which they entered. The Cholesky factor of their block of the
    Hessian is kept, and updated as they enter and leave.
    """

    def __init__(self, hessian: Array, shrinkage: Shrinkage, start: Array) -> None:
        self.hessian, self.shrinkage, self.beta = hessian, shrinkage, start.copy()
        self._diagonal, self._has_ridge = hessian.diagonal().copy(), bool(shrinkage.ridge.any())
        self._signs = np.where(shrinkage.lasso == 0, 1.0, np.sign(start))
        self._active = np.argsort(-np.abs(start) - np.abs(self._signs), kind="stable")[: np.count_nonzero(self._signs)]
        self._root, self._factored = np.empty(hessian.shape, order="F"), 0
        self._penalty, self._ridge = np.nan, shrinkage.ridge
        self.slope = np.zeros(len(start))

    def minimize(self, linear: Array, penalty: float, guess: Array | None = None) -> Array:
        """The minimum. A `guess` at its coefficients and its slope saves time, by saying which signs will change.

        With dependent columns there may be many minima, which predict new rows differently. The one returned favours
        earlier columns, and does not depend on where the search started.
        """
        lasso = penalty * self.shrinkage.lasso
        if self._has_ridge and penalty != self._penalty:
            self._penalty, self._ridge, self._factored = penalty, penalty * self.shrinkage.ridge, 0
        if guess is not None:
            beta, slope = guess
            excess = self._excess(slope, lasso)
            self._drop(((beta * self._signs * lasso)[self._active] < 0).nonzero()[0])
            self._enter(slope, excess, 0)
        if not self._search(linear, lasso):
            self._search(linear, self._with_surcharges(linear, lasso))
            self._search(linear, lasso)
        return self.beta.copy()

    def _with_surcharges(self, linear: Array, lasso: Array) -> Array:
        """Penalties under which only one of the minima remains: later columns are very slightly dearer."""
        tied = (lasso > 0) & ((self._signs != 0) | (np.abs(self.slope) > (1 - TIED) * lasso))
        share = min(1e-3, 1e-7 * np.abs(linear).max() / lasso[tied].max(initial=1e-300))
        # Square roots keep sums of the surcharges from tying again.
        return lasso * (1 + share * np.sqrt(np.cumsum(tied) + np.pi))

    def _search(self, linear: Array, lasso: Array) -> bool:
        """Move to a minimum, and return whether it is sure to be the only one."""
        rounding, visited = SLOPE_ROUNDING * np.abs(linear).max(initial=0), set()
        while True:
            is_regular = self._descend(linear, lasso, rounding)
            self.slope = linear - self.hessian @ self.beta
            excess = self._excess(self.slope, lasso)
            if not np.count_nonzero(excess > -TIED * lasso):
                return is_regular
            # Each round lowers the objective, so only rounding can bring the same signs back.
            if (signs := self._signs.tobytes()) in visited or not self._enter(self.slope, excess, rounding):
                return False
            visited.add(signs)

    def _excess(self, slope: Array, lasso: Array) -> Array:
        """By how much each inactive column's slope exceeds its penalty."""
        excess = np.abs(slope) - lasso
        excess[self._active] = -np.inf
        return excess

    def _enter(self, slope: Array, excess: Array, rounding: float) -> bool:
        """Make the columns with the largest excess active, and return whether there were any."""
        (entering,) = (excess > rounding).nonzero()
        if len(entering):
            entering = entering[(-excess[entering]).argsort(kind="stable")[: 8 + len(self._active) // 2]]
            self._signs[entering] = np.sign(slope[entering])
            self._active = np.concatenate((self._active, entering))
        return bool(len(entering))

    def _descend(self, linear: Array, lasso: Array, rounding: float) -> bool:
        """Move to the minimum for the present signs, dropping each column whose coefficient reaches 0 on the way.

        Returns whether the columns that remain are independent.
        """
        while len(active := self._active):
            current, pull = self.beta[active], (lasso * self._signs)[active]
            right, is_regular = linear[active] - pull, self._factorize()
            target = self._solve_root(self._solve_root(right), True) if is_regular else self._damped(right, current)
            # A coefficient that is 0 but for rounding counts as having crossed it.
            (crossing,) = (target * pull * self._diagonal[active] < rounding * np.abs(pull)).nonzero()
            if not len(crossing):
                self.beta[active] = target
                return is_regular
            distance = np.abs(current[crossing])
            shares = distance / (distance + np.abs(target[crossing]) + 1e-300)
            self.beta[active] = current + (share := shares.min()) * (target - current)
            self._drop(crossing[shares == share])
        return True

    def _drop(self, places: Array) -> None:
        """Make the columns at some ascending places of the active list inactive."""
        if len(places):
            self.beta[self._active[places]] = self._signs[self._active[places]] = 0
            stays = self._signs[self._active] != 0
            self._active = self._active[stays]
            if places[0] < self._factored:
                self._shrink_root(stays[: self._factored], int(places[0]))

    def _shrink_root(self, stays: Array, first: int) -> None:
        """Take rows and columns out of the factor, of which the `first` is the earliest.

        Without the rows, the factor's later part is a triangle T beside the columns W that are to go. The new
        triangle is the root of T T' + W W', which a QR update finds in far fewer steps than a new factor takes.
        """
        (kept,), (gone,) = stays[first:].nonzero(), (~stays[first:]).nonzero()
        self._factored = size = first + len(kept)
        if len(kept):
            rows = self._root[first + kept, : len(stays)]
            later = rows[:, first:]
            leaving = np.where(gone < kept[:, None], later[:, gone], 0)  # the rest lies above the diagonal
            triangle = lapack.dtpqrt(0, min(len(kept), 8), later.take(kept, axis=1).T, leaving.T, overwrite_a=True)[0]
            self._root[first:size, :first] = rows[:, :first]
            self._root[first:size, first:size] = triangle.T

    def _rows(self, first: int) -> Array:
        """The active block of the Hessian, with the ridge on its diagonal, from row `first` on."""
        columns = self._active[first:]
        rows = self.hessian.take(columns, axis=0).take(self._active, axis=1)
        if self._has_ridge:
            rows.flat[first :: len(self._active) + 1] += self._ridge[columns]
        return rows

    def _factorize(self) -> bool:
        """Bring the lower Cholesky factor of the active block up to date; False if that block is singular."""
        known, size = self._factored, len(self._active)
        if known == size:
            return True
        rows = self._rows(known)
        border = self._solve_root(rows[:, :known].T) if known else rows[:, :0].T
        corner, failed = lapack.dpotrf(rows[:, known:] - border.T @ border, lower=True)
        if failed or np.count_nonzero(corner.diagonal() ** 2 <= _DEPENDENT * rows.diagonal(known)):
            return False
        self._root[known:size, :known], self._root[known:size, known:size] = border.T, corner
        self._factored = size
        return True

    def _solve_root(self, right: Array, transposed: bool = False) -> Array:
        """Solve by the factor, where it lies in the corner of a larger array. LAPACK reads just that triangle."""
        return lapack.dtrtrs(self._root[:, : self._factored], right, lower=True, trans=transposed)[0]

    def _damped(self, right: Array, current: Array) -> Array:
        """Solve a singular system, made regular by a slight pull towards `current`.

        Along a direction that lowers the penalty and leaves the fit alone, the solution then lies very far off, so
        that a coefficient reaches 0 on the way there.
        """
        block = self._rows(0)
        damping = np.diag(0.1 * _DEPENDENT * block.diagonal() + 1e-100)
        return current + np.linalg.solve(block + damping, right - block @ current)
