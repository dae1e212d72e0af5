"""How a stepwise search learns the AIC of a model and of its neighbours."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError
from tidycv.core.rows import Rows
from tidycv.formula.syntax.marginality import NamedTerm
from tidycv.models.boundary.calling import call_fitter, name_of
from tidycv.models.inference.likelihood import parameter_count, without_gaps
from tidycv.models.protocol import Fitter, HasCoefficients, HasGlance, UsesReml, has
from tidycv.models.variable_selection.scope import Scope, toggled

TermList = Sequence[NamedTerm]


class Judged(NamedTuple):
    """A model's measures, with NaN for any that it does not report. Its `aic` charges `k` for each parameter."""

    df_residual: float
    deviance: float
    aic: float


class Judge(Protocol):
    nobs: int

    def visit(self, terms: TermList) -> Judged:
        """Make this the current model."""

    def dropping(self, terms: TermList) -> tuple[Array, Array]:
        """For each term, the change in AIC and in the number of parameters, if the current model drops it."""

    def adding(self, terms: TermList) -> tuple[Array, Array]:
        """The same, if the current model adds it."""


class RefittingJudge:
    """For any fitter whose models report `aic` from `.glance()`. It fits the rows that have no gap in the scope."""

    def __init__(self, fitter: Fitter, scope: Scope, data: Rows, args: dict[str, Any], k: float) -> None:
        rows = without_gaps(data, [scope.widest])
        self._call = partial(call_fitter, fitter, data=rows, params=args)
        self._name, self._scope, self._k, self.nobs = name_of(fitter), scope, k, len(rows)
        self._known: dict[frozenset[NamedTerm], Judged] = {}

    def _fit(self, terms: TermList) -> Judged:
        if (key := frozenset(terms)) not in self._known:
            self._known[key] = self._judge(self._scope.formula(terms))
        return self._known[key]

    def _judge(self, formula: str) -> Judged:
        model = self._call(formula)
        if has(model, UsesReml):
            self._call = partial(self._call, params=self._call.keywords["params"] | {"reml": False})
            model = self._call(formula)
        measures = model.glance() if has(model, HasGlance) else {}
        if measures.get("aic") is None:
            raise KindError(
                f"stepwise needs models whose .glance() has an aic, which those of {self._name} lack; "
                "compare its formulas with map_models instead"
            )
        nobs = measures.get("nobs", self.nobs)
        if self._known and nobs != self.nobs:
            raise InputError(f"{formula} uses {nobs:,} rows, not {self.nobs:,}; drop the rows where a term is missing")
        self.nobs = nobs
        if (count := _parameter_count(model, measures)) is None and self._k != 2:
            raise SpecError(f"k={self._k:g} needs models with .coef, or with log_lik in .glance(); use k=2")
        aic = measures["aic"] + (self._k - 2) * (count or 0)
        df_residual = measures.get("df_residual", math.nan if count is None else nobs - count)
        return Judged(df_residual, measures.get("deviance", math.nan), aic)

    def visit(self, terms: TermList) -> Judged:
        self._terms = terms
        return self._fit(terms)

    def dropping(self, terms: TermList) -> tuple[Array, Array]:
        neighbours = np.array([self._fit(toggled(self._terms, term)) for term in terms], dtype=float)
        df_residual, _, aic = (neighbours - np.array(self._fit(self._terms), dtype=float)).T
        return aic, -df_residual

    adding = dropping


def _parameter_count(model: Any, measures: Mapping[str, Any]) -> int | None:
    if "nobs" in measures and "df_residual" in measures:
        return int(measures["nobs"] - measures["df_residual"])
    if measures.get("log_lik") is not None and math.isfinite(measures["aic"]):
        return parameter_count(measures)
    return sum(value is not None for value in model.coef.values()) if has(model, HasCoefficients) else None
