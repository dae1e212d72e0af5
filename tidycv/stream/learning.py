"""Terms that learn from rows. `poly`, `scale` and `center` need only moments, which a pass can add up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.functions.bases import monic_polynomials, relearned_poly
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.syntax.parser import Node
from tidycv.formula.values import numbers
from tidycv.linalg.qr import triangle_of
from tidycv.stream.source import Chunk, Source
from tidycv.stream.sums import Triangle, added
from tidycv.stream.survey import learning_calls


def learners(blueprint: Blueprint) -> list[Node]:
    """The variables that learn from moments. Any that learns from more is refused."""
    terms, found = blueprint.terms, []
    for node in filter(None, (terms.response, *terms.variables, *terms.offsets, *terms.removed)):
        if not (calls := learning_calls(node, blueprint.learned, blueprint.context)):
            continue
        is_scaling = (node.calls("scale") or node.calls("center")) and len(node.args) == 1
        if calls != {node.text} or not (is_scaling or node.calls("poly")):
            raise SpecError(
                f"{node.text} learns from all its training rows, which a stream never holds; write in the knots, "
                "breaks, levels or centre, as in ns(x, knots = c(4, 7), Boundary.knots = c(1, 10)), "
                "cut(x, c(0, 5, 10)) or I(x - 5)"
            )
        found.append(node)
    return found


def _powers(blueprint: Blueprint, node: Node, chunk: Chunk) -> list[Array]:
    """For each input of a call, its polynomials from degree 0 on: (degrees, rows)."""
    evaluator, state = blueprint.evaluator(chunk.rows), blueprint.learned.state[node.text]
    inputs = list[Array]()
    for argument in node.args:
        with suppress(SpecError):  # a constant, such as the degree
            inputs.extend(np.atleast_2d(numbers(evaluator.variable(argument))))
    if node.calls("poly"):
        return [monic_polynomials(values, own) for values, own in zip(inputs, state, strict=True)]
    return [np.vstack((np.ones(len(inputs[0])), inputs[0]))]


def _moments(blueprints: Sequence[Blueprint], chunk: Chunk) -> dict[tuple[int, str, str], dict[int, Triangle]]:
    found: dict[tuple[int, str, str], dict[int, Triangle]] = {}
    for number, blueprint in enumerate(blueprints):
        for node in learners(blueprint):
            for at, powers in enumerate(_powers(blueprint, node, chunk)):
                for fold in chunk.folds.levels:
                    if (rows := chunk.in_fold(fold) & np.isfinite(powers[1])).any():
                        found.setdefault((number, node.text, fold), {})[at] = Triangle(
                            triangle_of(powers[:, rows], None)
                        )
    return found


def _state(node: Node, old: Any, triangles: dict[int, Triangle]) -> Any:
    if node.calls("poly"):
        return [relearned_poly(own, triangles[at].r) for at, own in enumerate(old)]
    r = triangles[0].r
    mean, sd = float(r[0, 1] / r[0, 0]), float(np.linalg.norm(r[1:, 1]) / np.sqrt(r[0, 0] ** 2 - 1))
    return mean if node.calls("center") else (mean, sd)


def relearned(source: Source, wanted: Sequence[tuple[Blueprint, str | None]]) -> list[Blueprint]:
    """Each blueprint, as it would have been learned from all the rows outside its held-out fold."""
    blueprints = list(dict.fromkeys(blueprint for blueprint, _ in wanted))
    sums = source.total(partial(_moments, blueprints))
    found = []
    for blueprint, held_out in wanted:
        state = dict(blueprint.learned.state)
        for node in learners(blueprint):
            key = blueprints.index(blueprint), node.text
            parts = [part for (*own, fold), part in sums.items() if tuple(own) == key and fold != held_out]
            state[node.text] = _state(node, state[node.text], reduce(added, parts))
        found.append(replace(blueprint, learned=LearnedState(state, blueprint.learned.varying)))
    return found
