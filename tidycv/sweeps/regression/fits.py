"""The fits of a sweep: their predictions, and the errors and measures of fit that are computed when asked for."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.design import warn_unseen
from tidycv.linalg.batches import Batch, StackedBatch
from tidycv.models.boundary.model import warn_of_inestimable
from tidycv.models.protocol import Estimates, OtherFits, PredictionBlock, Setting
from tidycv.models.regression.measures import Measures
from tidycv.sweeps.regression.basis import Basis
from tidycv.sweeps.targets import predict_targets

_MOST_CELLS = 10_000_000  # that a results frame keeps alive


class SweptFits:
    """What a sweep of one basis fills in.

    eta: (settings, targets). done: (folds, settings). betas: (folds, settings, p), or None if they are not kept, so
    that `tidy` fits each model again.
    """

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.folds = folds = basis.design.folds
        shape = (len(folds), len(basis.settings), len(basis.columns))
        self.eta = np.empty((len(basis.settings), len(folds.rows)))
        self.done = np.zeros(shape[:2], dtype=bool)
        self.betas = np.zeros(shape) if _can_estimate(basis, math.prod(shape)) else None
        self._adopted: dict[Setting, list[tuple[Array, Array, SweptFits, int]]] = {}

    def record(self, which: Array, betas: Array, done: Array) -> None:
        """Take the coefficients of some folds, and predict their targets."""
        self.done[which] = done
        predict_targets(self.folds, which, self.basis.columns, betas, self.eta)
        if self.betas is not None:
            self.betas[which] = betas

    def adopt(self, which: Array, other: "SweptFits") -> None:
        """Take the fits that we lack from a sweep of our folds `which`, on another basis."""
        other._blank_unseen()
        other.settle_inestimable()
        slots = np.arange(len(self.folds.rows))[self.folds.slots(which)]
        ours = {setting: at for at, setting in enumerate(self.basis.settings)}
        for theirs, setting in enumerate(other.basis.settings):
            at = ours[setting]
            is_new = other.done[:, theirs] & ~self.done[which, at]
            targets = np.repeat(is_new, other.folds.lengths)
            self.eta[at, slots[targets]] = other.eta[theirs, targets]
            self.done[which[is_new], at] = True
            self._adopted.setdefault(setting, []).append((which[is_new], np.flatnonzero(is_new), other, theirs))

    def _blank_unseen(self) -> None:
        """Give null for a level that no fold trains on, and leave any other doubtful row to a real fit."""
        design = self.basis.design
        unseen = design.predictors.unseen
        names = {name for name, _ in unseen}
        is_in_each = all(names <= {node.text for node in own.terms.variables} for own in self.basis.blueprints)
        if design.predictors.infinite_anywhere or not is_in_each:
            self.done &= design.is_open[:, None]
            return
        self.eta[:, ~design.is_predictable[self.folds.rows]] = np.nan
        predicted = self.folds.rows[np.repeat(self.done.any(axis=1), self.folds.lengths)]
        for name, lost in unseen:
            for level in lost.used(predicted):
                warn_unseen(name, level)

    def settle_inestimable(self) -> None:
        """Give null for the rows that need an aliased column."""
        if self.basis.inestimable is None:
            return
        is_null = self.basis.inestimable[self.folds.rows]
        self.eta[:, is_null] = np.nan
        if self.done[self.folds.any_target(is_null)].any():
            warn_of_inestimable()

    def blocks(self, kind: str) -> Iterator[PredictionBlock]:
        """`kind` says whose `glance` the fits have, "lm" or "glm"."""
        self.settle_inestimable()
        settings = self.basis.settings
        estimates = [self._estimates_of(at, kind) for at in range(len(settings))]
        return self.basis.design.blocks(settings, np.arange(len(self.folds)), self.eta, self.done, estimates)

    def _estimates_of(self, at: int, kind: str) -> Callable[[], Estimates] | None:
        """A formula with a term such as `poly` gets none: each fold's own fit has other columns, of the same span."""
        blueprint = self.basis.blueprints[at]
        if self.betas is None or any(map(blueprint.varies, blueprint.terms.variables)):
            return None
        adopted = self._adopted.get(self.basis.settings[at], [])
        others = tuple(OtherFits(ours, theirs, other._estimates_of(its, kind)) for ours, theirs, other, its in adopted)
        return partial(_estimates, self.basis, self.betas[:, at], at, kind, others)


