"""Least squares on many folds from one design.

With B the inverse root of a fold's X'X, its coefficients are `B (B' X'y)`. The entries of `B' X'y` are the "effects"
of orthogonal columns, so a nested formula's coefficients are a partial sum.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.linalg.qr import blocks, invert_triangle, r_factor
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.regression.families import GAUSSIAN
from tidycv.resample.folds import Folds, stacks
from tidycv.sweeps.products import FoldLevelSums, FoldProducts, Products
from tidycv.sweeps.regression.basis import Basis, are_acceptable
from tidycv.sweeps.regression.fits import SweptFits
from tidycv.sweeps.regression.lacking import sweep_basis
from tidycv.sweeps.regression.unions import bases_for

# A fold must hold this share of a sum that it was subtracted from, or rounding could swamp it.
_LEAST_SHARE = 1e-6


def sweep_lm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        for basis in bases_for(group, data, folds, GAUSSIAN):
            yield from sweep_basis(basis, least_squares, tick).blocks("lm")


def least_squares(basis: Basis, tick: Tick) -> SweptFits:
    return _LeastSquares(basis).run(tick)


def solve_products(basis: Basis, products: Products) -> tuple[Array, Array]:
    """Solve each fold from the cross-products of the basis and the response, without reading any row.

    Returns the coefficients, (folds, settings, p), and which of them are precise, (folds, settings).
    """
    matrices, squares = products
    of_columns = Products(matrices[:, :-1, :-1], squares[:, :-1])
    roots = basis.spans.roots(of_columns.matrices)
    effects = matrices[:, None, None, -1, :-1] @ roots
    is_precise = basis.inflation(roots, of_columns) < MostInflation.FOLD_PRODUCTS
    return basis.spans.sums(roots * effects), is_precise


def _has_response(products: Products) -> Array:
    """Flag the folds whose response is not swamped by the held-out rows'."""
    return products.matrices[:, -1, -1] >= _LEAST_SHARE * products.squares[:, -1]


class _LeastSquares(SweptFits):
    """The fits of a linear family."""

    def __init__(self, basis: Basis) -> None:
        super().__init__(basis)
        self.products = basis.products or FoldProducts(self.folds, basis.design.weighted(basis.augmented))
        self.weighted = self.products.columns
        self.total = self.products.total

    @np.errstate(all="ignore")
    def run(self, tick: Tick) -> Self:
        basis = self.basis
        if self.folds.leaves_one_out and not basis.absorbed:
            self._by_leverage()
            tick(self.done.size)
            return self
        size = len(basis.augmented)
        count = len(basis.settings)
        levels = basis.absorbed.levels if basis.absorbed else 0
        solve = self._by_level if basis.absorbed else self._by_products
        for which in self.folds.chunks(4 * basis.spans.count * size**2 + levels * (3 * size + count)):
            solve(which, self.products.of(which))
            tick(len(which) * count)
        return self

    def _by_products(self, which: Array, products: Products) -> None:
        """Solve some folds from their cross-products, or by QR where those are ill-conditioned."""
        basis = self.basis
        betas, done = solve_products(basis, products)
        done &= _has_response(products)[:, None]
        poor = np.flatnonzero(~done.all(axis=1))
        if len(poor) and basis.spans.rotations is None:
            roots, effects = self._by_qr(which[poor])
            betas[poor] = basis.spans.sums(roots * effects)
            # The basis itself was rounded relative to all the rows.
            of_columns = Products(products.matrices[poor, :-1, :-1], self.total.diagonal()[None, :-1])
            done[poor] = basis.inflation(roots, of_columns) < MostInflation.FOLD_QR
        self.record(which, betas, done)

    @cached_property
    def _level_sums(self) -> FoldLevelSums:
        """The sums of the weighted columns and response, then of the weights, then of the rows that are used."""
        basis = self.basis
        assert basis.absorbed
        weights = basis.design.row_weights
        lines = np.vstack([basis.augmented * weights, weights, weights > 0])
        return FoldLevelSums(self.folds, basis.codes, basis.absorbed.levels, lines)

    def _by_level(self, which: Array, products: Products) -> None:
        """Least squares beside a coefficient per level is least squares on columns centred within the levels."""
        found = self._level_sums.of(which)
        sums, weights, rows = found[:, :-2], found[:, -2], found[:, -1]
        lacking = rows == 0
        means = sums / np.where(lacking, np.inf, weights)[:, None]
        centred = Products(products.matrices - means @ sums.transpose(0, 2, 1), products.squares)
        betas, done = solve_products(self.basis, centred)
        has_weights = (lacking | (weights > _LEAST_SHARE * self._level_sums.total[-2])).all(axis=1)
        done &= (_has_response(products) & has_weights & are_acceptable(rows))[:, None]
        self.record(which, betas, done)
        effects = means[:, None, -1] - betas @ means[:, :-1]
        self.basis.add_levels(which, effects, lacking, self.eta, self.done)

    def _by_qr(self, which: Array) -> tuple[Array, Array]:
        """The inverse roots and the effects of some folds, from their own rows, as those of one group of `Spans`."""
        size = len(self.weighted)
        triangles = np.zeros((len(which), size, size))
        step = max(1, 2**20 // (size * int(self.folds.train_sizes.max())))
        for start in range(0, len(which), step):
            lists = [self.folds.train[fold].idx for fold in which[start : start + step].tolist()]
            for stack in stacks(lists, np.arange(len(lists)), 2**20, whole=True):
                found = r_factor(self.weighted.take(stack.rows, axis=1).transpose(1, 2, 0))
                triangles[start + stack.positions, : found.shape[1]] = found
        roots = np.array([invert_triangle(triangle[:-1, :-1]) for triangle in triangles])
        return roots[:, None], triangles[:, None, None, :-1, -1]

    def _by_leverage(self) -> None:
        """Leave-one-out: a row's held-out residual is its residual in the whole fit, over one less its leverage."""
        basis = self.basis
        whole = Products(self.total[None, :-1, :-1], self.total.diagonal()[None, :-1])
        roots = basis.spans.roots(whole.matrices)
        effects = self.total[-1, :-1] @ roots[:, :, None]
        # Leaving out a row inflates by at most 1 / (1 - leverage), so test the whole fit with that much to spare.
        is_safe = np.isfinite(basis.inflation(roots * 1e2, whole))
        for part in blocks(len(self.folds), roots.shape[1] * roots.shape[2]):
            rows = self.folds.rows[part]
            orthogonal = basis.columns.take(rows, axis=1).T @ roots
            fitted = basis.spans.sums(orthogonal * effects)[0]
            leverage = basis.spans.sums(orthogonal**2)[0] * basis.design.row_weights[rows]
            self.eta[:, part] = (fitted - leverage * basis.augmented[-1, rows]) / (1 - leverage)
            is_modest = self.weighted[-1, rows] ** 2 <= (1 - _LEAST_SHARE) * self.total[-1, -1]
            self.done[part] = (leverage < 1 - 1e-4).T & is_modest[:, None] & is_safe
        self.betas = None
