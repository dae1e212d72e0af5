"""Factor a least-squares problem, and drop its aliased columns as R does.

Matrices are stored column by column: a design with n rows and p columns has the shape (p, n). An "inverse root" of
cross-products A is the upper triangle B with B B' = inverse(A). Its leading blocks serve the leading blocks of A.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.conforms import Integers, Matrix, Vector
from tidycv.core.running.threads import is_in_pool, thread_map
from tidycv.core.stored import stored
from tidycv.linalg.tolerances import MostInflation


def blocks(n: int, width: int) -> list[slice]:
    """Cut `n` rows of `width` values into pieces that stay in the processor's cache."""
    step = max(2**16 // max(width, 1), 4 * min(width, 512), 64)
    return [slice(start, start + step) for start in range(0, n, step)]


def inner_products(left: Array, right: Array) -> Array:
    """`left @ right.T` for two sets of long columns, in a way that lets other threads run meanwhile.

    NumPy holds the GIL through a product with a result of up to 500 values, so such a one is made a stack of parts.
    """
    parts, n = 500 // max(len(left) * len(right), 1) + 1, left.shape[1]
    if parts == 1 or n < 50 * parts or not is_in_pool():
        return left @ right.T
    end = n - n % parts
    first, second = (side[:, :end].reshape(len(side), parts, n // parts).swapaxes(0, 1) for side in (left, right))
    return (first @ second.swapaxes(1, 2)).sum(axis=0) + left[:, end:] @ right[:, end:].T


def cross_products(columns: Array, weights: Array | None = None) -> Array:
    """X'WX, of shape (p, p), for columns (p, n) and weights (n,) that are not negative."""

    def product(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            part = columns[:, rows] if weights is None else columns[:, rows] * np.sqrt(weights[rows])
            return inner_products(part, part)

    # BLAS gets through an element several times as quickly as NumPy's own loops do.
    parts = thread_map(product, blocks(columns.shape[1], len(columns)), columns.size / 4)
    return sum(parts, next(parts))


def sums_of_squares(columns: Array, weights: Array) -> Array:
    """The diagonal of X'WX."""
    return np.array([(column * weights) @ column for column in columns])


def weighted_products(columns: Array, weights: Array) -> Array:
    """X'WX for each line of weights: columns (p, n) and weights (lines, n) give (lines, p, p)."""
    p, lines = len(columns), len(weights)
    if lines == 1 and weights.min(initial=0) >= 0:
        return cross_products(columns, weights[0])[None]
    total = np.zeros((lines, p, p))
    for rows in blocks(columns.shape[1], p * min(p, lines) // 4):
        part = columns[:, rows]
        if lines > p:  # then it is cheaper to multiply out each row once
            total += (weights[:, rows] @ (part[:, None] * part).reshape(p * p, -1).T).reshape(lines, p, p)
        else:
            total += inner_products((part * weights[:, None, rows]).reshape(lines * p, -1), part).reshape(lines, p, p)
    return total


def r_factor(rows: Array) -> Array:
    """The R of the QR factorization of a matrix, or of a stack of them, stored row by row."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def invert_triangle(triangle: Array) -> Array:
    """The inverse of an upper triangle, with NaN in the columns from the first zero on its diagonal."""
    if not triangle.size:
        return triangle
    inverse, failed_at = lapack.dtrtri(triangle)
    return _padded(invert_triangle(triangle[: failed_at - 1, : failed_at - 1]), len(triangle)) if failed_at else inverse


def inverse_root(products: Array) -> Array:
    """The inverse Cholesky factor of cross-products, with NaN in the columns from the first dependent one."""
    if not products.size:
        return products
    triangle, failed_at = lapack.dpotrf(products)
    if failed_at:
        return _padded(inverse_root(products[: failed_at - 1, : failed_at - 1]), len(products))
    return invert_triangle(triangle)


def inverse_roots(products: Array) -> Array:
    """`inverse_root` for a stack of shape (count, p, p)."""
    count, p = products.shape[:2]
    if count < 8 * p or p > 16:
        return np.array([inverse_root(matrix) for matrix in products]).reshape(products.shape)
    # Many small matrices are quicker a column at a time, with the stack as the fastest axis.
    left, roots = products.transpose(1, 2, 0).copy(), np.zeros((p, p, count))
    with np.errstate(all="ignore"):
        for j in range(p):
            pivot = np.sqrt(np.where(left[j, j] > 0, left[j, j], np.nan))
            row = left[j, j + 1 :] / pivot
            left[j + 1 :, j + 1 :] -= row[:, None] * row
            roots[j, j] = 1
            roots[: j + 1, j] /= pivot
            roots[: j + 1, j + 1 :] -= roots[: j + 1, j, None] * row
    return np.ascontiguousarray(roots.transpose(2, 0, 1))


def inflation_of(roots: Array, squares: Array) -> Array:
    """The largest variance inflation of a column, given inverse roots (..., p, k) and sums of squares (..., p).

    It is the factor by which the conditioning magnifies rounding in the cross-products, and infinite without a root.
    """
    with np.errstate(all="ignore"):
        largest = (np.einsum("...ij,...ij->...i", roots, roots) * squares).max(axis=-1, initial=0)
    return np.where(np.isnan(largest), np.inf, largest)


def _padded(corner: Array, size: int) -> Array:
    whole = np.zeros((size, size))
    whole[: len(corner), : len(corner)], whole[:, len(corner) :] = corner, np.nan
    return whole


@stored("aliasing")
@dataclass(frozen=True, eq=False)
class Aliasing:
    """How the `aliased` columns of X depend on the `kept` ones: `X[:, aliased] = X[:, kept] @ aliases`."""

    kept: Integers
    aliased: Integers
    aliases: Matrix
    kept_norms: Vector
    alias_norms: Vector

    @property
    def makes_up(self) -> Array:
        """Which kept columns have a part in each aliased one: (kept, aliased)."""
        return np.abs(self.aliases) * self.kept_norms[:, None] > 1e-9 * self.alias_norms

    @property
    def takers(self) -> Array:
        """Flag the kept columns whose coefficients take in the effect of an aliased one."""
        return np.asarray(self.makes_up.any(axis=1))

    def estimable(self, columns: Any) -> Array:
        """Which rows keep the relations that held in training. Only those have one prediction. It may be sparse."""
        own, kept = np.eye(len(self.aliased)) @ columns[self.aliased], columns[self.kept]
        slack = 1e-7 * (np.abs(own) + np.abs(self.aliases.T) @ abs(kept) + 2 * self.alias_norms[:, None])
        return (np.abs(own - self.aliases.T @ kept) <= slack).all(axis=0)

    def holds_exactly(self, columns: Array) -> Array:
        """Which rows keep the relations to their own size, so that a few huge rows cannot have made them."""
        exact = replace(self, aliases=self.aliases * self.makes_up, alias_norms=np.zeros_like(self.alias_norms))
        return exact.estimable(columns)

    def _is_sound(self) -> bool:
        shape = len(self.kept), len(self.aliased)
        return shape == self.aliases.shape == (len(self.kept_norms), len(self.alias_norms))


@dataclass(frozen=True, eq=False)
class QRFactor:
    """`X[:, kept] = Q @ r`, and `effects` is `Q' y`. `products` are the cross-products of all of X and y."""

    products: Array
    r: Array
    effects: Array
    kept: Array
    aliasing: Aliasing | None = None
    inflation: float = np.inf

    @property
    def aliased(self) -> Array:
        return self.aliasing.aliased if self.aliasing else self.kept[:0]

    @property
    def aliases(self) -> Array:
        return self.aliasing.aliases if self.aliasing else np.empty((len(self.kept), 0))


def factorize(augmented: Array, weights: Array | None, tolerance: float, products: Array | None = None) -> QRFactor:
    """Factor a design that has the response as its last column.

    Left to right, a column is aliased if less than `tolerance` of its norm lies outside the columns kept so far.
    `products` are its weighted cross-products, if those are known.
    """
    p = len(augmented) - 1
    products = cross_products(augmented, weights) if products is None else products
    squares = products.diagonal()[:p]
    if p and np.isfinite(products).all() and squares.min() > 1e-250:
        inverse = inverse_root(products[:p, :p])
        inflation = float(inflation_of(inverse, squares))
        if inflation < MostInflation.CHOLESKY:
            effects = products[p, :p] @ inverse
            return QRFactor(products, invert_triangle(inverse), effects, np.arange(p), None, inflation)
    small = _householder(augmented, weights)
    if not np.isfinite(small).all():
        raise InputError("a product of terms is infinite or too large for floating point; rescale the columns")
    norms = np.hypot.reduce(small[:, :p], axis=0)
    kept = np.arange(p)
    if len(small) < p or (np.abs(small.diagonal()[:p]) <= tolerance * norms).any():
        kept = _independent(small[:, :p] / np.where(norms > 0, norms, 1), tolerance)
    aliased, rank = np.setdiff1d(np.arange(p), kept, assume_unique=True), len(kept)
    if len(aliased):
        small = r_factor(small[:, np.concatenate((kept, aliased, [p]))])
    r = small[:rank, :rank]
    aliases = solve_triangular(r, small[:rank, rank:p]) if rank and len(aliased) else np.zeros((rank, len(aliased)))
    aliasing = Aliasing(kept, aliased, aliases, norms[kept], norms[aliased]) if len(aliased) else None
    return QRFactor(products, r, small[:rank, p], kept, aliasing)


def triangle_of(columns: Array, weights: Array | None) -> Array:
    """An R with R'R = X'WX, of any rank: from the cross-products if those keep enough digits, and else by QR."""
    products = cross_products(columns, weights)
    squares = products.diagonal()
    if np.isfinite(products).all() and squares.min() > 1e-250:
        inverse = inverse_root(products)
        if inflation_of(inverse, squares) < MostInflation.CHOLESKY:
            return invert_triangle(inverse)
    return _householder(columns, weights)


def _householder(columns: Array, weights: Array | None) -> Array:
    """The R of a QR factorization, block by block: the R of stacked Rs is the R of the whole."""

    def factor(rows: slice) -> Array:
        part = columns[:, rows] if weights is None else columns[:, rows] * np.sqrt(weights[rows])
        return r_factor(part.T)

    parts = list(thread_map(factor, blocks(columns.shape[1], len(columns)), columns.size))
    return parts[0] if len(parts) == 1 else r_factor(np.concatenate(parts))


def _independent(unit: Array, tolerance: float) -> Array:
    kept: list[int] = []
    basis = np.empty((len(unit), len(unit)))
    for at, column in enumerate(unit.T):
        found = basis[: len(kept)]
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - (found @ column) @ found
        if (left := np.linalg.norm(column)) > tolerance and len(kept) < len(unit):
            basis[len(kept)] = column / left
            kept.append(at)
    return np.array(kept, dtype=np.int64)


def working_basis(columns: Array, qr: QRFactor, out: Array | None = None) -> tuple[Array, Array | None]:
    """Well-conditioned columns Z with the span of the kept ones, and T with `Z = X @ T`, or None if Z is X.

    A new Z is written to `out`, which may be a part of `columns`.
    """
    if qr.inflation < MostInflation.PLAIN_COLUMNS:
        return columns, None
    transform, kept = invert_triangle(qr.r), qr.kept if qr.aliasing else slice(None)
    basis = np.empty((len(transform), columns.shape[1])) if out is None else out

    @np.errstate(all="ignore")
    def write(rows: slice) -> None:
        basis[:, rows] = transform.T @ columns[kept, rows]

    list(thread_map(write, blocks(columns.shape[1], len(columns)), columns.size))
    return basis, transform


def dense(matrix: Any) -> Array:
    """A NumPy or a sparse array, as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
