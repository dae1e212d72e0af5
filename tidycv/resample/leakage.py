"""Find held-out rows that have a twin among the training rows."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.frames import Columns, columns_of
from tidycv.core.levels import group_codes
from tidycv.core.schema import as_resamples
from tidycv.resample.split import Split, final_resample, validation_set


def check_leakage(resamples: pl.DataFrame | Split, by: Columns | None = None) -> pl.DataFrame:
    """Count the held-out rows that equal a training row on the columns `by` (by default, on all).

    Returns `id`, `n_test`, `n_leaked` and `share`. A `Split` gives a row for its validation part and one for its
    test part. Twins flatter flexible models; pass the same columns as `group=` to keep them together.

    >>> tc.check_leakage(tc.crossv_manual({"x": [1, 2, 1, 3]}, [1, 1, 2, 2])).row(0)
    ('1', 2, 1, 0.5)
    """
    if isinstance(resamples, Split):
        parts = [validation_set(resamples)] if len(resamples.valid_idx) else []
        resamples = pl.concat([*parts, final_resample(resamples)] if len(resamples.test_idx) or not parts else parts)
    resamples = as_resamples(resamples, ("id", "train", "test"))
    twins: dict[int, tuple[Array, Array]] = {}
    counts = []
    for train, test in zip(resamples["train"], resamples["test"], strict=True):
        if id(train.data) not in twins:
            codes, _ = group_codes(columns_of(train.data, train.data.columns if by is None else by, "by"))
            twins[id(train.data)] = codes, np.bincount(codes)
        codes, totals = twins[id(train.data)]
        held_out = codes[test.idx]
        if train.inverted:
            # A twin trains unless all its copies are left out. Counting those keeps leave-one-out linear.
            left_out = np.sort(codes[train.rows])
            copies = np.searchsorted(left_out, held_out, "right") - np.searchsorted(left_out, held_out)
            leaked = (copies < totals[held_out]).sum()
        else:
            leaked = np.isin(held_out, codes[train.idx], kind="table").sum()
        counts.append((len(held_out), int(leaked)))
    table = pl.DataFrame(counts, schema=["n_test", "n_leaked"], orient="row").insert_column(0, resamples["id"])
    return table.with_columns(share=(pl.col("n_leaked") / pl.col("n_test")).fill_nan(None))
