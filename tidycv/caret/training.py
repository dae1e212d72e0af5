"""Resample, tune and fit in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.caret.control import Control, train_control
from tidycv.core.checks import SpecError, brief, one_of
from tidycv.core.frames import DataLike, floats, require_complete
from tidycv.core.levels import Factor, as_factor
from tidycv.core.notices import gather_notices, warn
from tidycv.core.rng import Rng, Seed, as_rng
from tidycv.core.rows import Rows
from tidycv.core.schema import beside
from tidycv.fitting.candidate import make_candidates
from tidycv.fitting.grid import Grid, grid_rows
from tidycv.fitting.many import map_models
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.syntax.writing import write_in
from tidycv.formula.values import is_logical, per_row
from tidycv.metrics.classes import accuracy, kappa
from tidycv.metrics.metric import Metric
from tidycv.metrics.numeric import mae, rmse, rsquare_cor
from tidycv.metrics.summaries import Summary
from tidycv.models.base import Model, Proxy, unwrap
from tidycv.models.calling import name_of
from tidycv.models.neighbors.knn import knn
from tidycv.models.prediction import Classes
from tidycv.models.protocol import Fitter
from tidycv.models.regression.glm import glm
from tidycv.models.regression.lm import lm
from tidycv.models.regression.summary import aligned
from tidycv.models.scored import left_side
from tidycv.resample.drawing.units import SamplingUnits, units_of
from tidycv.selection.ranking import Ranking

_FOR_NUMBERS = {"RMSE": rmse, "Rsquared": rsquare_cor, "MAE": mae}
_FOR_CLASSES = {"Accuracy": accuracy, "Kappa": kappa}
_KNN = {"scale": False, "ties": "caret", "encode": "contrasts"}
_R_NAMES = {"trControl": "control=", "tuneGrid": "grid=", "tuneLength": "grid=", "preProcess": "scale=True for knn"}


@dataclass(frozen=True, repr=False, eq=False)
class Trained(Proxy):
    """The result of `train`: `.results`, `.resamples` (the results frame), `.best_tune` and `.final_model`.

    It goes wherever a model goes, and then acts as its final model.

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

    def unwrap(self) -> Any:
        return self.final_model

    def predict(self, data: DataLike, type: str = "raw") -> Any:
        """The final model's numbers or classes; with `type="prob"`, a frame of class probabilities."""
        if type in ("raw", "response"):
            fit = unwrap(self.final_model)
            return fit.predict(data, "class") if isinstance(fit, Model) and fit.classes else fit.predict(data)
        return self.final_model.predict(data, type=type)

    def __repr__(self) -> str:
        used = f", {self.final_model.nobs:,} rows" if hasattr(self.final_model, "nobs") else ""
        lines = [self.title + used, f"Resampling: {self.control.describe()}"]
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
    if unported := args.keys() & _R_NAMES:
        raise TypeError("; ".join(f"for R's {name}, use {_R_NAMES[name]}" for name in sorted(unported)))
    y = _outcome(write_in(formula, grid_rows(grid)[0], units.frame.columns), units, args.get("context"))
    has_classes = not y.dtype.is_float()
    fitter, grid, args = _method(method, grid, args, has_classes)
    metrics = dict(_FOR_CLASSES if has_classes else _FOR_NUMBERS)
    if isinstance(metric, Metric):
        chosen = next((name for name, known in metrics.items() if known is metric), metric.name)
        metrics[chosen] = metric
    else:
        chosen = next(iter(metrics)) if metric is None else one_of("metric", metric, metrics)
    title = f"{name_of(fitter)}({formula})"

    own_seed = int(rng.sample(2**31 - 1, 1)[0]) + 1  # caret draws a seed, and resamples under that
    if control.method == "none":
        best, *others = make_candidates(fitter, formula, grid, args, units.frame.columns)
        if others:
            raise SpecError("method='none' cannot choose between grid rows; give a grid of one row")
        return Trained(title, control, chosen, pl.DataFrame(), None, best.params, best.fit(data))
    resamples = control.resamples(units, y, Rng(own_seed, rng.sample_kind))
    results = map_models(resamples, fitter, formula, grid=grid, **args)
    pooled, names = control.method == "LOOCV", list(grid_rows(grid)[0])
    ranking = Ranking(results, metrics[chosen], False, pooled)
    tied = [ranking.candidate(int(at)) for at in ranking.within(ranking.loss[ranking.best])]
    best = max(tied, key=lambda candidate: candidate.params.get("k", 0) if method == "knn" else 0)  # as in caret
    table = _table(ranking, metrics, names, pooled)
    return Trained(title, control, chosen, table, results, best.params, best.fit(data))


def _outcome(formula: str, units: SamplingUnits, context: Any) -> pl.Series:
    """The response of each unit, by which caret stratifies."""
    response, name = left_side(formula, Rows(units.frame), context), parse_response(formula).text
    if isinstance(response, Factor) or is_logical(response):
        classes = Classes.of(response)
        y = classes.series(name, classes.codes(response))
    else:
        y = floats(name, per_row(response))
    return require_complete(y, "the response").gather(units.first(np.arange(len(y))))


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
    if not grid_names:
        return table
    labels = summary.labels()[grid_names]
    return beside(labels, table)[np.lexsort([as_factor(column).codes for column in labels][::-1])]
