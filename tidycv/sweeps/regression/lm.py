"""Least squares on many folds from one design.

With B the inverse root of a fold's X'X, its coefficients are `B (B' X'y)`. The entries of `B' X'y` are the "effects"
of orthogonal columns, so a nested formula's coefficients are a partial sum.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.linalg.qr import blocks, cross_products, invert_triangle, r_factor
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.regression.families import GAUSSIAN
from tidycv.resample.folds import Folds, stacks
from tidycv.sweeps.products import LevelSums, fold_products, rounding_scale
from tidycv.sweeps.regression.estimates import can_estimate, estimates_of
from tidycv.sweeps.regression.full_design import FullDesign
from tidycv.sweeps.regression.unions import full_designs
from tidycv.sweeps.targets import predict_targets


def sweep_lm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        for full in full_designs(group, data, folds, GAUSSIAN):
            yield from least_squares(full, folds, tick, "lm")


def least_squares(full: FullDesign, folds: Folds, tick: Tick, kind: str) -> Iterator[PredictionBlock]:
    """`kind` says whose `glance` the fits have, "lm" or "glm"."""
    system, size, count = _System(full, folds), len(full.augmented), len(full.settings)
    if folds.leaves_one_out and not full.absorbed:
        system.by_leverage()
        tick(system.done.size)
    else:
        levels = full.absorbed.levels if full.absorbed else 0
        for which in folds.chunks(4 * full.spans.count * size**2 + levels * (3 * size + count)):
            system.by_products(which)
            tick(len(which) * count)
    yield from full.finish(folds, system.eta, system.done, estimates_of(full, folds, system.betas, kind))


class _System:
    """The weighted design and response on all rows, with their cross-products. It fills `eta`, `done` and `betas`."""

    def __init__(self, full: FullDesign, folds: Folds) -> None:
        self.full, self.folds, count = full, folds, len(full.settings)
        self.eta = np.empty((count, len(folds.rows)))
        self.done = np.zeros((len(folds), count), dtype=bool)
        self.betas = np.zeros((len(folds), count, len(full.columns))) if can_estimate(full, folds) else None
        self.weighted = full.augmented if full.weights is None else full.augmented * np.sqrt(full.weights)
        self.total = full.qr.products if full.transform is None else cross_products(self.weighted)
        self.by_level = full.absorbed and LevelSums(full.codes, full.absorbed.levels, full.augmented, full.row_weights)

    @np.errstate(all="ignore")
    def by_products(self, which: Array) -> None:
        """Solve some folds from their cross-products, or by QR where those are ill-conditioned."""
        full = self.full
        if full.held_out_products is None:
            products = fold_products(self.folds, which, self.weighted, self.total)
        else:
            products = self.total - full.held_out_products[which]
        squares = rounding_scale(self.folds, which, products, self.total)
        is_sound = products[:, -1, -1] >= 1e-6 * squares[:, -1]
        if self.by_level:
            means, between, accepted = self.by_level.of(self.folds, which)
            products, is_sound = products - between, is_sound & accepted
        own, squares = products[:, :-1, :-1], squares[:, :-1]
        roots = full.spans.roots(own)
        effects = products[:, None, None, -1, :-1] @ roots
        done = (full.inflation(roots, own, squares) < MostInflation.FOLD_PRODUCTS) & is_sound[:, None]
        if not self.by_level and full.spans.rotations is None and len(poor := np.flatnonzero(~done.all(axis=1))):
            roots[poor, 0], effects[poor, 0, 0] = self._by_qr(which[poor])
            # The basis itself was rounded relative to all the rows.
            done[poor] = (
                full.inflation(roots[poor], own[poor], self.total.diagonal()[None, :-1]) < MostInflation.FOLD_QR
            )
        self.done[which] = done
        betas = full.spans.sums(roots * effects)
        predict_targets(self.folds, which, full.columns, betas, self.eta)
        if self.betas is not None:
            self.betas[which] = betas
        if self.by_level:
            by_level = means[:, None, -1] - betas @ means[:, :-1]
            full.add_levels(self.folds, which, by_level, np.isnan(means[:, -1]), self.eta, self.done)

    def _by_qr(self, which: Array) -> tuple[Array, Array]:
        """The inverse roots and the effects of some folds, from their own rows."""
        size = len(self.weighted)
        triangles = np.zeros((len(which), size, size))
        step = max(1, 2**20 // (size * int(self.folds.train_sizes.max())))
        for start in range(0, len(which), step):
            lists = [self.folds.train[fold].idx for fold in which[start : start + step].tolist()]
            for stack in stacks(lists, np.arange(len(lists)), 2**20, whole=True):
                found = r_factor(self.weighted.take(stack.rows, axis=1).transpose(1, 2, 0))
                triangles[start + stack.positions, : found.shape[1]] = found
        return np.array([invert_triangle(triangle[:-1, :-1]) for triangle in triangles]), triangles[:, :-1, -1]

    @np.errstate(all="ignore")
    def by_leverage(self) -> None:
        """Leave-one-out: a row's held-out residual is its residual in the whole fit, over one less its leverage."""
        full, sums, products = self.full, self.full.spans.sums, self.total[None, :-1, :-1]
        roots = full.spans.roots(products)
        effects = self.total[-1, :-1] @ roots[:, :, None]
        # Leaving out a row inflates by at most 1 / (1 - leverage), so test the whole fit with that much to spare.
        is_safe = np.isfinite(full.inflation(roots * 1e2, products, self.total.diagonal()[None, :-1]))
        for part in blocks(len(self.folds), roots.shape[1] * roots.shape[2]):
            rows = self.folds.rows[part]
            orthogonal, y = full.columns.take(rows, axis=1).T @ roots, full.augmented[-1, rows]
            leverage = sums(orthogonal**2)[0] * full.row_weights[rows]
            self.eta[:, part] = (sums(orthogonal * effects)[0] - leverage * y) / (1 - leverage)
            is_modest = self.weighted[-1, rows] ** 2 <= (1 - 1e-6) * self.total[-1, -1]
            self.done[part] = (leverage < 1 - 1e-4).T & is_modest[:, None] & is_safe
        self.betas = None
