"""Metrics that depend only on how the predictions order the rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.metrics.classes import ClassMetric
from tidycv.metrics.fields import Fields, by_fit, field, weight_field
from tidycv.metrics.metric import documented


def tally(scores: Array, lengths: Array, columns: dict[str, Array], *, rounded: bool) -> tuple[pl.DataFrame, Array]:
    """Sum some columns over the rows that share a score, within each fit and from its highest score down.

    `scores` and the `columns` have a value for each prediction, and `lengths` says how many each fit has. Returns a
    row for each distinct `score` of each fit, and how many of those each fit has. With `rounded`, scores that differ
    only by rounding count as one, so that a sweep and a refit give the same ranks.
    """
    offsets = offsets_of(lengths)
    bounds = offsets.tolist()
    order = np.concatenate([np.argsort(scores[a:b])[::-1] + a for a, b in pairwise(bounds)])
    scores = scores[order]
    is_new = np.ones(len(scores) + 1, dtype=bool)
    is_new[1:-1] = ~_tied(scores) if rounded else scores[1:] != scores[:-1]
    is_new[offsets] = True
    edges = np.flatnonzero(is_new)
    table = {name: values[order] for name, values in columns.items()}
    if not is_new.all():
        table = {name: np.add.reduceat(values, edges[:-1]) for name, values in table.items()}
    return pl.DataFrame({"score": scores[edges[:-1]], **table}), np.diff(np.searchsorted(edges, offsets))


def _tied(scores: Array) -> Array:
    """Whether each sorted score equals the next: a probability to 7 decimals of its log odds, others to 12 digits."""
    tied = scores[1:] == scores[:-1]
    with np.errstate(all="ignore"):
        gaps = np.abs(np.diff(scores) / scores[1:])
        near = np.flatnonzero((gaps < 2e-7) & ~tied)
        pairs = np.array([scores[near], scores[near + 1]])
        first, second = np.log(pairs / (1 - pairs)).round(7)
    tied[near] = np.where(np.isnan(second), gaps[near] < 1e-12, first == second)
    return tied


def tally_events(
    flat: pl.DataFrame, lengths: Array, event: Any, weights: str | None, *, rounded: bool
) -> tuple[pl.DataFrame, Array]:
    """The weight of the events, `yes`, and of the other rows, `no`, at each probability of the event. See `tally`."""
    scores, is_event = Fields(flat.schema).against_the_rest(flat, event)
    weight = flat[weight_field(weights)].to_numpy() if weights else 1.0
    return tally(scores, lengths, {"yes": is_event * weight, "no": ~is_event * weight}, rounded=rounded)


class _RankMetric(ClassMetric):
    """A metric whose expression is `function(yes, no)`, of the columns that `tally_events` gives."""

    reads_ranks = True
    compares_rows = True

    def __init__(self, name: str, function: Callable[[pl.Expr, pl.Expr], pl.Expr], *, symmetric: bool) -> None:
        super().__init__(name, function, "maximize", "prob")
        self.domain = None  # any score will do
        self._symmetric = symmetric  # whether two classes give the same value whichever is the event

    def _events(self, flat: pl.DataFrame) -> list[Any]:
        fields = Fields(flat.schema)
        fields.require_classes(self.name)
        if self._symmetric and self.event is None and len(fields.classes) == 2:
            return fields.classes[1:]
        return fields.events(self.event, self.name)

    def _scores(self, flat: pl.DataFrame, lengths: Array) -> Array:
        area = self._function(field("yes"), field("no"))
        tallies = (tally_events(flat, lengths, event, self.weights, rounded=True) for event in self._events(flat))
        return _mean_over_events([by_fit(*each, area) for each in tallies])

    def scorer_of_draws(self, flat: pl.DataFrame) -> Callable[[Array, Array], Array]:
        """The rows are ranked once, and each draw only counts how often it holds those of each rank."""
        area = self._function(field("yes"), field("no"))
        weights = flat[weight_field(self.weights)].to_numpy() if self.weights else None
        each_event = [_cells(*Fields(flat.schema).against_the_rest(flat, event)) for event in self._events(flat)]

        def areas(cells: Array, size: int, draws: list[Array]) -> pl.Series:
            counts = [np.bincount(cells[rows], None if weights is None else weights[rows], 2 * size) for rows in draws]
            no, yes = (np.concatenate([each[at : at + size] for each in counts], dtype=float) for at in (0, size))
            return by_fit(pl.DataFrame({"yes": yes, "no": no}), np.full(len(draws), size), area)

        def scores(rows: Array, lengths: Array) -> Array:
            draws = np.split(rows, np.cumsum(lengths)[:-1])
            return _mean_over_events([areas(cells, size, draws) for cells, size in each_event])

        return scores


def _mean_over_events(areas: Sequence[pl.Series]) -> Array:
    table = pl.DataFrame({str(at): values for at, values in enumerate(areas)})
    return table.fill_nan(None).mean_horizontal().to_numpy()


def _cells(scores: Array, is_event: Array) -> tuple[Array, int]:
    """Each row's rank from the highest score down, plus the number of ranks for an event; and that number.

    Tied scores share a rank. So do neighbouring scores without an event, since no area depends on their order.
    """
    order = np.argsort(scores)[::-1]
    ties = np.cumsum(np.append(0, ~_tied(scores[order])))
    has_event = np.bincount(ties, is_event[order]) > 0
    ranks = np.cumsum(np.append(0, has_event[1:] | has_event[:-1]))[ties]
    size = int(ranks[-1]) + 1
    return ranks[np.argsort(order)] + size * is_event, size


def _roc_auc(yes: pl.Expr, no: pl.Expr) -> pl.Expr:
    """The chance that an event outranks another row, with a tie counting half."""
    return (no * (yes.cum_sum() - yes / 2)).sum() / (yes.sum() * no.sum())


def _precisions(yes: pl.Expr, no: pl.Expr) -> pl.Expr:
    """The precision at each threshold. As in yardstick, it is 1 while the rows called events have no weight."""
    tiny = np.finfo(float).tiny
    return (yes.cum_sum() + tiny) / ((yes + no).cum_sum() + tiny)


def _average_precision(yes: pl.Expr, no: pl.Expr) -> pl.Expr:
    return (yes * _precisions(yes, no)).sum() / yes.sum()


def _pr_auc(yes: pl.Expr, no: pl.Expr) -> pl.Expr:
    """Each precision is a side of two trapezoids. The curve starts at a precision of 1."""
    widths = yes + yes.shift(-1, fill_value=0)
    return (yes.first() + (widths * _precisions(yes, no)).sum()) / (2 * yes.sum())


roc_auc = documented(
    _RankMetric("roc_auc", _roc_auc, symmetric=True),
    "The area under the ROC curve, of probabilities or any other scores. Beyond two classes, it is the mean over "
    "each class against the rest.",
    0.75,
)
pr_auc = documented(
    _RankMetric("pr_auc", _pr_auc, symmetric=False),
    "The area under the curve of precision against recall, by the trapezoid rule, as in yardstick.",
    0.7917,
)
average_precision = documented(
    _RankMetric("average_precision", _average_precision, symmetric=False),
    "The mean, over the events, of the precision at the event's own probability.",
    0.8333,
)
