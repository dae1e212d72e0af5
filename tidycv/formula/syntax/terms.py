"""Expand the right side of a formula into terms, in R's order and with R's choice of contrasts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tidycv.core.checks import InputError, SpecError, brief
from tidycv.formula.syntax.parser import CACHED_FORMULAS, Node, name_node, parse
from tidycv.formula.syntax.specials import BARS, SMOOTHS, Special, is_random_effect, is_smooth
from tidycv.formula.syntax.tokens import require_text

MAX_COLUMNS = 10_000

Term = frozenset[int]
Coding = tuple[tuple[int, bool], ...]
"""A pair for each variable of a term: its position, and whether it is a factor with a column for every level."""


@dataclass(frozen=True, eq=False)
class Terms:
    """What a formula says, before any rows are seen. A term is a set of positions in `variables`."""

    response: Node | None
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...]
    notes: tuple[str, ...]
    specials: tuple[Special, ...] = ()

    @cached_property
    def special_variables(self) -> list[Node]:
        return list(dict.fromkeys(node for special in self.specials for node in special.variables))

    @property
    def predictors(self) -> list[Node]:
        """The variables whose effects a model learns: those of the terms and of the special terms."""
        return [*self.variables, *self.special_variables]

    @property
    def groups(self) -> list[str]:
        """The names that the grouping factors of random effects read."""
        return [name for special in self.specials for node in special.groups for name in node.names()]

    @property
    def carried(self) -> list[str]:
        """The special terms and the offsets as text, which a formula keeps when its terms are changed."""
        return [special.text for special in self.specials] + [node.text for node in self.offsets]

    @cached_property
    def labels(self) -> list[str]:
        return [":".join(self.variables[v].text for v in sorted(term)) for term in self.terms]

    @cached_property
    def written(self) -> list[str]:
        """The terms as formula text. Unlike in `labels`, a variable such as `x > 1` has brackets round it."""
        texts = [f"({node.text})" if node.is_operation else node.text for node in self.variables]
        return [":".join(texts[v] for v in sorted(term)) for term in self.terms]

    def codings(self, factors: Collection[int]) -> list[Coding]:
        """How each term codes its variables, given the positions of the factors.

        By R's rule, a factor gets contrasts if the rest of its term is empty or lies inside an earlier term.
        Otherwise it gets a column for every level.
        """
        codings, needs_constant = [], not self.intercept
        position = {term: at for at, term in enumerate(self.terms)}
        for at, term in enumerate(self.terms):
            coding = []
            for variable in sorted(term):
                full = False
                if variable in factors:
                    rest = term - {variable}
                    covered = not rest or rest in position or any(rest <= earlier for earlier in self.terms[:at])
                    # Without an intercept, the first factor stands in for it.
                    full, needs_constant = needs_constant or not covered, False
                coding.append((variable, full))
            codings.append(_one_copy(tuple(coding)))
        return codings


@lru_cache(maxsize=CACHED_FORMULAS)
def _one_copy(coding: Coding) -> Coding:
    """Thousands of formulas have the same few terms. A copy for each would keep the garbage collector busy."""
    return coding


def too_many_columns(count: str) -> InputError:
    """The error for a design that is too wide."""
    return InputError(f"{count} design columns, over the limit of {MAX_COLUMNS:,}; use fewer terms, levels or degrees")


class _Expansion:
    """Walks the right side of a formula, numbering the variables as it meets them. `dot` lists what `.` means."""

    def __init__(self, dot: Iterable[str]) -> None:
        self.dot = dot
        self.variables: dict[Node, int] = {}
        self.intercept = True
        self.notes: list[str] = []

    def variable(self, node: Node) -> Term:
        return frozenset({self.variables.setdefault(node, len(self.variables))})

    def expand(self, node: Node, adding: bool = True) -> list[Term]:
        """The terms of an expression. `adding` is False under a minus sign, where `1` removes the intercept."""
        if node.kind == "name" or is_random_effect(node):
            return [self.variable(node)]
        if node.kind == "group":
            return self.expand(node.args[0], adding)
        if node.kind == "dot":
            return _distinct(self.variable(name_node(name)) for name in self.dot)
        if node.kind == "null":
            return []
        if node.kind == "literal":
            if node.value not in (0, 1):
                raise SpecError(f"{node.text} is not a term; use I() for arithmetic, and `backticks` round a name")
            self.intercept = bool(node.value) == adding
            return []
        if node.kind == "unary" and node.value != "!":
            inner = self.expand(node.args[0], adding == (node.value == "+"))
            return inner if node.value == "+" else []
        if node.kind == "chain" and node.labels[0] in BARS:
            raise SpecError(
                f"{brief(node.text)} reads as a random effect, which needs one bar in brackets of its own, as in "
                "x + (1 | g); for 'or', write I(a | b)"
            )
        if node.kind == "chain" and set(node.labels) <= {"+", "-"}:
            return self.sum(node, adding)
        if node.kind == "chain" and node.labels == ("^",):
            return self.power(node, adding)
        if node.kind == "chain" and set(node.labels) <= {"*", "/", ":", "%in%"}:
            terms = self.expand(node.args[0], adding)
            for operator, right in zip(node.labels, node.args[1:], strict=True):
                terms = _combine(operator, terms, self.expand(right, adding))
            return terms
        return [self.variable(node)]

    def sum(self, node: Node, adding: bool) -> list[Term]:
        terms: dict[Term, None] = {}
        for operator, part in zip(("+", *node.labels), node.args, strict=True):
            for term in self.expand(part, adding == (operator == "+")):
                if operator == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            _check_count(len(terms))
        return list(terms)

    def power(self, node: Node, adding: bool) -> list[Term]:
        base, exponent = node.args
        if not isinstance(exponent.value, float) or not exponent.value.is_integer() or exponent.value < 1:
            raise SpecError(f"{brief(node.text)} needs a whole power; for arithmetic write I({node.text[:80]})")
        terms = singles = self.expand(base, adding)
        if len(singles) == 1:
            self.notes.append(f"in a formula, {node.text} means just {base.text}; for a power write I({node.text})")
        for _ in range(min(int(exponent.value), len(singles) + 1) - 1):
            terms, before = _combine(":", singles, terms), terms
            if terms == before:
                break
        return terms


def _check_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise too_many_columns("the formula's terms make too many")


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[Term, None] = {}
    for term in terms:
        found[term] = None
        _check_count(len(found))
    return list(found)


def _combine(operator: str, left: list[Term], right: list[Term]) -> list[Term]:
    _check_count(len(left) * len(right) // 100)
    if operator == ":":
        return _distinct(a | b for a in left for b in right)
    if operator == "*":
        return _distinct([*left, *right, *_combine(":", left, right)])
    if operator == "/":
        return _distinct([*left, *_combine("%in%", right, left)])
    everything = frozenset().union(*right)
    return _distinct(term | everything for term in left)


@lru_cache(maxsize=CACHED_FORMULAS)
def _expand(formula: str, columns: tuple[str, ...], own_functions: tuple[str, ...]) -> Terms:
    response, right = parse(formula)
    in_response = response.names() if response else []
    expansion = _Expansion([name for name in columns if name not in in_response])
    own = expansion.variable(response) if response else None
    terms = sorted(expansion.expand(right), key=len)
    if own in terms:
        terms.remove(own)
        expansion.notes.append("the response also stands on the right side of the formula, and is dropped there")
    found = list(expansion.variables)
    offsets = {at for at, node in enumerate(found) if node.calls("offset")}
    crossed = frozenset().union(*(term for term in terms if len(term) > 1))
    # In an interaction, `s(x)` can only be a function, from a `context` that the caller may not know.
    smooths = {at for at, node in enumerate(found) if is_smooth(node, own_functions)} - crossed
    special = smooths | {at for at, node in enumerate(found) if is_random_effect(node)}
    apart = offsets | special
    if crossed & apart:
        raise SpecError(f"{found[min(crossed & apart)].text} cannot be part of an interaction; add it with +")
    if own and own <= crossed:
        raise SpecError(f"the response {found[0].text} is part of an interaction, so it would predict itself")
    specials = tuple(Special(found[at]) for at in sorted(special) if frozenset({at}) in terms)
    taken = {name for one in specials for node in one.variables for name in node.names()}
    if taken.intersection(columns):
        return _expand(formula, tuple(name for name in columns if name not in taken), own_functions)
    terms = [term for term in terms if not term & apart]
    used = {at: new for new, at in enumerate(sorted(frozenset().union(*terms)))}
    return Terms(
        response,
        variables=tuple(found[at] for at in used),
        terms=tuple(frozenset(used[at] for at in term) for term in terms),
        intercept=expansion.intercept,
        offsets=tuple(found[at] for at in sorted(offsets)),
        removed=tuple(n for at, n in enumerate(found) if at not in used and at not in apart and n != response),
        notes=tuple(expansion.notes),
        specials=specials,
    )


def terms_of(formula: str, columns: Iterable[str], context: Mapping[str, Any] | None = None) -> Terms:
    """The terms of a formula, in which `.` stands for those `columns` that no response or special term uses.

    If `context` has a function called `s` or `te`, a call of it is an ordinary variable.
    """
    own_functions = tuple(name for name in SMOOTHS if isinstance(context, Mapping) and callable(context.get(name)))
    return _expand(require_text(formula), tuple(columns) if "." in formula else (), own_functions)
