"""GLMs on some of the columns of one design, each started from a fit that is already known.

Near the optimum `anchor`, with Hessian H, the deviance at `beta` exceeds the anchor's by about

    (beta - anchor)' H (beta - anchor).

Each fit starts where that is least on its own columns. Shapes: p columns, n rows; `masks` (fits, p) flags those.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import Batch, roots_within
from tidycv.linalg.newton import maximize
from tidycv.linalg.tolerances import MostInflation

# The error of a deviance is about the square of this, for each row.
_TOLERANCE = 1e-7
_MOST_STEPS = 15


@np.errstate(all="ignore")
def fit_nearby(batch_of: Callable[..., Batch], anchor: Array, masks: Array, least_gain: float) -> tuple[Array, Array]:
    """The coefficients, (fits, p), and the deviances, which are NaN where a fit is ill-conditioned or did not converge.

    `batch_of(lines, roots_of)` makes a batch on all p columns. The likelihood must have one optimum.
    """
    every = np.arange(len(masks))
    roots_of = partial(_roots_within, masks)
    batch = batch_of(np.zeros_like(every), roots_of)
    hessian = batch.hessian(every[:1], anchor[None])
    batch.roots = roots_of(hessian, every)
    batch.origin = np.tile(anchor, (len(masks), 1))
    starts = batch.solve(every, batch.origin @ hessian[0])
    found = maximize(batch, starts, tolerance=_TOLERANCE, most_steps=_MOST_STEPS, least_gain=least_gain)
    return found.beta, np.where(found.converged, batch.deviance(every, found.beta), np.nan)


def _roots_within(masks: Array, hessians: Array, which: Array) -> Array:
    return roots_within(masks[which], hessians, MostInflation.FOLD_NEWTON)
