"""The estimates of a mixed model, and what follows from them without the training rows."""

import copy
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import NotOffered, flag, listing
from tidycv.core.conforms import Matrix
from tidycv.core.frames import DataLike, floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.formula.blueprint import PredictorValues
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.boundary.model import spread
from tidycv.models.inference.wald import critical_value
from tidycv.models.mixed.errors import Errors
from tidycv.models.mixed.groupings import Grouping
from tidycv.models.regression.coefficients import Coefficients

_VARIANCES = {"group": pl.String, "var1": pl.String, "var2": pl.String, "vcov": pl.Float64, "sdcor": pl.Float64}


class MixedEstimates(Coefficients):
    """For each of the `groupings`, with k columns and m levels: its `effects` (k, m), and their `covariances` (k, k).

    To the fixed effects, a row's random effects are an offset.
    """

    for_users = "ranef var_corr"

    groupings: list[Grouping]
    effects: list[Matrix]
    covariances: list[Matrix]
    errors: Errors
    positions = None
    absorbed = None

    @property
    def root(self) -> Array:
        return self.errors.root / np.sqrt(self.dispersion)

    @property
    def df_residual(self) -> int:
        """The rows that were used, less the fixed effects and the variance parameters."""
        return int(self.glance()["df_residual"])

    def glance(self) -> dict[str, Any]:
        """The measures of fit that `tc.glance` shows, by name."""
        return dict(self.statistics)

    @property
    def coef_df(self) -> Array | None:
        return self.errors.df(np.eye(len(self.beta))) if self.family.is_linear else None

    @property
    def df_test(self) -> float:
        """For a test of anything but one coefficient: the fewest degrees of freedom that a coefficient has."""
        return float(self.errors.df(np.eye(len(self.beta))).min(initial=np.inf))

    # Tables

    def var_corr(self) -> pl.DataFrame:
        """The variances and covariances of the random effects, as lme4's `as.data.frame(VarCorr(model))`.

        Returns `group`, `var1`, `var2`, `vcov` and `sdcor`. Where `var2` is null, those are a variance and a standard
        deviation, and otherwise a covariance and a correlation.
        """
        rows: list[tuple[Any, ...]] = []
        for grouping, covariance in zip(self.groupings, self.covariances, strict=True):
            names, deviations = grouping.column_names, np.sqrt(covariance.diagonal())
            with np.errstate(invalid="ignore"):
                correlation = np.clip(covariance / np.outer(deviations, deviations), -1, 1)
            start = 0
            for number, blueprint in enumerate(grouping.blueprints):
                group = f"{grouping.name}.{number}" if number else grouping.name
                own = range(start, start + blueprint.width)
                rows += [(group, names[a], None, covariance[a, a], deviations[a]) for a in own]
                rows += [
                    (group, names[a], names[b], covariance[a, b], correlation[a, b]) for a, b in combinations(own, 2)
                ]
                start = own.stop
        if self.family.is_linear:
            rows.append(("Residual", None, None, self.dispersion, self.dispersion**0.5))
        return pl.DataFrame(rows, schema=_VARIANCES, orient="row").fill_nan(None)

    def ranef(self) -> pl.DataFrame:
        """Each level's effects, as lme4's `as.data.frame(ranef(model))`.

        Returns `group`, `level`, `term`, `estimate` and `std_error`. The errors take the fixed effects and the
        variances as known.
        """
        tables = []
        for grouping, effects, conditional in zip(self.groupings, self.effects, self.errors.conditional, strict=True):
            levels = grouping.level_names()
            for at, term in enumerate(grouping.column_names):
                labels = pl.DataFrame({"group": grouping.name, "level": levels, "term": term})
                errors = np.sqrt(np.maximum(conditional[at, at], 0))
                tables.append(labels.hstack([floats("estimate", effects[at].copy()), floats("std_error", errors)]))
        return pl.concat(tables)

    # Predictions

    @hints_at_r_arguments
    def predict(self, data: DataLike, type: str | None = None, *, unseen: str = "error", random: bool = True) -> Any:
        """Predict a known group with its own effects, and a new one with none.

        `random=False` leaves all the random effects out, and needs none of their columns. `type` is as for `glm`.
        """
        if flag("random", random):
            return super().predict(data, type, unseen=unseen)
        fixed = copy.copy(self)
        fixed.groupings, fixed.effects = [], []
        fixed.blueprint = replace(self.blueprint, terms=replace(self.blueprint.terms, specials=()))
        return fixed.predict(data, type, unseen=unseen)

    def evaluate(self, data: Rows, unseen: str) -> tuple[PredictorValues, Array | None]:
        predictors, _ = super().evaluate(data, unseen)
        random = np.zeros(len(data))
        for grouping, effects in zip(self.groupings, self.effects, strict=True):
            columns, codes = grouping.on(data, self.blueprint, unseen)
            random += (columns * (effects[:, codes] * (codes >= 0))).sum(axis=0)
        present = predictors.present & ~np.isnan(random)
        offset = random if predictors.offset is None else random + predictors.offset
        return replace(predictors, offset=offset, present=present), rows_unless_all(present)

    def _linear_with_error(self, data: Rows, unseen: str) -> Array:
        eta = self.linear(data, unseen)
        contrasts, own, _ = self._sources_of_error(data)
        variance = ((self.errors.root.T @ contrasts) ** 2).sum(axis=0) + own
        return np.array([eta, np.where(np.isnan(eta), np.nan, np.sqrt(variance))])

    def _reach(self, data: Rows, error: Array, level: float, *, of_new_response: bool) -> Array:
        """A new response has its own noise, and in a new group also that group's unknown effects.

        The degrees of freedom are Satterthwaite's, for a sum of variances between and within the groups.
        """
        if not self.family.is_linear:
            return critical_value(level, np.inf) * error
        contrasts, within, between = self._sources_of_error(data)
        fixed = error**2 - within
        spread_between = fixed / np.sqrt(self.errors.df(contrasts))
        total = error**2
        if of_new_response:
            noise = self.dispersion / self.weights_on(data)
            total = total + noise + sum(between)
            within = within + noise
            for grouping, variance in zip(self.groupings, between, strict=True):
                spread_between += variance / np.sqrt(grouping.count - 1)
        df = total**2 / (spread_between**2 + within**2 / max(self.df_residual, 1))
        return critical_value(level, np.where(total == 0, np.inf, df)) * np.sqrt(total)

    def _sources_of_error(self, data: Rows) -> tuple[Array, Array, list[Array]]:
        """Three independent parts of each prediction's error.

        They are its contrast of the fixed effects (p, rows), the variance of its known group's effects given those,
        and for each grouping the variance of a new group's effects.
        """
        with gather_notices():  # the predictions give them
            predictors, rows = self.evaluate(data, "null")
            levels = [grouping.on(data, self.blueprint, "null") for grouping in self.groupings]
        contrasts = spread(self.without_aliased(predictors.matrix(rows)), rows, len(data))
        if (np.sum([codes >= 0 for _, codes in levels], axis=0) > 1).any():
            raise NotOffered(
                "a prediction has no standard error or interval where it uses known levels of several grouping "
                f"factors, here of {listing([grouping.name for grouping in self.groupings])}; leave those options out"
            )
        known, new = np.zeros(len(data)), []
        for at, (columns, codes) in enumerate(levels):
            own = columns * (codes >= 0)
            contrasts -= np.einsum("pan,an->pn", self.errors.shrinkage[at][..., codes], own)
            known += np.einsum("an,abn,bn->n", own, self.errors.conditional[at][..., codes], own)
            new.append((self.covariances[at] @ columns * columns).sum(axis=0) * (codes < 0))
        return contrasts, known, new

    def _is_sound(self) -> bool:
        p, errors = len(self.beta), self.errors
        sizes = [(len(grouping.column_names), grouping.count) for grouping in self.groupings]
        variables = {node.text for node in self.blueprint.terms.special_variables}
        return (
            super()._is_sound()
            and self._is_kept_or_aliased(self.kept, self.blueprint.width)
            and errors.root.shape == errors.wobble.shape[1:] == (p, len(self.kept))
            and all(variables.issuperset(grouping.variables) for grouping in self.groupings)
            and [effects.shape for effects in self.effects] == sizes
            and [covariance.shape for covariance in self.covariances] == [(k, k) for k, _ in sizes]
            and [stack.shape for stack in errors.conditional] == [(k, k, m) for k, m in sizes]
            and [stack.shape for stack in errors.shrinkage] == [(p, k, m) for k, m in sizes]
        )
