"""Resample, tune and fit in one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.caret.control import GIVEN, Control, read_control
from tidycv.caret.methods import default_grid, fitter_for, tie_order
from tidycv.caret.preprocess import preprocessed
from tidycv.core.checks import KindError, SpecError, one_of, whole_number
from tidycv.core.frames import DataLike, floats, require_complete
from tidycv.core.levels import Factor, as_factor
from tidycv.core.rng import Rng, Seed, as_rng, repeatable
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.schema import beside
from tidycv.core.stored import stored
from tidycv.fitting.candidate import make_candidates
from tidycv.fitting.grid import Grid, grid_rows
from tidycv.fitting.many import map_models
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.syntax.writing import write_in
from tidycv.formula.values import is_logical, per_row
from tidycv.metrics.classes import accuracy, kappa, recall
from tidycv.metrics.metric import Metric
from tidycv.metrics.numeric import mae, rmse, rsquare_cor
from tidycv.metrics.ranks import roc_auc
from tidycv.metrics.summaries import Summary
from tidycv.models.boundary.calling import name_of
from tidycv.models.boundary.foreign import adapt_to_keep
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.inference.summary import aligned
from tidycv.models.outputs.left_side import left_side
from tidycv.models.outputs.prediction import Classes
from tidycv.models.protocol import Fitter, Setting
from tidycv.models.wrappers.base import ChosenModel
from tidycv.resample.cells import holds_out_single_rows
from tidycv.resample.units import SamplingUnits, units_of
from tidycv.selection.ranking import Ranking

_FOR_NUMBERS = {"RMSE": rmse, "Rsquared": rsquare_cor, "MAE": mae}
_FOR_CLASSES = {"Accuracy": accuracy, "Kappa": kappa}
_FOR_TWO_CLASSES = ("ROC", "Sens", "Spec")
_R_NAMES = {"trControl": "control=", "tuneGrid": "grid=", "tuneLength": "tune_length=", "preProcess": "preprocess="}


@stored("caret", omit=["resamples"])
@dataclass(repr=False, eq=False)
class Trained(ChosenModel):
    """The result of `train`: caret's table `.results`, the winning `.best_tune`, and the results frame `.resamples`.

    It goes wherever a model goes, and then acts as its final model. A pickle leaves out `.resamples`, which holds all
    the data.

    >>> caret.train("y ~ x", tc.datasets.cubic(), seed=1).results.columns
    ['RMSE', 'Rsquared', 'MAE', 'RMSESD', 'RsquaredSD', 'MAESD']
    """

    title: str
    control: Control
    metric: str
    results: pl.DataFrame
    best_tune: dict[str, Any]
    resamples: pl.DataFrame | None = None

    for_users = "best_tune final_model resamples results"

    @property
    def final_model(self) -> Any:
        """The fit of the best grid row to all the data."""
        return self.model

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"resamples": None}

    @hints_at_r_arguments
    def predict(self, data: DataLike, type: str | None = "raw", *, unseen: str = "error") -> Any:
        """The final model's numbers or classes, for the rows of `data`.

        `type="prob"` gives a frame of class probabilities, and `type="response"` that of the second of two classes.
        A level unseen in training is an error, or null with `unseen="null"`.
        """
        if type == "raw":
            type = "class" if self.classes else None
        return super().predict(data, type, unseen=unseen)

    def __repr__(self) -> str:
        used = f", {self.nobs:,} rows" if hasattr(self.inner, "nobs") else ""
        lines = [self.title + used, f"Resampling: {self.control.describe()}"]
        if self.results.height:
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
    control: Control | pl.DataFrame | None = None,
    grid: Grid = None,
    tune_length: int | None = None,
    preprocess: str | Sequence[str] | None = None,
    metric: str | Metric | None = None,
    seed: Seed = None,
    **args: Any,
) -> Trained:
    """Score each grid row on resamples, and fit the best to all the data, as caret's `train`.

    `control` says how to resample: it comes from `train_control`, or is a resamples frame of `data`. `method` is
    `"lm"`, `"glm"`, `"glmnet"` (both binomial for classes), `"knn"` (caret's: unscaled, with all ties and treatment
    coding), `"rlm"`, `"glm.nb"`, `"multinom"`, `"gam"` or any fitter, and `args` go to it. As in caret, `"gam"` is
    binomial for classes, and smooths each predictor of over ten distinct values, unless the formula has smooths.
    Without a `grid`, knn's `k` and glmnet's `alpha` and `lambda` each get caret's `tune_length` values, by default 3.

    `preprocess` names some of `"zv"`, `"nzv"`, `"corr"`, `"center"`, `"scale"`, `"medianImpute"` and `"pca"`. They
    are learned within each resample, in that order, on the columns that the formula makes.

    `metric` is `"RMSE"`, `"Rsquared"`, `"MAE"`, `"Accuracy"`, `"Kappa"` or a `Metric`; or `"ROC"`, `"Sens"` or
    `"Spec"`, which give the table of caret's `twoClassSummary`. The resamples are caret's after `set.seed(seed)`.
    The seed also fixes what the fits draw, such as a forest's trees.

    >>> control = caret.train_control("repeatedcv", number=5, repeats=10)
    >>> grid = {"degree": range(1, 9)}
    >>> caret.train("y ~ poly(x, degree)", tc.datasets.cubic(), control=control, grid=grid, seed=1).best_tune
    {'degree': 3}
    """
    units, rng = units_of(data), as_rng(seed)
    control, resamples = read_control(control, units.frame)
    if unported := args.keys() & _R_NAMES:
        raise KindError("; ".join(f"for R's {name}, use {_R_NAMES[name]}" for name in sorted(unported)))
    y = _outcome(write_in(formula, grid_rows(grid)[0], units.frame.columns), units, args.get("context"))
    has_classes = not y.dtype.is_float()
    metrics, chosen = _metrics(metric, y)
    fitter, args = fitter_for(method, grid, args, has_classes)
    fitter = preprocessed(fitter, preprocess)
    if tune_length is not None and (grid is not None or not isinstance(method, str)):
        raise SpecError("tune_length sizes the default grid of a method that is named; leave it out, and give grid=")
    if grid is None:
        # As in caret, a fit without resampling gets a grid of one row.
        length = (1 if control.method == "none" else 3) if tune_length is None else tune_length
        setting, rows = Setting(formula, args), Rows(units.frame)
        grid = default_grid(method, fitter, setting, rows, whole_number("tune_length", length), has_classes)
    title = f"{name_of(fitter)}({formula})"

    own_seed = int(rng.sample(2**31 - 1, 1)[0]) + 1  # caret draws a seed, and resamples under that
    if control.method == "none":
        with repeatable(own_seed):
            best, *others = make_candidates(fitter, formula, grid, args, units.frame.columns)
        if others:
            raise SpecError("method='none' cannot choose between grid rows; give a grid of one row")
        return Trained(
            adapt_to_keep(best.fit(data), best.origin(data)), title, control, chosen, pl.DataFrame(), best.params
        )
    if resamples is None:
        resamples = control.resamples(units, y, Rng(own_seed, rng.sample_kind))
    with repeatable(own_seed):  # whatever the fits draw, the final one included, then follows from the seed
        results = map_models(resamples, fitter, formula, grid=grid, **args)
    pooled = holds_out_single_rows(resamples) if control.method == GIVEN else control.method == "LOOCV"
    names = list(grid_rows(grid)[0])
    ranking = Ranking(results, metrics[chosen], False, pooled)
    tied = [ranking.candidate(int(at)) for at in ranking.within(ranking.loss[ranking.best])]
    best = min(tied, key=lambda candidate: tie_order(method, candidate.params))
    table = _table(ranking, metrics, names, pooled)
    final = adapt_to_keep(best.fit(data), best.origin(data))
    return Trained(final, title, control, chosen, table, best.params, results)


def _outcome(formula: str, units: SamplingUnits, context: Any) -> pl.Series:
    """The response of each unit, by which caret stratifies."""
    response, name = left_side(formula, Rows(units.frame), context), parse_response(formula).text
    if isinstance(response, Factor) or is_logical(response):
        classes = Classes.of(response)
        y = classes.series(name, classes.codes(response))
    else:
        y = floats(name, per_row(response))
    require_complete(y, "the response", units.observed)
    return y.gather(units.first(np.arange(len(y))))


def _metrics(metric: str | Metric | None, y: pl.Series) -> tuple[dict[str, Metric], str]:
    """The metrics of caret's table under their names there, and the name of the one that chooses."""
    metrics = dict(_FOR_NUMBERS if y.dtype.is_float() else _FOR_CLASSES)
    if isinstance(metric, Metric):
        chosen = next((name for name, known in metrics.items() if known is metric), metric.name)
        return metrics | {chosen: metric}, chosen
    if metric in _FOR_TWO_CLASSES:
        classes = y.unique().sort().to_list()
        if y.dtype.is_float() or len(classes) != 2:
            raise SpecError(
                f"metric={metric!r} needs a response of two classes, but {y.name} has {len(classes):,} distinct "
                "values; if those are two numbers, write the response as factor(...)"
            )
        # caret's event is the first class, so its specificity is the recall of the second.
        return dict(zip(_FOR_TWO_CLASSES, [roc_auc, *map(recall.for_event, classes)], strict=True)), metric
    choices = [*metrics, *(() if y.dtype.is_float() else _FOR_TWO_CLASSES)]
    return metrics, choices[0] if metric is None else one_of("metric", metric, choices)


def _table(ranking: Ranking, metrics: dict[str, Metric], grid_names: list[str], pooled: bool) -> pl.DataFrame:
    """caret's table. As in caret, a resample where a metric is undefined is left out of that metric's mean."""
    with gather_notices():
        summary = Summary(ranking.stacked, list(metrics.values()), pooled)
    failed = np.bincount(ranking.stacked.candidate, ranking.stacked.failed) > 0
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
