"""caret's stratified draws."""

import math
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_by_code
from tidycv.core.checks import SpecError, proportion, whole_number
from tidycv.core.frames import as_series, require_complete, to_floats
from tidycv.core.levels import Factor, as_factor, quantile_bins
from tidycv.core.misread import check_labels
from tidycv.core.rng import Rng, Seed, as_rng

_MOST_CUTS = 5


def _outcome(y: Any) -> pl.Series:
    values = require_complete(as_series(y, "y"), "the outcome")
    if len(values) < 2:
        raise SpecError(f"y must hold the outcome of at least 2 rows, not {len(values)}; pass data[name]")
    return values


def _strata(y: pl.Series, cuts: int) -> Factor:
    if not y.dtype.is_numeric():
        return as_factor(check_labels(y, "the outcome", codes=False))
    return quantile_bins(to_floats(y), np.append(np.arange(cuts - 1) * (1 / (cuts - 1)), 1))


def draw_folds(y: pl.Series, k: int, repeats: int, rng: Rng) -> list[list[Array]]:
    """For each repeat, the held-out rows of each fold."""
    if k > len(y):
        raise SpecError(f"k={k} is more than the {len(y)} rows of data; use k <= {len(y)}")
    if k == len(y):
        return [list(np.arange(k)[:, None])] * repeats
    strata = _strata(y, min(max(len(y) // k, 2), _MOST_CUTS)).in_text_order()
    members, drawn = rows_by_code(strata.codes, len(strata.levels)), []
    for _ in range(repeats):
        folds = np.empty(len(y), dtype=np.int64)
        for rows in members:
            rounds, spare = divmod(len(rows), k)
            labels = np.concatenate((np.arange(rounds * k) % k, rng.sample(k, spare)))
            folds[rows] = labels[rng.sample(len(rows))] if rounds else labels
        drawn.append([rows for rows in rows_by_code(folds, k) if len(rows)])
    return drawn


def draw_partitions(y: pl.Series, p: float, times: int, rng: Rng) -> list[Array]:
    """The training rows of each partition."""
    strata = _strata(y, min(_MOST_CUTS, len(y))).compact()
    members = rows_by_code(strata.codes, len(strata.levels))

    def draw(rows: Array) -> Array:
        return rows if len(rows) == 1 else rows[rng.sample(len(rows), math.ceil(len(rows) * p))]

    return [np.sort(np.concatenate([draw(rows) for rows in members])) for _ in range(times)]


def create_folds(y: Any, k: int = 10, *, seed: Seed = None) -> list[Array]:
    """The held-out rows of `k` folds that are stratified by the outcome `y`, as caret's `createFolds`.

    As in caret, a fold that comes out empty, which takes classes of under `k` rows, is left out.

    >>> [rows.tolist() for rows in caret.create_folds(list("aabb"), 2, seed=1)]
    [[0, 2], [1, 3]]
    """
    return draw_folds(_outcome(y), whole_number("k", k, 2), 1, as_rng(seed))[0]


def create_data_partition(y: Any, p: float = 0.5, *, seed: Seed = None) -> Array:
    """A share `p` of the rows for training, stratified by the outcome `y`, as caret's `createDataPartition`.

    >>> caret.create_data_partition(list("aabb"), 0.5, seed=1).tolist()
    [0, 3]
    """
    return draw_partitions(_outcome(y), proportion("p", p), 1, as_rng(seed))[0]
