"""Formulas that differ only in their terms, so that one formula with all their variables can serve them all."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.formula.blueprint import PredictorValues
from tidycv.formula.model_frame import ModelFrame, check_dot, learn
from tidycv.formula.span import Part, Union
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.sizes import poly_family
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.writing import write_formula
from tidycv.models.boundary.calling import unless_refused
from tidycv.models.protocol import Setting

Group = dict[Setting, Terms]
Parts = dict[Setting, Part]


def formula_groups(settings: Sequence[Setting], data: Rows) -> list[Group]:
    """Settings that differ only in their formula, by its response, offsets and intercept.

    Wrong ones are left out, and so are those with special terms.
    """
    groups: dict[Any, Group] = {}
    for setting in settings:
        terms = unless_refused(_terms, setting.formula, data)
        if terms and not terms.specials:
            groups.setdefault((terms.response, terms.offsets, terms.removed, terms.intercept), {})[setting] = terms
    return list(groups.values())


def _terms(formula: str, data: Rows) -> Terms:
    check_dot(formula, data)
    return terms_of(formula, data.frame.columns)


def variables_of(group: Group) -> list[Node]:
    """Each distinct variable, and of a `poly` only the highest degree."""
    nodes = dict.fromkeys(node for terms in group.values() for node in terms.variables)
    tops = {poly_family(node)[0]: node for node in nodes}
    tops |= {poly_family(node)[0]: node for node in sorted(nodes, key=lambda node: poly_family(node)[1] or 0)}
    return list(tops.values())


def learn_union(
    group: Group, variables: list[Node], data: Rows, within: Array | None = None
) -> tuple[ModelFrame, Union, Parts]:
    """Learn a formula with all the `variables`, and find each setting's part of it, where it has one.

    It warns as the group would. See `learn` for `within`.
    """
    first, terms = next(iter(group.items()))
    formula = first.formula
    if len(group) > 1 and terms.response:
        texts = [node.text if node.kind in ("name", "call") else f"({node.text})" for node in variables]
        formula = write_formula(terms.response.text, texts, terms.carried, terms.intercept)
        formula += "".join(f" - {node.text}" for node in terms.removed)
        for note in dict.fromkeys(note for own in group.values() for note in own.notes):
            warn(note)
    model_frame = learn(formula, data, first.args["context"], first.args["weights"], within=within)
    union = Union(model_frame.predictors.blueprint)
    parts = {setting: part for setting, own in group.items() if (part := union.part(setting.formula, own))}
    return model_frame, union, parts


class Gaps:
    """The gaps in a union's variables. Formulas have the same rows and levels if they have the same gaps.

    Two variables that are missing in the same rows have one gap between them. That does not hold where one of those
    rows is doubtful, since the gap of one variable can cost another a level, or hide its infinite value.
    """

    def __init__(self, predictors: PredictorValues) -> None:
        is_doubtful = predictors.doubtful_rows()[np.flatnonzero(~predictors.present)]
        self._by_variable: dict[int, int | bytes] = {
            at: at if is_doubtful[flags].any() else flags.tobytes() for at, flags in predictors.gaps().items()
        }
        self.of_union = self.of(self._by_variable)

    def of(self, places: Iterable[int]) -> frozenset[int | bytes]:
        """The gaps of the variables at some places in the union."""
        return frozenset(self._by_variable[at] for at in places if at in self._by_variable)
