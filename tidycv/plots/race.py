"""A plot of a race."""

from typing import TYPE_CHECKING

import polars as pl

from tidycv.core.checks import InputError
from tidycv.core.schema import DROPPED, require_frame
from tidycv.metrics.metric import Metric, one_metric
from tidycv.metrics.stacked import StackedPredictions
from tidycv.metrics.summaries import Summary
from tidycv.plots.score_layout import whole_breaks
from tidycv.plots.style import BLUE, GREY, as_pandas, canvas, caption, log_scale, plain, plotnine

if TYPE_CHECKING:
    from plotnine import ggplot

_MOST_STEPS = 30


def plot_race(results: pl.DataFrame, metric: Metric, *, log_y: bool = False) -> "ggplot":
    """Plot the `results` of `race_models`: each candidate's score on the resamples so far, up to where it was dropped.

    `log_y=True` keeps very poor candidates from flattening the others.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(200), 10, seed=1)
    >>> race = tc.race_models(folds, tc.knn, "y ~ x", grid={"k": [10, 100, 150]}, metric=tc.rmse)
    >>> tc.plot_race(race, tc.rmse).labels.caption
    '1 of 3 candidates finished, in ... of 30 fits. Crosses: dropped.'
    """
    p9 = plotnine()
    results = require_frame(results, ("candidate", "id", "set", "predictions", DROPPED), "race results", "race_models")
    metric = one_metric(metric, "a race is plotted by one metric; give just one")
    table = _running_scores(results, metric)
    ends = pl.col("step") == pl.col("step").max().over("candidate")
    table = table.with_columns(is_exit=ends & (pl.col("fate") == "dropped"))

    plot = canvas(table, (7.5, 4.2), x="step", y="score", group="candidate", color="fate")
    for fate, size in (("dropped", 0.4), ("finished", 0.8)):  # those that finished lie on top
        lines = table.filter(pl.len().over("candidate") > 1, fate=fate)
        if lines.height:
            plot += p9.geom_line(data=as_pandas(lines), size=size)
    plot += p9.geom_point(data=lambda rows: rows[rows["is_exit"]], shape="x", size=2.5, show_legend=False)
    plot += p9.scale_color_manual(values={"finished": BLUE, "dropped": GREY})
    plot += p9.scale_x_continuous(breaks=whole_breaks(table["step"]))
    if log_y:
        plot += log_scale("y", table["score"], "scores")
    y_label = f"{plain(metric.name)} so far" + " (log scale)" * log_y
    return plot + p9.labs(x="resamples", y=y_label, color="candidate", caption=caption(*_notes(results)))


def _running_scores(results: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Each candidate's `score` on the first `step` resamples, as `collect_metrics` would give it, and its `fate`."""
    # The more candidates a resample has, the earlier it came. That holds in a frame that was sorted, too.
    ids = results.group_by("id", maintain_order=True).len().sort("len", descending=True, maintain_order=True)["id"]
    place = results["id"].replace_strict(ids, range(1, len(ids) + 1))
    reached = place.to_frame("place").select(pl.col("place").max().over(results["candidate"])).to_series()
    steps = {*range(1, len(ids), -(-len(ids) // _MOST_STEPS)), *reached}
    tables = []
    for step in sorted(steps):
        so_far = results.filter((place <= step) & (reached >= step))
        summary = Summary(StackedPredictions(so_far), [metric], None)
        heads = so_far["candidate", DROPPED][summary.first]
        tables.append(heads.with_columns(step=step, score=summary.mean[0]))
    table = pl.concat(tables).filter(pl.col("score").is_finite())
    if not table.height:
        raise InputError(f"no candidate has a {metric.name} to plot; see the error column, or use another metric")
    fate = pl.when(pl.col(DROPPED).is_null()).then(pl.lit("finished")).otherwise(pl.lit("dropped"))
    return table.with_columns(fate=fate).drop(DROPPED)


def _notes(results: pl.DataFrame) -> list[str]:
    count = results["candidate"].n_unique()
    finished = results.filter(pl.col(DROPPED).is_null())["candidate"].n_unique()
    most_fits = count * results["id"].n_unique()
    return [
        f"{finished:,} of {count:,} candidates finished, in {results.height:,} of {most_fits:,} fits.",
        "Crosses: dropped." if finished < count else "",
    ]
