"""Python's collector of reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a short block that makes a great many lasting objects, and runs no code of the user's.

    Every 70,000 such objects would set off a pass over all the objects of the process, which takes 0.1 s once a few
    large libraries are loaded. A block that finds the collector off leaves it alone, so threads cannot leave it off.
    """
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
