"""A formula's columns on each batch, and the pass that reduces each fold's rows to a triangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.variables import Numbers
from tidycv.formula.blueprint import Blueprint, RawPredictors
from tidycv.formula.model_frame import ModelFrame, missing_in
from tidycv.linalg.qr import triangle_of
from tidycv.models.outputs.prediction import Classes
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.problem import Problem, read_response
from tidycv.stream.source import Chunk, Source
from tidycv.stream.sums import Largest, Triangle, added


@dataclass(frozen=True, eq=False)
class Design:
    """How rows become a regression's arrays. Folds that train on the same levels share one."""

    blueprint: Blueprint
    family: Family
    weights: str | None
    classes: Classes | None

    def read(self, rows: Rows) -> tuple[Problem | None, Array]:
        """The problem of the rows that can train, if there are any, and a flag for each complete row."""
        terms, evaluator = self.blueprint.terms, self.blueprint.evaluator(rows)
        assert terms.response
        right = RawPredictors(evaluator, terms)
        left = right.note_gaps(terms.response, evaluator.variable(terms.response))
        predictors = self.blueprint.settle(evaluator, right)
        weights = rows.weights(self.weights)
        complete = predictors.present if weights is None else predictors.present & ~np.isnan(weights)
        for node in terms.removed:
            complete = complete & ~missing_in(evaluator, node)
        predictors.require_finite(complete)
        if isinstance(left, Factor) and self.classes:  # a batch may hold only one of the classes
            left = Numbers(self.classes.codes(left).astype(float))
            complete = complete & (left.values >= 0)
        counts = complete if weights is None else complete & (weights > 0)
        if isinstance(left, Numbers) and left.values.ndim == 2:
            counts = counts & left.values.any(axis=0)
        if not counts.any():
            return None, complete
        response = read_response(ModelFrame(predictors, left, weights, complete), self.family)
        used = None if response.usable.all() else np.flatnonzero(response.usable)
        parts = (response.y, response.weights, predictors.offset, response.trials)
        y, weights, offset, trials = (part if part is None or used is None else part[used] for part in parts)
        assert y is not None
        problem = Problem(self.blueprint, rows, used, y, weights, offset, trials)
        problem.predictors = predictors
        return problem, complete


@dataclass(frozen=True, eq=False)
class Training:
    """All that is kept of some training rows.

    `triangle` is that of a column of ones, the design, and the response less its offset. `reach` has the largest size
    of each design column. The mean and the extremes serve to start and stop a GLM.
    """

    triangle: Triangle
    reach: Array
    nobs: int
    mean_y: float
    most_y: float
    most_weight: float
    most_offset: float
    least_offset: float

    @property
    def weight(self) -> float:
        return float(self.triangle.r[0, 0] ** 2)


def _by_fold(designs: Sequence[Design], chunk: Chunk) -> dict[tuple[int, str], tuple]:
    found = {}
    for number, design in enumerate(designs):
        problem, _ = design.read(chunk.rows)
        if problem is None:
            continue
        folds = chunk.folds.codes if problem.rows is None else chunk.folds.codes[problem.rows]
        prior, augmented = problem.prior, problem.augmented
        reach = Largest(np.maximum(problem.columns.max(axis=1), -problem.columns.min(axis=1)))
        for code in np.flatnonzero(np.bincount(folds)):
            rows = np.flatnonzero(folds == code)
            columns = np.ones((len(augmented) + 1, len(rows)))
            augmented.take(rows, axis=1, out=columns[1:], mode="clip")
            y, weights = problem.y[rows], prior[rows]
            offset = np.zeros(1) if problem.offset is None else problem.offset[rows]
            extremes = Largest(np.array([y.max(), weights.max(), offset.max(), -offset.min()]))
            # An intercept would repeat the ones, and so rule out the quick way to a triangle.
            skipped = int(design.blueprint.terms.intercept)
            r = triangle_of(columns[skipped:], None if problem.weights is None else weights)
            triangle = Triangle(np.hstack((r[:, :skipped], r)))
            found[number, chunk.folds.levels[code]] = (triangle, reach, len(rows), weights @ y, extremes)
    return found


def trainings(source: Source, wanted: Sequence[tuple[Design, str | None]]) -> list[Training]:
    """For each design and held-out fold, the training rows. Each row is multiplied once for a design."""
    designs = list(dict.fromkeys(design for design, _ in wanted))
    sums = source.total(partial(_by_fold, designs))
    found = []
    for design, held_out in wanted:
        number = designs.index(design)
        parts = [part for (own, fold), part in sums.items() if own == number and fold != held_out]
        triangle, reach, nobs, total_y, extremes = reduce(added, parts)
        mean_y = total_y / triangle.r[0, 0] ** 2
        most_y, most_weight, most_offset, negated = extremes.values.tolist()
        found.append(Training(triangle, reach.values, nobs, mean_y, most_y, most_weight, most_offset, -negated))
    return found
