"""The coefficients at a given smoothness, and how they move with it.

They minimize  deviance(beta) + beta' S beta,  where S = sum_j exp(rho_j) S_j. Every S_j is diagonal, so the m
`penalties` are stored as an array (m, p). Columns have the shape (p, n).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import maximize
from tidycv.linalg.qr import cross_products, inverse_root, weighted_products
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.optimum import ONLY, damped_roots, find_optimum, least_gain_of
from tidycv.models.regression.solving.problem import Problem


class _PenalizedBatch(Batch):
    """One GLM whose deviance has `ridge @ beta**2` added."""

    ridge: Array

    def gradient(self, which: Array, beta: Array) -> Array:
        return super().gradient(which, beta) - self.ridge * beta

    def deviance(self, which: Array, beta: Array) -> Array:
        return super().deviance(which, beta) + beta**2 @ self.ridge

    def hessian(self, which: Array, beta: Array, *, expected: bool = False) -> Array:
        return super().hessian(which, beta, expected=expected) + np.diag(self.ridge)


class PenalizedProblem:
    """The response of `problem` on `columns`. `anchor` is a fixed part of S, which is zero but under separation."""

    def __init__(self, problem: Problem, family: Family, columns: Array, penalties: Array) -> None:
        self.family, self.columns, self.penalties = family, columns, penalties
        self.y, self.prior, self.shift = problem.y, problem.prior, problem.shift
        self.anchor = np.zeros(len(columns))
        self._batch = _PenalizedBatch(family, columns, self.y, self.prior, problem.offset, roots_of=damped_roots)
        self._weights = problem.weights

    @cached_property
    def products(self) -> Array:
        """X'WX with the prior weights."""
        return cross_products(self.columns, self._weights)

    @cached_property
    def _near_fit(self) -> tuple[Array, Array, float]:
        """For least squares: some coefficients near the fit, and X'Wr and r'Wr of their residuals r.

        Sums of squares that start from these lose no digits to a response that is large beside its noise.
        """
        response = self.y - self.shift
        root = damped_roots((self.products + np.diag(1e-8 * self.products.diagonal()))[None])[0]
        beta = root @ (self.columns @ (self.prior * response) @ root)
        residuals = response - beta @ self.columns
        return beta, self.columns @ (self.prior * residuals), (self.prior * residuals) @ residuals

    def _start_from(self, near: "PenalizedFit", ridge: Array) -> Array:
        """Newton's first step from a fit with another ridge, which needs no pass over the rows; or else that fit."""
        root = inverse_root(near.observed.products + np.diag(ridge))
        beta = near.beta + root @ (((near.ridge - ridge) * near.beta) @ root)
        helps = self._batch.deviance(ONLY, beta[None])[0] < near.deviance + ridge @ near.beta**2
        return beta if helps else near.beta

    def fit(self, rho: Array, near: "PenalizedFit | None" = None, tolerance: float = 1e-8) -> "PenalizedFit":
        """The fit at the log smoothing parameters `rho`. Newton's method starts from a fit that is `near`."""
        parts = np.exp(rho)[:, None] * self.penalties
        ridge = parts.sum(axis=0) + self.anchor
        if self.family.is_linear:
            start, slope, squares = self._near_fit
            root = inverse_root(self.products + np.diag(ridge))
            beta = root @ ((slope + self.products @ start) @ root)
            step = beta - start
            deviance = max(squares + step @ (self.products @ step - 2 * slope), 0)
            fit = PenalizedFit(self, rho, parts, ridge, beta, deviance, bool(np.isfinite(deviance)))
            vars(fit)["observed"] = vars(fit)["expected"] = Curvature(fit, self.products, root)
            return fit
        batch = self._batch
        batch.ridge, batch.origin = ridge, None
        if near is None:
            found = find_optimum(batch, self.family)
        else:
            start = self._start_from(near, ridge)
            least_gain = 1e-6 * least_gain_of(self.family, self.y, self.prior)
            found = maximize(batch, start[None], tolerance=tolerance, most_steps=40, least_gain=least_gain)
        deviance = Batch.deviance(batch, ONLY, found.beta)[0]
        return PenalizedFit(self, rho, parts, ridge, found.beta[0], deviance, bool(found.converged[0]))


