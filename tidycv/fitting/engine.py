"""Turn candidates and resamples into a results frame."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, repeat
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.levels import Factor
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.garbage import collector_paused
from tidycv.core.running.notices import Notice, announce, gather_notices, warn
from tidycv.core.running.progress import progress_bar
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.schema import MAX_PREDICTIONS, RESAMPLES_COLUMNS, RESULTS_COLUMNS, beside, objects
from tidycv.core.variables import Variable
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.grid import grid_column
from tidycv.fitting.lazy_model import LazyModel, SweptEstimates, unpack
from tidycv.fitting.predictions import common_classes, flat_predictions, predictions_column
from tidycv.fitting.refit import Failure, Job, Refit, Refitter
from tidycv.fitting.workers import run_jobs, worker_count
from tidycv.models.boundary.calling import parameters_of
from tidycv.models.outputs.left_side import left_side
from tidycv.models.outputs.scored import Scored, warn_of_unscored
from tidycv.models.protocol import PredictionBlock, Tick
from tidycv.resample.cells import shared_data
from tidycv.resample.folds import Folds
from tidycv.sweeps.table import sweep_of

# Refitted models are kept while all their training parts together hold at most this many values.
_KEPT_VALUES = 2e7
_ONE = np.ones(1, dtype=bool)


@dataclass(frozen=True)
class RunOptions:
    """`sets` names what each fit predicts: "valid" or "test" for the held-out rows, and "train"."""

    sets: tuple[str, ...]
    sweep: bool = True
    n_jobs: int | None = None
    progress: bool | None = None


def fit_all(resamples: pl.DataFrame, candidates: Sequence[Candidate], options: RunOptions) -> pl.DataFrame:
    """The results frame: for each candidate, each set, and in that each resample."""
    run = Run(resamples, candidates, options)
    with gather_notices() as notices, progress_bar(run.pending.size, options.progress) as tick:
        run.fit(tick)
    return run.reported(notices)


class Run:
    """The fits of some candidates on some resamples. `pending` flags those still to make: (candidates, folds)."""

    def __init__(self, resamples: pl.DataFrame, candidates: Sequence[Candidate], options: RunOptions) -> None:
        if options.n_jobs is not None:
            worker_count(options.n_jobs)
        fitter, given = candidates[0].fitter, candidates[0].setting.args
        if fitter and parameters_of(fitter).required - given.keys():  # a real fit will say which argument is missing
            options = replace(options, sweep=False)
        self.resamples, self.candidates, self.options = resamples, candidates, options
        self.train, test = resamples["train"].to_list(), resamples["test"].to_list()
        self.data = Rows(shared_data([*self.train, *test]))
        sides = [self.train if name == "train" else test for name in options.sets]
        self.response = _response(candidates[0], self.data)
        classes = len(self.response.used()) if isinstance(self.response, Factor) else 0
        self.folds = Folds(self.data.frame, self.train * len(sides), _targets(sides, len(candidates), classes))
        self.pending = np.ones((len(candidates), len(self.folds)), dtype=bool)
        self.kept: dict[tuple[int, int], Any] = {}
        self.models: list[Any] = []  # for each candidate and resample
        self.blocks: list[PredictionBlock] = []
        self.places = {candidate.setting: at for at, candidate in enumerate(candidates)}
        self.failures: dict[tuple[int, int], Failure] = {}

    def fit(self, tick: Tick, share: float = 1) -> None:
        """Make all the fits. They are this `share` of those whose models may be in memory together."""
        if self.options.sweep:
            self._sweep(tick)
        self._refit(tick, share)
        self.pending[:] = False
        self.models = self._models()

    def adopt(self, part: "Run", start: int) -> None:
        """Take over the fits of our candidates from a run of one set, whose resamples are ours from number `start`."""
        count = len(part.train)
        shared = {theirs: self.places[setting] for setting, theirs in part.places.items() if setting in self.places}
        self.models = self.models or [None] * self.pending.size
        for theirs, ours in shared.items():
            self.pending[ours, start : start + count] = False
            first = ours * len(self.train) + start
            self.models[first : first + count] = part.models[theirs * count : (theirs + 1) * count]
        for (theirs, fold), failure in part.failures.items():
            if theirs in shared:
                self.failures[shared[theirs], start + fold] = failure
        for block in part.blocks:
            if block.setting in self.places:
                self.blocks.append(replace(block, first_fold=start + block.first_fold))

    def reported(self, notices: Iterable[Notice]) -> pl.DataFrame:
        """The results, with each warning given once. If every fit failed, this raises the first one's error."""
        made = np.count_nonzero(~self.pending)
        if len(self.failures) == made:
            first = next(iter(self.failures.values()))
            raise unpack(first.error) or RuntimeError(first.message)
        results = self.results()
        announce(notices)
        if self.failures:
            (candidate, fold), first = min(self.failures.items(), key=lambda item: item[0])
            resample = self.resamples["id"][fold % self.resamples.height]
            warn(
                f"{len(self.failures):,} of {made:,} fits failed; see the error column. The first is "
                f"{self.candidates[candidate].label} on {resample}: {first.message}"
            )
        return results

    def _sweep(self, tick: Tick) -> None:
        if (sweep := sweep_of(self.candidates[0].fitter)) is None:
            return
        ticks: list[int] = []

        def count(fits: int) -> None:
            ticks.append(fits)
            tick(fits)

        with one_blas_thread():
            for block in sweep(list(self.places), self.data, self.folds, count):
                if block.done.any():
                    self.pending[self.places[block.setting], block.first_fold :][: len(block.done)] = ~block.done
                    self.blocks.append(block)
        tick(int((~self.pending).sum()) - sum(ticks))  # what the sweep tried and gave up is still to do

    def _refit(self, tick: Tick, share: float) -> None:
        count, sets = len(self.train), len(self.options.sets)
        pending = np.logical_or.reduce(self.pending.reshape(len(self.candidates), sets, count), axis=1)
        resamples = np.flatnonzero(pending.any(axis=0)).tolist()
        if not resamples:
            return
        # A job is a resample, so that its candidates share what is learned from it. Few resamples are cut up.
        cuts = -(-worker_count(self.options.n_jobs) // len(resamples))
        work = [
            (resample, part.tolist())
            for resample in resamples
            for part in np.array_split(np.flatnonzero(pending[:, resample]), cuts)
            if len(part)
        ]
        jobs = [self._job(resample, part) for resample, part in work]
        values = (pending * self.folds.train_sizes[:count]).sum() * self.data.frame.width
        keep = pending.sum() <= 20 * share or values <= _KEPT_VALUES * share
        worker = Refitter(keep=keep, shortcut=self.options.sweep)
        sizes = iter([len(part) * sets for _, part in work])
        found = run_jobs(worker, self.data.frame, jobs, self.options.n_jobs, lambda n: tick(sum(islice(sizes, n))))
        for (resample, part), refits in zip(work, found, strict=True):
            for at, refit in zip(part, refits, strict=True):
                self._record(at, resample, refit)

    def _job(self, resample: int, candidates: list[int]) -> Job:
        train, targets = self.train[resample], tuple(self.folds.targets[resample :: len(self.train)])
        return Job([self.candidates[at] for at in candidates], train.rows, train.inverted, targets, train.scheme)

    def _record(self, at: int, resample: int, refit: Refit) -> None:
        self.kept[at, resample] = refit.model
        for fold, part in zip(range(resample, len(self.folds), len(self.train)), refit.parts, strict=True):
            if isinstance(part, Failure):
                self.failures[at, fold] = part
            elif part:
                self.blocks.append(
                    PredictionBlock(self.candidates[at].setting, part.truth, part.prediction, _ONE, fold)
                )

    @collector_paused()
    def _models(self) -> list[LazyModel]:
        """A model for each candidate and resample."""
        swept = {block.setting: SweptEstimates(block.estimates) for block in self.blocks if block.estimates}
        folds, models = range(len(self.train)), list[LazyModel]()
        for candidate in self.candidates:
            models += map(LazyModel, repeat(candidate), self.train, repeat(swept.get(candidate.setting)), folds)
        for (at, resample), fitted in self.kept.items():
            model = models[at * len(self.train) + resample]
            model.kept_fit, model.swept = fitted, None
        return models

    def _predictions(self, failed: Array) -> pl.Series:
        folds, pieces = self.folds, [Scored(block.truth, block.prediction) for block in self.blocks]
        starts = [self.places[b.setting] * len(folds.rows) + folds.offsets[b.first_fold] for b in self.blocks]
        total = len(self.candidates) * len(folds.rows)
        columns = flat_predictions(zip(starts, pieces, strict=True), common_classes(pieces, self.response), total)
        self._warn_of_unscored(columns[0], columns[1], failed)
        return predictions_column(columns, folds.rows, folds.lengths, failed)

    def _warn_of_unscored(self, truth: pl.Series, pred: pl.Series, failed: Array) -> None:
        if self.options.sets[0] == "train" or not (truth.has_nulls() or pred.has_nulls()):
            return
        held_out = slice(self.folds.offsets[len(self.train)])
        succeeded = ~np.repeat(failed, self.folds.lengths, axis=1)[:, held_out]
        no_truth, no_pred = (
            values.is_null().to_numpy().reshape(len(self.candidates), -1)[:, held_out] & succeeded
            for values in (truth, pred)
        )

        def in_any_fit(flags: Array) -> Array:
            return np.bincount(self.folds.rows[held_out][flags.any(axis=0)], minlength=len(self.data)) > 0

        unscored = no_truth | no_pred
        predicted = in_any_fit(succeeded) & ~in_any_fit(no_pred)
        formulas = {self.candidates[at].formula for at in np.flatnonzero(unscored.any(axis=1)).tolist()}
        exposure = self.candidates[0].args.get("exposure")
        others = [exposure] if isinstance(exposure, str) else []
        warn_of_unscored(formulas, self.data, in_any_fit(unscored), predicted, others)

    def results(self) -> pl.DataFrame:
        """A row for each fit that was made."""
        candidates, count = self.candidates, len(self.train)
        which, fold = np.divmod(np.arange(self.pending.size), len(self.folds))
        failed = np.zeros(self.pending.shape, dtype=bool)
        errors = pl.Series("error", [None], pl.String).new_from_index(0, failed.size)
        if self.failures:
            places = sorted(self.failures)
            failed[tuple(zip(*places, strict=True))] = True
            errors = errors.scatter(np.flatnonzero(failed), [self.failures[place].message for place in places])
        labels = labels_of(candidates)
        own = [name for name in self.resamples.columns if name not in RESULTS_COLUMNS]
        resamples = self.resamples[fold % count]
        models = np.where(failed.ravel(), len(candidates) * count, which * count + fold % count)
        outputs = [
            objects("model", [*self.models, None]).gather(models),
            pl.Series("n_train", self.folds.train_sizes[fold]),
            pl.Series("set", self.options.sets).gather(fold // count),
            self._predictions(failed | self.pending),
            errors,
        ]
        table = pl.DataFrame([*(resamples[name] for name in RESAMPLES_COLUMNS), *outputs])
        results = beside(labels[which], beside(resamples[own], table) if own else table)
        return results.filter(~self.pending.ravel()) if self.pending.any() else results


def labels_of(candidates: Sequence[Candidate]) -> pl.DataFrame:
    """A row for each candidate: its label, its formula and its grid values."""
    names = dict.fromkeys(name for candidate in candidates for name in candidate.params)
    return pl.DataFrame(
        [
            pl.Series("candidate", [candidate.label for candidate in candidates]),
            pl.Series("formula", [candidate.formula for candidate in candidates]),
            *(grid_column(name, [candidate.params.get(name) for candidate in candidates]) for name in names),
        ]
    )


def _response(candidate: Candidate, data: Rows) -> Variable | None:
    """The left side on all rows, which orders the classes. It is None if only the model can say what it predicts."""
    with contextlib.suppress(InputError), gather_notices():
        return left_side(candidate.formula, data, candidate.args.get("context"))
    return None


def _targets(sides: list[list[Resample]], candidates: int, classes: int) -> list[Array]:
    """The rows to predict, once it is clear that they fit. Beyond two classes, each has a stored probability."""
    cells, per_row = [cell for side in sides for cell in side], candidates * (classes if classes > 2 else 1)
    could_pass = len(cells) * cells[0].data.height * per_row > MAX_PREDICTIONS
    if could_pass and any(rows * per_row > MAX_PREDICTIONS for rows in accumulate(map(len, cells))):
        what = f"{candidates:,} candidates" + (f" of {classes:,} classes" if classes > 2 else "")
        raise SpecError(
            f"{what} on these resamples pass the limit of {MAX_PREDICTIONS:,} stored predictions; "
            "use fewer candidates or resamples, or leave include_train off"
        )
    return [cell.idx if cell.inverted else cell.rows for cell in cells]
