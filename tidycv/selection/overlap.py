"""Whether the resamples that chose a candidate held any of a split's test rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.rows import Resample
from tidycv.resample.split import Split


def holds_test_rows(parts: Sequence[Resample], split: Split) -> bool:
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
