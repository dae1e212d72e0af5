"""From each fold's coefficients to the linear predictors of its targets."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.threads import thread_map
from tidycv.resample.folds import Folds, Stack, stacks


def predict_targets(folds: Folds, which: Array, columns: Array, betas: Array, out: Array | None = None) -> Array:
    """`betas @ columns` at the targets of some ascending folds.

    columns: (p, n). betas: (folds, settings, p). The result is (settings, targets), in the order of `folds.rows`.
    It is `out`, which has a place for the targets of every fold, or else a new array for just this run of folds.
    """
    skipped = 0
    if out is None:
        out = np.empty((betas.shape[1], folds.lengths[which].sum()))
        skipped = folds.offsets[which[0]]

    @np.errstate(all="ignore")
    def write(stack: Stack) -> None:
        own = betas[np.searchsorted(which, stack.positions)]
        starts = folds.offsets[stack.positions] + stack.start - skipped
        length = len(stack.stretches[0])
        gathered = columns.take(stack.rows, axis=1, mode="clip").transpose(1, 0, 2)
        if length < 256:
            out[:, starts[:, None] + np.arange(length)] = (own @ gathered).transpose(1, 0, 2)
        else:
            for beta, block, start in zip(own, gathered, starts.tolist(), strict=True):
                np.matmul(beta, block, out=out[:, start : start + length])

    work = stacks(folds.targets, which, max(1, 2**19 // max(betas.shape[1:])))
    list(thread_map(write, work, folds.lengths[which].sum() * len(columns)))
    return out
