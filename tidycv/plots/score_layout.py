"""What a plot of scores shows: which score is best, what tells candidates apart, and where the scale ends."""

import re
from collections import Counter
from functools import reduce

import numpy as np
import polars as pl

from tidycv.core.checks import SpecError
from tidycv.core.schema import SCORE_COLUMNS
from tidycv.formula.syntax.parser import parse_response
from tidycv.plots.style import categories, joined_labels

_DIGITS = r"\d+\.?\d*(?:e[+-]?\d+)?"
_NUMBER = re.compile(rf"(?<![\w.])(\(-{_DIGITS}\)|{_DIGITS})(?![\w.])")  # as a grid value is written in a formula


def _looks_comparable(scores: pl.DataFrame) -> bool:
    """Whether the table shows one response, no subgroups, and the same numbers of resamples and unscored rows."""
    if "candidate" in scores and scores["candidate", "metric"].is_duplicated().any():
        return False
    try:
        responses = {parse_response(formula) for formula in scores.get_column("formula", default=pl.Series([]))}
    except SpecError:
        return False
    return len(responses) <= 1 and all(scores[name].n_unique() <= 1 for name in ("n", "n_unscored") if name in scores)


def best_marks(scores: pl.DataFrame) -> pl.Series:
    """Flag the best validation score of each metric, unless the candidates should not be ranked."""
    if "direction" not in scores.columns or not _looks_comparable(scores.filter(set="valid")):
        return pl.repeat(False, scores.height, eager=True)
    loss = pl.when(direction="minimize").then("mean").when(direction="maximize").then(-pl.col("mean"))
    place = pl.when(set="valid").then(loss).rank("ordinal").over("metric")
    return scores.select((place == 1).fill_null(False)).to_series()


def _without_setting(label: str, name: str) -> str:
    # A recipe in the fitter's name may have an argument of the same name, so this takes the last.
    found = re.fullmatch(rf"(.*), {re.escape(name.removesuffix('_label'))}=[^,()]*(.*)", label, re.DOTALL)
    return found[1] + found[2] if found else label


def _readings(formula: str, name: str, value: float | None) -> list[str]:
    """The formula with `name` in place of `value`: everywhere, in one place only, or in all places but one."""
    pieces = _NUMBER.split(formula)
    places = [at for at in range(1, len(pieces), 2) if float(pieces[at].strip("()")) == value]
    choices = [places, *([at] for at in places), *([own for own in places if own != at] for at in places)]
    return ["".join(name if at in own else piece for at, piece in enumerate(pieces)) for own in choices]


def _with_name_for_value(formulas: list[str], scores: pl.DataFrame, name: str) -> list[str]:
    """The formulas with a grid name back in place of its value, as `poly(x, d)` for `poly(x, 2)`.

    Where the value stands several times, the name takes the places that make the most formulas alike.
    """
    if not scores[name].dtype.is_numeric():
        return formulas
    # A value that the label shows as an argument was not written into the formula.
    values = [
        value if _without_setting(label, name) == label else None
        for label, value in zip(scores["candidate"], scores[name], strict=True)
    ]
    pairs = list(zip(formulas, values, strict=True))
    readings = {(formula, value): _readings(formula, name, value) for formula, value in pairs}
    sharing = Counter(text for texts in readings.values() for text in set(texts))
    return [max(readings[pair], key=sharing.__getitem__) for pair in pairs]


def model_labels(scores: pl.DataFrame, x: str, color: str | None) -> pl.Series:
    """Each label without what `x` and `color` show, and without a formula that all share.

    Only the label shows the fitter, and its arguments that are not in the grid.
    """
    formulas = scores.get_column("formula", default=pl.repeat("", scores.height, eager=True)).to_list()
    shown = [x, color] if color else [x]
    general = formulas
    for name in shown:
        general = _with_name_for_value(general, scores, name)
    needs_formula = len(set(general)) > 1 and color != "formula"
    labels = []
    for label, formula, own in zip(scores["candidate"], formulas, general, strict=True):
        rest = reduce(_without_setting, shown, label)
        if needs_formula:
            labels.append(rest.replace(f"({formula}", f"({own}"))
        else:
            labels.append(rest.replace(f"({formula}, ", "(").replace(f"({formula})", ""))
    return pl.Series("model", labels)


