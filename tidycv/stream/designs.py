"""A formula's columns on each batch, and the pass that reduces each fold's rows to a triangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows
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
from tidycv.stream.sums import Largest, Triangle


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
    of each design column, and `extremes` the largest response, weight, offset and negated offset. Those serve to start
    and stop a GLM. `n_complete` counts the rows of weight 0 too.
    """

    triangle: Triangle
    reach: Largest
    extremes: Largest
    nobs: int
    n_complete: int
    total_y: float
    log_weights: float

    @property
    def weight(self) -> float:
        return float(self.triangle.r[0, 0] ** 2)

    @property
    def mean_y(self) -> float:
        return self.total_y / self.weight


def _sums_of(problem: Problem, rows: Array) -> dict[str, Any]:
    """The fields of `Training` for some of a problem's rows."""
    columns = np.ones((len(problem.augmented) + 1, len(rows)))
    problem.augmented.take(rows, axis=1, out=columns[1:], mode="clip")
    y = problem.y[rows]
    weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
    offset = np.zeros(1) if problem.offset is None else problem.offset[rows]
    # An intercept would repeat the ones, and so rule out the quick way to a triangle.
    skipped = int(problem.blueprint.terms.intercept)
    r = triangle_of(columns[skipped:], None if problem.weights is None else weights)
    return {
        "triangle": Triangle(np.hstack((r[:, :skipped], r))),
        "reach": Largest(np.maximum(columns[1:-1].max(axis=1), -columns[1:-1].min(axis=1))),
        "extremes": Largest(np.array([y.max(), weights.max(), offset.max(), -offset.min()])),
        "nobs": len(rows),
        "total_y": weights @ y,
        "log_weights": 0 if problem.weights is None else np.log(weights).sum(),
    }


def _by_fold(design: Design, chunk: Chunk) -> dict[str, dict[str, Any]]:
    problem, complete = design.read(chunk.rows)
    folds = at_rows(chunk.folds.codes, problem.rows if problem else None)
    found = {}
    for code, count in enumerate(np.bincount(chunk.folds.codes[complete]).tolist()):
        sums = found[chunk.folds.levels[code]] = {"n_complete": count}
        if problem and len(rows := np.flatnonzero(folds == code)):
            sums.update(_sums_of(problem, rows))
    return found


def trainings(source: Source, wanted: Sequence[tuple[Design, str | None]]) -> list[Training]:
    """For each design and held-out fold, the training rows. Each row is multiplied once for a design."""
    return [Training(**sums) for sums in source.training_totals(_by_fold, wanted)]
