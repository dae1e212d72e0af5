"""Intervals from held-out rows: those of a test score, of a calibration curve, and of a conformal prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import special
from scipy.signal import lfilter

import tidycv as tc
from simulations.runner import Covers, Error, Findings, Rejects, Study
from simulations.truths import seed_from

Draw = Callable[[np.random.Generator, int], np.ndarray]


class Given:
    """Predicts the column that its formula names, so that its true score is known."""

    def __init__(self, formula: str, data: pl.DataFrame) -> None:
        self.formula = formula

    def predict(self, data: pl.DataFrame) -> pl.Series:
        return data[self.formula.split("~")[1].strip()]


def independent(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(size=n)


def in_groups(rng: np.random.Generator, n: int) -> np.ndarray:
    """Groups of ten, whose rows have a correlation of 0.64."""
    return 0.8 * np.repeat(rng.normal(size=n // 10), 10) + 0.6 * rng.normal(size=n)


def persistent(rng: np.random.Generator, n: int) -> np.ndarray:
    """Neighbouring days have a correlation of 0.8."""
    return lfilter([0.6], [1, -0.8], rng.normal(size=n + 100))[100:]


def _split(draw: Draw, columns: dict[str, Any]) -> tc.Split:
    """A third each for training, validation and testing."""
    data = pl.DataFrame(columns).with_columns(group=pl.int_range(pl.len()) // 10)
    if draw is persistent:
        return tc.initial_time_split(data, 1 / 3, valid=1 / 3)
    return tc.initial_split(data, 1 / 3, valid=1 / 3, group="group" if draw is in_groups else None, seed=1)


def _covers(row: dict[str, Any], truth: float) -> Covers:
    return Covers(row["conf_low"], row["conf_high"], truth)


def of_numbers(draw: Draw, held_out: int, rng: np.random.Generator) -> Findings:
    a, b, x = (draw(rng, 3 * held_out) for _ in range(3))
    split = _split(draw, {"y": x + a, "a": x, "b": x + a - b})
    final = tc.last_fit(split, Given, "y ~ a")
    both = tc.map_models(tc.validation_set(split), Given, ["y ~ a", "y ~ b"])
    middle = tc.calibration_curve(final, 3).row(1, named=True)
    return {
        "`rmse`": _covers(tc.score_intervals(final, tc.rmse, n=1000, seed=seed_from(rng)).row(0, named=True), 1),
        "`compare_models`": Rejects(tc.compare_models(both, tc.rmse)["p_value"][1]),
        "a bin of `calibration_curve`": _covers(middle, middle["pred"]),
    }


def of_classes(held_out: int, rng: np.random.Generator) -> Findings:
    """Three rows in ten are events. Their marker is higher by 1.2 standard deviations."""
    y = rng.random(3 * held_out) < 0.3
    risk = special.expit(special.logit(0.3) + 1.2 * (rng.normal(1.2 * y) - 0.6))
    final = tc.last_fit(_split(independent, {"y": y.astype(float), "risk": risk}), Given, "y ~ risk")
    truths = {tc.roc_auc: special.ndtr(1.2 / 2**0.5), tc.calibration_slope: 1, tc.calibration_intercept: 0}
    table = tc.score_intervals(final, *truths, n=1000, seed=seed_from(rng))
    found = {f"`{row['metric']}`": _covers(row, t) for row, t in zip(table.to_dicts(), truths.values(), strict=True)}
    lowest = tc.calibration_curve(final, 5).row(0, named=True)
    return found | {"a bin of `calibration_curve`": _covers(lowest, lowest["pred"])}


def subgroups(rng: np.random.Generator) -> Findings:
    data = pl.DataFrame({"y": rng.normal(size=400), "site": rng.choice(["a", "b"], 400, p=[0.25, 0.75])})
    folds = tc.map_models(tc.crossv_kfold(data, 10, seed=1), tc.lm, "y ~ 1")
    windows = tc.map_models(tc.rolling_origin(data, 200, 5), tc.lm, "y ~ 1")
    return {
        "a subgroup, 10 folds": Error(*tc.collect_metrics(folds, tc.rmse, by="site")["mean", "std_err"].row(0)),
        "a horizon, 196 windows": Error(*tc.collect_metrics(windows, tc.rmse, by="horizon")["mean", "std_err"].row(2)),
    }


def conformal(draw: Draw, rng: np.random.Generator) -> Findings:
    """The errors are skewed. The new row is of a new group, or of the next day."""
    x, errors = draw(rng, 210), np.exp(draw(rng, 210))
    data = pl.DataFrame({"x": x, "y": x + errors, "group": np.arange(210) // 10})
    schemes = {
        independent: partial(tc.crossv_kfold, k=5, seed=1),
        in_groups: partial(tc.crossv_kfold, k=5, group="group", seed=1),
        persistent: partial(tc.rolling_origin, initial=100),
    }
    model = tc.conformal(tc.knn, resampler=schemes[draw])("y ~ x", data[:200])
    new = tc.add_predictions(data[200], model, interval="prediction")
    return {"prediction": Covers(*new["pred_lower", "pred_upper", "y"].row(0))}


STUDIES = [
    Study("50 held-out rows", partial(of_numbers, independent, 50)),
    Study("500 held-out rows", partial(of_numbers, independent, 500)),
    Study("12 held-out groups", partial(of_numbers, in_groups, 120)),
    Study("100 held-out groups", partial(of_numbers, in_groups, 1000)),
    Study("60 held-out days", partial(of_numbers, persistent, 60)),
    Study("1,000 held-out days", partial(of_numbers, persistent, 1000)),
    Study("two classes, 100 held-out rows", partial(of_classes, 100), 500),
    Study("two classes, 500 held-out rows", partial(of_classes, 500), 500),
    Study("`collect_metrics(by=)`", subgroups, 500),
    Study("`conformal(knn)`, 200 rows", partial(conformal, independent)),
    Study("`conformal(knn)`, 20 groups", partial(conformal, in_groups)),
    Study("`conformal(knn)`, 200 days", partial(conformal, persistent)),
]
