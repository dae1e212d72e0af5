"""Penalized paths on many folds, from one design."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tidycv.core.arrays import ROUNDING, Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.running.threads import thread_map
from tidycv.formula.blueprint import Blueprint
from tidycv.linalg.active_set import Shrinkage
from tidycv.linalg.penalized import ElasticNet, Path, fit_path, least_squares_path
from tidycv.linalg.qr import cross_products, inflation_of, inverse_root
from tidycv.models.protocol import Estimates, PredictionBlock, Setting, Tick, alike
from tidycv.models.selecting.glmnet import Training
from tidycv.models.selecting.penalties import checked_penalty
from tidycv.models.selecting.standardized import Standardized
from tidycv.resample.folds import Folds
from tidycv.sweeps.fixed_design import FixedDesign
from tidycv.sweeps.products import fold_products

# A fold must have this share of each column's sum of squares about its own mean, or rounding could swamp it.
_LEAST_SHARE = 1e-6
_MOST_KEPT = 2e7  # coefficients to keep for `tidy`


def sweep_glmnet(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(settings, but=["penalty"]):
        with contextlib.suppress(InputError):
            # Without a penalty there may be aliased columns, which each fold must find for itself.
            if group := [setting for setting in group if checked_penalty(setting.args.get("penalty"))]:
                yield from _Paths(group, data, folds).blocks(tick)


class _Paths:
    """The paths of settings that differ only in their penalty.

    The columns are centred and scaled once, on all rows. That is only a change of coordinates, since it is each
    fold's own standard deviations that set its penalties.
    """

    def __init__(self, settings: list[Setting], data: Rows, folds: Folds) -> None:
        training = Training(settings[0].formula, data, settings[0].args)
        self.settings, self.folds, self.rules = settings, folds, training.rules
        self.design = design = FixedDesign(training.model_frame, training.response, self.rules.family, folds)
        negated, self.places = np.unique([-float(s.args["penalty"]) for s in settings], return_inverse=True)
        self.penalties, intercept = -negated, training.blueprint.terms.intercept
        self.whole = Standardized(
            design.augmented[:-1], design.y, design.weights, design.offset, intercept, training.factors, self.rules
        )
        self.net, count = self.whole.net, len(self.whole.net.x)
        if not len(self.whole.penalized):
            raise InputError("no column is penalized")
        used = np.concatenate((self.whole.free, self.whole.penalized))
        least_spreads = math.sqrt(_LEAST_SHARE) * self.whole.scales[used]
        if (least_spreads < ROUNDING * np.abs(self.whole.centres[used])).any():
            raise InputError("a column varies so little that in some fold it may be constant up to rounding")
        self.augmented = design.augmented[: count + 1]
        self.augmented[-1] = self.net.y - self.net.offset
        self.response_squares = design.weights @ self.augmented[-1] ** 2 / design.weights.sum()
        self.total = None
        if self.rules.family.is_linear and intercept and count <= max(150, folds.train_sizes.max()):
            self.weighted = design.weighted(self.augmented)
            self.total = cross_products(self.weighted)

    def blocks(self, tick: Tick) -> Iterator[PredictionBlock]:
        blueprint, count = self.design.predictors.blueprint, len(self.net.x)
        shape = (len(self.settings), len(self.folds), len(self.whole.scales))
        coef = np.zeros(shape) if math.prod(shape) <= _MOST_KEPT else None
        estimates = None if coef is None else partial(_estimates, blueprint, coef)
        for which in self.folds.chunks(count * (len(self.settings) + (0 if self.total is None else count))):
            betas = np.zeros((len(which), len(self.settings), count))
            done = np.zeros(betas.shape[:2], dtype=bool)
            (eligible,) = self.design.has_every_level(which).nonzero()
            for at, path in zip(eligible, self._paths(which[eligible]), strict=True):
                if path is not None:
                    betas[at], done[at] = path.betas[self.places], path.converged[self.places]
                    tick(len(self.settings))
            if coef is not None:
                coef[:, which] = self.whole.coefficients(betas).swapaxes(0, 1)
            if self.whole.intercept:
                betas[..., 0] += self.whole.level / self.net.x[0, 0]
            yield from self.design.blocks(self.settings, which, self.net.x, betas, done, estimates)

    def _paths(self, which: Array) -> Iterator[Path | None]:
        if not len(which):
            return iter(())
        if self.total is None:
            return thread_map(self._from_rows, which.tolist(), self.net.x.size)
        return map(self._from_products, fold_products(self.folds, which, self.weighted, self.total))

    def _from_products(self, products: Array) -> Path | None:
        """The first column is constant, so the first row of the cross-products holds the fold's weight and sums."""
        assert self.total is not None
        if (share := products[0, 0] / self.total[0, 0]) < _LEAST_SHARE:
            return None
        moments, count = products / products[0, 0], len(self.whole.free)
        variances = moments.diagonal() - moments[0] ** 2
        shrinkage = self._shrinkage(variances, moments[:count, :count], share)
        hessian, linear = np.ascontiguousarray(moments[:-1, :-1]), moments[-1, :-1]
        return shrinkage and least_squares_path(hessian, linear, shrinkage, self.penalties, np.zeros(len(linear)))

    def _from_rows(self, fold: int) -> Path | None:
        net, rows = self.net, self.folds.train[fold].idx
        rows = rows[net.weights[rows] > 0]
        if not len(rows) or net.y[rows].min() == net.y[rows].max():
            return None
        augmented, weights = self.augmented.take(rows, axis=1), net.weights[rows] / net.weights[rows].sum()
        x, means = augmented[:-1], augmented @ weights
        means[-1] *= self.whole.intercept  # without an intercept, the response's spread is measured from 0
        variances = np.einsum("ji,ji,i->j", augmented, augmented, weights) - means**2
        shrinkage = self._shrinkage(variances, cross_products(x[: len(self.whole.free)], weights), 1)
        offset = net.offset[rows] if isinstance(net.offset, np.ndarray) else net.offset
        return shrinkage and fit_path(ElasticNet(x, net.y[rows], weights, offset, net.loss, shrinkage), self.penalties)

    def _shrinkage(self, variances: Array, free_moments: Array, share: float) -> Shrinkage | None:
        """A fold's penalties, or None if a column may be constant or aliased in it, or is swamped by held-out rows.

        `variances` are those of the columns and then the response, and `share` is the fold's part of the sums that
        they were taken from.
        """
        whole, count = self.whole, len(self.whole.free)
        if not (
            (share * variances[count:-1] > _LEAST_SHARE).all()
            and share * variances[-1] > _LEAST_SHARE * self.response_squares
            and inflation_of(inverse_root(free_moments), np.ones(count)) < share / _LEAST_SHARE
        ):
            return None
        units = np.sqrt(np.abs(variances[:-1])) if self.rules.standardize else whole.units
        return self.rules.shrinkage(whole.factors, units, np.sqrt(variances[-1]))


def _estimates(blueprint: Blueprint, coef: Array, setting: int) -> Estimates:
    return Estimates(blueprint.names, coef[setting], blueprint=blueprint)
