"""The fit of a workflow: a prepared recipe in front of another model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, MissingColumn, NotOffered, RowError, SpecError, listing
from tidycv.core.frames import DataLike, column
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.stored import stored
from tidycv.formula.syntax.parser import parse_response
from tidycv.models.boundary.calling import call_fitter
from tidycv.models.boundary.foreign import Origin, adapt_to_keep
from tidycv.models.boundary.model import FormulaModel, Model
from tidycv.models.protocol import Fitter, HasResponseLabel, TakesRowsBack, has
from tidycv.models.wrappers.base import Need, WrappedModel, layers, without_rows
from tidycv.recipes.columns import LOG_OF_ZERO
from tidycv.recipes.prepared import Baked, PreparedRecipe

_CALL_AGAIN = "to refit a workflow to other rows, call it again with update(model.formula, ...)"


class BakedRows(Rows):
    """Baked rows, whose errors count rows as the user's data does.

    Copies of a row, from a bootstrap or from upsampling, keep one row number, so that folds drawn within these rows
    keep them together.
    """

    def __init__(self, baked: Baked, raw: Rows) -> None:
        self._numbers = raw.idx[baked.origin]
        if (np.diff(self._numbers) > 0).all():
            super().__init__(baked.frame)
        else:
            _, first, rows = np.unique(self._numbers, return_index=True, return_inverse=True)
            super().__init__(baked.frame[first], rows, Rows(baked.frame[first]))
        source = raw.source or raw
        self.source = source.subset(source.idx[baked.origin]) if source.scheme else None

    def row_error(self, flags: Array, problem: str, fix: str) -> RowError:
        if any(-np.inf in values for values in self.to_polars().filter(flags) if values.dtype.is_float()):
            fix += LOG_OF_ZERO
        return Rows(self.frame, self._numbers).row_error(flags, problem, fix)


def bake_rows(recipe: PreparedRecipe, data: DataLike, unseen: str, *, training: bool = False) -> Rows:
    raw = Rows.of(data, empty=True)
    return BakedRows(recipe.apply(raw, training=training, unseen=unseen), raw)


@contextmanager
def _explaining_absent(raw: Rows, baked: Rows) -> Iterator[None]:
    """If the inner fitter asks for a column that only the raw rows have, say so."""
    try:
        yield
    except MissingColumn as error:
        if error.name not in raw.names:
            raise
        raise SpecError(
            f"column {error.name!r} does not reach a workflow's model, which gets {listing(baked.frame.columns)}; "
            "name it in the recipe's formula, and keep it from any step that drops or replaces it"
        ) from None


def fit_to_baked(fitter: Fitter, formula: str, raw: Rows, baked: Rows, args: dict[str, Any]) -> Model:
    """The inner model of a workflow, which keeps no rows."""
    with _explaining_absent(raw, baked):
        model = call_fitter(fitter, formula, baked, args)
    return without_rows(adapt_to_keep(model, Origin(formula, baked, args.get("context"))))


@stored("workflow")
@dataclass(eq=False, repr=False)
class WorkflowModel(WrappedModel):
    """Reads the raw columns `.predictors`, bakes them with the prepared `.recipe`, and hands them to `.model`."""

    formula: str
    recipe: PreparedRecipe
    predictors: list[str]

    for_users = "bake predictors recipe"

    def __repr__(self) -> str:
        return f"workflow of {self.recipe!r} and {self.inner!r}"

    @property
    def response_label(self) -> str | None:
        label = self.inner.response_label if has(self.inner, HasResponseLabel) else None
        if not self.recipe.outcome_steps:
            return label
        return f"{label or parse_response(self.formula).text} after {' and '.join(self.recipe.outcome_steps)}"

    def bake(self, data: DataLike) -> pl.DataFrame:
        """The rows of `data` as the inner model gets them."""
        return self.recipe.bake(data)

    rows_in = bake

    def inner_rows(self, data: Rows, need: Need, unseen: str) -> Rows:
        if need == "predictors":
            return bake_rows(self.recipe.for_predictors(), data, unseen)
        # A user's code may read any column, but a built-in model finds its truth in the outcomes alone.
        outcomes_suffice = need == "response" and isinstance(self.inner, FormulaModel)
        return bake_rows(self.recipe.for_outcomes() if outcomes_suffice else self.recipe, data, unseen)

    def inner_training_rows(self, data: Rows) -> tuple[Rows, Array]:
        with gather_notices():  # they were given when the model was fitted
            baked = self.recipe.apply(data, training=True, unseen="null")
        return BakedRows(baked, data), baked.origin

    def rewrap(self, fitter: Fitter) -> Fitter:
        """The new fit keeps what the recipe learned, so the inner model must be able to check its rows."""
        if not has(layers(self)[-1], TakesRowsBack):
            raise NotOffered(f"update can keep a recipe only in front of an lm or glm; {_CALL_AGAIN}")

        def behind_recipe(formula: str, data: DataLike, **args: Any) -> WorkflowModel:
            rows = Rows.of(data)
            self._require_own(rows)
            recipe = self._carrying(args.get("weights"), rows)
            inner = fit_to_baked(fitter, formula, rows, bake_rows(recipe, rows, "null", training=True), args)
            return WorkflowModel(inner, formula, recipe, self.predictors)

        return behind_recipe

    def _require_own(self, data: Rows) -> None:
        """On other rows a recipe would have to be learned again, and a model holds only what was learned."""
        try:
            self.with_rows(data)
        except InputError as error:
            raise InputError(f"data is not the rows that this workflow was fitted to; {_CALL_AGAIN}") from error

    def _carrying(self, weights: str | None, data: Rows) -> PreparedRecipe:
        """The recipe, which also passes on a column of weights."""
        recipe = self.recipe
        if weights is None or column(data.frame, weights, "weights").name in (*recipe.carried, *recipe.outcomes):
            return recipe
        if weights in recipe.kinds:
            raise SpecError(f"the recipe learned {weights!r} as a predictor; to weight by it, call the workflow again")
        return replace(recipe, carried=(*recipe.carried, weights))
