"""Read R expressions with R's precedence. Each node carries the text that R would print for it."""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tidycv.core.checks import SpecError
from tidycv.core.text import number_label
from tidycv.formula.syntax.tokens import Token, quote_name, quote_string, require_text, syntax_error, tokenize

CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")
CACHED_FORMULAS = 4096  # enough for every subset of twelve predictors
MAX_NESTING = 100
_MAX_DEPTH = 250  # of the tree, so that walking it stays within Python's recursion limit

_NOT, _COMPARISON, _SPECIAL, _SIGN, _POWER = 3, 4, 7, 9, 10
_BINDING = {"|": 1, "||": 1, "&": 2, "&&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8, "^": _POWER, "**": _POWER}
_BINDING |= dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON)
_BINDING |= dict.fromkeys(("%%", "%/%", "%in%"), _SPECIAL)
_TIGHT = ("^", ":", "/", "%%", "%/%")
_LITERALS = {"TRUE": True, "FALSE": False, "NA": None, "NA_real_": None, "NaN": math.nan, "Inf": math.inf}


@dataclass(frozen=True)
class Node:
    """An expression. Nodes are equal when their text is.

    `kind` is one of: `literal`, `name`, `dot` and `null`, with a `value`; `group` and `unary`, with one argument;
    `call`, with a keyword (or "") per argument in `labels`; and `chain`, with the operators between its arguments
    in `labels`. A chain keeps a sum of thousands of terms flat.
    """

    text: str
    kind: str = field(compare=False)
    value: Any = field(default=None, compare=False)
    args: tuple["Node", ...] = field(default=(), compare=False)
    labels: tuple[str, ...] = field(default=(), compare=False)
    depth: int = field(default=0, compare=False)

    @property
    def is_operation(self) -> bool:
        """Whether this node needs brackets to stay in one piece beside an operator."""
        return self.kind in ("chain", "unary")

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, left to right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.args))

    def names(self) -> list[str]:
        """The distinct variable names used."""
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def calls(self, function: str) -> bool:
        """Whether this node is a call of `function`."""
        return self.kind == "call" and self.value == function


@lru_cache(maxsize=4096)
def name_node(name: str) -> Node:
    """The node for a column."""
    return Node(quote_name(name), "name", name)


