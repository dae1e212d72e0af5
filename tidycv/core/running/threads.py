"""Threads within one process."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import polars as pl

from tidycv.core.running.notices import importing

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_limits: list[Any] = []  # an entry for each open block, of which only the first holds a limit
_this_thread = threading.local()


@cache
def _controller() -> Any:
    with importing():
        import scipy.linalg  # noqa: F401  (the controller only sees a BLAS that is already loaded)
        from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run a block on one BLAS thread. More are slower on thin matrices, and change the rounding."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(pl.thread_pool_size(), initializer=lambda: setattr(_this_thread, "in_pool", True))


def is_in_pool() -> bool:
    """Whether this thread is one of those that `thread_map` runs side by side."""
    return getattr(_this_thread, "in_pool", False)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], work: float) -> Iterator[Result]:
    """`map` over as many threads as polars uses, if there is enough `work`, counted in array elements.

    Inside the pool this is a plain `map`, because threads that wait for their own pool can block it.
    """
    if work < 3e5 or is_in_pool() or pl.thread_pool_size() == 1:
        return map(function, items)
    return _pool(os.getpid()).map(function, items)
