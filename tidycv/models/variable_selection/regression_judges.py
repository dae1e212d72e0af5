"""The judges of `lm` and `glm`. As R's `drop1` and `add1` do, they take each neighbour's columns from one design."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.syntax.marginality import NamedTerm, named_terms
from tidycv.formula.syntax.terms import Coding
from tidycv.linalg.batches import Batch
from tidycv.linalg.nearby import fit_nearby
from tidycv.linalg.reduced import Reduced, SubsetFit
from tidycv.models.regression.families import GAUSSIAN, Family
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.measures import Measures
from tidycv.models.regression.solving.optimum import least_gain_of
from tidycv.models.regression.solving.problem import Problem, problem_of, read_response
from tidycv.models.regression.solving.solve import solve
from tidycv.models.variable_selection.judges import Judged, TermList
from tidycv.models.variable_selection.scope import toggled

_MOST_TOGETHER = 16  # each fit in a batch pays for the columns of all the others


class ColumnBank:
    """Gives each term's columns a place in one design, which starts as that of the widest formula.

    A factor in an interaction is coded by contrasts or in full, depending on the other terms. When a model needs
    a coding that is new, the design grows.
    """

    def __init__(self, widest: Blueprint) -> None:
        self.widest, self.width = widest, 0
        self.places: dict[Coding, range] = {}
        self._terms = dict(zip(named_terms(widest.terms), widest.terms.terms, strict=True))
        self._in_widest = self._locate(list(self._terms), widest.codings)

    def _locate(self, terms: TermList, codings: list[Coding]) -> dict[NamedTerm, range]:
        for coding in codings:
            if coding not in self.places:
                self.places[coding] = range(self.width, self.width + self.widest.widths([coding])[0])
                self.width = self.places[coding].stop
        named = [NamedTerm()] * self.widest.terms.intercept + list(terms)
        return {term: self.places[coding] for term, coding in zip(named, codings, strict=True)}

    def coded_as_in(self, terms: TermList) -> dict[NamedTerm, range]:
        """Where each term's columns are, as a formula of these terms codes them. The intercept is the empty term."""
        if not self.widest.factors:
            return self._in_widest
        smaller = replace(self.widest.terms, terms=tuple(self._terms[term] for term in terms))
        return self._locate(terms, [()] * smaller.intercept + smaller.codings(self.widest.factors))

    def augmented(self, problem: Problem) -> Array:
        """The design as it now stands, then the response, given the problem of the widest formula."""
        added = list(self.places)[len(self.widest.codings) :]
        blocks = [problem.predictors.matrix(problem.rows, [coding]) for coding in added]
        return np.vstack([problem.columns, *blocks, problem.augmented[-1]]) if blocks else problem.augmented


def _positions(places: Mapping[NamedTerm, range], terms: TermList) -> Array:
    """The columns of the intercept, if there is one, and of some terms."""
    return np.fromiter(chain(places.get(NamedTerm(), ()), *(places[term] for term in terms)), np.int64)


class LinearJudge:
    """R's AIC for an `lm`, `n log(RSS / n) + k * rank`, where n also counts rows of weight 0.

    `reduce` gives the least-squares problem of the bank's columns.
    """

    def __init__(self, bank: ColumnBank, reduce: Callable[[], Reduced], nobs: int, n: int, k: float) -> None:
        self._bank = bank
        self._reduce = reduce
        self._reduced = reduce()
        self.nobs, self._n = nobs, n
        self._k = k
        # Exact fits differ only by rounding, so they count as equally good.
        self._least_rss = 1e-26 * (self._reduced.y @ self._reduced.y) + 1e-300

    @staticmethod
    def of(model_frame: ModelFrame, k: float) -> "LinearJudge":
        problem = problem_of(model_frame, read_response(model_frame, GAUSSIAN))
        bank, n = ColumnBank(problem.blueprint), int(model_frame.complete.sum())
        return LinearJudge(bank, lambda: Reduced.of(bank.augmented(problem), problem.weights), len(problem.y), n, k)

    def _aic(self, rss: Any, rank: Any) -> Any:
        return self._n * np.log(np.maximum(rss, self._least_rss) / self._n) + self._k * (rank + self._n - self.nobs)

    def _fit(self, places: Mapping[NamedTerm, range]) -> SubsetFit:
        if len(self._reduced.columns) < self._bank.width:
            self._reduced = self._reduce()
        return SubsetFit(self._reduced, _positions(places, self._terms))

    def visit(self, terms: TermList) -> Judged:
        self._terms, self._places = terms, self._bank.coded_as_in(terms)
        self._has_drops = False
        self.current = fit = self._fit(self._places)
        self._current_aic = float(self._aic(fit.rss, fit.rank))
        return Judged(self.nobs - fit.rank, fit.rss, self._current_aic)

    def dropping(self, terms: TermList) -> tuple[Array, Array]:
        self._has_drops = True
        rss, ranks = self.current.dropping([self._places[term] for term in terms])
        return self._aic(rss, ranks) - self._current_aic, ranks - self.current.rank

    def adding(self, terms: TermList) -> tuple[Array, Array]:
        places = self._bank.coded_as_in(toggled(self._terms, *terms))
        base = self._fit(places) if self._bank.widest.factors else self.current
        rss, ranks = base.adding([places[term] for term in terms])
        # `base` differs from the current model only if that lacks a marginal term. R then measures from the first row
        # of its table, which is the current model's where there were terms to drop.
        reference = self._current_aic if self._has_drops else self._aic(base.rss, base.rank)
        return self._aic(rss, ranks) - reference, ranks - base.rank


