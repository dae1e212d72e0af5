"""What a formula's function may do: see its arguments, and learn from training rows."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.levels import Factor
from tidycv.core.running.notices import warn
from tidycv.core.signatures import signature_of
from tidycv.core.variables import Numbers
from tidycv.formula.syntax.parser import Node
from tidycv.formula.values import Value, numbers

Learned = TypeVar("Learned")


@dataclass
class LearnedState:
    """What the calls of one formula learned in training, by their text."""

    state: dict[str, Any] = field(default_factory=dict)
    # The calls that would learn something else from other rows.
    varying: set[str] = field(default_factory=set)

    def varies(self, node: Node) -> bool:
        """Whether a node's value on a row depends on which rows trained."""
        return bool(self.varying) and any(part.text in self.varying for part in node.walk())


@dataclass
class Call:
    """What a function gets besides its arguments. It appends to `unseen` any levels that training never met."""

    node: Node
    learned: LearnedState
    training: bool
    unseen: list[tuple[str, Factor]]

    def learn(self, learner: Callable[[], Learned], *, varies: bool = True) -> Learned:
        """Run `learner` in training, and give the same answer ever after."""
        if self.node.text not in self.learned.state:
            self.learned.state[self.node.text] = learner()
            if varies:
                self.learned.varying.add(self.node.text)
        return self.learned.state[self.node.text]

    def present(self, values: Array) -> Array:
        """The training values to learn from: those that are not missing."""
        if np.isfinite(values.sum()):
            return values
        if np.isinf(values).any():
            raise InputError(f"{self.node.text} has an infinite input; drop those rows, or change the transformation")
        if np.isnan(values).all():
            raise InputError(f"{self.node.text} has no input that is not missing; drop the term")
        return values[~np.isnan(values)]

    def known(self, factor: Factor, levels: Sequence[str], name: str) -> Factor:
        """`factor` under the training `levels`. Other levels become missing, and are reported."""
        recoded = factor.recode(levels)
        if recoded is not factor and (lost := (recoded.codes < 0) & (factor.codes >= 0)).any():
            if not factor.codes.ndim:
                raise InputError(f"{name}: {factor.levels[0]!r} is not a level; choose from {listing(levels)}")
            self.unseen.append((name, Factor(np.where(lost, factor.codes, -1), factor.levels)))
        return recoded

    def ranks(self, factor: Factor, order: Factor) -> Array:
        """Each level's position, from 1, among the levels that `order` had in training."""
        levels = self.learn(lambda: order.levels, varies=not order.declared)
        codes = self.known(factor, levels, self.node.text).codes
        return np.where(codes < 0, np.nan, codes + 1.0)

    def elementwise(self, function: Callable[..., Array], *arguments: Value) -> Numbers:
        """Apply a NumPy function, and warn if it makes NaN out of numbers."""
        arrays = [numbers(argument) for argument in arguments]
        if len({len(array) for array in arrays if array.ndim == 2}) > 1:
            raise SpecError("these matrices have different numbers of columns")
        result = np.asarray(function(*arrays), dtype=float)
        if (made := np.isnan(result)).any():
            for array in arrays:
                made = made & ~np.isnan(array)
            if made.any():
                warn(f"{self.node.text} is NaN for some rows, which then count as missing")
        suffixes = max((argument.suffixes for argument in arguments if isinstance(argument, Numbers)), key=len)
        return Numbers(result, suffixes=suffixes)


@cache
def _parameters(function: Callable[..., Value]) -> tuple[dict[str, inspect.Parameter], bool]:
    """A function's parameters after `call` under their R names, and whether it takes R's `...`."""
    found = list(signature_of(function).parameters.values())[1:]
    named = {
        p.name.rstrip("_").replace("_", "."): p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    return named, any(p.kind is p.VAR_POSITIONAL for p in found)


def invoke(function: Callable[..., Value], call: Call, arguments: Sequence[Value | None]) -> Value:
    """Match arguments as R does: by name, by the start of a name, then by position. None stands for NULL."""
    parameters, takes_dots = _parameters(function)
    named: dict[str, Value | None] = {}
    unnamed = []
    for label, argument in zip(call.node.labels, arguments, strict=True):
        spelt = label.replace("_", ".")
        matches = [spelt] if spelt in parameters else [name for name in parameters if name.startswith(spelt)]
        if not label or (takes_dots and not parameters):
            unnamed.append(argument)
        elif len(matches) != 1 or matches[0] in named:
            raise SpecError(f"the argument {label!r} is unknown or repeated; the arguments are {listing(parameters)}")
        else:
            named[matches[0]] = argument
    leading = []
    for name, parameter in parameters.items():
        positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        if positional and name not in named and unnamed:
            named[name] = unnamed.pop(0)
        if named.get(name) is None:
            named.pop(name, None)
            if parameter.default is parameter.empty:
                raise SpecError(f"the argument {name!r} is missing")
        elif positional and takes_dots:
            leading.append(named.pop(name))
    if unnamed and not takes_dots:
        raise SpecError(f"there are too many arguments; the arguments are {listing(parameters)}")
    rest = [argument for argument in unnamed if argument is not None]
    return function(call, *leading, *rest, **{parameters[name].name: value for name, value in named.items()})
