"""The quadratic of `active_set.py`, minimized for many small problems at once by block pivoting.

Each round solves every problem under its present signs, and then changes all the signs that break the optimality
conditions. From a nearby minimum that nearly always settles within a round or two. A problem that does not settle,
or whose minimum may not be the only one, is handed to an `ActiveSet`, which is sure to end.

Shapes: `hessians` (problems, p, p); `beta` and `slope` (problems, p). `which` numbers some problems, ascending.
"""

from collections.abc import Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.active_set import SLOPE_ROUNDING, TIED, ActiveSet, Shrinkage
from tidycv.linalg.batches import roots_within
from tidycv.linalg.tolerances import MostInflation

_MOST_ROUNDS = 6
# With fewer problems or more columns, an `ActiveSet` for each is quicker, since it keeps most of its factor.
_FEWEST_PROBLEMS = 4
_MOST_COLUMNS = 64


class ActiveSets:
    """Problems of one size. Each needs `renew` before its first `minimize`."""

    def __init__(self, shrinkages: Sequence[Shrinkage]) -> None:
        self.shrinkages = shrinkages
        self._lasso, self._ridge = np.array(shrinkages).swapaxes(0, 1)
        count, p = self._lasso.shape
        self.hessians = np.empty((count, p, p))
        self.beta = np.zeros((count, p))
        self.slope = np.zeros((count, p))
        self._pivots = count >= _FEWEST_PROBLEMS and p <= _MOST_COLUMNS
        self._solvers: dict[int, ActiveSet] = {}
        self._signs = np.zeros((count, p))
        self._roots = np.empty((count, p, p))
        self._has_ridge = bool(self._ridge.any())
        self._root_ridge = np.full(count, np.nan)  # the penalty for the ridge in each root; NaN if it is out of date

    def renew(self, which: Array, hessians: Array, starts: Array) -> None:
        """Give some problems other Hessians, and coefficients to start from."""
        self.hessians[which] = hessians
        self.beta[which] = starts
        self._signs[which] = np.where(self._lasso[which] == 0, 1, np.sign(starts))
        self._root_ridge[which] = np.nan
        for own in which.tolist():
            self._solvers.pop(own, None)

    def minimize(self, which: Array, linears: Array, penalty: float, guess: Array | None = None) -> Array:
        """The minima of some problems, given a linear term for each. `guess` has coefficients and slopes for all."""
        owns = which.tolist()
        can_pivot = self._pivots and not self._solvers.keys() >= set(owns)
        for at in self._pivot(which, linears, penalty) if can_pivot else range(len(owns)):
            own = owns[at]
            if own not in self._solvers:
                self._solvers[own] = ActiveSet(self.hessians[own], self.shrinkages[own], self.beta[own])
            solver = self._solvers[own]
            self.beta[own] = solver.minimize(linears[at], penalty, None if guess is None else guess[:, own])
            self.slope[own] = solver.slope
        return self.beta[which]

    def _pivot(self, which: Array, linears: Array, penalty: float) -> list[int]:
        """Settle what pivoting can, and give the places in `which` of the other problems."""
        owns = which.tolist()
        left = [at for at, own in enumerate(owns) if own in self._solvers]
        places = np.delete(np.arange(len(owns)), left) if left else np.arange(len(owns))
        for _ in range(_MOST_ROUNDS):
            own = which[places]
            beta, slope, wanted = self._solve(own, linears[places], penalty)
            is_singular = np.isnan(beta).any(axis=1)
            if np.count_nonzero(is_singular):
                left += places[is_singular].tolist()
                places, own, beta, slope, wanted = (part[~is_singular] for part in (places, own, beta, slope, wanted))
            self.beta[own] = beta
            self.slope[own] = slope
            is_changed = (wanted != self._signs[own]).any(axis=1)
            places = places[is_changed]
            if not len(places):
                break
            self._signs[own] = wanted
            self._root_ridge[own[is_changed]] = np.nan
        return left + places.tolist()

    def _solve(self, which: Array, linears: Array, penalty: float) -> tuple[Array, Array, Array]:
        """The coefficients and slopes under the present signs, and the signs that those call for."""
        self._update_roots(which, penalty)
        own = slice(None) if len(which) == len(self.beta) else which  # a slice copies nothing
        roots, hessians, signs = self._roots[own], self.hessians[own], self._signs[own]
        lasso = penalty * self._lasso[own]
        beta = (roots @ ((linears - lasso * signs)[:, None] @ roots).swapaxes(1, 2))[:, :, 0]
        slope = linears - (beta[:, None] @ hessians)[:, 0]
        rounding = SLOPE_ROUNDING * np.abs(linears).max(axis=1, keepdims=True, initial=0)
        stays = (beta * signs * hessians.diagonal(axis1=1, axis2=2) > rounding) | (lasso == 0)
        enters = np.abs(slope) > (1 - TIED) * lasso
        return beta, slope, np.where(signs, signs * stays, np.sign(slope) * enters)

    def _update_roots(self, which: Array, penalty: float) -> None:
        """Find the inverse roots of the active blocks that have changed, with NaN where one is nearly singular."""
        ridge = penalty * self._has_ridge
        if len(stale := which[self._root_ridge[which] != ridge]):
            hessians = self.hessians[stale]
            if ridge:
                hessians += ridge * self._ridge[stale, None] * np.eye(hessians.shape[1])
            self._roots[stale] = roots_within(self._signs[stale] != 0, hessians, MostInflation.FOLD_PRODUCTS)
            self._root_ridge[stale] = ridge
