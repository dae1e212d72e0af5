"""The arrays of one regression: design, response, weights and offset."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.frames import detached
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.model_frame import ModelFrame
from tidycv.models.outputs.prediction import Classes, is_binary
from tidycv.models.regression.families import Family


@dataclass(frozen=True, eq=False)
class Response:
    """A response as numbers on all rows. A fit uses the `usable` ones: complete, and of positive weight."""

    y: Array
    weights: Array | None
    usable: Array
    classes: Classes | None = None
    trials: Array | None = None


def proportions(counts: Array) -> Array:
    """Of `cbind(successes, failures)`, the share of successes."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return counts[0] / counts.sum(axis=0)


def read_response(model_frame: ModelFrame, family: Family) -> Response:
    """The response of a regression, checked against the range of its family."""
    value: Variable | None = model_frame.response
    node = model_frame.predictors.blueprint.terms.response
    data = model_frame.predictors.data
    weights = model_frame.weights
    assert value and node
    binomial = family.base == "binomial"
    classes = trials = None
    if isinstance(value, Factor):
        classes = Classes.of(value, model_frame.rows)
        if not binomial:
            raise SpecError(
                f"the response {node.text} has classes, such as {listing(classes.labels, 3)}, not numbers; "
                "use glm(family='binomial') or knn"
            )
        if len(classes.labels) != 2:
            raise InputError(
                f"a binomial response needs two classes, but {node.text} has {listing(classes.labels)} in the training "
                f"rows; use strata= if one is rare, or I({node.text} == 'class') or knn if there are more"
            )
        y = classes.codes(value).astype(float)
    elif value.values.ndim == 2:
        if not binomial or len(value.values) != 2:
            raise SpecError(f"the response {node.text} has several columns; only a binomial glm takes cbind(yes, no)")
        if (negative := (value.values < 0).any(axis=0) & model_frame.complete).any():
            raise data.row_error(negative, f"{node.text} has a negative count", "give successes and failures")
        y = proportions(value.values)
        trials = value.values.sum(axis=0)
        weights = trials if weights is None else weights * trials
    else:
        y = value.values
        classes = Classes.of(value) if binomial and is_binary(y) else None
    usable = model_frame.complete if weights is None else model_frame.complete & (weights > 0)
    if not usable.any():
        raise InputError("every complete row has a weight of 0; give some rows a positive weight")
    _check_range(y, usable, family, data, node.text)
    if family.name in ("poisson", "binomial") and not classes:
        assert not isinstance(value, Factor)
        is_proportion = binomial and trials is None and weights is not None
        counts = y * weights if is_proportion else value.values
        if (np.abs(counts - np.round(counts))[..., usable] > 1e-3).any():
            warn(f"{node.text} does not hold whole counts; give weights= or an offset, or use quasi{family.name}")
    return Response(y, weights, usable, classes, trials)


def _check_range(y: Array, usable: Array, family: Family, data: Rows, name: str) -> None:
    low, high = family.distribution.bounds
    if low == -np.inf:
        return
    too_low = y <= low if family.positive else y < low
    outside = usable & (too_low | (y > high))
    if not outside.any():
        return
    if family.base == "binomial":
        rule = "between 0 and 1"
        fix = f"write factor({name}) for classes"
    else:
        rule = "that is positive" if family.positive else "that is not negative"
        fix = "drop such rows, or choose another family"
    raise data.row_error(outside, f"family {family.name} needs a response {rule}, but {name} is {y[outside][0]:g}", fix)


@dataclass(eq=False)
class Problem:
    """The arrays of one regression, on the usable `rows` of `data` (None for all).

    `positions` picks some columns of the blueprint's design, if not all are wanted. The design matrix is built on
    first use and can be released, since with many levels it is far larger than the data.
    """

    blueprint: Blueprint
    data: Rows
    rows: Array | None
    y: Array
    weights: Array | None
    offset: Array | None
    trials: Array | None
    positions: Array | None = None
    weights_name: str | None = None

    @cached_property
    def predictors(self) -> PredictorValues:
        with gather_notices():  # they were given when the model was fitted
            rows, read = self.data.rows, _columns_read(self.blueprint, self.data.frame)
            if not read.width:
                return self.blueprint.evaluate(self.data)
            return self.blueprint.evaluate(Rows(read if rows is None else read[rows]))

    @cached_property
    def augmented(self) -> Array:
        """The design matrix, then the response less its offset: (columns + 1, rows)."""
        matrix = self.predictors.matrix(self.rows, spare=1)
        np.subtract(self.y, self.shift, out=matrix[-1])
        return matrix if self.positions is None else matrix[np.append(self.positions, -1)]

    def release(self) -> None:
        for name in ("predictors", "augmented"):
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns that the formula reads."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"data": Rows(_columns_read(self.blueprint, self.data.to_polars(), self.weights_name))}

    @property
    def columns(self) -> Array:
        return self.augmented[:-1]

    @property
    def shift(self) -> Array | float:
        return 0.0 if self.offset is None else self.offset

    @property
    def prior(self) -> Array:
        """The weights, as an array even where all are 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def linear_predictors(self, beta: Array, columns: Array) -> Array:
        return beta @ columns if self.offset is None else beta @ columns + self.offset

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def reads_the_same_as(self, other: "Problem") -> bool:
        """Whether each of this formula's variables would plainly have the same values in the other problem."""
        pairs: Any = (self.data.rows, other.data.rows), (self.rows, other.rows)
        if self.blueprint.context or other.blueprint.context or not all(np.array_equal(*pair) for pair in pairs):
            return False
        own, theirs = (_columns_read(self.blueprint, problem.data.frame) for problem in (self, other))
        return own.schema == theirs.schema and own.equals(theirs)

    def with_columns(self, which: Array) -> "Problem":
        """The same rows, with only some of these columns."""
        smaller = replace(self, positions=which if self.positions is None else self.positions[which])
        smaller.augmented = self.augmented[np.append(which, -1)]
        return smaller


def _names_read(blueprint: Blueprint, data: Rows, weights: str | None) -> set[str]:
    """The columns that a formula reads, on either side, and any `weights`."""
    terms = blueprint.terms
    nodes = (node for node in (terms.response, *terms.predictors, *terms.offsets) if node)
    return {data.names[name] for name in {weights}.union(*(node.names() for node in nodes)) if name in data.names}


def _columns_read(blueprint: Blueprint, frame: pl.DataFrame, weights: str | None = None) -> pl.DataFrame:
    read = _names_read(blueprint, Rows(frame), weights)
    return pl.DataFrame({name: frame.get_column(name) for name in frame.columns if name in read})


def problem_of(
    model_frame: ModelFrame, response: Response, positions: Array | None = None, weights_name: str | None = None
) -> Problem:
    """The problem, in arrays of its own, so that later edits to the user's arrays do not reach it."""
    predictors, rows = model_frame.predictors, rows_unless_all(response.usable)

    def own(values: Array | None) -> Array | None:
        if values is None:
            return None
        return values.copy() if rows is None else values[rows]

    y, weights, offset, trials = map(own, (response.y, response.weights, predictors.offset, response.trials))
    assert y is not None
    data = predictors.data.bare()
    if data.rows is None:  # a resample has its own copy already
        data = Rows(detached(data.frame, _names_read(predictors.blueprint, predictors.data, weights_name)))
    problem = Problem(predictors.blueprint, data, rows, y, weights, offset, trials, positions, weights_name)
    problem.predictors = predictors
    return problem
