"""Which terms may leave or join a model, so that an interaction never lacks the terms within it."""

from collections.abc import Collection, Sequence

from tidycv.formula.syntax.terms import Terms

NamedTerm = frozenset[str]
"""A term as the texts of its variables, so that it is the same in every formula, and `a:b` equals `b:a`."""


def named_terms(terms: Terms) -> list[NamedTerm]:
    """The terms of a formula, in the order of its labels."""
    return [frozenset(terms.variables[at].text for at in term) for term in terms.terms]


def droppable(model: Sequence[NamedTerm], lower: Collection[NamedTerm] = ()) -> list[NamedTerm]:
    """The terms of `model` outside `lower` that are not part of another such term, as R's `drop.scope`."""
    optional = [term for term in model if term not in lower]
    interactions = [term for term in optional if len(term) > 1]
    return [term for term in optional if not any(term < other for other in interactions)]


def addable(model: Collection[NamedTerm], upper: Sequence[NamedTerm]) -> list[NamedTerm]:
    """The terms of `upper` outside `model` that contain no other such term, as R's `add.scope`."""
    absent = [term for term in upper if term not in model]
    return [term for term in absent if len(term) == 1 or not any(other < term for other in absent)]
