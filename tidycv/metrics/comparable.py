"""Whether candidates were scored on the same things."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.running.notices import warn
from tidycv.metrics.fields import by_fit, field
from tidycv.metrics.stacked import StackedPredictions

_COMMON_ROWS = "pass common_rows=True to score the rows that all predicted"


def _fingerprints(stacked: StackedPredictions, hashes: pl.Expr) -> Array:
    """For each fit, one number for the hashes of its predictions.

    The hashes are summed, so that the order of the rows does not matter, and shortened, so that no sum overflows.
    """
    flat = stacked.flat if stacked.scored is None else stacked.flat.with_columns(scored=stacked.scored)
    return by_fit(flat, stacked.lengths, (hashes // 2**30).sum()).to_numpy()


def _odd_pair(stacked: StackedPredictions, hashes: pl.Expr, among: Array) -> tuple[int, int] | None:
    """Two of the flagged fits that share a resample, but differ in the hashes of their predictions."""
    sums = _fingerprints(stacked, hashes)
    fits = np.flatnonzero(among)
    first_of_resample = np.zeros(stacked.resample.max() + 1, dtype=np.int64)
    first_of_resample[stacked.resample[fits[::-1]]] = fits[::-1]
    reference = first_of_resample[stacked.resample[fits]]
    odd = np.flatnonzero(sums[fits] != sums[reference])
    return (int(reference[odd[0]]), int(fits[odd[0]])) if len(odd) else None


def _are_laid_out_alike(stacked: StackedPredictions) -> bool:
    """Whether each candidate in turn repeats the resamples, rows and truths of the first, and scores the same ones.

    That is so after one call of `map_models`, and is far quicker to see than by hashing.
    """
    count, fits = int(stacked.candidate.max()) + 1, len(stacked.candidate)
    if fits % count or stacked.failed.any() or (stacked.candidate != np.arange(fits) // (fits // count)).any():
        return False

    def repeats(values: Array) -> bool:
        return bool(((lines := values.reshape(count, -1))[1:] == lines[0]).all())

    if not (repeats(stacked.resample) and repeats(stacked.lengths)):
        return False
    columns, size = (stacked.flat["row"], stacked.flat["truth"]), stacked.flat.height // count
    return all(values[size:].equals(values[:-size]) for values in columns) and (
        stacked.scored is None or repeats(stacked.scored)
    )


def _require_distinct_fits(stacked: StackedPredictions) -> None:
    keys = stacked.candidate * (stacked.resample.max() + 1) + stacked.resample
    ordered = np.sort(keys)
    if (twice := ordered[1:][np.diff(ordered) == 0]).size:
        fit = int((keys == twice[0]).argmax())
        raise InputError(
            f"{stacked.label(fit)} is repeated on resample {stacked.results['id'][fit]!r}; drop the duplicate, or if "
            "they differ give one another label, with with_columns(candidate=...)"
        )


def warn_if_unlike(stacked: StackedPredictions) -> None:
    """Give the `objection`, for a verb that has no `common_rows`."""
    if reason := objection(stacked, common_rows=False, for_unlike_rows="impute, or drop the incomplete rows first"):
        warn(reason)


def objection(stacked: StackedPredictions, *, common_rows: bool, for_unlike_rows: str = _COMMON_ROWS) -> str | None:
    """Why the candidates cannot be ranked, if there is a reason. Results that contradict themselves raise an error."""
    _require_distinct_fits(stacked)
    if common_rows:
        stacked.keep_common_rows()
    if not stacked.candidate.any() or _are_laid_out_alike(stacked):
        return None
    rows = field("row").hash()
    if pair := _odd_pair(stacked, rows, ~stacked.failed):
        raise InputError(
            f"{stacked.label(pair[0])} and {stacked.label(pair[1])} hold out different rows under the id "
            f"{stacked.results['id'][pair[0]]!r}; fit all candidates on one resamples frame"
        )
    ranked = ~stacked.across_candidate(stacked.failed)
    if not ranked.any():
        return None
    resamples = np.bincount(stacked.candidate)[stacked.candidate]
    if (short := ranked & (resamples < len(np.unique(stacked.resample[ranked])))).any():
        return f"{stacked.label(short.argmax())} lacks some resamples that others have; fit all on one resamples frame"
    if pair := _odd_pair(stacked, field("truth").to_physical().hash(1) ^ rows, ranked):
        return (
            f"{stacked.label(pair[0])} and {stacked.label(pair[1])} predict different responses; "
            "give them one response and one data set, or write log(y) in the formula, in place of any recipe step on "
            "the outcome, and wrap the fitter in original_scale()"
        )
    if stacked.scored is not None and (pair := _odd_pair(stacked, rows * field("scored"), ranked)):
        fewer, more = sorted(pair, key=lambda fit: stacked.scored_lengths[fit])
        return (
            f"{stacked.label(fewer)} could not predict some rows that {stacked.label(more)} did, so their scores "
            f"are not comparable; {for_unlike_rows}"
        )
    return None


def differ_only_in_threshold(stacked: StackedPredictions, candidates: Array) -> bool:
    """Whether two of these candidates make different classes of the same probabilities."""
    if len(candidates) < 2 or "prob" not in stacked.flat.columns:
        return False
    rows = field("row").hash()
    hashes = {"prob": field("prob").hash(1) ^ rows, "pred": field("pred").to_physical().hash(1) ^ rows}
    fits = pl.DataFrame({name: _fingerprints(stacked, each) for name, each in hashes.items()})
    is_compared = np.isin(stacked.candidate, candidates) & ~stacked.gives_only_classes
    found = fits.with_columns(candidate=stacked.candidate).filter(is_compared).group_by("candidate").sum()
    return found.n_unique(["prob", "pred"]) > found["prob"].n_unique()
