"""Refits of a regression with fewer or more terms, and the tests between nested fits."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.models.regression.measures import Measures
from tidycv.models.regression.solving.problem import Problem
from tidycv.models.regression.solving.solve import solve

if TYPE_CHECKING:
    from tidycv.models.regression.fit import Regression


def _refit(fit: "Regression", problem: Problem) -> Measures:
    with one_blas_thread():
        found = solve(problem, fit.family, fit.tolerance)
    if not found.converged:
        warn(f"a refit of {fit.title} with other terms did not converge, so its test is doubtful; try another link")
    arrays = problem.y, found.eta, problem.prior, problem.offset, problem.trials
    return Measures(fit.family, len(found.beta), problem.blueprint.terms.intercept, *arrays)


def with_terms(fit: "Regression", terms: Sequence[int]) -> Measures:
    """A refit on the columns of some terms, given as positions in `blueprint.codings`."""
    problem = fit.problem
    if not fit.absorbed:
        return _refit(fit, problem.with_columns(np.flatnonzero(np.isin(fit.column_terms, terms))))
    # A blueprint of just these terms lets the solver absorb the wide factor again.
    blueprint = copy.copy(problem.blueprint)
    blueprint.codings = [blueprint.codings[at] for at in terms]
    smaller = replace(problem, blueprint=blueprint)
    smaller.predictors = replace(problem.predictors, blueprint=blueprint)
    return _refit(fit, smaller)


def with_formulas(fit: "Regression", formulas: Sequence[str]) -> list[Measures]:
    """A refit for each formula, all on those training rows that every one of them can use."""
    data, own = fit.training_rows.bare(), fit.problem
    with gather_notices():  # the fit has given those of its own terms
        frames = [learn(formula, data, fit.blueprint.context) for formula in formulas]
    stays = np.logical_and.reduce([frame.complete for frame in frames])[fit.problem_rows]
    if not stays.any():
        raise InputError("no row is complete in all the terms of scope; add them one at a time")
    if not stays.all():
        warn(
            f"the new terms have gaps, so all the models are compared on {stays.sum():,} of the fit's {fit.nobs:,} "
            "rows; fill the gaps, or drop those rows before fitting"
        )
    y, weights, offset, trials = (
        None if part is None else part[stays] for part in (own.y, own.weights, own.offset, own.trials)
    )
    assert y is not None
    rows = None if len(y) == len(data) else fit.problem_rows[stays]

    def problem_on(frame: ModelFrame) -> Problem:
        problem = Problem(frame.predictors.blueprint, data, rows, y, weights, offset, trials)
        problem.predictors = frame.predictors
        return problem

    return [_refit(fit, problem_on(frame)) for frame in frames]


@np.errstate(all="ignore")
def deviance_test(fall: Array, df: Array, larger: Sequence[Measures]) -> dict[str, Array]:
    """Test each `fall` in deviance on `df` more coefficients, against the dispersion of the `larger` fit, or fits.

    The test is F, or chi-squared where the family fixes the dispersion. Both `fall` and `df` may be negative, for
    fits that come in the opposite order.
    """
    per_df = np.where((df != 0) & (fall / df >= 0), fall / df, np.nan)
    if larger[0].family.fixed_dispersion:
        statistic = per_df * np.abs(df)
        return {"statistic": statistic, "p_value": special.chdtrc(np.abs(df), statistic)}
    statistic = per_df / [fit.dispersion for fit in larger]
    return {
        "statistic": statistic,
        "p_value": special.fdtrc(np.abs(df), [fit.df_residual for fit in larger], statistic),
    }


@np.errstate(all="ignore")
def step_aic(fit: "Regression", base: Measures, refits: Sequence[Measures]) -> Array:
    """The AIC of each of the `refits` of `base`, as R's `drop1`, `add1` and `step` give it.

    For an `lm` that leaves out a constant. For a `glm` it holds the dispersion at that of `base`.
    """
    rows = base.nobs + fit.n_complete - fit.nobs  # R counts the rows of weight 0 too

    def criterion(one: Measures) -> float:
        is_gaussian = fit.family.name == "gaussian"
        misfit = rows * np.log(one.deviance / rows) if is_gaussian else one.deviance / base.dispersion
        return misfit + 2 * one.rank

    constant = 0 if fit.is_lm else base.of_glm(rows)["aic"] - criterion(base)
    return np.array([criterion(one) for one in refits]) + constant
