"""A formula's design matrix, for those who write a model of their own."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, listing, one_of
from tidycv.core.conforms import Matrix, Vector
from tidycv.core.frames import DataLike
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import UnseenLevelWarning, announce, gather_notices, warn
from tidycv.core.stored import stored
from tidycv.core.variables import Variable, take
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.formula.syntax.specials import Special
from tidycv.formula.values import factor_of


class NewRows(NamedTuple):
    """The design `x` (rows, columns) and the `offset` of new rows. A row that cannot be built is NaN."""

    x: Array
    offset: Array


@stored("design")
@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The complete training rows as NumPy arrays, and the means to build the same columns for new rows.

    `x` has the shape (rows, columns), with R's column `names`. `weights` are ones and `offset` zeros unless given.
    For a response of classes, `y` holds positions in `classes`; otherwise `classes` is None.
    `special_values` has a frame of the variables of each of the `specials`, under its text, for the same rows.

    >>> tc.design("y ~ g", {"g": ["a", "b", None], "y": [1, 2, 3]})
    <Design of y ~ g: 2 rows, 2 columns>
    """

    blueprint: Blueprint
    x: Matrix
    y: Array
    weights: Vector
    offset: Vector
    classes: tuple[str, ...] | None
    special_values: dict[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """R's names for the columns of `x`."""
        return list(self.blueprint.names)

    @property
    def columns_by_term(self) -> dict[str, list[int]]:
        """The positions in `x` of each term's columns, under R's label for the term."""
        terms = self.blueprint.terms
        labels = ["(Intercept)"] * terms.intercept + terms.labels
        starts = offsets_of(self.blueprint.widths(self.blueprint.codings))
        return {label: list(range(starts[at], starts[at + 1])) for at, label in enumerate(labels)}

    @property
    def specials(self) -> tuple[Special, ...]:
        """The special terms, each with its `kind` and its `text`. They have no columns in `x`."""
        return self.blueprint.terms.specials

    def options(self, special: Special) -> dict[str, Any]:
        """The values of the named arguments of the smooth `special`, other than `by`, such as `{"k": 5.0}`."""
        return dict(self.blueprint.learned.state[special.text])

    def transform_specials(self, data: DataLike) -> dict[str, pl.DataFrame]:
        """`special_values` for every row of `data`. A group that training lacked keeps its label."""
        rows = Rows.of(data, empty=True)
        with gather_notices():  # `transform` gives these warnings
            return _special_values(self.blueprint, rows, np.arange(len(rows)))

    def transform(self, data: DataLike, *, unseen: str = "warn") -> NewRows:
        """The design of every row of `data`, from what was learned in training. It needs no response.

        A level that training lacked gives NaN and a warning. `unseen` may also be `"error"`, or `"null"` for silence.
        """
        with gather_notices() as notices:
            predictors = predictors_on(self.blueprint, Rows.of(data, empty=True), one_of("unseen", unseen, _UNSEEN))
        announce(notices)
        x = predictors.matrix().T
        x[~predictors.present] = np.nan
        return NewRows(x, np.zeros(len(x)) if predictors.offset is None else predictors.offset)

    def without_rows(self) -> Self:
        """A design that can still `transform`, for a model that should not carry its training data."""
        emptied = {name: getattr(self, name)[:0].copy() for name in ("x", "y", "weights", "offset")}
        return replace(self, special_values={}, **emptied)

    def __repr__(self) -> str:
        return f"<Design of {self.blueprint.formula}: {len(self.x):,} rows, {self.x.shape[1]:,} columns>"

    def _is_sound(self) -> bool:
        return self.x.shape == (len(self.y), sum(self.blueprint.widths(self.blueprint.codings)))


_UNSEEN = ("warn", "error", "null")


def design(
    formula: str,
    data: DataLike,
    *,
    weights: str | None = None,
    context: Context | None = None,
    specials: Collection[str] = (),
) -> Design:
    """Learn a formula's design from training rows, as R's `model.frame` and `model.matrix`. See `Design`.

    `specials` lists the kinds of special term that the model takes: `"random"` for `(1 | g)`, and `"smooth"` for
    `s(x)` and `te(x, z)`. Any other is refused.

    >>> learned = tc.design("y ~ I(x^2) + g", {"x": [1, 2, 3], "g": list("aab"), "y": [2, 4, 7]})
    >>> learned.names, learned.transform({"x": [5], "g": ["b"]}).x.tolist()
    (['(Intercept)', 'I(x^2)', 'gb'], [[1.0, 25.0, 1.0]])
    """
    model_frame = learn(formula, Rows.of(data), context, weights, specials=specials)
    predictors, response, rows = model_frame.predictors, model_frame.response, np.flatnonzero(model_frame.complete)
    assert response
    classes = response.used(rows) if isinstance(response, Factor) else None
    y = response.recode(classes or ()).codes[rows] if isinstance(response, Factor) else response.values.T[rows]
    prior = np.ones(len(rows)) if model_frame.weights is None else model_frame.weights[rows]
    offset = np.zeros(len(rows)) if predictors.offset is None else predictors.offset[rows]
    with gather_notices():  # `learn` gave these warnings
        values = _special_values(predictors.blueprint, predictors.data, rows)
    return Design(predictors.blueprint, predictors.matrix(model_frame.rows).T, y, prior, offset, classes, values)


def _special_values(blueprint: Blueprint, data: Rows, rows: Array) -> dict[str, pl.DataFrame]:
    """For each special term, its variables on some `rows`. Groups are levels, even where they are numbered."""
    evaluator = blueprint.evaluator(data)
    frames = {}
    for special in blueprint.terms.specials:
        values = {node: take(evaluator.variable(node), rows) for node in special.variables}
        values |= {node: factor_of(values[node]) for node in special.groups}
        frames[special.text] = pl.DataFrame({node.text: _series(value) for node, value in values.items()})
    return frames


def _series(value: Variable) -> pl.Series:
    """A factor as an Enum, numbers as floats, and a matrix as an Array."""
    if isinstance(value, Factor):
        return pl.Series([*value.levels, None], dtype=pl.Enum(value.levels)).gather(value.codes)
    return pl.Series(value.values.T.copy(), nan_to_null=True)


def predictors_on(blueprint: Blueprint, data: Rows, unseen: str) -> PredictorValues:
    """The predictors of new rows. `unseen` says what a new level does: "error", "warn" or "null"."""
    predictors = blueprint.evaluate(data)
    for name, lost in predictors.unseen:
        if unseen == "error":
            raise InputError(
                f"{name} has the level {listing(lost.used())}, unseen in training; pool rare and new levels with "
                "recipe(...).step_other(), or predict with unseen='null'"
            )
        for level in lost.used() if unseen == "warn" else ():
            warn_unseen(name, level)
    predictors.require_finite(predictors.present)
    return predictors


def warn_unseen(name: str, level: str) -> None:
    warn(f"{name} = {level}", UnseenLevelWarning)
