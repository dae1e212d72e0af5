"""The GLM sweep beside a factor of many levels: Newton steps that eliminate the levels' coefficients first."""

from collections.abc import Iterator

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.threads import thread_map
from tidycv.linalg.qr import cross_products, inverse_root
from tidycv.models.protocol import PredictionBlock, Tick
from tidycv.resample.folds import Folds
from tidycv.sweeps.absorbed import are_acceptable
from tidycv.sweeps.full_design import FullDesign

_MAX_STEPS, _LONGEST_STEP, _TOLERANCE, _MOST_INFLATION = 25, 1.5, 1e-9, 1e5

Point = tuple[Array, Array]
"""The coefficients of the columns, and those of the levels."""


def sweep_absorbed(full: FullDesign, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    assert full.absorbed
    codes, levels, count = full.absorbed.codes, len(full.absorbed.levels), len(full.settings)
    weights = full.row_weights
    with np.errstate(all="ignore"):
        middle = full.family.link.forward(np.average(full.y, weights=weights, keepdims=True))
    middle = middle - (0 if full.offset is None else np.average(full.offset, weights=weights))
    anchors = [_newton(full, weights, (np.zeros(width), np.repeat(middle, levels))) for width in full.widths]

    def solve(fold: int) -> tuple[Array, list[Point | None]]:
        counts = folds.counts(fold) * (weights > 0)
        points = [start and _newton(full, counts * weights, start) for start in anchors]
        return np.bincount(codes, counts, levels), points

    linear, done = np.empty((count, len(folds.rows))), np.zeros((len(folds), count), dtype=bool)
    for which in full.chunks(folds, count * levels):
        betas, effects = np.zeros((len(which), count, len(full.columns))), np.zeros((len(which), count, levels))
        rows = np.empty((len(which), levels))
        for at, (by_level, points) in enumerate(thread_map(solve, which.tolist(), 10 * len(which) * len(codes))):
            rows[at] = by_level
            for setting, point in enumerate(points):
                if point:
                    betas[at, setting, : len(point[0])], effects[at, setting] = point
                    done[which[at], setting] = True
            tick(count)
        done[which] &= are_acceptable(rows)[:, None]
        full.predict(folds, which, betas, linear)
        full.add_levels(folds, which, effects, rows == 0, linear, done)
    yield from full.finish(folds, linear, done)


def _newton(full: FullDesign, weights: Array, start: Point) -> Point | None:
    """The optimum, or None if it is not reached cleanly, as under separation or with a dependent column."""
    assert full.absorbed
    (beta, effects), family, codes, last = start, full.family, full.absorbed.codes, np.inf
    columns = full.columns[: len(beta)]
    with np.errstate(all="ignore"):
        eta = effects[codes] + beta @ columns + (0 if full.offset is None else full.offset)
        for _ in range(_MAX_STEPS):
            mu = family.link.inverse(eta)
            score, curvature = weights * family.score(full.y, eta, mu), weights * family.curvature(full.y, eta, mu)
            by_level = np.array(
                [np.bincount(codes, line, len(effects)) for line in (curvature, score, *columns * curvature)]
            )
            means = by_level[1:] / np.where(by_level[0] > 0, by_level[0], np.inf)
            products = cross_products(columns, curvature)
            root = inverse_root(products - means[1:] @ by_level[2:].T)
            if not ((root**2).sum(axis=1) * products.diagonal() < _MOST_INFLATION).all():
                return None
            step = root @ ((columns @ score - means[1:] @ by_level[1]) @ root)
            level_step = means[0] - step @ means[1:]
            move = level_step[codes] + step @ columns
            length = np.abs(move).max(where=weights > 0, initial=0)
            share = min(1, _LONGEST_STEP / length) if length else 1
            beta, effects, eta = beta + share * step, effects + share * level_step, eta + share * move
            if length * (min(1, length / last) if np.isfinite(last) else 1) <= _TOLERANCE:
                return beta, effects
            last = length
    return None
