"""The resamples of a frame, stored together so that each data set and each list of row numbers is there once.

All the lists lie end to end in `row_numbers`. A table gives each resample's `data`, and the `start` and the `length`
of its slice of them. If it is `inverted`, it holds all the rows that are not in that slice. `schemes` has a pair for
each run of resamples that share one: the scheme, and the length of the run.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, all_below
from tidycv.core.conforms import Count, Integers
from tidycv.core.rows import Resample
from tidycv.core.scheme import Scheme
from tidycv.storage.kind import Kind, require

_COLUMNS = ("data", "start", "length", "inverted")


class Resamples(list[Resample]):
    """The distinct resamples in the cells of a frame."""


def compact(numbers: Any) -> Array:
    """Numbers that are not negative, in the smallest type that holds them."""
    numbers = np.asarray(numbers, dtype=np.int64)
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _window(rows: Array) -> tuple[Array, int]:
    """The array that `rows` is a slice of, and where it starts there. Windows in time overlap, and share one."""
    base = rows.base
    if (
        isinstance(base, np.ndarray)
        and base.dtype == rows.dtype
        and base.flags.c_contiguous
        and rows.flags.c_contiguous
    ):
        return base, (rows.ctypes.data - base.ctypes.data) // rows.itemsize
    return rows, 0


def _distinct_data(cells: Sequence[Resample]) -> tuple[list[pl.DataFrame], dict[int, int]]:
    """The distinct frames, and the place among them of each cell's frame, by its id."""
    frames: list[pl.DataFrame] = []
    places = {}
    for key, frame in {id(cell.data): cell.data for cell in cells}.items():
        equal = (at for at, other in enumerate(frames) if other.schema == frame.schema and other.equals(frame))
        places[key] = next(equal, len(frames))
        if places[key] == len(frames):
            frames.append(frame)
    return frames, places


def _take(cells: Resamples) -> dict[str, Any]:
    frames, places = _distinct_data(cells)
    starts: dict[bytes, int] = {}
    seen: dict[int, tuple[Array, int]] = {}  # this holds each array, so that no other can take its id
    slices, total = [], 0
    for cell in cells:
        rows = cell.rows
        base, shift = _window(rows)
        if id(base) not in seen:
            content = base.astype(np.int64, copy=False).tobytes()
            if content not in starts:
                starts[content], total = total, total + base.size
            seen[id(base)] = base, starts[content]
        slices.append((places[id(cell.data)], seen[id(base)][1] + shift, len(rows), cell.inverted))
    table = pl.DataFrame(np.array(slices, dtype=np.int64).reshape(-1, 4), _COLUMNS, orient="row")
    row_numbers = compact(np.frombuffer(b"".join(starts), np.int64))
    schemes = [(scheme, len(list(run))) for scheme, run in groupby(cell.scheme for cell in cells)]
    return {"data": frames, "row_numbers": row_numbers, "slices": table, "schemes": schemes}


def _build(
    data: list[pl.DataFrame], row_numbers: Array, slices: pl.DataFrame, schemes: list[tuple[Scheme | None, int]]
) -> Resamples:
    table, row_numbers = slices[list(_COLUMNS)].to_numpy(), row_numbers.astype(np.int64)
    require(table.dtype == np.int64 and all_below(table, 2**62), "a resample has a number out of range")
    which, start, length, inverted = table.T
    heights = np.array([frame.height for frame in data], dtype=np.int64)[which]
    require(all_below(start + length, len(row_numbers) + 1), "a resample lacks its row numbers")
    require((length <= heights)[inverted > 0].all(), "a resample leaves out more rows than there are")
    for height in np.unique(heights):
        strays = np.flatnonzero((row_numbers < 0) | (row_numbers >= height))
        has_stray = np.searchsorted(strays, start) < np.searchsorted(strays, start + length)
        require(not has_stray[heights == height].any(), "a resample has a row that its data lacks")
    runs = schemes or [(None, len(table))]
    require(sum(count for _, count in runs) == len(table), "a resample lacks its scheme")
    each_scheme = (scheme for scheme, count in runs for _ in range(count))
    return Resamples(
        Resample(data[at], row_numbers[first : first + n], flag > 0, scheme)
        for (at, first, n, flag), scheme in zip(table.tolist(), each_scheme, strict=True)
    )


KINDS = [
    Kind(
        "resamples",
        Resamples,
        {
            "data": list[pl.DataFrame],
            "row_numbers": Integers,
            "slices": pl.DataFrame,
            "schemes": list[tuple[Scheme | None, Count]],
        },
        take=_take,
        build=_build,
    ),
]
