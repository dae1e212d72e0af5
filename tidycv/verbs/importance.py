"""Which columns a model's held-out score depends on."""

from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing, whole_number
from tidycv.core.frames import DataLike, floats
from tidycv.core.rng import Seed, as_rng
from tidycv.core.rows import AlteredRows, Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.schema import as_results
from tidycv.core.variables import missing, take
from tidycv.fitting.predictions import scored_frame
from tidycv.formula.syntax.terms import terms_of
from tidycv.metrics.direct import weights_for
from tidycv.metrics.metric import Metric, one_metric, ready_for
from tidycv.metrics.stacked import StackedPredictions, held_out
from tidycv.metrics.standard_errors import Dependence, dependence_of
from tidycv.metrics.summaries import Summary
from tidycv.metrics.trials import are_shares, as_trials, trials_of
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import HasExposure, Predicts, has
from tidycv.verbs.altered import copies_of
from tidycv.verbs.fit_and_rows import Fit
from tidycv.verbs.grids import predictors_of

# How many rows are predicted, and how many are scored, in one call.
_PREDICTED_ROWS = 50_000
_SCORED_ROWS = 250_000
Shuffles = Callable[[int], list[Array]]  # the shuffles of so many rows


def permutation_importance(
    results: Any, metric: Metric, *, data: DataLike = None, repeats: int = 5, seed: Seed = None
) -> pl.DataFrame:
    """How much worse the held-out score gets when one column of the data is shuffled, largest first.

    Returns `variable`, `importance` and `std_err`, after `candidate` if there are several. Each fit's model predicts
    its held-out rows again, `repeats` times for each column that it reads. `importance` is the mean over the
    resamples, and `std_err` allows for the luck of both the held-out and the training rows.

    In place of results it takes one model, with rows that it was not fitted to as `data`. `std_err` is then null.

    >>> data = tc.datasets.cubic(100).with_columns(noise=tc.Rng(1).rnorm(100))
    >>> results = tc.crossv_kfold(data, seed=1).pipe(tc.map_models, tc.lm, "y ~ noise + poly(x, 3)")
    >>> tc.permutation_importance(results, tc.rmse, seed=1)["variable"].to_list()
    ['x', 'noise']
    """
    repeats, rng = whole_number("repeats", repeats), as_rng(seed)
    if has(results, Predicts) != (data is not None):
        raise SpecError("call permutation_importance(model, metric, data=rows), or give it results without data")
    metric = one_metric(metric, "importance is measured by one metric; give just one")
    # The candidates of one resample get the same shuffles, so that their differences are not the luck of the draw.
    shuffles = cache(lambda resample, n: [rng.sample(n) for _ in range(repeats)])
    if data is None:
        table = _of_results(results, metric, shuffles)
    else:
        table = _of_model(results, Rows.of(data), metric, partial(shuffles, 0))
    if len(lost := table.filter(pl.col("importance").is_null())["variable"].unique(maintain_order=True)):
        warn(
            f"the importance of {listing(lost)} is null: it is constant within every held-out part, as the groups of "
            f"grouped folds are, or its shuffled rows have no {metric.name}, or it is also an offset or exposure, "
            "which must stay with its row; in that case give the term a copy of the column"
        )
    return table


def _of_model(model: Any, data: Rows, metric: Metric, shuffles: Shuffles) -> pl.DataFrame:
    if len(data) < 2:
        raise InputError("one row cannot be shuffled; give data more rows")
    metric(model, data)  # this refuses what cannot be scored, and warns of rows that are left out
    with gather_notices():
        losses = _losses(adapt(model), data, metric, shuffles)
    return _table([losses], None, 1)


def _of_results(results: pl.DataFrame, metric: Metric, shuffles: Callable[[int, int], list[Array]]) -> pl.DataFrame:
    summary = _held_out_scores(results, metric)
    stacked, (metric,) = summary.stacked, summary.metrics

    def losses_of(fit: int) -> dict[str, float | None]:
        test = Rows.of(stacked.results["test"][fit])
        return _losses(stacked.model(fit), test, metric, partial(shuffles, stacked.resample[fit]))

    tables = []
    for candidate, first in enumerate(summary.first):
        fits = np.flatnonzero((summary.group == candidate) & (stacked.scored_lengths > 0))
        with gather_notices():  # they were given when the results were made
            losses = [losses_of(fit) for fit in fits.tolist()]
        table = _table(losses, dependence_of(stacked, fits), _widening(stacked, fits))
        tables.append(table.select(pl.lit(stacked.label(first)).alias("candidate"), pl.all()))
    return pl.concat(tables) if len(tables) > 1 else tables[0].drop("candidate")


def _widening(stacked: StackedPredictions, fits: Array) -> float:
    """How much larger the error of an importance is than the spread over the resamples shows.

    An importance is about a product: the effect that the training rows found, times the effect in the held-out rows.
    Each is as unsure as the other, but the resamples share their training rows, and so show only the second. Where
    every row plays both parts, the two errors add. In windows of time they are nearly independent.
    """
    return 2**0.5 if set(stacked.kinds(fits)) == {"windows"} else 2.0


