"""When one design matrix, built on all rows, may serve many training parts or many formulas.

Least squares and GLM predictions depend only on the span of the columns. `poly` and `scale` learn from rows, but
other rows only mix each of their columns with lower ones and a constant. So the span stays put if the formula
also holds every term that such a constant would leave behind.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.syntax.sizes import poly_family
from tidycv.formula.syntax.terms import Coding, Terms

Part = tuple[Blueprint, list[int]]  # a formula, and where its variables are in a union
_MOST_FULL_FACTORS = 8


def _atoms(blueprint: Blueprint) -> set[frozenset[int]] | None:
    """The model as products of contrasts: a factor with all its levels is its contrasts plus a constant."""
    atoms = set()
    for coding in blueprint.codings:
        if sum(full for _, full in coding) > _MOST_FULL_FACTORS:
            return None
        choices = [((at,), ()) if full else ((at,),) for at, full in coding]
        atoms |= {frozenset(itertools.chain(*choice)) for choice in itertools.product(*choices)}
    return atoms


def has_fixed_span(blueprint: Blueprint, *, aliased: bool = False) -> bool:
    """Whether every training part of full rank gives the span that all rows give.

    It also ensures that a training part which lacks a level, or enough distinct values, loses rank, so that a
    sweep notices. Where the whole design is `aliased`, that is only certain if each factor has a main effect.
    """
    terms = blueprint.terms
    if terms.specials:
        return False
    if not blueprint.learned.varying and not blueprint.factors:
        return True
    if any(blueprint.varies(node) for node in (terms.response, *terms.offsets, *terms.removed) if node):
        return False
    shifting = {at for at, node in enumerate(terms.variables) if blueprint.varies(node)}
    for node in (terms.variables[at] for at in shifting):
        is_affine = any(map(node.calls, ("poly", "scale", "center"))) and node.value not in blueprint.context
        if not is_affine or any(map(blueprint.varies, node.args)):
            return False
    atoms = _atoms(blueprint)
    if atoms is None or (aliased and any(frozenset({at}) not in atoms for at in blueprint.factors)):
        return False
    return all(atom - {at} in atoms for atom in atoms for at in atom & (shifting | blueprint.factors))


def learns_knots(terms: Terms) -> bool:
    """Whether the text alone shows that a formula's span depends on the rows, which saves building it to find out."""
    return any(
        (node.calls("ns") or node.calls("bs")) and not any(label.startswith("B") for label in node.labels)
        for node in terms.variables
    )


class Union:
    """The blueprint of a formula that has every variable of some others, each `poly` at its highest degree."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self._places = {poly_family(node)[0]: at for at, node in enumerate(blueprint.terms.variables)}

    def part(self, formula: str, terms: Terms) -> Part | None:
        """The blueprint of one of those formulas and where its variables are, unless the union cannot give them."""
        whole, places, shapes = self.blueprint, [], []
        learned = whole.learned
        for node in terms.variables:
            family, degree = poly_family(node)
            places.append(at := self._places[family])
            shape, top = whole.shapes[at], whole.terms.variables[at]
            if degree and node != top:
                # A poly of several columns is not in order of degree, and a user's own function could be anything.
                if shape.width(True) != poly_family(top)[1] or "poly" in whole.context:
                    return None
                shape = replace(shape, suffixes=shape.suffixes[:degree] if degree > 1 else ())
                learned = LearnedState(
                    varying=learned.varying | ({node.text} if top.text in learned.varying else set())
                )
            shapes.append(shape)
        blueprint = Blueprint(formula, terms, whole.context, learned, shapes)
        return (blueprint, places) if len(set(places)) == len(places) else None

    @staticmethod
    def codings(parts: Iterable[Part]) -> list[Coding]:
        """The terms of some parts, each once, with the interactions last."""
        return sorted(dict.fromkeys(coding for part in parts for coding in in_union(*part)), key=len)

    def positions(self, parts: Iterable[Part], codings: list[Coding]) -> list[Array]:
        """Where each part's columns lie in the matrix of some terms. Terms that the matrix lacks are left out."""
        starts = dict(zip(codings, itertools.accumulate([0, *self.blueprint.widths(codings)]), strict=False))

        @cache
        def columns_of(term: tuple[tuple[int, bool, int], ...]) -> list[int]:
            """`term` has, for each variable in the part's order, its place, whether it is full, and its width."""
            shared = tuple(sorted((place, full) for place, full, _ in term))
            if shared not in starts:
                return []
            columns = [starts[shared]]
            for place, _, width in term:  # in each term, the first variable runs fastest
                stride = math.prod(self.blueprint.shapes[other].width(its) for other, its in shared if other < place)
                columns = [column + stride * step for step in range(width) for column in columns]
            return columns

        found = []
        for blueprint, places in parts:
            own: list[int] = []
            for coding in blueprint.codings:
                own += columns_of(tuple([(places[at], full, blueprint.shapes[at].width(full)) for at, full in coding]))
            found.append(np.array(own, dtype=np.int64))
        return found


def in_union(blueprint: Blueprint, places: list[int]) -> list[Coding]:
    """A part's terms, in the union's variables."""
    return [tuple(sorted([(places[at], full) for at, full in coding])) for coding in blueprint.codings]
