"""The profiled deviance of a linear mixed model, y = X beta + Z b + e, from cross-products alone.

With V = inverse(W) + Z S Z', r2 the least value of (y - X beta)' inverse(V) (y - X beta), and d = n, or n - p for REML,

    deviance = log det(V) + d (1 + log(2 pi r2 / d)), and for REML also + log det(X' inverse(V) X).
"""

from collections.abc import Sequence

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.qr import cross_products, inverse_root
from tidycv.models.mixed.solving.criterion import Criterion, Point
from tidycv.models.mixed.solving.elimination import Elimination
from tidycv.models.mixed.solving.layout import RandomDesign


class Gaussian(Criterion):
    """`columns` (p + 1, rows) are the basis and then y. `log_scale` is log det(X'X) less that of the basis.

    A row of weight 0 counts for nothing.
    """

    def __init__(
        self, designs: Sequence[RandomDesign], columns: Array, weights: Array | None, log_scale: float, *, reml: bool
    ) -> None:
        super().__init__(designs, columns[:-1], weights)
        weights = np.ones(columns.shape[1]) if weights is None else weights
        is_used = weights > 0
        self.reml = reml
        self.start = np.empty(0)
        self.df = np.count_nonzero(is_used) - reml * len(self.basis)
        self._products = self.layout.products(weights)
        self._sums = self.layout.sums(columns, weights)
        self.squares = cross_products(columns, weights)
        self._constant = reml * log_scale - np.log(weights[is_used]).sum()

    def at(self, parameters: Array) -> Point | None:
        elimination = Elimination(self.layout, self._products, self.root(parameters))
        effects, left = elimination.solve(self._sums)
        squares = self.squares - effects @ self._sums.T
        beta_root = inverse_root(squares[:-1, :-1])
        beta = beta_root @ (squares[-1, :-1] @ beta_root)
        to_residual = np.append(-beta, 1)
        dispersion = squares[-1] @ to_residual / self.df
        deviance = elimination.log_determinant + self.df * (1 + np.log(2 * np.pi * dispersion)) + self._constant
        if self.reml:
            deviance -= 2 * np.log(beta_root.diagonal()).sum()
        if not np.isfinite(deviance):
            return None

        precisions = elimination.curvature.precisions
        if self.reml:
            explained = self.layout.parts(beta_root.T @ left[:-1])
            pairs = zip(precisions, explained, strict=True)
            precisions = [stack - np.einsum("ram,rbm->abm", part, part) for stack, part in pairs]
        traces = self.in_entries([stack.sum(axis=-1) for stack in precisions])
        residual_sums = to_residual @ left
        slope = traces - self.outer_sums(residual_sums, residual_sums) / dispersion

        def information() -> Array:
            return self.fisher(precisions) - np.outer(traces, traces) / self.df

        return Point(parameters, deviance, slope, information, elimination, beta, to_residual @ effects, dispersion)

    def vcov(self, point: Point) -> Array:
        """The covariance of `point.beta`, given S."""
        sums = self._sums[:-1]
        root = inverse_root(self.squares[:-1, :-1] - point.elimination.solve(sums)[0] @ sums.T)
        return point.dispersion * root @ root.T
