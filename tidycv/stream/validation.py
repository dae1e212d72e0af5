"""Cross-validation of a stream."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, whole_number
from tidycv.core.frames import Columns
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.running.progress import progress_bar
from tidycv.fitting.candidate import Candidate, Formulas, make_candidates
from tidycv.fitting.engine import labels_of
from tidycv.fitting.grid import Grid
from tidycv.fitting.predictions import flat_predictions
from tidycv.formula.syntax.parser import parse_response
from tidycv.metrics.direct import require_weights, weights_for
from tidycv.metrics.metric import Metric, require_metrics
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.standard_errors import SharedTraining
from tidycv.metrics.summaries import Summary
from tidycv.metrics.trials import as_trials, count_trials, has_trials
from tidycv.models.protocol import Fitter
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.stream.folds import FoldRule
from tidycv.stream.solving import Fit, fit_all, surveyed
from tidycv.stream.source import Chunk, Source
from tidycv.stream.tallies import Tally


def cross_validate(
    data: Any,
    fitter: Fitter,
    formulas: Formulas,
    *,
    metrics: Metric | Sequence[Metric],
    fold: str | None = None,
    k: int = 5,
    group: Columns | None = None,
    seed: Seed = None,
    grid: Grid = None,
    progress: bool | None = None,
    **args: Any,
) -> pl.DataFrame:
    """Cross-validate on a polars LazyFrame or a Dask DataFrame, a batch at a time. Gives `collect_metrics`' table.

    `fitter` is `lm`, `glm` or Gaussian `glmnet`. `formulas`, `grid` and the other `args` are as for `map_models`.
    Each label of the column `fold` is held out in turn. Without that, there are `k` folds, by a hash of the `seed`
    with each row's position, or with its `group`, which keeps groups whole. These are not R's folds.
    The `metrics` must be made of sums over rows. `progress` shows or hides a count of the rows read.

    >>> data = pl.LazyFrame({"y": [1, 2, 6, 7], "part": [1, 2, 1, 2]})
    >>> tc.stream.cross_validate(data, tc.lm, "y ~ 1", fold="part", metrics=[tc.mae])["mean"].round(6).to_list()
    [2.5]
    """
    tallies = [Tally.of(metric) for metric in require_metrics([metrics])]
    if not tallies:
        raise SpecError("metrics is empty; give at least one, as in metrics=[tc.rmse]")
    if fold is not None and group is not None:
        raise SpecError("fold= already says where each row goes; drop it or group=")
    groups = tuple(group) if isinstance(group, list | tuple) else (group,)
    rule = FoldRule(fold, () if group is None else groups, whole_number("k", k, 2), fix_seed(seed))
    with gather_notices() as notices, progress_bar(None, progress, "row") as tick:
        source = Source(data, rule, tick)
        candidates = make_candidates(fitter, formulas, grid, args, source.columns)
        survey = surveyed(source, candidates, [tally.metric.weights for tally in tallies])
        sizes = dict(sorted(survey.sizes.items()))
        if len(sizes) < (2 if fold else k) or max(sizes.values()) == 1:
            raise SpecError(
                f"the rows fall into {len(sizes)} folds, of at most {max(sizes.values()):,} rows; give fold= two or "
                "more labels of many rows, or use a smaller k"
            )
        fits = fit_all(source, survey, candidates, list(sizes))
        # One batch cannot tell, since its shares may all be 0 or 1.
        of_trials = [not fit.error and has_trials(_with_weights(fit), survey.rows) for fit in fits]
        sums = source.total(partial(_tally, fits, of_trials, tallies))
        for number, fit in enumerate(fits):
            if (number, 0, "undefined") in sums:
                fit.error = InputError("some predictions are undefined (NaN); use a link that is defined there")
        _report_failures(fits)
        table = _StreamedSummary(candidates, sizes, fits, tallies, sums).table()
        _warn_if_unlike(table.filter(n_failed=0))
    announce(notices)
    return table


def _warn_if_unlike(table: pl.DataFrame) -> None:
    if len(set(map(parse_response, table["formula"]))) > 1:
        warn("the candidates predict different responses, so their scores are not comparable; give them one response")
    elif table["n_unscored"].n_unique() > 1:
        warn("the candidates are scored on different rows, so they are not comparable; drop the incomplete rows first")


def _report_failures(fits: Sequence[Fit]) -> None:
    errors = [(fit, fit.error) for fit in fits if fit.error]
    if len(errors) == len(fits):
        raise errors[0][1]
    for fit, error in errors[:1]:
        warn(f"some fits failed. The first is {fit.settings[0].formula} without fold {fit.held_out}: {error}")


def _with_weights(fit: Fit) -> Any:
    """A model that knows its family and its weights, which is what decides about trials."""
    return fit.model(GeneralizedLinearModel, weights_name=fit.design.weights)


def _tally(fits: Sequence[Fit], of_trials: Sequence[bool], tallies: Sequence[Tally], chunk: Chunk) -> dict[Any, Any]:
    """By fit and setting: the count of "scored" rows, each metric's sums by its position, and any "undefined"."""
    found: dict[tuple[int, int, Any], Any] = {}
    names = list(dict.fromkeys(tally.metric.weights for tally in tallies if tally.metric.weights))
    held_out = {label: chunk.rows.subset(np.flatnonzero(chunk.in_fold(label))) for label in chunk.folds.levels}
    for number, fit in enumerate(fits):
        rows = held_out.get(fit.held_out or "")
        if fit.error or rows is None or not len(rows):
            continue
        model = fit.model()
        pieces = model.scored_with(fit.betas, rows) if len(fit.betas) > 1 else [model.scored(rows, "warn")]
        try:
            pieces[0].require_defined(rows)
        except InputError:
            found[number, 0, "undefined"] = 1
            continue
        weights = [weights_for(rows, name) for name in names]
        if of_trials[number]:
            weights.append(pl.Series("trials", count_trials(_with_weights(fit), rows)))
        for setting, scored in enumerate(pieces):
            flat = pl.DataFrame(flat_predictions([(0, scored)], fit.design.classes, len(rows)) + weights)
            flat = require_weights(flat.drop_nulls(["truth", "pred"]), names)
            found[number, setting, "scored"] = flat.height
            for at, tally in enumerate(tallies if flat.height else ()):
                if of_trials[number] and tally.metric.needs != "numeric":
                    sums = tally.by_trials().sums(as_trials(flat, flat["trials"].to_numpy(), tally.metric.weights))
                else:
                    sums = tally.sums(flat)
                if sums is not None:
                    found[number, setting, at] = sums
    return found


