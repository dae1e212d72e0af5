"""statsmodels: it solves each fit's least-squares problem, and presents the fit as its own results object."""

import warnings
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.qr import QRFactor
from tidycv.models.regression.families import Family


@cache
def _linear_model() -> ModuleType:
    with warnings.catch_warnings():  # the import rewrites the warning filters
        from statsmodels.regression import linear_model
    return linear_model


def least_squares(qr: QRFactor) -> tuple[Array, Array]:
    """The coefficients, and a root of their unscaled covariance.

    statsmodels gets the problem with its rows reduced by QR, which changes no estimate, and with columns of unit
    norm, without which its answer can be silently wrong.
    """
    if not len(qr.kept):
        return np.empty(0), np.empty((0, 0))
    norms = np.hypot.reduce(qr.r, axis=0)
    model = _linear_model().OLS(qr.effects, qr.r / norms, hasconst=False)
    return model.fit().params / norms, model.pinv_wexog / norms[:, None]


def results_object(fit: Any, family: Family | None) -> Any:
    """A fit as statsmodels results on all its rows and its unaliased columns, for robust errors and diagnostics."""
    import pandas as pd

    linear, problem, kept = _linear_model(), fit.problem, fit.qr.kept
    exog = pd.DataFrame(problem.columns[kept].T, columns=[fit.blueprint.names[at] for at in kept])
    response, intercept = fit.blueprint.terms.response.text, fit.blueprint.terms.intercept
    covariance = fit.root @ fit.root.T
    if family is None:
        endog = pd.Series(problem.y - problem.shift, name=response)
        weighted = {} if problem.weights is None else {"weights": problem.weights}
        model = (linear.WLS if weighted else linear.OLS)(endog, exog, hasconst=intercept, **weighted)
        model.pinv_wexog = fit.root @ (fit.root.T @ model.wexog.T)
        model.normalized_cov_params, model.rank = covariance, len(kept)
        model.df_model, model.df_resid = len(kept) - intercept, fit.df_residual
        kind = linear.RegressionResults if weighted else linear.OLSResults
        return linear.RegressionResultsWrapper(kind(model, fit.beta, normalized_cov_params=covariance))
    with warnings.catch_warnings():
        from statsmodels.genmod import families
        from statsmodels.genmod import generalized_linear_model as generalized

        warnings.simplefilter("ignore")  # it objects to links that R uses by default
        own = family.custom or getattr(families, family.distribution.statsmodels)(
            getattr(families.links, family.link.statsmodels)(), check_link=False
        )
        endog = pd.Series(problem.y, name=response)
        model = generalized.GLM(endog, exog, own, problem.offset, var_weights=problem.weights, hasconst=intercept)
    model.df_model, model.df_resid = len(kept) - 1, fit.df_residual
    model.scale, model.mu = fit.dispersion, fit.fitted
    model.scaletype = None if family.fixed_dispersion else "x2"
    results = generalized.GLMResults(model, fit.beta, covariance, fit.dispersion, use_t=not family.fixed_dispersion)
    results.method, results.converged = "IRLS", fit.converged
    results.fit_history = {"iteration": fit.iterations}
    return generalized.GLMResultsWrapper(results)
