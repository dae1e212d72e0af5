"""Write formulas."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any, overload

import numpy as np

from tidycv.core.checks import KindError, SpecError, brief, one_of
from tidycv.core.text import label_of
from tidycv.formula.syntax.parser import parse
from tidycv.formula.syntax.tokens import Token, quote_name, quote_string, tokenize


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
    """Give one response to several right sides, as modelr's `formulas`. Named ones give a dict of labels.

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
    """Join more right sides to a formula with the operator `fun`, as modelr's `add_predictors`.

    >>> tc.add_predictors("y ~ x + z", "~g", fun="*")
    'y ~ (x + z) * g'
    """
    one_of("fun", fun, ("+", "-", "*", ":", "/", "%in%"))
    left, right = _sides(formula)

    def operand(text: str, bare: bool) -> str:
        return text if bare or parse("~" + text)[1].kind not in ("chain", "unary") else f"({text})"

    for more in predictors:
        # In R the added side stays one unit, so "- x" in it removes nothing from the first.
        added = _sides(more)[1]
        right = f"{operand(right, fun in '+-')} {fun} {operand(added, fun == '+' and '-' not in added)}"
    return f"{left} ~ {right}".strip()


def reformulate(terms: str | Iterable[str], response: str | None = None, *, intercept: bool = True) -> str:
    """Make a formula of term labels, as R's `reformulate`. A label that is not R code is taken as a column name.

    >>> tc.reformulate(["log(x)", "net weight"], "y")
    'y ~ log(x) + `net weight`'
    """

    def code(text: str) -> str:
        try:
            parse("~" + text)
        except SpecError:
            return quote_name(text)
        return quote_name(text) if (text.isdigit() and text not in ("0", "1")) or "#" in text else text

    right = " + ".join(map(code, [terms] if isinstance(terms, str) else terms)) or "1"
    return f"{code(response) if response else ''} ~ {right}{'' if intercept else ' - 1'}".strip()


def _variable_tokens(formula: str) -> list[tuple[Token, str]]:
    """The tokens that name a variable, each with the text of the token before it."""
    tokens = [Token("start", " ", 0), *tokenize(formula)]
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return [(t, before.text) for before, t, after in triples if t.kind == "name" and after.text not in ("(", "=", "::")]


def names_in(formula: str) -> set[str]:
    """The variable names that a formula uses, with "." if it has a dot."""
    return {token.content for token, _ in _variable_tokens(formula)}


def without_in_dot(formula: str, names: Iterable[str]) -> str:
    """The formula with some columns taken out of its dot, if it has one."""
    if not re.search(r"(?<![\w.])\.(?![\w.])", formula):
        return formula
    removals = "".join(f" - {quote_name(name)}" for name in names)
    dots = [token.start for token in tokenize(formula) if token.text == "."]
    return f"(.{removals})".join(formula[a + 1 : b] for a, b in itertools.pairwise([-1, *dots, len(formula)]))


def write_in(formula: str, values: Mapping[str, Any], columns: Collection[str]) -> str:
    """The formula with some names replaced by values. Text names a column where it can, and is else a string."""
    if not values:
        return formula
    pieces, position = [], 0
    for token, before in _variable_tokens(formula):
        if token.content in values:
            as_column = () if before in ("==", "!=", "%in%", "=") else columns
            pieces += [formula[position : token.start], _r_code(token.content, values[token.content], as_column)]
            position = token.start + len(token.text)
    return "".join(pieces) + formula[position:]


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