class _Parser:
    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = tokenize(formula)
        self.token = next(self.tokens)
        self.nesting = self.recursion = 0

    def advance(self) -> Token:
        token, self.token = self.token, next(self.tokens, self.token)
        return token

    def error(self, expected: str) -> SpecError:
        found = "the formula ends" if self.token.kind == "end" else f"found {self.token.text[:40]!r}"
        if self.token.kind in ("name", "number"):
            found += "; put an operator before it, or `backticks` round a name that has spaces or starts with a digit"
        return syntax_error(self.formula, self.token.start, f"expected {expected}, but {found}")

    def expect(self, text: str, expected: str) -> None:
        if self.token.text != text:
            raise self.error(expected)
        self.advance()

    def check_depth(self, depth: int) -> None:
        if self.nesting > MAX_NESTING or depth > _MAX_DEPTH:
            raise SpecError(
                f"the formula is nested too deeply: the limit is a nesting of {MAX_NESTING}; "
                "compute the inner part as a column first"
            )

    def node(self, text: str, kind: str, value: Any, args: list[Node], labels: tuple[str, ...] = ()) -> Node:
        depth = 1 + max((arg.depth for arg in args), default=0)
        self.check_depth(depth)
        return Node(text, kind, value, tuple(args), labels, depth)

    def expression(self, floor: int = 0, nested: bool = False) -> Node:
        """An expression whose operators all bind more tightly than `floor`."""
        self.nesting, self.recursion = self.nesting + nested, self.recursion + 1
        self.check_depth(self.recursion)
        left = self.operand()
        while (binding := _BINDING.get(self.token.text, 0)) > floor:
            args, pieces = [left], [left.text]
            operators: list[str] = []
            while _BINDING.get(self.token.text) == binding:
                if operators and binding == _COMPARISON:
                    raise self.error("& or | between two comparisons")
                operators.append(self.advance().text.replace("**", "^"))
                args.append(self.expression(_SIGN, nested=True) if binding == _POWER else self.expression(binding))
                pieces += [operators[-1] if operators[-1] in _TIGHT else f" {operators[-1]} ", args[-1].text]
            left = self.node("".join(pieces), "chain", None, args, tuple(operators))
        self.nesting, self.recursion = self.nesting - nested, self.recursion - 1
        return left

    def operand(self) -> Node:
        if self.token.text in ("-", "+", "!"):
            sign = self.advance().text
            inner = self.expression(_NOT if sign == "!" else _SIGN, nested=True)
            return self.node(sign + inner.text, "unary", sign, [inner])
        if self.token.text == "(":
            self.advance()
            inner = self.expression(nested=True)
            self.expect(")", "')'")
            return self.node(f"({inner.text})", "group", None, [inner])
        if self.token.kind not in ("name", "number", "string"):
            raise self.error("a name, a number or '('")
        token = self.advance()
        if token.kind == "name" and self.token.text in ("(", "::", ":::"):
            return self.call(token)
        return _leaf(token)

    def call(self, token: Token) -> Node:
        function, text = token.content, quote_name(token.content)
        if self.token.text != "(":
            text += self.advance().text
            if function not in ("base", "splines", "stats") or self.token.kind != "name":
                raise syntax_error(self.formula, token.start, "only base::, splines:: and stats:: functions are known")
            function = self.advance().content
            text += function
        self.expect("(", "'('")
        args: list[Node] = []
        labels: list[str] = []
        while self.token.text != ")":
            if args:
                self.expect(",", "',' or ')'")
            argument, label = self.expression(nested=True), ""
            if self.token.text == "=" and isinstance(argument.value, str) and not argument.args:
                self.advance()
                argument, label = self.expression(nested=True), argument.value
            if (
                function == "C"
                and (args or label == "contr")
                and argument.kind == "name"
                and _is_contrast(argument.value)
            ):
                argument = Node(argument.text, "literal", argument.value)
            args.append(argument)
            labels.append(label)
        self.advance()
        shown = (f"{quote_name(key)} = {arg.text}" if key else arg.text for key, arg in zip(labels, args, strict=True))
        return self.node(f"{text}({', '.join(shown)})", "call", function, args, tuple(labels))


def _is_contrast(name: str) -> bool:
    """In `C(x, sum)`, the second argument names a contrast, and no column."""
    return name.removeprefix("contr.").lower() in map(str.lower, CONTRASTS)


def _leaf(token: Token) -> Node:
    if token.kind == "string":
        return Node(quote_string(token.content), "literal", unicodedata.normalize("NFC", token.content))
    if token.kind == "number":
        digits = token.text.removesuffix("L")
        value = float(int(digits, 16)) if digits[:2].lower() == "0x" else float(digits)
        return Node(
            f"{value:.0f}" if digits != token.text and value % 1 == 0 else number_label(value), "literal", value
        )
    if token.text in _LITERALS:
        return Node(token.text, "literal", _LITERALS[token.text])
    if token.text in (".", "NULL"):
        return Node(token.text, "dot" if token.text == "." else "null")
    return name_node(token.content)


def _left_side(parser: _Parser) -> Node | None:
    left = None if parser.token.text == "~" else parser.expression()
    parser.expect("~", "'~', as in 'y ~ x'")
    return left


@lru_cache(maxsize=CACHED_FORMULAS)
def _parse(formula: str) -> tuple[Node | None, Node]:
    parser = _Parser(formula)
    left, right = _left_side(parser), parser.expression()
    if parser.token.kind != "end":
        raise parser.error("an operator such as '+'")
    return left, right


def parse(formula: str) -> tuple[Node | None, Node]:
    """The left side of a formula, if it has one, and its right side."""
    return _parse(require_text(formula))


def parse_response(formula: str) -> Node:
    """The left side alone, so that a custom fitter may read the right side its own way."""
    left = _left_side(_Parser(formula))
    if left is None:
        raise SpecError(f"the formula {formula!r} has no response; write it as 'y {formula.strip()}'")
    return left