def _can_estimate(basis: Basis, coefficients: int) -> bool:
    """Whether to keep the basis and so many coefficients for later."""
    if basis.absorbed or basis.design.family.custom or not basis.columns.size:
        return False
    # Which column a fit drops depends on their order, which is the formula's own only if it is alone.
    if basis.qr.aliasing and len(basis.settings) > 1:
        return False
    return basis.columns.size + coefficients <= _MOST_CELLS


def training_batch(basis: Basis, rows: Array | None, counts: Array, **options: Any) -> Batch:
    """The GLMs on a chunk of `Folds.training_rows`."""
    design = basis.design
    if rows is None:
        weights = counts if design.weights is None else counts * design.weights
        return Batch(design.family, basis.columns, design.y, weights, design.offset, **options)
    columns = np.ascontiguousarray(basis.columns.take(rows, axis=1).transpose(1, 0, 2))
    weights = counts * design.row_weights[rows]
    offset = None if design.offset is None else design.offset[rows]
    return StackedBatch(design.family, columns, design.y[rows], weights, offset, **options)


def _fits(basis: Basis, betas: Array, at: int) -> Iterator[tuple[Array, Batch, Measures]]:
    """One setting's fits, in chunks of folds."""
    design = basis.design
    rank = int(basis.spans.widths[at])
    intercept = basis.blueprints[at].terms.intercept
    for which, rows, counts in design.folds.training_rows(len(basis.columns)):
        batch = training_batch(basis, rows, counts)
        eta = batch.linear_predictors(betas[which])
        weights = at_rows(design.row_weights, rows)
        trials = None if design.response.trials is None else at_rows(design.response.trials, rows)
        complete = at_rows(design.model_frame.complete, rows)
        counted = counts if complete.all() else counts * complete
        measures = Measures(design.family, rank, intercept, batch.y, eta, weights, batch.offset, trials, counted)
        yield which, batch, measures


@np.errstate(all="ignore")
def _estimates(basis: Basis, betas: Array, at: int, kind: str, others: Sequence[OtherFits]) -> Estimates:
    positions = basis.positions[at]
    transform = np.eye(betas.shape[1]) if basis.transform is None else basis.transform
    to_design = transform[positions]
    to_design[positions < 0] = np.nan
    std_error = np.empty((len(betas), len(positions)))
    df_test = np.empty(len(betas))
    with one_blas_thread():
        for which, batch, measures in _fits(basis, betas, at):
            hessians = batch.hessian(np.arange(len(which)), betas[which], expected=True)
            roots = to_design @ basis.spans.roots_of(hessians, np.full(len(which), at))
            std_error[which] = np.sqrt((roots**2).sum(axis=2) * measures.dispersion[:, None])
            df_test[which] = np.inf if basis.design.family.fixed_dispersion else measures.df_residual

    def glance() -> dict[str, Array]:
        order, tables = [], []
        for which, _, measures in _fits(basis, betas, at):
            order.append(which)
            tables.append(measures.of_lm() if kind == "lm" else measures.of_glm())
        back = np.argsort(np.concatenate(order))
        return {name: np.concatenate([table[name] for table in tables])[back] for name in tables[0]}

    blueprint = basis.blueprints[at]
    taking = np.flatnonzero(basis.qr.aliasing.takers) if basis.qr.aliasing else ()
    takers = frozenset(compress(blueprint.names, np.isin(positions, taking)))
    return Estimates(blueprint.names, betas @ to_design.T, std_error, df_test, glance, blueprint, takers, others)
