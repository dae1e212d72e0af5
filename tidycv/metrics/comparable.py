"""Whether candidates were scored on the same things."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.metrics.cells import Cells


def _odd_pair(cells: Cells, prints: Array, among: Array) -> tuple[int, int] | None:
    """A cell whose fingerprint differs from that of the first cell of its resample, after that first cell."""
    chosen = np.flatnonzero(among)
    first = np.zeros(cells.resample.max() + 1, dtype=np.int64)
    first[cells.resample[chosen[::-1]]] = chosen[::-1]
    reference = first[cells.resample[chosen]]
    odd = np.flatnonzero(prints[chosen] != prints[reference])
    return (int(reference[odd[0]]), int(chosen[odd[0]])) if len(odd) else None


def objection(cells: Cells, *, common_rows: bool) -> str | None:
    """Why the candidates cannot be ranked, if there is a reason. Results that contradict themselves raise.

    Sets of rows are compared by sums of hashes, which do not depend on order.
    """
    resamples = cells.resample.max() + 1
    keys = np.sort(cells.candidate * resamples + cells.resample)
    if (twice := keys[1:][keys[1:] == keys[:-1]]).size:
        cell = int((cells.candidate * resamples + cells.resample == twice[0]).argmax())
        raise ValueError(
            f"{cells.label(cell)} is repeated on resample {cells.results['id'][cell]!r}; drop the duplicate, or if "
            "they differ give one another label, with with_columns(candidate=...)"
        )
    if common_rows:
        cells.keep_common_rows()
    if not cells.candidate.any():
        return None
    rows = cells.flat["row"].hash().to_numpy()
    if pair := _odd_pair(cells, cells.sums(rows), ~cells.failed):
        raise ValueError(
            f"{cells.label(pair[0])} and {cells.label(pair[1])} hold out different rows under the id "
            f"{cells.results['id'][pair[0]]!r}; fit all candidates on one resamples frame"
        )
    ranked = ~cells.lost
    if not ranked.any():
        return None
    held = np.bincount(cells.candidate)[cells.candidate]
    if (short := ranked & (held < len(np.unique(cells.resample[ranked])))).any():
        return f"{cells.label(short.argmax())} lacks some resamples that others have; fit all on one resamples frame"
    if pair := _odd_pair(cells, cells.sums(_truths(cells.flat).to_numpy() ^ rows), ranked):
        return (
            f"{cells.label(pair[0])} and {cells.label(pair[1])} predict different responses; "
            "give them one response and one data set, or wrap the fitter in original_scale()"
        )
    if cells.scored is not None and (pair := _odd_pair(cells, cells.sums(rows * cells.scored), ranked)):
        fewer, more = sorted(pair, key=lambda cell: cells.scored_lengths[cell])
        return (
            f"{cells.label(fewer)} could not predict some rows that {cells.label(more)} did, so their scores are not "
            "comparable; pass common_rows=True to score the rows that all predicted"
        )
    return None


def _truths(flat: pl.DataFrame) -> pl.Series:
    return flat["truth"].to_physical().hash(1)
