"""Fit and predict cell by cell: the reference for every sweep, and the way for any other fitter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import RowError, SpecError
from tidycv.core.rows import Resample, Rows
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.lazy_model import Packed
from tidycv.models.protocol import sweep_of
from tidycv.models.scored import Origin, Scored, scored_on


class Job(NamedTuple):
    """Fit a candidate to the training cell that stores `rows`, and predict each list of `targets`."""

    candidate: Candidate
    rows: Array
    inverted: bool
    targets: tuple[Array, ...]


class Failure(NamedTuple):
    message: str
    error: Any


class Refit(NamedTuple):
    scored_parts: Sequence[Scored | Failure | None]
    model: Any = None


def _pack(value: Any) -> Packed | None:
    import cloudpickle

    try:
        return Packed(cloudpickle.dumps(value))
    except Exception:  # then the model is fitted again on first use, and the error is known by its text
        return None


@dataclass(frozen=True)
class Refitter:
    """A worker for `run_jobs`. It returns the models too if they are to be kept."""

    keep: bool

    def __call__(self, frame: pl.DataFrame, jobs: Sequence[Job], remote: bool) -> Iterator[Refit]:
        whole, last, raised = Rows(frame), None, False
        hopeless: dict[Candidate, tuple[Failure, int | None]] = {}

        def failure(error: Exception) -> Failure:
            nonlocal raised
            first, raised = not raised, True  # a traceback holds on to its data, so keep only one
            return Failure(f"{type(error).__name__}: {error}", (_pack(error) if remote else error) if first else None)

        for job in jobs:
            if last is None or job.rows is not last.rows or job.targets is not last.targets:
                train = whole.subset(Resample(frame, job.rows, job.inverted).idx)
                targets = [whole.subset(rows) for rows in job.targets]
            last, candidate = job, job.candidate
            is_ours = candidate.fitter is not None and sweep_of(candidate.fitter) is not None
            known, row = hopeless.get(candidate, (None, None))
            if known and (row is None or (row in job.rows) != job.inverted):
                yield Refit([known] * len(targets))
                continue
            try:
                model = candidate.fit(train)
            except Exception as error:
                known = failure(error)
                # These errors would only come again, which leave-one-out would make slow.
                if is_ours and isinstance(error, SpecError | RowError):
                    hopeless[candidate] = known, getattr(error, "row", None)
                yield Refit([known] * len(targets))
                continue
            origin = Origin(candidate.formula, train, candidate.args.get("context"))
            scored_parts: list[Scored | Failure | None] = []
            for target in targets:
                try:
                    scored_parts.append(scored_on(model, target, "warn", origin) if len(target) else None)
                except Exception as error:
                    scored_parts.append(failure(error))
            keep = self.keep and not (remote and is_ours)
            yield Refit(scored_parts, (_pack(model) if remote else model) if keep else None)