@dataclass(eq=False)
class PenalizedFit:
    """The fit at `rho`. `parts` (m, p) are the diagonals of each exp(rho_j) S_j, and `ridge` is that of S."""

    problem: PenalizedProblem
    rho: Array
    parts: Array
    ridge: Array
    beta: Array
    deviance: float
    converged: bool

    @cached_property
    def eta(self) -> Array:
        return self.beta @ self.problem.columns + self.problem.shift

    @cached_property
    def observed(self) -> "Curvature":
        """By Newton's weights."""
        problem = self.problem
        return self._curvature(lambda eta: problem.prior * problem.family.curvature(problem.y, eta))

    @cached_property
    def expected(self) -> "Curvature":
        """By Fisher's weights."""
        problem = self.problem
        if problem.family.canonical:
            return self.observed
        return self._curvature(lambda eta: problem.prior * problem.family.information(eta))

    def _curvature(self, weights_at: Callable[[Array], Array]) -> "Curvature":
        products = weighted_products(self.problem.columns, weights_at(self.eta)[None])[0]
        return Curvature(self, products, inverse_root(products + np.diag(self.ridge)), weights_at)

    @property
    def edf(self) -> Array:
        """The effective degrees of freedom of each coefficient."""
        return 1 - self.expected.inverse.diagonal() * self.ridge

    @cached_property
    def slopes(self) -> Array:
        """The derivatives of `beta` by `rho`: (m, p)."""
        return -(self.parts * self.beta) @ self.observed.inverse

    @cached_property
    def eta_slopes(self) -> Array:
        return self.slopes @ self.problem.columns

    def bends_along(self, direction: Array) -> Array:
        """The second derivatives of `direction @ beta` by `rho`: (m, m)."""
        solved = self.observed.inverse @ direction
        mixed = (self.parts * solved) @ self.slopes.T
        bends = np.diag(self.slopes @ direction) - mixed - mixed.T
        if self.problem.family.is_linear:
            return bends
        by_row = self.observed.weight_derivatives[0] * (solved @ self.problem.columns)
        return bends - (self.eta_slopes * by_row) @ self.eta_slopes.T


@dataclass(eq=False)
class Curvature:
    """M = X'WX + S at a `fit`. `products` is X'WX, and `root @ root.T` is the inverse of M.

    W is `weights_at(eta)`, or else constant.
    """

    fit: PenalizedFit
    products: Array
    root: Array
    weights_at: Callable[[Array], Array] | None = None

    @cached_property
    def inverse(self) -> Array:
        return self.root @ self.root.T

    @cached_property
    def weight_derivatives(self) -> tuple[Array, Array]:
        """The first two derivatives of W by `eta`. They only steer the search, so differences are exact enough."""
        assert self.weights_at
        eta = self.fit.eta
        reach = 1e-3 * self.fit.problem.family.room(eta)
        below, at, above = (self.weights_at(eta + side * reach) for side in (-1, 0, 1))
        return (above - below) / (2 * reach), (above - 2 * at + below) / reach**2

    def inverse_times_slopes(self) -> Array:
        """inverse(M) times the derivative of M by each rho: (m, p, p)."""
        found = self.inverse * self.fit.parts[:, None]
        if self.weights_at is None:
            return found
        by_row = self.weight_derivatives[0] * self.fit.eta_slopes
        return found + self.inverse @ weighted_products(self.fit.problem.columns, by_row)

    def bends_against(self, matrix: Array) -> Array:
        """The trace of a symmetric `matrix` times each second derivative of M by `rho`: (m, m)."""
        fit, columns = self.fit, self.fit.problem.columns
        bends = np.diag(fit.parts @ matrix.diagonal())
        if self.weights_at is None:
            return bends
        first, second = self.weight_derivatives
        by_row = np.einsum("ij,ij->j", matrix @ columns, columns)
        return (
            bends
            + (fit.eta_slopes * (second * by_row)) @ fit.eta_slopes.T
            + fit.bends_along(columns @ (first * by_row))
        )
