"""Grids of tuning values."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import KindError, SpecError, brief, whole_number
from tidycv.core.estimators.introspection import is_estimator, label_of
from tidycv.core.frames import as_frame
from tidycv.core.rng import Rng, Seed, as_rng, fix_seed
from tidycv.core.running.notices import importing
from tidycv.core.schema import objects

MAX_CANDIDATES = 1_000_000
_MOST_DRAWS = 100

Grid = Any
"""A dict of values, for all their combinations, or a frame, for its rows."""
Lists = dict[str, Sequence[Any]]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _choices(name: Any, values: Any) -> Sequence[Any]:
    """The values that a grid gives for one name. Text, a dict and an estimator each count as one value."""
    if not isinstance(name, str):
        raise KindError(f"grid names must be text, not {brief(name)}")
    if isinstance(values, set | frozenset):
        values = sorted(values, key=repr)
    if hasattr(values, "ppf"):
        raise KindError(f"grid[{name!r}] is a distribution; draw from it with grid_random(space, n, seed=)")
    if not isinstance(values, range):
        is_many = np.iterable(values) and not isinstance(values, str | Mapping) and not hasattr(values, "fit")
        values = [_plain(value) for value in values] if is_many else [_plain(values)]
    if not len(values):
        raise SpecError(f"grid[{name!r}] has no values; give at least one")
    return values


def grid_rows(grid: Grid) -> list[dict[str, Any]]:
    """The rows of a grid. For a dict these are all combinations, with the last name changing fastest."""
    if grid is None:
        return [{}]
    if not isinstance(grid, dict):
        if isinstance(grid, str) or not (isinstance(grid, pl.LazyFrame) or hasattr(grid, "columns")):
            raise KindError(f"grid must be a dict such as {{'k': [1, 5]}}, or a frame, not {brief(grid)}")
        frame = as_frame(grid, empty=True)
        if not frame.height:
            raise SpecError("grid has no rows; give at least one")
        return frame.to_dicts()
    choices = [_choices(name, values) for name, values in grid.items()]
    if (count := math.prod(map(len, choices))) > MAX_CANDIDATES:
        raise SpecError(f"the grid has {count:,} rows, over the limit of {MAX_CANDIDATES:,}; use grid_random()")
    return [dict(zip(grid, row, strict=True)) for row in itertools.product(*choices)]


def _exact_dtype(values: Sequence[Any]) -> Any:
    """The polars type that gives every value back unchanged, or None. To scikit-learn, 1 and 1.0 can differ."""
    kinds = {type(value) for value in values if value is not None}
    options = ((pl.Int64, int), (pl.Boolean, bool), (pl.Float64, float), (pl.String, str))
    return next((dtype for dtype, kind in options if kinds <= {kind}), None)


def shown_value(value: Any) -> str:
    """An argument as short text that is the same in every run."""
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    if is_estimator(value):
        return label_of(value)
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    if hasattr(value, "link"):  # a statsmodels family has no repr
        return f"{type(value).__name__}({type(value.link).__name__})"
    return re.sub(r" at 0x\w+", "", brief(value, 200))


def grid_column(name: str, values: Sequence[Any]) -> pl.Series:
    """Grid values as Int64, Float64, Boolean or String, so that results can be concatenated and saved.

    Whole numbers beside fractions become Float64, unless that would merge two values, such as 1 and 1.0.
    """
    if dtype := _exact_dtype(values):
        return pl.Series(name, values, dtype, strict=False)
    present = [value for value in values if value is not None]
    if all(type(value) in (int, float) for value in present) and len(set(present)) == len(set(map(repr, present))):
        return pl.Series(name, values, pl.Float64, strict=False)
    texts = [value if value is None or isinstance(value, str) else shown_value(value) for value in values]
    return pl.Series(name, texts)


def grid_random(space: Mapping[str, Any], n: int, *, seed: Seed = None) -> pl.DataFrame:
    """Draw `n` distinct grid rows. Each entry of `space` is a list of values, or a frozen SciPy distribution.

    Values of mixed types, such as 1 and 0.5, are kept as they are, in an Object column.

    >>> tc.grid_random({"k": range(1, 50), "scale": [True, False]}, 3, seed=1).rows()
    [(34, False), (20, True), (1, True)]
    """
    return _drawn_grid(space, n, seed, _random_rows)


def grid_space_filling(space: Mapping[str, Any], n: int, *, seed: Seed = None) -> pl.DataFrame:
    """Draw `n` distinct grid rows that cover `space` evenly, as a Latin hypercube. `space` is that of `grid_random`.

    Each setting is cut into `n` equally likely parts, and gets one value from each. If few values make a row come
    twice, a row of another hypercube takes its place.

    >>> grid = tc.grid_space_filling({"k": range(40), "scale": [True, False]}, 4, seed=1)
    >>> sorted(grid["k"] // 10), grid["scale"].sum()
    ([0, 1, 2, 3], 2)
    """
    return _drawn_grid(space, n, seed, _hypercube_rows)


def listed_values(space: Mapping[str, Any]) -> Lists:
    """The distinct values of each entry of `space` that is no distribution."""
    if not isinstance(space, Mapping) or not space:
        raise KindError(f"space must be a dict such as {{'k': range(1, 50)}}, not {brief(space)}")
    lists = {}
    for name, values in space.items():
        if not hasattr(values, "ppf"):
            lists[name] = _distinct(_choices(name, values))
        elif callable(values) or np.isnan(values.ppf(0.5)):
            raise SpecError(f"space[{name!r}] needs valid parameters, as in stats.loguniform(0.001, 1)")
    return lists


def _combinations(space: Mapping[str, Any], lists: Lists) -> float:
    """How many rows `space` has. With a distribution, they count as infinitely many."""
    return math.prod(map(len, lists.values())) if len(lists) == len(space) else math.inf


def _drawn_grid(
    space: Mapping[str, Any], n: int, seed: Seed, draw: Callable[..., Iterator[tuple[Any, ...]]]
) -> pl.DataFrame:
    n, rng = whole_number("n", n), as_rng(seed)
    lists = listed_values(space)
    available = min(_combinations(space, lists), MAX_CANDIDATES)
    if n <= available:
        rows: dict[str, tuple[Any, ...]] = {}
        for _ in range(_MOST_DRAWS):  # a discrete distribution can repeat its values
            rows |= {repr(row): row for row in draw(space, lists, n, rng)}
            if len(rows) >= n:
                columns = zip(space, zip(*list(rows.values())[:n], strict=True), strict=True)
                return pl.DataFrame([_exact_column(name, values) for name, values in columns])
        available = len(rows)
    raise SpecError(f"n={n} is more than the {available:,} distinct rows to be had; lower n")


def _distinct(values: Sequence[Any]) -> Sequence[Any]:
    return values if isinstance(values, range) else list({repr(value): value for value in values}.values())


def _exact_column(name: str, values: Sequence[Any]) -> pl.Series:
    dtype = _exact_dtype(values)
    return pl.Series(name, values, dtype, strict=False) if dtype else objects(name, list(values))


def _random_rows(space: Mapping[str, Any], lists: Lists, n: int, rng: Rng) -> Iterator[tuple[Any, ...]]:
    """`n` random rows. They are drawn without replacement if `space` has few enough combinations to number them."""
    total = _combinations(space, lists)
    if total < 2**31:
        positions = np.unravel_index(rng.sample(int(total), n), [len(values) for values in lists.values()])
        picks = dict(zip(lists, positions, strict=True))
    else:
        picks = {name: rng.sample(len(values), n, replace=True) for name, values in lists.items()}
    columns = [
        [lists[name][at] for at in picks[name]] if name in lists else quantiles(source, rng.runif(n))
        for name, source in space.items()
    ]
    return zip(*columns, strict=True)


def _hypercube_rows(space: Mapping[str, Any], lists: Lists, n: int, rng: Rng) -> Iterator[tuple[Any, ...]]:
    with importing():
        from scipy.stats import qmc

    cube = qmc.LatinHypercube(len(space), rng=fix_seed(rng)).random(n)
    columns = []
    for (name, source), shares in zip(space.items(), cube.T, strict=True):
        if name in lists:
            columns.append([lists[name][int(share * len(lists[name]))] for share in shares])
        else:
            columns.append(quantiles(source, shares))
    return zip(*columns, strict=True)


def quantiles(distribution: Any, uniform: np.ndarray) -> list[Any]:
    """The values of a SciPy distribution at these probabilities. Those of a discrete one are ints."""
    values = distribution.ppf(uniform)
    return (values.astype(np.int64) if hasattr(distribution, "pmf") else values).tolist()
