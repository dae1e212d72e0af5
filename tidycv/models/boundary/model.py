"""The form in which tidycv handles every model, its own or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, overload

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, at_rows, rows_unless_all
from tidycv.core.checks import NotOffered, one_of
from tidycv.core.conforms import Count, Names
from tidycv.core.frames import DataLike, floats
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.design import predictors_on
from tidycv.linalg.qr import Aliasing
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.outputs.scored import Scored


class Model(ABC):
    """A fitted model, with its `formula` and `nobs`, the number of rows that it used."""

    formula: str
    nobs: int
    classes: Classes | None = None

    # The names that an editor offers after the dot, besides those of the base classes. Without its own, it offers all.
    for_users: ClassVar[str] = "formula nobs predict response"

    @abstractmethod
    def prediction(self, data: Rows, unseen: str) -> Prediction:
        """Predict on the response scale. `unseen` may also be "warn", for held-out rows."""

    @abstractmethod
    def truth(self, data: Rows) -> Variable:
        """What the predictions are compared with."""

    def scored(self, data: Rows, unseen: str = "error") -> Scored:
        """The predictions for `data` beside their truth."""
        return Scored(self.truth(data), self.prediction(data, unseen)).checked(data)

    @overload
    def predict(self, data: DataLike, type: Literal["prob"], *, unseen: str = ...) -> pl.DataFrame: ...
    @overload
    def predict(self, data: DataLike, type: str | None = ..., *, unseen: str = ...) -> pl.Series: ...
    @hints_at_r_arguments
    def predict(self, data: DataLike, type: str | None = None, *, unseen: str = "error") -> pl.Series | pl.DataFrame:
        """Predict every row of `data`, with null where a predictor is missing.

        `type` is `"response"` or `"link"`; for classifiers also `"class"`, or `"prob"` for a frame with a column
        per class. The response of two classes is the probability of the second, if the model has one. Without `type`,
        a GLM gives its response, and any other classifier gives classes.

        A level unseen in training is an error, or null with `unseen="null"`.
        """
        return self.predict_as(Rows.of(data, empty=True), checked_type(type), checked_unseen(unseen))

    def predict_as(self, data: Rows, type: str | None, unseen: str) -> Any:
        """What `predict` gives, once its arguments are checked."""
        prediction = self.prediction(data, unseen)
        if type in ("class", "prob") and not prediction.classes:
            raise NotOffered(f"type={type!r} needs a classifier, but this model predicts numbers; use type='response'")
        if (type == "prob" and not prediction.has_prob) or (type == "link" and prediction.classes):
            raise NotOffered(f"this model has no type={type!r}; use type='class'")
        if type == "prob":
            return prediction.probabilities()
        return prediction.response() if type == "response" else prediction.series()

    def response(self, data: DataLike) -> pl.Series:
        """The values in `data` that the model predicts, which are usually its formula's left side."""
        truth = self.truth(Rows.of(data, empty=True))
        if isinstance(truth, Factor) or self.classes:
            classes = Classes.of(truth)
            if isinstance(truth, Factor) and self.classes:
                classes = Classes(tuple(dict.fromkeys(self.classes.labels + classes.labels)))
            return classes.series("truth", classes.codes(truth))
        return floats("truth", truth.values)

    def __dir__(self) -> Iterable[str]:
        if "for_users" not in vars(type(self)):
            return super().__dir__()
        return {name for base in type(self).__mro__ for name in vars(base).get("for_users", "").split()}


def checked_type(type: str | None) -> str | None:
    return None if type is None else one_of("type", type, ("response", "link", "class", "prob"))


def checked_unseen(unseen: str) -> str:
    return one_of("unseen", unseen, ("error", "null"))


def warn_of_inestimable() -> None:
    warn(
        "some predictions are null, because the fit has aliased columns and cannot estimate those rows, "
        "as with a combination of levels that training lacks; drop or merge terms"
    )


