"""Best subsets and stepwise least squares on many folds, from each fold's cross-products."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.linalg.reduced import Reduced
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.selecting.regression_judges import ColumnBank, LinearJudge
from tidycv.models.selecting.scope import Scope
from tidycv.models.selecting.stepwise import Stepwise, search
from tidycv.models.selecting.subsets import choose_columns, sizes_of, subset_coefficients
from tidycv.resample.folds import Folds
from tidycv.sweeps.fixed_design import FixedDesign, FoldTriangles


def _design(formula: str, setting: Setting, data: Rows, folds: Folds) -> FixedDesign:
    design = FixedDesign.of(formula, data, folds, weights=setting.args["weights"], context=setting.args["context"])
    if not 1 < len(design.augmented) <= folds.train_sizes.max():
        raise InputError("there are no columns, or too many for the rows of any training part")
    return design


def sweep_regsubsets(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    """One search per fold serves every size. It runs on the fold's R factor, which gives the same fits as its rows."""
    for group in alike(settings, but=["size"]):
        with contextlib.suppress(InputError):
            design = _design(group[0].formula, group[0], data, folds)
            by_fold, intercept = FoldTriangles(design), design.predictors.blueprint.terms.intercept
            width, method = len(design.augmented) - 1, group[0].args["method"]
            sizes = sizes_of(group, width - intercept)
            cells_per_search = max(width**3, 2**16)
            for chunk in folds.chunks(cells_per_search) if sizes else ():
                triangles, trusted = by_fold.of(chunk)
                if trusted.any():
                    columns, y = triangles[trusted, :-1, :-1].transpose(0, 2, 1), triangles[trusted, :-1, -1]
                    chosen = choose_columns(columns, y, intercept, [*sizes.values()], method, is_saturated=False)
                    betas = np.zeros((len(chunk), len(sizes), width))
                    betas[trusted] = subset_coefficients(columns, y, chosen)
                    done = np.repeat(trusted[:, None], len(sizes), axis=1)
                    tick(int(done.sum()))
                    yield from design.blocks(list(sizes), chunk, design.augmented[:-1], betas, done)


def sweep_stepwise(
    fitter: Stepwise, settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick
) -> Iterator[PredictionBlock]:
    """Each fold searches on its R factor of the scope's widest formula."""
    for setting in settings:
        with contextlib.suppress(InputError):
            scope = fitter.scope_of(setting.formula, data, setting.args)
            design = _design(scope.widest, setting, data, folds)
            if not design.predictors.present.all():  # then the rows of the final fit depend on the terms chosen
                continue
            by_fold, width = FoldTriangles(design), len(design.augmented) - 1
            for chunk in folds.chunks(width**2):
                triangles, done = by_fold.of(chunk)
                betas, (nobs, complete) = np.zeros((len(chunk), 1, width)), design.sizes(chunk).T
                for at in np.flatnonzero(done).tolist():
                    bank = ColumnBank(design.predictors.blueprint)
                    betas[at] = _chosen_coefficients(scope, bank, triangles[at], nobs[at], complete[at], fitter.k)
                    tick(1)
                yield from design.blocks([setting], chunk, design.augmented[:-1], betas, done[:, None])


def _chosen_coefficients(scope: Scope, bank: ColumnBank, triangle: Array, nobs: int, complete: int, k: float) -> Array:
    """One fold's search. The columns of the widest formula that it does not choose get a coefficient of 0."""
    reduced = Reduced(np.ascontiguousarray(triangle[:-1, :-1].T), triangle[:-1, -1], triangle[-1, -1] ** 2)

    def reduce() -> Reduced:
        if bank.width > len(reduced.columns):
            raise InputError("a smaller model codes its factors by other columns")
        return reduced

    judge, beta = LinearJudge(bank, reduce, nobs, complete, k), np.zeros(bank.width)
    list(search(scope, judge))
    beta[judge.current.positions] = judge.current.beta
    return beta
