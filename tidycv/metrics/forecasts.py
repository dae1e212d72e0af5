"""What a backtest adds to scoring: horizons, the scaled error, and the loss of a quantile."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, KindError, SpecError, proportion, whole_number
from tidycv.core.frames import floats
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.formula.values import per_row
from tidycv.metrics.fields import Fields, field
from tidycv.metrics.metric import Metric
from tidycv.metrics.numeric import Weight, average
from tidycv.metrics.stacked import StackedPredictions
from tidycv.models.boundary.foreign import adapt
from tidycv.resample.drawing.timeline import time_steps

_SCHEMES = "rolling_origin, sliding_period or initial_time_split"


def is_backtest(stacked: StackedPredictions) -> bool:
    """Whether every fit has its training cell, and that is a window in time."""
    if "train" not in stacked.results.columns:
        return False
    return all(cell.scheme and cell.scheme.kind == "windows" for cell in stacked.results["train"].to_list())


def _windows(stacked: StackedPredictions, what: str) -> Iterator[tuple[Resample, Array, slice]]:
    """For each fit: its training cell, the time step of each row of its data, and where its predictions lie."""
    if not is_backtest(stacked):
        raise InputError(f"{what} needs resamples in time, and their `train` column; fit the models on {_SCHEMES}")
    known: dict[Any, Array] = {}
    offsets = offsets_of(stacked.lengths).tolist()
    for cell, start, end in zip(stacked.results["train"].to_list(), offsets, offsets[1:], strict=False):
        key = id(cell.data), cell.scheme.order_by
        if key not in known:
            known[key] = time_steps(cell.data, cell.scheme.order_by)
            if (np.diff(known[key][cell.rows]) < 0).any():
                raise InputError(f"{what} needs each window's training rows in time order; sort them in your scheme")
        yield cell, known[key], slice(start, end)


def horizons(stacked: StackedPredictions) -> pl.Series:
    """How many time steps each predicted row lies after the last training row. It is null for a training row."""
    rows = stacked.flat["row"].to_numpy()
    ahead = np.empty(len(rows), dtype=np.int64)
    for cell, steps, own in _windows(stacked, "by='horizon'"):
        ahead[own] = steps[rows[own]] - steps[cell.rows[-1]]
    return pl.Series("horizon", ahead).scatter(np.flatnonzero(ahead < 1), None)


class ScaledMetric(Metric):
    """The mean absolute error, in units of the field `naive`, which `naive_errors` gives."""

    _takes_weights = True

    def __init__(self, season: int) -> None:
        super().__init__("mase" if season == 1 else f"mase_{season}", _scaled_error)
        self.season = season

    def _on(self, fields: Fields, weight: Weight) -> pl.Expr:
        return _scaled_error(*fields.numbers(self.name), weight)

    def _refusal(self) -> KindError:
        return KindError(
            f"{self.name} is scaled by the training rows, so it only scores results on {_SCHEMES}; here, use mae"
        )

    def _scores(self, flat: pl.DataFrame, lengths: Array) -> Array:
        if "naive" not in flat.columns:
            raise self._refusal()
        return super()._scores(flat, lengths)

    def _standalone(self, truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
        raise self._refusal()


def _scaled_error(truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
    has_scale = (field("naive") > 0).fill_null(False).all()
    return pl.when(has_scale).then(average((truth - pred).abs() / field("naive"), weight))


def naive_errors(stacked: StackedPredictions, season: int) -> pl.Series:
    """For each prediction, the mean absolute change over `season` steps in its fit's training response."""
    if "model" not in stacked.results.columns:
        raise InputError("mase needs each fit's training response; keep the `model` column of the results")
    if not stacked.flat["truth"].dtype.is_float():
        raise KindError("mase needs numeric predictions, but these are classes; use log_loss or accuracy")
    rows, truths = stacked.flat["row"].to_numpy(), stacked.flat["truth"].to_numpy()
    errors, responses, is_uneven = np.empty(len(rows)), dict[int, Array](), False
    for fit, (cell, steps, own) in enumerate(_windows(stacked, "mase")):
        if own.start == own.stop:
            continue
        # One model's response serves for all of its candidate's, unless that is learned from the rows, as scale(y) is.
        response = responses.get(stacked.candidate[fit])
        if response is None or not np.array_equal(response[rows[own]], truths[own], equal_nan=True):
            with gather_notices():  # they were given when the results were made
                response = per_row(adapt(stacked.results["model"][fit]).truth(Rows(cell.data)))
            responses[stacked.candidate[fit]] = response
        if (np.diff(steps[cell.rows]) == 0).any():
            raise InputError("mase needs one series, but some times repeat; score each series apart, or use mae")
        errors[own] = _mean_change(_series(response, cell), season)
        is_uneven = is_uneven or _is_uneven(cell, season)
    if is_uneven:
        warn(
            f"the times are unevenly spaced, so {season} steps are not always one season, and mase may be too small; "
            "give each absent time a row, with a missing response"
        )
    return floats("naive", errors)


def _series(response: Array, window: Resample) -> Array:
    """A window's responses. Where the rows are the clock, an empty one keeps its place in the season."""
    if window.scheme and window.scheme.order_by:
        return response[window.rows]
    series = np.full(window.rows[-1] + 1 - window.rows[0], np.nan)
    series[window.rows - window.rows[0]] = response[window.rows]
    return series


def _is_uneven(window: Resample, season: int) -> bool:
    """Whether the time that `season` steps take varies by over half a step. Months and weekdays pass."""
    if season == 1 or not (window.scheme and window.scheme.order_by):
        return False
    times = window.data.get_column(window.scheme.order_by).to_physical().gather(window.rows).to_numpy()
    spans = times[season:] - times[:-season]
    return len(spans) > 0 and bool(np.ptp(spans) > spans.min() / season / 2)


def _mean_change(response: Array, season: int) -> float:
    if len(response) <= season:
        raise SpecError(f"season={season} needs more than the {len(response):,} rows of a training part; lower it")
    changes = np.abs(response[season:] - response[:-season])
    known = changes[~np.isnan(changes)]
    return float(known.mean()) if len(known) else np.nan


def mase(season: int = 1) -> Metric:
    """The mean absolute error, over that of repeating the value from `season` steps before, on the training rows.

    Under 1, the model beats that naive forecast. Each window is scaled by its own training rows, so it needs results on
    a scheme in time, with one row for each time. Lower is better.

    >>> windows = tc.rolling_origin({"y": [1, 3, 5, 9]}, 3)
    >>> tc.collect_metrics(tc.map_models(windows, tc.lm, "y ~ 1"), tc.mase())["mean"].round(6).item()
    3.0
    """
    return ScaledMetric(whole_number("season", season))


def pinball(q: float) -> Metric:
    """The mean loss of a forecast of the quantile `q`: a shortfall costs `q` a unit, and an excess `1 - q`.

    Lower is better.

    >>> pl.DataFrame({"y": [1.0, 5], "pred": [2.0, 2]}).select(tc.pinball(0.9).expr("y", "pred").round(6)).item()
    1.4
    """
    share = proportion("q", q)

    def loss(truth: pl.Expr, pred: pl.Expr, weight: Weight = None) -> pl.Expr:
        miss = truth - pred
        return average(share * miss - miss.clip(upper_bound=0), weight)

    return Metric(f"pinball_{share:g}", loss)
