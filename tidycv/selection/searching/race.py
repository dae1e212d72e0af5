"""Race candidates through the resamples, and stop fitting those that have clearly lost."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, proportion, whole_number
from tidycv.core.levels import group_codes
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.progress import Tick, progress_bar
from tidycv.core.schema import DROPPED
from tidycv.fitting.candidate import Candidate, Formulas, make_candidates
from tidycv.fitting.engine import RunOptions
from tidycv.fitting.grid import Grid
from tidycv.fitting.many import distinct_resamples
from tidycv.fitting.stages import Stages
from tidycv.metrics.metric import Metric
from tidycv.models.protocol import Fitter
from tidycv.resample.cells import holds_out_single_rows, shared_data
from tidycv.selection.compare import compare_models
from tidycv.selection.searching.scoring import guiding_metric, losses, refuse_include_train

_FEWEST_SINGLE_ROWS = 20  # the losses of single rows are too skewed for a t test of fewer


def race_models(
    resamples: pl.DataFrame,
    fitter: Fitter,
    formulas: Formulas = None,
    *,
    metric: Metric,
    grid: Grid = None,
    burn_in: int = 3,
    alpha: float = 0.05,
    sweep: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **args: Any,
) -> pl.DataFrame:
    """As `map_models`, but stop fitting a candidate once it is clearly worse than the leader by `metric`.

    Every candidate is fitted on `burn_in` resamples, or on at least 20 if each holds out one row. From then on, one is
    dropped if the paired test of `compare_models` finds it worse. `alpha` is about the chance, over the whole race,
    that an equally good rival knocks it out. One with a failed fit or a null score is dropped too. `formulas`, `grid`,
    `sweep` and `args` are as in `map_models`; give a fitter's own `alpha` in the grid.

    Returns a results frame of the fits that were made. Its `dropped_after` is the number of resamples after which a
    candidate was dropped, and null if it finished. Only those that finished are summarized and ranked. R's
    counterpart is finetune's `tune_race_anova`.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(200), 10, seed=1)
    >>> race = tc.race_models(folds, tc.knn, "y ~ x", grid={"k": [10, 100, 150]}, metric=tc.rmse)
    >>> race.height < 30, tc.collect_metrics(race, tc.rmse)["k"].to_list()
    (True, [10])
    """
    resamples = distinct_resamples(resamples)
    columns = shared_data([resamples["train"][0], resamples["test"][0]]).columns
    metric = guiding_metric(metric, resamples)
    burn_in = whole_number("burn_in", burn_in, 2)
    alpha = proportion("alpha", alpha)
    if alpha >= 0.5:
        raise SpecError(f"alpha={alpha} is the level of the race's test, so keep it below 0.5; a fitter's goes in grid")
    if resamples.height < burn_in:
        raise SpecError(
            f"burn_in={burn_in} is more than the {resamples.height} resamples; a race needs more resamples than "
            "burn_in to save fits, so use crossv_kfold(data, 10), or map_models"
        )
    refuse_include_train(args)
    candidates = make_candidates(fitter, formulas, grid, args, columns)
    options = RunOptions(("valid",), sweep, n_jobs, progress)
    stages = Stages(resamples[_running_order(resamples)], candidates, options)
    first_look = max(burn_in, _FEWEST_SINGLE_ROWS) if holds_out_single_rows(resamples) else burn_in
    race = _Race(stages, metric, _level(alpha, burn_in, resamples.height), _looks(first_look, resamples.height))
    with progress_bar(stages.most_fits, progress) as tick:
        dropped = race.run(candidates, tick)
    results = stages.reported()
    if race.was_tested is False:
        warn(
            f"the race could drop no candidate, because {metric.name} has no standard error on these resamples; "
            "hold out several rows in each, or use a metric that is a mean over rows"
        )
    counts = {candidate.label: count for candidate, count in dropped.items()}
    return results.with_columns(pl.Series(DROPPED, map(counts.get, results["candidate"]), pl.Int64))


def _running_order(resamples: pl.DataFrame) -> Array:
    """One repeat after another, and within each by halving: the first resample, the middle, the quarters, and so on.

    Neighbouring windows, or rows of sorted data, are alike. This way the resamples so far always span the whole.
    """
    bits = resamples.height.bit_length()
    mirrored = [f"{at:0{bits}b}"[::-1] for at in range(resamples.height)]
    repeats, _ = group_codes([resamples["repeat"]])
    return np.lexsort((np.array(mirrored), repeats))


def _looks(first: int, count: int) -> list[int]:
    """After how many resamples to compare. Each look is a chance to drop the best, so they grow further apart."""
    looks = [min(first, count)]
    while looks[-1] < count:
        looks.append(min(looks[-1] + max(1, looks[-1] // 3), count))
    return looks


def _level(alpha: float, burn_in: int, count: int) -> float:
    """The one-sided level of each look.

    Looks at nearly the same resamples nearly agree, so `alpha` is shared among the doublings of their number.
    `simulations/races.py` measures the chance that this leaves.
    """
    return alpha / max(2, math.ceil(math.log2(count / burn_in)))


@dataclass
class _Race:
    """`was_tested` says whether any comparison had a standard error, and is None before the first."""

    stages: Stages
    metric: Metric
    level: float
    looks: list[int]
    was_tested: bool | None = None

    def run(self, candidates: list[Candidate], tick: Tick) -> dict[Candidate, int]:
        """Give the candidates that were dropped, each with the number of resamples that it had."""
        failed: set[Candidate] = set()
        running, looks = candidates, iter(self.looks)
        while running and (stop := next(looks, None)):
            if len(running) == 1:
                stop, looks = self.looks[-1], iter(())
            self.stages.advance(running, stop, tick)
            results = self.stages.so_far(running, stop)
            unscored = np.isnan(losses(results, self.metric))
            if newly_failed := self._failed(running, results, unscored):
                # One that cannot win may have knocked others out. So start again without it, from the fits at hand.
                failed |= newly_failed
                running = [candidate for candidate in candidates if candidate not in failed]
                looks = iter(self.looks)
            elif stop < self.looks[-1] and not unscored.all():
                beaten = self._beaten(results)
                running = [candidate for candidate in running if candidate.label not in beaten]
        finished = set(running)
        return {candidate: count for candidate, count in self.stages.reached.items() if candidate not in finished}

    def _failed(self, running: list[Candidate], results: pl.DataFrame, unscored: Array) -> set[Candidate]:
        """The candidates that can no longer have a mean score."""
        if holds_out_single_rows(self.stages.resamples):  # a pooled score may be null only until there are more rows
            flags = results["error"].is_not_null().to_numpy().reshape(len(running), -1).any(axis=1)
        else:
            flags = unscored
        return {running[at] for at in np.flatnonzero(flags)}

    def _beaten(self, results: pl.DataFrame) -> set[str]:
        """The labels of the candidates that are clearly worse than the leader, on the rows that all predicted."""
        with gather_notices():
            table = compare_models(results, self.metric, common_rows=True)
        self.was_tested = self.was_tested or table["p_value"].count() > 0
        return set(table.filter(pl.col("p_value") / 2 < self.level)["candidate"])
