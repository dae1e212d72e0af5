"""The models that a stepwise search may visit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tidycv.core.checks import KindError, SpecError, brief, listing, one_of
from tidycv.core.rows import Rows
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import check_dot
from tidycv.formula.syntax.marginality import NamedTerm, addable, droppable, named_terms
from tidycv.formula.syntax.parser import parse, parse_response
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.writing import names_in, scope_terms, update_formula, write_formula

Limits = str | Mapping[str, str] | None


def checked_limits(scope: Any) -> dict[str, str]:
    """`stepwise`'s scope as a dict, with a formula under "lower", "upper", both or neither."""
    if scope is None:
        return {}
    limits = {"upper": scope} if isinstance(scope, str) else scope
    if not isinstance(limits, Mapping) or not all(isinstance(formula, str) for formula in limits.values()):
        raise KindError(
            f"scope must be a formula such as '~ a * b', or a dict of 'lower' and 'upper', not {brief(scope)}"
        )
    for name, formula in limits.items():
        one_of("a key of scope", name, ("lower", "upper"))
        parse(formula)
    return dict(limits)


def with_dot_written_out(
    limits: Limits, formula: str, data: Rows, weights: str | None, context: Context | None
) -> Limits:
    """In R, the dot of a scope is the first model's terms. Where there are none, it is more use as the other columns.

    It then leaves out the weights, any column that the formula names, as in an offset, and beside an intercept any
    column that is constant, as a `by` column is.
    """
    first, given = terms_of(formula, data.frame.columns, context), checked_limits(limits)
    if first.terms or not any("." in names_in(limit) for limit in given.values()):
        return limits
    response, taken = parse_response(formula).text, {weights, *map(data.names.get, names_in(formula))}
    columns = [name for name in data.frame.columns if name not in taken]
    if first.intercept:
        columns = [name for name in columns if data.frame.get_column(name).alias("").gather(data.idx).n_unique() > 1]
    written = {name: f"{response} ~ {parse(limit)[1].text}" for name, limit in given.items()}
    for limit in written.values():
        check_dot(limit, data)
    return {name: update_formula(limit, "~ .", columns, context) for name, limit in written.items()}


class Scope:
    """The terms of the first model, `start`, and those that may leave or join. `widest` is the formula of them all."""

    def __init__(
        self, formula: str, columns: Sequence[str], limits: Limits, direction: str | None, context: Context | None
    ) -> None:
        self.direction = direction or ("backward" if limits is None else "both")
        self._response, self._first = parse_response(formula).text, terms_of(formula, columns, context)
        self._written: dict[NamedTerm, str] = {}
        self.start = self._read(self._first)
        given = {
            name: self._read(scope_terms(formula, f"~ {parse(limit)[1].text}", columns, context))
            for name, limit in checked_limits(limits).items()
        }
        self._lower = set(given.get("lower", ()))
        self._upper = given.get("upper", self.start if limits is None else [])
        if outside := [self.label(term) for term in given.get("lower", ()) if term not in self.start]:
            raise SpecError(f"the lower scope has {listing(outside)}, which the formula lacks; add it to the formula")
        if self._upper and (outside := [self.label(term) for term in self.start if term not in self._upper]):
            raise SpecError(
                f"the formula has {listing(outside)}, which the scope lacks; write the scope as '~ . + ...'"
            )
        if self.direction == "backward":
            self._upper = []
        self.widest = self.formula(dict.fromkeys([*self.start, *self._upper]))

    def _read(self, terms: Terms) -> list[NamedTerm]:
        named = named_terms(terms)
        self._written = dict(zip(named, terms.written, strict=True)) | self._written
        return named

    def label(self, term: NamedTerm) -> str:
        return self._written[term]

    def formula(self, terms: Iterable[NamedTerm]) -> str:
        """The first formula, with these terms in place of its own."""
        return write_formula(self._response, map(self.label, terms), self._first.carried, self._first.intercept)

    def changes(self, terms: Sequence[NamedTerm]) -> tuple[list[NamedTerm], list[NamedTerm]]:
        """The terms that a model may drop, and those that it may add."""
        drops = [] if self.direction == "forward" else droppable(terms, self._lower)
        return drops, addable(set(terms), self._upper)


def toggled(terms: Sequence[NamedTerm], *changes: NamedTerm) -> list[NamedTerm]:
    """The terms without those of `changes` that they have, and with the others, in the order of a formula."""
    kept = [term for term in terms if term not in changes]
    return sorted([*kept, *(term for term in changes if term not in terms)], key=len)
