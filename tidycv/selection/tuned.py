"""Fitters that tune themselves, for nested cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.schema import as_resamples
from tidycv.core.stored import stored
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.grid import Grid, grid_rows, shown_value
from tidycv.fitting.many import map_models
from tidycv.metrics.metric import Metric, require_metrics
from tidycv.models.boundary.calling import Parameters, name_of, parameters_of
from tidycv.models.boundary.foreign import adapt_to_keep
from tidycv.models.protocol import Fitter
from tidycv.models.wrappers.base import ChosenModel, Wrapper
from tidycv.resample.copies import handing_out
from tidycv.selection.select import select_best


@stored("tuned")
@dataclass(eq=False, repr=False)
class TunedModel(ChosenModel):
    """Acts as `.model`, the fit of `.best`, which is the candidate that won on the inner resamples."""

    best: Candidate

    for_users = "best"

    @property
    def formula(self) -> str:  # type: ignore[override]
        return self.best.formula

    def without_rows(self) -> Self:
        return replace(super().without_rows(), best=replace(self.best, chosen_on=()))

    def __repr__(self) -> str:
        return f"tuned to {self.inner!r}"


@stored("tuned_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class Tuned(Wrapper):
    """The fitter that `tuned` makes."""

    fitter: Fitter
    grid: Grid
    resampler: Callable[[Any], pl.DataFrame]
    metric: Metric

    takes_rows = True

    def __repr__(self) -> str:
        rows = grid_rows(self.grid)
        spans = (f"{name}={shown_value(first)}..{shown_value(rows[-1][name])}" for name, first in rows[0].items())
        return f"tuned({name_of(self.fitter)}, {', '.join(spans)} by {self.metric.name})"

    def parameters(self) -> Parameters:
        inner, tuned_here = parameters_of(self.fitter), grid_rows(self.grid)[0]
        return Parameters(((name, value) for name, value in inner.items() if name not in tuned_here), inner.is_open)

    @property
    def simpler(self) -> Mapping[str, str]:
        """The names that are tuned here are no longer arguments, so they have no direction."""
        tuned_here = grid_rows(self.grid)[0]
        return {name: way for name, way in super().simpler.items() if name not in tuned_here}

    @property
    def training_columns(self) -> Sequence[str]:
        return [*super().training_columns, *filter(None, [self.metric.weights])]

    def __call__(self, formula: str, data: DataLike, **params: Any) -> TunedModel:
        data = Rows.of(data)
        results = fit_on_inner_resamples(self.resampler, self.fitter, formula, data, grid=self.grid, **params)
        best = select_best(results, self.metric)
        return TunedModel(adapt_to_keep(best.fit(data), best.origin(data)), best)


def require_resampler(resampler: Any) -> Callable[[Any], pl.DataFrame]:
    if not callable(resampler):
        raise KindError(f"resampler must be a function like lambda data: crossv_kfold(data, 5), not {brief(resampler)}")
    return resampler


def fit_on_inner_resamples(
    resampler: Callable[[Any], pl.DataFrame], fitter: Fitter, formula: str, data: Rows, **args: Any
) -> pl.DataFrame:
    """`map_models` inside a fit, on resamples of that fit's own training rows."""
    with handing_out(data):
        resamples = as_resamples(resampler(data.to_polars()))
    if (height := resamples["train"][0].data.height) > len(data):
        raise SpecError(
            f"the resampler was given {len(data):,} rows but resampled {height:,}, which would leak held-out rows; "
            "let it use its argument, as in lambda rows: crossv_kfold(rows, 5)"
        )
    return map_models(resamples, fitter, formula, n_jobs=1, progress=False, **args)


def tuned(fitter: Fitter, *, grid: Grid, resampler: Callable[[Any], pl.DataFrame], metric: Metric) -> Tuned:
    """Make a fitter that picks its best grid row on `resampler(data)`, then fits that to all of `data`.

    `grid` is as in `map_models`. `resampler` is a function from data to a resamples frame. The model has `.best`.
    Passing it to `map_models` is nested cross-validation: the score is that of the whole procedure, tuning included.

    >>> inner = lambda data: tc.crossv_kfold(data, 5, repeats=10, seed=1)
    >>> fitter = tc.tuned(tc.lm, grid={"degree": range(1, 9)}, resampler=inner, metric=tc.rmse)
    >>> fitter("y ~ poly(x, degree)", tc.datasets.cubic()).best.params
    {'degree': 3}
    """
    require_resampler(resampler)
    parameters_of(fitter)
    for each in require_metrics([metric]):
        each.loss_sign  # noqa: B018  (it refuses a metric without a direction)
    if isinstance(grid, dict):  # a generator could be read only once
        grid = {name: list(values) if hasattr(values, "__next__") else values for name, values in grid.items()}
    grid_rows(grid)
    return Tuned(fitter, grid, resampler, metric)
