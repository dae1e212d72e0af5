"""GLMs on many folds from one design, all advanced together by `linalg.newton`.

Folds start from the fit to all rows. That leaks nothing, because only families with a single optimum are swept, and
each fold is iterated until it has converged on its own rows. A fold that does not is left to a fit of its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from tidycv.core.arrays import Array, distinct_rows
from tidycv.core.rows import Rows
from tidycv.linalg.batches import Batch, LevelBatch, nan_if_singular, sums_by_level
from tidycv.linalg.newton import maximize
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.boundary.calling import unless_refused
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.glm import warn_of_separation
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.optimum import damped_roots, find_optimum, null_start
from tidycv.resample.folds import Folds
from tidycv.sweeps.products import FoldProducts, Products
from tidycv.sweeps.regression.basis import Basis, are_acceptable
from tidycv.sweeps.regression.fits import SweptFits, training_batch
from tidycv.sweeps.regression.lacking import sweep_basis
from tidycv.sweeps.regression.lm import least_squares
from tidycv.sweeps.regression.separation import Separation
from tidycv.sweeps.regression.unions import bases_for

_MOST_STEPS = 30


def sweep_glm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        family = unless_refused(resolve_family, group[0].args["family"], group[0].args["link"])
        if not (family and family.has_one_optimum):
            continue
        for basis in bases_for(group, data, folds, family):
            if family.is_linear:
                yield from sweep_basis(basis, least_squares, tick).blocks("glm")
            # Without an intercept, a fit can fail to start, or can converge on a single class.
            elif basis.blueprints[0].terms.intercept:
                separation = Separation.find(basis)
                fits = _beside(separation, basis, tick) if separation else sweep_basis(basis, _by_newton, tick)
                yield from fits.blocks("glm")


def _by_newton(basis: Basis, tick: Tick) -> SweptFits:
    return _NewtonFits(basis, tick).run()


def _beside(separation: Separation, basis: Basis, tick: Tick) -> SweptFits:
    """Sweep the rows that are not at the edge. On those, the column that separates must be the only aliased one."""
    design, fits = basis.design, SweptFits(basis)
    fits.betas = None
    fits.eta[:] = np.nan
    for rest in bases_for(basis.settings, design.predictors.data, design.folds, design.family, ~separation.rows):
        if len(rest.qr.aliased) == 1 and rest.inestimable is not None and not rest.design.predictors.unseen:
            fits.adopt(np.arange(len(design.folds)), _SeparatedFits(rest, tick, separation).run())
    for setting in np.flatnonzero((fits.done & design.is_open[:, None]).any(axis=0)):
        warn_of_separation(basis.settings[setting].formula)
    return fits


class _NewtonFits(SweptFits):
    """The fits of any other family. In each batch, problem number `fold * settings + setting` is one fit."""

    def __init__(self, basis: Basis, tick: Tick) -> None:
        super().__init__(basis)
        self.design = basis.design
        self.family = basis.design.family
        self.tick = tick
        self.count = len(basis.settings)
        self.p = len(basis.columns)

    @np.errstate(all="ignore")
    def run(self) -> Self:
        if self.basis.absorbed:
            self._by_level(self.basis.absorbed)
        elif self.folds.are_small:
            self._in_stacks()
        else:
            self._on_all_rows()
        return self

    def _problems(self, folds: int) -> dict:
        """The arguments that make a batch of every setting on each of so many lines."""

        def roots_of(hessians: Array, which: Array) -> Array:
            return nan_if_singular(self.basis.spans.roots_of(hessians, which % self.count), hessians)

        return {"lines": np.repeat(np.arange(folds), self.count), "roots_of": roots_of}

    def _solve(self, which: Array, batch: Batch, starts: Array, live: Array) -> Array:
        """Fit the `live` (folds, settings) problems of some folds. Returns (folds, settings, parameters)."""
        least_gain = 1e-11 * self.design.row_weights.max() * self.family.can_separate
        found = maximize(batch, starts, np.flatnonzero(live), most_steps=_MOST_STEPS, least_gain=least_gain)
        parameters = found.beta.reshape(*live.shape, -1)
        self.record(which, parameters[:, :, : self.p], found.converged.reshape(live.shape))
        self.tick(live.size)
        return parameters

    def _eta(self, betas: Array) -> Array:
        """The linear predictors on all rows, without any absorbed factor."""
        eta = betas @ self.basis.columns
        return eta if self.design.offset is None else eta + self.design.offset

    def _on_all_rows(self) -> None:
        """Each fold is a line of weights on the distinct rows, and starts with the Hessian of the fit to them all."""
        basis, design, spans = self.basis, self.design, self.basis.spans
        merged = _Merged(basis)
        whole = merged.batch(design.row_weights[None], roots_of=damped_roots)
        found = unless_refused(find_optimum, whole, self.family, 1e-3)
        if not found:
            return
        anchor = found.beta[0]
        curvature = design.row_weights * self.family.curvature(design.y, self._eta(anchor))
        hessians = FoldProducts(self.folds, basis.columns * np.sqrt(np.where(design.row_weights > 0, curvature, 0)))
        # Each formula starts at the point of its own span that is nearest to the anchor.
        roots = spans.roots(hessians.total[None])
        starts = spans.sums(roots * (anchor @ hessians.total @ roots[:, :, None]))[0]
        for which in self.folds.chunks(max(merged.columns.shape[1], 4 * self.count * self.p**2, len(design.y) // 2)):
            products = hessians.of(which)
            roots = spans.roots(products.matrices)
            live = basis.inflation(roots, products) < MostInflation.FOLD_NEWTON
            counts = self.folds.counts(which)
            weights = counts if design.weights is None else counts * design.weights
            batch = merged.batch(weights, **self._problems(len(which)))
            batch.roots = spans.cut(roots[:, spans.groups], np.arange(self.count)).reshape(batch.roots.shape)
            batch.origin = np.tile(anchor, (live.size, 1))
            self._solve(which, batch, np.tile(starts, (len(which), 1)), live)

    def _in_stacks(self) -> None:
        """Small training parts, as in a fit per group, are stacked. Each starts from its own mean."""
        basis = self.basis
        constant = basis.columns[0, self.design.row_weights.argmax()]
        for which, rows, counts in self.folds.training_rows(self.p * self.count):
            batch = training_batch(basis, rows, counts, **self._problems(len(which)))
            matrices = (batch.columns * batch.weights[:, None]) @ batch.columns.transpose(0, 2, 1)
            products = Products(matrices, matrices.diagonal(axis1=1, axis2=2))
            live = basis.inflation(basis.spans.roots(matrices), products) < MostInflation.FOLD_NEWTON
            level = null_start(self.family, batch.y, batch.weights, batch.offset)[:, 0]
            starts = np.zeros((live.size, self.p))
            starts[:, 0] = np.repeat(level, self.count) / constant
            self._solve(which, batch, starts, live)

    def _by_level(self, absorbed: Absorbed) -> None:
        """The absorbed factor has an effect per level. Levels without events are set aside, as in a single fit."""
        basis, design, family = self.basis, self.design, self.family
        codes = basis.codes

        def batch_of(weights: Array) -> tuple[LevelBatch, Array]:
            edges = absorbed.edges(codes, family, design.y, weights)
            inside = weights * (edges == 0).take(codes, axis=1) if edges.any() else weights
            arrays = basis.columns, design.y, inside, design.offset
            return LevelBatch(codes, absorbed.levels, family, *arrays, **self._problems(len(weights))), edges

        starts = np.zeros((self.count, self.p + absorbed.levels))
        starts[:, self.p :] = null_start(family, design.y, design.row_weights, design.offset)
        whole, _ = batch_of(design.row_weights[None])
        anchors = maximize(whole, starts, tolerance=1e-3, most_steps=_MOST_STEPS)
        starts[anchors.converged] = anchors.beta[anchors.converged]
        for which in self.folds.chunks(max(len(codes), 2 * self.count * (self.p + 1) * absorbed.levels)):
            counts = self.folds.counts(which) * (design.row_weights > 0)
            rows = sums_by_level(codes, absorbed.levels, counts)
            weights = counts * design.row_weights
            batch, edges = batch_of(weights)
            can_fit = are_acceptable(rows) & batch.weights.any(axis=1)
            live = np.repeat(can_fit[:, None], self.count, axis=1)
            parameters = self._solve(which, batch, np.tile(starts, (len(which), 1)), live)
            slopes, effects = parameters[:, :, : self.p], parameters[:, :, self.p :]
            is_separated = edges.any(axis=1)
            for at in np.flatnonzero(is_separated):
                at_edges = absorbed.at_edges(codes, family, design.y, self._eta(slopes[at]), weights[at], edges[at])
                effects[at] = np.where(edges[at], at_edges, effects[at])
            basis.add_levels(which, effects, rows == 0, self.eta, self.done)
            for setting in np.flatnonzero(self.done[which[is_separated]].any(axis=0)):
                warn_of_separation(basis.settings[setting].formula)


class _SeparatedFits(_NewtonFits):
    """Fits to the rows that a separation leaves, which predict the others at the edge."""

    def __init__(self, basis: Basis, tick: Tick, separation: Separation) -> None:
        super().__init__(basis, tick)
        self.separation = separation

    def record(self, which: Array, betas: Array, done: Array) -> None:
        super().record(which, betas, done & self.separation.is_reached(self.basis, which, betas))

    def settle_inestimable(self) -> None:
        is_at_edge = self.separation.rows[self.folds.rows]
        offset = 0 if self.design.offset is None else self.design.offset[self.folds.rows[is_at_edge]]
        self.eta[:, is_at_edge] = self.separation.eta - offset


class _Merged:
    """The distinct rows of a basis. Rows that are alike act as one, with their summed weight and mean response."""

    def __init__(self, basis: Basis) -> None:
        self.design = basis.design
        self.columns, self.offset = basis.columns, basis.design.offset
        lines = self.columns if self.offset is None else np.vstack([self.columns, self.offset])
        first, self.inverse = distinct_rows(lines)
        if len(first) < len(self.inverse):
            self.columns = self.columns.take(first, axis=1)
            self.offset = None if self.offset is None else self.offset[first]

    def batch(self, row_weights: Array, **options: Any) -> Batch:
        """The GLMs on the distinct rows, for some lines of weights on all rows."""
        y, weights = self.design.y, row_weights
        count = self.columns.shape[1]
        if count < len(y):
            weights = sums_by_level(self.inverse, count, row_weights)
            sums = sums_by_level(self.inverse, count, row_weights * y)
            y = np.divide(sums, weights, out=np.full(sums.shape, y[0]), where=weights > 0)
        return Batch(self.design.family, self.columns, y, weights, self.offset, **options)
