"""Terms that learn from rows. `poly`, `scale` and `center` need only moments, which a pass can add up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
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
from tidycv.stream.sums import Triangle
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


def _moments(blueprint: Blueprint, chunk: Chunk) -> dict[str, dict[tuple[str, int], Triangle]]:
    """For each fold, the triangle of each input of each call."""
    found: dict[str, dict[tuple[str, int], Triangle]] = {fold: {} for fold in chunk.folds.levels}
    for node in learners(blueprint):
        for at, powers in enumerate(_powers(blueprint, node, chunk)):
            for fold, triangles in found.items():
                if (rows := chunk.in_fold(fold) & np.isfinite(powers[1])).any():
                    triangles[node.text, at] = Triangle(triangle_of(powers[:, rows], None))
    return found


def _state(node: Node, old: Any, triangles: dict[tuple[str, int], Triangle]) -> Any:
    if node.calls("poly"):
        return [relearned_poly(own, triangles[node.text, at].r) for at, own in enumerate(old)]
    r = triangles[node.text, 0].r
    mean, sd = float(r[0, 1] / r[0, 0]), float(np.linalg.norm(r[1:, 1]) / np.sqrt(r[0, 0] ** 2 - 1))
    return mean if node.calls("center") else (mean, sd)


def relearned(source: Source, wanted: Sequence[tuple[Blueprint, str | None]]) -> Iterator[Blueprint]:
    """Each blueprint, as it would have been learned from all the rows outside its held-out fold."""
    for (blueprint, _), triangles in zip(wanted, source.training_totals(_moments, wanted), strict=True):
        old = blueprint.learned
        new = {node.text: _state(node, old.state[node.text], triangles) for node in learners(blueprint)}
        yield replace(blueprint, learned=LearnedState(old.state | new, old.varying))
