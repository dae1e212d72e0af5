"""A progress bar for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tidycv.core.running.notices import importing

Tick = Callable[[int], Any]
"""Moves the progress bar on by a number of steps."""

_PATIENCE = 2  # seconds


def _is_watched() -> bool:
    """Whether the program runs in a notebook or a terminal. A logger that stands in for stderr may lack `isatty`."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def progress_bar(total: int | None, progress: bool | None, unit: str = "fit") -> Iterator[Tick]:
    """Give a function that counts the steps done. With `progress=None`, only long work that is watched gets a bar."""
    # A program without a console, as under pythonw, has no sys.stderr.
    if sys.stderr is None or not (_is_watched() if progress is None else progress):
        yield lambda count: None
        return
    with importing():
        from tqdm import tqdm

    with tqdm(total=total, unit=unit, delay=0 if progress else _PATIENCE, leave=bool(progress), miniters=1) as bar:
        yield bar.update
