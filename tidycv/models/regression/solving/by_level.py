"""Fit one regression by sums over the levels of an absorbed factor.

The linear predictor is `slopes @ basis + effects[codes] + offset`, where `basis` spans the other terms, centred within
the levels. Its parameters are then turned into R's coefficients by a sparse matrix.
"""

from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing
from tidycv.linalg.batches import LevelBatch
from tidycv.linalg.newton import Optimum, maximize
from tidycv.linalg.qr import Aliasing, factorize, inflation_of, invert_triangle, sums_of_squares
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.optimum import (
    ONLY,
    Solution,
    at_the_edge,
    damped_roots,
    is_singular,
    is_stationary,
    least_gain_of,
    null_start,
)
from tidycv.models.regression.solving.problem import Problem


def solve_by_level(problem: Problem, family: Family, absorbed: Absorbed) -> Solution | None:
    """The fit, or None where only the factor's own columns can give R's answer."""
    codes = absorbed.codes(problem.predictors, problem.rows)
    if not np.bincount(codes, minlength=absorbed.levels).all():
        return None
    columns = problem.predictors.matrix(problem.rows, absorbed.others(problem.blueprint.codings))
    fit = _LevelFit(problem, family, absorbed, codes, columns, problem.prior)
    separated = bool(fit.edges.any())
    if not fit.is_settled:
        # As for any GLM, there is separation if the rows that are not at the edge cannot determine the slopes.
        extreme = at_the_edge(problem, family, fit.eta) & (fit.edges[codes] == 0)
        if not extreme.any():
            return None
        rest = _LevelFit(problem, family, absorbed, codes, columns, problem.prior * ~extreme)
        if len(rest.qr.kept) < len(fit.qr.kept) or not np.bincount(codes, ~extreme).all():
            separated = True
        elif rest.is_settled and is_stationary(problem, family, columns, rest.eta):
            fit = rest
        else:
            return None
    return fit.solution(separated)


class _LevelFit:
    """The fit under some row `weights`. Levels without events take no part, and are then put at their `edges`."""

    def __init__(
        self, problem: Problem, family: Family, absorbed: Absorbed, codes: Array, columns: Array, weights: Array
    ) -> None:
        self.problem, self.absorbed, self.columns = problem, absorbed, columns
        centred, self.means = absorbed.centred(codes, columns, weights)
        self.edges = absorbed.edges(codes, family, problem.y, problem.prior[None])[0]
        self.qr = factorize(np.vstack([centred, problem.y]), weights, 1e-13)
        self.transform = invert_triangle(self.qr.r)
        basis = self.transform.T @ centred[self.qr.kept]
        p = len(basis)
        arrays = basis, problem.y, weights * (self.edges[codes] == 0), problem.offset
        self.batch = batch = LevelBatch(codes, absorbed.levels, family, *arrays, roots_of=damped_roots)
        batch.most_inflation = np.inf
        start = np.zeros((1, p + absorbed.levels))
        start[0, p:] = null_start(family, problem.y, weights, problem.offset)
        if family.is_linear:
            batch.refresh(ONLY, start)
            found = Optimum(start + batch.solve(ONLY, batch.gradient(ONLY, start)), np.ones(1, dtype=bool), 1)
        else:
            found = maximize(batch, start, least_gain=least_gain_of(family, problem.y, weights))
        self.beta, self.iterations = found.beta[0], found.iterations
        rest = self.beta[:p] @ basis + problem.shift
        if self.edges.any():
            at_edges = absorbed.at_edges(codes, family, problem.y, rest[None], problem.prior, self.edges)[0]
            self.beta[p:] = np.where(self.edges, at_edges, self.beta[p:])
        self.eta = rest + self.beta[p:][codes]
        self.is_settled = bool(found.converged[0]) and not is_singular(batch, family, self.eta)

    def solution(self, separated: bool) -> Solution | None:
        """The fit in R's terms. Near R's limit for an aliased column, the dense fit must decide, so that gives None."""
        kept = self.qr.kept
        others, own = self.absorbed.positions(self.problem.blueprint)
        squares = sums_of_squares(self.columns, self.batch.weights[0])
        self.batch.weights = self.problem.prior[None]
        self.batch.refresh(ONLY, self.beta[None], expected=True)
        inflation = inflation_of(self.transform, squares[kept])
        if inflation > MostInflation.BY_LEVEL or not np.isfinite(self.batch.roots).all():
            return None
        positions = np.concatenate((others[kept], own))
        to_coefficients = self._to_coefficients()[np.argsort(positions)]
        aliasing = None
        if found := self.qr.aliasing:
            aliases = to_coefficients @ np.vstack([self.qr.r @ found.aliases, self.means[found.aliased].T])
            totals = np.bincount(self.batch.codes, self.problem.prior)
            norms = np.sqrt(np.concatenate((squares[kept], [totals.sum()], totals[1:])))[np.argsort(positions)]
            aliasing = Aliasing(
                np.sort(positions), others[found.aliased], aliases, norms, np.sqrt(squares[found.aliased])
            )
            # R drops the last column of a dependent set, and that may be one of the factor's.
            if (aliasing.makes_up & (aliasing.kept[:, None] > aliasing.aliased)).any():
                return None
        root = to_coefficients @ self._root()
        beta = to_coefficients @ self.beta
        return Solution(
            beta, self.eta, np.sort(positions), root, root, aliasing, self.absorbed, True, separated, self.iterations
        )

    def _root(self) -> Any:
        """A sparse root of the covariance of the slopes and the effects, from the parts of their Hessian."""
        root, means = self.batch.roots[0], self.batch.level_means[0]
        return _bordered(np.vstack([root, -means.T @ root]), self.batch.level_totals[0] ** -0.5)

    def _to_coefficients(self) -> Any:
        """The matrix that gives the kept columns' coefficients, then the intercept, then those of the dummies."""
        means, p = self.means[self.qr.kept], len(self.qr.kept)
        uncentred = _bordered(np.vstack([self.transform, -means.T @ self.transform]), np.ones(self.absorbed.levels))
        # The intercept is the first level's effect, and each dummy's coefficient is a difference from it.
        is_dummy = np.arange(len(self.beta)) > p
        return uncentred - uncentred[np.full(len(self.beta), p)].multiply(is_dummy[:, None]).tocsr()


def _bordered(left: Array, diagonal: Array) -> Any:
    """The square sparse matrix whose first columns are `left`, and whose last block is a diagonal."""
    with importing():
        from scipy import sparse

    right = sparse.diags_array(diagonal, offsets=-left.shape[1], shape=(len(left), len(diagonal)))
    return sparse.hstack([sparse.csr_array(left), right], format="csr")
