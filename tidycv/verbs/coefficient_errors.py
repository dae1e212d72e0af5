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
from tidycv.models.protocol import HasExactIntervals, HasProfile, HasRobustErrors, has, required
from tidycv.models.regression.inference.robust import check_kind
from tidycv.verbs.fit_and_rows import Fit, Training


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
        if self.is_robust:
            return self._robust_table(fit)
        if self.conf_method == "wald" or has(fit.inner, HasExactIntervals):
            return coefficient_table(fit.model, self.conf_level)
        verb = "tidy with conf_method='profile'"
        required(fit.inner, HasProfile, verb)
        inner = fit.training(verb, self.data).inner
        low, high = (for_every_coefficient(inner, side) for side in inner.profile_bounds(self.conf_level or 0.95))
        return coefficient_table(inner, self.conf_level) | {"conf_low": low, "conf_high": high}

    def _robust_table(self, fit: Fit) -> dict[str, Any]:
        verb = "tidy with vcov=" if self.cluster is None else "tidy with cluster="
        required(fit.inner, HasRobustErrors, verb)
        training = fit.training(verb, self.data)
        if self.cluster is None:
            return coefficient_table(training.inner, self.conf_level, training.inner.robust_errors(self.vcov))
        errors, df = training.inner.clustered_errors(self._clusters(fit, training), self.vcov)
        return coefficient_table(training.inner, self.conf_level, errors, df)

    def _clusters(self, fit: Fit, training: Training) -> list[Array]:
        """For each way of clustering, a code for the cluster of each row that the fit used."""
        data = training.data
        rows = training.places[training.inner.used_rows()]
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
