"""The standard errors and intervals that `tidy` offers in place of a model's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, one_of
from tidycv.core.frames import DataLike, as_series, columns_of, has_index, nan_as_null, require_one_index
from tidycv.core.levels import group_codes
from tidycv.core.rows import Rows
from tidycv.models.inference.wald import coefficient_table, for_every_coefficient
from tidycv.models.regression.inference.profile import profile_bounds
from tidycv.models.regression.inference.robust import check_kind, clustered_errors, robust_errors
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

    def _clusters(self, fit: Fit, training: Training) -> list[Array]:
        """For each way of clustering, a code for the cluster of each row that the regression used."""
        data, rows = training.data, training.used
        if names := _column_names(self.cluster, len(data)):
            return [_codes(values, data.idx[rows]) for values in columns_of(data.frame, names, "cluster")]
        # A fit from a results frame saw only some of the data, and `cluster` describes all of it.
        if fit.train is None or self.data is not None:
            return [_codes(self._values(data), rows)]
        return [_codes(self._values(Rows(data.frame)), data.idx[rows])]

    def _values(self, data: Rows) -> pl.Series:
        """`cluster` as a value for each row of `data`."""
        cluster = self.cluster
        if isinstance(cluster, pl.DataFrame | pl.Expr) or len(getattr(cluster, "shape", "1")) != 1:
            raise KindError("cluster must be the names of one or two columns, or a value for each row")
        values = as_series(cluster, "cluster")
        if len(values) != len(data):
            raise InputError(
                f"cluster has {len(values):,} values, but the data has {len(data):,} rows; "
                "give a value for each row, incomplete ones included, or the names of one or two columns"
            )
        if has_index(cluster) and has_index(self.data):
            require_one_index({"data": self.data, "cluster": cluster})
        elif has_index(cluster) and not _is_column(values, cluster.name, data):
            raise InputError(
                "cluster is a pandas Series, but a model keeps no index to match its rows by; give the name of a "
                "column, or cluster.to_numpy() if it is in the order of the rows that were fitted"
            )
        return values


def _column_names(cluster: Any, n_rows: int) -> list[str]:
    """The columns that `cluster` names, or none if it holds a value for each row."""
    if isinstance(cluster, str):
        return [cluster]
    is_short_list = isinstance(cluster, list | tuple) and len(cluster) <= 2 < n_rows
    return list(cluster) if is_short_list and all(isinstance(name, str) for name in cluster) else []


def _is_column(values: pl.Series, name: Any, data: Rows) -> bool:
    """Whether `values` make the same clusters as the column of that name, which shows that they are in its order."""
    if name not in data.frame.columns:
        return False
    own = data.frame.get_column(name).gather(data.idx)
    return np.array_equal(group_codes([values])[0], group_codes([own])[0])


def _codes(values: pl.Series, places: Array) -> Array:
    values = nan_as_null(values).gather(places)
    if values.has_nulls():
        first = places[values.is_null().arg_max()]
        raise InputError(f"cluster is missing in row {first}; fill it, or drop that row before fitting")
    return group_codes([values])[0].astype(np.int64)