def other_settings(scores: pl.DataFrame, x: str, color: str | None) -> list[str]:
    """The columns beside `x` in which candidates differ. A line may join only candidates that agree in all of them.

    They are `color` and the grid columns that vary, then the formula or the label if candidates are still alike.
    Where the grid does not tell the lines apart, or some lack a column of it, `model` takes its place.
    """

    def distinct(names: list[str]) -> int:
        return len(set(zip(*(scores.get_column(name).to_list() for name in names), strict=True))) or 1

    grid = [name for name in scores.columns if name not in (*SCORE_COLUMNS, "set", "candidate", "formula", "model")]
    chosen = [x, *([color] if color else [])]
    if scores.get_column(x).dtype.is_numeric():
        varying = [name for name in grid if name != x and distinct([name]) > 1]
        is_partial = any(scores.get_column(name).has_nulls() for name in varying)
        shown = [*chosen[1:], *varying]
        needs_model = is_partial or distinct([*shown, "model"]) > distinct(shown)
        chosen += ["model"] if needs_model and distinct(["model"]) < distinct(["candidate"]) else varying
    for name in (*grid, "formula", "candidate"):
        if name in scores.columns and distinct([*chosen, name]) > distinct(chosen):
            chosen.append(name)
    return list(dict.fromkeys(chosen))[1:]


def in_order(scores: pl.DataFrame, names: list[str]) -> list[str]:
    """The distinct `joined_labels` of some columns. Numbers ascend, and other values come as they first appear."""
    if not names:
        return [""]
    keys = []
    for name in names:
        labels = joined_labels(scores, [name])
        keys += [labels.cast(pl.Float64, strict=False), categories(labels).to_physical()]
    table = pl.DataFrame({f"key{at}": key for at, key in enumerate(keys)})
    ordered = table.with_columns(label=joined_labels(scores, names)).sort(table.columns, nulls_last=True)
    return ordered["label"].unique(maintain_order=True).to_list()


def off_scale_labels(table: pl.DataFrame, log_x: bool) -> pl.DataFrame:
    """The `value` or range of the scores at each spot off the scale, unless the label before it is too near."""
    place = pl.col("x").to_physical().cast(pl.Float64)
    place = place.log() if log_x else place
    table = table.with_columns(place=place, room=(place.max() - place.min()) / 25 * table["x"].dtype.is_numeric())
    groups = table.filter(pl.col("where") != "inside").group_by("metric", "panel", "where", "x", maintain_order=True)
    spots = groups.agg(pl.col("y", "place", "room").first(), least=pl.min("mean"), most=pl.max("mean"))
    spots = spots.sort("place")
    values: list[str | None] = []
    last: dict[tuple[str, ...], float] = {}
    for spot in spots.to_dicts():
        edge = spot["metric"], spot["panel"], spot["where"]
        if spot["place"] - last.get(edge, -np.inf) < spot["room"]:
            values.append(None)
            continue
        last[edge] = spot["place"]
        ends = dict.fromkeys(f"{spot[end]:.3g}" for end in ("least", "most"))
        values.append(f"  {' to '.join(ends)}  ")
    return spots.with_columns(value=pl.Series(values, dtype=pl.String)).drop_nulls("value")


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
    floor, ceiling = pl.lit(-np.inf), pl.lit(np.inf)
    if log_y:  # a bar may reach below 0, which has no logarithm
        floor = (mean.min() / 2).over("metric")
    if clip and not log_y:
        # A score is off the scale if it lies several times further from the best than the typical score does.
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
