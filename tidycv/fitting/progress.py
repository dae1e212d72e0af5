"""A progress bar for long work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tidycv.models.protocol import Tick

_PATIENCE = 2  # seconds


@contextmanager
def progress_bar(total: int, progress: bool | None) -> Iterator[Tick]:
    """Give a function that counts work done. By default, the bar waits, and needs a terminal or a notebook."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if progress is None else progress):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit="fit", delay=0 if progress else _PATIENCE, leave=bool(progress), miniters=1) as bar:
        yield bar.update
