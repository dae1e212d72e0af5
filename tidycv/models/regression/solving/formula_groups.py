"""Formulas that differ only in their terms, so that one formula with all their variables can serve them all."""

from collections.abc import Sequence
from typing import Any

from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.formula.model_frame import ModelFrame, check_dot, learn
from tidycv.formula.span import Part
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.sizes import poly_family
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.writing import write_formula
from tidycv.models.calling import unless_refused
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


def learn_union(group: Group, variables: list[Node], data: Rows) -> ModelFrame:
    """Learn a formula with all the `variables`, and with what the group shares. It warns as the group would."""
    first, terms = next(iter(group.items()))
    formula = first.formula
    if len(group) > 1 and terms.response:
        texts = [node.text if node.kind in ("name", "call") else f"({node.text})" for node in variables]
        formula = write_formula(terms.response.text, texts, terms.carried, terms.intercept)
        formula += "".join(f" - {node.text}" for node in terms.removed)
        for note in {note: None for own in group.values() for note in own.notes}:
            warn(note)
    return learn(formula, data, first.args["context"], first.args["weights"])
