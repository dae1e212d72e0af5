"""Expand `(x || a / b)` into the simple random effects that it stands for, as lme4 does."""

from typing import NamedTuple

from tidycv.core.checks import SpecError
from tidycv.formula.syntax.marginality import named_terms
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.specials import Special
from tidycv.formula.syntax.terms import Terms, terms_of


class RandomTerm(NamedTuple):
    """The columns of the one-sided `formula` have correlated effects for each combination of the `groups`."""

    formula: str
    groups: tuple[Node, ...]

    def is_inside(self, other: "RandomTerm") -> bool:
        own, theirs = terms_of(self.formula, ()), terms_of(other.formula, ())
        has_terms = set(named_terms(own)) <= set(named_terms(theirs)) and own.intercept <= theirs.intercept
        return has_terms and set(self.groups) == set(other.groups)


def random_terms(terms: Terms) -> list[RandomTerm]:
    """The simple random effects of a formula, in its order."""
    return [term for special in terms.specials if special.kind == "random" for term in _expanded(special)]


def _expanded(special: Special) -> list[RandomTerm]:
    bar = special.node.args[0]
    left, right = (terms_of(f"~ {side.text}", ()) for side in bar.args)
    has_dot = any(node.kind == "dot" for node in bar.walk())
    if has_dot or left.carried or right.carried or not right.terms or not (left.terms or left.intercept):
        raise SpecError(f"{special.text} needs plain terms before its bar and columns after it, as in (1 + x | g)")
    formulas = [f"~ {bar.args[0].text}"]
    if bar.labels[0] == "||":
        formulas = ["~ 1"] * left.intercept + [f"~ 0 + {term}" for term in left.written]
    # lme4 calls the inner factor of `a / b` by the name `b:a`.
    is_nested = any("/" in node.labels for node in bar.args[1].walk())
    groups = [tuple(right.variables[at] for at in sorted(term, reverse=is_nested)) for term in right.terms]
    return [RandomTerm(formula, own) for own in groups for formula in formulas]
