"""Try a classifier at several thresholds, without refitting it."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import polars as pl

from tidycv.core.arrays import offsets_of
from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.frames import as_series
from tidycv.core.schema import MAX_PREDICTIONS, nest, objects
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.lazy_model import LazyModel
from tidycv.metrics.fields import Fields, as_two_classes
from tidycv.metrics.stacked import StackedPredictions
from tidycv.models.boundary.foreign import adapt_to_keep
from tidycv.models.wrappers.threshold import Thresholded, ThresholdedModel, is_above


def at_threshold(results: pl.DataFrame, thresholds: float | Iterable[float]) -> pl.DataFrame:
    """Repeat the results of a two-class problem for each of the `thresholds`, with a grid column `threshold`.

    The second class is predicted where its probability is above the threshold. Nothing is refitted. A candidate
    chosen from these results keeps its threshold, in `.fit` and in `last_fit`.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.crossv_loo(data).pipe(tc.map_models, tc.knn, "g ~ x", k=2)
    >>> tc.select_best(tc.at_threshold(results, [0.25, 0.75]), tc.accuracy).params
    {'threshold': 0.75}
    """
    stacked, thresholds = StackedPredictions(results), _checked(thresholds)
    results, flat = stacked.results, as_two_classes(stacked.flat)
    if "threshold" in results.columns:
        raise InputError(
            "these results already have a threshold; pass the results that they were made from, or if it is a "
            "setting of the model, give it another name in the grid"
        )
    classes = pl.Series("pred", Fields(flat.schema).classes, flat["truth"].dtype)
    if len(classes) != 2:
        raise KindError(f"at_threshold needs two classes, but these results have {len(classes) or 'numbers'}")
    stacked.require_probabilities("at_threshold")
    if flat.height * len(thresholds) > MAX_PREDICTIONS:
        raise InputError(
            f"{len(thresholds):,} thresholds pass the limit of {MAX_PREDICTIONS:,} stored predictions; "
            "use fewer, or filter the results to the best candidate first"
        )
    prob, classes, offsets = flat["prob"].to_numpy(), classes.extend_constant(None, 1), offsets_of(stacked.lengths)
    results = results.clone().insert_column(results.get_column_index("id"), pl.lit(0.0).alias("threshold"))
    copies = []
    for threshold in thresholds:
        predictions = flat.with_columns(classes.gather(is_above(prob, threshold)))  # the other fields are shared
        copy = results.with_columns(
            candidate=pl.col("candidate") + _suffix(threshold),
            threshold=threshold,
            predictions=nest(predictions, offsets, stacked.failed),
        )
        copies.append(copy.with_columns(_models(results["model"], threshold)) if "model" in copy.columns else copy)
    return pl.concat(copies)


def _checked(thresholds: Any) -> list[float]:
    values = as_series(thresholds, "thresholds").to_list()
    if not values or not all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in values):
        raise SpecError(f"thresholds must be one or more numbers from 0 to 1, not {brief(thresholds)}")
    # np.arange(0, 1, 0.1) holds 0.30000000000000004, which should be found by filter(threshold=0.3).
    return list(dict.fromkeys(float(f"{value:.15g}") for value in values))


def _suffix(threshold: float) -> str:
    return f", threshold={threshold:.15g}"


def _models(models: pl.Series, threshold: float) -> pl.Series:
    """The `model` column at a threshold. A fit that was kept is used again, and any other is built on first use."""
    candidates: dict[Candidate, Candidate] = {}
    found: list[LazyModel | None] = []
    for model in models.to_list():
        if model is None:
            found.append(None)
            continue
        own = model.candidate
        fitter = Thresholded(own.fitter, threshold)
        if own not in candidates:
            params = own.params | {"threshold": threshold}
            candidates[own] = replace(own, label=own.label + _suffix(threshold), params=params, fitter=fitter)
        found.append(lazy := LazyModel(candidates[own], model.train, model.swept, model.fold))
        if model.kept_fit is not None:
            lazy.kept_fit = ThresholdedModel(adapt_to_keep(model.unwrap(), own.origin(model.train)), threshold)
    return objects("model", found)
