import io
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import polars as pl
import pytest
from helpers import predicted, sample_data

import tidycv as tc
from tidycv.core.running import progress
from tidycv.fitting.workers import run_jobs

FOLDS = tc.crossv_kfold(sample_data(), 4, seed=1)


def run(**args):
    def noisy(formula, data, seed=None):
        warnings.warn(f"{len(data)} rows", RuntimeWarning, stacklevel=1)
        if "z" in formula and data["x"].sum() > 230:
            raise KeyError("unlucky")
        return tc.lm(formula, data.with_columns(y=data["y"] + np.random.default_rng(seed).normal(size=len(data))))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = tc.map_models(FOLDS, noisy, ["y ~ x^2", "y ~ z"], seed=tc.Rng(1), **args)
    said = [(w.category, str(w.message)) for w in caught if w.category in (UserWarning, RuntimeWarning)]
    return predicted(results).to_list(), results["error"].to_list(), results["model"][0].coef, said


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_results_warnings_and_draws_do_not_depend_on_the_workers(backend):
    alone = run()
    assert len(alone[3]) == 3
    with joblib.parallel_config(backend):
        assert run(n_jobs=2) == alone


def test_a_dask_cluster_gives_the_same():
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster), joblib.parallel_config(backend="dask"):
            spread, pids = run(n_jobs=-1), tc.map_resamples(FOLDS, lambda data: os.getpid())["estimate"]
        assert spread == run()
        assert os.getpid() not in pids.to_list()


def test_a_dead_dask_worker_is_an_error():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"), pytest.raises(RuntimeError, match="died"):
        tc.map_models(FOLDS, lambda formula, data: os._exit(1), "y ~ x", n_jobs=-1)


def test_an_error_in_every_worker_is_raised_as_itself():
    with pytest.raises(ZeroDivisionError):
        tc.map_models(FOLDS, lambda formula, data: 1 / 0, "y ~ x", n_jobs=2)


def test_a_dead_worker_is_an_error():
    with pytest.raises(RuntimeError, match="worker died"):
        tc.map_models(FOLDS, lambda formula, data: os._exit(1), "y ~ x", n_jobs=2)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_the_run(n_jobs):
    code = f"""
import signal, time, tidycv as tc
signal.signal(signal.SIGINT, signal.default_int_handler)
def slow(formula, data):
    print("fitting", flush=True)
    time.sleep(600)
tc.map_models(tc.crossv_loo(tc.datasets.cubic()), slow, "y ~ x", n_jobs={n_jobs})
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]


@pytest.mark.parametrize(
    ("terminal", "patience", "asked", "shown"),
    [
        (True, 0, None, True),
        (True, 60, None, False),
        (False, 0, None, False),
        (False, 60, True, True),
        (True, 0, False, False),
    ],
)
def test_the_bar_needs_a_terminal_and_long_work_unless_asked(terminal, patience, asked, shown, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    tc.map_models(FOLDS, tc.lm, ["y ~ x", "y ~ ns(x, 3)"], progress=asked)
    assert ("8/8" if asked else "/8") in stream.getvalue() if shown else stream.getvalue() == ""


@pytest.mark.parametrize("stream", [None, object()])
def test_a_program_needs_no_console(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    assert tc.map_models(FOLDS, tc.lm, "y ~ x", progress=True if stream is None else None).height == 4


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_an_outside_rng_refuses_to_repeat_its_draws_on_workers(backend):
    rng = tc.Rng(1)
    assert tc.map_resamples(FOLDS, lambda _: rng.runif(1)[0])["estimate"].to_list() == tc.Rng(1).runif(4).tolist()
    with joblib.parallel_config(backend):
        with pytest.raises(ValueError, match=r"Rng\(1\) was made outside"):
            tc.map_resamples(FOLDS, lambda _: rng.runif(1)[0], n_jobs=2)
        assert tc.map_resamples(FOLDS, lambda _: tc.Rng().runif(1)[0], n_jobs=2)["estimate"].n_unique() == 4


def test_each_worker_takes_its_share_of_the_cores_and_scikit_learns_config(monkeypatch):
    import sklearn

    def report(data):
        return {
            "polars": pl.thread_pool_size(),
            "loky": joblib.cpu_count(),
            "memory": sklearn.get_config()["working_memory"],
        }

    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    share = max(1, joblib.cpu_count() // 2)
    with sklearn.config_context(working_memory=7):
        assert tc.map_resamples(FOLDS, report, n_jobs=2)["estimate"].to_list() == [share, share, 7] * 4


def test_workers_keep_an_empty_column_name():
    folds = tc.crossv_kfold({"": [1, 2, 3, 4], "y": [1, 2, 3, 5]}, 2, seed=1)
    assert tc.map_resamples(folds, lambda data: data[""].sum(), n_jobs=2)["estimate"].sum() == 10


def test_a_run_that_is_interrupted_between_batches_is_ended_at_once(monkeypatch):
    """Left running, it would deadlock a later call that needs other workers."""
    ended = []

    def outputs(self, calls):
        try:
            yield from (([1], []) for _ in calls)
        finally:
            ended.append(True)

    def interrupt(count):
        raise KeyboardInterrupt

    monkeypatch.setattr(joblib.Parallel, "__call__", outputs)
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the last traceback
        run_jobs(None, sample_data(), range(4), 2, interrupt)
    assert ended and kept.traceback


def test_an_error_in_one_thread_leaves_the_workers_of_another_alone():
    has_begun = threading.Event()

    def slow(frame, jobs, remote):
        time.sleep(0.05)
        return jobs

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(run_jobs, slow, sample_data(), range(16), 2, lambda count: has_begun.set())
        assert has_begun.wait(120)
        with pytest.raises(ZeroDivisionError):
            tc.map_resamples(FOLDS, lambda data: 1 / 0, n_jobs=2)
        assert other.result() == list(range(16))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_filter_by_module_reaches_the_warnings_of_a_fitter(n_jobs):
    def fitter(formula, data):
        warnings.warn("from this module", stacklevel=1)
        np.var([1.0], ddof=1)
        return tc.lm(formula, data)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", module="numpy")
        tc.map_models(FOLDS, fitter, "y ~ x", n_jobs=n_jobs)
    assert {warning.category for warning in caught} == {RuntimeWarning}
    assert {warning.filename for warning in caught} == {__file__}
