"""K-fold and leave-one-out cross-validation."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, whole_number
from tidycv.core.frames import Columns, DataLike
from tidycv.core.levels import as_factor
from tidycv.core.rng import Rng, Seed, as_rng
from tidycv.core.scheme import Scheme
from tidycv.resample.cells import new_resamples, numbered
from tidycv.resample.drawing.balance import deal_groups
from tidycv.resample.drawing.strata import Strata, strata_of
from tidycv.resample.units import SamplingUnits, units_of


def crossv_kfold(
    data: DataLike,
    k: int = 5,
    *,
    repeats: int = 1,
    strata: str | None = None,
    group: Columns | None = None,
    seed: Seed = None,
) -> pl.DataFrame:
    """Split the rows into `k` folds and hold out each in turn, `repeats` times over.

    `strata` names a column whose classes, or quartiles, are spread evenly. `group` names a column whose rows
    stay in one fold; with several columns, each combination of their values is a group.

    Returns a resamples frame: `id`, `repeat`, `train`, `test`. Without `group`,
    the rows are those of modelr's `crossv_kfold` and rsample's `vfold_cv` after `set.seed(seed)`.

    >>> tc.crossv_kfold({"x": range(25)}, 5, seed=1)["test"][0].idx
    array([ 3,  5, 10, 12, 22])
    """
    units = units_of(data, group)
    k, repeats = whole_number("k", k, 2), whole_number("repeats", repeats)
    if k > units.count:
        raise SpecError(f"k={k} is more than the {units} of data; use k <= {units.count}, or crossv_loo()")
    layers, rng = strata_of(units, strata), as_rng(seed)
    test = [rows for _ in range(repeats) for rows in units.rows_by_part(_draw_folds(units, layers, k, rng), k)]
    return new_resamples(
        units.frame, numbered("Fold", k), test=test, repeats=repeats, scheme=Scheme("folds", units.group)
    )


def _draw_folds(units: SamplingUnits, strata: Strata | None, k: int, rng: Rng) -> Array:
    """The fold of each unit."""
    if units.codes is not None:
        codes = strata.draw_codes(rng) if strata else np.zeros_like(units.codes)
        return deal_groups(units.codes, codes, k, rng)
    if strata is None:
        return rng.sample(units.count) % k
    members = strata.draw_members(units, rng)
    # rsample starts each stratum at the first fold, which would starve the last folds of small strata.
    carry_on = strata.rare or max(map(len, members)) < k
    folds, start = np.empty(units.count, dtype=np.int64), 0
    for rows in members:
        folds[rows] = (rng.sample(len(rows)) + start) % k
        start += len(rows) * carry_on
    return folds


def crossv_loo(data: DataLike, *, group: Columns | None = None) -> pl.DataFrame:
    """Hold out each row, or each group, in turn, as modelr's `crossv_loo`.

    Returns a resamples frame, in the order of the rows; groups come in order of first appearance, and each
    one's label is its `id`. rsample's `loo_cv` shuffles the rows and uses up random numbers. For its order, use
    `crossv_kfold(data, len(data), seed=...)`.

    >>> tc.crossv_loo({"g": list("aabbb")}, group="g").select("id", "test").rows()
    [('a', <Resample 2 of 5>), ('b', <Resample 3 of 5>)]
    """
    units = units_of(data, group)
    if units.count < 2:
        raise SpecError(f"leaving one out of {units} leaves nothing to train on; give at least 2")
    test = units.rows_by_part(np.arange(units.count), units.count)
    ids = _group_labels(units) if units.group else numbered("Row", units.count)
    return new_resamples(units.frame, ids, test=test, scheme=Scheme("folds", units.group))


def _group_labels(units: SamplingUnits) -> list[str]:
    first_rows = units.first(np.arange(units.frame.height))
    factors = [as_factor(units.frame.get_column(name).gather(first_rows)) for name in units.group]
    labels = [[factor.levels[code] for code in factor.codes.tolist()] for factor in factors]
    return [", ".join(parts) for parts in zip(*labels, strict=True)]
