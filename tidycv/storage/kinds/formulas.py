"""A formula is stored as its text, and what it learned from the training rows."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np

from tidycv.core.conforms import Count, Vector, conforms
from tidycv.formula.blueprint import Blueprint, Shape
from tidycv.formula.evaluate import Context
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.syntax.parser import Node, name_node, parse, parse_response
from tidycv.formula.syntax.specials import Special, is_random_effect, is_smooth
from tidycv.formula.syntax.terms import MAX_COLUMNS, Terms
from tidycv.models.outputs.left_side import LeftSide
from tidycv.storage.kind import Kind, require


def _are_knots(value: Any) -> bool:
    """SciPy trusts the knots that it is given."""
    return conforms(value, Vector) and np.isfinite(value).all() and value[0] < value[-1] and min(np.diff(value)) >= 0


# What some functions learn. Were it missing, they would silently learn it again from the new rows.
_LEARNED: dict[str, Any] = {
    **dict.fromkeys(("bs", "ns"), Annotated[Any, _are_knots]),
    **dict.fromkeys(("cr", "cc"), dict[str, Any]),
    **dict.fromkeys(("mean", "median", "sd", "min", "max", "center"), float),
    "poly": list[dict[str, float | list[float]]] | None,  # a raw polynomial learns nothing
    "quantile": list[float],
    "scale": tuple[float, float],
}
_MEMORY = {"context": dict[str, Any], "learned": dict[str, Any], "varying": list[str]}


def _take_memory(nodes: Iterable[Node], context: Context, learned: LearnedState) -> dict[str, Any]:
    """Only the entries of `context` that the nodes use are stored, so that no other makes the file need trust."""
    parts = [part for node in nodes for part in node.walk()]
    used = {part.value for part in parts if part.kind == "call" or learned.state.get(part.text) is False}
    own = {name: value for name, value in context.items() if name in used}
    return {"context": own, "learned": learned.state, "varying": sorted(learned.varying)}


def _memory(nodes: Iterable[Node], context: Context, learned: dict[str, Any], varying: list[str]) -> LearnedState:
    for part in (part for node in nodes for part in node.walk() if part.kind == "call"):
        if not callable(context.get(part.value)):
            require(conforms(learned.get(part.text), _LEARNED.get(part.value, Any)), f"{part.text} lacks its state")
    return LearnedState(learned, set(varying))


def _written(formula: str) -> list[Node]:
    return [side for side in parse(formula) if side]


def _take_blueprint(blueprint: Blueprint) -> dict[str, Any]:
    """The terms are stored as they were expanded. A variable is known by its text, or by the column that it is."""
    terms, sides = blueprint.terms, _written(blueprint.formula)
    nodes = {"variables": terms.variables, "offsets": terms.offsets, "removed": terms.removed}
    return {
        **{role: [node.text for node in own] for role, own in nodes.items()},
        "specials": [special.text for special in terms.specials],
        "columns": [node.value for own in nodes.values() for node in own if node.kind == "name"],
        "terms": [sorted(term) for term in terms.terms],
        "intercept": terms.intercept,
        **_take_memory([*sides, *terms.variables], blueprint.context, blueprint.learned),
    }


def _build_blueprint(
    formula: str, columns: list[str], terms: list[list[int]], intercept: bool, shapes: list[Shape], **rest: Any
) -> Blueprint:
    # A node's text rounds its numbers, so each is taken from the formula and not parsed from that text.
    known = [*map(name_node, columns), *(part for side in _written(formula) for part in side.walk())]
    nodes, response = {node.text: node for node in reversed(known)}, parse(formula)[0]
    variables, offsets, removed, specials = (
        tuple(nodes[text] for text in rest.pop(role)) for role in ("variables", "offsets", "removed", "specials")
    )
    require(len(terms) <= MAX_COLUMNS and all(terms), "its formula has too many terms, or an empty one")
    require(sorted(set().union(*terms)) == list(range(len(shapes))), "the terms of its formula lack their variables")
    require(len(variables) == len(shapes), "the variables of its formula lack their types")
    require(
        all(is_random_effect(node) or is_smooth(node, ()) for node in specials), "a term of its formula is not special"
    )
    expanded = Terms(
        response,
        variables,
        tuple(map(frozenset, terms)),
        intercept,
        offsets,
        removed,
        (),
        tuple(map(Special, specials)),
    )
    learned = _memory([*expanded.predictors, *offsets, *filter(None, [response])], **rest)
    return Blueprint(formula, expanded, rest["context"], learned, shapes)


def _build_left_side(text: str, **memory: Any) -> LeftSide:
    node = parse_response(f"{text} ~ 1")
    left = object.__new__(LeftSide)  # its constructor would learn from rows
    vars(left).update(_node=node, _context=memory["context"], _learned=_memory([node], **memory))
    return left


KINDS = [
    Kind(
        "formula",
        Blueprint,
        {
            "formula": str,
            **dict.fromkeys(("columns", "variables", "offsets", "removed", "specials"), list[str]),
            "terms": list[list[Count]],
            "intercept": bool,
            "shapes": list[Shape],
            **_MEMORY,
        },
        take=_take_blueprint,
        build=_build_blueprint,
    ),
    Kind(
        "response",
        LeftSide,
        {"text": str, **_MEMORY},
        take=lambda left: {"text": left._node.text} | _take_memory([left._node], left._context, left._learned),
        build=_build_left_side,
    ),
]
