"""A fitted additive model."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, at_rows, offsets_of, rows_unless_all
from tidycv.core.checks import NotOffered, SpecError
from tidycv.core.conforms import Vector
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.blueprint import Blueprint, PredictorValues, Shape
from tidycv.formula.design import predictors_on
from tidycv.formula.model_frame import ModelFrame, shape_of
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.sizes import check_size
from tidycv.models.inference import summary
from tidycv.models.protocol import SmoothCurve
from tidycv.models.regression.coefficients import Coefficients
from tidycv.models.regression.families import Family
from tidycv.models.regression.glm import warn_of_separation
from tidycv.models.regression.model import ReportedRegression
from tidycv.models.regression.solving.problem import problem_of, read_response
from tidycv.models.smooths.requests import read_request, require_support
from tidycv.models.smooths.solving import solve_additive
from tidycv.models.smooths.terms import Smooth, TermRows


class AdditiveFit(ReportedRegression):
    """Its columns are the parametric ones, then those of each of `smooth_terms`. `coef` has only the first kind.

    `root` gives the Bayesian covariance of all of `beta`, and `edf` has the effective degrees of freedom of each.
    `smooth_shapes` describes the variables that only the smooths read. See `AdditiveSolution` for the rest.
    """

    method: str
    smooth_terms: tuple[Smooth, ...]
    smooth_shapes: tuple[Shape, ...]
    edf: Vector
    criterion: str
    criterion_value: float
    reml_dispersion: float | None

    def __init__(self, model_frame: ModelFrame, family: Family, method: str, weights: str | None) -> None:
        response = read_response(model_frame, family)
        self._problem = problem = problem_of(model_frame, response, None, weights)
        Coefficients.__init__(self, problem.blueprint, len(problem.y), family, response.classes, np.empty(0))
        self.method, self.weights_name = method, weights
        self.positions = self.absorbed = None
        self.n_complete, self.n_given = int(model_frame.complete.sum()), len(model_frame.complete)
        with one_blas_thread():
            terms = self._terms_on(model_frame.predictors.data)
            widths = [term.support.width() for term in terms]
            columns, parts = _with_room_for(widths, problem.predictors, problem.rows)
            learned = [term.learn(part) for term, part in zip(terms, parts, strict=True)]
            found = solve_additive(problem, family, method, columns, learned)
        problem.release()
        self.smooth_terms = tuple(term.smooth for term in learned)
        self.kept, self.aliasing = found.kept, found.aliasing
        self.beta, self.eta, self.root, self.edf = found.beta, found.eta, found.root, found.edf
        self.converged, self.separated, self.iterations = found.converged, found.separated, found.iterations
        self.criterion, self.criterion_value, self.reml_dispersion = (
            found.criterion,
            found.criterion_value,
            found.reml_dispersion,
        )
        if self.separated:
            warn_of_separation(self.formula, "gam")
        elif not self.converged:
            warn(
                f"gam({self.formula}) did not converge, or stopped at the edge of the range of its means; "
                "use a smaller k, fewer terms, method='REML', or another link"
            )

    def _terms_on(self, data: Rows) -> list[TermRows]:
        blueprint, rows = self.blueprint, self.problem.rows
        requests = [
            read_request(special, blueprint.learned.state[special.text]) for special in blueprint.terms.specials
        ]
        labels = [request.label for request in requests]
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise SpecError(f"the formula has {repeated[0]} twice, and the rows cannot tell those apart; keep one")
        with gather_notices():  # learning the blueprint gave these warnings
            evaluator = blueprint.evaluator(data)
            self.smooth_shapes = tuple(
                shape_of(data, node, evaluator.variable(node), rows, blueprint.learned) for node in self._smooth_nodes
            )
            values = self._values(self._reader.evaluate(data), rows)
        shapes = dict(zip(values, self._reader.shapes, strict=True))
        terms = [TermRows(request, values, shapes) for request in requests]
        require_support([term.support for term in terms], blueprint.width, self.nobs)
        return terms

    # Columns

    @property
    def _smooth_nodes(self) -> list[Node]:
        terms = self.blueprint.terms
        return [node for node in terms.special_variables if node not in terms.variables]

    @cached_property
    def _reader(self) -> Blueprint:
        """The blueprint with the smooths' variables added, so that it checks their types and levels in new rows."""
        own = self.blueprint
        terms = replace(own.terms, variables=(*own.terms.variables, *self._smooth_nodes), specials=())
        return replace(own, terms=terms, shapes=[*own.shapes, *self.smooth_shapes])

    def _values(self, predictors: PredictorValues, rows: Array | None) -> dict[str, Array]:
        pairs = zip(self._reader.terms.variables, predictors.arrays, strict=True)
        return {node.text: at_rows(values, rows) for node, values in pairs}

    def evaluate(self, data: Rows, unseen: str) -> tuple[PredictorValues, Array | None]:
        predictors = predictors_on(self._reader, data, unseen)
        return predictors, rows_unless_all(predictors.present)

    @one_blas_thread()
    def design_columns(self, predictors: PredictorValues, rows: Array | None) -> Array:
        values = self._values(predictors, rows)
        columns, parts = _with_room_for([term.width for term in self.smooth_terms], predictors, rows)
        for term, part in zip(self.smooth_terms, parts, strict=True):
            term.write_columns(part, values)
        return columns

    def _training_columns(self) -> Array:
        with gather_notices():  # they were given when the model was fitted
            predictors = self._reader.evaluate(self.problem.data)
        return self.without_aliased(self.design_columns(predictors, self.problem.rows))

    def column_names(self) -> list[str]:
        curves = [(label, term.curve_width) for term in self.smooth_terms for label in term.labels]
        return [*self.blueprint.names, *(f"{label}.{at + 1}" for label, width in curves for at in range(width))]

    @property
    def _width(self) -> int:
        return self.blueprint.width + sum(term.width for term in self.smooth_terms)

    # The parametric terms

    @property
    def coef(self) -> dict[str, float | None]:
        """The parametric coefficients under R's names, with None for an aliased column."""
        return dict(list(super().coef.items())[: self.blueprint.width])

    @property
    def coef_root(self) -> Array:
        return self.root[self.kept < self.blueprint.width]

    # The smooths

    def _curves(self) -> list[tuple[Smooth, int, Array]]:
        """Each curve's term, its number within that, and the positions of its columns among all."""
        curves = [(term, number) for term in self.smooth_terms for number in range(len(term.labels))]
        starts = self.blueprint.width + offsets_of([term.curve_width for term, _ in curves])
        return [(term, number, np.arange(*starts[at : at + 2])) for at, (term, number) in enumerate(curves)]

    def smooths(self) -> pl.DataFrame:
        """A row for each smooth: its `term` as mgcv names it, and `edf`, its effective degrees of freedom."""
        rows = [(term.labels[at], self.edf[np.isin(self.kept, own)].sum()) for term, at, own in self._curves()]
        return pl.DataFrame(rows, {"term": pl.String, "edf": pl.Float64}, orient="row")

    def smooth_curves(self) -> list[SmoothCurve]:
        def curve(term: Smooth, number: int, own: Array) -> SmoothCurve:
            is_own, is_kept = np.isin(self.kept, own), np.isin(own, self.kept)

            def at(points: Array) -> tuple[Array, Array]:
                columns = term.curve_columns(points)[is_kept]
                variance = self.dispersion * ((self.root[is_own].T @ columns) ** 2).sum(axis=0)
                return self.beta[is_own] @ columns, np.sqrt(variance)

            return SmoothCurve(term.labels[number], self.edf[is_own].sum(), term.variables, term.shown[number], at)

        return [curve(*parts) for parts in self._curves()]

    # Measures of the fit

    @property
    def rank(self) -> float:
        return float(self.edf.sum())

    @cached_property
    @np.errstate(all="ignore")
    def dispersion(self) -> float:  # type: ignore[override]
        """1 for binomial and Poisson fits. Otherwise Pearson's estimate, with Fletcher's correction, as in mgcv."""
        measures, variance = self.measures, self.family.distribution.variance
        if self.family.fixed_dispersion or self.family.base == "gaussian":
            return float(measures.dispersion)
        mu = measures.mu
        reach = 1e-4 * mu
        slope = (variance(mu + reach) - variance(mu - reach)) / (2 * reach)
        return float(measures.dispersion / (1 + max(np.mean(slope * (measures.y - mu) / variance(mu)), -0.9)))

    def _glance(self) -> dict[str, Any]:
        measures = replace(self.measures)
        if self.family.name in ("Gamma", "inverse.gaussian"):  # mgcv's likelihood is at its own dispersion
            measures.deviance = (self.reml_dispersion or self.dispersion) * measures.total(1)
        found = measures.of_glm(self.n_complete) | {"deviance": self.deviance}
        return found | {"edf": self.rank, self.criterion.lower(): self.criterion_value}

    def _notes_on_the_fit(self) -> list[str]:
        table = self.smooths()
        smooths = [summary.aligned([table.columns, *table.rows()]) + "\n"] if table.height else []
        return [*smooths, *super()._notes_on_the_fit()]

    def term_tests(self) -> Any:
        raise NotOffered(
            "a gam chooses its degrees of freedom from the response, so tests between its fits reject too often; "
            "compare formulas with map_models and compare_models, or test ns(x, df) terms in an lm or glm"
        )

    @property
    def statsmodels(self) -> Any:
        raise AttributeError("statsmodels does not fit a gam; use tidy(model), model.smooths() and model.predict")

    def _is_sound(self) -> bool:
        read = {node.text for node in self.blueprint.terms.special_variables}
        return (
            super()._is_sound()
            and self.positions is None
            and self.edf.shape == self.beta.shape
            and len(self.smooth_shapes) == len(self._smooth_nodes)
            and all({*term.variables, term.by} - {None} <= read for term in self.smooth_terms)
        )


def _with_room_for(widths: list[int], predictors: PredictorValues, rows: Array | None) -> tuple[Array, list[Array]]:
    """The parametric columns followed by room for smooth terms of some `widths`, and each term's part of that."""
    check_size(sum(widths), len(predictors.present if rows is None else rows), "the basis of the smooths")
    columns = predictors.matrix(rows, spare=sum(widths))
    starts = predictors.blueprint.width + offsets_of(widths)
    return columns, [columns[start:stop] for start, stop in pairwise(starts)]
