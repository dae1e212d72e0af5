"""Random partitions: one by named shares, or many for Monte Carlo cross-validation."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, brief, proportion, whole_number
from tidycv.core.frames import Columns, DataLike
from tidycv.core.rng import Seed, as_rng
from tidycv.core.rows import Resample
from tidycv.core.running.notices import warn
from tidycv.core.scheme import FOLDS, Scheme
from tidycv.resample.cells import new_resamples, numbered
from tidycv.resample.drawing.parts import draw_part, stratum_quotas
from tidycv.resample.drawing.strata import strata_of
from tidycv.resample.units import units_of


def _part_labels(n: int, shares: Sequence[float]) -> Array:
    """Cut `n` positions into parts where modelr does, and give the part of each."""
    # R sums in long double, which `fsum` matches.
    scaled = [share / math.fsum(shares) for share in shares]
    cuts = [math.fsum(scaled[:end]) for end in range(1, len(scaled))]
    return np.searchsorted(cuts, np.arange(1, n + 1) / n, side="right")


def resample_partition(data: DataLike, p: Mapping[str, float], *, seed: Seed = None) -> dict[str, Resample]:
    """Split the rows at random into named parts with shares `p`, with the rows of modelr's `resample_partition`.

    >>> tc.resample_partition({"x": range(25)}, {"train": 0.7, "test": 0.3}, seed=1)
    {'train': <Resample 17 of 25>, 'test': <Resample 8 of 25>}
    """
    units = units_of(data)
    shares = list(p.values()) if isinstance(p, Mapping) else []
    if len(shares) < 2 or not all(isinstance(share, Real) and 0 < float(share) < math.inf for share in shares):
        raise SpecError(f"p={brief(p)} must give two or more parts a positive share: {{'train': 0.7, 'test': 0.3}}")
    if abs(sum(shares) - 1) > 1e-6:
        warn(f"the shares in p add up to {sum(shares):g}, so they are rescaled to add up to 1")
    labels = _part_labels(units.count, shares)[as_rng(seed).sample(units.count)]
    parts = dict(zip(p, units.rows_by_part(labels, len(p)), strict=True))
    if empty := [name for name, rows in parts.items() if not len(rows)]:
        raise SpecError(f"p leaves part {empty[0]!r} empty, with {units} of data; give it a larger share")
    return {name: Resample(units.frame, rows, scheme=FOLDS) for name, rows in parts.items()}


def crossv_mc(
    data: DataLike,
    n: int,
    test: float = 0.2,
    *,
    strata: str | None = None,
    group: Columns | None = None,
    seed: Seed = None,
) -> pl.DataFrame:
    """Hold out a random share `test` of the rows, `n` times.

    Returns a resamples frame. The rows are those of modelr's `crossv_mc`; with `strata`, those of rsample's
    `mc_cv(prop = 1 - test)`. See `crossv_kfold` for `strata` and `group`.

    >>> tc.crossv_mc({"x": range(25)}, 3, test=0.3, seed=1)["test"][0].idx
    array([ 0,  7,  8, 13, 14, 19, 22, 24])
    """
    units = units_of(data, group)
    n, test = whole_number("n", n), proportion("test", test)
    layers, rng = strata_of(units, strata), as_rng(seed)
    if layers is None and units.codes is None:
        is_test = _part_labels(units.count, [1 - test, test]) == 1
        held_out = [units.rows(np.flatnonzero(is_test[rng.sample(units.count)])) for _ in range(n)]
    else:
        members = layers.draw_members(units, rng) if layers else [np.arange(units.count)]
        wanted = stratum_quotas(units, members, 1 - test, rare=bool(layers and layers.rare))
        if units.codes is None:  # rsample finishes all the draws of one stratum before the next
            draws = [[draw_part(units, [m], wanted[[i]], rng) for _ in range(n)] for i, m in enumerate(members)]
            train = [np.concatenate(parts) for parts in zip(*draws, strict=True)]
        else:
            train = [draw_part(units, members, wanted, rng) for _ in range(n)]
        held_out = [units.rows_without(part) for part in train]
    total = units.sizes.sum()
    if any(not 0 < len(rows) < total for rows in held_out):
        raise SpecError(f"test={test} leaves one side empty, with {units} of data; move it towards 0.5")
    return new_resamples(units.frame, numbered("Resample", n), test=held_out, scheme=Scheme("folds", units.group))
