"""Generalized linear models."""

from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.frames import DataLike
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.linalg.qr import QRFactor, factorize, working_basis
from tidycv.models.protocol import offers
from tidycv.models.regression import backend
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.irls import Likelihood, Optimum
from tidycv.models.regression.problem import Problem

TOLERANCE = 1e-11  # R's, for an aliased column


class GeneralizedLinearModel(Regression):
    """The result of `glm`."""

    bic_counts_zero_weights = True  # as in R

    def _optimum(self, problem: Problem) -> tuple[QRFactor, Array, Optimum]:
        problem.augmented[-1] = 0
        qr = factorize(problem.augmented, problem.weights, TOLERANCE)
        basis, transform = working_basis(problem.columns, qr)
        found = Likelihood(self.family, basis, problem.y, problem.prior, problem.shift).maximize()
        return qr, found.beta if transform is None else transform @ found.beta, found

    def _fit(self) -> None:
        problem, family = self.problem, self.family
        self.qr, beta, found = self._optimum(problem)
        self.converged, self.iterations = found.converged, found.iterations
        # statsmodels cannot halve a step, so it takes only the last one, which also gives the covariance.
        last = problem.with_columns(self.qr.kept) if len(self.qr.aliased) else problem
        eta = beta @ last.columns + problem.shift
        mu = self.mean(eta)
        with np.errstate(all="ignore"):
            last.augmented[-1] = (problem.y - mu) / family.link.slope(eta)
            weighted = factorize(last.augmented, problem.weigh(family.information(eta, mu)), 1e-14)
        step, root = backend.least_squares(weighted)
        self.root = np.full((len(beta), len(step)), np.nan)
        self.root[weighted.kept] = root
        self.beta = beta + step if found.converged and not found.separated and len(step) == len(beta) else beta
        if found.separated:
            warn(
                f"separation in glm({self.formula}): some fitted means run to the edge of their range, so some "
                "coefficients are infinite and their standard errors meaningless; drop or merge the terms at fault"
            )
        elif not found.converged:
            warn(
                f"glm({self.formula}) did not converge, or stopped at the edge of the range of its means; "
                "use fewer terms, or another link"
            )

    def deviance_of(self, problem: Problem) -> tuple[float, int]:
        qr, beta, _ = self._optimum(problem)
        mu = self.mean(beta @ problem.columns[qr.kept] + problem.shift)
        return float(problem.weigh(self.family.distribution.deviance(problem.y, mu)).sum()), len(beta)

    def statistics(self) -> dict[str, float]:
        problem, intercept = self.problem, self.blueprint.terms.intercept
        if intercept and problem.offset is not None:
            return {"null_deviance": self.deviance_of(problem.with_columns(np.array([0])))[0]}
        level = np.average(problem.y, weights=problem.weights)
        mu = np.full(self.nobs, level) if intercept else self.mean(np.zeros(self.nobs) + problem.shift)
        with np.errstate(all="ignore"):
            return {"null_deviance": problem.weigh(self.family.distribution.deviance(problem.y, mu)).sum()}

    @cached_property
    def statsmodels(self) -> Any:
        return backend.results_object(self, self.family)

    @property
    def title(self) -> str:
        return f"glm({self.formula}, family={self.family.name}, link={self.family.link_name})"


@offers(takes_rows=True)
def glm(
    formula: str,
    data: DataLike,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    weights: str | None = None,
    context: Context | None = None,
) -> GeneralizedLinearModel:
    """Fit a generalized linear model, as R's `glm`, but to full convergence.

    `family` is `gaussian`, `Gamma`, `poisson`, `binomial`, `inverse.gaussian`, `quasipoisson` or `quasibinomial`,
    with R's default link unless `link` names another; or it is a statsmodels family. A binomial response is two
    classes, 0 and 1, `cbind(successes, failures)`, or proportions with `weights`. Predictions are on the response
    scale. Separation, or not converging, warns. See `lm` for the rest.

    >>> model = tc.glm("n ~ g", {"g": list("aabb"), "n": [1, 3, 5, 7]}, family="poisson")
    >>> model.predict({"g": ["a", "b"]}).round(6).to_list()
    [2.0, 6.0]
    """
    resolved = resolve_family(family, link)
    return GeneralizedLinearModel(learn(formula, Rows.of(data), context, weights), resolved)
