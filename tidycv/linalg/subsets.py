"""Exhaustive searches for the best subset of columns. `greedy.py` describes the arrays and the loss."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.greedy import ALIASED, backward, drop_costs, duals_of, forward, project_out, with_ties

_BATCH = 2**17  # array elements to work on at once
_EXACT = 1e-20  # a loss that no subset can beat

Tick = Callable[[float], object]
"""Is told each share of a search, from 0 to 1, as it is done."""


class _Models(NamedTuple):
    """Models of one size that a search has reached, and the share of the search that lies below them.

    `subsets` is (models, columns). `optional` is (models, width): the columns that a model's descendants may drop,
    padded with -1. `duals` is (models, width, columns), and has their duals.
    """

    problems: Array
    subsets: Array
    losses: Array
    optional: Array
    duals: Array
    share: float


def by_branch_and_bound(columns: Array, y: Array, sizes: Collection[int], tick: Tick) -> dict[int, Array]:
    """The best subsets of each size, as flags of the shape (problems, columns), by dropping from the full model.

    A model's optional columns are ranked by the cost of dropping them, cheapest first. The child that drops the one
    of rank i may go on to drop only the i cheaper ones, so each subset is reached once. Losses only rise on the way
    down, so a child is cut off if it is already worse than the best model of every size that it could lead to.
    """
    (stack, count, rank), each = columns.shape, np.arange(len(y))
    best = np.full((count + 1, stack), -np.inf)  # nothing beats this, at the sizes that are not wanted
    found = {}
    added, dropped = forward(columns, y, min(max(sizes), rank)), backward(columns, y)
    for size in sizes:
        is_better = with_ties(dropped.losses[:, size - 1]) < added.losses[:, size - 1]
        best[size] = np.minimum(added.losses[:, size - 1], dropped.losses[:, size - 1])
        found[size] = np.where(is_better[:, None], dropped.subsets(size, count), added.subsets(size, count))

    duals, effects = duals_of(columns, y)
    everything = np.tile(np.arange(count), (stack, 1))
    pending = [_Models(each, everything >= 0, np.zeros(stack), everything, duals, 1.0)]
    while pending:
        models = pending.pop()
        size = int(models.subsets[0].sum()) - 1  # of the children
        costs = drop_costs(models.duals, effects[models.problems], models.optional >= 0)
        ranked = np.argsort(costs, axis=1)
        losses = models.losses[:, None] + np.take_along_axis(costs, ranked, axis=1)
        if size in found:
            _record(models, losses[:, 0], ranked[:, 0], best[size], found[size])
        # The child of rank i can lead to the i sizes below its own.
        below = best[:size][::-1][: costs.shape[1] - 1]
        limits = np.maximum.accumulate(np.where(below > _EXACT, with_ties(below), -np.inf), axis=0)
        parents, ranks = np.nonzero(losses[:, 1 : len(limits) + 1] < limits.T[models.problems])
        if len(parents):
            pending += _children(models, ranked, losses, parents, ranks + 1)
        else:
            tick(models.share)
    return found


def _record(models: _Models, losses: Array, cheapest: Array, best: Array, found: Array) -> None:
    """Update each problem's `best` loss and the subset `found`, from the cheapest child of each model."""
    before = best.copy()
    np.minimum.at(best, models.problems, losses)
    found[with_ties(best) < before] = False
    for at in np.flatnonzero(losses <= with_ties(best)[models.problems]).tolist():
        subset, problem = models.subsets[at].copy(), models.problems[at]
        subset[models.optional[at, cheapest[at]]] = False
        if subset.tobytes() > found[problem].tobytes():  # in a tie, the earlier columns win
            found[problem] = subset


def _children(models: _Models, ranked: Array, losses: Array, parents: Array, ranks: Array) -> list[_Models]:
    """The children that drop the column of some rank from some parent, in batches of similar width."""
    order = np.argsort(-ranks, kind="stable")
    batches, start = [], 0
    while start < len(order):
        width = ranks[order[start]]
        part = order[start : start + max(1, _BATCH // (width * models.subsets.shape[1]))]
        parent, rank, start = parents[part], ranks[part], start + len(part)
        dropped, cheaper = (parent, ranked[parent, rank]), (parent[:, None], ranked[parent, :width])
        subsets = models.subsets[parent]
        subsets[np.arange(len(part)), models.optional[dropped]] = False
        optional = np.where(np.arange(width) < rank[:, None], models.optional[cheaper], -1)
        duals = project_out(models.duals[cheaper], models.duals[dropped])
        share = models.share * len(part) / len(order)
        batches.append(_Models(models.problems[parent], subsets, losses[parent, rank], optional, duals, share))
    return batches[::-1]


def by_enumeration(columns: Array, y: Array, size: int, tick: Tick) -> Array:
    """The best subset of at least two columns for one problem, as flags, by trying every one.

    This is for a small subset of many columns, where a bound from the full model would cut off nothing.
    """
    count, total = len(columns), math.comb(len(columns), size)
    least, best = np.inf, tuple(range(size))

    def extend(chosen: tuple[int, ...], products: Array) -> None:
        """`products` are those of the later columns and `y`, with the `chosen` columns projected out."""
        nonlocal least, best
        first = count + 1 - len(products)
        if len(chosen) == size - 2:
            loss, pair = _best_pair(products)
            if loss < least - 1e-14:
                least, best = loss, (*chosen, first + pair[0], first + pair[1])
            tick(math.comb(count - first, 2) / total)
            return
        for at in range(count - first - (size - len(chosen)) + 1):
            if (square := products[at, at]) > ALIASED**2:
                row = products[at, at + 1 :]
                extend((*chosen, first + at), products[at + 1 :, at + 1 :] - np.outer(row, row / square))

    vectors = np.vstack((columns, y))
    extend((), vectors @ vectors.T)
    return np.isin(np.arange(count), best)


def _best_pair(products: Array) -> tuple[float, tuple[int, int]]:
    """The least loss of any two columns, and their positions, from the cross-products of the columns and `y`."""
    squares = products.diagonal()[:-1]
    scales = np.where(squares > ALIASED**2, squares, np.nan) ** -0.5
    correlations, effects = products[:-1, :-1] * scales * scales[:, None], products[-1, :-1] * scales
    outside = 1 - correlations**2
    gains = np.full(outside.shape, -np.inf)
    np.divide((effects - correlations * effects[:, None]) ** 2, outside, out=gains, where=outside > 1e-10)
    gains += np.nan_to_num(effects**2)[:, None]
    first, second = divmod(int((gains >= gains.max() - 1e-14).argmax()), len(gains))
    return products[-1, -1] - gains[first, second], (first, second)
