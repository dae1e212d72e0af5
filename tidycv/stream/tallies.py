"""Metrics from sums over batches. The metric itself does all the scoring: of each batch, or of a few stand-in rows."""

import copy
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.core.running.notices import capture_warnings
from tidycv.linalg.qr import triangle_of
from tidycv.metrics.fields import Fields, evaluated, weight_field
from tidycv.metrics.forecasts import ScaledMetric
from tidycv.metrics.metric import Metric, ready_for
from tidycv.metrics.numeric import rsae, rsquare, rsquare_cor
from tidycv.metrics.scoring import Scorable
from tidycv.metrics.trials import TRIALS
from tidycv.stream.sums import Triangle, added

_COUNT = weight_field(TRIALS)  # a stand-in row counts for many, as a row of trials does
_POWERS = {"mean": 1, "root": 2}


def _score(metric: Metric, flat: pl.DataFrame) -> float:
    return float(metric.score_fits(flat, np.array([flat.height]))[0][0])


def _refusal(metric: Metric) -> SpecError:
    return SpecError(
        f"{metric.name} is not made of sums over rows, so it cannot be streamed; use a mean over all rows, such as "
        "rmse, log_loss or brier, or score a sample in memory"
    )


def _made_up_rows(metric: Metric) -> list[pl.DataFrame]:
    """Predictions between 0 and 1. Numbers come at many sizes too, so that some lie on each side of any threshold."""
    rng = np.random.default_rng(0)
    truth, pred, weights = rng.uniform(0.01, 0.99, (3, 200))
    if metric.needs == "numeric":
        sizes = 10 ** rng.uniform(-6, 12, len(truth))
        pairs = [(truth, pred), (truth * sizes, pred * sizes)]
    else:
        pairs = [(truth.round(), pred)]
    return [pl.DataFrame({"truth": y, "pred": p, weight_field(metric.weights or TRIALS): weights}) for y, p in pairs]


@dataclass(frozen=True, eq=False)
class Confusion:
    """The total weight of each pair of a true and a predicted class."""

    table: pl.DataFrame

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(pl.concat([self.table, other.table]).group_by("truth", "pred", maintain_order=True).sum())


@dataclass(frozen=True)
class Tally:
    """How a metric adds up: as a "sum", a "mean" or the "root" of one, or by "classes", "moments" or a "ratio"."""

    metric: Metric
    kind: str

    @staticmethod
    @lru_cache(maxsize=64)
    def of(metric: Metric) -> "Tally":
        """No metric declares its kind. It is the first that gives the metric's own score of some made-up rows."""
        if metric._function in (rsquare._function, rsquare_cor._function):
            return Tally(metric, "moments")
        if metric._function is rsae._function:
            return Tally(metric, "ratio")
        if metric.reads_ranks or isinstance(metric, ScaledMetric):
            raise _refusal(metric)
        plain = copy.copy(metric)
        plain.event = None  # the made-up classes are 0 and 1
        probes = [ready_for([metric], flat) for flat in _made_up_rows(metric)]
        can_count_classes = metric.needs == "class" and metric._takes_weights
        for kind in ["classes"] * can_count_classes + ["mean", "root", "sum"]:
            if all(map(Tally(plain, kind)._adds_up, probes)):
                return Tally(metric, kind)
        raise _refusal(metric)

    def by_trials(self) -> "Tally":
        return replace(self, metric=self.metric.by_trials())

    def sums(self, flat: pl.DataFrame) -> Any:
        """The sums of some complete predictions, or None if they have no weight.

        A user's metric must add up on these rows too, since it may treat some values apart, as by skipping zeros.
        """
        flat = ready_for([self.metric], flat)
        is_built_in = str(getattr(self.metric._function, "__module__", "")).startswith("tidycv.")
        sums = self._sums(flat)
        if not (is_built_in or sums is None or self._adds_up(flat)):
            raise _refusal(self.metric)
        return sums

    def _adds_up(self, flat: pl.DataFrame) -> bool:
        """Whether the sums of some uneven parts give the score of the whole."""
        whole = _score(self.metric, flat)
        ends = sorted({0, 1, flat.height // 30, flat.height // 4, flat.height - 1, flat.height})
        try:
            with capture_warnings(), np.errstate(all="ignore"):
                parts = [sums for start, end in pairwise(ends) if (sums := self._sums(flat[start:end])) is not None]
                found = self.score(reduce(added, parts))
                # A mean such as the bias may cancel to 0, so its rounding is relative to the scores of the parts.
                size = max(abs(self.score(part)) for part in parts) if self.kind != "classes" else 0
        except Exception:  # a user's function may refuse a single row
            return False
        return bool(np.isclose(found, whole, rtol=1e-8, atol=1e-8 * size if size < np.inf else 0, equal_nan=True))

    def _sums(self, flat: pl.DataFrame) -> Any:
        metric = self.metric
        weights = Scorable(metric, flat, np.array([flat.height])).weights()
        if not weights.any():
            return None
        if self.kind == "sum":
            return _score(metric, flat)
        if self.kind in _POWERS:
            return weights.sum() * np.array([np.float64(_score(metric, flat)) ** _POWERS[self.kind], 1])
        if self.kind == "classes":
            Fields(flat.schema).require_classes(metric.name)
            pairs = flat.select("truth", "pred", pl.Series(_COUNT, weights))
            return Confusion(pairs) + Confusion(pairs.clear())
        truth, pred = (evaluated(flat, side).to_numpy() for side in Fields(flat.schema).numbers(metric.name))
        if self.kind == "ratio":
            return np.abs([truth, truth - pred]) @ weights
        return Triangle(triangle_of(np.array([np.ones(len(truth)), truth, pred]), weights))

    def score(self, sums: Any) -> float:
        """The score of all the rows behind some sums, or NaN."""
        if sums is None:
            return np.nan
        if self.kind == "sum":
            return sums
        if self.kind in _POWERS:
            return (sums[0] / sums[1]) ** (1 / _POWERS[self.kind])
        if self.kind == "classes":
            return _score(self.metric.by_trials(), sums.table)
        rows: Array = np.cumsum(sums)[:, None] if self.kind == "ratio" else sums.stand_ins()
        return _score(self.metric.by_trials(), pl.DataFrame({"truth": rows[0], "pred": rows[1], _COUNT: 1.0}))
