"""What the sweeps share. A sweep predicts many candidates on many folds in one pass.

It answers only for the cells where it is sure to give what refitting gives. Every other cell, and so every error
and nearly every warning, is left to a real fit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tidycv.core.arrays import Array
from tidycv.core.rows import Scope
from tidycv.core.variables import Variable
from tidycv.models.prediction import Guess
from tidycv.resample.folds import Folds


@dataclass(frozen=True, eq=False)
class Task:
    """A formula and all the fitter's arguments, defaults included."""

    formula: str
    args: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Swept:
    """One task's `guess` for the targets of all folds, valid in the folds that are `done`.

    `truth` is the response on the whole data.
    """

    task: Task
    truth: Variable
    guess: Guess
    done: Array


Tick = Callable[[int], Any]
"""Told the number of cells that were just worked on."""
Sweep = Callable[[Sequence[Task], Scope, Folds, Tick], Iterator[Swept]]


def identities(values: Iterable[Any]) -> tuple[Any, ...]:
    """A key under which text and numbers compare by equality, and anything else by identity."""
    return tuple(value if isinstance(value, str | int | float) else (id(value),) for value in values)


def alike(tasks: Sequence[Task], key: Callable[[Task], Iterable[Any]]) -> list[list[Task]]:
    """Group the tasks by some of their values."""
    groups: dict[tuple[Any, ...], list[Task]] = {}
    for task in tasks:
        groups.setdefault(identities(key(task)), []).append(task)
    return list(groups.values())
