"""The fit of a workflow: a prepared recipe in front of another model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import RowError, SpecError, brief, listing
from tidycv.core.frames import DataLike, floats
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.values import per_row
from tidycv.models.adapters.wrapping import WrappedModel
from tidycv.models.any_model import predict_as
from tidycv.models.base import Model, unwrap
from tidycv.models.inference.intervals import has_intervals, uncertainty_of
from tidycv.models.left_side import LeftSide
from tidycv.models.prediction import Prediction
from tidycv.recipes.columns import LOG_OF_ZERO
from tidycv.recipes.prepared import Baked, PreparedRecipe

_NEED_OUTCOME = frozenset({"response", "residuals"})
_TAKE_DATA = _NEED_OUTCOME | {"probabilities", "neighbors", "uncertainty"}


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

    def row_error(self, flags: Array, problem: str, fix: str) -> RowError:
        if any(-np.inf in values for values in self.to_polars().filter(flags) if values.dtype.is_float()):
            fix += LOG_OF_ZERO
        return Rows(self.frame, self._numbers).row_error(flags, problem, fix)


def bake_rows(recipe: PreparedRecipe, data: DataLike, unseen: str, *, training: bool = False) -> Rows:
    raw = Rows.of(data, empty=True)
    return BakedRows(recipe.apply(raw, training=training, unseen=unseen), raw)


@contextmanager
def explaining_absent(raw: Rows, baked: Rows) -> Iterator[None]:
    """If the inner fitter asks for a column that only the raw rows have, say so."""
    try:
        yield
    except SpecError as error:
        for name in raw.names.keys() - baked.names.keys():
            if f"{brief(name)} is not a column of the data" in str(error):
                raise SpecError(
                    f"column {name!r} does not reach a workflow's model, which gets {listing(baked.frame.columns)}; "
                    "name it in the recipe's formula, and keep it from any step that drops or replaces it"
                ) from None
        raise


class WorkflowModel(WrappedModel, ABC):
    """Takes raw rows, bakes them with `.recipe`, and hands them to `.model`, whose other offers it passes on.

    `.predictors` are the raw columns that it reads.
    """

    def __init__(self, formula: str, recipe: PreparedRecipe, model: Any, predictors: list[str]) -> None:
        self.formula, self.recipe, self.model, self.predictors = formula, recipe, model, predictors
        if recipe.outcome_steps:
            response = getattr(model, "response_label", None) or parse_response(formula).text
            self.response_label = f"{response} after {' and '.join(recipe.outcome_steps)}"

    def __repr__(self) -> str:
        return f"workflow of {self.recipe!r} and {self.model!r}"

    def bake(self, data: DataLike) -> pl.DataFrame:
        """The rows as the inner model gets them."""
        return self.recipe.bake(data)

    def training_rows(self, data: DataLike) -> Rows:
        return bake_rows(self.recipe, data, "null", training=True)

    @abstractmethod
    def _baked(self, recipe: PreparedRecipe, data: DataLike, unseen: str) -> Any:
        """New rows in the form that the inner model takes."""

    def _uncertainty(self, data: DataLike, **request: Any) -> dict[str, Array]:
        rows = bake_rows(self.recipe.for_predictors(), data, request["unseen"])
        return uncertainty_of(unwrap(self.model), rows, **request)

    def _on_baked_rows(self, method: Callable[..., Any], *, outcome: bool = False) -> Callable[..., Any]:
        recipe = self.recipe if outcome else self.recipe.for_predictors()

        def call(data: DataLike, *args: Any, **options: Any) -> Any:
            return method(self._baked(recipe, data, options.get("unseen", "error")), *args, **options)

        return call

    def __getattr__(self, name: str) -> Any:
        if name == "uncertainty" and has_intervals(self.model):  # it may get them from a design, which needs baked rows
            return self._uncertainty
        found = super().__getattr__(name)
        if name in _TAKE_DATA and callable(found):
            return self._on_baked_rows(found, outcome=name in _NEED_OUTCOME)
        return found

    def predict(self, data: DataLike, *args: Any, **options: Any) -> Any:
        """What the inner model predicts for the baked rows."""
        return self._on_baked_rows(self.model.predict)(data, *args, **options)


class OwnWorkflowModel(WorkflowModel, Model):
    """A workflow round one of tidycv's own models, which are scored on `Rows` without a detour through frames."""

    def __init__(self, formula: str, recipe: PreparedRecipe, model: Any, predictors: list[str]) -> None:
        super().__init__(formula, recipe, model, predictors)
        self.classes = model.classes

    def _baked(self, recipe: PreparedRecipe, data: DataLike, unseen: str) -> Rows:
        return bake_rows(recipe, data, unseen)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        return self.model.prediction(self._baked(self.recipe.for_predictors(), data, unseen), unseen)

    def truth(self, data: Rows) -> Variable:
        return self.model.truth(bake_rows(self.recipe.for_outcomes(), data, "null"))

    def response(self, data: DataLike) -> pl.Series:
        return self.model.response(bake_rows(self.recipe.for_outcomes(), data, "null"))


class CustomWorkflowModel(WorkflowModel):
    """A workflow round any other model. That one gets polars frames, and may not know its own response."""

    left: LeftSide | None = None

    def _baked(self, recipe: PreparedRecipe, data: DataLike, unseen: str) -> pl.DataFrame:
        return recipe.bake(data)

    def predict(self, data: DataLike, *args: Any, **options: Any) -> Any:
        if "response" in (*args[:1], options.get("type")) and hasattr(self.model, "probabilities"):
            return predict_as(self.model, Rows(self.bake(data)), "response")
        return super().predict(data, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name == "response" and (left := self.left):
            return lambda data: floats("truth", per_row(left.on(bake_rows(self.recipe.for_outcomes(), data, "null"))))
        return super().__getattr__(name)


def workflow_model(
    formula: str, recipe: PreparedRecipe, model: Any, predictors: list[str], train: Rows, context: Any
) -> WorkflowModel:
    """Put a recipe in front of a `model` that was fitted to its baked `train` rows."""
    if isinstance(unwrap(model), Model):
        return OwnWorkflowModel(formula, recipe, model, predictors)
    custom = CustomWorkflowModel(formula, recipe, model, predictors)
    if recipe.outcome_steps and not hasattr(model, "response"):
        custom.left = LeftSide(parse_response(formula), train, context)
    return custom
