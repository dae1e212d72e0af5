"""Check prediction intervals on held-out rows."""

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, NotOffered, SpecError, proportion
from tidycv.core.frames import floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.running.progress import progress_bar
from tidycv.core.schema import as_results
from tidycv.metrics.comparable import warn_if_unlike
from tidycv.metrics.stacked import StackedPredictions, held_out
from tidycv.models.inference.intervals import uncertainty_of
from tidycv.verbs.fit_and_rows import Fit, fits_in, fitted_rows


def collect_coverage(results: pl.DataFrame, level: float = 0.95) -> pl.DataFrame:
    """How each candidate's prediction intervals do on its held-out rows, over all resamples.

    Returns `candidate`; `coverage`, the share of truths inside; the mean `width`; and `interval_score`, which is the
    width plus `2 / (1 - level)` times the distance by which a truth lies outside. Lower scores are better.

    >>> results = tc.crossv_kfold(tc.datasets.cubic(200), seed=1).pipe(tc.map_models, tc.lm, "y ~ poly(x, 3)")
    >>> tc.collect_coverage(results, 0.8)["coverage"].round(1).item()
    0.8
    """
    level = proportion("level", level)
    results = held_out(as_results(results, "set", "model", "test", "predictions"), "collect_coverage")
    if not results.height:
        raise InputError(
            "collect_coverage needs held-out rows, and these results have none; use map_models or last_fit"
        )
    results = fitted_rows(results)
    stacked = StackedPredictions(results)
    if not stacked.flat["truth"].dtype.is_float():
        raise KindError("collect_coverage is for numbers, but these predictions are classes; use calibration_curve")
    warn_if_unlike(stacked)
    bounds = []
    with gather_notices(), progress_bar(results.height, None) as tick:  # the warnings were given with the results
        for fit, test in zip(fits_in(results), results["test"], strict=True):
            bounds.append(_bounds(fit, Rows.of(test, empty=True), level))
            tick(1)
    lower, upper = np.concatenate(bounds, axis=1)
    truth = stacked.flat["truth"].to_numpy()
    outside = np.maximum(np.maximum(lower - truth, truth - upper), 0)
    candidates = results["candidate"].gather(np.repeat(np.arange(results.height), stacked.lengths))
    rows = pl.DataFrame([candidates, floats("outside", outside), floats("width", upper - lower)]).drop_nulls()
    return rows.group_by("candidate", maintain_order=True).agg(
        coverage=(pl.col("outside") == 0).mean(),
        width=pl.col("width").mean(),
        interval_score=(pl.col("width") + 2 / (1 - level) * pl.col("outside")).mean(),
    )


def _bounds(fit: Fit, test: Rows, level: float) -> np.ndarray:
    request = {"type": "response", "se": False, "interval": "prediction", "level": level, "unseen": "null"}
    try:
        found = uncertainty_of(fit.model, test, **request)
    except (NotOffered, SpecError) as error:
        raise NotOffered(
            "collect_coverage needs prediction intervals, which a model lacks; wrap its fitter in conformal()"
        ) from error
    return np.array([found["_lower"], found["_upper"]])
