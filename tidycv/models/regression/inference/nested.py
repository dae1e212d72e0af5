"""Tests of a regression's terms by their deviance, as R's `anova`, `drop1` and `add1` make them."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, NotOffered
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.linalg.qr import factorize
from tidycv.models.outputs.term_tests import TermTests, warn_of_gaps
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.measures import Measures
from tidycv.models.regression.solving.problem import Problem


class DevianceTests(TermTests):
    """The refits reuse the columns of `fit`, and leave statsmodels out."""

    def __init__(self, fit: Regression) -> None:
        self.fit = fit
        self.formula, self.nobs, self.terms = fit.formula, fit.nobs, fit.blueprint.terms
        self.context = fit.blueprint.context
        self.own = fit.measures
        self.shows_squares = fit.is_lm

    def release(self) -> None:
        self.fit.problem.release()

    @one_blas_thread()
    def _refit(self, problem: Problem) -> Measures:
        measures, converged = Measures.of_refit(problem, self.fit.family, self.fit.tolerance)
        if not converged:
            warn(
                f"a refit of {self.fit.title} with other terms did not converge, so its test is doubtful; "
                "try another link"
            )
        return measures

    def keeping(self, terms: Sequence[int]) -> Measures:
        problem, intercept = self.fit.problem, int(self.terms.intercept)
        codings = [*range(intercept), *(intercept + at for at in terms)]
        if not self.fit.absorbed:
            return self._refit(problem.with_columns(np.flatnonzero(np.isin(self.fit.column_terms, codings))))
        # A blueprint of just these terms lets the solver absorb the wide factor again.
        blueprint = copy.copy(problem.blueprint)
        blueprint.codings = [blueprint.codings[at] for at in codings]
        smaller = replace(problem, blueprint=blueprint)
        smaller.predictors = replace(problem.predictors, blueprint=blueprint)
        return self._refit(smaller)

    def with_formulas(self, formulas: Sequence[str]) -> list[Measures]:
        fit, own = self.fit, self.fit.problem
        if fit.positions is not None:
            raise NotOffered("add1 needs a model of whole terms, but this one has chosen columns; use a larger size=")
        data = own.data.bare()
        with gather_notices():  # the fit has given those of its own terms
            frames = [learn(formula, data, fit.blueprint.context) for formula in formulas]
        stays = np.logical_and.reduce([frame.complete for frame in frames])[fit.used_rows()]
        if not stays.any():
            raise InputError("no row is complete in all the terms of scope; add them one at a time")
        if not stays.all():
            warn_of_gaps(stays.sum(), fit.nobs)
        y = own.y[stays]
        weights, offset, trials = (
            None if part is None else part[stays] for part in (own.weights, own.offset, own.trials)
        )
        rows = None if len(y) == len(data) else fit.used_rows()[stays]

        def problem_on(frame: ModelFrame) -> Problem:
            problem = Problem(frame.predictors.blueprint, data, rows, y, weights, offset, trials)
            problem.predictors = frame.predictors
            return problem

        return [self._refit(problem_on(frame)) for frame in frames]

    @np.errstate(all="ignore")
    def aics(self, fits: Sequence[Measures]) -> Array:
        """As in R's `step`, an `lm` leaves out a constant, and a `glm` holds the dispersion at that of the first."""
        base = fits[0]
        rows = base.nobs + self.fit.n_complete - self.fit.nobs  # R counts the rows of weight 0 too

        def criterion(one: Measures) -> float:
            is_gaussian = self.fit.family.name == "gaussian"
            misfit = rows * np.log(one.deviance / rows) if is_gaussian else one.deviance / base.dispersion
            return misfit + 2 * one.rank

        constant = 0 if self.fit.is_lm else base.of_glm(rows)["aic"] - criterion(base)
        return np.array([criterion(one) for one in fits]) + constant

    def distribution(self) -> tuple[object, ...]:
        """What two fits must share. A statsmodels family may have a parameter, which shows in its variance."""
        family = self.fit.family
        return family.name, family.link_name, family.distribution.variance(np.array([0.3])).item()

    def require_alike(self, other: "DevianceTests", names: str) -> None:
        own, theirs = self.fit.problem, other.fit.problem
        if not np.array_equal(own.y, theirs.y) or not np.array_equal(own.prior, theirs.prior):
            raise InputError(f"{names} have different responses, rows or weights, so anova cannot compare them")
        if self.distribution() != other.distribution():
            raise InputError(
                f"{names} have different families or links, so anova cannot compare them; compare their aic"
            )

    def is_inside(self, larger: "DevianceTests") -> bool:
        own, theirs = self.fit.problem, larger.fit.problem
        # The same terms on the same values are quick to see, and prove it.
        has_terms = larger.fit.positions is None and super().is_inside(larger)
        if has_terms and np.array_equal(own.shift, theirs.shift) and own.reads_the_same_as(theirs):
            return True
        # Otherwise the larger fit's columns must span these, and the difference between the offsets.
        shift = np.zeros(len(own.y)) + own.shift - theirs.shift
        both = np.vstack([larger.fit.kept_columns(), self.fit.kept_columns(), shift, theirs.y])
        return bool((factorize(both, None, 1e-6).kept < len(larger.fit.beta)).all())
