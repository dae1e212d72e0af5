"""Likelihood-ratio tests of terms, for any model that has `refit`, and `log_lik` and `aic` in its `glance`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, NotOffered, brief
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.syntax.terms import Terms, terms_of
from tidycv.formula.syntax.writing import names_in, update_formula, written_out
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.term_tests import TermTests, warn_of_gaps
from tidycv.models.protocol import HasBlueprint, HasFormula, HasGlance, HasWeights, Refits, has, required


@dataclass(frozen=True)
class Likelihood:
    """The measures of one fit. Its `deviance` is minus twice its log-likelihood."""

    rank: int
    deviance: float
    nobs: float

    dispersion = 1.0
    has_fixed_dispersion = True

    @staticmethod
    def of(model: Any, verb: str) -> "Likelihood":
        measures = model.glance() if has(model, HasGlance) else {}
        if not all(
            math.isfinite(math.nan if measures.get(key) is None else measures[key]) for key in ("log_lik", "aic")
        ):
            raise NotOffered(
                f"{verb} needs an lm or glm fit, or another model whose .glance() has log_lik and aic, "
                f"not {brief(model)}; compare its formulas with map_models instead"
            )
        return Likelihood(parameter_count(measures), -2 * measures["log_lik"], measures.get("nobs", math.nan))

    @property
    def df_residual(self) -> float:
        return self.nobs - self.rank


def parameter_count(measures: Mapping[str, Any]) -> int:
    """The number of parameters that a model's `aic` charges for."""
    return round(measures["aic"] / 2 + measures["log_lik"])


def without_gaps(data: Rows, formulas: Iterable[str]) -> Rows:
    """The rows that have every column that the formulas name."""
    names = {name for formula in formulas for name in names_in(formula) if name in data.names}
    has_gap = np.any([data.missing(name) for name in names], axis=0)
    return data.subset(data.idx[~has_gap]) if has_gap.any() else data


def refit_arguments(model: Model) -> dict[str, Any]:
    """What a refit must be told again: the weights, and the formula's context."""
    arguments: dict[str, Any] = {}
    if has(model, HasWeights):
        arguments["weights"] = model.weights_name
    if has(model, HasBlueprint) and model.blueprint.context:
        arguments["context"] = model.blueprint.context
    return arguments


class LikelihoodTests(TermTests):
    """`rows()` gives the model's training rows. Comparing fits that are already made needs none."""

    own: Likelihood

    def __init__(self, model: Model, verb: str, rows: Callable[[], Rows]) -> None:
        self._model, self._verb, self._given_rows = model, verb, rows
        self.own = Likelihood.of(model, verb)
        self.formula = required(model, HasFormula, verb).formula
        self.nobs = self.own.nobs
        self.context = refit_arguments(model).get("context")

    @cached_property
    def terms(self) -> Terms:  # type: ignore[override]
        if has(self._model, HasBlueprint):
            return self._model.blueprint.terms
        has_dot = "." in names_in(self.formula)
        return terms_of(self.formula, self._given_rows().frame.columns if has_dot else ())

    @cached_property
    def _rows(self) -> Rows:
        """The rows that the model used. A smaller formula must not take in others."""
        formula = written_out(self.terms)
        rows = without_gaps(self._given_rows(), [formula])
        with gather_notices():  # the model has given them
            again = self._refit(formula, rows)
        if not math.isclose(again.deviance, self.own.deviance, rel_tol=1e-6):
            raise InputError(f"data is not the rows that {brief(self._model)} was fitted to; pass those rows")
        return rows

    def _refit(self, formula: str, rows: Rows) -> Likelihood:
        refit = required(self._model, Refits, self._verb).refit
        return Likelihood.of(refit(formula, rows.to_polars(), **refit_arguments(self._model)), self._verb)

    def _refit_all(self, formulas: Sequence[str], rows: Rows, nobs: float) -> list[Likelihood]:
        fits = [self._refit(formula, rows) for formula in formulas]
        nobs = fits[0].nobs if math.isnan(nobs) else nobs
        for formula, fit in zip(formulas, fits, strict=True):
            if abs(fit.nobs - nobs) > 0:
                raise InputError(
                    f"{formula} uses {fit.nobs:,} rows, not {nobs:,}; drop the rows where a term is missing"
                )
        return fits

    def keeping(self, terms: Sequence[int]) -> Likelihood:
        dropped = [text for at, text in enumerate(self.terms.written) if at not in terms]
        formula = update_formula(written_out(self.terms), " - ".join(["~ .", *dropped]), context=self.context)
        return self._refit_all([formula], self._rows, self.nobs)[0]

    def with_formulas(self, formulas: Sequence[str]) -> list[Likelihood]:
        rows = without_gaps(self._rows, formulas)
        if len(rows) < len(self._rows):
            warn_of_gaps(len(rows), len(self._rows))
        return self._refit_all(formulas, rows, math.nan)

    def aics(self, fits: Sequence[Likelihood]) -> Array:
        return np.array([fit.deviance + 2 * fit.rank for fit in fits])

    def require_alike(self, other: "LikelihoodTests", names: str) -> None:
        if parse_response(self.formula) != parse_response(other.formula):
            raise InputError(f"{names} have different responses, so anova cannot compare them")
        if refit_arguments(self._model).get("weights") != refit_arguments(other._model).get("weights"):
            raise InputError(f"{names} have different weights, so anova cannot compare them")
        for tests in (self, other):
            with suppress(NotOffered):  # without the rows, only their number can be checked
                tests._rows  # noqa: B018
