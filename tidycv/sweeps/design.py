"""One design on all rows, which every fold shares, and the rules for when a fold cannot."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.running.threads import thread_map
from tidycv.core.variables import take
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.syntax.terms import Coding
from tidycv.models.outputs.prediction import Prediction
from tidycv.models.protocol import Estimates, PredictionBlock, Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.linear import as_truth
from tidycv.models.regression.solving.problem import Response
from tidycv.resample.folds import Folds
from tidycv.sweeps.products import FoldLevelSums


class SharedDesign:
    """A formula's variables on all rows.

    A row is doubtful if it has an infinite value, or a level that no complete row has. Predicting it gives a warning
    or an error, which is for a real fit to raise. `is_open` flags the folds that predict no such row.
    """

    def __init__(self, model_frame: ModelFrame, folds: Folds) -> None:
        self.model_frame = model_frame
        self.folds = folds
        self.predictors = model_frame.predictors
        self.blueprint = self.predictors.blueprint
        is_doubtful = self.predictors.doubtful_rows()
        self.is_predictable = self.predictors.present & ~is_doubtful
        self.is_open = np.ones(len(folds), dtype=bool)
        if is_doubtful.any():
            self.is_open = ~folds.any_target(is_doubtful[folds.rows])

    def folds_with_these_columns(self) -> Array:
        """Flag the open folds whose own fits would have these very columns, and not merely their span.

        Such a fold must train on every level. A formula that learns from rows, as by placing knots, is refused.
        """
        if self.blueprint.learned.varying:
            raise InputError("this formula needs a design for each fold")
        found = self.is_open.copy()
        for at in self.blueprint.factors:
            shape = self.blueprint.shapes[at]
            if shape.kind == "logical":  # a Boolean has both its levels in every fit
                continue
            codes = np.maximum(self.predictors.arrays[at], 0)
            counts = FoldLevelSums(self.folds, codes, shape.width(True), self.model_frame.complete[None])
            for which in self.folds.chunks(counts.levels):
                found[which] &= counts.of(which).all(axis=(1, 2))
        return found

    def blanked(self, columns: Array) -> Array:
        """Put zeros in the rows that cannot be predicted, so that no sum is NaN. It works in place."""
        columns[:, np.flatnonzero(~self.is_predictable)] = 0
        return columns


class RegressionDesign(SharedDesign):
    """A shared design with the response of a regression. Rows that no fit uses have weight 0, and finite values.

    `weights` is None if all are 1.
    """

    def __init__(self, model_frame: ModelFrame, folds: Folds, response: Response, family: Family) -> None:
        super().__init__(model_frame, folds)
        self.response = response
        self.family = family
        self.y, self.weights = response.y, response.weights
        usable = response.usable
        if not usable.all():
            self.y = np.where(usable, self.y, self.y[usable.argmax()])
            self.weights = np.where(usable, 1.0 if self.weights is None else self.weights, 0)
        offset = self.predictors.offset
        self.offset = None if offset is None else np.where(np.isfinite(offset), offset, 0)

    @cached_property
    def row_weights(self) -> Array:
        """`weights`, as an array even where all are 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def augmented(self, codings: list[Coding] | None = None) -> Array:
        """A new matrix of the columns of all or some terms, then the response less its offset: (p + 1, n)."""
        matrix = self.predictors.matrix(codings=codings, spare=1)
        matrix[-1] = self.y if self.offset is None else self.y - self.offset
        matrix[-1, np.flatnonzero(~self.response.usable)] = 0
        return self.blanked(matrix)

    def weighted(self, columns: Array) -> Array:
        """The columns times the roots of the weights."""
        return columns if self.weights is None else columns * np.sqrt(self.weights)

    def blocks(
        self,
        settings: Sequence[Setting],
        which: Array,
        eta: Array,
        done: Array,
        estimates: Sequence[Callable[[], Estimates] | None] = (),
    ) -> Iterator[PredictionBlock]:
        """The predictions of a run of folds, from their linear predictors without the offset, which are overwritten.

        eta: (settings, targets). done: (folds, settings). `estimates` is empty, or has an entry for each setting.
        """
        assert self.model_frame.response
        rows = self.folds.rows[self.folds.slots(which)]
        truth = take(as_truth(self.model_frame.response), rows)
        if self.offset is not None:
            eta += self.offset[rows]
        if not self.is_predictable.all():
            eta[:, ~self.is_predictable[rows]] = np.nan
        means: Iterable[Array] = eta
        if self.family.link_name != "identity":
            means = thread_map(self.family.mean, eta, eta.size if len(rows) > 10_000 else 0)
        done = done & self.is_open[which, None]
        for at, mean in enumerate(means):
            if self.family.link_name == "1/mu^2":  # an undefined mean is a failure, which a real fit reports
                done[:, at] &= ~self.folds.any_target(np.isnan(mean) & ~np.isnan(eta[at]), which)
            prediction = Prediction.of_second(mean, self.response.classes)
            own_estimates = estimates[at] if estimates else None
            yield PredictionBlock(settings[at], truth, prediction, done[:, at], int(which[0]), own_estimates)
