"""Least squares with a factor of many levels, without its columns.

A coefficient per level fits each level's mean. The other coefficients are those of the columns centred within
levels, so a fold needs only its sums by level.
"""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array, offsets_of
from tidycv.formula.blueprint import PredictorValues
from tidycv.resample.folds import Folds

_FEWEST_LEVELS = 32


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The factor, each row's level, and which columns of the design are left without it and the intercept."""

    name: str
    levels: tuple[str, ...]
    codes: Array
    term: int
    is_left: Array

    @staticmethod
    def find(right: PredictorValues) -> "Absorbed | None":
        """The widest factor that has many levels and is in no interaction, if the design has an intercept."""
        blueprint = right.blueprint
        widths, mixed = (
            blueprint.widths(blueprint.codings),
            {at for c in blueprint.codings if len(c) > 1 for at, _ in c},
        )
        alone = [
            term for term, c in enumerate(blueprint.codings) if len(c) == 1 and c[0][0] in blueprint.factors - mixed
        ]
        term = max(alone, key=widths.__getitem__, default=None)
        if term is None or widths[term] < _FEWEST_LEVELS or not blueprint.terms.intercept:
            return None
        at, is_left = blueprint.codings[term][0][0], np.ones(sum(widths), dtype=bool)
        is_left[0] = is_left[slice(*offsets_of(widths)[term : term + 2])] = False
        levels = blueprint.shapes[at].levels or ()
        return Absorbed(blueprint.terms.variables[at].text, levels, np.maximum(right.arrays[at], 0), term, is_left)

    def means(self, columns: Array, weights: Array | None) -> Array:
        """For each column and row, the mean of the row's level."""
        totals = np.bincount(self.codes, weights)
        sums = [np.bincount(self.codes, column if weights is None else column * weights) for column in columns]
        return np.reshape(sums, (-1, len(totals))).take(self.codes, axis=1) / totals[self.codes]


def are_acceptable(rows: Array) -> Array:
    """Which folds a fit would accept, given their rows by level: it needs two levels, and refuses an ID."""
    return ((rows > 0).sum(axis=1) > 1) & (rows.max(axis=1) > 1)


class LevelSums:
    """Sums by level over training parts: of the weighted columns, then of the weights, then of the rows used."""

    def __init__(self, absorbed: Absorbed, columns: Array, weights: Array) -> None:
        self.codes, self.count = absorbed.codes, len(absorbed.levels)
        self.lines = np.vstack([columns * weights, weights, weights > 0])
        self.total = self._add_up(np.arange(len(weights))[None])[0]

    def _add_up(self, rows: Array) -> Array:
        keys = (self.codes[rows] + self.count * np.arange(len(rows))[:, None]).ravel()
        sums = [np.bincount(keys, line[rows].ravel(), len(rows) * self.count) for line in self.lines]
        return np.reshape(sums, (len(self.lines), len(rows), self.count)).transpose(1, 0, 2)

    def of(self, folds: Folds, which: Array) -> tuple[Array, Array, Array]:
        """By fold: the level means of the columns, NaN for a level that it lacks; what centring on those takes from
        the cross-products; and whether a fit would accept the fold's levels."""
        found = folds.train_sums(which, self.total, self._add_up, len(self.lines))
        sums, weights, rows = found[:, :-2], found[:, -2], found[:, -1]
        is_seen = rows > 0
        means = sums / np.where(is_seen, weights, np.inf)[:, None]
        precise = (~is_seen | (weights > 1e-6 * self.total[-2])).all(axis=1)
        accepted = are_acceptable(rows) & precise
        return np.where(is_seen[:, None], means, np.nan), means @ sums.transpose(0, 2, 1), accepted
