"""Whether candidates were scored on the same things."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.metrics.stacked import StackedPredictions


def _odd_pair(stacked: StackedPredictions, prints: Array, among: Array) -> tuple[int, int] | None:
    """A fit whose fingerprint differs from that of the first fit of its resample, after that first fit."""
    chosen = np.flatnonzero(among)
    first = np.zeros(stacked.resample.max() + 1, dtype=np.int64)
    first[stacked.resample[chosen[::-1]]] = chosen[::-1]
    reference = first[stacked.resample[chosen]]
    odd = np.flatnonzero(prints[chosen] != prints[reference])
    return (int(reference[odd[0]]), int(chosen[odd[0]])) if len(odd) else None


def objection(stacked: StackedPredictions, *, common_rows: bool) -> str | None:
    """Why the candidates cannot be ranked, if there is a reason. Results that contradict themselves raise.

    Sets of rows are compared by sums of hashes, which do not depend on order.
    """
    resamples = stacked.resample.max() + 1
    keys = np.sort(stacked.candidate * resamples + stacked.resample)
    if (twice := keys[1:][keys[1:] == keys[:-1]]).size:
        fit = int((stacked.candidate * resamples + stacked.resample == twice[0]).argmax())
        raise ValueError(
            f"{stacked.label(fit)} is repeated on resample {stacked.results['id'][fit]!r}; drop the duplicate, or if "
            "they differ give one another label, with with_columns(candidate=...)"
        )
    if common_rows:
        stacked.keep_common_rows()
    if not stacked.candidate.any():
        return None
    rows = stacked.flat["row"].hash().to_numpy()
    if pair := _odd_pair(stacked, stacked.sums(rows), ~stacked.failed):
        raise ValueError(
            f"{stacked.label(pair[0])} and {stacked.label(pair[1])} hold out different rows under the id "
            f"{stacked.results['id'][pair[0]]!r}; fit all candidates on one resamples frame"
        )
    ranked = ~stacked.lost
    if not ranked.any():
        return None
    held = np.bincount(stacked.candidate)[stacked.candidate]
    if (short := ranked & (held < len(np.unique(stacked.resample[ranked])))).any():
        return f"{stacked.label(short.argmax())} lacks some resamples that others have; fit all on one resamples frame"
    if pair := _odd_pair(stacked, stacked.sums(_truths(stacked.flat).to_numpy() ^ rows), ranked):
        return (
            f"{stacked.label(pair[0])} and {stacked.label(pair[1])} predict different responses; "
            "give them one response and one data set, or wrap the fitter in original_scale()"
        )
    if stacked.scored is not None and (pair := _odd_pair(stacked, stacked.sums(rows * stacked.scored), ranked)):
        fewer, more = sorted(pair, key=lambda fit: stacked.scored_lengths[fit])
        return (
            f"{stacked.label(fewer)} could not predict some rows that {stacked.label(more)} did, so their scores are not "
            "comparable; pass common_rows=True to score the rows that all predicted"
        )
    return None


def _truths(flat: pl.DataFrame) -> pl.Series:
    return flat["truth"].to_physical().hash(1)
