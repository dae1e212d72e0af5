"""Laplace's approximation to the deviance of a generalized linear mixed model, with its exact gradient.

With eta = offset + X beta + Z b, b the mode of the effects, and W the expected information of each row there,

    deviance = sum of the rows' deviances + b' inverse(S) b + log det(I + S Z'WZ).

The first two parts are least at the mode, so only the last one moves with it. `pull` stands for inverse(S) b.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tidycv.core.arrays import Array
from tidycv.linalg.qr import cross_products
from tidycv.models.mixed.solving.criterion import Criterion, Point
from tidycv.models.mixed.solving.elimination import Elimination
from tidycv.models.mixed.solving.layout import Products, RandomDesign
from tidycv.models.regression.families import Family

_AT_THE_MODE = 1e-13  # the fall in deviance that one more step would bring
_MOST_STEPS = 100


class _Guess(NamedTuple):
    """Some effects, with each row's linear predictor, score and observed information, and their penalized deviance."""

    effects: Array
    pull: Array
    eta: Array
    score: Array
    curvature: Array
    deviance: float


class Laplace(Criterion):
    """`y`, `weights` and `offset` have the shape (rows,). The deviance leaves out a constant."""

    def __init__(
        self, designs: Sequence[RandomDesign], basis: Array, family: Family, y: Array, weights: Array, offset: Array
    ) -> None:
        super().__init__(designs, basis, None)
        self.family, self.y, self.weights, self.offset = family, y, weights, offset
        self._weighted_y = weights * y
        mean = family.start(np.average(y, weights=weights), weights.sum())
        self.start = basis @ (family.link.forward(mean) - offset) / len(y)
        # The last mode and its products. The search for the next starts from there.
        self._last: tuple[_Guess, Products] | None = None

    def at(self, parameters: Array) -> Point | None:
        root, beta = self.root(parameters), parameters[self.count :]
        found = self._mode(root, beta @ self.basis + self.offset)
        if found is None:
            return None
        mode, observed = found
        layout = self.layout
        information, change = self._information(mode)
        expected = observed if self.family.canonical else Elimination(layout, layout.products(information), root)
        curvature = expected.curvature
        # The gradient of the log-determinant in eta, and what that becomes by way of the mode.
        by_eta = change * layout.row_variances(curvature.where_products)
        (by_mode,), (left,) = observed.solve(layout.sums(by_eta)[None])
        traces = self.in_entries([stack.sum(axis=-1) for stack in curvature.precisions])
        by_covariance = traces + self.outer_sums(left - mode.pull, mode.pull)
        by_beta = self.basis @ (by_eta - mode.curvature * layout.on_rows(by_mode) - 2 * mode.score)
        slope = np.append(by_covariance, by_beta)
        deviance = mode.deviance + expected.log_determinant
        if not np.isfinite(slope).all() or not np.isfinite(deviance):
            return None

        def rough_hessian() -> Array:
            sums = layout.sums(self.basis, information)
            of_beta = cross_products(self.basis, information) - expected.solve(sums)[0] @ sums.T
            return block_diag(self.fisher(curvature.precisions), 2 * of_beta)

        return Point(parameters, deviance, slope, rough_hessian, expected, beta, mode.effects)

    def of_rows(self, eta: Array) -> float:
        """The part of the deviance that the rows make up, at these linear predictors."""
        return self._without_effects(eta).deviance

    def _without_effects(self, eta: Array) -> _Guess:
        return self._guess(np.zeros(self.layout.size), np.zeros(self.layout.size), eta)

    def _information(self, mode: _Guess) -> tuple[Array, Array]:
        """Each row's expected information, and the derivative of that by eta."""
        family, eta = self.family, mode.eta
        if not family.canonical:
            reach = 1e-5 * family.room(eta)
            change = (family.information(eta + reach) - family.information(eta - reach)) / (2 * reach)
            return self.weights * family.information(eta), self.weights * change
        if family.base == "poisson":
            return mode.curvature, mode.curvature
        mean = self.y - mode.score / self.weights
        return mode.curvature, mode.curvature * (1 - 2 * mean)

    def _guess(self, effects: Array, pull: Array, fixed: Array) -> _Guess:
        """The two usual links are written out, so that one exponential serves all that is needed of a row."""
        family, weights = self.family, self.weights
        eta = fixed + self.layout.on_rows(effects)
        if not family.canonical:
            score, curvature = weights * family.score(self.y, eta), weights * family.curvature(self.y, eta)
            deviance = weights @ family.deviance_at(self.y, eta)
        elif family.base == "poisson":
            curvature = weights * np.exp(eta)
            score = self._weighted_y - curvature
            deviance = 2 * (curvature.sum() - self._weighted_y @ eta)
        else:
            eta = np.minimum(eta, 700)
            odds = np.exp(eta)
            total = odds + 1
            expected = weights * odds / total
            score, curvature = self._weighted_y - expected, expected / total
            deviance = 2 * (weights @ np.log(total) - self._weighted_y @ eta)
        return _Guess(effects, pull, eta, score, curvature, deviance + effects @ pull)

    def _first_guess(self, root: Array, fixed: Array) -> _Guess:
        """The mode that the last one's quadratic approximation gives, or else no effects."""
        if self._last:
            last, products = self._last
            sums = self.layout.sums(last.score + last.curvature * (last.eta - fixed))
            (effects,), (pull,) = Elimination(self.layout, products, root).solve(sums[None])
            guess = self._guess(effects, pull, fixed)
            if guess.deviance < last.deviance + len(fixed):
                return guess
        return self._without_effects(fixed)

    def _mode(self, root: Array, fixed: Array) -> tuple[_Guess, Elimination] | None:
        """Newton's method, with halved steps."""
        layout, guess = self.layout, self._first_guess(root, fixed)
        previous_fall = np.inf
        for _ in range(_MOST_STEPS):
            products = layout.products(guess.curvature)
            elimination = Elimination(layout, products, root)
            if np.isnan(elimination.log_determinant):  # a link such as cauchit is not concave everywhere
                elimination = Elimination(layout, layout.products(np.abs(guess.curvature)), root)
            imbalance = layout.sums(guess.score) - guess.pull
            (step,), (pull_step,) = elimination.solve(imbalance[None])
            fall = step @ imbalance
            if not np.isfinite(fall + guess.deviance):
                return None
            if fall < _AT_THE_MODE or previous_fall / 2 < fall < 1e-8:  # the second is where rounding stops it
                self._last = guess, products
                return guess, elimination
            previous_fall = fall
            for length in 0.5 ** np.arange(40):
                trial = self._guess(guess.effects + length * step, guess.pull + length * pull_step, fixed)
                if trial.deviance <= guess.deviance + 1e-11 * (1 + abs(guess.deviance)):
                    break
            guess = trial
        return None
