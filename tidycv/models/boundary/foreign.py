"""The boundary: `adapt` turns whatever a fitter returned into a `Model`, so that no other code asks whose it is."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, NotOffered, brief, listing
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.signatures import signature_of
from tidycv.core.stored import stored
from tidycv.core.variables import Variable, from_series, missing
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import Design
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.values import is_logical
from tidycv.models.boundary.model import Forwarding, Model
from tidycv.models.outputs.answers import as_column, is_zeros_and_ones, read_predictions, read_probabilities
from tidycv.models.outputs.left_side import LeftSide
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.protocol import (
    DropsRows,
    HasDesign,
    HasFormula,
    HasLinearization,
    HasProbabilities,
    HasResponse,
    Linearization,
    Predicts,
    has,
)


class Origin(NamedTuple):
    """How a model was fitted. It tells what a user's model does not say itself: its truth and its classes."""

    formula: str
    train: Rows
    context: Context | None = None


class Deferred(Forwarding):
    """Stands for a fit that is made on first use."""

    __slots__ = ()

    @abstractmethod
    def adapted(self) -> Model: ...


def adapt(model: Any, origin: Origin | None = None) -> Model:
    """Any model as a `Model`. Give its `origin` if that is known."""
    if isinstance(model, Model):
        return model
    if isinstance(model, Deferred):
        return model.adapted()
    if not has(model, Predicts):
        hint = "fit it first, with .fit(data)" if hasattr(model, "fit") else "check the order of the arguments"
        raise KindError(f"a model needs a .predict(data) method, which {brief(model)} lacks; {hint}")
    return ForeignModel(model) if origin is None else ForeignModel(model).taught_by(origin)


def adapt_to_keep(model: Any, origin: Origin) -> Model:
    """`adapt`, for a model that a wrapper will hold, and that should not hold on to the rows of its origin."""
    adapted = adapt(model, origin)
    return adapted.settled() if isinstance(adapted, ForeignModel) else adapted


def as_given(model: Model) -> Any:
    """The inverse of `adapt`: the object that the fitter returned."""
    return model.model if isinstance(model, ForeignModel) else model


