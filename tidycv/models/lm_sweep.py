"""Least squares on many folds from one design."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.scope import Scope
from tidycv.models.families import GAUSSIAN
from tidycv.models.shared import Shared, fold_products, inverse_roots, shared_designs
from tidycv.models.sweeping import Swept, Task, Tick, alike
from tidycv.models.triangle import blocks, cross_products, inverse_root, invert_triangle, r_factor
from tidycv.resample.folds import Folds, stacks

# Rounding is magnified by the inflation in cross-products, and by its square root in QR. Both limits leave ten digits.
_MOST_FOR_PRODUCTS, _MOST_FOR_QR = 1e5, 1e12


def sweep_lm(tasks: Sequence[Task], scope: Scope, folds: Folds, tick: Tick) -> Iterator[Swept]:
    for group in alike(tasks, lambda task: (task.args["weights"], task.args["context"])):
        for shared in shared_designs(group, scope, GAUSSIAN):
            system = _System(shared, folds)
            eta = np.empty((len(shared.tasks), len(folds.rows)))
            done = np.zeros((len(folds), len(shared.tasks)), dtype=bool)
            if folds.leaves_one_out:
                system.by_leverage(eta, done)
                tick(done.size)
            else:
                for which in shared.chunks(folds, 4 * len(shared.augmented) ** 2):
                    betas, done[which] = system.solve(which)
                    shared.predict(folds, which, betas, eta)
                    tick(done[which].size)
            yield from shared.finish(folds, eta, done)


class _System:
    """The weighted design and response on all rows, with their cross-products."""

    def __init__(self, shared: Shared, folds: Folds) -> None:
        self.shared, self.folds = shared, folds
        shared.augmented[-1] = shared.y if shared.offset is None else shared.y - shared.offset
        self.weighted = shared.augmented if shared.weights is None else shared.augmented * np.sqrt(shared.weights)
        self.total = cross_products(self.weighted)
        self.squares = self.total.diagonal()[:-1]

    def solve(self, which: Array) -> tuple[Array, Array]:
        """The coefficients by fold and task, and whether each set can be trusted."""
        shared = self.shared
        products = fold_products(self.folds, which, self.weighted, self.total)
        roots = inverse_roots(products[:, :-1, :-1])
        effects = (products[:, None, -1, :-1] @ roots)[:, 0]
        done = shared.inflation(roots, products[:, :-1, :-1], self.squares) < _MOST_FOR_PRODUCTS
        # A huge held-out response would swamp the rest when it is subtracted.
        done &= (products[:, -1, -1] >= 1e-6 * self.total[-1, -1])[:, None] | ~self.folds.inverted[which, None]
        if len(poor := np.flatnonzero(~done.all(axis=1))):
            roots[poor], effects[poor] = self._by_qr(which[poor])
            done[poor] = shared.inflation(roots[poor], products[poor, :-1, :-1], self.squares) < _MOST_FOR_QR
        # The formulas are nested, so each one's coefficients are a partial sum.
        with np.errstate(all="ignore"):
            return np.cumsum(roots * effects[:, None], axis=2)[:, :, shared.widths - 1].transpose(0, 2, 1), done

    def _by_qr(self, which: Array) -> tuple[Array, Array]:
        size = len(self.weighted)
        triangles = np.zeros((len(which), size, size))
        step = max(1, 2**20 // (size * self.weighted.shape[1]))
        for start in range(0, len(which), step):
            lists = [self.folds.train[fold].idx for fold in which[start : start + step].tolist()]
            for part, rows in stacks(lists, np.arange(len(lists)), 2**20):
                found = r_factor(self.weighted.take(rows, axis=1).transpose(1, 2, 0))
                triangles[start + part, : found.shape[1]] = found
        return np.array([invert_triangle(triangle[:-1, :-1]) for triangle in triangles]), triangles[:, :-1, -1]

    def by_leverage(self, eta: Array, done: Array) -> None:
        """Leave-one-out: a row's held-out residual is its residual in the whole fit, over one less its leverage."""
        shared, products = self.shared, self.total[:-1, :-1]
        root = inverse_root(products)
        effects, ends = self.total[-1, :-1] @ root, shared.widths - 1
        # Leaving out a row inflates by at most 1 / (1 - leverage), so test the whole fit with that much to spare.
        safe = np.isfinite(shared.inflation(root[None] * 1e2, products[None], self.squares))
        for part in blocks(len(self.folds), len(root)):
            rows = self.folds.rows[part]
            orthogonal = root.T @ shared.columns.take(rows, axis=1)
            fitted = np.cumsum(orthogonal * effects[:, None], axis=0)[ends]
            leverage = np.cumsum(orthogonal**2, axis=0)[ends] * (1 if shared.weights is None else shared.weights[rows])
            y = shared.augmented[-1, rows]
            with np.errstate(all="ignore"):
                eta[:, part] = (fitted - leverage * y) / (1 - leverage)
            modest = self.weighted[-1, rows] ** 2 <= (1 - 1e-6) * self.total[-1, -1]
            done[part] = (leverage < 1 - 1e-4).T & modest[:, None] & safe
