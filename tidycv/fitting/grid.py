"""Grids of tuning values."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import SpecError, brief, whole_number
from tidycv.core.frames import as_frame
from tidycv.core.rng import Seed, as_rng

MAX_CANDIDATES = 1_000_000

Grid = Any
"""A dict of values, for all their combinations, or a frame, for its rows."""


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _choices(name: Any, values: Any) -> Sequence[Any]:
    if not isinstance(name, str):
        raise TypeError(f"grid names must be text, not {brief(name)}")
    if isinstance(values, set | frozenset):
        values = sorted(values, key=repr)
    if hasattr(values, "ppf"):
        raise TypeError(f"grid[{name!r}] is a distribution; draw from it with grid_random(space, n, seed=)")
    if not isinstance(values, range):
        is_many = np.iterable(values) and not isinstance(values, str | Mapping) and not hasattr(values, "fit")
        values = [_plain(value) for value in values] if is_many else [_plain(values)]
    if not len(values):
        raise SpecError(f"grid[{name!r}] has no values; give at least one")
    return values


def grid_rows(grid: Grid) -> list[dict[str, Any]]:
    """The rows of a grid. Of a dict, the last name runs fastest."""
    if grid is None:
        return [{}]
    if not isinstance(grid, dict):
        if isinstance(grid, str) or not (isinstance(grid, pl.LazyFrame) or hasattr(grid, "columns")):
            raise TypeError(f"grid must be a dict such as {{'k': [1, 5]}}, or a frame, not {brief(grid)}")
        frame = as_frame(grid, empty=True)
        if not frame.height:
            raise SpecError("grid has no rows; give at least one")
        return frame.to_dicts()
    choices = [_choices(name, values) for name, values in grid.items()]
    if (count := math.prod(map(len, choices))) > MAX_CANDIDATES:
        raise SpecError(f"the grid has {count:,} rows, over the limit of {MAX_CANDIDATES:,}; use grid_random()")
    return [dict(zip(grid, row, strict=True)) for row in itertools.product(*choices)]


def _dtype(values: Sequence[Any]) -> Any:
    kinds = {type(value) for value in values if value is not None}
    options = ((pl.Int64, {int}), (pl.Boolean, {bool}), (pl.Float64, {int, float}), (pl.String, {str}))
    return next((dtype for dtype, allowed in options if kinds <= allowed), None)


def shown_value(value: Any) -> str:
    """An argument as short text that is the same in every run."""
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    if hasattr(value, "link"):  # a statsmodels family has no repr
        return f"{type(value).__name__}({type(value.link).__name__})"
    return re.sub(r" at 0x\w+", "", brief(value, 200))


def grid_column(name: str, values: Sequence[Any]) -> pl.Series:
    """Grid values as Int64, Float64, Boolean or String, so that results can be concatenated and saved."""
    if dtype := _dtype(values):
        return pl.Series(name, values, dtype, strict=False)
    return pl.Series(
        name, [value if value is None or isinstance(value, str) else shown_value(value) for value in values]
    )


def grid_random(space: Mapping[str, Any], n: int, *, seed: Seed = None) -> pl.DataFrame:
    """Draw `n` distinct grid rows. Each entry of `space` is a list of values, or a frozen SciPy distribution.

    >>> tc.grid_random({"k": range(1, 50), "scale": [True, False]}, 3, seed=1).rows()
    [(34, False), (20, True), (1, True)]
    """
    n, rng = whole_number("n", n), as_rng(seed)
    if not isinstance(space, Mapping) or not space:
        raise TypeError(f"space must be a dict such as {{'k': range(1, 50)}}, not {brief(space)}")
    lists = {name: _choices(name, values) for name, values in space.items() if not hasattr(values, "ppf")}
    lists = {name: v if isinstance(v, range) else list({repr(x): x for x in v}.values()) for name, v in lists.items()}
    total = math.prod(map(len, lists.values())) if len(lists) == len(space) else math.inf
    rows: dict[str, tuple[Any, ...]] = {}
    for _ in range(100 if n <= min(total, MAX_CANDIDATES) else 0):
        if total < 2**31:
            spots = np.unravel_index(rng.sample(int(total), n), [len(values) for values in lists.values()])
            picks = dict(zip(lists, spots, strict=True))
        else:
            picks = {name: rng.sample(len(values), n, replace=True) for name, values in lists.items()}
        drawn = [
            [lists[name][at] for at in picks[name]] if name in lists else _draw(source, rng.runif(n))
            for name, source in space.items()
        ]
        rows |= {repr(row): row for row in zip(*drawn, strict=True)}
        if len(rows) >= n:
            columns = zip(space, zip(*list(rows.values())[:n], strict=True), strict=True)
            return pl.DataFrame([pl.Series(name, v, _dtype(v) or pl.Object, strict=False) for name, v in columns])
    raise SpecError(
        f"n={n} is more than the {len(rows) or min(total, MAX_CANDIDATES):,} distinct rows to be had; lower n"
    )


def _draw(distribution: Any, uniform: np.ndarray) -> list[Any]:
    values = distribution.ppf(uniform)
    return (values.astype(np.int64) if hasattr(distribution, "pmf") else values).tolist()