@stored("foreign", omit=["origin"])
@dataclass(eq=False, repr=False)
class ForeignModel(Forwarding, Model):
    """A user's `model`, whose other attributes it passes on, with what its training rows taught, if it `is_taught`.

    `fitted_formula` and `left` are the formula that it was given, and the left side of that. `response_classes` are
    those of its training response, unless that held numbers other than 0 and 1. `gives_classes` says whether its own
    zeros and ones are classes, and `inputs` tells which rows it should be able to predict. Those last two are costly
    and seldom needed, so they are learned from `origin` on demand for as long as that is held.
    """

    model: Annotated[Any, lambda model: has(model, Predicts)]
    is_taught: bool = False
    fitted_formula: str | None = None
    left: LeftSide | None = None
    response_classes: Classes | None = None
    gives_classes: bool = True
    inputs: Blueprint | None = None
    origin: Origin | None = None

    def passed_on(self, name: str) -> Any:
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return repr(self.model)

    @property
    def formula(self) -> str:  # type: ignore[override]
        """The model's own, which may differ from the one that it was given if it chose its terms."""
        if has(self.model, HasFormula) and isinstance(self.model.formula, str):
            return self.model.formula
        return self.fitted_formula or self.model.formula

    @property
    def classes(self) -> Classes | None:  # type: ignore[override]
        classes = self.response_classes
        is_regression = classes and classes.kind == "number" and not has(self.model, HasProbabilities)
        return None if is_regression else classes

    @property
    def design(self) -> Design | None:
        """An attribute of this name may be anything, so it counts only if it came from `tc.design`."""
        return self.model.design if has(self.model, HasDesign) and isinstance(self.model.design, Design) else None

    @property
    def blueprint(self) -> Blueprint | None:
        return self.design.blueprint if self.design else None

    # Learning from the training rows

    def taught_by(self, origin: Origin) -> Self:
        taught = replace(self, is_taught=True, fitted_formula=origin.formula, origin=origin)
        if not has(self.model, HasResponse):
            taught.left = LeftSide(parse_response(origin.formula), origin.train, origin.context)
        truth = taught.truth(origin.train)
        # A few rows can show one class of two, or only the zeros and ones of a count. The whole column tells.
        if taught.left and (len(truth.used()) < 2 if isinstance(truth, Factor) else is_zeros_and_ones(truth)):
            whole = origin.train.whole
            truth = whole.remember(("truth", origin.formula, id(origin.context)), lambda: taught.truth(whole))
        if isinstance(truth, Factor) or is_zeros_and_ones(truth):
            taught.response_classes = Classes.of(truth)
        return taught

    def settled(self) -> Self:
        """A copy that has learned all that it needs from its origin, and no longer holds it."""
        return replace(self, gives_classes=self._gives_classes(), inputs=self._inputs(), origin=None)

    def without_rows(self) -> Self:
        lean = self.settled()
        return replace(lean, model=self.model.without_rows()) if has(self.model, DropsRows) else lean

    def _gives_classes(self) -> bool:
        """A few probabilities can be exactly 0 or 1. The training rows tell those from classes."""
        classes = self.response_classes
        if self.origin is None or not classes or classes.kind == "text" or has(self.model, HasProbabilities):
            return self.gives_classes
        with gather_notices():
            return is_zeros_and_ones(from_series(self._predicted(self.origin.train)))

    def _inputs(self) -> Blueprint | None:
        if self.blueprint or self.origin is None:
            return self.blueprint or self.inputs
        with suppress(InputError), gather_notices():  # the model may read its formula in a way of its own
            return learn(*self.origin).predictors.blueprint
        return None

    def _knowing_the_response(self, data: Rows) -> Self:
        """This model. If its training rows are unknown, the response in `data`, if any, stands in for theirs."""
        if self.is_taught:
            return self
        try:
            truth = self.truth(data)
        except (InputError, KeyError, pl.exceptions.ColumnNotFoundError):  # new rows need no response
            return self
        classes = Classes.of(truth) if isinstance(truth, Factor) or is_zeros_and_ones(truth) else None
        return replace(self, response_classes=classes)

    # Predicting

    def truth(self, data: Rows) -> Variable:
        if has(self.model, HasResponse):
            return from_series(as_column(self.model.response(data.to_polars()), len(data), ".response(data)"))
        if self.left:
            return self.left.on(data)
        if not has(self, HasFormula):
            raise NotOffered(
                f"{brief(self.model)} does not say what it predicts; give it .response(data) or a .formula"
            )
        return LeftSide(parse_response(self.formula), data).on(data)

    def _predicted(self, data: Rows, **options: Any) -> pl.Series:
        return as_column(self.model.predict(data.to_polars(), **options), len(data), ".predict(data)")

    def _probabilities(self, data: Rows) -> Prediction:
        """What `.probabilities(data)` gives, with two classes in the order of the response's levels."""
        found = read_probabilities(self.model.probabilities(data.to_polars()), len(data))
        assert found.classes
        levels = self._knowing_the_response(data).response_classes
        if not levels or len(levels.labels) != 2 or found.classes.labels != levels.labels[::-1]:
            return found
        if not self.is_taught:
            warn(
                f"give the columns of .probabilities(data) as {listing(levels.labels)}: "
                "on rows without a response, their order counts"
            )
        return Prediction(found.values[::-1], levels)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        predicted = from_series(self._predicted(data))
        if has(self.model, HasProbabilities):
            found = self._probabilities(data)
            if isinstance(predicted, Factor) and found.classes:
                found = replace(found, chosen=found.classes.codes(predicted))
        else:
            classes = self._knowing_the_response(data).response_classes
            could_be_classes = is_zeros_and_ones(predicted) and not missing(predicted).all()
            are_classes = could_be_classes and (is_logical(predicted) or self._gives_classes())
            found = read_predictions(predicted, classes, are_classes, is_sure=self.is_taught)
        return found.expected_at(self._has_usable_inputs(data)) if found.missing().any() else found

    def _has_usable_inputs(self, data: Rows) -> Array:
        """The rows that have every predictor, and no level that training lacked."""
        known = self
        if not self.is_taught and has(self.model, HasFormula):
            known = replace(self, origin=Origin(self.formula, data))
        if inputs := known._inputs():
            with suppress(InputError), gather_notices():
                return inputs.evaluate(data).present
        return ~np.any([data.missing(name) for name in data.frame.columns], axis=0)

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        if type in ("prob", "response") and has(self.model, HasProbabilities):
            found = self._probabilities(data)
            if type == "prob":
                return found.probabilities()
            if len(found.values) == 2:
                return found.response()
        if type in (None, "response"):
            return self._predicted(data)
        if self._takes_type():
            if type != "prob":
                return self._predicted(data, type=type)
            return self.model.predict(data.to_polars(), type=type)
        # The classes in new rows need not be those that the model learned.
        if type == "link" or not (self.is_taught or has(self.model, HasProbabilities)):
            raise NotOffered(f"{brief(self.model)} has no type={type!r}; give its .predict an argument, type")
        return super().predict_as(data, type, unseen)

    @property
    def linearized(self) -> Callable[..., Linearization] | None:
        return self._own_linearization if has(self.model, HasLinearization) else None

    def _own_linearization(self, data: pl.DataFrame, *, unseen: str) -> Linearization:
        """A model that forwards its attributes to a fit may have that fit's gradient, and yet predict otherwise."""
        values, gradient = self.model.linearized(data, unseen=unseen)
        predicted = self.prediction(Rows(data), unseen).values
        if np.ndim(values) < predicted.ndim:
            predicted = predicted[-1]
        if np.shape(values) != predicted.shape or not np.allclose(values, predicted, atol=0, equal_nan=True):
            raise NotOffered(f".linearized(data) of {brief(self.model)} does not give what that model predicts")
        return Linearization(predicted, gradient)

    def _takes_type(self) -> bool:
        parameters = signature_of(self.model.predict).parameters.values()
        return any(each.name == "type" or each.kind is each.VAR_KEYWORD for each in parameters)
