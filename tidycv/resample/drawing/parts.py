"""Draw a share of the units, within strata if there are any."""

import math

import numpy as np

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.rng import Rng
from tidycv.resample.units import SamplingUnits


def quotas(sizes: Array, total: int) -> Array:
    """Share `total` out in proportion to `sizes`, carrying the remainders so that none is lost."""
    return np.diff(offsets_of(sizes) * total // max(sizes.sum(), 1))


def stratum_quotas(units: SamplingUnits, members: list[Array], share: float, *, rare: bool) -> Array:
    """How many rows each stratum gives. rsample rounds each down, which would leave rare strata out."""
    sizes = np.array([units.sizes[stratum].sum() for stratum in members])
    if rare or units.codes is not None:
        return quotas(sizes, math.floor(sizes.sum() * share))
    return np.floor(sizes * share).astype(np.int64)


def draw_part(units: SamplingUnits, members: list[Array], wanted: Array, rng: Rng) -> Array:
    """Draw whole units that hold about `wanted` rows from each stratum. They come in ascending order within a stratum.

    Groups seldom fill a quota exactly, so what one stratum falls short by is asked of the next.
    """
    if units.codes is None:
        return np.concatenate([m[np.sort(rng.sample(len(m), int(n)))] for m, n in zip(members, wanted, strict=True)])
    taken, left, owed = [], [], 0
    for stratum, count in zip(members, wanted, strict=True):
        shuffled = stratum[rng.sample(len(stratum))]
        filled = offsets_of(units.sizes[shuffled])
        cut = np.abs(filled - count - owed).argmin()
        owed += count - filled[cut]
        taken.append(np.sort(shuffled[:cut]))
        left.append(shuffled[cut:])
    part, rest = np.concatenate(taken), np.concatenate(left)
    # With a few large groups, the nearest cut can leave a side empty.
    if not len(part):
        return rest[:1]
    return part if len(rest) else np.delete(part, units.sizes[part].argmin())
