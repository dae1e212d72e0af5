"""Variance inflation."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.threads import one_blas_thread
from tidycv.linalg.qr import invert_triangle, r_factor


@one_blas_thread()
def variance_inflation(root: Array, terms: list[Array]) -> Array:
    """Fox and Monette's generalized VIF for each of `terms`, which are positions among the coefficients.

    With V = root root' their covariance, it is det(V[term, term]) * det(inverse(V)[term, term]). The determinants
    come from roots of those matrices, which keeps twice as many digits on collinear columns.
    """
    triangle = r_factor((root / np.linalg.norm(root, axis=1, keepdims=True)).T)
    inverse = invert_triangle(triangle)

    def log_determinant(columns: Array) -> float:
        return 2 * np.log(np.abs(r_factor(columns).diagonal())).sum()

    return np.exp([log_determinant(triangle[:, term]) + log_determinant(inverse[term].T) for term in terms])
