"""The statsmodels fit of a regression: `OLS`, `WLS` or `GLM` on the model's own rows.

statsmodels inverts the columns as they are, and is silently wrong if they are ill-conditioned or of very unlike sizes.
It then gets a basis of the same span. It also clips means near the edge of their range. So each of its answers is
compared with the optimum that `solve` found.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack, rq

from tidycv.core.arrays import Array, largest
from tidycv.core.running.notices import capture_warnings, importing
from tidycv.linalg.qr import inflation_of, sums_of_squares
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.problem import Problem


@dataclass(frozen=True, eq=False)
class StatsmodelsFit:
    """statsmodels' `results` on the columns or `on_basis` of them, or None if it failed.

    `beta`, in terms of the columns, and `eta` are None unless the fit is at the optimum. `root` is a root of the
    unscaled covariance of `beta`, and is None unless that is exact too.
    """

    results: Any
    on_basis: bool
    beta: Array | None = None
    eta: Array | None = None
    root: Array | None = None

    @property
    def is_right_as_it_stands(self) -> bool:
        return self.root is not None and not self.on_basis


@dataclass(frozen=True, eq=False)
class Backend:
    """A regression on some `columns` (p, n), with its optimum `beta` and `eta`. `is_lm` asks for `OLS` or `WLS`."""

    problem: Problem
    family: Family
    columns: Array
    beta: Array
    eta: Array
    is_lm: bool

    def fit(self, whitener: Array) -> StatsmodelsFit:
        """The fit on the columns if they are plainly sound, and else on the basis `whitener.T @ columns`."""
        squares = sums_of_squares(self.columns, self.problem.prior)
        is_independent = inflation_of(whitener, squares) < MostInflation.STATSMODELS_COLUMNS
        has_like_sizes = squares.sum() * (whitener**2).sum() < 1e14  # this bounds the squared condition number
        return self._fit(None if is_independent and has_like_sizes else whitener)

    @np.errstate(all="ignore")
    def results(self, made: StatsmodelsFit | None, root: Array, dispersion: float) -> tuple[Any, bool]:
        """The best results that statsmodels can give, and whether their parameters are the coefficients.

        `made` is what `fit` gave, if it was called. `root @ root.T` is the unscaled covariance of `beta`.
        """
        by_svd = made if made and not made.on_basis else self._fit(None)
        if self._reproduces(by_svd, root, dispersion):
            return by_svd.results, True
        by_qr = self._fit(None, "qr")  # it copes better with unlike units, and worse with collinear columns
        if self._reproduces(by_qr, root, dispersion):
            return by_qr.results, True
        on_basis = made if made and made.on_basis else self._fit(root)
        if self.is_lm or on_basis.root is not None:
            return on_basis.results, False
        # Extreme means spoil its weights. With no step it stays at the optimum, and leaves the covariance to us.
        held = self._fit_glm(self.columns, self.beta, method="bfgs", maxiter=0, skip_hessian=True)
        held._results.normalized_cov_params = root @ root.T
        return held, True

    def _reproduces(self, fit: StatsmodelsFit, root: Array, dispersion: float) -> bool:
        """Whether a fit has our rank, and our coefficients and variances to six digits."""
        if fit.beta is None:
            return False
        results = fit.results
        variances = (root**2).sum(axis=1)
        # A coefficient of 0 is judged by its standard error, and in an exact fit by the rounding of the response.
        sigma = np.fmax(np.sqrt(dispersion), 1e-6 * np.linalg.norm(self.eta) * self.family.is_linear)
        return bool(
            (np.abs(fit.beta - self.beta) <= 1e-6 * (np.abs(self.beta) + sigma * np.sqrt(variances))).all()
            and np.allclose(results.normalized_cov_params.diagonal(), variances, rtol=1e-6, atol=0)
            and results.df_resid == len(self.eta) - len(self.beta)
            # Robust errors and leverages use the pseudo-inverse, whichever method made the fit.
            and (not self.is_lm or np.allclose((results.model.pinv_wexog**2).sum(axis=1), variances, rtol=2e-5, atol=0))
        )

    @np.errstate(all="ignore")
    def _fit(self, whitener: Array | None, method: str = "pinv") -> StatsmodelsFit:
        """The fit on the columns, or on a basis that is as well conditioned as `whitener.T @ columns`."""
        problem, family = self.problem, self.family
        on_basis = whitener is not None
        transform, basis = np.eye(len(self.beta)), self.columns
        if on_basis:
            transform = rq(whitener, mode="r", check_finite=False)  # a triangle keeps an intercept as the first column
            basis = transform.T @ self.columns
        try:
            if self.is_lm:
                results = self._fit_lm(basis, method)
            else:
                start = np.linalg.solve(transform, self.beta) if on_basis else self.beta
                solver = "lstsq" if method == "pinv" else method
                results = self._fit_glm(basis, start, maxiter=1, tol=np.inf, wls_method=solver)
        except ValueError:  # its weights overflow or its deviance is NaN, where means are extreme
            return StatsmodelsFit(None, on_basis)
        beta = transform @ results.params
        eta = problem.linear_predictors(beta, self.columns)
        room = largest(problem.augmented[-1]) if family.is_linear else family.room(self.eta)
        if not largest((eta - self.eta) / (room if np.any(room) else 1)) <= 1e-6:
            return StatsmodelsFit(results, on_basis)
        root = self._exact_root(results.normalized_cov_params, basis, eta)
        return StatsmodelsFit(results, on_basis, beta, eta, None if root is None else transform @ root)

    def _exact_root(self, covariance: Array, basis: Array, eta: Array) -> Array | None:
        """A root of statsmodels' covariance, unless it clipped a mean or the means' weights spoil the conditioning."""
        root, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            return None
        if self.family.is_linear:
            return root
        mu = self.family.mean(eta)
        low, high = self.family.distribution.bounds
        squares = sums_of_squares(basis, self.problem.weigh(self.family.information(eta)))
        is_precise = (covariance.diagonal() * squares < MostInflation.STATSMODELS_COVARIANCE).all()
        is_clipped = (np.minimum(mu - low, high - mu) < 1e-10).any()
        return root if is_precise and not is_clipped else None

    def _fit_lm(self, columns: Array, method: str) -> Any:
        with importing():
            from statsmodels.regression.linear_model import OLS, WLS

        y, weights = self.problem.augmented[-1], self.problem.weights
        kind = OLS if weights is None else partial(WLS, weights=weights)
        with capture_warnings():  # the rank has been settled by R's rule, and the answer is checked
            return kind(y, columns.T, hasconst=self.problem.blueprint.terms.intercept).fit(method)

    def _fit_glm(self, columns: Array, start: Array, **options: Any) -> Any:
        with importing():
            from statsmodels.genmod.generalized_linear_model import GLM

        problem, family = self.problem, self.family
        y, weights = _response(problem, family)
        has_constant = problem.blueprint.terms.intercept
        scale = "x2" if family.name.startswith("quasi") else None
        with capture_warnings():  # it warns of links that R uses by default
            model = GLM(y, columns.T, _family(family), problem.offset, var_weights=weights, hasconst=has_constant)
            return model.fit(start, scale=scale, use_t=not family.fixed_dispersion, **options)


def with_names(results: Any, response: str, names: list[str]) -> Any:
    """The results, with names on their parameters. pandas would double the time of a small fit, so it waits."""
    with importing():
        import pandas as pd
        from statsmodels.base.data import PandasData

    model = results.model
    frames = pd.Series(model.endog, name=response), pd.DataFrame(model.exog, columns=names, copy=False)
    model.data = PandasData(*frames, hasconst=bool(model.k_constant))
    return results


def _family(family: Family) -> Any:
    with importing():
        from statsmodels.genmod import families

    if family.custom is not None:
        return family.custom
    link = getattr(families.links, family.link.statsmodels)()
    return getattr(families, family.distribution.statsmodels)(link, check_link=False)


def _response(problem: Problem, family: Family) -> tuple[Array, Array | None]:
    """The response and its weights. statsmodels' binomial likelihood is only right when it is given the counts."""
    if family.name != "binomial" or problem.weights is None:
        return problem.y, problem.weights
    if problem.trials is None and np.isin(problem.y, (0, 1)).all():
        return problem.y, problem.weights
    trials = problem.weights if problem.trials is None else problem.trials
    return np.column_stack([problem.y, 1 - problem.y]) * trials[:, None], problem.weights / trials
