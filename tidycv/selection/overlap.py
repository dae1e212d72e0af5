"""Whether a split's test rows are as new to a candidate as the held-out rows that chose it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import listing
from tidycv.core.levels import group_codes
from tidycv.core.rows import Resample
from tidycv.resample.split import Split


def why_optimistic(parts: Sequence[Resample], split: Split) -> str | None:
    """Why the test score of a candidate that was chosen on `parts` is too good, and the fix. It ends a sentence."""
    if _holds_test_rows(parts, split):
        return (
            "on resamples that hold test rows, so this test score is optimistic; "
            "choose it on crossv_kfold(split.train) or validation_set(split)"
        )
    scheme = parts[0].scheme
    if scheme and scheme.group and _shares_groups(split, scheme.group):
        group = scheme.group[0] if len(scheme.group) == 1 else list(scheme.group)
        return (
            f"on held-out groups of {listing(scheme.group)}, but the test rows share those with the training rows, so "
            f"this score is optimistic for new groups; split with initial_split(data, group={group!r})"
        )
    if scheme and scheme.kind == "windows" != split.scheme.kind and _trains_on_the_future(split, scheme.order_by):
        return (
            "on windows in time, but some test rows are earlier than training rows, so this score is optimistic for "
            "a forecast; split with initial_time_split"
        )
    return None


def _training_rows(split: Split) -> Array:
    return np.concatenate((split.train_idx, split.valid_idx))


def _shares_groups(split: Split, group: tuple[str, ...]) -> bool:
    if not set(group) <= set(split.data.columns):
        return False
    codes, _ = group_codes([split.data.get_column(name) for name in group])
    return bool(np.isin(codes[split.test_idx], codes[_training_rows(split)]).any())


def _trains_on_the_future(split: Split, order_by: str | None) -> bool:
    if order_by is None:
        times = np.arange(split.data.height)
    elif order_by in split.data.columns:
        times = split.data.get_column(order_by).rank("dense").to_numpy()
    else:
        return False
    return bool(np.nanmin(times[split.test_idx]) < np.nanmax(times[_training_rows(split)]))


def _holds_test_rows(parts: Sequence[Resample], split: Split) -> bool:
    """Resamples of the split's own data are judged by row number, and any others by the columns that both have.

    Equal rows can be chance, so values count only if one frame's rows are all among the other's, and then only for a
    test row that has no duplicate in the split's data.
    """
    data, is_used = parts[0].data, _used_rows(parts)
    if data.equals(split.data):
        return bool(is_used[split.test_idx].any())
    schema = split.data.schema
    shared = [name for name, dtype in data.schema.items() if dtype != pl.Object and schema.get(name) == dtype]
    if not shared:
        return False
    used, own = _row_hashes(data, shared).filter(is_used), _row_hashes(split.data, shared)
    is_found = own.is_in(used.implode())
    if not (is_found & own.is_unique()).gather(split.test_idx).any():
        return False
    return is_found.all() or used.is_in(own.implode()).all()


def _used_rows(parts: Sequence[Resample]) -> Array:
    """Flag the rows of any part. Two folds' training parts cover all the others', which keeps leave-one-out linear."""
    is_used = np.zeros(parts[0].data.height, dtype=bool)
    for part in [part for part in parts if part.inverted][:2] + [part for part in parts if not part.inverted]:
        if part.data.height == len(is_used):
            is_used[part.idx] = True
    return is_used


def _row_hashes(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    return pl.DataFrame({str(at): frame.get_column(name) for at, name in enumerate(names)}).hash_rows()
