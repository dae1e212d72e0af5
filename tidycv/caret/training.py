"""Resample, tune and fit in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.caret.control import Control, train_control
from tidycv.core.checks import SpecError, brief, one_of
from tidycv.core.frames import DataLike, floats, require_complete
from tidycv.core.levels import Factor
from tidycv.core.notices import gather_notices, warn
from tidycv.core.rng import Rng, Seed, as_rng
from tidycv.core.schema import beside
from tidycv.fitting.candidate import make_candidates
from tidycv.fitting.grid import Grid, grid_rows
from tidycv.fitting.many import map_models
from tidycv.formula.scope import Scope
from tidycv.formula.values import is_logical, per_row
from tidycv.metrics.classes import accuracy, kappa
from tidycv.metrics.metric import Metric
from tidycv.metrics.numeric import mae, rmse, rsquare_cor
from tidycv.metrics.summaries import Summary
from tidycv.models.base import Model, unwrap
from tidycv.models.fitters import Fitter, name_of
from tidycv.models.glm import glm
from tidycv.models.guess import Classes
from tidycv.models.knn import knn
from tidycv.models.lm import lm
from tidycv.models.outcome import left_side
from tidycv.models.summary import aligned
from tidycv.resample.units import units_of
from tidycv.selection.ranking import Ranking

_FOR_NUMBERS = {"RMSE": rmse, "Rsquared": rsquare_cor, "MAE": mae}
_FOR_CLASSES = {"Accuracy": accuracy, "Kappa": kappa}
_KNN = {"scale": False, "ties": "all", "encode": "contrasts"}


@dataclass(frozen=True, repr=False, eq=False)
class Trained:
    """The result of `train`: `.results`, `.resamples` (the results frame), `.best_tune` and `.final_model`.

    >>> caret.train("y ~ x", tc.datasets.cubic(), seed=1).results.columns
    ['RMSE', 'Rsquared', 'MAE', 'RMSESD', 'RsquaredSD', 'MAESD']
    """

    title: str
    control: Control
    metric: str
    results: pl.DataFrame
    resamples: pl.DataFrame | None
    best_tune: dict[str, Any]
    final_model: Any

    @property
    def formula(self) -> str:
        return str(self.final_model.formula)

    def predict(self, data: DataLike, type: str = "raw") -> Any:
        """The final model's numbers or classes; with `type="prob"`, a frame of class probabilities."""
        if type in ("raw", "response"):
            fit = unwrap(self.final_model)
            return fit.predict(data, "class") if isinstance(fit, Model) and fit.classes else fit.predict(data)
        return self.final_model.predict(data, type=type)

    def __repr__(self) -> str:
        lines = [self.title, f"Resampling: {self.control.describe()}"]
        if self.resamples is not None:
            shown = self.results[[name for name in self.results.columns if not name.endswith("SD")]]
            lines += ["", aligned([shown.columns, *shown.rows()])]
        if self.best_tune:
            lines += ["", f"Chosen by {self.metric}: {', '.join(f'{k} = {v}' for k, v in self.best_tune.items())}"]
        return "\n".join(lines)


