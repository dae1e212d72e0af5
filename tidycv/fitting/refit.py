"""Work through resamples one at a time: by the fitter's `predict_many`, and else by a real fit for each candidate."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import RowError, SpecError
from tidycv.core.rng import repeatable
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import importing
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.scheme import Scheme
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.lazy_model import Packed
from tidycv.models.boundary.calling import shortcut_answers
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import offered
from tidycv.sweeps.table import sweep_of


class Job(NamedTuple):
    """Fit some candidates to the `Resample` that stores `rows`, and predict each list of `targets`."""

    candidates: Sequence[Candidate]
    rows: Array
    inverted: bool
    targets: tuple[Array, ...]
    scheme: Scheme | None = None


class Failure(NamedTuple):
    message: str
    error: Any


class Refit(NamedTuple):
    """One candidate's result for each list of targets, and its model if that is kept."""

    parts: Sequence[Scored | Failure | None]
    model: Any = None


def _pack(value: Any) -> Packed | None:
    with importing():
        import cloudpickle

    try:
        return Packed(cloudpickle.dumps(value))
    except Exception:  # then the model is fitted again on first use, and the error is known by its text
        return None


@dataclass(frozen=True)
class Refitter:
    """A worker for `run_jobs`. `keep` returns the models too, and `shortcut` allows `predict_many`."""

    keep: bool
    shortcut: bool

    def __call__(self, frame: pl.DataFrame, jobs: Sequence[Job], remote: bool) -> Iterator[list[Refit]]:
        whole, batch = Rows(frame), _Batch(self.keep, remote)
        for job in jobs:
            train = whole.subset(Resample(frame, job.rows, job.inverted).idx, job.scheme)
            targets = [whole.subset(rows) for rows in job.targets]
            hopeful = [candidate for candidate in job.candidates if not batch.known_failure(candidate, train)]
            answers = batch.by_shortcut(hopeful, train, targets) if self.shortcut and hopeful else {}
            yield [answers.get(candidate) or batch.refit(candidate, train, targets) for candidate in job.candidates]


@dataclass
class _Batch:
    """The fits of one worker, one after another."""

    keep: bool
    remote: bool
    has_failed: bool = False
    # Errors that would only come again, which leave-one-out would make slow: always, or while one row trains.
    hopeless: dict[Candidate, tuple[Failure, int | None]] = field(default_factory=dict)

    def known_failure(self, candidate: Candidate, train: Rows) -> Failure | None:
        known, row = self.hopeless.get(candidate, (None, None))
        return known if row is None or row in train.idx else None

    def by_shortcut(self, candidates: Sequence[Candidate], train: Rows, targets: list[Rows]) -> dict[Candidate, Refit]:
        fitter = candidates[0].fitter
        if fitter is None or not offered(fitter, "predict_many"):
            return {}
        new = targets[0] if len(targets) == 1 else targets[0].followed_by(targets[1])
        # A fitter with a sweep works on thin matrices here too, for which one thread is quickest.
        with repeatable(candidates[0].seed), one_blas_thread() if sweep_of(fitter) else nullcontext():
            answers = shortcut_answers(fitter, [candidate.setting for candidate in candidates], train, new)
        parts = [np.arange(*ends) for ends in pairwise(offsets_of([len(target) for target in targets]))]
        refits = {}
        for candidate, answer in zip(candidates, answers, strict=True):
            if answer and answer.scored.prediction.undefined is None:
                scored = [answer.scored] if len(parts) == 1 else list(map(answer.scored.take, parts))
                refits[candidate] = Refit(scored, self._kept(answer.model))
        return refits

    def refit(self, candidate: Candidate, train: Rows, targets: list[Rows]) -> Refit:
        if known := self.known_failure(candidate, train):
            return Refit([known] * len(targets))
        try:
            model = candidate.fit(train)
            adapted = adapt(model, candidate.origin(train))
        except Exception as error:
            failure = self._failure(error)
            # Only a fitter with a sweep promises that its refusals do not depend on something learned from the rows.
            if isinstance(error, SpecError | RowError) and sweep_of(candidate.fitter):
                self.hopeless[candidate] = failure, getattr(error, "row", None)
            return Refit([failure] * len(targets))
        parts = [self._predict(adapted, target) if len(target) else None for target in targets]
        return Refit(parts, self._kept(model))

    def _kept(self, model: Any) -> Any:
        return self._portable(model) if self.keep and model is not None else None

    def _portable(self, value: Any) -> Any:
        return _pack(value) if self.remote else value

    def _predict(self, model: Model, target: Rows) -> Scored | Failure:
        try:
            return model.scored(target, "warn").require_defined(target)
        except Exception as error:
            return self._failure(error)

    def _failure(self, error: Exception) -> Failure:
        # A traceback holds on to its data, so only the first error is kept whole.
        kept = None if self.has_failed else self._portable(error)
        self.has_failed = True
        return Failure(f"{type(error).__name__}: {error}", kept)
