"""Fit many candidates: on resamples, or on the data itself."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, sort_codes
from tidycv.core.frames import Columns, DataLike, columns_of, observed_rows, own_frame
from tidycv.core.levels import as_factor, group_codes
from tidycv.core.misread import as_key
from tidycv.core.schema import RESULTS_COLUMNS, as_resamples
from tidycv.core.scheme import Scheme
from tidycv.fitting.candidate import Formulas, make_candidates
from tidycv.fitting.engine import RunOptions, fit_all
from tidycv.fitting.grid import Grid
from tidycv.formula.syntax.writing import without_in_dot
from tidycv.models.protocol import Fitter, offered
from tidycv.resample.cells import new_resamples, shared_data


def map_models(
    resamples: pl.DataFrame,
    fitter: Fitter,
    formulas: Formulas = None,
    *,
    grid: Grid = None,
    include_train: bool = False,
    sweep: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **args: Any,
) -> pl.DataFrame:
    """Fit every candidate on each training part, and predict the held-out rows.

    `formulas` is one formula, a list, or a dict whose keys become labels. `grid` is a dict of values (all their
    combinations) or a frame (its rows). A grid name that the formula uses is written into it; any other goes to
    the fitter, as do `args`. `include_train` also predicts the training rows.

    Most built-in fitters predict all cells in one exact pass; `sweep=False` refits each. `n_jobs` spreads refits
    over joblib's workers. `progress` shows or hides the bar. A failed fit costs only its own row.

    Returns a results frame: `candidate`, `formula`, the grid, `id`, `repeat`, `train`, `test`, `model`,
    `n_train`, `set`, `predictions`, `error`.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), 5, seed=1)
    >>> results = tc.map_models(folds, tc.lm, "y ~ poly(x, degree)", grid={"degree": [1, 3]})
    >>> results.select("candidate", "degree", "id", "n_train", "set").row(-1)
    ('lm(y ~ poly(x, 3))', 3, 'Fold5', 20, 'valid')
    """
    resamples = distinct_resamples(resamples)
    columns = shared_data([resamples["train"][0]]).columns
    options = RunOptions(("valid", "train") if include_train else ("valid",), sweep, n_jobs, progress)
    return fit_all(resamples, make_candidates(fitter, formulas, grid, args, columns), options)


def distinct_resamples(resamples: pl.DataFrame) -> pl.DataFrame:
    """`resamples`, which must be a resamples frame whose ids differ."""
    resamples = as_resamples(resamples)
    if resamples["id"].n_unique() < resamples.height:
        raise ValueError("the resamples frame repeats an id; give each resample its own, with with_columns(id=...)")
    return resamples


def fit_with(
    data: DataLike,
    fitter: Fitter,
    formulas: Formulas = None,
    *,
    grid: Grid = None,
    by: Columns | None = None,
    sweep: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **args: Any,
) -> pl.DataFrame:
    """Fit every candidate to all of `data`, as modelr's `fit_with`, or with `by` to each group of rows apart.

    Returns a results frame with `set` "train", and the `by` columns. Its scores are in sample, so they describe the
    fits but cannot rank them. `formulas`, `grid`, `sweep` and `args` are as in `map_models`.

    >>> fits = tc.fit_with({"g": list("aabb"), "y": [1, 3, 5, 9]}, tc.lm, "y ~ 1", by="g")
    >>> tc.tidy(fits).select("g", pl.col("estimate").round(6)).rows()
    [('a', 2.0), ('b', 7.0)]
    """
    frame = own_frame(data)
    observed = observed_rows(frame)
    rows = np.arange(frame.height) if observed is None else observed
    if by is None:
        resamples = new_resamples(frame, ["All"], train=[rows])
    else:
        keys = [as_key(values, "by", observed) for values in columns_of(frame, by, "by")]
        resamples = _groups(frame, rows, keys)
        formulas = offered(fitter, "default_formula") if formulas is None else formulas
        formulas = _without(formulas, [key.name for key in keys])
    resamples = resamples.with_columns(resamples["train"].alias("test"))
    candidates = make_candidates(fitter, formulas, grid, args, frame.columns)
    sweep = sweep and (len(candidates) > 1 or by is not None)
    return fit_all(resamples, candidates, RunOptions(("train",), sweep, n_jobs, progress))


def _groups(frame: pl.DataFrame, rows: Array, keys: list[pl.Series]) -> pl.DataFrame:
    """A resample for each group of `rows`, in the order of its levels, with the group's own columns."""
    members, offsets = sort_codes(*group_codes(keys))
    values = pl.DataFrame(keys)[members[offsets[:-1]]]
    order = np.lexsort([as_factor(column).codes for column in values][::-1])
    values, parts = values[order], np.split(rows[members], offsets[1:-1])
    ids = [", ".join(f"{name}={value}" for name, value in row.items()) for row in values.to_dicts()]
    labels = values.rename({name: f"{name}_label" for name in values.columns if name in RESULTS_COLUMNS})
    scheme = Scheme(group=tuple(values.columns))
    return new_resamples(frame, ids, train=[parts[at] for at in order.tolist()], scheme=scheme).hstack(labels)


def _without(formulas: Any, names: list[str]) -> Any:
    """The `by` columns are constant in each fit, so a dot must not stand for them."""
    if isinstance(formulas, dict):
        return {key: _without(formula, names) for key, formula in formulas.items()}
    if isinstance(formulas, list | tuple):
        return [_without(formula, names) for formula in formulas]
    return without_in_dot(formulas, names) if isinstance(formulas, str) else formulas
