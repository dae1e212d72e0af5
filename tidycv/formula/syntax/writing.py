"""Write formulas."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, overload

import numpy as np

from tidycv.core.checks import KindError, SpecError, brief, one_of
from tidycv.core.text import label_of
from tidycv.formula.syntax.parser import Node, parse
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.tokens import Token, quote_name, quote_string, tokenize

# Labels that R could parse, but that are names: `2020`, `item #`, one with padding, and `weight (kg)`.
_NOT_MEANT_AS_CODE = re.compile(r"[2-9]|\d\d+|.*#.*|\s+[\w.]+\s*|[\w.]+\s+|\s*[\w.]+\s+\([^()]*\)\s*", re.DOTALL)


def _sides(formula: str) -> tuple[str, str]:
    """The text on each side of the tilde."""
    parse(formula)
    tokens = list(tokenize(formula))[:-1]
    tilde = next(at for at, token in enumerate(tokens) if token.text == "~")
    # Each side ends at its last token, so that no comment can swallow what is added to it.
    sides = (tokens[:tilde], tokens[tilde + 1 :])
    left, right = (formula[side[0].start : side[-1].start + len(side[-1].text)] if side else "" for side in sides)
    return left, right


def _one_sided(formula: str) -> str:
    left, right = _sides(formula)
    if left:
        raise SpecError(f"{formula!r} must be a one-sided formula, such as '~{right}'")
    return right


@overload
def formulas(response: str, /, *predictors: str) -> list[str]: ...
@overload
def formulas(response: str, /, *predictors: str, **named: str) -> dict[str, str]: ...
def formulas(response: str, /, *predictors: str, **named: str) -> list[str] | dict[str, str]:
    """Give one `response` to each of the right sides `predictors`, as modelr's `formulas`.

    Right sides that are `named` make the result a dict, whose keys are labels.

    >>> tc.formulas("~y", "~x", "~poly(x, 2)")
    ['y ~ x', 'y ~ poly(x, 2)']
    >>> tc.formulas("~y", line="~x")
    {'line': 'y ~ x'}
    """
    left = _one_sided(response)
    plain = [f"{left} ~ {_one_sided(formula)}" for formula in predictors]
    if not named:
        return plain
    return {formula: formula for formula in plain} | {key: f"{left} ~ {_one_sided(f)}" for key, f in named.items()}


def add_predictors(formula: str, *predictors: str, fun: str = "+") -> str:
    """Join the right sides `predictors` to a formula with the operator `fun`, as modelr's `add_predictors`.

    >>> tc.add_predictors("y ~ x + z", "~g", fun="*")
    'y ~ (x + z) * g'
    """
    one_of("fun", fun, ("+", "-", "*", ":", "/", "%in%"))
    left, right = _sides(formula)

    def operand(text: str, bare: bool) -> str:
        return text if bare or not parse("~" + text)[1].is_operation else f"({text})"

    for more in predictors:
        # In R the added side stays one unit, so "- x" in it removes nothing from the first.
        added = _sides(more)[1]
        right = f"{operand(right, fun in '+-')} {fun} {operand(added, fun == '+' and '-' not in added)}"
    return f"{left} ~ {right}".strip()


def write_formula(
    response: str | None, terms: Iterable[str], carried: Iterable[str] = (), intercept: bool = True
) -> str:
    """Join pieces of R text into a formula. Take `terms` from `Terms.written`, and `carried` from `Terms.carried`."""
    right = " + ".join([*terms, *carried]) or "1"
    return f"{response or ''} ~ {right}{'' if intercept else ' - 1'}".strip()


def update_formula(
    old: str, new: str, columns: Iterable[str] | None = None, context: Mapping[str, Any] | None = None
) -> str:
    """R's `update.formula`: on each side of `new`, a dot stands for that side of `old`. The result is simplified.

    `columns` says what a dot in `old` stands for. Unlike in R, `. - offset(w)` removes that offset.
    Offsets and special terms stay outside the dot, so that `. * z` does not multiply them.

    >>> update_formula("y ~ a * b", "log(.) ~ . - a:b")
    'log(y) ~ a + b'
    """
    (old_left, old_right), (left, right) = parse(old), parse(new)
    if columns is None and _has_dot(old_right):
        raise SpecError(f"the dot in {brief(old)} needs data to stand for; write out its terms, or update a model")
    before = terms_of(old, columns or (), context)
    if before.carried or _has_dot(old_right):
        old_right = parse(write_formula(None, before.written, intercept=before.intercept))[1]
    if old_left is None:
        response = "" if left is None or left.kind == "dot" else left.text
    else:
        response = _fill_dots(left.text if left else ".", old_left)
    after = terms_of(f"{response} ~ {_fill_dots(right.text, old_right)}", (), context)
    subtracted = [node.text for sign, node in zip(right.labels, right.args[1:], strict=False) if sign == "-"]
    dropped = terms_of(write_formula(None, subtracted), (), context).carried
    inherited = before.carried if _has_dot(right) else []
    carried = [text for text in dict.fromkeys(inherited + after.carried) if text not in dropped]
    return write_formula(response, after.written, carried, after.intercept)


def scope_terms(formula: str, scope: str, columns: Iterable[str], context: Mapping[str, Any] | None) -> Terms:
    """The terms of a `scope` of terms to add or drop, whose dot is `formula`. It may bring no new special term."""
    terms = terms_of(update_formula(formula, scope, columns, context), (), context)
    for special in terms.specials:
        if special not in terms_of(formula, (), context).specials:
            raise SpecError(f"a scope cannot add {special.text}; write it in the model's own formula")
    return terms


def _has_dot(side: Node) -> bool:
    return any(node.kind == "dot" for node in side.walk())


def _fill_dots(side: str, filling: Node) -> str:
    """One side of a formula with each dot replaced, in brackets where it stands beside an operator."""

    def fill(token: Token, before: str, after: str) -> str | None:
        if token.text != ".":
            return None
        is_alone = before in (" ", "(", ",", "=") and after in (")", ",", " ")
        return filling.text if is_alone or not filling.is_operation else f"({filling.text})"

    return _rewrite(side, fill)


def reformulate(terms: str | Iterable[str], response: str | None = None, *, intercept: bool = True) -> str:
    """Make a formula of the labels `terms` and a `response`, if there is one, as R's `reformulate`.

    A label that is not R code is taken as a column name. `intercept=False` leaves the intercept out.

    >>> tc.reformulate(["log(x)", "net weight"], "y")
    'y ~ log(x) + `net weight`'
    """

    def code(text: str) -> str:
        try:
            parse("~" + text)
        except SpecError:
            return quote_name(text)
        return quote_name(text) if _NOT_MEANT_AS_CODE.fullmatch(text) else text

    labels = [terms] if isinstance(terms, str) else terms
    return write_formula(code(response) if response else None, map(code, labels), intercept=intercept)


def _variable_tokens(formula: str) -> list[tuple[Token, str, str]]:
    """The tokens that name a variable, each with the text of the tokens before and after it (" " at either end)."""
    tokens = [Token("start", " ", 0), *tokenize(formula)]
    return [
        (token, before.text, after.text)
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token.kind == "name" and after.text not in ("(", "=", "::")
    ]


def _rewrite(formula: str, replacement: Callable[[Token, str, str], str | None]) -> str:
    """The formula with each variable replaced by `replacement(token, before, after)`, unless that is None."""
    pieces, position = [], 0
    for token, before, after in _variable_tokens(formula):
        if (text := replacement(token, before, after)) is not None:
            pieces += [formula[position : token.start], text]
            position = token.start + len(token.text)
    return "".join(pieces) + formula[position:]


def names_in(formula: str) -> set[str]:
    """The variable names that a formula uses, with "." if it has a dot."""
    return {token.content for token, _, _ in _variable_tokens(formula)}


def without_in_dot(formula: str, names: Iterable[str]) -> str:
    """The formula with some columns taken out of its dot, if it has one."""
    if not re.search(r"(?<![\w.])\.(?![\w.])", formula):
        return formula
    removals = "".join(f" - {quote_name(name)}" for name in names)
    return _rewrite(formula, lambda token, *_: f"(.{removals})" if token.text == "." else None)


def write_in(formula: str, values: Mapping[str, Any], columns: Collection[str]) -> str:
    """The formula with some names replaced by values. A text value names a column where it can, or else is a string."""

    def value_of(token: Token, before: str, _: str) -> str | None:
        if token.content not in values:
            return None
        return _r_code(token.content, values[token.content], () if before in ("==", "!=", "%in%", "=") else columns)

    return _rewrite(formula, value_of) if values else formula


def _r_code(name: str, value: Any, columns: Collection[str]) -> str:
    if isinstance(value, str):
        return quote_name(value) if value in columns else quote_string(value)
    if value is None:
        return "NULL"
    if isinstance(value, bool | np.bool_):
        return label_of(bool(value))
    if isinstance(value, Real):
        number = int(float(value)) if float(value).is_integer() else float(value)
        text = repr(number) if math.isfinite(number) else repr(number).replace("inf", "Inf").replace("nan", "NaN")
        return f"({text})" if number < 0 else text
    if np.iterable(value):
        return f"c({', '.join(_r_code(name, item, ()) for item in value)})"
    raise KindError(f"grid value {brief(value)} of {name!r} cannot be written in a formula; use numbers or text")


def written_out(terms: Terms) -> str:
    """A formula again, with the terms that its dot stood for."""
    assert terms.response
    return write_formula(terms.response.text, terms.written, terms.carried, terms.intercept)
