"""Make fits a few at a time, and give the results and the warnings of one run."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from tidycv.core.running.notices import Notice, gather_notices
from tidycv.core.running.progress import Tick
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.engine import Run, RunOptions


class Stages:
    """The fits so far. Each candidate goes through the resamples in their order, and has done `reached` of them.

    `planned` are the candidates to come, or as many like them. They make `most_fits` fits if all go to the end.
    """

    def __init__(self, resamples: pl.DataFrame, planned: Sequence[Candidate], options: RunOptions) -> None:
        self.resamples, self.options = resamples, options
        self.most_fits = Run(resamples, planned, options).pending.size  # this refuses now what the last run would
        self.reached: dict[Candidate, int] = {}
        self._runs: list[tuple[Run, int]] = []  # each with the number of its first resample
        self._notices: list[Notice] = []

    def advance(self, candidates: Sequence[Candidate], stop: int, tick: Tick) -> None:
        """Make the fits that these candidates lack on the first `stop` resamples."""
        behind = defaultdict(list)
        for candidate in candidates:
            if (start := self.reached.get(candidate, 0)) < stop:
                behind[start].append(candidate)
        for start, group in behind.items():
            run = Run(self.resamples[start:stop], group, self.options)
            with gather_notices() as notices:
                run.fit(tick, share=run.pending.size / self.most_fits)
            self._runs.append((run, start))
            self._notices += notices
            self.reached |= dict.fromkeys(group, stop)

    def so_far(self, candidates: Sequence[Candidate], stop: int) -> pl.DataFrame:
        """The results of some candidates on the first `stop` resamples, without any warning."""
        with gather_notices():
            results = self._joined(candidates).results()
        return results.filter(pl.col("id").is_in(self.resamples["id"][:stop].implode()))

    def reported(self) -> pl.DataFrame:
        """The results of all the fits, with the warnings or the error that `map_models` would give."""
        return self._joined(list(self.reached)).reported(self._notices)

    def _joined(self, candidates: Sequence[Candidate]) -> Run:
        stop = max(self.reached[candidate] for candidate in candidates)
        whole = Run(self.resamples[:stop], candidates, self.options)
        for run, start in self._runs:
            if not whole.places.keys().isdisjoint(run.places):
                whole.adopt(run, start)
        return whole
