"""The statsmodels fit of a regression: `OLS`, `WLS` or `GLM` on the model's own rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array
from tidycv.core.notices import capture_warnings, importing
from tidycv.linalg.qr import inflation_of, sums_of_squares
from tidycv.models.regression.families import Family
from tidycv.models.regression.problem import Problem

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

    def labelled(self, response: str, names: list[str]) -> Any:
        """The results, with names on their parameters. pandas would double the time of a small fit, so it waits."""
        with importing():
            import pandas as pd
            from statsmodels.base.data import PandasData

        model = self.results.model
        names = names if self.transform is None else [f"basis{at + 1}" for at in range(len(names))]
        frames = pd.Series(model.endog, name=response), pd.DataFrame(model.exog, columns=names, copy=False)
        model.data = PandasData(*frames, hasconst=bool(model.k_constant))
        return self.results


def fit_statsmodels(
    problem: Problem, family: Family, columns: Array, whitener: Array, start: Array | None, *, iterate: bool = True
) -> StatsmodelsFit:
    """Fit by least squares if there is no `start`, and else as a GLM from there.

    statsmodels inverts the columns as they are, and is silently wrong if they are ill-conditioned or of very unlike
    sizes. It then gets the basis `whitener.T @ columns`. It cannot shorten a step either, so at an optimum where its
    own step would go astray, `iterate=False` has it only evaluate the fit.
    """
    squares = sums_of_squares(columns, problem.prior)
    is_sound = inflation_of(whitener, squares) < 1e6 and squares.sum() * (whitener**2).sum() < 1e14
    transform = None if is_sound else whitener
    exog, has_constant = (columns if is_sound else whitener.T @ columns).T, problem.blueprint.terms.intercept
    if start is None:
        with importing():
            from statsmodels.regression.linear_model import OLS, WLS

        y = problem.y - problem.shift
        if problem.weights is None:
            return StatsmodelsFit(OLS(y, exog, hasconst=has_constant).fit(), transform)
        return StatsmodelsFit(WLS(y, exog, problem.weights, hasconst=has_constant).fit(), transform)

    with importing():
        from statsmodels.genmod.generalized_linear_model import GLM

    y, weights = _response(problem, family)
    steps = {"maxiter": 1, "tol": np.inf} if iterate else {"method": "newton", "maxiter": 0, "cov_type": "eim"}
    with capture_warnings(), np.errstate(all="ignore"):  # it objects to links that R uses by default
        model = GLM(y, exog, _family(family), problem.offset, var_weights=weights, hasconst=has_constant)
        start = start if is_sound else np.linalg.solve(whitener, start)
        return StatsmodelsFit(model.fit(start, use_t=not family.fixed_dispersion, **_scale(family), **steps), transform)


def _family(family: Family) -> Any:
    with importing():
        from statsmodels.genmod import families

    if family.custom is not None:
        return family.custom
    return getattr(families, family.distribution.statsmodels)(
        getattr(families.links, family.link.statsmodels)(), check_link=False
    )


def _scale(family: Family) -> dict[str, str]:
    return {"scale": "X2"} if family.name.startswith("quasi") else {}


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
