"""What glmnet's arguments mean: the family, and how much each column is penalized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, brief, suggest
from tidycv.formula.blueprint import Blueprint
from tidycv.linalg.active_set import Shrinkage
from tidycv.models.regression.families import Family
from tidycv.models.variable_selection.arguments import bounded_number

PenaltyFactor = Mapping[str, float] | Sequence[float] | None

_FAMILIES = {
    "gaussian": Family("gaussian", "identity"),
    "binomial": Family("binomial", "logit"),
    "poisson": Family("poisson", "log"),
    "gamma": Family("Gamma", "log"),
}


def checked_penalty(penalty: Any) -> float:
    rule = "a finite number of at least 0; to try many, pass grid=tc.penalty_grid(formula, data) to map_models"
    return bounded_number("penalty", penalty, 1e300, rule)


@dataclass(frozen=True, eq=False)
class PenaltyRules:
    """The arguments that stay the same along a path of penalties."""

    family: Family
    mixture: float
    standardize: bool
    penalty_factor: PenaltyFactor

    @staticmethod
    def checked(args: Mapping[str, Any]) -> "PenaltyRules":
        family, standardize = args["family"], args["standardize"]
        if not isinstance(family, str) or family.lower() not in _FAMILIES:
            unpenalized = "multinom" if str(family).lower() == "multinomial" else "glm"
            raise SpecError(
                f"glmnet does not offer family={brief(family)}; "
                "choose from 'gaussian', 'binomial', 'poisson' and 'Gamma', "
                f"or fit it without a penalty by {unpenalized}"
            )
        if not isinstance(standardize, bool | np.bool_):
            raise KindError(f"standardize must be True or False, not {brief(standardize)}")
        mixture = bounded_number("mixture", args["mixture"], 1, "a number between 0 (ridge) and 1 (lasso)")
        return PenaltyRules(_FAMILIES[family.lower()], mixture, bool(standardize), args["penalty_factor"])

    @property
    def loss(self) -> Family | None:
        """The likelihood for the solver, or None for squared error."""
        return None if self.family.is_linear else self.family

    def factors(self, blueprint: Blueprint) -> Array:
        """Each design column's penalty factor, with 0 for the intercept. As in R, they are scaled to average 1."""
        factors = _given_factors(self.penalty_factor, blueprint)
        total = np.where(np.isinf(factors), 1, factors).sum()
        if len(factors) and not total:
            raise SpecError("every penalty_factor is 0; make one positive, or use penalty=0 for no penalty")
        return np.concatenate(([0.0] * blueprint.terms.intercept, factors * len(factors) / (total or 1)))

    def shrinkage(self, factors: Array, units: Array, response_spread: float) -> Shrinkage:
        """The charges for coefficients that are multiplied by `units` before they are penalized."""
        # R scales a gaussian response to a spread of 1. That cancels out of the lasso part, but not of the ridge part.
        scale = response_spread if self.family.is_linear and response_spread else 1
        return Shrinkage(self.mixture * factors * units, (1 - self.mixture) * factors * units**2 / scale)


def _given_factors(given: PenaltyFactor, blueprint: Blueprint) -> Array:
    skipped = int(blueprint.terms.intercept)
    widths = blueprint.widths(blueprint.codings)[skipped:]
    if given is None:
        return np.ones(sum(widths))
    names = blueprint.names[skipped:]
    if isinstance(given, Mapping):
        known = dict.fromkeys([*blueprint.terms.labels, *names])
        for name in given:
            if name not in known:
                raise InputError(
                    f"penalty_factor names {name!r}, which is no term or column; {suggest(str(name), known)}"
                )
        terms = np.repeat(blueprint.terms.labels, widths).tolist()
        values = [given.get(name, given.get(term, 1)) for name, term in zip(names, terms, strict=True)]
    elif isinstance(given, str) or not np.iterable(given):
        raise KindError(f"penalty_factor must be a dict such as {{'x': 0}}, or a number per column, not {brief(given)}")
    elif len(values := list(given)) != len(names):
        raise InputError(
            f"penalty_factor has {len(values)} values, but the design has {len(names)} columns besides the intercept; "
            "name the terms in a dict, such as {'x': 0}"
        )
    rule = "0 to leave a term unpenalized, a positive number, or inf to leave it out"
    return np.array([bounded_number("a penalty_factor", value, np.inf, rule) for value in values])
