"""Try one candidate after another, each proposed from the scores so far."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, listing, whole_number
from tidycv.core.rng import Seed, fix_seed, repeatable
from tidycv.core.rows import Resample
from tidycv.core.running.notices import warn
from tidycv.core.running.progress import progress_bar
from tidycv.core.schema import DROPPED, as_results
from tidycv.fitting.candidate import Candidate, Formulas, make_candidates, told_apart
from tidycv.fitting.engine import RunOptions
from tidycv.fitting.grid import listed_values
from tidycv.fitting.many import distinct_resamples
from tidycv.fitting.stages import Stages
from tidycv.metrics.metric import Metric
from tidycv.models.boundary.calling import name_of, parameters_of
from tidycv.models.protocol import Fitter, identities
from tidycv.resample.cells import shared_data
from tidycv.selection.searching.proposals import Axis, Drawn, Listed, Point, Proposer
from tidycv.selection.searching.scoring import guiding_metric, losses, refuse_include_train

_FORMULA = "formula"  # the axis that chooses among several; no setting can have this name
_NEAR_MISS = 0.83  # `num_leafs` is this like `num_leaves`, and `colsample_bynode` is less like `colsample_bytree`


def search_models(
    resamples: pl.DataFrame,
    fitter: Fitter,
    formulas: Formulas = None,
    *,
    space: Mapping[str, Any],
    metric: Metric,
    n: int = 25,
    initial: pl.DataFrame | None = None,
    seed: Seed = None,
    sweep: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **args: Any,
) -> pl.DataFrame:
    """Fit `n` new candidates from `space`, each proposed by Optuna from the scores by `metric` so far.

    `space` is that of `grid_random`. Several `formulas` are one more setting to choose. `initial` is a results frame
    on the same resamples, which the search learns from and does not repeat. `seed` fixes the proposals and what the
    fits draw. `sweep` and `args` are as in `map_models`. Ctrl-C ends the search, and keeps the finished candidates.

    Returns a results frame, with the rows of `initial` and then the candidates in the order tried. It needs the extra
    `tidycv[search]`. R's counterpart is tune's `tune_bayes`.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(100), 5, seed=1)
    >>> found = tc.search_models(folds, tc.knn, "y ~ x", space={"k": range(1, 60)}, metric=tc.rmse, n=12, seed=1)
    >>> found["k"].n_unique(), tc.select_best(found, tc.rmse).params["k"] < 20
    (12, True)
    """
    resamples = distinct_resamples(resamples)
    columns = shared_data([resamples["train"][0], resamples["test"][0]]).columns
    metric = guiding_metric(metric, resamples)
    n, seed = whole_number("n", n), fix_seed(seed)
    refuse_include_train(args)
    if "grid" in args:
        raise KindError("search_models takes space=; to start from a grid, pass its results as initial=")
    if initial is not None:
        initial = _checked_initial(initial, resamples)

    def make(values: dict[str, Any]) -> list[Candidate]:
        with repeatable(seed):  # as in a grid, all candidates then draw alike
            return make_candidates(fitter, formulas, {name: [value] for name, value in values.items()}, args, columns)

    # A search that goes on under the same seed must not draw its first points again.
    own_seed = (seed + (0 if initial is None else initial.height)) % 2**31
    search = _Search(make, _axes(space, initial), own_seed)
    _refuse_near_misses(fitter, [name for name in space if any(name in one.args for one in search.examples)])
    if initial is not None:
        search.resume(initial, metric)
    if n > search.size:
        raise SpecError(f"n={n} is more than the {search.size:,} new candidates in space; lower n, or use map_models")
    stages = Stages(resamples, search.examples[:1] * n, RunOptions(("valid",), sweep, n_jobs, progress))

    reason = "found no other in the space"
    try:
        with progress_bar(stages.most_fits, progress) as tick:
            while len(stages.reached) < n and (proposal := search.next_candidate()):
                point, candidate = proposal
                stages.advance([candidate], resamples.height, tick)
                (loss,) = losses(stages.so_far([candidate], resamples.height), metric)
                search.proposer.learn(point, float(loss))
    except KeyboardInterrupt:
        if not stages.reached and initial is None:
            raise
        reason = "was interrupted; pass these results as initial= to go on"
    parts = [] if initial is None else [initial]
    if stages.reached:
        parts.append(stages.reported())
    if len(stages.reached) < n:
        warn(f"the search finished {len(stages.reached)} of {n} candidates, and then {reason}")
    return pl.concat(parts, how="diagonal_relaxed")


def _checked_initial(initial: pl.DataFrame, resamples: pl.DataFrame) -> pl.DataFrame:
    """`initial`, which must have been fitted on just these resamples."""
    initial = as_results(initial, "formula", "train", "test", "set", "predictions")
    fix = "pass the resamples frame that it was made from, or draw that again with the same data and seed"
    if set(initial.filter(set="valid")["id"]) != set(resamples["id"]):
        raise InputError(f"initial comes from other resamples, with other ids; {fix}")
    for side in ("train", "test"):
        ours = dict(zip(resamples["id"], resamples[side], strict=True))
        theirs: dict[Resample, str] = dict(zip(initial[side], initial["id"], strict=True))
        frames = {id(cell.data): cell.data for cell in theirs}.values()
        if not all(frame.equals(resamples[side][0].data) for frame in frames):
            raise InputError(f"initial comes from resamples of other data; {fix}")
        for cell, name in theirs.items():
            if name not in ours or not np.array_equal(cell.idx, ours[name].idx):
                raise InputError(f"initial comes from other resamples, in which {name!r} has other rows; {fix}")
    return initial


def _axes(space: Mapping[str, Any], initial: pl.DataFrame | None) -> dict[str, Axis]:
    """A label lists the settings in order. That of `initial` is kept, so that a candidate keeps its label."""
    lists = listed_values(space)
    earlier = [] if initial is None else [name for name in initial.columns if name in space]
    return {name: Listed(lists[name]) if name in lists else Drawn(space[name]) for name in [*earlier, *space]}


def _refuse_near_misses(fitter: Fitter, names: Iterable[str]) -> None:
    """A fitter that takes any argument, as LightGBM does, would ignore a misspelt one through the whole search."""
    declared = parameters_of(fitter)
    for name in names:
        near = difflib.get_close_matches(name, declared, 1, _NEAR_MISS)
        if near and name not in declared:
            raise SpecError(
                f"space has {name!r}, which {name_of(fitter)} does not declare; did you mean {near[0]!r}? If "
                f"{name!r} is right, give it a value where the estimator is made, or name it in the fitter's signature"
            )


class _Search:
    """Turns the points that Optuna proposes into candidates that have not been tried.

    `make` gives the candidate of each formula, for a value of each setting. `size` is the most that there can be.
    """

    def __init__(self, make: Callable[[dict[str, Any]], list[Candidate]], axes: dict[str, Axis], seed: int) -> None:
        self.make, self.axes = make, axes
        self.examples = make({name: axis.example for name, axis in axes.items()})
        self.size = len(self.examples) * math.prod(axis.size for axis in axes.values())
        formulas = {_FORMULA: Listed([one.label for one in self.examples])} if len(self.examples) > 1 else {}
        self.proposer = Proposer(axes | formulas, seed)
        self.earlier_labels: set[str] = set()
        self.tried: dict[tuple[Any, ...], Candidate] = {}

    def _candidates(self, point: Point) -> list[Candidate]:
        return self.make({name: axis.value(point[name]) for name, axis in self.axes.items()})

    def resume(self, initial: pl.DataFrame, metric: Metric) -> None:
        """Tell the proposer the scores of those earlier candidates that lie in the space."""
        self.earlier_labels = set(initial["candidate"])
        valid = initial.filter(set="valid")
        heads = valid.filter(pl.col("candidate").is_first_distinct())
        learned = 0
        for row, loss in zip(heads.iter_rows(named=True), losses(valid, metric), strict=True):
            point = {name: axis.code(row[name]) if name in row else None for name, axis in self.axes.items()}
            if None in point.values():
                continue
            alike = self._candidates(point)
            places = [at for at, candidate in enumerate(alike) if candidate.formula == row["formula"]]
            if len(self.examples) > 1:
                if not places:
                    continue
                point[_FORMULA] = places[0]
            # The mean of a candidate that a race dropped is of other resamples, but it is known to be poor.
            self.proposer.learn(point, float(loss) if row.get(DROPPED) is None else math.nan)
            self.size -= any(candidate.label == row["candidate"] for candidate in alike)
            learned += 1
        if not learned:
            warn(f"initial cannot guide the search: none of its candidates has {listing(self.axes)} within the space")

    def next_candidate(self) -> tuple[Point, Candidate] | None:
        """A new candidate with its point, or None if many tries find none."""
        known = len(self.tried) + len(self.earlier_labels)
        for point in self.proposer.points(random_tries=20 * (known + 1)):
            alike = self._candidates(point)
            candidate = alike[point.get(_FORMULA, 0) % len(alike)]
            # Values that print alike, such as two lambdas, still make two candidates.
            key = (candidate.label, *identities(candidate.params.values()))
            if key not in self.tried and candidate.label not in self.earlier_labels:
                self.tried[key] = candidate
                return point, told_apart(list(self.tried.values()))[-1]
        return None