class _Labels(StackedPredictions):
    """The labels of some fits, without their predictions."""

    def __init__(self, results: pl.DataFrame) -> None:
        self.results = results


class _StreamedSummary(Summary):
    """The summary of scores that are known already. Its fits are each candidate's folds in turn."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        sizes: dict[str, int],
        fits: Sequence[Fit],
        tallies: Sequence[Tally],
        sums: dict[tuple[int, int, Any], Any],
    ) -> None:
        places = {
            (setting, fit.held_out): (number, at)
            for number, fit in enumerate(fits)
            for at, setting in enumerate(fit.settings)
        }
        cells = [places[candidate.setting, fold] for candidate in candidates for fold in sizes]
        self.group = self.unit_group = np.repeat(np.arange(len(candidates)), len(sizes))
        self._unit = np.arange(len(cells))
        self.first = self._unit[:: len(sizes)]
        self.is_pooled = np.zeros(len(cells), dtype=bool)
        self.stacked = _Labels(labels_of(candidates)[self.group].with_columns(set=pl.lit("valid")))
        self.metrics = [tally.metric for tally in tallies]
        self.scores = np.array([[t.score(sums.get((*cell, at))) for cell in cells] for at, t in enumerate(tallies)])

        failed = np.array([bool(fits[number].error) for number, _ in cells])
        scored = np.array([sums.get((*cell, "scored"), 0) for cell in cells]) * ~failed
        held_out = np.array(list(sizes.values()))
        self.summarize(failed, np.tile(held_out, len(candidates)) * ~failed, scored)
        self.std_err = self._errors(held_out, scored.reshape(len(candidates), -1) > 0)
        for metric, nulls in zip(self.metrics, np.isnan(self.scores) & (scored > 0), strict=True):
            if nulls.any():
                reason = metric.complaint if metric.domain else f"{metric.name} is undefined there"
                warn(f"{nulls.sum():,} of {len(nulls):,} scores are null: {reason}")
        if self.n_unscored.any():
            warn(f"up to {self.n_unscored.max():,.0f} rows lack a truth or a prediction, and are not scored")

    def _errors(self, held_out: Array, is_scored: Array) -> Array:
        """held_out: (folds,), the size of each. is_scored: (candidates, folds)."""
        errors = np.full(self.mean.shape, np.nan)
        for at, folds in enumerate(map(np.flatnonzero, is_scored)):
            if len(folds) > 1:
                dependence = SharedTraining.of(held_out[folds], held_out.sum() - held_out[folds], is_bootstrap=False)
                errors[:, at] = dependence.std_err(self.deviations[:, self.first[at] + folds])
        return errors
