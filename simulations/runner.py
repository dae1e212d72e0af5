"""Repeat a trial on fresh data, and sum up what it finds.

A trial takes a NumPy generator, and returns a dict from a label to a `Covers`, a `Rejects` or an `Error`.
A null from tidycv is no claim, so it is counted apart and left out of the rate.
"""

import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Covers(NamedTuple):
    """A 95% interval, and the value that it should hold."""

    low: float | None
    high: float | None
    truth: float

    nominal = "covers 95%"

    @staticmethod
    def rate(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> str:
        return f"{np.mean((low <= truth) & (truth <= high)):.1%}"


class Rejects(NamedTuple):
    """The p-value of a hypothesis that is true."""

    p_value: float | None

    nominal = "rejects 5%"

    @staticmethod
    def rate(p_value: np.ndarray) -> str:
        return f"{np.mean(p_value < 0.05):.1%}"


class Error(NamedTuple):
    """An estimate and its standard error, which should equal the spread of the estimates over the runs."""

    estimate: float | None
    std_error: float | None

    nominal = "error / spread 1"

    @staticmethod
    def rate(estimate: np.ndarray, std_error: np.ndarray) -> str:
        return f"{np.sqrt(np.mean(std_error**2)) / estimate.std(ddof=1):.2f}"


Findings = dict[str, Covers | Rejects | Error]


class Study(NamedTuple):
    name: str
    trial: Callable[[np.random.Generator], Findings]
    runs: int = 1000


HEADER = "| study | what | nominal | actual | runs |\n| --- | --- | --- | --: | --: |"


def table_rows(study: Study, seed: int) -> Iterator[str]:
    """A line of Markdown for each label. A study's draws depend only on the seed and on its name."""
    rng = np.random.default_rng([seed, zlib.crc32(study.name.encode())])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        trials = [study.trial(rng) for _ in range(study.runs)]
    for label, first in trials[0].items():
        values = np.array([findings[label] for findings in trials], dtype=float)
        answered = values[~np.isnan(values).any(axis=1)]
        actual = first.rate(*answered.T) if len(answered) > 1 else "null"
        runs = f"{len(answered):,}" if len(answered) == study.runs else f"{len(answered):,} of {study.runs:,}"
        yield f"| {study.name} | {label} | {first.nominal} | {actual} | {runs} |"


def chosen(subject: str, studies: Sequence[Study], names: Sequence[str]) -> list[Study]:
    """The studies whose subject or name holds one of `names`, or all if there are none."""
    return [study for study in studies if not names or any(name in f"{subject} {study.name}" for name in names)]
