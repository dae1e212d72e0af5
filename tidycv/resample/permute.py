"""Permutations, for null distributions."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement
from tidycv.core.checks import whole_number
from tidycv.core.frames import Columns, DataLike, columns_of, own_frame
from tidycv.core.rng import Seed, as_rng
from tidycv.core.schema import objects
from tidycv.core.scheme import Scheme
from tidycv.resample.cells import empty_rows, numbered


@dataclass(frozen=True, eq=False, repr=False)
class Permutation:
    """`data` with the rows of some `columns` in the order `idx`. It goes wherever data goes."""

    data: pl.DataFrame
    columns: tuple[str, ...]
    idx: Array
    scheme: ClassVar[Scheme] = Scheme("permutation")

    def to_polars(self) -> pl.DataFrame:
        """The permuted frame."""
        others = self.data if len(self) == self.data.height else self.data[np.sort(self.idx)]  # without empty rows
        return others.with_columns(self.data.get_column(name).gather(self.idx) for name in self.columns)

    def __len__(self) -> int:
        return len(self.idx)

    def __repr__(self) -> str:
        return f"<Permutation of {', '.join(self.columns)}>"


def permute(data: DataLike, n: int, columns: Columns, *, seed: Seed = None) -> pl.DataFrame:
    """Shuffle the named `columns` together against the others, `n` times, with the rows of modelr's `permute`.

    Returns `id` and `perm`, whose cells have `.to_polars()`. Use `map_resamples(..., on="perm")` on it.

    >>> tc.permute({"x": [1, 2, 3], "y": [4, 5, 6]}, 2, "y", seed=4)["perm"][0].to_polars()["y"].to_list()
    [6, 4, 5]
    """
    frame, n, rng = own_frame(data), whole_number("n", n), as_rng(seed)
    names = tuple(values.name for values in columns_of(frame, columns, "columns"))
    rows = complement(empty_rows(frame), frame.height)
    cells = [Permutation(frame, names, rows[rng.sample(len(rows))]) for _ in range(n)]
    return pl.DataFrame([pl.Series("id", numbered("Permutation", n)), objects("perm", cells)])
