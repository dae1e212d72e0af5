"""Best subsets and stepwise least squares on many folds, from each fold's cross-products."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.formula.model_frame import learn
from tidycv.linalg.qr import inflation_of, inverse_roots, invert_triangle
from tidycv.linalg.reduced import Reduced
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.solving.problem import read_response
from tidycv.models.variable_selection.regression_judges import ColumnBank, LinearJudge
from tidycv.models.variable_selection.scope import Scope
from tidycv.models.variable_selection.stepwise import Stepwise, search
from tidycv.models.variable_selection.subsets import choose_columns, sizes_of, subset_coefficients
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldProducts, Products
from tidycv.sweeps.targets import predict_targets


def sweep_regsubsets(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    """One search per fold serves every size. It runs on the fold's R factor, which gives the same fits as its rows."""
    for group in alike(settings, but=["size"]):
        with contextlib.suppress(InputError):
            yield from _best_subsets(group, data, folds, tick)


def sweep_stepwise(
    fitter: Stepwise, settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick
) -> Iterator[PredictionBlock]:
    """Each fold searches on its R factor of the scope's widest formula."""
    for setting in settings:
        with contextlib.suppress(InputError):
            yield from _stepwise(fitter, setting, data, folds, tick)


class _FoldTriangles:
    """The R of a QR factorization of each fold's weighted design and response."""

    def __init__(self, formula: str, setting: Setting, data: Rows, folds: Folds) -> None:
        model_frame = learn(formula, data, setting.args["context"], setting.args["weights"])
        self.design = design = RegressionDesign(model_frame, folds, read_response(model_frame, GAUSSIAN), GAUSSIAN)
        self._is_eligible = design.folds_with_these_columns()
        augmented = design.augmented()
        if not 1 < len(augmented) <= folds.train_sizes.max():
            raise InputError("there are no columns, or too many for the rows of any training part")
        self.columns = augmented[:-1]
        self._means = np.zeros(len(augmented))
        if design.blueprint.terms.intercept:  # centring keeps the cross-products well conditioned
            self._means[1:] = augmented[1:] @ design.row_weights / design.row_weights.sum()
        self._products = FoldProducts(folds, design.weighted(augmented - self._means[:, None]))

    def of(self, which: Array) -> tuple[Array, Array]:
        """The triangles of some folds, (folds, p + 1, p + 1), and which of them can be trusted."""
        triangles, trusted = _triangles(self._products.of(which), self._means)
        return triangles, trusted & self._is_eligible[which]

    def blocks(self, settings: list[Setting], which: Array, betas: Array, trusted: Array) -> Iterator[PredictionBlock]:
        eta = predict_targets(self.design.folds, which, self.columns, betas)
        return self.design.blocks(settings, which, eta, np.repeat(trusted[:, None], len(settings), axis=1))


@np.errstate(all="ignore")
def _triangles(products: Products, means: Array) -> tuple[Array, Array]:
    """The R factors and which to trust, from the cross-products of columns that had `means` subtracted."""
    roots = inverse_roots(products.matrices)
    is_precise = inflation_of(roots, products.squares) < MostInflation.FOLD_SEARCH
    triangles = np.array([invert_triangle(root) for root in roots])
    triangles[:, 0] += triangles[:, :1, 0] * means  # undoes the centring
    uncentred_squares = (triangles[:, :, 1:-1] ** 2).sum(axis=1)
    is_unaliased = inflation_of(roots[:, 1:-1, :-1], uncentred_squares) < MostInflation.UNALIASED_IN_SEARCH
    return triangles, is_precise & is_unaliased


def _best_subsets(settings: list[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    first = settings[0]
    by_fold = _FoldTriangles(first.formula, first, data, folds)
    intercept = by_fold.design.blueprint.terms.intercept
    width = len(by_fold.columns)
    sizes = sizes_of(settings, width - intercept)
    if not sizes:
        return
    for which in folds.chunks(max(width**3, 2**16)):
        triangles, trusted = by_fold.of(which)
        if not trusted.any():
            continue
        columns = triangles[trusted, :-1, :-1].transpose(0, 2, 1)
        y = triangles[trusted, :-1, -1]
        chosen = choose_columns(columns, y, intercept, [*sizes.values()], first.args["method"], is_saturated=False)
        betas = np.zeros((len(which), len(sizes), width))
        betas[trusted] = subset_coefficients(columns, y, chosen)
        tick(int(trusted.sum()) * len(sizes))
        yield from by_fold.blocks(list(sizes), which, betas, trusted)


def _stepwise(fitter: Stepwise, setting: Setting, data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    scope = fitter.scope_of(setting.formula, data, setting.args)
    by_fold = _FoldTriangles(scope.widest, setting, data, folds)
    design = by_fold.design
    if not design.is_predictable.all():  # then the rows of the final fit depend on the terms chosen
        return
    width = len(by_fold.columns)
    flags = np.column_stack((design.response.usable, design.model_frame.complete))
    for which in folds.chunks(width**2):
        triangles, trusted = by_fold.of(which)
        counts = folds.train_sums(which, flags.sum(axis=0), lambda rows: flags[rows].sum(axis=1)).astype(int)
        betas = np.zeros((len(which), 1, width))
        for at in np.flatnonzero(trusted).tolist():
            nobs, complete = counts[at]
            bank = ColumnBank(design.blueprint)
            betas[at] = _chosen_coefficients(scope, bank, triangles[at], nobs, complete, fitter.k)
            tick(1)
        yield from by_fold.blocks([setting], which, betas, trusted)


def _chosen_coefficients(scope: Scope, bank: ColumnBank, triangle: Array, nobs: int, complete: int, k: float) -> Array:
    """One fold's search. The columns of the widest formula that it does not choose get a coefficient of 0."""
    reduced = Reduced(np.ascontiguousarray(triangle[:-1, :-1].T), triangle[:-1, -1], triangle[-1, -1] ** 2)

    def reduce() -> Reduced:
        if bank.width > len(reduced.columns):
            raise InputError("a smaller model codes its factors by other columns")
        return reduced

    judge = LinearJudge(bank, reduce, nobs, complete, k)
    list(search(scope, judge))
    beta = np.zeros(bank.width)
    beta[judge.current.positions] = judge.current.beta
    return beta
