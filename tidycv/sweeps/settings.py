"""What the sweeps share. A sweep predicts many candidates on many folds in one pass.

It answers only for the cells where it is sure to give what refitting gives. Every other cell, and so every error
and nearly every warning, is left to a real fit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.models.prediction import Prediction
from tidycv.resample.folds import Folds


@dataclass(frozen=True, eq=False)
class Setting:
    """A formula and all the fitter's arguments, defaults included."""

    formula: str
    args: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Swept:
    """One task's `prediction` for the targets of all folds, valid in the folds that are `done`.

    `truth` is the response on the whole data.
    """

    setting: Setting
    truth: Variable
    prediction: Prediction
    done: Array


Tick = Callable[[int], Any]
"""Told the number of cells that were just worked on."""
Sweep = Callable[[Sequence[Setting], Rows, Folds, Tick], Iterator[Swept]]


def identities(values: Iterable[Any]) -> tuple[Any, ...]:
    """A key under which text and numbers compare by equality, and anything else by identity."""
    return tuple(value if isinstance(value, str | int | float) else (id(value),) for value in values)


def alike(settings: Sequence[Setting], key: Callable[[Setting], Iterable[Any]]) -> list[list[Setting]]:
    """Group the tasks by some of their values."""
    groups: dict[tuple[Any, ...], list[Setting]] = {}
    for setting in settings:
        groups.setdefault(identities(key(setting)), []).append(setting)
    return list(groups.values())
