"""Coefficients, standard errors and measures of fit for every fold of a sweep, computed when they are asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.batches import Batch, StackedBatch
from tidycv.models.protocol import Estimates
from tidycv.models.regression.measures import Measures
from tidycv.resample.folds import Folds
from tidycv.sweeps.regression.full_design import FullDesign

_MOST_CELLS = 10_000_000  # that a results frame keeps alive


def can_estimate(full: FullDesign, folds: Folds) -> bool:
    """Whether to keep the design and the coefficients for later. Otherwise `tidy` fits each model again."""
    cells = full.columns.size + len(folds) * len(full.settings) * len(full.columns)
    # Which column a fit drops depends on their order, which is the formula's own only if it is alone.
    drops_its_own = not len(full.qr.aliased) or len(full.settings) == 1
    return (
        drops_its_own and not (full.absorbed or full.family.custom) and full.columns.size > 0 and cells <= _MOST_CELLS
    )


def estimates_of(
    full: FullDesign, folds: Folds, betas: Array | None, kind: str
) -> list[Callable[[], Estimates] | None]:
    """For each setting, a function that gives its estimates from `betas`, of shape (folds, settings, p).

    A formula with a term such as `poly` gets none: each fold's own fit has other columns, of the same span.
    """
    return [
        None
        if betas is None or any(map(blueprint.varies, blueprint.terms.variables))
        else partial(_estimates, full, folds, betas[:, at], at, kind)
        for at, blueprint in enumerate(full.blueprints)
    ]


def training_batch(full: FullDesign, rows: Array | None, counts: Array, **options: Any) -> Batch:
    """The GLMs on a chunk of `Folds.training_rows`."""
    if rows is None:
        weights = counts if full.weights is None else counts * full.weights
        return Batch(full.family, full.columns, full.y, weights, full.offset, **options)
    columns = np.ascontiguousarray(full.columns.take(rows, axis=1).transpose(1, 0, 2))
    weights, offset = counts * full.row_weights[rows], None if full.offset is None else full.offset[rows]
    return StackedBatch(full.family, columns, full.y[rows], weights, offset, **options)


def _fits(full: FullDesign, folds: Folds, betas: Array, at: int) -> Iterator[tuple[Array, Batch, Measures]]:
    rank, intercept = int(full.spans.widths[at]), full.blueprints[at].terms.intercept
    for which, rows, counts in folds.training_rows(len(full.columns)):
        batch, complete = training_batch(full, rows, counts), at_rows(full.model_frame.complete, rows)
        trials = None if full.response.trials is None else at_rows(full.response.trials, rows)
        arrays = batch.y, batch.linear_predictors(betas[which]), at_rows(full.row_weights, rows), batch.offset, trials
        counted = counts if complete.all() else counts * complete
        yield which, batch, Measures(full.family, rank, intercept, *arrays, counted)


@np.errstate(all="ignore")
def _estimates(full: FullDesign, folds: Folds, betas: Array, at: int, kind: str) -> Estimates:
    to_design = (np.eye(betas.shape[1]) if full.transform is None else full.transform)[full.positions[at]]
    to_design[full.positions[at] < 0] = np.nan
    std_error, df_test = np.empty((len(folds), len(to_design))), np.empty(len(folds))
    with one_blas_thread():
        for which, batch, measures in _fits(full, folds, betas, at):
            hessians = batch.hessian(np.arange(len(which)), betas[which], expected=True)
            roots = to_design @ full.spans.roots_of(hessians, np.full(len(which), at))
            std_error[which] = np.sqrt((roots**2).sum(axis=2) * measures.dispersion[:, None])
            df_test[which] = np.inf if full.family.fixed_dispersion else measures.df_residual

    def glance() -> dict[str, Array]:
        order, tables = [], []
        for which, _, measures in _fits(full, folds, betas, at):
            order.append(which)
            tables.append(measures.of_lm() if kind == "lm" else measures.of_glm())
        back = np.argsort(np.concatenate(order))
        return {name: np.concatenate([table[name] for table in tables])[back] for name in tables[0]}

    blueprint = full.blueprints[at]
    taking = np.flatnonzero(full.qr.aliasing.takers) if full.qr.aliasing else ()
    takers = frozenset(compress(blueprint.names, np.isin(full.positions[at], taking)))
    return Estimates(blueprint.names, betas @ to_design.T, std_error, df_test, glance, blueprint, takers)
