"""Save and load."""

import errno
import os
from pathlib import Path
from typing import Any

import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.storage.archive import Refusal, read_archive, write_archive
from tidycv.storage.document import from_members, to_members


def _as_path(path: Any, call: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise KindError(f"path must be the name of a file, not {brief(path)}; the call is {call}")
    return Path(os.path.expanduser(path))  # unlike Path.expanduser, this leaves "~draft" alone if no user has that name


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write `obj` to the file `path`, which `load` reads.

    `obj` is a model, a recipe, a candidate, a split or a results frame, or a list or a dict of them. What is built in
    is stored as data, which later releases will read, and a regression is stored without its training rows. Any other
    part, such as a scikit-learn estimator or a function, is pickled. An older file at `path` is replaced only once the
    new one is whole.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save(tc.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]}), f"{folder}/line.tidycv")
    ...     tc.load(f"{folder}/line.tidycv").predict({"x": [5]}).round(6).to_list()
    [10.0]
    """
    target = _as_path(path, "save(obj, path)").resolve()
    if target.exists() and not target.is_file():
        raise SpecError(f"{path} is a folder or a device; give the name of a file")
    members = to_members(obj.collect() if isinstance(obj, pl.LazyFrame) else obj)
    try:
        if target.exists() and not os.access(target, os.W_OK):  # renaming over it would ask only the folder
            raise PermissionError(errno.EACCES, "The file is read-only")
        write_archive(members, target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}, so nothing was saved or replaced", os.fspath(path)) from error


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Read what `save` wrote to `path`. A damaged, foreign or newer file gives a `ValueError`.

    Without `trust`, loading runs no code from the file. A file that holds a pickle needs `trust=True`, and can then
    do anything that Python can.

    >>> import tempfile
    >>> results = tc.map_models(tc.crossv_loo(tc.datasets.cubic()), tc.lm, "y ~ poly(x, d)", grid={"d": [1, 3]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save(results, f"{folder}/search.tidycv")
    ...     tc.select_best(tc.load(f"{folder}/search.tidycv"), tc.rmse)
    <Candidate lm(y ~ poly(x, 3))>
    """
    if not isinstance(trust, bool):
        raise KindError(f"trust must be True or False, not {brief(trust)}")
    with _as_path(path, "load(path)").open("rb") as file:
        try:
            members, version = read_archive(file)
            return from_members(members, version, trust)
        except Refusal as refusal:
            raise InputError(f"{path} {refusal}") from refusal.__cause__
        except MemoryError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own errors for bad bytes
            raise InputError(
                f"{path} is damaged, cut short or altered ({str(error)[:200] or type(error).__name__}); "
                "copy it again from its source, or save it again"
            ) from error
