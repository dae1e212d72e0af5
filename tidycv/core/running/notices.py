"""Warnings: aimed at the user's line, gathered when one call makes many fits, and safe in threads.

Python's warning filters belong to the whole process, and two uses of `warnings.catch_warnings` that overlap in
different threads can leave it silenced for good. Use `capture_warnings` and `importing` in its place.
"""

import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import polars as pl

from tidycv.core.checks import listing


class Notice(NamedTuple):
    """A warning that is held back. One from outside tidycv keeps the `module` that filters would have matched."""

    category: type[Warning]
    message: str
    module: str | None = None


_LIBRARIES = tuple(f"{folder}{Path('/')}" for folder in (Path(__file__).parents[2], Path(pl.__file__).parent))
_gathered: ContextVar[list[Notice] | None] = ContextVar("gathered", default=None)
_captured: ContextVar[list[Notice] | None] = ContextVar("captured", default=None)


class ListedWarning(UserWarning):
    """A warning whose message is one item. `announce` lists all the items of a call in one `summary`."""

    summary = "{}"


class UnseenLevelWarning(ListedWarning):
    """Held-out rows have a level that their training part lacks. The message names the column and level."""

    summary = (
        "some held-out rows have a null prediction, because their training part lacks the level: {}; "
        "merge rare levels, as recipe(...).step_other() does, or use strata="
    )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside tidycv and polars, or add to what is being gathered."""
    _give(Notice(category, message))


def _give(notice: Notice) -> None:
    gathered = _gathered.get()
    if gathered is not None:
        gathered.append(notice)
        return
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    module = notice.module or frame.f_globals.get("__name__", "<string>")
    shown = frame.f_globals.setdefault("__warningregistry__", {})
    warnings.warn_explicit(notice.message, notice.category, frame.f_code.co_filename, frame.f_lineno, module, shown)


def _module_of(filename: str) -> str | None:
    """The name of the module that is running this file, unless it is tidycv's or polars'."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != filename:
        frame = frame.f_back
    return None if frame is None or filename.startswith(_LIBRARIES) else frame.f_globals.get("__name__")


@contextmanager
def gather_notices() -> Iterator[list[Notice]]:
    """Collect tidycv's own warnings in this thread, instead of showing them."""
    notices: list[Notice] = []
    token = _gathered.set(notices)
    try:
        yield notices
    finally:
        _gathered.reset(token)


def pass_on(notices: Iterable[Notice]) -> None:
    """Warn again of each distinct notice that was gathered."""
    for notice in dict.fromkeys(notices):
        _give(notice)


def announce(notices: Iterable[Notice]) -> None:
    """Give each distinct warning once, in an order that does not depend on who gathered it."""
    distinct = sorted(set(notices), key=lambda notice: (notice.message, notice.module or ""))
    if _gathered.get() is None:  # otherwise the outer call will make the lists
        for kind in dict.fromkeys(notice.category for notice in distinct):
            if issubclass(kind, ListedWarning):
                items = [notice.message for notice in distinct if notice.category is kind]
                warn(kind.summary.format(listing(items)), kind)
        distinct = [notice for notice in distinct if not issubclass(notice.category, ListedWarning)]
    pass_on(distinct)


class _WhileCapturing(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or _captured.get() is not None


class _CapturedWarning(Warning, metaclass=_WhileCapturing):
    """As a filter's category, this matches every warning in a thread that is capturing, and none in any other."""


@dataclass(frozen=True)
class _ShowOrCapture:
    """Stands in for `warnings.showwarning`. Threads that are not capturing get the original, `show`."""

    show: Callable[..., None]

    def __call__(self, message: Warning | str, category: type[Warning], filename: str, *rest: Any, **more: Any) -> None:
        if (captured := _captured.get()) is None:
            self.show(message, category, filename, *rest, **more)
        else:  # a category with a constructor of its own may not accept a message alone
            plain = UserWarning if inspect.isfunction(category.__init__) else category
            captured.append(Notice(plain, str(message), _module_of(filename)))


_hook_lock = threading.Lock()
_hook_users = 0


@contextmanager
def _warning_hook() -> Iterator[None]:
    """Keep the filter and the hook in place for as long as any thread is capturing."""
    global _hook_users
    with _hook_lock:
        _hook_users += 1
        warnings.simplefilter("always", _CapturedWarning)
        if not isinstance(warnings.showwarning, _ShowOrCapture):
            warnings.showwarning = _ShowOrCapture(warnings.showwarning)
    try:
        yield
    finally:
        with _hook_lock:
            _hook_users -= 1
            if not _hook_users:
                _remove_filters(entry for entry in list(warnings.filters) if entry[2] is _CapturedWarning)
                if isinstance(warnings.showwarning, _ShowOrCapture):
                    warnings.showwarning = warnings.showwarning.show


def _remove_filters(entries: Iterable[Any]) -> None:
    filters: Any = warnings.filters
    for entry in entries:
        with suppress(ValueError):  # another thread may have removed it
            filters.remove(entry)


@contextmanager
def capture_warnings() -> Iterator[list[Notice]]:
    """Collect every warning in this thread, tidycv's or a library's, whatever the filters say.

    Other threads are not affected. To silence a block, ignore the list; to repeat its warnings, use `pass_on`.
    """
    with gather_notices() as notices, _warning_hook():
        token = _captured.set(notices)
        try:
            yield notices
        finally:
            _captured.reset(token)


_import_lock = threading.RLock()


@contextmanager
def importing() -> Iterator[None]:
    """Put this round each import statement inside a function.

    Threads then import one at a time, since two that enter a large package by different modules can each find the
    other's half loaded. Warning filters that the import adds, as statsmodels' does, are taken out again.
    """
    with _import_lock:
        before = list(warnings.filters)
        try:
            yield
        finally:
            if warnings.filters != before:
                added = [entry for entry in warnings.filters if entry not in before]
                _remove_filters(entry for entry in added if entry[2] is not _CapturedWarning)
