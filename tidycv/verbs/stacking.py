"""The tables of `tidy` and `glance` for many fits, taken from a sweep wherever it has them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.fitting.lazy_model import LazyModel
from tidycv.models.boundary.model import Model
from tidycv.models.protocol import ChoseItsTerms, Estimates, HasAliases, HasRecipe, has
from tidycv.models.wrappers.base import layers
from tidycv.recipes.prepared import PreparedRecipe, PreparedStep
from tidycv.verbs.fit_and_rows import Fit, fits_in, labelled

Columns = dict[str, Any]


@dataclass(eq=False)
class Part:
    """Some rows of a stacked table. `owners` gives each one's row in the results frame.

    `chose_terms` says that the fit came from a stepwise search. `classes` are those of a classifier's training rows.
    """

    owners: Array
    columns: Columns
    blueprint: Any = None
    entangled: tuple[frozenset[str], frozenset[str]] = (frozenset(), frozenset())
    chose_terms: bool = False
    classes: tuple[Any, ...] = ()
    recipes: Sequence[PreparedRecipe] = ()

    @staticmethod
    def of(fit: Fit, at: int, columns: Columns) -> "Part":
        """The part of the one fit in row `at` of the results."""
        inner = fit.inner
        return Part(
            np.full(_height(columns), at),
            columns,
            fit.blueprint,
            entangled=inner.entangled if has(inner, HasAliases) else Part.entangled,
            chose_terms=has(fit.model, ChoseItsTerms),
            classes=inner.classes.labels if inner.classes else (),
            recipes=recipes_of(fit.model),
        )

    @property
    def steps(self) -> list[PreparedStep]:
        return [step for recipe in self.recipes for step in recipe.steps]


def recipes_of(model: Model) -> list[PreparedRecipe]:
    """The prepared recipes in front of the innermost fit, in the order in which they act."""
    recipes = [layer.recipe for layer in layers(model)[:-1] if has(layer, HasRecipe)]
    return list({id(recipe): recipe for recipe in recipes}.values())  # a wrapper passes on that of the model inside it


def parts_of(
    rows: pl.DataFrame,
    of_fit: Callable[[Fit], Columns],
    of_sweep: Callable[[Estimates, Array], Columns | None] | None = None,
) -> Iterator[Part]:
    """The table of each fit. `of_sweep(estimates, folds)` gives those of many, or None if it cannot."""
    models, by_sweep = rows["model"].to_list(), dict[Any, list[int]]()
    for at, model in enumerate(models):
        swept = model.swept if of_sweep and isinstance(model, LazyModel) else None
        by_sweep.setdefault(swept, []).append(at)
    left = by_sweep.pop(None, [])
    for swept, places in by_sweep.items():
        folds = np.array([models[at].fold for at in places])
        for found, own_folds, own_places in _by_columns(swept(), folds, np.array(places)):
            if found and of_sweep and (columns := of_sweep(found, own_folds)):
                owners = np.repeat(own_places, _height(columns) // len(own_places))
                aliased = frozenset(compress(found.names, np.ravel(np.isnan(found.coef).all(axis=0))))
                yield Part(owners, columns, found.blueprint, (aliased, found.takers))
            else:
                left += own_places.tolist()
    for at, fit in zip(left, fits_in(rows, left), strict=True):
        yield Part.of(fit, at, of_fit(fit))


def _by_columns(found: Estimates, folds: Array, places: Array) -> Iterator[tuple[Estimates | None, Array, Array]]:
    """Split some folds and their places by the estimates that hold them, and number the folds as those do."""
    is_usual = np.ones(len(folds), dtype=bool)
    for other in found.others:
        is_usual &= ~np.isin(folds, other.folds)
    if is_usual.any():
        yield found, folds[is_usual], places[is_usual]
    for other in found.others:
        if (chosen := np.isin(folds, other.folds)).any():
            own_folds = other.places[np.searchsorted(other.folds, folds[chosen])]
            yield other.estimates() if other.estimates else None, own_folds, places[chosen]


def _height(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def as_table(columns: Columns) -> pl.DataFrame:
    return pl.DataFrame(columns, strict=False).fill_nan(None)


def join_parts(rows: pl.DataFrame, parts: list[Part]) -> pl.DataFrame:
    """One labelled table, in the order of the results. A column that some parts lack is null there."""
    columns: Columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        pieces = [part.columns.get(name, [None] * len(part.owners)) for part in parts]
        if all(isinstance(piece, np.ndarray) for piece in pieces):
            columns[name] = np.concatenate(pieces)
        else:
            columns[name] = [value for piece in pieces for value in _as_list(piece)]
    owners = np.concatenate([part.owners for part in parts])
    order = np.argsort(owners, kind="stable")
    return labelled(rows, owners[order], as_table(columns)[order])


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else values
