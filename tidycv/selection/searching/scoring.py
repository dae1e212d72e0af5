"""What both searches ask of their arguments, and the scores by which they steer."""

from collections.abc import Collection

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError
from tidycv.core.running.notices import gather_notices
from tidycv.metrics.metric import Metric, one_metric
from tidycv.metrics.pooling import LEAVE_ONE_OUT_BIAS
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.summaries import Summary
from tidycv.resample.cells import holds_out_single_rows


def guiding_metric(metric: Metric, resamples: pl.DataFrame) -> Metric:
    """The one metric of a search, which must be able to rank candidates on these resamples."""
    metric = one_metric(
        metric, "a search follows one metric; give just one, and score its results by others afterwards"
    )
    scheme = resamples["test"][0].scheme
    is_in_time = scheme is not None and scheme.kind == "windows"
    if metric.compares_rows and holds_out_single_rows(resamples) and not is_in_time:
        raise SpecError(
            f"{metric.name} would mislead here: {LEAVE_ONE_OUT_BIAS}; use crossv_kfold, or a metric such as "
            "rmse or log_loss"
        )
    return metric


def refuse_include_train(args: Collection[str]) -> None:
    """A booster takes any argument, so it would ignore this one of `map_models`."""
    if "include_train" in args:
        raise KindError("a search predicts only held-out rows; leave include_train out, or use map_models")


def losses(results: pl.DataFrame, metric: Metric) -> Array:
    """Each candidate's mean score, signed so that lower is better. It is NaN after a failed fit or a null score."""
    if results["predictions"].is_null().all():
        return np.full(results["candidate"].n_unique(), np.nan)
    with gather_notices():  # whoever scores the results will be told
        means = Summary(StackedPredictions(results), [metric], None).mean[0]
    return means * metric.loss_sign
