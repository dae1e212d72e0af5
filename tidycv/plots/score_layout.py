"""What a plot of scores shows: which score is best, what tells candidates apart, and where the scale ends."""

import numpy as np
import polars as pl

from tidycv.core.checks import SpecError
from tidycv.core.schema import SCORE_COLUMNS
from tidycv.formula.syntax.parser import parse_response
from tidycv.metrics import classes, numeric
from tidycv.metrics.metric import Metric


def _sign(name: str) -> float | None:
    """1 if lower is better and -1 if higher is. A table of scores cannot tell that of a user's own metric."""
    for known in (*vars(numeric).values(), *vars(classes).values()):
        if isinstance(known, Metric) and f"{name}_".startswith(f"{known.name}_"):
            return 1.0 if known.direction == "minimize" else -1.0
    return 1.0 if name.startswith("deviance_tweedie") else None


def _looks_comparable(scores: pl.DataFrame) -> bool:
    """Whether the table shows one response, and the same numbers of resamples and unscored rows."""
    try:
        responses = {parse_response(formula) for formula in scores.get_column("formula", default=pl.Series([]))}
    except SpecError:
        return False
    return len(responses) <= 1 and all(scores[name].n_unique() <= 1 for name in ("n", "n_unscored") if name in scores)


def best_marks(scores: pl.DataFrame) -> pl.Series:
    """Flags the best validation score of each metric, unless the candidates should not be ranked."""
    is_ranked = (scores["set"] == "valid") & _looks_comparable(scores.filter(set="valid"))
    signs = pl.Series([_sign(name) for name in scores["metric"]], dtype=pl.Float64)
    table = pl.DataFrame({"metric": scores["metric"], "loss": (scores["mean"] * signs).set(~is_ranked, None)})
    return table.select((pl.col("loss").rank("ordinal").over("metric") == 1).fill_null(False)).to_series()


def telling_labels(scores: pl.DataFrame, given: list[str]) -> list[str]:
    """`given`, then as few more label columns as tell all candidates apart."""
    own = [name for name in scores.columns if name not in (*SCORE_COLUMNS, "set", "candidate", "formula")]
    chosen = list(dict.fromkeys(given))
    for name in (*own, "formula", "candidate"):
        if name in scores and name not in chosen and scores[[*chosen, name]].n_unique() > scores[chosen].n_unique():
            chosen.append(name)
    return chosen


def whole_breaks(values: pl.Series) -> list[int]:
    """Axis breaks at whole numbers: the values themselves, where there is room."""
    distinct = np.unique(values.to_numpy()).astype(np.int64)
    low, high = int(distinct[0]), int(distinct[-1])
    if len(distinct) <= 12 and np.diff(distinct).min(initial=high) * 20 >= high - low:
        return distinct.tolist()
    step = next(m * 10**e for e in range(19) for m in (1, 2, 5) if (high - low) / (m * 10**e) <= 10)
    return list(range(-(-low // step) * step, high + 1, step))


def with_limits(table: pl.DataFrame, log_y: bool, clip: bool) -> pl.DataFrame:
    """Add what is drawn of each score: `y`, the bar from `low` to `high`, and `where` it lies on the scale."""
    mean, error = pl.col("mean"), pl.col("std_err").fill_null(0)
    floor, ceiling = (mean.min() / 2).over("metric") if log_y else pl.lit(-np.inf), pl.lit(np.inf)
    if clip and not log_y:
        # The scale ends where a score is several times further from the best than is usual.
        top = pl.coalesce(mean.filter("best").first(), mean.median())
        reach = 4 * (mean - top).abs().quantile(0.4, "higher") + 2 * top.abs()
        floor, ceiling = (top - reach).over("metric"), (top + reach).over("metric")
        floor = pl.when((mean.min() >= 0).over("metric")).then(floor.clip(0)).otherwise(floor)
    where = pl.when(mean > ceiling).then(pl.lit("above")).when(mean < floor).then(pl.lit("below"))
    reach = pl.when((pl.col("set") != "train") & mean.is_between(floor, ceiling)).then(error).otherwise(0)
    return table.with_columns(
        y=mean.clip(floor, ceiling),
        low=(mean - reach).clip(floor, ceiling),
        high=(mean + reach).clip(floor, ceiling),
        where=where.otherwise(pl.lit("inside")),
    )
