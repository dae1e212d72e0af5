"""Threads within one process."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller only sees a BLAS that is already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threaded BLAS is slower on thin matrices, and its rounding depends on the number of threads."""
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
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix="tidycv")


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], work: float) -> Iterator[Result]:
    """`map` over as many threads as polars uses, if `work`, in array elements, repays the hand-over."""
    if work < 3e5 or threading.current_thread().name.startswith("tidycv"):
        return map(function, items)
    return _pool(os.getpid()).map(function, items)
