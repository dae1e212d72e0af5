"""When one design matrix, built on all rows, may serve many training parts or many formulas.

Least squares and GLM predictions depend only on the span of the columns. `poly` and `scale` learn from rows, but
other rows only mix each of their columns with lower ones and a constant. So the span stays put if the formula
also holds every term that such a constant would leave behind.
"""

import itertools

import numpy as np

from tidycv.core.arrays import Array, offsets_of
from tidycv.formula.blueprint import Blueprint, Shape
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.syntax.sizes import poly_family
from tidycv.formula.syntax.terms import Terms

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
    sweep notices. Where the whole design is `aliased`, that is only certain for plain main effects.
    """
    terms = blueprint.terms
    if any(blueprint.varies(node) for node in (terms.response, *terms.offsets, *terms.removed) if node):
        return False
    shifting = {at for at, node in enumerate(terms.variables) if blueprint.varies(node)}
    for node in (terms.variables[at] for at in shifting):
        is_affine = (node.calls("poly") or node.calls("scale")) and node.value not in blueprint.context
        if aliased or not is_affine or any(map(blueprint.varies, node.args)):
            return False
    atoms = _atoms(blueprint)
    if atoms is None or (aliased and any(frozenset({at}) not in atoms for at in blueprint.factors)):
        return False
    return all(atom - {at} in atoms for atom in atoms for at in atom & (shifting | blueprint.factors))


def _frame(terms: Terms) -> tuple[object, ...]:
    return terms.response, terms.offsets, terms.removed, terms.intercept


def nested_columns(blueprint: Blueprint, inner: Terms) -> Array | None:
    """The columns of `blueprint` that make up a smaller formula of fixed span; None for any other."""
    outer = blueprint.terms
    if "poly" in blueprint.context or _frame(inner) != _frame(outer):
        return None
    families = {poly_family(node)[0]: (at, poly_family(node)[1]) for at, node in enumerate(outer.variables)}
    places, shapes = [], []
    for family, degree in map(poly_family, inner.variables):
        at, top = families.get(family, (-1, None))
        if at < 0 or (degree or 0) > (top or 0):
            return None
        shape = blueprint.shapes[at]
        if top and shape.width(True) != top:  # a poly of several columns is not in order of degree
            return None
        places.append(at)
        shapes.append(shape if degree is None else Shape(shape.kind, None, shape.suffixes[:degree]))
    if len(set(places)) < len(places):
        return None
    varying = blueprint.learned.varying
    lower = {node.text for node, at in zip(inner.variables, places, strict=True) if outer.variables[at].text in varying}
    smaller = Blueprint(blueprint.formula, inner, blueprint.context, LearnedState(varying=varying | lower), shapes)
    if not has_fixed_span(smaller):
        return None
    starts = offsets_of(blueprint.widths(blueprint.codings)).tolist()
    found = {frozenset(coding): (coding, start) for coding, start in zip(blueprint.codings, starts, strict=False)}
    columns = []
    for coding in smaller.codings:
        widths = {places[at]: shapes[at].width(full) for at, full in coding}
        if (match := found.get(frozenset((places[at], full) for at, full in coding))) is None:
            return None
        pairs = match[0][::-1]  # the first variable runs fastest
        grid = np.arange(blueprint.widths([match[0]])[0]).reshape(
            [blueprint.shapes[at].width(full) for at, full in pairs]
        )
        columns.append(match[1] + np.ravel(grid[tuple(slice(widths[at]) for at, _ in pairs)]))
    return np.concatenate(columns) if columns else None
