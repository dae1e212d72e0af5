"""The smoother of diagnostic plots."""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing


def smooth(x: Array, y: Array, *, robust: bool) -> tuple[Array, Array]:
    """The points of R's `lowess` with its defaults, which has three passes against outliers if it is `robust`."""
    with importing():
        from statsmodels.nonparametric.smoothers_lowess import lowess

    with np.errstate(all="ignore"):
        points = lowess(y, x, it=3 * robust, delta=0.01 * np.ptp(x))
    distinct, first = np.unique(points[:, 0], return_index=True)
    return distinct, points[first, 1]
