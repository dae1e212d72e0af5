"""Passes over the batches of a polars LazyFrame, or over the partitions of a Dask DataFrame."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, islice
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, RowError, SpecError, brief
from tidycv.core.frames import as_frame, column, observed_rows
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, importing, pass_on
from tidycv.core.running.progress import Tick
from tidycv.core.running.threads import one_blas_thread, thread_map
from tidycv.stream.folds import FoldRule
from tidycv.stream.sums import added

BATCH_ROWS = 2**18
_BATCH_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Chunk:
    """A batch of `rows`, with the position of each in the whole data, and its fold."""

    rows: Rows
    positions: Array
    folds: Factor

    def in_fold(self, label: str | None) -> Array:
        if label not in self.folds.levels:
            return np.zeros(len(self.rows), dtype=bool)
        return self.folds.codes == self.folds.levels.index(label)


@contextmanager
def numbered_as(positions: Array) -> Iterator[None]:
    """Make an error name a row by its position in the whole data."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"(?<=in row )\d+(?=;)", lambda row: str(positions[int(row[0])]), str(error))
        error.args = (message,)
        if isinstance(error, RowError):
            error.row = int(positions[error.row])
        raise


def _without_blank_lines(frame: pl.DataFrame, positions: Array) -> tuple[pl.DataFrame, Array]:
    try:
        observed = observed_rows(frame)
    except SpecError:  # every row is blank
        observed = positions[:0]
    return (frame, positions) if observed is None else (frame[observed], positions[observed])


def with_types(frame: pl.DataFrame, schema: Mapping[str, Any]) -> pl.DataFrame:
    """Give a batch the types of the whole data. A value that fits no more is null, in data that has changed."""
    changed: Any = {name: dtype for name, dtype in schema.items() if frame[name].dtype != dtype}
    labels: Any = {name: pl.String for name, dtype in changed.items() if isinstance(dtype, pl.Enum)}
    return frame.cast(labels).cast(changed, strict=False) if changed else frame


def _of_batch(
    function: Callable[[Chunk], Any], rule: FoldRule, schema: Mapping[str, Any], frame: pl.DataFrame, start: int
) -> dict[str, Any]:
    positions = np.arange(start, start + frame.height)
    # These hashes are only compared within one call. Their sum shows whether two passes met the same rows.
    hashes = frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}).hash_rows().to_numpy()
    if rule.is_by_position:
        hashes = hashes * (2 * positions + 1).astype(np.uint64)
    found = {"rows": frame.height, "hash": int(hashes.sum())}
    if rule.columns:  # a blank line has no fold, and is no observation
        frame, positions = _without_blank_lines(frame, positions)
    if not frame.height:
        return found
    with gather_notices() as notices, numbered_as(positions), one_blas_thread(), np.errstate(all="ignore"):
        value = function(Chunk(Rows(with_types(frame, schema)), positions, rule.of(frame, positions)))
    return found | {"value": value, "notices": set(notices)}


def _of_partition(of_batch: Callable[..., Any], size: int, partition: Any, start: int) -> dict[str, Any]:
    frame = as_frame(partition, empty=True)
    return reduce(added, (of_batch(frame.slice(at, size), start + at) for at in range(0, frame.height, size)), {})


class Source:
    """Data that can be read many times.

    `width` is how many numbers a pass computes for each row. `schema` has the types of the whole data, once they are
    known. Each of Dask's partitions may have its own types, or its own categories.
    """

    def __init__(self, data: Any, rule: FoldRule, tick: Tick) -> None:
        self.data: Any = data.lazy() if isinstance(data, pl.DataFrame) else data
        self.rule, self.tick = rule, tick
        self.width = 1
        self.schema: Mapping[str, Any] = {}
        self._fingerprint: tuple[int, int] | None = None
        self._starts: list[int] = []
        if isinstance(self.data, pl.LazyFrame):
            self.columns = self.data.collect_schema().names()
        elif isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ())):
            self.columns = list(map(str, self.data.columns))
        else:
            raise KindError(
                f"data must be a polars LazyFrame, as from pl.scan_parquet, or a Dask DataFrame, not {brief(data)}"
            )

    def read_only(self, names: set[str], required: Sequence[tuple[str, str | None]]) -> None:
        """Keep the columns that formulas name, and those that some arguments require."""
        header = pl.DataFrame(schema=self.columns)
        names = names | {column(header, name, argument).name for argument, name in required if name is not None}
        known = Rows(header).names
        read = {known[name] for name in names if name in known}
        if "." in names or not read:
            return
        kept = [at for at, name in enumerate(self.columns) if name in read]
        self.columns = [self.columns[at] for at in kept]
        if isinstance(self.data, pl.LazyFrame):
            self.data = self.data.select(pl.nth(kept))
        else:
            self.data = self.data[list(self.data.columns[kept])]

    def total(self, function: Callable[[Chunk], Any]) -> Any:
        """Make one pass, and add up what `function` gives for each batch."""
        size = max(1, min(BATCH_ROWS, _BATCH_CELLS // max(self.width, len(self.columns))))
        read = self._from_polars if isinstance(self.data, pl.LazyFrame) else self._from_dask
        found = read(partial(_of_batch, function, self.rule, self.schema), size)
        fingerprint = found.get("rows", 0), found.get("hash", 0) % 2**64
        if self._fingerprint not in (None, fingerprint):
            raise InputError(
                "the data changed between two passes over it; write it to a file that nothing else alters, as by "
                "data.sink_parquet(path), and scan that"
            )
        if "value" not in found:
            raise SpecError("data is empty: it has no rows; check the filter or the file that made it")
        self._fingerprint = fingerprint
        pass_on(found["notices"])
        return found["value"]

    def training_totals(self, by_fold: Callable[..., dict[str, Any]], wanted: Sequence[tuple[Any, str | None]]) -> list:
        """In one pass, for each key and held-out fold: the sum over the other folds of `by_fold(key, chunk)`."""
        keys = list(dict.fromkeys(key for key, _ in wanted))
        totals = dict(zip(keys, self.total(lambda chunk: tuple(by_fold(key, chunk) for key in keys)), strict=True))
        return [
            reduce(added, (sums for fold, sums in totals[key].items() if fold != held_out)) for key, held_out in wanted
        ]

    def _from_polars(self, of_batch: Callable[..., Any], size: int) -> dict[str, Any]:
        frames = (frame for frame in self.data.collect_batches(chunk_size=size) if frame.height)
        found: dict[str, Any] = {}
        with closing(frames):  # or the traceback of an error would keep all that polars has read ahead
            # Only a batch for each thread is taken at a time, so that batches do not pile up.
            while some := list(islice(frames, pl.thread_pool_size())):
                starts = accumulate((frame.height for frame in some), initial=found.get("rows", 0))
                for part in thread_map(lambda pair: of_batch(*pair), zip(some, starts, strict=False), math.inf):
                    found = added(found, part)
                    self.tick(part["rows"])
        return found

    def _from_dask(self, of_batch: Callable[..., Any], size: int) -> dict[str, Any]:
        with importing():
            import dask

        partitions = self.data.to_delayed()
        if not self._starts:
            self._starts = [0, *accumulate(dask.compute(*map(dask.delayed(len), partitions)))]
        parts = list(map(dask.delayed(partial(_of_partition, of_batch, size)), partitions, self._starts))
        while len(parts) > 1:  # a tree of sums, so that no machine holds them all
            parts = [reduce(dask.delayed(added), parts[at : at + 2]) for at in range(0, len(parts), 2)]
        found = parts[0].compute()
        self.tick(found.get("rows", 0))
        return found
