"""The standard errors and intervals that `tidy` offers in place of a model's own."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, one_of
from tidycv.core.frames import DataLike, as_series, column, nan_as_null
from tidycv.core.levels import group_codes
from tidycv.models.inference.profile import profile_bounds
from tidycv.models.inference.robust import check_kind, clustered_errors, robust_errors
from tidycv.models.inference.wald import coefficient_table, for_every_coefficient
from tidycv.verbs.fits import Fit, Training, layers, training_of


@dataclass(frozen=True, eq=False)
class Inference:
    """The arguments of `tidy` that say how to judge the coefficients."""

    conf_level: float | None
    conf_method: str
    vcov: str | None
    cluster: Any
    data: DataLike

    def __post_init__(self) -> None:
        check_kind(self.vcov, self.cluster is not None)
        if one_of("conf_method", self.conf_method, ("wald", "profile")) == "profile" and self.is_robust:
            raise SpecError("a profile interval comes from the likelihood, not from vcov= or cluster=; choose one")

    @property
    def is_robust(self) -> bool:
        return self.vcov is not None or self.cluster is not None

    @property
    def needs_rows(self) -> bool:
        return self.is_robust or self.conf_method == "profile"

    def table(self, fit: Fit) -> dict[str, Any]:
        """The columns of `tidy` for one fit."""
        # As in R, the profile interval of an lm is its t interval.
        if not self.is_robust and (self.conf_method == "wald" or getattr(layers(fit.model)[-1], "is_lm", False)):
            return coefficient_table(fit.model, self.conf_level)
        argument = "cluster=" if self.cluster is not None else "vcov=" if self.vcov else "conf_method='profile'"
        training = training_of(fit, f"tidy with {argument}", self.data)
        regression = training.regression
        if self.cluster is not None:
            errors, df = clustered_errors(regression, self._clusters(fit, training), self.vcov)
            table = coefficient_table(regression, self.conf_level, errors, df)
        elif self.vcov:
            table = coefficient_table(regression, self.conf_level, robust_errors(regression, self.vcov))
        else:
            table = coefficient_table(regression, self.conf_level)
            low, high = profile_bounds(regression, self.conf_level or 0.95)
            table["conf_low"], table["conf_high"] = (for_every_coefficient(regression, side) for side in (low, high))
        regression.problem.release()
        return table

    def _clusters(self, fit: Fit, training: Training) -> Array:
        """A code for the cluster of each row that the regression used."""
        data, rows = training.data, training.used
        # A fit from a results frame saw only some of the data, and `cluster` describes all of it.
        count, places = (
            (len(data), rows) if fit.train is None or self.data is not None else (data.frame.height, data.idx[rows])
        )
        if isinstance(self.cluster, str):
            values, places = column(data.frame, self.cluster, "cluster"), data.idx[rows]
        elif isinstance(self.cluster, pl.DataFrame | pl.Expr) or len(getattr(self.cluster, "shape", "1")) != 1:
            raise KindError("cluster must be the name of one column, or a value for each row, such as data['firm']")
        elif len(values := as_series(self.cluster, "cluster")) != count:
            raise InputError(
                f"cluster has {len(values):,} values, but the data has {count:,} rows; "
                "give a value for each row, incomplete ones included, or the name of a column"
            )
        values = nan_as_null(values).gather(places)
        if values.has_nulls():
            first = places[values.is_null().arg_max()]
            raise InputError(f"cluster is missing in row {first}; fill it, or drop that row before fitting")
        return group_codes([values])[0]
