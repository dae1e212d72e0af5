"""Cut the predictions of each fit by a column of the data, or by how far ahead they lie."""

import numpy as np
import polars as pl

from tidycv.core.checks import SpecError, brief
from tidycv.core.frames import Columns
from tidycv.core.levels import sorted_groups
from tidycv.metrics.forecasts import horizons, is_backtest
from tidycv.metrics.stacked import StackedPredictions


def by_subgroup(stacked: StackedPredictions, by: Columns) -> StackedPredictions:
    """A fit for each fit and subgroup that it predicts, and a candidate for each candidate and subgroup.

    The results gain the `by` columns as labels. A fit that failed has failed in every subgroup.
    """
    given = list(by) if isinstance(by, list | tuple) else [by]
    if not given or not all(isinstance(name, str) for name in given):
        raise SpecError(f"by takes one or more names of columns, not {brief(by)}; make the column before you resample")
    names = list(dict.fromkeys(map(str, given)))
    keys = pl.DataFrame([_key(stacked, name).alias(_free_name(name, stacked.results)) for name in names])
    subgroup, firsts = sorted_groups(keys.get_columns())
    labels, count = keys[firsts], len(firsts)
    cells = np.repeat(np.arange(len(stacked.lengths)), stacked.lengths) * count + subgroup
    found, lengths = np.unique(cells, return_counts=True)
    of_failures = (np.flatnonzero(stacked.failed)[:, None] * count + np.arange(count)).ravel()
    order = np.argsort(np.append(found, of_failures))
    fits, own = np.divmod(np.append(found, of_failures)[order], count)
    lengths = np.append(lengths, np.zeros_like(of_failures))[order]

    parts = stacked.regrouped(fits, np.argsort(cells, kind="stable"), lengths)
    # The error of a score depends on the share of the subgroup's own rows that is held out.
    share = lengths / np.maximum(stacked.lengths[fits], 1)
    parts.results = parts.results.with_columns(pl.col("n_train") * share).hstack(labels[own])
    parts.candidate = np.unique(stacked.candidate[fits] * count + own, return_inverse=True)[1]
    return parts


def _key(stacked: StackedPredictions, name: str) -> pl.Series:
    """A column of the data called `horizon` counts only where there is no horizon in time."""
    cell = stacked.cells(np.zeros(1, dtype=np.int64))[0]
    is_column = cell is not None and name in cell.data.columns
    if name == "horizon" and (is_backtest(stacked) or not is_column):
        return horizons(stacked)
    return stacked.data_column(name, "by")


def _free_name(name: str, results: pl.DataFrame) -> str:
    return f"{name}_data" if name in results.columns else name
