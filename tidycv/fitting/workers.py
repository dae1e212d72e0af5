"""Run jobs on one frame, here or on joblib's workers, with the same results and warnings."""

import copy
import pickle
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, nullcontext
from typing import Any, TypeVar

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, whole_number
from tidycv.core.rng import on_worker
from tidycv.core.running.notices import Notice, capture_warnings, importing, pass_on
from tidycv.core.running.progress import Tick
from tidycv.core.schema import objects
from tidycv.models.estimator.config import sklearn_config, under_sklearn_config

Job = TypeVar("Job")
Result = TypeVar("Result")
Worker = Callable[[pl.DataFrame, Sequence[Job], bool], Iterator[Result]]
"""Gives a result for each job. Its last argument says whether they will have to be pickled."""

_BATCHES_PER_WORKER = 8
# joblib limits the threads of BLAS and OpenMP. Our own pool follows polars, and LightGBM follows loky's count.
_MORE_THREAD_LIMITS = ("POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT")
# loky has one pool per process. An error in one run kills the workers of all, and a run that needs other workers
# deadlocks with one that is still handing out jobs. So runs take turns, and none is left half done.
_loky_turn = threading.RLock()


def worker_count(n_jobs: int | None) -> int:
    """The workers that `n_jobs` means, under any active `joblib.parallel_config`."""
    with importing():
        import joblib

    if n_jobs is not None and whole_number("n_jobs", n_jobs, -(2**31)) == 0:
        raise SpecError("n_jobs=0 means no workers; use 1, a larger number, or -1 for all cores")
    return int(joblib.effective_n_jobs(n_jobs))


def run_jobs(
    worker: Worker[Job, Result], frame: pl.DataFrame, jobs: Sequence[Job], n_jobs: int | None, tick: Tick
) -> list[Result]:
    """The result of each job, in order. Warnings are passed on afterwards."""
    results: list[Result] = []
    if not jobs:
        return results
    with capture_warnings() as notices:
        if n_jobs in (None, 1) and worker_count(n_jobs) == 1:
            batches: Generator[Any] = (([result], []) for result in worker(frame, jobs, False))
        else:
            batches = _spread(worker, frame, jobs, n_jobs)
        with closing(batches):
            for batch, theirs in batches:
                results += batch
                notices += theirs
                tick(len(batch))
    pass_on(notices)
    return results


def _backend() -> Any:
    """joblib's active backend, set up so that each worker process takes only its share of the cores."""
    from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

    backend = get_active_backend()[0]
    if isinstance(backend, MultiprocessingBackend):  # it forks, and polars can hang in a forked process
        backend = LokyBackend(nesting_level=backend.nesting_level)
    if isinstance(backend, LokyBackend):
        backend = copy.copy(backend)
        backend.MAX_NUM_THREADS_VARS = [*backend.MAX_NUM_THREADS_VARS, *_MORE_THREAD_LIMITS]
    return backend


def _spread(
    worker: Worker[Job, Result], frame: pl.DataFrame, jobs: Sequence[Job], n_jobs: int | None
) -> Generator[Any]:
    """What `_run_batch` gives for each batch of jobs, in order."""
    with importing():
        import joblib

    # As one NumPy array, the data is memory-mapped once for processes, and scattered once on Dask.
    columns = {column.name: column.to_list() if column.dtype == pl.Object else column for column in frame}
    payload = np.frombuffer(pickle.dumps(columns), dtype=np.uint8)
    size, config = -(-len(jobs) // (_BATCHES_PER_WORKER * worker_count(n_jobs))), sklearn_config()
    batches = (jobs[start : start + size] for start in range(0, len(jobs), size))
    calls = (joblib.delayed(_run_batch)(worker, payload, batch, config) for batch in batches)
    backend = _backend()
    try:
        with _loky_turn if isinstance(backend, joblib.parallel.LokyBackend) else nullcontext():
            yield from joblib.Parallel(n_jobs, backend, return_as="generator", batch_size=1, max_nbytes="100K")(calls)
    except Exception as error:
        # Dask cancels the tasks whose data was on the dead worker, or gives up on the task that killed it.
        if not isinstance(error, BrokenExecutor | CancelledError) and type(error).__name__ != "KilledWorker":
            raise
        raise RuntimeError(
            "a worker died before it finished, so there are no results; it may have run out of memory or crashed in "
            "the fitter: use fewer workers, or n_jobs=1 to see the fault"
        ) from error


def _run_batch(
    worker: Worker[Job, Result], payload: Array, jobs: Sequence[Job], config: dict[str, Any] | None
) -> tuple[list[Result], list[Notice]]:
    columns = pickle.loads(payload.data)
    frame = pl.DataFrame({name: objects(name, own) if isinstance(own, list) else own for name, own in columns.items()})
    with under_sklearn_config(config), on_worker(), capture_warnings() as notices:
        results = list(worker(frame, jobs, True))
    return results, list(dict.fromkeys(notices))
