"""Turn candidates and resamples into a results frame."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.notices import announce, gather_notices, warn
from tidycv.core.rows import Resample, Rows
from tidycv.core.schema import MAX_PREDICTIONS, RESAMPLES_COLUMNS, RESULTS_COLUMNS, beside, objects
from tidycv.core.threads import one_blas_thread
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.grid import grid_column
from tidycv.fitting.lazy_model import LazyModel, unpack
from tidycv.fitting.predictions import Piece, common_classes, flat_predictions, predictions_column
from tidycv.fitting.progress import progress_bar
from tidycv.fitting.refit import Failure, Job, Refitter
from tidycv.fitting.workers import run_jobs, worker_count
from tidycv.models.protocol import parameters_of, sweep_of
from tidycv.models.scored import left_side
from tidycv.resample.folds import Folds
from tidycv.resample.table import shared_data
from tidycv.sweeps.settings import Setting, Tick

# Refitted models are kept while all their training parts together hold at most this many values.
_KEPT_VALUES = 2e7


@dataclass(frozen=True)
class Options:
    """`sets` names what each fit predicts: "valid" or "test" for the held-out rows, and "train"."""

    sets: tuple[str, ...]
    sweep: bool = True
    n_jobs: int | None = None
    progress: bool | None = None


def fit_all(resamples: pl.DataFrame, candidates: Sequence[Candidate], options: Options) -> pl.DataFrame:
    """The results frame: for each candidate, each set, and in that each resample."""
    if options.n_jobs is not None:
        worker_count(options.n_jobs)
    run = _Run(resamples, candidates, options)
    with gather_notices() as notices, progress_bar(run.pending.size, options.progress) as tick:
        if options.sweep:
            run.sweep(tick)
        run.refit(tick)
    if len(run.failures) == run.pending.size:
        first = next(iter(run.failures.values()))
        raise unpack(first.error) or RuntimeError(first.message)
    results = run.results()
    announce(notices)
    if run.failures:
        (candidate, fold), first = min(run.failures.items(), key=lambda item: item[0])
        warn(
            f"{len(run.failures):,} of {run.pending.size:,} fits failed; see the error column. The first is "
            f"{candidates[candidate].label} on {resamples['id'][fold % resamples.height]}: {first.message}"
        )
    return results


class _Run:
    def __init__(self, resamples: pl.DataFrame, candidates: Sequence[Candidate], options: Options) -> None:
        self.resamples, self.candidates, self.options = resamples, candidates, options
        self.train, test = resamples["train"].to_list(), resamples["test"].to_list()
        self.data = Rows(shared_data([*self.train, *test]))
        sides = [self.train if name == "train" else test for name in options.sets]
        self.folds = Folds(self.data.frame, self.train * len(sides), _targets(sides, len(candidates)))
        self.pending = np.ones((len(candidates), len(self.folds)), dtype=bool)
        self.cells = [LazyModel(candidate, train) for candidate in candidates for train in self.train]
        self.pieces: list[Piece] = []
        self.failures: dict[tuple[int, int], Failure] = {}

    def sweep(self, tick: Tick) -> None:
        fitter = self.candidates[0].fitter
        if fitter is None or (sweep := sweep_of(fitter)) is None:
            return
        defaults = parameters_of(fitter)
        settings = {
            Setting(candidate.formula, defaults | candidate.args): at for at, candidate in enumerate(self.candidates)
        }
        ticks: list[int] = []

        def count(cells: int) -> None:
            ticks.append(cells)
            tick(cells)

        with one_blas_thread():
            for swept in sweep(list(settings), self.data, self.folds, count):
                if swept.done.any():
                    at = settings[swept.setting]
                    self.pending[at] = ~swept.done
                    self.pieces.append(Piece(at * len(self.folds.rows), swept.truth, swept.prediction, self.folds.rows))
        tick(int((~self.pending).sum()) - sum(ticks))  # what the sweep tried and gave up is still to do

    def refit(self, tick: Tick) -> None:
        count, sets = len(self.train), len(self.options.sets)
        pending = np.logical_or.reduce(self.pending.reshape(len(self.candidates), sets, count), axis=1)
        cells, jobs = [], []
        for resample in np.flatnonzero(pending.any(axis=0)).tolist():
            train, targets = self.train[resample], tuple(self.folds.targets[resample::count])
            rows = train.rows
            for at in np.flatnonzero(pending[:, resample]).tolist():
                cells.append((at, resample))
                jobs.append(Job(self.candidates[at], rows, train.inverted, targets))
        values = (pending * self.folds.train_sizes[:count]).sum() * self.data.frame.width
        worker = Refitter(keep=len(jobs) <= 20 or values <= _KEPT_VALUES)
        refits = run_jobs(worker, self.data.frame, jobs, self.options.n_jobs, lambda done: tick(done * sets))
        for (at, resample), refit in zip(cells, refits, strict=True):
            self.cells[at * count + resample].fitted = refit.model
            for fold, scored in zip(range(resample, len(self.folds), count), refit.scored_parts, strict=True):
                if isinstance(scored, Failure):
                    self.failures[at, fold] = scored
                elif scored:
                    start = at * len(self.folds.rows) + self.folds.offsets[fold]
                    self.pieces.append(Piece(start, scored.truth, scored.prediction))

    def _predictions(self, failed: Array) -> pl.Series:
        whole = None
        if any(piece.prediction.classes and piece.prediction.classes.kind == "text" for piece in self.pieces):
            with contextlib.suppress(ValueError), gather_notices():  # a custom model may have its own response
                whole = left_side(self.candidates[0].formula, self.data, self.candidates[0].args.get("context"))
        classes = common_classes(self.pieces, whole)
        columns = flat_predictions(self.pieces, classes, len(self.candidates) * len(self.folds.rows))
        return predictions_column(columns, self.folds.rows, self.folds.lengths, failed)

    def results(self) -> pl.DataFrame:
        candidates, count = self.candidates, len(self.train)
        which, fold = np.divmod(np.arange(self.pending.size), len(self.folds))
        failed = np.zeros(self.pending.shape, dtype=bool)
        errors = pl.Series("error", [None], pl.String).new_from_index(0, failed.size)
        if self.failures:
            places = sorted(self.failures)
            failed[tuple(zip(*places, strict=True))] = True
            errors = errors.scatter(np.flatnonzero(failed), [self.failures[place].message for place in places])
        names = dict.fromkeys(name for candidate in candidates for name in candidate.params)
        labels = pl.DataFrame(
            [
                pl.Series("candidate", [candidate.label for candidate in candidates]),
                pl.Series("formula", [candidate.formula for candidate in candidates]),
                *(grid_column(name, [candidate.params.get(name) for candidate in candidates]) for name in names),
            ]
        )
        own = [name for name in self.resamples.columns if name not in RESULTS_COLUMNS]
        resamples = self.resamples[fold % count]
        models = np.where(failed.ravel(), len(self.cells), which * count + fold % count)
        outputs = [
            objects("model", [*self.cells, None]).gather(models),
            pl.Series("n_train", self.folds.train_sizes[fold]),
            pl.Series("set", self.options.sets).gather(fold // count),
            self._predictions(failed),
            errors,
        ]
        table = pl.DataFrame([*(resamples[name] for name in RESAMPLES_COLUMNS), *outputs])
        return beside(labels[which], beside(resamples[own], table) if own else table)


def _targets(sides: list[list[Resample]], candidates: int) -> list[Array]:
    """The rows to predict, once it is clear that they fit."""
    cells = [cell for side in sides for cell in side]
    if len(cells) * cells[0].data.height * candidates > MAX_PREDICTIONS:
        total = 0
        for cell in cells:
            if (total := total + len(cell) * candidates) > MAX_PREDICTIONS:
                raise ValueError(
                    f"{candidates:,} candidates on these resamples pass the limit of {MAX_PREDICTIONS:,} stored "
                    "predictions; use fewer candidates or resamples, or leave include_train off"
                )
    return [cell.idx if cell.inverted else cell.rows for cell in cells]