def _table(fits: list[dict[str, float | None]], dependence: Dependence | None, widening: float) -> pl.DataFrame:
    """Summarize the losses of one candidate's fits. A fit loses nothing by a column that it does not read."""
    names = list(dict.fromkeys(name for losses in fits for name in losses))
    values = np.array([[losses.get(name) or 0.0 for name in names] for losses in fits])
    values[:, [all(losses.get(name) is None for losses in fits) for name in names]] = np.nan
    mean = values.mean(axis=0)
    std_err = widening * dependence.std_err((values - mean).T) if dependence else np.full(len(names), np.nan)
    numbers = floats("importance", mean), floats("std_err", std_err)
    table = pl.DataFrame([pl.Series("variable", names, pl.String), *numbers])
    return table.sort("importance", descending=True, nulls_last=True, maintain_order=True)


def _held_out_scores(results: pl.DataFrame, metric: Metric) -> Summary:
    """The scores before any shuffling, which must all exist."""
    results = as_results(results, "set", "model", "train", "test", "n_train")
    if not (results := held_out(results, "permutation_importance")).height:
        raise InputError("importance needs held-out rows, and these results have none; use map_models or last_fit")
    summary = Summary(StackedPredictions(results), [metric], None)
    if summary.is_pooled.any():
        raise InputError("one held-out row cannot be shuffled; use crossv_kfold in place of leave-one-out")
    if (unscored := np.isnan(summary.mean[0])).any():
        label = summary.stacked.label(summary.first[unscored.argmax()])
        raise InputError(f"{label} has no {metric.name} on some resamples; filter those out, or the candidate")
    return summary


def _losses(model: Model, test: Rows, metric: Metric, shuffles_for: Shuffles) -> dict[str, float | None]:
    """For each column that one fit reads, the mean loss from shuffling it among the scored rows; None if constant."""
    before = model.scored(test, "null")
    is_scored = np.flatnonzero(~missing(before.truth) & ~before.prediction.missing())
    test, before = test.subset(test.idx[is_scored]), before.take(is_scored)
    frame, n = test.to_polars(), len(test)
    has_shares = metric.needs != "numeric" and are_shares(scored_frame(before))
    trials = trials_of(model, test) if has_shares else None
    scorer, scored_rows = (metric, n) if trials is None else (metric.by_trials(), 2 * n)

    def flat_of(scored: Scored) -> pl.DataFrame:
        """The predictions of some copies of the test rows, as the metric reads them."""
        flat = scored_frame(scored.for_ranking() if metric.reads_ranks else scored)
        if metric.weights:
            flat = flat.with_columns(pl.concat([weights_for(test, metric.weights)] * (flat.height // n)))
        return flat if trials is None else as_trials(flat, np.tile(trials, flat.height // n), metric.weights)

    # A small held-out part is predicted for several shuffles at a time, and scored for several columns at a time.
    shuffles, step = shuffles_for(n), max(1, _PREDICTED_ROWS // n)
    can_shuffle = _variables(frame, model)
    columns = {name: frame.get_column(name).alias("") for name in can_shuffle}
    varying = [name for name, values in columns.items() if values.ne_missing(values.head(1)).any()]
    after: dict[str, list[float]] = {name: [] for name in varying if can_shuffle[name]}
    original = Rows(frame)
    for start in range(0, len(shuffles), step):
        shuffle = np.concatenate(shuffles[start : start + step])
        copies = copies_of(original, len(shuffle) // n)
        # The truth is not shuffled, even where the response reads the same column.
        truth = take(before.truth, np.arange(len(shuffle)) % n)
        names, together = list(after), max(1, _SCORED_ROWS // len(shuffle))
        for batch in (names[first : first + together] for first in range(0, len(names), together)):
            shuffled = (AlteredRows(copies, columns[name].gather(shuffle).alias(name)) for name in batch)
            flats = [flat_of(Scored(truth, model.prediction(rows, "null"))) for rows in shuffled]
            for name, scores in zip(batch, _scores(scorer, flats, scored_rows), strict=True):
                after[name].extend(scores)
    sign = metric.loss_sign
    baseline = _scores(scorer, [flat_of(before)], scored_rows).item()
    return {name: sign * float(np.mean(after[name]) - baseline) if name in after else None for name in columns}


def _scores(metric: Metric, flats: list[pl.DataFrame], n: int) -> Array:
    """The score of each run of `n` rows, (flats, runs). All are NaN in a frame that lacks a prediction."""
    scores = np.full((len(flats), flats[0].height // n), np.nan)
    complete = [at for at, flat in enumerate(flats) if not flat["pred"].has_nulls()]
    for _, run in groupby(complete, lambda at: flats[at].schema):  # a user's model may give other classes each time
        alike = list(run)
        flat = ready_for([metric], pl.concat(flats[at] for at in alike))
        scores[alike] = metric.score_fits(flat, np.full(flat.height // n, n))[0].reshape(len(alike), -1)
    return scores


def _variables(frame: pl.DataFrame, model: Any) -> dict[str, bool]:
    """The columns whose effects a model learned, and whether each can be shuffled.

    An offset or an exposure says how much each row is at risk, and must stay with its row. So a column that is both
    in an offset and in a term cannot be shuffled.
    """
    predictors, blueprint = predictors_of(frame, model), Fit.of(model).blueprint
    terms = blueprint.terms if blueprint else terms_of(model.formula, frame.columns)
    fixed = {name for node in terms.offsets for name in node.names()}
    if has(model, HasExposure):
        fixed.add(model.exposure)
    in_terms = {name for node in terms.predictors for name in node.names()}
    return {name: name not in fixed for name in predictors if name in in_terms or name not in fixed}
