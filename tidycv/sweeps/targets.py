"""From each fold's coefficients to the linear predictors of its targets."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.threads import thread_map
from tidycv.resample.folds import Folds, Stack, stacks


def predict_targets(folds: Folds, which: Array, columns: Array, betas: Array, out: Array, skipped: int = 0) -> None:
    """Write `betas @ columns` at the targets of some ascending folds.

    `columns` is (p, n), and `betas` (folds, settings, p). `out` is (settings, targets), in the order of `folds.rows`
    but without the first `skipped` of those.
    """

    @np.errstate(all="ignore")
    def write(stack: Stack) -> None:
        own, starts = betas[np.searchsorted(which, stack.positions)], folds.offsets[stack.positions]
        starts, length = starts + (stack.start - skipped), len(stack.stretches[0])
        gathered = columns.take(stack.rows, axis=1, mode="clip").transpose(1, 0, 2)
        if length < 256:
            out[:, starts[:, None] + np.arange(length)] = (own @ gathered).transpose(1, 0, 2)
        else:
            for beta, block, start in zip(own, gathered, starts.tolist(), strict=True):
                np.matmul(beta, block, out=out[:, start : start + length])

    work = stacks(folds.targets, which, max(1, 2**19 // max(betas.shape[1:])))
    list(thread_map(write, work, folds.lengths[which].sum() * len(columns)))