class FormulaModel(Model):
    """A model whose predictors come from a design. `aliasing` is set if it could not estimate some columns."""

    blueprint: Blueprint
    nobs: Count
    aliasing: Aliasing | None = None
    _not_stored: ClassVar[Names] = ("formula",)

    def __init__(self, blueprint: Blueprint, nobs: int) -> None:
        self.blueprint, self.formula, self.nobs = blueprint, blueprint.formula, nobs

    def truth(self, data: Rows) -> Variable:
        assert self.blueprint.terms.response
        evaluator = self.blueprint.evaluator(data)
        return evaluator.variable(self.blueprint.terms.response)

    def evaluate(self, data: Rows, unseen: str) -> tuple[PredictorValues, Array | None]:
        """The predictors of new rows, and the rows that can be predicted, or None for all."""
        predictors = predictors_on(self.blueprint, data, unseen)
        return predictors, rows_unless_all(predictors.present)

    def design_columns(self, predictors: PredictorValues, rows: Array | None) -> Any:
        """The model's columns, aliased ones included: (columns, rows)."""
        return predictors.matrix(rows)

    def column_names(self) -> list[str]:
        """The names of the `design_columns`."""
        return self.blueprint.names

    def from_design(self, data: Rows, unseen: str, compute: Callable[[Any, Array], Array]) -> tuple[Array, Array]:
        """`compute(columns, offset)` for new rows, which are its last axis, and a flag for each row that has an answer.

        A row is NaN if it lacks a predictor, or if it needs an aliased column.
        """
        predictors, rows = self.evaluate(data, unseen)
        columns = self.design_columns(predictors, rows)
        return self.from_columns(predictors, rows, columns, compute)

    def from_columns(
        self, predictors: PredictorValues, rows: Array | None, columns: Any, compute: Callable[[Any, Array], Array]
    ) -> tuple[Array, Array]:
        """`from_design`, for a caller that keeps the `columns` of the `rows` that can be predicted."""
        offset = np.zeros(columns.shape[1]) if predictors.offset is None else at_rows(predictors.offset, rows)
        values = compute(columns, offset)
        has_answer = predictors.present.copy()
        if self.aliasing and not (estimable := self.aliasing.estimable(columns)).all():
            warn_of_inestimable()
            values[..., ~estimable] = np.nan
            has_answer[predictors.present] = estimable
        return spread(values, rows, len(has_answer)), has_answer

    @property
    def entangled(self) -> tuple[frozenset[str], frozenset[str]] | None:
        if not self.aliasing:
            return None
        names = self.column_names()
        takers = self.aliasing.kept[self.aliasing.takers]
        return frozenset(names[at] for at in self.aliasing.aliased), frozenset(names[at] for at in takers)

    def _after_load(self) -> None:
        if not self.blueprint.terms.response:
            raise ValueError("its model has no response")
        self.formula = self.blueprint.formula

    def _is_kept_or_aliased(self, kept: Array, width: int) -> bool:
        """Whether each of `width` columns is either among the `kept` ones, or among those of the `aliasing`."""
        if self.aliasing and not np.array_equal(self.aliasing.kept, kept):
            return False
        columns = np.sort(np.append(kept, self.aliasing.aliased)) if self.aliasing else kept
        return len(columns) == width and np.array_equal(columns, np.arange(width))


def spread(values: Array, rows: Array | None, n: int) -> Array:
    """Values for some of `n` rows, with NaN for the rest."""
    if rows is None:
        return values
    whole = np.full((*values.shape[:-1], n), np.nan)
    whole[..., rows] = values
    return whole


class Forwarding(ABC):
    """Offers, as its own, the attributes of another model."""

    __slots__ = ()

    @abstractmethod
    def passed_on(self, name: str) -> Any:
        """The other model's attribute of this name. It raises `AttributeError` if there is none to pass on."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # polars, pickle and IPython probe for such names
            raise AttributeError(name)
        return self.passed_on(name)
