"""One model from all the rows of a stream."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, brief
from tidycv.core.running.notices import announce, gather_notices
from tidycv.core.running.progress import progress_bar
from tidycv.fitting.candidate import make_candidates
from tidycv.linalg.qr import factorize, invert_triangle, triangle_of
from tidycv.models.protocol import Fitter
from tidycv.models.regression.families import DISTRIBUTIONS
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.lm import LinearModel, lm
from tidycv.models.regression.measures import Measures
from tidycv.models.variable_selection.glmnet import PenalizedModel
from tidycv.stream.newton import Glm, solve_glms
from tidycv.stream.solving import Fit, fit_all, surveyed
from tidycv.stream.source import Chunk, FoldRule, Source
from tidycv.stream.sums import Triangle


def fit(data: Any, fitter: Fitter, formula: str, *, progress: bool | None = None, **args: Any) -> Any:
    """Fit `lm`, `glm` or Gaussian `glmnet` to a polars LazyFrame or a Dask DataFrame, a batch at a time.

    `fitter` gets the `formula` and the other `args`. The model is the one that it gives in memory, but keeps no rows,
    like a loaded one. A term that places knots or breaks, such as `ns(x, df = 3)`, is refused.
    `progress` shows or hides a count of the rows read.

    >>> model = tc.stream.fit(pl.LazyFrame({"x": [1, 2, 3], "y": [2, 4, 7]}), tc.lm, "y ~ x")
    >>> round(model.coef["x"], 6), model.nobs
    (2.5, 3)
    """
    if not isinstance(formula, str):
        raise KindError(f"formula must be R text such as 'y ~ x', not {brief(formula)}")
    with gather_notices() as notices, progress_bar(None, progress, "row") as tick:
        source = Source(data, FoldRule(), tick)
        candidates = make_candidates(fitter, formula, None, args, source.columns)
        survey = surveyed(source, candidates)
        (found,) = fit_all(source, survey, candidates, [None])
        if found.error:
            raise found.error
        if found.qr is None:
            own = found.settings[0].args
            model = found.model(PenalizedModel, penalty=float(own["penalty"]), mixture=float(own["mixture"]))
        else:
            model = _regression(source, found, candidates[0].fitter is lm, sum(survey.sizes.values()))
    announce(notices)
    return model


@dataclass(eq=False)
class _StreamedMeasures(Measures):
    """The measures of one batch. Each sum is noted in `own`, and gives way to that over all rows once it is `known`.

    A sum may need earlier ones, as that of squares needs the mean. None goes deeper, so two passes settle them all.
    """

    known: Array | None = None
    null_level: float | None = None
    own: list[float] = field(default_factory=list)

    def _over_all_rows(self, value: float) -> Any:
        self.own.append(value)
        return value if self.known is None else self.known[len(self.own) - 1]

    def total(self, values: Any) -> Any:
        return self._over_all_rows(super().total(values))

    def _null_mean(self) -> Array:
        if self.null_level is None or self.offset is None:
            return super()._null_mean()
        return self.family.mean(self.null_level + self.offset)

    def _has_repeated_trials(self) -> bool:
        return self._over_all_rows(super()._has_repeated_trials()) > 0

    def log_likelihood(self) -> Any:
        found = super().log_likelihood()
        is_custom = self.family.base not in DISTRIBUTIONS  # statsmodels then adds it up, and `total` is not used
        return self._over_all_rows(found) if is_custom else found


def _measure(found: Fit, is_lm: bool, null_level: float | None, earlier: dict[str, Any], chunk: Chunk) -> dict:
    problem, complete = found.design.read(chunk.rows)
    if problem is None:
        return {"complete": int(complete.sum())}
    assert found.qr
    family, columns = found.design.family, problem.columns[found.qr.kept]
    eta = problem.linear_predictors(found.betas[0], columns)
    measures = _StreamedMeasures(**vars(Measures.of(problem, family, len(columns), eta)), known=earlier.get("totals"))
    _statistics(measures, found, is_lm, null_level, 1)
    sums = {"complete": int(complete.sum()), "totals": np.array(measures.own)}
    if family.is_linear or earlier:
        return sums
    information = np.nan_to_num(problem.weigh(family.information(eta)), posinf=1e200)
    return sums | {"information": Triangle(triangle_of(np.vstack((columns, eta)), information))}


def _statistics(measures: _StreamedMeasures, found: Fit, is_lm: bool, null_level: float | None, complete: int) -> tuple:
    measures.nobs, measures.null_level = found.training.nobs, null_level
    return measures.of_lm() if is_lm else measures.of_glm(complete), measures.dispersion


def _null_level(source: Source, found: Fit) -> float | None:
    """The intercept of the null model, where an offset makes that a fit of its own."""
    terms = found.design.blueprint.terms
    if not (found.glm and terms.intercept and terms.offsets):
        return None
    null = Glm(found.design, None, found.training, factorize(found.training.triangle.r[:, [1, -1]].T, None, 0))
    solve_glms(source, [null])
    return np.nan if null.beta is None else null.beta[0]


def _regression(source: Source, found: Fit, is_lm: bool, n_given: int) -> Any:
    assert found.qr
    design, qr, null_level = found.design, found.qr, _null_level(source, found)
    first = source.total(partial(_measure, found, is_lm, null_level, {}))
    totals = source.total(partial(_measure, found, is_lm, null_level, first))["totals"]
    # With every sum known, any one row serves to finish the measures.
    row = np.ones(1)
    offset = row if design.blueprint.terms.offsets else None
    intercept = design.blueprint.terms.intercept
    measures = _StreamedMeasures(design.family, len(qr.kept), intercept, row, row, row, offset, known=totals)
    statistics, dispersion = _statistics(measures, found, is_lm, null_level, first["complete"])
    root = invert_triangle(qr.r)
    if found.glm:
        informed = factorize(first["information"].r.T, None, 1e-14)
        root = np.full((len(qr.kept), len(informed.kept)), np.nan)
        root[informed.kept] = invert_triangle(informed.r)
    return found.model(
        LinearModel if is_lm else GeneralizedLinearModel,
        weights_name=design.weights,
        positions=None,
        absorbed=None,
        kept=qr.kept,
        root=root,
        dispersion=float(dispersion),
        statistics={name: np.asarray(value).item() for name, value in statistics.items()},
        n_complete=first["complete"],
        n_given=n_given,
        iterations=found.glm.iterations if found.glm else 1,
        converged=found.glm.converged if found.glm else True,
        separated=found.glm.separated if found.glm else False,
    )
