"""Least squares for several formulas on one training part, from one design."""

from collections.abc import Sequence

import numpy as np

from tidycv.core.arrays import at_rows, rows_unless_all
from tidycv.core.rows import Rows
from tidycv.formula.design import predictors_on
from tidycv.formula.syntax.sizes import size_of
from tidycv.linalg.qr import factorize, invert_triangle
from tidycv.models.boundary.calling import unless_refused
from tidycv.models.outputs.prediction import Prediction
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, alike
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.formula_groups import Gaps, Group, formula_groups, learn_union, variables_of
from tidycv.models.regression.solving.problem import read_response

_MOST_SHARED_CELLS = 2_000_000


def predict_together(settings: Sequence[Setting], train: Rows, new: Rows, tolerance: float) -> dict[Setting, Scored]:
    """The predictions of the settings that can share a design. Small fits cost more to set up than to solve.

    `tolerance` is that of a single fit, for an aliased column.
    """
    shared: dict[Setting, Scored] = {}
    for others in alike(settings, but=["formula"]) if len(settings) > 1 else ():
        for group in formula_groups(others, train):
            if len(group) > 1 and len(train) * sum(map(size_of, group.values())) <= _MOST_SHARED_CELLS:
                shared |= unless_refused(_from_one_design, group, train, new, tolerance) or {}
    return shared


def _from_one_design(group: Group, train: Rows, new: Rows, tolerance: float) -> dict[Setting, Scored]:
    """The predictions of the formulas that have full rank, and that lose the same rows as their union."""
    model_frame, union, parts = learn_union(group, variables_of(group), train)
    response = read_response(model_frame, GAUSSIAN)
    rows = rows_unless_all(response.usable)
    known = model_frame.predictors
    if known.unseen:  # the gaps of one formula have cost the union a level, of which it would warn
        return {}
    unknown = predictors_on(union.blueprint, new, "warn")
    if unknown.infinite_anywhere:
        return {}
    for gaps in (Gaps(known), Gaps(unknown)):
        parts = {setting: part for setting, part in parts.items() if gaps.of(part[1]) == gaps.of_union}
    codings = union.codings(parts.values())
    if not codings or Absorbed.find(codings, known, GAUSSIAN, response.y, rows):
        return {}

    augmented = known.matrix(rows, codings, spare=1)
    augmented[-1] = at_rows(response.y if known.offset is None else response.y - known.offset, rows)
    weights = None if response.weights is None else at_rows(response.weights, rows)
    columns = unknown.matrix(codings=codings)
    shift = np.where(unknown.present, 0 if unknown.offset is None else unknown.offset, np.nan)
    assert union.blueprint.terms.response
    truth = union.blueprint.evaluator(new).variable(union.blueprint.terms.response)
    found = {}
    for setting, own in zip(parts, union.positions(parts.values(), codings), strict=True):
        qr = factorize(augmented[np.append(own, -1)], weights, tolerance)
        if not qr.aliasing:
            beta = invert_triangle(qr.r) @ qr.effects
            found[setting] = Scored(truth, Prediction(beta @ columns[own] + shift))
    return found
