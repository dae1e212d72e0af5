"""The arrays of one regression: design, response, weights and offset."""

from dataclasses import dataclass, replace

import numpy as np

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.levels import Factor
from tidycv.core.notices import gather_notices, warn
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.model_frame import ModelFrame
from tidycv.models.prediction import Classes, is_binary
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
    node, data, weights = (
        model_frame.predictors.blueprint.terms.response,
        model_frame.predictors.data,
        model_frame.weights,
    )
    assert value and node
    binomial, classes, trials = family.base == "binomial", None, None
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
        y, trials = proportions(value.values), value.values.sum(axis=0)
        weights = trials if weights is None else weights * trials
    else:
        y = value.values
        classes = Classes.of(value) if binomial and is_binary(y) else None
    usable = model_frame.complete if weights is None else model_frame.complete & (weights > 0)
    if not usable.any():
        raise InputError("every complete row has a weight of 0; give some rows a positive weight")
    low, high = family.distribution.bounds
    if low > -np.inf and (outside := usable & ((y <= low if family.positive else y < low) | (y > high))).any():
        rule = "between 0 and 1" if binomial else "that is positive" if family.positive else "that is not negative"
        fix = f"write factor({node.text}) for classes" if binomial else "drop such rows, or choose another family"
        problem = f"family {family.name} needs a response {rule}, but {node.text} is {y[outside][0]:g}"
        raise data.row_error(outside, problem, fix)
    if family.name in ("poisson", "binomial") and not classes:
        counts = y if weights is None or not binomial else y * weights
        if (np.abs(counts - np.round(counts))[usable] > 1e-3).any():
            warn(f"{node.text} does not hold whole counts; give weights= or an offset, or use quasi{family.name}")
    return Response(y, weights, usable, classes, trials)


@dataclass(eq=False)
class Problem:
    """The usable `rows` of `data` in a regression. The design matrix can be let go, and is then built again."""

    blueprint: Blueprint
    data: Rows
    rows: Array | None
    y: Array
    weights: Array | None
    offset: Array | None
    trials: Array | None
    held: Array | None = None

    @property
    def augmented(self) -> Array:
        """The design matrix, then one column of working space."""
        if self.held is None:
            with gather_notices():
                self.held = self.blueprint.evaluate(self.data.bare()).matrix(self.rows, spare=1)
        return self.held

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

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def with_columns(self, which: Array) -> "Problem":
        """The same rows, with only some columns."""
        return replace(self, held=self.augmented[np.append(which, -1)])


def problem_of(model_frame: ModelFrame, response: Response) -> Problem:
    right, rows = model_frame.predictors, rows_unless_all(response.usable)
    parts = (response.y, response.weights, right.offset, response.trials)
    y, weights, offset, trials = (part if part is None or rows is None else part[rows] for part in parts)
    assert y is not None
    return Problem(right.blueprint, right.data.bare(), rows, y, weights, offset, trials, right.matrix(rows, spare=1))
