"""Prediction intervals for any fitter, from the sizes of its held-out errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.conforms import Count, Vector
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored
from tidycv.metrics.stacked import StackedPredictions
from tidycv.models.boundary.calling import name_of, parameters_of
from tidycv.models.protocol import Fitter
from tidycv.models.wrappers.base import WrappedModel, Wrapper
from tidycv.selection.tuned import fit_on_inner_resamples, require_resampler


@stored("conformal")
@dataclass(eq=False, repr=False)
class ConformalModel(WrappedModel):
    """Acts as `.model`, with prediction intervals from `.errors`, its absolute held-out errors in ascending order.

    They are of `held_out` distinct rows, which is fewer where resamples overlap.
    """

    errors: Vector
    held_out: Count

    for_users = "errors"

    def __repr__(self) -> str:
        return f"conformal {self.inner!r}"

    def uncertainty(self, data: DataLike, **request: Any) -> dict[str, Array]:
        if request["interval"] != "prediction":
            return super().uncertainty(data, **request)
        if request["type"] == "link":
            raise SpecError("a conformal interval is on the scale of the response; leave type= out")
        reach = self._reach(request["level"])
        if request["se"]:
            found = super().uncertainty(data, **request | {"interval": None})
        else:
            found = {"": self.prediction(Rows.of(data, empty=True), request["unseen"]).values}
        return found | {"_lower": found[""] - reach, "_upper": found[""] + reach}

    def _reach(self, level: float) -> float:
        """A new error is as likely to fall in each of the m + 1 gaps that the m known ones leave."""
        needed = math.ceil(round(level / (1 - level), 9))
        if self.held_out < needed:
            raise InputError(
                f"level={level} needs {needed:,} held-out rows, but the model has {self.held_out:,}; "
                "lower the level, or use a resampler that holds out more rows"
            )
        return float(self.errors[math.ceil(round((len(self.errors) + 1) * level, 9)) - 1])

    def _is_sound(self) -> bool:
        return self.held_out <= len(self.errors)


@stored("conformal_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class Conformal(Wrapper):
    """The fitter that `conformal` makes."""

    fitter: Fitter
    resampler: Callable[[Any], pl.DataFrame]

    takes_rows = True

    def __repr__(self) -> str:
        return f"conformal({name_of(self.fitter)})"

    def __call__(self, formula: str, data: DataLike, **args: Any) -> ConformalModel:
        rows = Rows.of(data)
        inner = self.fit_inner(formula, rows, args)
        if inner.classes:
            raise KindError(
                f"conformal gives intervals for numbers, but {brief(inner)} predicts classes; "
                "judge its probabilities with calibration_curve instead"
            )
        results = fit_on_inner_resamples(self.resampler, self.fitter, formula, rows, **args)
        if failures := results["error"].drop_nulls().to_list():
            raise InputError(f"conformal needs the errors of every resample, but a fit failed with {failures[0]}")
        flat = StackedPredictions(results).flat.drop_nulls(["truth", "pred"])
        return ConformalModel(inner, np.sort((flat["truth"] - flat["pred"]).abs().to_numpy()), flat["row"].n_unique())


def conformal(fitter: Fitter, *, resampler: Callable[[Any], pl.DataFrame]) -> Conformal:
    """Make a fitter whose model is that of `fitter` on all the rows, with a prediction interval whatever its kind.

    `resampler` is a function from the training rows to a resamples frame. The interval is the prediction plus or minus
    the `ceil((m + 1) * level)`-th smallest of the m absolute held-out errors. It has one width for all rows, and covers
    on average over rows that are new in the way that the held-out ones were. So resample by group or by time if the
    rows come so.

    >>> fitter = tc.conformal(tc.knn, resampler=lambda data: tc.crossv_kfold(data, 5, seed=1))
    >>> model = fitter("y ~ x", tc.datasets.cubic(200))
    >>> tc.add_predictions({"x": [1.0]}, model, interval="prediction", level=0.9).columns
    ['x', 'pred', 'pred_lower', 'pred_upper']
    """
    parameters_of(fitter)
    return Conformal(fitter, require_resampler(resampler))