class GeneralizedJudge:
    """R's rule for a `glm`: a neighbour is judged by its change in deviance, over the current model's dispersion.

    Neighbours are fitted together, starting from the current model. Any that this does not settle is fitted alone.
    """

    def __init__(self, model_frame: ModelFrame, family: Family, k: float) -> None:
        self._problem = problem_of(model_frame, read_response(model_frame, family))
        self._bank, self._family, self._k = ColumnBank(self._problem.blueprint), family, k
        self.nobs, self._n = len(self._problem.y), int(model_frame.complete.sum())
        self._augmented = self._problem.augmented
        self._known: dict[frozenset[int], tuple[float, int]] = {}
        # The coefficients by column, of the fits that have full rank and a finite optimum.
        self._optima: dict[frozenset[int], dict[int, float]] = {}

    def _augmented_at(self, positions: Array | list[int]) -> Array:
        if len(self._augmented) <= self._bank.width:
            self._augmented = self._bank.augmented(self._problem)
        return self._augmented[[*positions, -1]]

    def _measures(self, positions: Array) -> Measures:
        columns = frozenset(positions.tolist())
        problem = replace(self._problem, positions=positions)
        problem.augmented = self._augmented_at(positions)
        if optimum := self._optima.get(columns):
            beta = np.array([optimum[at] for at in positions.tolist()])
            return Measures.of(problem, self._family, len(beta), problem.linear_predictors(beta, problem.columns))
        found = solve(problem, self._family, GeneralizedLinearModel.tolerance)
        measures = Measures.of(problem, self._family, len(found.beta), found.eta)
        self._known[columns] = float(measures.deviance), measures.rank
        if found.converged and not (found.separated or found.aliasing):
            self._optima[columns] = dict(zip(positions.tolist(), found.beta.tolist(), strict=True))
        return measures

    def _fit_together(self, base: frozenset[int], trials: list[frozenset[int]]) -> None:
        """Learn what can be learned of some `trials` by starting from the fit to `base`."""
        problem, family = self._problem, self._family
        optimum = self._optima.get(base)
        if not optimum or family.is_linear or not family.has_one_optimum:
            return
        trials = [trial for trial in trials if trial and trial not in self._known]
        least_gain = least_gain_of(family, problem.y, problem.prior)
        for start in range(0, len(trials), _MOST_TOGETHER):
            some = trials[start : start + _MOST_TOGETHER]
            positions = sorted(base.union(*some))
            columns = self._augmented_at(positions)[:-1]
            batch_of = partial(Batch, family, columns, problem.y, problem.prior, problem.offset)
            anchor = np.array([optimum.get(at, 0.0) for at in positions])
            masks = np.array([[at in trial for at in positions] for trial in some])
            for trial, beta, deviance in zip(some, *fit_nearby(batch_of, anchor, masks, least_gain), strict=True):
                if math.isfinite(deviance):
                    self._known[trial] = float(deviance), len(trial)
                    self._optima[trial] = dict(zip(positions, beta.tolist(), strict=True))

    def _fit(self, columns: frozenset[int]) -> tuple[float, int]:
        """The deviance and the rank."""
        if columns not in self._known:
            self._measures(np.array(sorted(columns), dtype=np.int64))
        return self._known[columns]

    def _rise(self, base: frozenset[int], deviance: float, rank: int) -> float:
        """How far the AIC of a model with this deviance and rank is above that of the columns `base`."""
        base_deviance, base_rank = self._fit(base)
        if self._family.name == "gaussian":
            return self._n * math.log((deviance + 1e-300) / (base_deviance + 1e-300)) + self._k * (rank - base_rank)
        return (deviance - base_deviance) / self._dispersion + self._k * (rank - base_rank)

    def visit(self, terms: TermList) -> Judged:
        self._terms, self._places = terms, self._bank.coded_as_in(terms)
        measures = self._measures(_positions(self._places, terms))
        self._dispersion = float(measures.dispersion)
        parameters = self._n - measures.df_residual
        aic = measures.of_any(self._n)["aic"] + (self._k - 2) * parameters
        return Judged(measures.df_residual, float(measures.deviance), float(aic))

    def dropping(self, terms: TermList) -> tuple[Array, Array]:
        """A term that cannot be the best to drop gets only a lower bound, from a larger model that lacks it too."""
        base = frozenset(_positions(self._places, self._terms).tolist())
        _, base_rank = self._fit(base)
        trials = [base.difference(self._places[term]) for term in terms]
        ranks = np.array([len(trial) for trial in trials])
        rises = np.full(len(trials), -np.inf)
        if base_rank == len(base) and self._family.has_one_optimum:
            for at, trial in enumerate(trials):
                floor = max(deviance for larger, (deviance, _) in self._known.items() if trial <= larger)
                rises[at] = self._rise(base, floor, len(trial))
        best = 0.0
        order = np.argsort(rises, kind="stable").tolist()
        for turn, at in enumerate(order):
            if rises[at] < best + 1e-6:
                if trials[at] not in self._known:
                    # The first has the best hope, and its fit usually rules out most of the others.
                    is_first = turn == 0 and rises[at] < rises[order[-1]]
                    hopeful = [at] if is_first else [other for other in order[turn:] if rises[other] < best + 1e-6]
                    self._fit_together(base, [trials[other] for other in hopeful])
                deviance, ranks[at] = self._fit(trials[at])
                rises[at] = self._rise(base, deviance, ranks[at])
                best = min(best, rises[at])
        return rises, ranks - base_rank

    def adding(self, terms: TermList) -> tuple[Array, Array]:
        places = self._bank.coded_as_in(toggled(self._terms, *terms))
        base = frozenset(_positions(places, self._terms).tolist())
        trials = [base.union(places[term]) for term in terms]
        self._fit_together(base, trials)
        fits = [self._fit(trial) for trial in trials]
        return np.array([self._rise(base, *fit) for fit in fits]), np.array(fits)[:, 1] - self._fit(base)[1]
