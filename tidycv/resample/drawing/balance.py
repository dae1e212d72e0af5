"""Deal whole groups to folds so that rows, and the rows of each stratum, come out even."""

import heapq

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of, rows_by_code
from tidycv.core.rng import Rng


def deal_groups(groups: Array, strata: Array, k: int, rng: Rng) -> Array:
    """The fold of each group, given each row's group and stratum. No fold stays empty.

    The aim is to minimize the sum, over strata s and folds f, of rows[s, f]^2 / rows[s], plus the same sum for the
    sizes of the folds. Groups are dealt from about the largest down, each to the fold where it adds least. Groups that
    have the same number of rows in each stratum are interchangeable, so they are dealt in batches.
    """
    totals = np.bincount(strata)
    pairs, counts = np.unique(groups * len(totals) + strata, return_counts=True)
    owners, layers = np.divmod(pairs, len(totals))
    bounds = offsets_of(np.bincount(owners))
    # Interchangeable groups get the same hash. A collision could only cost some balance.
    hashes = pl.Series(layers * len(groups) + counts).hash().to_numpy()
    _, firsts, kinds = np.unique(np.add.reduceat(hashes, bounds[:-1]), return_index=True, return_inverse=True)
    kinds = np.argsort(np.argsort(firsts))[kinds]  # renumbered, so that no draw depends on polars' hash function
    shuffled = rng.sample(len(kinds))
    alike = [shuffled[positions] for positions in rows_by_code(kinds[shuffled], len(firsts))]
    urgency = np.add.reduceat(counts**2 / totals[layers], bounds[:-1])[np.sort(firsts)]
    # Without jitter, groups of distinct sizes would meet the same partners in every repeat.
    order = np.argsort(-urgency * rng.runif(len(alike), 0.5, 1.5), kind="stable")

    loads, sizes = np.zeros((len(totals), k)), np.zeros(k)
    folds = np.empty(len(kinds), dtype=np.int64)
    for members in (alike[kind] for kind in order):
        part = slice(bounds[members[0]], bounds[members[0] + 1])
        layer, count = layers[part], counts[part]
        size, weights = count.sum(), count / totals[layer]
        costs = weights @ loads[layer] + size / len(groups) * sizes
        chosen = _cheapest_first(costs, weights @ count + size**2 / len(groups), len(members))
        folds[members] = np.repeat(np.arange(k), chosen)
        loads[layer] += count[:, None] * chosen
        sizes += size * chosen
    return rng.sample(k)[folds]


def _cheapest_first(costs: Array, step: float, count: int) -> Array:
    """How many of `count` items each fold takes, if each goes to the cheapest and raises its cost by `step`."""
    taken = np.zeros(len(costs), dtype=np.int64)
    if count == 1:
        taken[costs.argmin()] = 1
        return taken
    heap = sorted(zip(costs.tolist(), range(len(costs)), strict=True))
    while count:
        cost, fold = heap[0]
        batch = max(1, count // (2 * len(costs)))
        heapq.heapreplace(heap, (cost + batch * step, fold))
        taken[fold] += batch
        count -= batch
    return taken
