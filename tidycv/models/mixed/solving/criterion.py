"""What the two likelihoods share: their parameters, and their derivatives in the covariance of the effects.

S = L L' is the covariance of the K random columns of all the designs, over the residual variance. It is zero between
terms. The parameters are the entries of the lower triangle L within each term, and then any fixed effects. L has no
bounds, since a search that is bounded at 0 can stick there.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.qr import cross_products, inflation_of, inverse_root
from tidycv.models.mixed.solving.elimination import Elimination
from tidycv.models.mixed.solving.layout import Layout, RandomDesign


@dataclass(eq=False)
class Point:
    """The `deviance`, which is minus twice the log-likelihood, at some `parameters`.

    `slope` is its gradient in the entries of S (not of L) and in the fixed effects. `information()` is roughly its
    Hessian in the same. `beta` are the fixed effects on the criterion's basis, and `effects` (q,) the random ones.
    """

    parameters: Array
    deviance: float
    slope: Array
    information: Callable[[], Array]
    elimination: Elimination
    beta: Array
    effects: Array
    dispersion: float = 1.0


class Criterion(ABC):
    """`basis` (p, rows) spans the fixed columns, and is orthonormal but for a common scale.

    The random columns are made orthonormal within each term too, so that S = I is a fair start in any units.
    `transforms` has the matrix T of each design: its columns become T' columns, and effects b there are T b here.
    """

    start: Array  # of the fixed effects that are parameters

    def __init__(self, designs: Sequence[RandomDesign], basis: Array, weights: Array | None) -> None:
        self.basis = basis
        self.transforms = [_whitener(design, weights) for design in designs]
        pairs = zip(designs, self.transforms, strict=True)
        self.layout = Layout([design._replace(columns=transform.T @ design.columns) for design, transform in pairs])
        terms = np.concatenate([design.terms * len(designs) + at for at, design in enumerate(designs)])
        self.width = len(terms)
        self.entries = np.nonzero(np.tril(terms[:, None] == terms))
        self.count = len(self.entries[0])
        self.terms = [np.flatnonzero(terms == term) for term in np.unique(terms)]

    @abstractmethod
    def at(self, parameters: Array) -> Point | None:
        """The criterion at some parameters, or None where it cannot be computed."""

    def root(self, parameters: Array) -> Array:
        """L, or a stack of them."""
        root = np.zeros((*parameters.shape[:-1], self.width, self.width))
        root[..., self.entries[0], self.entries[1]] = parameters[..., : self.count]
        return root

    @cached_property
    def units(self) -> Array:
        """The change in L for a unit change in each of its entries: (entries, K, K)."""
        return self.root(np.eye(self.count))

    @cached_property
    def _directions(self) -> list[Array]:
        """The same for S, as it applies to a level of each block: (entries, k, k)."""
        symmetric = np.maximum(self.units, self.units.swapaxes(1, 2))
        return [block.own_part(symmetric) for block in self.layout.blocks]

    def in_entries(self, gradients: Sequence[Array]) -> Array:
        """A gradient in the entries of S, from those in each block's own covariance, (k, k)."""
        pairs = zip(self._directions, gradients, strict=True)
        return np.sum([directions.reshape(self.count, -1) @ own.ravel() for directions, own in pairs], axis=0)

    def outer_sums(self, left: Array, right: Array) -> Array:
        """`in_entries` of the sums over levels of `left right'`, for two vectors of effects."""
        pairs = zip(self.layout.parts(left), self.layout.parts(right), strict=True)
        return self.in_entries([one @ other.T for one, other in pairs])

    def fisher(self, precisions: Sequence[Array]) -> Array:
        """The sum over levels of trace(P dS P dS): the information about S, if the levels were independent."""
        total = np.zeros((self.count, self.count))
        for directions, stack in zip(self._directions, precisions, strict=True):
            k = len(stack)
            flat = stack.reshape(k * k, -1)
            pairs = (flat @ flat.T).reshape(k, k, k, k).transpose(1, 2, 3, 0).reshape(k * k, k * k)
            flat_directions = directions.reshape(self.count, -1)
            total += flat_directions @ pairs @ flat_directions.T
        return total

    def jacobian(self, parameters: Array) -> Array:
        """The derivatives of the entries of S and the fixed effects (rows), by the parameters (columns)."""
        half = self.units @ self.root(parameters).T
        jacobian = np.eye(len(parameters))
        jacobian[: self.count, : self.count] = (half + half.swapaxes(1, 2))[:, self.entries[0], self.entries[1]].T
        return jacobian

    def gradient(self, point: Point) -> Array:
        """The gradient of the deviance in the parameters."""
        return point.slope @ self.jacobian(point.parameters)


def _whitener(design: RandomDesign, weights: Array | None) -> Array:
    """Columns that depend on each other are only scaled. The fit then warns that their variances are not identified."""
    rows = len(design.codes) if weights is None else np.count_nonzero(weights > 0)
    products = cross_products(design.columns, weights) / rows
    products *= design.terms[:, None] == design.terms
    squares = products.diagonal()
    root = inverse_root(products)
    if inflation_of(root, squares) < 1e14:
        return root
    return np.diag(1 / np.sqrt(np.where(squares > 0, squares, 1)))
