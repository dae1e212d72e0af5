"""Correct a model's score on its own rows for overfitting, by the bootstrap."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, complement, offsets_of
from tidycv.core.checks import InputError
from tidycv.core.rows import Resample
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.schema import as_results, finishers
from tidycv.core.scheme import Scheme
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.engine import RunOptions, fit_all
from tidycv.metrics.comparable import warn_if_unlike
from tidycv.metrics.intervals import by_candidate_and_metric
from tidycv.metrics.metric import Metric
from tidycv.metrics.scoring import score
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.summaries import Summary
from tidycv.resample.cells import empty_rows, new_resamples, shared_data

_OUT_OF_BAG = 0.632  # Efron's weight
_BATCH = 2**21  # predictions that are held at a time


def optimism(results: pl.DataFrame, *metrics: Metric) -> pl.DataFrame:
    """Estimate how each candidate's fit to all the rows will score on new ones, from its results on a `bootstrap`.

    Returns `candidate`, `metric`, and four scores. `apparent` is that fit's score on its own rows, and `out_of_bag` the
    mean score on the rows that a sample lacks. `corrected` is Harrell's: `apparent`, less the mean by which a sample's
    fit does better on that sample than on all the rows. `boot632` is `0.368 * apparent + 0.632 * out_of_bag`.

    Both are too kind to a model that can learn its rows by heart, such as a forest. For that, cross-validate.

    >>> results = tc.bootstrap(tc.datasets.cubic(), 50, seed=1).pipe(tc.map_models, tc.lm, "y ~ poly(x, 3)")
    >>> tc.optimism(results, tc.rmse).select(pl.col("apparent", "corrected").round(2)).row(0)
    (0.96, 1.12)
    """
    results = finishers(as_results(results, "set", "model", "train", "n_train")).filter(set="valid")
    stacked = StackedPredictions(results) if results.height else None
    if stacked is None or set(stacked.kinds(np.arange(results.height))) != {"bootstrap"}:
        raise InputError("optimism needs results on bootstrap samples; fit the models on bootstrap(data, 200)")
    warn_if_unlike(stacked)
    chosen = stacked.metrics(metrics)
    summary = Summary(stacked, chosen, pooled=False)
    apparent, excess = np.full((2, *summary.mean.shape), np.nan)
    for places, candidates, samples in _runs(stacked):
        apparent[:, places], excess[:, places] = _apparent_and_excess(candidates, samples, chosen)
    numbers = {
        "apparent": apparent,
        "out_of_bag": summary.mean,
        "corrected": apparent - excess,
        "boot632": (1 - _OUT_OF_BAG) * apparent + _OUT_OF_BAG * summary.mean,
    }
    return by_candidate_and_metric(results["candidate"].gather(summary.first), chosen, numbers)


def _runs(stacked: StackedPredictions) -> Iterator[tuple[list[int], list[Candidate], list[Resample]]]:
    """The candidates that share a fitter and their samples, and so can be swept together. None has a failed fit."""
    models = stacked.results["model"].to_list()
    runs: dict[tuple[int, ...], tuple[list[int], list[Candidate], list[Resample]]] = {}
    for place in np.unique(stacked.candidate[~stacked.across_candidate(stacked.failed)]).tolist():
        own = [models[fit] for fit in np.flatnonzero(stacked.candidate == place).tolist()]
        samples = [model.train for model in own]
        places, candidates, _ = runs.setdefault((id(own[0].candidate.fitter), *map(id, samples)), ([], [], samples))
        places.append(place)
        candidates.append(own[0].candidate)
    return iter(runs.values())


def _apparent_and_excess(
    candidates: list[Candidate], samples: list[Resample], metrics: Sequence[Metric]
) -> tuple[Array, Array]:
    """Each has the shape (metrics, candidates). All the rows count as one more sample, whose excess is 0."""
    frame = shared_data(samples)
    everything = complement(empty_rows(frame), frame.height)
    trains = [everything, *(sample.rows for sample in samples)]
    step = max(1, _BATCH // (len(everything) * len(candidates)))
    ids, tests = [str(at) for at in range(len(trains))], [everything] * len(trains)
    resamples = new_resamples(frame, ids, train=trains, test=tests, scheme=samples[0].scheme or Scheme("bootstrap"))
    batches = [_scores(candidates, part, metrics) for part in resamples.iter_slices(step)]
    on_own, on_all = np.concatenate(batches, axis=-1)
    return on_all[..., 0], (on_own - on_all)[..., 1:].mean(axis=-1)


def _scores(candidates: list[Candidate], resamples: pl.DataFrame, metrics: Sequence[Metric]) -> Array:
    """Each fit's scores on its own rows, and on all: (2, metrics, candidates, resamples). It predicts each row once."""
    with gather_notices():  # they were given when the results were made
        on_all = StackedPredictions(fit_all(resamples, candidates, RunOptions(("valid",))))
    for label, error in on_all.results["candidate", "error"].drop_nulls().head(1).rows():
        warn(f"{label} cannot be corrected, since it fails on all the rows: {error}")
    everything = resamples["test"][0]
    place_of_row = np.zeros(everything.data.height, dtype=np.int64)
    place_of_row[everything.idx] = np.arange(len(everything))
    own_rows = [place_of_row[train.idx] for train in resamples["train"]] * len(candidates)
    lengths = np.array([len(rows) for rows in own_rows]) * ~on_all.failed
    starts = offsets_of(on_all.lengths)
    places = np.concatenate(
        [start + rows[:length] for start, rows, length in zip(starts, own_rows, lengths, strict=False)]
    )
    on_own = on_all.regrouped(np.arange(len(lengths)), places, lengths)
    return np.array([score(each, metrics) for each in (on_own, on_all)]).reshape(2, len(metrics), len(candidates), -1)
