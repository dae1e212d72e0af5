"""The bases of every wrapper: `Wrapper` for its fitter, and `WrappedModel` for its model."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, cast

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, NotOffered, brief
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.models.boundary.calling import Adapter, Parameters, call_fitter, name_of, parameters_of
from tidycv.models.boundary.foreign import Origin, adapt, adapt_to_keep, as_given
from tidycv.models.boundary.model import Forwarding, Model
from tidycv.models.inference.intervals import linearization_of, uncertainty_of
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.protocol import (
    DropsRows,
    Fitter,
    HasTrainingRows,
    Linearization,
    Refits,
    TakesRowsBack,
    has,
    offered,
    offers,
    required,
)

Need = Literal["predictors", "response", "both"]

# The methods of a model that take new rows, and which of their columns each reads.
_TAKE_ROWS: dict[str, Need] = {"probabilities": "predictors", "neighbors": "predictors", "residuals": "both"}
# What would mislead if a wrapper passed it on although it changes the rows, or the predictions.
_OF_INNER_ROWS = ("blueprint", "design")
_OF_INNER_PREDICTIONS = ("fitted", "probabilities", "residuals")


class Wrapper(Adapter):
    """A fitter round another `fitter`, whose parameters it takes. Its `__call__` returns a `WrappedModel`.

    >>> @dataclass
    ... class Twice(tc.Wrapper):
    ...     fitter: Callable
    ...
    ...     def __call__(self, formula, data, **args):
    ...         return self.fit_inner(formula, pl.concat([data, data]), args)
    >>> Twice(tc.lm)("y ~ 1", pl.DataFrame({"y": [1, 2]})).nobs
    4
    """

    fitter: Fitter
    takes_rows = False

    def fit_inner(self, formula: str, data: DataLike, args: Mapping[str, Any]) -> Model:
        """Fit `fitter` with the keywords `args`, and give its model in the form that a `WrappedModel` holds."""
        rows = Rows.of(data)
        model = call_fitter(self.fitter, formula, rows, dict(args))
        return adapt_to_keep(model, Origin(formula, rows, args.get("context")))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({name_of(self.fitter)})"

    def parameters(self) -> Parameters:
        return parameters_of(self.fitter)

    @property
    def simpler(self) -> Mapping[str, str]:
        return offered(self.fitter, "simpler", {})

    @property
    def default_formula(self) -> str | None:
        return offered(self.fitter, "default_formula")

    @property
    def training_columns(self) -> Sequence[str]:
        return offered(self.fitter, "training_columns", ())

    @property
    def changes_rows(self) -> bool:
        return offered(self.fitter, "changes_rows", False)


@dataclass(eq=False, repr=False)
class WrappedModel(Forwarding, Model):
    """A model round an `inner` one, which it acts as in every verb. `.model` is that fit as its fitter returned it.

    A subclass overrides some of `rows_in`, `predictions_out`, `intervals_out` and `rewrap`. Whatever would then be
    wrong is refused: a model that changes the predictions has no intervals until it says how those change.

    >>> class Halved(tc.WrappedModel):
    ...     def predictions_out(self, values):
    ...         return values / 2
    >>> Halved(tc.lm("y ~ 1", {"y": [2, 6]})).predict({"y": [0]}).round(6).to_list()
    [2.0]
    """

    inner: Model

    _given = cast(Rows | None, None)  # the rows that `with_rows` was given; it is no field

    def __post_init__(self) -> None:
        self.inner = adapt(self.inner)

    # What a wrapper says about itself

    def rows_in(self, data: pl.DataFrame) -> DataLike:
        """The rows that the inner model gets: one for each row of `data`, which may lack the response."""
        return data

    def predictions_out(self, values: Array) -> Array:
        """What becomes of `values`, the inner predictions: a number per row, or probabilities, (classes, rows)."""
        return values

    def intervals_out(self, found: dict[str, Array]) -> dict[str, Array]:
        """What becomes of `found`, the standard errors and bounds that the inner model's `uncertainty` gives."""
        if self.changes_predictions:
            raise NotOffered(f"{brief(self)} gives no standard errors or intervals; its .model may, on its own scale")
        return found

    def rewrap(self, fitter: Fitter) -> Fitter:
        """A fitter that wraps the models of `fitter` as this one is wrapped. Unlocks `update`."""
        raise NotOffered(f"update cannot rebuild {brief(self)}; call its fitter again, with update(model.formula, ...)")

    @property
    def changes_rows(self) -> bool:
        return type(self).rows_in is not WrappedModel.rows_in

    @property
    def changes_predictions(self) -> bool:
        return type(self).predictions_out is not WrappedModel.predictions_out

    # Rows go in

    def inner_rows(self, data: Rows, need: Need, unseen: str) -> Rows:
        """`rows_in`. A wrapper may override this too, to spare the columns that are not needed."""
        if not self.changes_rows:
            return data
        rows = Rows.of(self.rows_in(data.to_polars()), empty=True)
        if len(rows) != len(data):
            raise InputError(f"rows_in of {brief(self)} gave {len(rows):,} rows for {len(data):,}; keep every row")
        return rows

    def inner_training_rows(self, data: Rows) -> tuple[Rows, Array]:
        """The rows that the inner model was fitted to, and the place of each among this one's, which are `data`."""
        return self.inner_rows(data, "both", "null"), np.arange(len(data))

    @property
    def training_rows(self) -> DataLike:
        if self.changes_rows:
            return self._given
        return self.inner.training_rows if has(self.inner, HasTrainingRows) else None

    def with_rows(self, data: DataLike) -> Self:
        """A copy that holds `data`, which must be the rows that this model was fitted to."""
        given = Rows.of(data)
        rows, _ = self.inner_training_rows(given)
        return self._around(required(self.inner, TakesRowsBack, "with_rows").with_rows(rows), given)

    def without_rows(self) -> Self:
        """A copy that holds no training rows."""
        return self._around(without_rows(self.inner), None)

    def _around(self, inner: Any, given: Rows | None) -> Self:
        twin = copy.copy(self)
        twin.inner = adapt(inner)
        twin._given = given
        return twin

    # Predictions come out

    def truth(self, data: Rows) -> Variable:
        return self.inner.truth(self.inner_rows(data, "response", "null"))

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        found = self.inner.prediction(self.inner_rows(data, "predictors", unseen), unseen)
        if not self.changes_predictions:
            return found
        return replace(found, values=np.asarray(self.predictions_out(found.values), dtype=float), chosen=None)

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        if not self.changes_predictions:
            return self.inner.predict_as(self.inner_rows(data, "predictors", unseen), type, unseen)
        if type == "link":
            raise NotOffered(f"{brief(self)} has no type='link'; its .model may, on its own scale")
        if type is None and self.classes:  # a GLM gives a probability, where other classifiers give the class
            usual = self.inner.predict_as(self.inner_rows(data, "predictors", unseen), None, unseen)
            type = "response" if usual.dtype.is_float() else None
        return super().predict_as(data, type, unseen)

    def uncertainty(self, data: DataLike, **request: Any) -> dict[str, Array]:
        rows = self.inner_rows(Rows.of(data, empty=True), "predictors", request["unseen"])
        return self.intervals_out(uncertainty_of(self.inner, rows, **request))

    @offers(takes_rows=True)
    def linearized(self, data: DataLike, *, unseen: str) -> Linearization:
        """A change to the predictions may itself be estimated, as smearing is. The inner gradient would miss that."""
        if self.changes_predictions:
            raise NotOffered(f"{brief(self)} gives no gradient of its predictions; its .model may, on its own scale")
        rows = self.inner_rows(Rows.of(data, empty=True), "predictors", unseen)
        return linearization_of(self.inner, rows, unseen)

    # All else is the inner model's

    @property
    def model(self) -> Any:
        """The inner model, as its fitter returned it."""
        return as_given(self.inner)

    @property
    def classes(self) -> Classes | None:  # type: ignore[override]
        return self.inner.classes

    def refit(self, formula: str, data: DataLike, **args: Any) -> Any:
        return refitter(self)(formula, data, **args)

    def _keeps_back(self, name: str) -> bool:
        if name in _OF_INNER_ROWS:
            return self.changes_rows
        return name in _OF_INNER_PREDICTIONS and self.changes_predictions

    def passed_on(self, name: str) -> Any:
        if name == "inner" or self._keeps_back(name):
            raise AttributeError(f"this model has no .{name}; its .model may have one, in its own terms")
        found = getattr(self.inner, name)
        if name not in _TAKE_ROWS or not self.changes_rows:
            return found

        def on_inner_rows(data: DataLike, *arguments: Any, **options: Any) -> Any:
            rows = self.inner_rows(Rows.of(data, empty=True), _TAKE_ROWS[name], options.get("unseen", "error"))
            return found(rows.to_polars(), *arguments, **options)

        return on_inner_rows

    def __dir__(self) -> Iterable[str]:
        inherited = (name for name in dir(self.model) if not name.startswith("_") and not self._keeps_back(name))
        return {*super().__dir__(), *inherited, "model"}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_given": None}  # a pickle should not carry the data

    def __repr__(self) -> str:
        return f"{type(self).__name__} of {self.inner!r}"


class ChosenModel(WrappedModel):
    """The model that a search chose. `update` refits that model, and repeats no search."""

    def rewrap(self, fitter: Fitter) -> Fitter:
        return fitter


def layers(model: Model) -> list[Model]:
    """A model and those inside it, from the outside in."""
    return [model, *layers(model.inner)] if isinstance(model, WrappedModel) else [model]


def refitter(model: Model) -> Fitter:
    """The fitter that makes a model again, inside the same wrappers."""
    if isinstance(model, WrappedModel):
        return model.rewrap(refitter(model.inner))
    return required(model, Refits, "update").refit


def innermost_training_rows(model: Model, data: Rows) -> tuple[Rows, Array]:
    """`inner_training_rows`, through all of a model's wrappers."""
    if not isinstance(model, WrappedModel):
        return data, np.arange(len(data))
    rows, places = model.inner_training_rows(data)
    rows, inner_places = innermost_training_rows(model.inner, rows)
    return rows, places[inner_places]


def without_rows(model: Model) -> Model:
    """The model without its training rows, if it can let go of them."""
    return model.without_rows() if has(model, DropsRows) else model
