"""Penalized paths on many folds, from one design."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from tidycv.core.arrays import ROUNDING, Array, at_rows
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.running.threads import thread_map
from tidycv.formula.blueprint import Blueprint
from tidycv.linalg.active_set import Shrinkage
from tidycv.linalg.penalized import ElasticNet, Path, fit_path, least_squares_paths, newton_paths
from tidycv.linalg.qr import cross_products, inflation_of, inverse_root
from tidycv.models.protocol import Estimates, PredictionBlock, Setting, Tick, alike
from tidycv.models.variable_selection.glmnet import PenalizedProblem
from tidycv.models.variable_selection.penalties import checked_penalty
from tidycv.models.variable_selection.standardized import Standardized
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldProducts
from tidycv.sweeps.targets import predict_targets

# A fold must have this share of each column's sum of squares about its own mean, or rounding could swamp it.
_LEAST_SHARE = 1e-6
_MOST_KEPT = 2e7  # coefficients to keep for `tidy`
# Folds advance together to share Python's overhead. On a larger design that is slight, and threads gain more.
_MOST_SHARED_CELLS = 3e5
_MOST_IN_GROUP = 2**17  # values of the folds in one such group: each has a weight for every row, and a Hessian


def sweep_glmnet(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["penalty"]):
        with contextlib.suppress(InputError):
            # Without a penalty there may be aliased columns, which each fold must find for itself.
            penalized = [setting for setting in group if checked_penalty(setting.args.get("penalty"))]
            if penalized:
                yield from _Paths(penalized, data, folds).blocks(tick)


class _Paths:
    """The paths of settings that differ only in their penalty.

    The columns are centred and scaled once, on all rows. That is only a change of coordinates, since it is each
    fold's own standard deviations that set its penalties.
    """

    def __init__(self, settings: list[Setting], data: Rows, folds: Folds) -> None:
        training = PenalizedProblem(settings[0].formula, data, settings[0].args)
        self.settings = settings
        self.folds = folds
        self.rules = training.rules
        self.design = design = RegressionDesign(training.model_frame, folds, training.response, self.rules.family)
        self.is_eligible = design.folds_with_these_columns()
        negated, self.places = np.unique([-float(s.args["penalty"]) for s in settings], return_inverse=True)
        self.penalties = -negated

        augmented = design.augmented()
        weights = design.row_weights
        intercept = design.blueprint.terms.intercept
        self.whole = Standardized(
            augmented[:-1], design.y, weights, design.offset, intercept, training.factors, self.rules
        )
        if not len(self.whole.penalized):
            raise InputError("no column is penalized")
        _require_clear_spreads(self.whole)
        self.net = self.whole.net
        count = len(self.net.x)
        self.augmented = augmented[: count + 1]  # `net.x` lies at its start
        self.augmented[-1] = self.net.y - self.net.offset
        self.response_squares = weights @ self.augmented[-1] ** 2 / weights.sum()
        self.products = None
        if self.rules.family.is_linear and intercept and count <= max(150, folds.train_sizes.max()):
            self.products = FoldProducts(folds, design.weighted(self.augmented))

    def blocks(self, tick: Tick) -> Iterator[PredictionBlock]:
        count = len(self.net.x)
        shape = (len(self.settings), len(self.folds), len(self.whole.scales))
        coef = np.zeros(shape) if math.prod(shape) <= _MOST_KEPT else None
        estimates = [] if coef is None else [partial(_estimates, self.design.blueprint, own) for own in coef]
        for which in self.folds.chunks(count * (len(self.settings) + (4 * count if self.products else 0))):
            betas = np.zeros((len(which), len(self.settings), count))
            done = np.zeros(betas.shape[:2], dtype=bool)
            for fold, path in self._paths(which[self.is_eligible[which]]):
                betas[fold - which[0]] = path.betas[self.places]
                done[fold - which[0]] = path.converged[self.places]
                tick(len(self.settings))
            if coef is not None:
                coef[:, which] = self.whole.coefficients(betas).swapaxes(0, 1)
            if self.whole.intercept:
                betas[..., 0] += self.whole.level / self.net.x[0, self.net.weights.argmax()]
            eta = predict_targets(self.folds, which, self.net.x, betas)
            yield from self.design.blocks(self.settings, which, eta, done, estimates)

    def _paths(self, which: Array) -> Iterator[tuple[int, Path]]:
        """The paths of those folds that need no real fit."""
        if not len(which):
            return iter(())
        if self.products is not None:
            return self._from_products(which, self.products)
        net = self.net
        rows = len(net.y)
        is_small = net.x.size <= _MOST_SHARED_CELLS and not net.is_wide
        if net.loss and is_small and self.folds.train_sizes[which].mean() >= rows / 2:
            size = max(1, _MOST_IN_GROUP // (rows + len(net.x) ** 2))
            groups = np.array_split(which, math.ceil(len(which) / size))
            return chain.from_iterable(map(self._from_all_rows, groups))
        return chain.from_iterable(thread_map(self._from_own_rows, which.tolist(), net.x.size))

    def _from_products(self, which: Array, products: FoldProducts) -> Iterator[tuple[int, Path]]:
        """The first column is constant, so the first row of the cross-products holds the fold's weight and sums."""
        free = len(self.whole.free)
        found: dict[int, tuple[Array, Shrinkage]] = {}
        for fold, matrix in zip(which.tolist(), products.of(which).matrices, strict=True):
            share = matrix[0, 0] / products.total[0, 0]
            if share < _LEAST_SHARE:
                continue
            moments = matrix / matrix[0, 0]
            if shrinkage := self._shrinkage(moments.diagonal() - moments[0] ** 2, moments[:free, :free], share):
                found[fold] = moments, shrinkage
        if not found:
            return iter(())
        stack = np.array([moments for moments, _ in found.values()])
        shrinkages = [shrinkage for _, shrinkage in found.values()]
        start = np.zeros(len(self.net.x))
        paths = least_squares_paths(stack[:, :-1, :-1], stack[:, -1, :-1], shrinkages, self.penalties, start)
        return zip(found, paths, strict=True)

    def _from_own_rows(self, fold: int) -> list[tuple[int, Path]]:
        rows = self.folds.train[fold].idx
        rows = rows[self.net.weights[rows] > 0]
        problem = self._problem(rows, self.net.weights[rows])
        return [(fold, fit_path(problem, self.penalties))] if problem else []

    def _from_all_rows(self, which: Array) -> list[tuple[int, Path]]:
        """Folds that train on most of the rows advance together, with weights of 0 for the rest."""
        found = {
            fold: problem
            for fold, counts in zip(which.tolist(), self.folds.counts(which), strict=True)
            if (problem := self._problem(None, counts * self.net.weights))
        }
        paths = newton_paths(list(found.values()), self.penalties, np.zeros(len(self.net.x))) if found else []
        return list(zip(found, paths, strict=True))

    def _problem(self, rows: Array | None, weights: Array) -> ElasticNet | None:
        """A fold's problem on some rows, or on all, which have these `weights`. None leaves it to a real fit."""
        net = self.net
        y = at_rows(net.y, rows)
        trained = y[weights > 0]
        if not len(trained) or trained.min() == trained.max():
            return None
        augmented = self.augmented if rows is None else self.augmented.take(rows, axis=1)
        x = augmented[:-1]
        weights = weights / weights.sum()
        means = augmented @ weights
        means[-1] *= self.whole.intercept  # without an intercept, the response's spread is measured from 0
        variances = np.einsum("ji,ji,i->j", augmented, augmented, weights) - means**2
        shrinkage = self._shrinkage(variances, cross_products(x[: len(self.whole.free)], weights), 1)
        if shrinkage is None:
            return None
        offset = at_rows(net.offset, rows) if isinstance(net.offset, np.ndarray) else net.offset
        return ElasticNet(x, y, weights, offset, net.loss, shrinkage)

    def _shrinkage(self, variances: Array, free_moments: Array, share: float) -> Shrinkage | None:
        """A fold's penalties, or None if a column may be constant or aliased in it, or is swamped by held-out rows.

        `variances` are those of the columns and then the response, and `share` is the fold's part of the sums that
        they were taken from.
        """
        whole = self.whole
        count = len(whole.free)
        if not (
            (share * variances[count:-1] > _LEAST_SHARE).all()
            and share * variances[-1] > _LEAST_SHARE * self.response_squares
            and inflation_of(inverse_root(free_moments), np.ones(count)) < share / _LEAST_SHARE
        ):
            return None
        units = np.sqrt(np.abs(variances[:-1])) if self.rules.standardize else whole.units
        return self.rules.shrinkage(whole.factors, units, np.sqrt(variances[-1]))


def _require_clear_spreads(whole: Standardized) -> None:
    used = np.concatenate((whole.free, whole.penalized))
    least_spreads = math.sqrt(_LEAST_SHARE) * whole.scales[used]
    if (least_spreads < ROUNDING * np.abs(whole.centres[used])).any():
        raise InputError("a column varies so little that in some fold it may be constant up to rounding")


def _estimates(blueprint: Blueprint, coef: Array) -> Estimates:
    return Estimates(blueprint.names, coef, blueprint=blueprint)
