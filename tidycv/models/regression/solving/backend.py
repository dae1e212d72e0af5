"""The statsmodels fit of a regression: `OLS`, `WLS` or `GLM` on the model's own rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array
from tidycv.core.notices import capture_warnings, importing
from tidycv.linalg.qr import inflation_of, sums_of_squares
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.problem import Problem

# Past this many cells in the design, statsmodels needs several copies of it, and is only run when asked for.
MOST_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class StatsmodelsFit:
    """`results` is statsmodels' own. It was fitted on the columns, or on the basis `transform.T @ columns`."""

    results: Any
    transform: Array | None

    def estimates(self, columns: Array, weights: Array) -> tuple[Array, Array | None]:
        """The coefficients, and a root of their unscaled covariance if enough of its digits are right."""
        beta, covariance = self.results.params, self.results.normalized_cov_params
        if self.transform is not None:
            beta, columns = self.transform @ beta, self.results.model.exog.T
        root, failed = lapack.dpotrf(covariance, lower=True)
        if failed or not (covariance.diagonal() * sums_of_squares(columns, weights) < 1e7).all():
            return beta, None
        return beta, root if self.transform is None else self.transform @ root


def fit_statsmodels(
    problem: Problem, family: Family, columns: Array, whitener: Array, start: Array | None
) -> StatsmodelsFit:
    """Fit by least squares if there is no `start`, and else as a GLM from there.

    statsmodels inverts the columns as they are, and is silently wrong if they are ill-conditioned or of very unlike
    sizes. It then gets the basis `whitener.T @ columns`.
    """
    squares = sums_of_squares(columns, problem.prior)
    is_sound = inflation_of(whitener, squares) < 1e6 and squares.sum() * (whitener**2).sum() < 1e14
    transform, basis = (None, columns) if is_sound else (whitener, whitener.T @ columns)
    if start is None:
        return StatsmodelsFit(_least_squares_model(problem, basis).fit(), transform)
    start = start if is_sound else np.linalg.solve(whitener, start)
    with capture_warnings(), np.errstate(all="ignore"):
        options = {"use_t": not family.fixed_dispersion, "scale": _scale_type(family)}
        return StatsmodelsFit(_glm(problem, family, basis).fit(start, maxiter=1, tol=np.inf, **options), transform)


def least_squares_results(problem: Problem, columns: Array, beta: Array, root: Array) -> Any:
    """statsmodels' results at estimates that it did not find. `root @ root.T` is their unscaled covariance."""
    with importing():
        from statsmodels.regression.linear_model import OLSResults, RegressionResults, RegressionResultsWrapper

    model, covariance = _least_squares_model(problem, columns), root @ root.T
    # These are what its own `fit` leaves on the model, for the results to read.
    model.rank, model.normalized_cov_params, model.pinv_wexog = len(beta), covariance, root @ (model.wexog @ root).T
    model.wexog_singular_values = np.linalg.svd(model.wexog, compute_uv=False)
    kind = OLSResults if problem.weights is None else RegressionResults
    return RegressionResultsWrapper(kind(model, beta, covariance))


def glm_results(problem: Problem, family: Family, columns: Array, beta: Array, root: Array) -> Any:
    """As `least_squares_results`, for a GLM."""
    with importing():
        from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper

    with capture_warnings(), np.errstate(all="ignore"):
        model = _glm(problem, family, columns)
        model.df_model, model.df_resid = len(beta) - 1, len(problem.y) - len(beta)
        model.scaletype, model.mu = _scale_type(family), model.predict(beta)
        model.scale = model.estimate_scale(model.mu)
        results = GLMResults(model, beta, root @ root.T, model.scale, use_t=not family.fixed_dispersion)
    results.method, results.fit_history = "Newton", {"iteration": 0}
    return GLMResultsWrapper(results)


def with_names(results: Any, response: str, names: list[str]) -> Any:
    """The results, with names on their parameters. pandas would double the time of a small fit, so it waits."""
    with importing():
        import pandas as pd
        from statsmodels.base.data import PandasData

    model = results.model
    frames = pd.Series(model.endog, name=response), pd.DataFrame(model.exog, columns=names, copy=False)
    model.data = PandasData(*frames, hasconst=bool(model.k_constant))
    return results


def _least_squares_model(problem: Problem, columns: Array) -> Any:
    with importing():
        from statsmodels.regression.linear_model import OLS, WLS

    y, has_constant = problem.y - problem.shift, problem.blueprint.terms.intercept
    if problem.weights is None:
        return OLS(y, columns.T, hasconst=has_constant)
    return WLS(y, columns.T, problem.weights, hasconst=has_constant)


def _glm(problem: Problem, family: Family, columns: Array) -> Any:
    """statsmodels' model. Making it warns of links that R uses by default."""
    with importing():
        from statsmodels.genmod.generalized_linear_model import GLM

    (y, weights), has_constant = _response(problem, family), problem.blueprint.terms.intercept
    return GLM(y, columns.T, _family(family), problem.offset, var_weights=weights, hasconst=has_constant)


def _family(family: Family) -> Any:
    with importing():
        from statsmodels.genmod import families

    if family.custom is not None:
        return family.custom
    return getattr(families, family.distribution.statsmodels)(
        getattr(families.links, family.link.statsmodels)(), check_link=False
    )


def _scale_type(family: Family) -> str | None:
    return "x2" if family.name.startswith("quasi") else None


def _response(problem: Problem, family: Family) -> tuple[Array, Array | None]:
    """The response and its weights. statsmodels' binomial likelihood is only right when it is given the counts."""
    if (
        family.name != "binomial"
        or problem.weights is None
        or (problem.trials is None and np.isin(problem.y, (0, 1)).all())
    ):
        return problem.y, problem.weights
    trials = problem.weights if problem.trials is None else problem.trials
    return np.column_stack([problem.y, 1 - problem.y]) * trials[:, None], problem.weights / trials


def clips_means(family: Family, eta: Array) -> bool:
    """Whether statsmodels would move some of these means away from 0 or 1, which spoils its weights."""
    mu, (low, high) = family.mean(eta), family.distribution.bounds
    return bool((np.minimum(mu - low, high - mu) < 1e-10).any())
