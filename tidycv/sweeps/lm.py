"""Least squares on many folds from one design."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.linalg.qr import blocks, cross_products, inverse_root, invert_triangle, r_factor
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike, offered_by
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.lm import lm
from tidycv.resample.folds import Folds, stacks
from tidycv.sweeps.absorbed import LevelSums
from tidycv.sweeps.full_design import FullDesign, fold_products, inverse_roots
from tidycv.sweeps.nested_formulas import full_designs

# Rounding is magnified by the inflation in cross-products, and by its square root in QR. Both limits leave ten digits.
_MOST_FOR_PRODUCTS, _MOST_FOR_QR = 1e5, 1e12


@offered_by(lm, "sweep")
def sweep_lm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        for full in full_designs(group, data, GAUSSIAN, absorb=True):
            system = _System(full, folds)
            if folds.leaves_one_out and not full.absorbed:
                system.by_leverage()
                tick(system.done.size)
            else:
                size, levels = len(full.augmented), len(full.absorbed.levels) if full.absorbed else 0
                for which in full.chunks(folds, 4 * size**2 + levels * (3 * size + len(full.settings))):
                    system.by_products(which)
                    tick(len(which) * len(full.settings))
            yield from full.finish(folds, system.eta, system.done)


class _System:
    """The weighted design and response on all rows, with their cross-products. It fills `eta` and `done`."""

    def __init__(self, full: FullDesign, folds: Folds) -> None:
        self.full, self.folds = full, folds
        self.eta = np.empty((len(full.settings), len(folds.rows)))
        self.done = np.zeros((len(folds), len(full.settings)), dtype=bool)
        self.weighted = full.augmented if full.weights is None else full.augmented * np.sqrt(full.weights)
        self.total = full.qr.products if full.transform is None else cross_products(self.weighted)
        self.squares = self.total.diagonal()[:-1]
        self.by_level = full.absorbed and LevelSums(full.absorbed, full.augmented, full.row_weights)

    def by_products(self, which: Array) -> None:
        """Solve some folds from their cross-products, or by QR where those are ill-conditioned."""
        full = self.full
        products = fold_products(self.folds, which, self.weighted, self.total)
        # A huge held-out response would swamp the rest when it is subtracted.
        sound = (products[:, -1, -1] >= 1e-6 * self.total[-1, -1]) | ~self.folds.inverted[which]
        if self.by_level:
            means, between, accepted = self.by_level.of(self.folds, which)
            products, sound = products - between, sound & accepted
        roots = inverse_roots(products[:, :-1, :-1])
        effects = (products[:, None, -1, :-1] @ roots)[:, 0]
        done = (full.inflation(roots, products[:, :-1, :-1], self.squares) < _MOST_FOR_PRODUCTS) & sound[:, None]
        if not self.by_level and len(poor := np.flatnonzero(~done.all(axis=1))):
            roots[poor], effects[poor] = self._by_qr(which[poor])
            done[poor] = full.inflation(roots[poor], products[poor, :-1, :-1], self.squares) < _MOST_FOR_QR
        self.done[which] = done
        with np.errstate(all="ignore"):
            # The formulas are nested, so each one's coefficients are a partial sum.
            betas = full.by_task(roots * effects[:, None]).transpose(0, 2, 1)
            full.predict(self.folds, which, betas, self.eta)
            if self.by_level:
                by_level = means[:, None, -1] - betas @ means[:, :-1]
                full.add_levels(self.folds, which, by_level, np.isnan(means[:, -1]), self.eta, self.done)

    def _by_qr(self, which: Array) -> tuple[Array, Array]:
        size = len(self.weighted)
        triangles = np.zeros((len(which), size, size))
        step = max(1, 2**20 // (size * self.weighted.shape[1]))
        for start in range(0, len(which), step):
            lists = [self.folds.train[fold].idx for fold in which[start : start + step].tolist()]
            for part, rows in stacks(lists, np.arange(len(lists)), 2**20):
                found = r_factor(self.weighted.take(rows, axis=1).transpose(1, 2, 0))
                triangles[start + part, : found.shape[1]] = found
        return np.array([invert_triangle(qr[:-1, :-1]) for qr in triangles]), triangles[:, :-1, -1]

    def by_leverage(self) -> None:
        """Leave-one-out: a row's held-out residual is its residual in the whole fit, over one less its leverage."""
        full, products = self.full, self.total[:-1, :-1]
        root = inverse_root(products)
        effects = self.total[-1, :-1] @ root
        # Leaving out a row inflates by at most 1 / (1 - leverage), so test the whole fit with that much to spare.
        safe = np.isfinite(full.inflation(root[None] * 1e2, products[None], self.squares))
        for part in blocks(len(self.folds), len(root)):
            rows = self.folds.rows[part]
            orthogonal = full.columns.take(rows, axis=1).T @ root
            fitted = full.by_task(orthogonal * effects).T
            leverage = full.by_task(orthogonal**2).T * (1 if full.weights is None else full.weights[rows])
            y = full.augmented[-1, rows]
            with np.errstate(all="ignore"):
                self.eta[:, part] = (fitted - leverage * y) / (1 - leverage)
            modest = self.weighted[-1, rows] ** 2 <= (1 - 1e-6) * self.total[-1, -1]
            self.done[part] = (leverage < 1 - 1e-4).T & modest[:, None] & safe
