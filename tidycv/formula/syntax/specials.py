"""Special terms, such as `(1 | g)` and `s(x)`. They make no design columns; a fitter that takes them does the rest."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from tidycv.formula.syntax.parser import Node

SMOOTHS = ("s", "te")
BARS = ("|", "||")
_TERM_OPERATORS = {"+", "-", "*", "/", ":", "%in%", "^"}


@dataclass(frozen=True)
class Special:
    """A random effect, `(variables | groups)`, or a smooth, `s(variables, by = variable, option = constant)`."""

    node: Node

    @property
    def text(self) -> str:
        return self.node.text

    @property
    def kind(self) -> Literal["random", "smooth"]:
        return "smooth" if self.node.kind == "call" else "random"

    @property
    def variables(self) -> list[Node]:
        """Its expressions that have a value for each row, with the `groups` last."""
        if self.kind == "random":
            return _variables_in(self.node.args[0].args[0]) + self.groups
        return [argument for label, argument in self._arguments if label in ("", "by")]

    @property
    def groups(self) -> list[Node]:
        """The variables after the bar."""
        return _variables_in(self.node.args[0].args[1]) if self.kind == "random" else []

    @property
    def options(self) -> dict[str, Node]:
        """A smooth's other arguments, by name."""
        return {label: argument for label, argument in self._arguments if label not in ("", "by")}

    @property
    def _arguments(self) -> list[tuple[str, Node]]:
        return [pair for pair in zip(self.node.labels, self.node.args, strict=False) if pair[1].kind != "null"]


def is_random_effect(node: Node) -> bool:
    """Whether a node is one bar in brackets."""
    inner = node.args[0] if node.kind == "group" else None
    return inner is not None and inner.kind == "chain" and len(inner.labels) == 1 and inner.labels[0] in BARS


def is_smooth(node: Node, own_functions: Collection[str]) -> bool:
    """Whether a node calls a smooth, and not a function of the same name from `context`."""
    return node.kind == "call" and node.value in SMOOTHS and node.value not in own_functions


def _variables_in(node: Node) -> list[Node]:
    """The variables of a sum of terms, such as `0 + x` or `a / b`."""
    if node.kind == "group" or (node.is_operation and set(node.labels or [node.value]) <= _TERM_OPERATORS):
        return [variable for part in node.args for variable in _variables_in(part)]
    return [] if node.kind == "literal" else [node]