def train(
    formula: str,
    data: DataLike,
    *,
    method: str | Fitter = "lm",
    control: Control | None = None,
    grid: Grid = None,
    metric: str | Metric | None = None,
    seed: Seed = None,
    **args: Any,
) -> Trained:
    """Score each grid row on resamples, and fit the best to all the data, as caret's `train`.

    `method` is `"lm"`, `"glm"` (binomial for classes), `"knn"` (caret's: unscaled unless `scale=True`, with all
    ties, treatment coding, and k = 5, 7, 9) or any fitter, and `args` go to it. `metric` is `"RMSE"`,
    `"Rsquared"`, `"MAE"`, `"Accuracy"`, `"Kappa"` or a `Metric`. The resamples are caret's after `set.seed(seed)`.

    >>> control = caret.train_control("repeatedcv", number=5, repeats=10)
    >>> grid = {"degree": range(1, 9)}
    >>> caret.train("y ~ poly(x, degree)", tc.datasets.cubic(), control=control, grid=grid, seed=1).best_tune
    {'degree': 3}
    """
    control, units, rng = train_control() if control is None else control, units_of(data), as_rng(seed)
    if not isinstance(control, Control):
        raise TypeError(f"control must come from train_control(), not be {brief(control)}")
    response = left_side(formula, Scope(units.frame))
    has_classes = isinstance(response, Factor) or is_logical(response)
    if has_classes:
        classes = Classes.of(response)
        y = classes.series("response", classes.codes(response))
    else:
        y = floats("response", per_row(response))
    y = require_complete(y, "the").gather(units.first(np.arange(len(y))))
    fitter, grid, args = _method(method, grid, args, has_classes)
    metrics = dict(_FOR_CLASSES if has_classes else _FOR_NUMBERS)
    if isinstance(metric, Metric):
        chosen = next((name for name, known in metrics.items() if known is metric), metric.name)
        metrics[chosen] = metric
    else:
        chosen = next(iter(metrics)) if metric is None else one_of("metric", metric, metrics)
    title = f"{name_of(fitter)}({formula}), {units.frame.height:,} rows"

    own_seed = int(rng.sample(2**31 - 1, 1)[0]) + 1  # caret draws a seed, and resamples under that
    if control.method == "none":
        best, *others = make_candidates(fitter, formula, grid, args, units.frame.columns)
        if others:
            raise SpecError("method='none' cannot choose between grid rows; give a grid of one row")
        return Trained(title, control, chosen, pl.DataFrame(), None, best.params, best.fit(data))
    resamples = control.resamples(units, y, Rng(own_seed, rng.sample_kind))
    results = map_models(resamples, fitter, formula, grid=grid, **args)
    pooled = control.method == "LOOCV"
    ranking = Ranking(results, metrics[chosen], False, pooled)
    # caret prefers the larger k in a tie.
    best = ranking.candidate(int(ranking.within(ranking.loss[ranking.best])[-1]) if method == "knn" else ranking.best)
    table = _table(ranking, metrics, list(grid_rows(grid)[0]), pooled)
    return Trained(title, control, chosen, table, results, best.params, best.fit(data))


def _method(
    method: str | Fitter, grid: Grid, args: dict[str, Any], has_classes: bool
) -> tuple[Fitter, Grid, dict[str, Any]]:
    if not isinstance(method, str):
        return method, grid, args
    named = set(grid_rows(grid)[0])
    if one_of("method", method, ("lm", "glm", "knn")) == "knn":
        grid = {"k": [5, 7, 9]} if grid is None and "k" not in args else grid
        return knn, grid, {name: value for name, value in _KNN.items() if name not in named} | args
    if method == "glm" and has_classes and "family" not in named:
        args = {"family": "binomial"} | args
    return (lm if method == "lm" else glm), grid, args


def _table(ranking: Ranking, metrics: dict[str, Metric], grid_names: list[str], pooled: bool) -> pl.DataFrame:
    """caret's table. As in caret, a resample where a metric is undefined is left out of that metric's mean."""
    with gather_notices():
        summary = Summary(ranking.cells, list(metrics.values()), pooled)
    failed = np.bincount(ranking.cells.candidate, ranking.cells.failed) > 0
    scores = pl.DataFrame(list(map(floats, metrics, summary.scores)))
    if undefined := [name for name in metrics if scores[name].filter(~failed[summary.unit_group]).has_nulls()]:
        warn(f"{' and '.join(undefined)} is undefined on some resamples, which its mean leaves out")
    spreads = [] if pooled else [pl.all().std().name.suffix("SD")]
    table = scores.group_by(pl.Series("group", summary.unit_group), maintain_order=True).agg(pl.all().mean(), *spreads)
    table = table.drop("group").select(pl.when(~pl.Series(failed)).then(pl.all()).name.keep())
    return beside(summary.labels()[grid_names], table) if grid_names else table
