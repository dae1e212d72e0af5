"""Time one workload at one size: tidycv, with its peak memory, and then its peers."""

import os
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.inputs import LINEAR, LOGISTIC, Inputs
from benchmarks.workloads import WORKLOADS

PATIENCE = 20  # seconds for an R peer, after its set-up
# Each package is loaded only for the calls that need it, which saves most of R's starting time.
_R_PACKAGES = {
    "splines": r"ns\(",
    "modelr": r"crossv_|rmse|qae|add_pre|add_res|permute|resample_|model_matrix|gather_|spread_|data_grid|bootstrap\(",
    "rsample": r"vfold|bootstraps|initial_|rolling_|sliding_|_rset|analysis",
    "broom": r"tidy|glance|augment",
    "FNN": r"knn",
    "caret": r"train\(|create",
}
_R = """
suppressMessages(for (name in c({packages})) library(name, character.only = TRUE))
d <- data.frame(y = rnorm({n}))
if ({width}) d <- read.csv('d.csv', stringsAsFactors = TRUE)
if (!is.null(d$day)) {{d$day <- as.Date(d$day); m <- lm({linear}, d); larger <- update(m, ~ . + x3)}}
if ({logistic}) logistic <- glm({logistic_formula}, binomial, d)
cv <- function(f) lapply(unique(d$fold), function(j) f(d[d$fold != j, ], d[d$fold == j, ]))
job <- function() {code}
invisible(file.create('started'))
spans <- c()
while (length(spans) < 200 && sum(spans) < 2 && (length(spans) < 5 || sum(spans[-1]) < 0.3)) {{
  start <- Sys.time(); job(); spans <- c(spans, as.numeric(Sys.time() - start, units = 'secs'))
}}
cat(min(spans))
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    peers: dict[str, float]


def fastest(job: Callable[[], object]) -> float:
    """The shortest of several runs: more for a quick job, and one for a job of over two seconds."""
    spans: list[float] = []
    while len(spans) < 200 and sum(spans) < 2 and (len(spans) < 5 or sum(spans[1:]) < 0.3):
        start = time.perf_counter()
        job()
        spans.append(time.perf_counter() - start)
    return min(spans)


def _memory(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _in_r(code: str, inputs: Inputs) -> float:
    packages = ", ".join(repr(name) for name, calls in _R_PACKAGES.items() if re.search(calls, code))
    script = _R.format(
        packages=packages,
        width=inputs.width,
        n=inputs.n,
        linear=LINEAR,
        code=code,
        logistic=int("logistic" in code),
        logistic_formula=LOGISTIC,
    )
    with tempfile.TemporaryDirectory() as folder:
        inputs.frame.head(inputs.n if inputs.width else 0).write_csv(Path(folder, "d.csv"))
        Path(folder, "job.R").write_text(script)
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(["Rscript", "job.R"], cwd=folder, env=one_thread, text=True, **pipes) as r:
            while r.poll() is None and not Path(folder, "started").exists():  # reading the data does not count
                time.sleep(0.05)
            try:
                output, errors = r.communicate(timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                r.kill()
                return float("inf")
    if r.returncode:
        raise RuntimeError(errors)
    return float(output)


def measure(name: str, n: int, with_peers: bool) -> Measurement:
    """Run in a fresh process, so that the peak is this workload's own. Memory is read from Linux's /proc."""
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    inputs, warm_up = (workload.inputs(size, workload.width) for size in (n, workload.sizes[0]))
    workload.ours(warm_up)
    for attribute in vars(warm_up):
        getattr(inputs, attribute)
    Path("/proc/self/clear_refs").write_text("5")
    before = _memory("VmRSS")
    workload.ours(inputs)
    megabytes = _memory("VmHWM") - before
    seconds, peers = fastest(lambda: workload.ours(inputs)), {}
    if with_peers and (peer := workload.python):
        peer(warm_up)
        for attribute in vars(warm_up):
            getattr(inputs, attribute)
        with threadpool_limits(1, "blas"):
            single = fastest(lambda: peer(inputs))
        peers["scikit-learn"] = min(single, fastest(lambda: peer(inputs)))
    if with_peers and workload.r and shutil.which("Rscript"):
        peers["R"] = _in_r(workload.r, inputs)
    return Measurement(seconds, megabytes, peers)
