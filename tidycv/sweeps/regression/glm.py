"""GLMs on many folds from one design, all advanced together by `linalg.newton`.

Folds start from the fit to all rows. That leaks nothing, because only families with a single optimum are swept, and
each fold is iterated until it has converged on its own rows. A fold that does not is left to a fit of its own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array, distinct_rows
from tidycv.core.rows import Rows
from tidycv.linalg.batches import Batch, LevelBatch, nan_if_singular, sums_by_level
from tidycv.linalg.newton import Optimum, maximize
from tidycv.linalg.qr import cross_products
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.calling import unless_refused
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.glm import warn_of_separation
from tidycv.models.regression.solving.optimum import damped_roots, find_optimum, null_start
from tidycv.resample.folds import Folds
from tidycv.sweeps.products import are_acceptable, fold_products, held_out_products, rounding_scale
from tidycv.sweeps.regression.estimates import can_estimate, estimates_of, training_batch
from tidycv.sweeps.regression.full_design import FullDesign
from tidycv.sweeps.regression.lm import least_squares
from tidycv.sweeps.regression.unions import full_designs
from tidycv.sweeps.targets import predict_targets

_MOST_STEPS = 30


def sweep_glm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        family = unless_refused(resolve_family, group[0].args["family"], group[0].args["link"])
        for full in full_designs(group, data, folds, family) if family and family.has_one_optimum else ():
            if family.is_linear:
                yield from least_squares(full, folds, tick, "glm")
            # Without an intercept, a fit can fail to start, or can converge on a single class.
            elif full.blueprints[0].terms.intercept:
                sweep = _Sweep(full, folds, tick)
                with np.errstate(all="ignore"):
                    (sweep.by_level if full.absorbed else sweep.in_stacks if folds.are_small else sweep.on_all_rows)()
                yield from full.finish(folds, sweep.eta, sweep.done, estimates_of(full, folds, sweep.betas, "glm"))


class _Sweep:
    """Fills `eta`, `done` and `betas`. In each batch, problem number `fold * settings + setting` is one fit."""

    def __init__(self, full: FullDesign, folds: Folds, tick: Tick) -> None:
        self.full, self.folds, self.tick, self.count = full, folds, tick, len(full.settings)
        self.p = len(full.columns)
        self.eta = np.empty((self.count, len(folds.rows)))
        self.done = np.zeros((len(folds), self.count), dtype=bool)
        self.betas = np.zeros((len(folds), self.count, self.p)) if can_estimate(full, folds) else None

    def _problems(self, folds: int) -> dict:
        """The arguments that make a batch of every setting on each of so many lines."""

        def roots_of(hessians: Array, which: Array) -> Array:
            return nan_if_singular(self.full.spans.roots_of(hessians, which % self.count), hessians)

        return {"lines": np.repeat(np.arange(folds), self.count), "roots_of": roots_of}

    def _solve(self, which: Array, batch: Batch, starts: Array, live: Array) -> Optimum:
        """Fit the `live` (folds, settings) problems of some folds, and predict their targets."""
        least_gain = 1e-11 * self.full.row_weights.max() * self.full.family.can_separate
        found = maximize(batch, starts, np.flatnonzero(live), most_steps=_MOST_STEPS, least_gain=least_gain)
        betas = found.beta[:, : self.p].reshape(len(which), self.count, self.p)
        self.done[which] = found.converged.reshape(live.shape)
        predict_targets(self.folds, which, self.full.columns, betas, self.eta)
        if self.betas is not None:
            self.betas[which] = betas
        self.tick(live.size)
        return found

    def on_all_rows(self) -> None:
        """Each fold is a line of weights on the distinct rows, and starts with the Hessian of the fit to them all."""
        full, folds, merged = self.full, self.folds, _Merged(self.full)
        y, weights = merged.pool(full.row_weights[None])
        whole = Batch(full.family, merged.columns, y, weights, merged.offset, roots_of=damped_roots)
        if not (found := unless_refused(find_optimum, whole, full.family, 1e-3)):
            return
        anchor, settings = found.beta[0], np.arange(self.count)
        curvature = full.family.curvature(full.y, anchor @ full.columns + (0 if full.offset is None else full.offset))
        weighted = full.columns * np.sqrt(np.where(full.row_weights > 0, full.row_weights * curvature, 0))
        by_fold = held_out_products(folds, weighted)
        total = cross_products(weighted) if by_fold is None else by_fold.sum(axis=0)
        # Each formula starts at the point of its own span that is nearest to the anchor.
        roots = full.spans.roots(total[None])
        starts = full.spans.sums(roots * (anchor @ total @ roots[:, :, None]))[0]
        for which in folds.chunks(max(merged.columns.shape[1], 4 * self.count * self.p**2, len(full.y) // 2)):
            products = fold_products(folds, which, weighted, total) if by_fold is None else total - by_fold[which]
            roots = full.spans.roots(products)
            live = (
                full.inflation(roots, products, rounding_scale(folds, which, products, total))
                < MostInflation.FOLD_NEWTON
            )
            counts = folds.counts(which)
            y, weights = merged.pool(counts if full.weights is None else counts * full.weights)
            batch = Batch(full.family, merged.columns, y, weights, merged.offset, **self._problems(len(which)))
            batch.roots = full.spans.cut(roots[:, full.spans.groups], settings).reshape(batch.roots.shape)
            batch.origin = np.tile(anchor, (live.size, 1))
            self._solve(which, batch, np.tile(starts, (len(which), 1)), live)

    def in_stacks(self) -> None:
        """Small training parts, as in a fit per group, are stacked. Each starts from its own mean."""
        full = self.full
        for which, rows, counts in self.folds.training_rows(self.p * self.count):
            batch = training_batch(full, rows, counts, **self._problems(len(which)))
            products = (batch.columns * batch.weights[:, None]) @ batch.columns.transpose(0, 2, 1)
            inflation = full.inflation(full.spans.roots(products), products, products.diagonal(axis1=1, axis2=2))
            starts = np.zeros((inflation.size, self.p))
            level = null_start(full.family, batch.y, batch.weights, batch.offset)[:, 0]
            starts[:, 0] = np.repeat(level, self.count) / full.columns[0, full.row_weights.argmax()]
            self._solve(which, batch, starts, inflation < MostInflation.FOLD_NEWTON)

    def by_level(self) -> None:
        """The absorbed factor has an effect per level. Levels without events are set aside, as in a single fit."""
        full, folds, absorbed, family = self.full, self.folds, self.full.absorbed, self.full.family
        assert absorbed

        def batch_of(weights: Array) -> tuple[LevelBatch, Array]:
            edges = absorbed.edges(full.codes, family, full.y, weights)
            inside = weights * (edges == 0).take(full.codes, axis=1) if edges.any() else weights
            arrays = family, full.columns, full.y, inside, full.offset
            return LevelBatch(full.codes, absorbed.levels, *arrays, **self._problems(len(weights))), edges

        starts = np.zeros((self.count, self.p + absorbed.levels))
        starts[:, self.p :] = null_start(family, full.y, full.row_weights, full.offset)
        anchors = maximize(batch_of(full.row_weights[None])[0], starts, tolerance=1e-3, most_steps=_MOST_STEPS)
        starts[anchors.converged] = anchors.beta[anchors.converged]
        for which in folds.chunks(max(len(full.y), 2 * self.count * (self.p + 1) * absorbed.levels)):
            counts = folds.counts(which) * (full.row_weights > 0)
            rows, weights = sums_by_level(full.codes, absorbed.levels, counts), counts * full.row_weights
            batch, edges = batch_of(weights)
            live = np.repeat((are_acceptable(rows) & batch.weights.any(axis=1))[:, None], self.count, axis=1)
            beta = self._solve(which, batch, np.tile(starts, (len(which), 1)), live).beta.reshape(*live.shape, -1)
            effects = beta[:, :, self.p :]
            for at in np.flatnonzero(edges.any(axis=1)):
                rest = beta[at, :, : self.p] @ full.columns + (0 if full.offset is None else full.offset)
                effects[at] = np.where(
                    edges[at], absorbed.at_edges(full.codes, family, full.y, rest, weights[at], edges[at]), effects[at]
                )
            full.add_levels(folds, which, effects, rows == 0, self.eta, self.done)
            for setting in np.flatnonzero(self.done[which][edges.any(axis=1)].any(axis=0)):
                warn_of_separation(full.settings[setting].formula)


class _Merged:
    """The distinct rows of a design. Rows that are alike act as one, with their summed weight and mean response."""

    def __init__(self, full: FullDesign) -> None:
        self.y, self.columns, self.offset = full.y, full.columns, full.offset
        first, self.inverse = distinct_rows(
            full.columns if full.offset is None else np.vstack([full.columns, full.offset])
        )
        if len(first) < len(self.y):
            self.columns, self.offset = (
                full.columns.take(first, axis=1),
                None if full.offset is None else full.offset[first],
            )

    def pool(self, row_weights: Array) -> tuple[Array, Array]:
        """For each line of weights, the responses and weights of the distinct rows."""
        count = self.columns.shape[1]
        if count == len(self.y):
            return self.y[None], row_weights
        weights, sums = (sums_by_level(self.inverse, count, values) for values in (row_weights, row_weights * self.y))
        return np.divide(sums, weights, out=np.full(sums.shape, self.y[0]), where=weights > 0), weights
