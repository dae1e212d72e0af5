"""GLMs on many folds from one design, all advanced together.

Every fold starts from the fit to all rows. That leaks nothing, because only families with a single optimum are
swept, and each fold is iterated until it reaches its own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array, distinct_rows
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.threads import thread_map
from tidycv.linalg.qr import blocks, cross_products, inverse_root
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike, offered_by
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.glm import glm
from tidycv.models.regression.irls import Likelihood
from tidycv.resample.folds import Folds
from tidycv.sweeps.full_design import FullDesign, fold_products, inverse_roots
from tidycv.sweeps.glm_absorbed import sweep_absorbed
from tidycv.sweeps.nested_formulas import full_designs

_TOLERANCE = 1e-9  # on the linear predictor
_MOST_INFLATION = 1e8
_MAX_STEPS = 30
_FAR = 20  # about how far some linear predictor must move to reach the edge of its range


@offered_by(glm, "sweep")
def sweep_glm(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["formula"]):
        try:
            family = resolve_family(group[0].args["family"], group[0].args["link"])
        except InputError:
            continue
        if not family.has_one_optimum or folds.are_small:
            continue
        for full in full_designs(group, data, family, absorb=not family.has_units):
            # Without an intercept, a fit can fail to start or can converge on a single class.
            if full.model_frame.predictors.blueprint.terms.intercept:
                yield from (sweep_absorbed if full.absorbed else _sweep)(full, folds, tick)


def _sweep(full: FullDesign, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    merged = _Merged(full)
    family, (p, n), count = full.family, merged.columns.shape, len(full.settings)
    weights, y = merged.pool(full.row_weights[None])
    used = slice(None) if weights.all() else weights[0] > 0
    offset = 0.0 if merged.offset is None else merged.offset[used]
    try:
        anchor = Likelihood(family, merged.columns[:, used], y[0, used], weights[0, used], offset).maximize(1e-2).beta
    except InputError:
        return
    with np.errstate(all="ignore"):
        eta = anchor @ full.columns + (0 if full.offset is None else full.offset)
        curvature = full.row_weights * family.curvature(full.y, eta, family.link.inverse(eta))
        weighted = full.columns * np.sqrt(np.where(full.row_weights > 0, curvature, 0))
        total = cross_products(weighted)
        root, masks = inverse_root(total), np.arange(p) < full.widths[:, None]
        # Each smaller formula starts at the point of its own span that is nearest to the anchor.
        starts = (masks * (anchor @ total @ root)) @ root.T

    linear, done = np.empty((count, len(folds.rows))), np.zeros((len(folds), count), dtype=bool)
    for which in full.chunks(folds, max(n, count * p * p, full.columns.shape[1] // 4)):
        products = fold_products(folds, which, weighted, total)
        roots = inverse_roots(products)
        live = full.inflation(roots, products, total.diagonal()) < _MOST_INFLATION
        counts = np.array([folds.counts(fold) for fold in which.tolist()], dtype=float)
        batch = _Batch(merged, *merged.pool(counts if full.weights is None else counts * full.weights), masks)
        with np.errstate(all="ignore"):
            betas, done[which] = batch.solve(starts, roots, live)
        full.predict(folds, which, betas, linear)
        tick(live.size)
    yield from full.finish(folds, linear, done)


class _Merged:
    """The distinct rows of a design. Rows that share it act as one, with their summed weight and mean response."""

    def __init__(self, full: FullDesign) -> None:
        full.augmented[-1] = 0 if full.offset is None else full.offset
        first, self.inverse = distinct_rows(full.augmented)
        self.is_merged = len(first) < len(self.inverse)
        augmented = full.augmented.take(first, axis=1) if self.is_merged else full.augmented
        self.columns, self.offset = augmented[:-1], None if full.offset is None else augmented[-1]
        self.family, self.y = full.family, full.y
        self.sizes = np.einsum("ij,ij->i", self.columns, self.columns) / len(first)

    def pool(self, row_weights: Array) -> tuple[Array, Array]:
        """For each line of weights, the weights and responses of the merged rows."""
        if not self.is_merged:
            return row_weights, self.y[None]
        weights = np.array([np.bincount(self.inverse, line) for line in row_weights])
        sums = np.array([np.bincount(self.inverse, line * self.y) for line in row_weights])
        return weights, np.divide(sums, weights, out=np.full(sums.shape, self.y[0]), where=weights > 0)


class _Batch:
    """One GLM for each pair of some folds and the tasks. `masks` says which columns each task uses."""

    def __init__(self, merged: _Merged, weights: Array, y: Array, masks: Array) -> None:
        self.merged, self.weights, self.y, self.masks = merged, weights, y, masks

    def solve(self, starts: Array, fold_roots: Array, live: Array) -> tuple[Array, Array]:
        """Newton steps that keep their Hessian for as long as each is much shorter than the last."""
        folds, settings = np.nonzero(live)
        betas, done = np.zeros((*live.shape, starts.shape[1])), np.zeros(live.shape, dtype=bool)
        beta, roots = starts[settings], np.where(self.masks[settings, None], fold_roots[folds], 0)
        step, last = np.zeros_like(beta), np.full(len(beta), np.inf)
        for _ in range(_MAX_STEPS):
            if not len(folds):
                break
            gradient = self._gradients(folds, beta)
            proposed, length = self._steps(roots, gradient)
            overshot = ~(length < last)
            if len(slow := np.flatnonzero(~overshot & (length > 0.2 * last))):
                roots[slow] = self._roots(folds[slow], settings[slow], beta[slow])
                proposed[slow], length[slow] = self._steps(roots[slow], gradient[slow])
            # After an overshoot, go half the way back and start afresh from there.
            step = np.where(overshot[:, None], -step / 2, proposed)
            beta = beta + step
            if overshot.any():
                step[overshot] *= -1
                roots[overshot] = self._roots(folds[overshot], settings[overshot], beta[overshot])
            # What is left to go is about the last step times the rate at which steps shrink.
            rate = np.where(np.isfinite(last), np.clip(length / last, 0.01, 1), 1)
            converged = ~overshot & (length * rate <= _TOLERANCE * self._scale(beta))
            betas[folds[converged], settings[converged]], done[folds[converged], settings[converged]] = (
                beta[converged],
                True,
            )
            last = np.where(overshot, np.inf, length)
            if not (going := ~converged & np.isfinite(roots).all(axis=(1, 2))).all():
                folds, settings, beta, roots, step, last = (
                    a[going] for a in (folds, settings, beta, roots, step, last)
                )
        if self.merged.family.can_separate:
            self._drop_separated(betas - starts, betas, fold_roots, done)
        return betas, done

    def _drop_separated(self, moves: Array, betas: Array, fold_roots: Array, done: Array) -> None:
        """A long step can land where the likelihood is flat, which looks like an optimum until the Hessian is seen."""
        folds, settings = np.nonzero(done & (moves**2 @ self.merged.sizes * self.y.shape[1] > _FAR**2))
        if len(folds):
            now = (self._roots(folds, settings, betas[folds, settings]) ** 2).sum(axis=2)
            done[folds, settings] = (now <= 1e4 * np.nansum(fold_roots[folds] ** 2, axis=2)).all(axis=1)

    def _scale(self, beta: Array) -> Array | float:
        """What an error in the linear predictor is measured against."""
        return np.sqrt(beta**2 @ self.merged.sizes) / 10 if self.merged.family.has_units else 1.0

    def _steps(self, roots: Array, gradient: Array) -> tuple[Array, Array]:
        step = (roots @ (gradient[:, None] @ roots).transpose(0, 2, 1))[:, :, 0]
        return step, np.sqrt(step**2 @ self.merged.sizes)

    def _at(self, folds: Array, beta: Array, rows: slice) -> tuple[Array, Array, Array, Array]:
        """The weights, responses, linear predictors and means of some GLMs on some rows."""
        merged, weights = self.merged, self.weights[folds, rows]
        eta = beta @ merged.columns[:, rows]
        if merged.offset is not None:
            eta += merged.offset[rows]
        if merged.family.link_name in ("inverse", "1/mu^2"):  # out of range matters only on training rows
            eta = np.where(weights > 0, np.where(eta > 0, eta, np.nan), 1)
        return (
            weights,
            self.y[folds, rows] if len(self.y) > 1 else self.y[:, rows],
            eta,
            merged.family.link.inverse(eta),
        )

    def _gradients(self, folds: Array, beta: Array) -> Array:
        merged = self.merged
        groups = [slice(start, start + 64) for start in range(0, len(folds), 64)]
        pieces = [(group, rows) for group in groups for rows in blocks(merged.columns.shape[1], len(folds[group]) * 2)]

        def gradient(piece: tuple[slice, slice]) -> Array:
            group, rows = piece
            with np.errstate(all="ignore"):
                weights, *point = self._at(folds[group], beta[group], rows)
                weights *= merged.family.score(*point)
                return weights @ merged.columns[:, rows].T

        total = np.zeros_like(beta)
        for (group, _), part in zip(
            pieces, thread_map(gradient, pieces, len(folds) * self.y.shape[1] * 4), strict=True
        ):
            total[group] += part
        return total

    def _roots(self, folds: Array, settings: Array, beta: Array) -> Array:
        columns = self.merged.columns
        roots = np.zeros((len(folds), len(columns), len(columns)))
        step = max(1, 2**17 // columns.size)
        for group in (slice(start, start + step) for start in range(0, len(folds), step)):
            weights, *point = self._at(folds[group], beta[group], slice(None))
            weights *= self.merged.family.curvature(*point)
            hessians = (
                cross_products(columns, weights[0])[None] if step == 1 else columns * weights[:, None] @ columns.T
            )
            roots[group] = inverse_roots(hessians)
        return np.where(self.masks[settings, None], roots, 0)
