"""The exact minimum of a quadratic with a lasso penalty, by an active-set method.

    minimize  b' H b / 2  -  c' b  +  sum_j lasso_j |b_j|

H is `hessian`, of shape (columns, columns), and c is `linear`. Once the signs of the coefficients are known, the
nonzero ("active") ones solve a linear system. The search changes signs until the optimality conditions hold: the
slope `c - H b` is `lasso_j * sign(b_j)` for an active column, and at most `lasso_j` in size for any other.
The columns should be of similar scale.
"""

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array

_ROUNDING = 1e-13  # of a slope, relative to the terms that it is the sum of
_DEPENDENT = 1e-11  # the share of a column's sum of squares that lies outside the other active columns
_TIED = 1e-7  # how near a dropped column's slope must be to its penalty, for it to be as good as an active one


def solve_lasso(hessian: Array, linear: Array, lasso: Array, start: Array) -> Array:
    """The minimum, searched from `start`. Columns without a penalty must be independent.

    With dependent columns there may be many minima, which predict new rows differently. The one returned favours
    earlier columns, and does not depend on `start`.
    """
    beta, is_unique = _search(hessian, linear, lasso, start)
    if is_unique:
        return beta
    # Slightly dearer later columns leave one minimum. Square roots keep sums of these surcharges from tying again.
    surcharge = 1e-3 * np.sqrt((np.arange(len(lasso)) + np.pi) / len(lasso))
    beta, _ = _search(hessian, linear, lasso * (1 + surcharge), beta)
    return _search(hessian, linear, lasso, beta)[0]


def _search(hessian: Array, linear: Array, lasso: Array, start: Array) -> tuple[Array, bool]:
    """A minimum, and whether it is sure to be the only one."""
    beta, is_free = start.copy(), lasso == 0
    signs = np.where(is_free, 1.0, np.sign(beta))
    rounding = _ROUNDING * np.abs(linear).max(initial=0)
    visited = set()
    while True:
        is_regular = _descend(hessian, linear, lasso, beta, signs)
        slope = linear - hessian @ beta
        excess = np.where(signs == 0, np.abs(slope) - lasso, -np.inf)
        entering = np.flatnonzero(excess > rounding)
        # Each round lowers the objective, so only rounding can bring the same signs back.
        if not len(entering) or signs.tobytes() in visited:
            beta[(np.abs(beta) * hessian.diagonal() < rounding) & ~is_free] = 0
            return beta, is_regular and not (excess > -_TIED * lasso).any()
        visited.add(signs.tobytes())
        if len(entering) > (most := 8 + np.count_nonzero(signs) // 2):
            entering = entering[np.argsort(-excess[entering], kind="stable")[:most]]
        signs[entering] = np.sign(slope[entering])


def _descend(hessian: Array, linear: Array, lasso: Array, beta: Array, signs: Array) -> bool:
    """Move `beta` to the minimum for these `signs`, dropping each column whose coefficient reaches 0 on the way.

    Changes both in place, and returns whether the columns that remain are independent.
    """
    while len(active := np.flatnonzero(signs)):
        current, pull = beta[active], lasso[active] * signs[active]
        block = hessian.take(active, axis=0).take(active, axis=1)
        target, is_regular = _solve(block, linear[active] - pull, current)
        crossing = np.flatnonzero(target * pull < 0)
        if not len(crossing):
            beta[active] = target
            return is_regular
        shares = current[crossing] / (current[crossing] - target[crossing])
        beta[active] = current + shares.min() * (target - current)
        dropped = active[crossing[shares == shares.min()]]
        beta[dropped] = signs[dropped] = 0
    return True


def _solve(block: Array, right: Array, current: Array) -> tuple[Array, bool]:
    """Solve `block @ target = right`, and say whether `block` is regular.

    If it is singular, a small pull towards `current` makes it regular. Along a direction that lowers the penalty
    and leaves the fit alone, the target then lies very far off, so that a coefficient reaches 0 on the way.
    """
    root, target, failed = lapack.dposv(block.T, right, lower=True)
    if not failed and (root.diagonal() ** 2 > _DEPENDENT * block.diagonal()).all():
        return target, True
    damped = block + _DEPENDENT * np.diag(block.diagonal() + 1e-100)
    return current + np.linalg.solve(damped, right - block @ current), False
