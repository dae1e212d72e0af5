"""Least squares for several formulas on one training part, from one design."""

from collections.abc import Sequence

import numpy as np

from tidycv.core.arrays import Array, at_rows, rows_unless_all
from tidycv.core.rows import Rows
from tidycv.formula.design import predictors_on
from tidycv.formula.span import Union
from tidycv.formula.syntax.sizes import size_of
from tidycv.linalg.qr import factorize, invert_triangle
from tidycv.models.calling import unless_refused
from tidycv.models.prediction import Prediction
from tidycv.models.protocol import Setting, alike
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.formula_groups import Group, formula_groups, learn_union, variables_of
from tidycv.models.regression.solving.problem import read_response
from tidycv.models.scored import Scored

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
    model_frame = learn_union(group, variables_of(group), train)
    response, known = read_response(model_frame, GAUSSIAN), model_frame.predictors
    union, rows = Union(known.blueprint), rows_unless_all(response.usable)
    parts = {setting: part for setting, own in group.items() if (part := union.part(setting.formula, own))}
    # The gaps of one formula could cost the union a level of another, or hide an infinite value from it.
    if known.unseen or known.infinite_anywhere:
        return {}
    if (unknown := predictors_on(union.blueprint, new, "warn")).infinite_anywhere:
        return {}
    for gaps in filter(None, (known.gaps(), unknown.gaps())):
        parts = {setting: part for setting, part in parts.items() if _has_every_gap(part[1], gaps)}
    codings = union.codings(parts.values())
    if not codings or Absorbed.find(codings, known, GAUSSIAN, response.y, rows):
        return {}
    augmented, columns = known.matrix(rows, codings, spare=1), unknown.matrix(codings=codings)
    augmented[-1] = at_rows(response.y if known.offset is None else response.y - known.offset, rows)
    weights = None if response.weights is None else at_rows(response.weights, rows)
    shift = np.where(unknown.present, 0 if unknown.offset is None else unknown.offset, np.nan)
    assert union.blueprint.terms.response
    truth, found = union.blueprint.evaluator(new).variable(union.blueprint.terms.response), {}
    for setting, own in zip(parts, union.positions(parts.values(), codings), strict=True):
        if not (qr := factorize(augmented[np.append(own, -1)], weights, tolerance)).aliasing:
            found[setting] = Scored(truth, Prediction(invert_triangle(qr.r) @ qr.effects @ columns[own] + shift))
    return found


def _has_every_gap(places: list[int], gaps: dict[int, Array]) -> bool:
    own = [gaps[at] for at in places if at in gaps]
    return bool(own) and np.array_equal(np.any(own, axis=0), np.any(list(gaps.values()), axis=0))
