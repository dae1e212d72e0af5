"""Tables that describe a classifier."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.schema import as_results
from tidycv.core.text import label_of
from tidycv.metrics.fields import Fields, as_two_classes
from tidycv.metrics.stacked import StackedPredictions


def _predictions(results: pl.DataFrame, verb: str) -> tuple[pl.DataFrame, Fields]:
    """The complete predictions with their candidate: the held-out ones, if there are any."""
    results = as_results(results, "set")
    held_out = results.filter(pl.col("set") != "train")
    stacked = StackedPredictions(held_out if held_out.height else results)
    candidates = stacked.results["candidate"].gather(np.repeat(np.arange(len(stacked.lengths)), stacked.lengths))
    flat = as_two_classes(stacked.flat.with_columns(candidates).drop_nulls(["truth", "pred"]))
    fields = Fields(flat.schema)
    fields.require_classes(verb)
    return flat, fields


def confusion_matrix(results: pl.DataFrame) -> pl.DataFrame:
    """Count each pair of true and predicted class over all resamples: `candidate`, `truth`, `pred`, `n`.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.crossv_loo(data).pipe(tc.map_models, tc.knn, "g ~ x", k=1)
    >>> tc.confusion_matrix(results).drop("candidate").rows()
    [('a', 'a', 2), ('a', 'b', 0), ('b', 'a', 1), ('b', 'b', 2)]
    """
    flat, fields = _predictions(results, "confusion_matrix")
    keys, table = ["candidate", "truth", "pred"], flat.select(pl.col("candidate").unique(maintain_order=True))
    for side in keys[1:]:
        classes = pl.Series(side, fields.classes, flat[side].dtype).to_frame()
        table = table.join(classes, how="cross", maintain_order="left_right")
    counts = flat.group_by(keys).agg(n=pl.len().cast(pl.Int64))
    return table.join(counts, on=keys, how="left", maintain_order="left").with_columns(pl.col("n").fill_null(0))


def roc_curve(results: pl.DataFrame, event: Any = None) -> pl.DataFrame:
    """The points of each candidate's ROC curve, over the predictions of all resamples.

    Returns `candidate`, `event`, `threshold`, `specificity`, `sensitivity`; a row is called an event if its
    probability is at least the threshold. The event is the class named, or else the second of two, or each of more.

    >>> data = {"x": [1, 2, 3, 8, 9], "g": list("aabbb")}
    >>> results = tc.crossv_loo(data).pipe(tc.map_models, tc.knn, "g ~ x", k=2)
    >>> tc.roc_curve(results).select("threshold", "specificity").rows()
    [(inf, 1.0), (1.0, 1.0), (0.5, 0.0), (0.0, 0.0)]
    """
    flat, fields = _predictions(results, "roc_curve")
    is_binary = len(fields.classes) == 2
    events = fields.classes[is_binary:] if event is None else [fields.find(event, "roc_curve")]
    curves = []
    for (candidate,), part in flat.group_by("candidate", maintain_order=True):
        for label in events:
            at = fields.classes.index(label)
            prob = (part["prob"] if at else 1 - part["prob"]) if is_binary else part["prob"].struct[at]
            if prob.has_nulls():
                raise TypeError(f"roc_curve needs probabilities, but {candidate} gives only classes")
            names = {"candidate": pl.lit(candidate), "event": pl.lit(label_of(label))}
            curves.append(_curve(part["truth"] == label, prob).with_columns(**names))
    return pl.concat(curves).select("candidate", "event", "threshold", "specificity", "sensitivity")


def _curve(true: pl.Series, prob: pl.Series) -> pl.DataFrame:
    steps = (
        pl.DataFrame({"threshold": prob, "yes": true})
        .group_by("threshold")
        .agg(pl.col("yes").sum(), no=(~pl.col("yes")).sum())
    )
    start = pl.DataFrame([(np.inf, 0, 0)], steps.schema, orient="row")
    reached = pl.col("yes", "no").cum_sum() / pl.col("yes", "no").sum()
    points = pl.concat([start, steps.sort("threshold", descending=True)]).with_columns(reached).fill_nan(None)
    return points.select("threshold", specificity=1 - pl.col("no"), sensitivity="yes")
