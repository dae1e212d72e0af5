"""Metrics from sums over batches. The metric itself does all the scoring: of each batch, or of a few stand-in rows."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError
from tidycv.linalg.qr import triangle_of
from tidycv.metrics.fields import Fields, evaluated, weight_field
from tidycv.metrics.forecasts import ScaledMetric
from tidycv.metrics.metric import Metric, ready_for
from tidycv.metrics.numeric import rsae, rsquare, rsquare_cor
from tidycv.metrics.scoring import Scorable, power_of_mean
from tidycv.stream.sums import Triangle

_COUNT = "count"


def _weighted_by(metric: Metric, weights: str | None) -> Metric:
    variant = copy.copy(metric)
    variant.weights = weights
    return variant


def _score(metric: Metric, flat: pl.DataFrame) -> float:
    return float(metric.score_fits(flat, np.array([flat.height]))[0][0])


def _probed(metric: Metric) -> tuple[str, int] | None:
    """Whether a metric is a sum over rows, or a mean to some power, going by its scores of made-up rows."""
    rng, lengths = np.random.default_rng(0), np.array([1, 2, 5, 12, 30, 150])
    truth, pred, weights = rng.uniform(0.01, 0.99, (3, lengths.sum()))
    truth = truth if metric.needs == "numeric" else truth.round()
    flat = pl.DataFrame({"truth": truth, "pred": pred, weight_field(metric.weights or _COUNT): weights})
    plain = copy.copy(metric)
    plain.event = None
    probe = Scorable(plain, ready_for([plain], flat), lengths)
    sizes = np.add.reduceat(probe.weights(), np.cumsum(lengths) - lengths)
    pooled = probe.scores(lengths.sum(keepdims=True))
    parts = probe.scores_of_parts(lengths)
    if power := int(power_of_mean(parts, sizes, 0 * lengths, pooled)[0]):
        return None if power == 2 and pooled[0] < 0 else ("mean", power)  # a root would lose the sign
    return ("sum", 1) if np.isclose(parts.sum(), pooled[0], rtol=1e-9, atol=0) else None


@dataclass(frozen=True, eq=False)
class Confusion:
    """The total weight of each pair of a true and a predicted class."""

    table: pl.DataFrame

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(pl.concat([self.table, other.table]).group_by("truth", "pred", maintain_order=True).sum())


@dataclass(frozen=True)
class Tally:
    """How a metric adds up: as a "sum", as a "mean" to some `power`, or by "classes", "moments" or a "ratio"."""

    metric: Metric
    kind: str
    power: int = 0

    @staticmethod
    def of(metric: Metric) -> "Tally":
        if metric._function in (rsquare._function, rsquare_cor._function):
            return Tally(metric, "moments")
        if metric._function is rsae._function:
            return Tally(metric, "ratio")
        if metric.needs == "class" and metric._takes_weights:
            return Tally(metric, "classes")
        if not (metric.reads_ranks or isinstance(metric, ScaledMetric)) and (found := _probed(metric)):
            return Tally(metric, *found)
        raise SpecError(
            f"{metric.name} is not made of sums over rows, so it cannot be streamed; use a mean such as rmse, log_loss "
            "or brier, or score a sample in memory"
        )

    def by_trials(self) -> "Tally":
        return replace(self, metric=self.metric.by_trials())

    def sums(self, flat: pl.DataFrame) -> Any:
        """The sums of some complete predictions, or None if they have no weight."""
        metric, flat = self.metric, ready_for([self.metric], flat)
        weights = Scorable(metric, flat, np.array([flat.height])).weights()
        if not weights.any():
            return None
        if self.kind == "sum":
            return _score(metric, flat)
        if self.kind == "mean":
            return weights.sum() * np.array([np.float64(_score(metric, flat)) ** self.power, 1])
        if self.kind == "classes":
            Fields(flat.schema).require_classes(metric.name)
            pairs = flat.select("truth", "pred", pl.Series(weight_field(_COUNT), weights))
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
        if self.kind == "mean":
            return (sums[0] / sums[1]) ** (1 / self.power)
        if self.kind == "classes":
            return _score(_weighted_by(self.metric, _COUNT), sums.table)
        rows: Array = np.cumsum(sums)[:, None] if self.kind == "ratio" else sums.stand_ins()
        return _score(_weighted_by(self.metric, None), pl.DataFrame({"truth": rows[0], "pred": rows[1]}))
