"""Learn a design from training rows."""

import copy
from collections.abc import Collection, Iterator, KeysView, Mapping, ValuesView
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import InputError, KindError, brief, listing
from tidycv.core.frames import detached
from tidycv.core.levels import LOGICAL, Factor
from tidycv.core.misread import check_levels, check_text, holds_row_labels, row_labels_error
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.variables import Numbers, Variable, missing
from tidycv.formula.blueprint import Blueprint, PredictorValues, RawPredictors, Shape
from tidycv.formula.evaluate import Context, Evaluator
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.functions.factors import contrast_of
from tidycv.formula.hints import backticks_hint, require_taken
from tidycv.formula.syntax.parser import Node, name_node, parse_response
from tidycv.formula.syntax.sizes import check_size, size_of
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.writing import names_in
from tidycv.formula.values import is_logical


@dataclass(eq=False)
class ModelFrame:
    """The training rows under a design. A fit uses the `complete` ones."""

    predictors: PredictorValues
    response: Variable | None
    weights: Array | None
    complete: Array

    @cached_property
    def rows(self) -> Array | None:
        """The complete rows, or None for all."""
        return rows_unless_all(self.complete)


def checked_context(context: Context | None) -> Context:
    """A private copy of a fitter's `context=`, so that editing it later changes no fit. Functions are not copied."""
    if context is not None and not isinstance(context, Mapping):
        raise KindError(f"context must be a dict of names, not {brief(context)}")
    return {name: _copied(value) for name, value in (context or {}).items()}


def _copied(value: Any) -> Any:
    if isinstance(value, pl.Series):
        return detached(value.to_frame()).to_series()
    if isinstance(value, Iterator | KeysView | ValuesView):  # these cannot be copied as they are
        return list(value)
    return copy.deepcopy(value) if isinstance(value, Collection) and not callable(value) else value


def learn(
    formula: str,
    data: Rows,
    context: Context | None = None,
    weights: str | None = None,
    *,
    response: bool = True,
    keep_gaps: bool = False,
    specials: Collection[str] = (),
    within: Array | None = None,
) -> ModelFrame:
    """Learn a blueprint from training rows.

    With `response=False`, the left side is optional. With `keep_gaps`, a row counts as complete even if some of its
    predictors are missing, for a model that can take gaps. `specials` lists the kinds of special term that the
    model takes. `within` flags the only rows that may count as complete, and so give a factor its levels.
    """
    with backticks_hint(formula, data.frame.columns):
        terms = terms_of(formula, data.frame.columns, context)
        require_taken(terms.specials, specials)
        if response and terms.response is None:
            parse_response(formula)  # raises the error for a missing response
        check_size(size_of(terms), len(data), f"the formula {brief(formula)}")
        for note in terms.notes:
            warn(note)
        blueprint = Blueprint(formula, terms, checked_context(context), LearnedState())
        evaluator = Evaluator(data, blueprint.context, blueprint.learned, training=True)
        left = evaluator.variable(terms.response) if terms.response else None
        right = RawPredictors(evaluator, terms)
        for special in terms.specials:
            blueprint.learned.state[special.text] = {
                name: evaluator.constant(node, name) for name, node in special.options.items()
            }
    check_dot(formula, data)
    predictors_missing = right.gaps.copy()
    if keep_gaps:
        right.gaps = np.zeros(len(data), dtype=bool) if right.offset is None else np.isnan(right.offset)
    if terms.response and left:
        right.note_gaps(terms.response, left)
    weight = data.weights(weights)
    complete = ~right.gaps if weight is None else ~(right.gaps | np.isnan(weight))
    if within is not None:
        complete &= within
    for node in () if keep_gaps else terms.removed:
        if (lost := complete & missing_in(evaluator, node)).any():
            warn(f"as in R, rows are dropped where {node.text} is missing, though it is no term; drop the column first")
            complete &= ~lost
    if not complete.any():
        raise _no_complete_row(evaluator, terms, weights)
    rows = None if complete.all() else complete
    if terms.response and isinstance(left, Factor):
        _check_text(data, terms.response, left.used(rows), int(complete.sum()))
    blueprint.shapes = [
        shape_of(data, node, value, rows, blueprint.learned)
        for node, value in zip(terms.variables, right.values, strict=True)
    ]
    right.gaps = predictors_missing
    predictors = blueprint.settle(evaluator, right)
    predictors.require_finite(complete)
    return ModelFrame(predictors, left, weight, complete)


def check_dot(formula: str, data: Rows) -> None:
    """Refuse a formula whose dot would make a predictor of the row numbers that a CSV file was saved with."""
    frame = data.frame
    labels = data.whole.remember(
        "row labels", lambda: [name for name in frame.columns if holds_row_labels(frame, name)]
    )
    for name in labels:
        if name not in names_in(formula) and name_node(name) in terms_of(formula, frame.columns).variables:
            raise row_labels_error(name)


def _no_complete_row(evaluator: Evaluator, terms: Terms, weights: str | None) -> InputError:
    nodes = [*terms.predictors, *terms.offsets, *terms.removed, terms.response, name_node(weights) if weights else None]
    gaps = {node.value if node.kind == "name" else node.text: missing_in(evaluator, node) for node in nodes if node}
    if empty := [name for name, flags in gaps.items() if flags.all()]:
        return InputError(
            f"no row is complete: every value is missing in {listing(empty)}; leave such terms out of the formula, "
            "or remove empty columns with data.drop()"
        )
    most_first = sorted((name for name, flags in gaps.items() if flags.any()), key=lambda name: -gaps[name].sum())
    return InputError(
        f"no row is complete: values are missing in {listing(most_first)}; drop those terms, or fill them with a "
        "recipe's step_impute_median and step_impute_mode"
    )


def missing_in(evaluator: Evaluator, node: Node) -> Array:
    if node.kind == "name" and node.value in evaluator.data.names:
        return evaluator.data.missing(node.value)
    return missing(evaluator.variable(node))


def _check_text(data: Rows, node: Node, levels: tuple[str, ...], rows: int) -> None:
    column = data.whole[node.value] if node.kind == "name" else None
    if isinstance(column, Factor) and column.kind in ("text", "category"):
        data.whole.remember(("well read", node.value), lambda: check_text(node.text, column.levels))
        check_levels(node.text, levels, rows)


def shape_of(data: Rows, node: Node, value: Variable, rows: Array | None, learned: LearnedState) -> Shape:
    """What a variable is on the training `rows`."""
    if isinstance(value, Numbers):
        return Shape("logical", LOGICAL) if is_logical(value) else Shape(value.kind, None, value.suffixes)
    levels = value.used(rows)
    _check_text(data, node, levels, len(value.codes) if rows is None else int(rows.sum()))
    if not levels:
        raise InputError(f"{node.text} is missing in every training row; drop the term")
    if len(levels) < 2:
        raise InputError(
            f"{node.text} has only one level, {levels[0]!r}, in the training rows; drop the term, or let a recipe's "
            "step_zv drop it"
        )
    contrast, base = contrast_of(node, value, levels, learned)
    if contrast == "poly" and len(levels) > 95:
        raise InputError(f"{node.text} has {len(levels)} levels, too many for polynomial contrasts; use factor()")
    declared, is_plain = value.levels if value.declared else (), (contrast, base) == ("treatment", 0)
    return Shape(value.kind, levels, declared=declared, contrast=None if is_plain else contrast, base=base)
