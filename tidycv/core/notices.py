"""Warnings: aimed at the user's line, and gathered when one call makes many fits."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

import polars as pl

from tidycv.core.checks import listing

Notice = tuple[type[Warning], str]

_LIBRARIES = tuple(f"{folder}{Path('/')}" for folder in (Path(__file__).parents[1], Path(pl.__file__).parent))
_gathered: ContextVar[list[Notice] | None] = ContextVar("gathered", default=None)


class UnseenLevelWarning(UserWarning):
    """Held-out rows have a level that their training part lacks. The message names the column and level."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside tidycv and polars, or add to what is being gathered."""
    gathered = _gathered.get()
    if gathered is not None:
        gathered.append((category, message))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def gather_notices() -> Iterator[list[Notice]]:
    """Collect tidycv's warnings instead of showing them. Safe in threads."""
    notices: list[Notice] = []
    token = _gathered.set(notices)
    try:
        yield notices
    finally:
        _gathered.reset(token)


def pass_on(notices: Iterable[Notice]) -> None:
    """Warn again of each distinct notice that was gathered."""
    for category, message in dict.fromkeys(notices):
        warn(message, category)


def announce(notices: Iterable[Notice]) -> None:
    """Give each distinct warning once, in an order that does not depend on who gathered it."""
    distinct = sorted(set(notices), key=lambda notice: notice[1])
    unseen = [message for category, message in distinct if category is UnseenLevelWarning]
    if unseen and _gathered.get() is None:
        distinct = [notice for notice in distinct if notice[0] is not UnseenLevelWarning]
        warn(
            f"some held-out rows have a null prediction, because their training part lacks the level: "
            f"{listing(unseen)}; merge rare levels, or use strata=",
            UnseenLevelWarning,
        )
    pass_on(distinct)
