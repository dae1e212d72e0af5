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
from tidycv.linalg.qr import QRFactor, factorize, invert_triangle, triangle_of
from tidycv.metrics.trials import has_counts
from tidycv.models.protocol import Fitter
from tidycv.models.regression.families import DISTRIBUTIONS
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.lm import LinearModel, lm
from tidycv.models.regression.measures import Measures
from tidycv.models.variable_selection.glmnet import PenalizedModel
from tidycv.stream.folds import FoldRule
from tidycv.stream.newton import Glm, solve_glms
from tidycv.stream.solving import Fit, fit_all, surveyed
from tidycv.stream.source import Chunk, Source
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
            model = _regression(source, found, found.qr, candidates[0].fitter is lm, sum(survey.sizes.values()))
    announce(notices)
    return model


@dataclass(eq=False)
class _StandInMeasures(Measures):
    """Least squares depends only on means and covariances, and its likelihood also on the sum of `log_weights`."""

    log_weights: float = 0

    def log_likelihood(self) -> Any:
        return super().log_likelihood() + (self.log_weights - np.log(self.prior).sum()) / 2


def _linear_measures(found: Fit, qr: QRFactor) -> Measures:
    training, design = found.training, found.design
    rows = training.triangle.stand_ins()
    y, eta = rows[-1], found.betas[0] @ rows[qr.kept]
    prior = np.full(len(y), training.weight / len(y))
    intercept = design.blueprint.terms.intercept
    measures = _StandInMeasures(design.family, len(qr.kept), intercept, y, eta, prior, log_weights=training.log_weights)
    measures.nobs = training.nobs
    return measures


@dataclass(eq=False)
class _StreamedMeasures(Measures):
    """The measures of one batch. Each sum is noted in `own`, and gives way to that over all rows once it is `known`.

    `null` is the null model's mean, or with an offset its intercept.
    """

    known: Array | None = None
    null: float = np.nan
    own: list[float] = field(default_factory=list)

    def _over_all_rows(self, value: float) -> Any:
        self.own.append(value)
        return value if self.known is None else self.known[len(self.own) - 1]

    def total(self, values: Any) -> Any:
        return self._over_all_rows(super().total(values))

    def _null_mean(self) -> Array:
        if not self.intercept:
            return super()._null_mean()
        return np.array([self.null]) if self.offset is None else self.family.mean(self.null + self.offset)

    def _has_repeated_trials(self) -> bool:
        return self._over_all_rows(super()._has_repeated_trials()) > 0

    def log_likelihood(self) -> Any:
        found = super().log_likelihood()
        is_custom = self.family.base not in DISTRIBUTIONS  # statsmodels then adds it up, and `total` is not used
        return self._over_all_rows(found) if is_custom else found


def _null_of(source: Source, found: Fit) -> float:
    terms, training = found.design.blueprint.terms, found.training
    if not (terms.intercept and terms.offsets):
        return training.mean_y
    null = Glm(found.design, None, training, factorize(training.triangle.r[:, [1, -1]].T, None, 0))
    solve_glms(source, [null])
    return np.nan if null.beta is None else null.beta[0]


def _measure(found: Fit, kept: Array, null: float, known: Array | None, chunk: Chunk) -> dict[str, Any]:
    problem, _ = found.design.read(chunk.rows)
    if problem is None:
        return {}
    family, columns = found.design.family, problem.columns[kept]
    eta = problem.linear_predictors(found.betas[0], columns)
    measures = _StreamedMeasures(**vars(Measures.of(problem, family, len(kept), eta)), known=known, null=null)
    measures.nobs = found.training.nobs
    _statistics(measures, found, is_lm=False)
    sums: dict[str, Any] = {"totals": np.array(measures.own)}
    if known is None:
        information = np.nan_to_num(problem.weigh(family.information(eta)), posinf=1e200)
        sums["information"] = Triangle(triangle_of(np.vstack((columns, eta)), information))
    return sums


def _glm_measures(source: Source, found: Fit, kept: Array) -> tuple[Measures, Array]:
    """The measures, and the root of the covariance."""
    family, blueprint, null = found.design.family, found.design.blueprint, _null_of(source, found)
    sums = source.total(partial(_measure, found, kept, null, None))
    # A row's likelihood may depend on all the rows: through the dispersion, or through whether any has several trials.
    if not family.fixed_dispersion or has_counts(blueprint.formula):
        sums |= source.total(partial(_measure, found, kept, null, sums["totals"]))
    row = np.ones(1)  # with every sum known, any one row serves to finish the measures
    measures = _StreamedMeasures(family, len(kept), blueprint.terms.intercept, row, row, row, known=sums["totals"])
    measures.nobs = found.training.nobs
    informed = factorize(sums["information"].r.T, None, 1e-14)
    root = np.full((len(kept), len(informed.kept)), np.nan)
    root[informed.kept] = invert_triangle(informed.r)
    return measures, root


def _statistics(measures: Measures, found: Fit, *, is_lm: bool) -> dict[str, Any]:
    """The fields of a model that come from its measures."""
    statistics = measures.of_lm() if is_lm else measures.of_glm(found.training.n_complete)
    return {
        "statistics": {name: np.asarray(value).item() for name, value in statistics.items()},
        "dispersion": float(measures.dispersion),
    }


def _regression(source: Source, found: Fit, qr: QRFactor, is_lm: bool, n_given: int) -> Any:
    if found.design.family.is_linear:
        measures, root = _linear_measures(found, qr), invert_triangle(qr.r)
    else:
        measures, root = _glm_measures(source, found, qr.kept)
    return found.model(
        LinearModel if is_lm else GeneralizedLinearModel,
        **_statistics(measures, found, is_lm=is_lm),
        weights_name=found.design.weights,
        positions=None,
        absorbed=None,
        kept=qr.kept,
        root=root,
        n_complete=found.training.n_complete,
        n_given=n_given,
        iterations=found.glm.iterations if found.glm else 1,
        converged=found.glm.converged if found.glm else True,
        separated=found.glm.separated if found.glm else False,
    )
