"""The bootstrap."""

import numpy as np
import polars as pl

from tidycv.core.checks import whole_number
from tidycv.core.frames import Columns, DataLike, own_frame
from tidycv.core.rng import Seed, as_rng
from tidycv.core.scheme import Scheme
from tidycv.resample.cells import new_resamples, numbered
from tidycv.resample.copies import original_rows
from tidycv.resample.drawing.strata import strata_of
from tidycv.resample.units import row_units, units_of


def bootstrap(
    data: DataLike, n: int, *, strata: str | None = None, group: Columns | None = None, seed: Seed = None
) -> pl.DataFrame:
    """Draw the rows, or whole groups, with replacement, `n` times.

    Returns a resamples frame, whose `test` holds the rows not drawn. Without `group`, the rows are those of
    modelr's `bootstrap` and rsample's `bootstraps`. See `crossv_kfold` for `strata` and `group`.

    >>> tc.bootstrap({"x": range(6)}, 2, seed=1)["train"][0].idx
    array([0, 3, 0, 1, 4, 2])
    """
    # A bootstrap of a bootstrap sample draws its rows one by one. Drawing copies together would double the variance.
    units = row_units(own_frame(data)) if group is None else units_of(data, group)
    n = whole_number("n", n)
    layers, rng = strata_of(units, strata), as_rng(seed)

    def draw(count: int) -> np.ndarray:
        return rng.sample(count, n * count, replace=True).reshape(n, count)

    if layers is None:
        drawn = draw(units.count)
    else:
        drawn = np.hstack([members[np.sort(draw(len(members)))] for members in layers.draw_members(units, rng)])
    train = [units.rows(picks) for picks in drawn]
    test = None
    if group is None and (originals := original_rows(data, units.frame)) is not None:
        test = [np.flatnonzero(~np.isin(originals, originals[rows])) for rows in train]
    scheme = Scheme("bootstrap", units.group)
    return new_resamples(units.frame, numbered("Bootstrap", n), train=train, test=test, scheme=scheme)
