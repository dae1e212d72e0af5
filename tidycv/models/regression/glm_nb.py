"""Negative binomial regression."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, importing, warn
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.protocol import offers
from tidycv.models.regression.families import negative_binomial, resolve_family
from tidycv.models.regression.glm import GeneralizedLinearModel
from tidycv.models.regression.inference.nested import DevianceTests

_LEAST_THETA = 1e-6


class _ThetaTests(DevianceTests):
    """Deviances at different values of theta cannot be compared, so several fits are compared by their likelihoods."""

    def distribution(self) -> tuple[object, ...]:
        return ("glm_nb",)

    def _falls(self, every: Sequence[Self]) -> Array:
        return 2 * np.diff([tests.fit.glance()["log_lik"] for tests in every], prepend=np.nan)

    def between(self, others: Sequence[Self]) -> pl.DataFrame:
        table = super().between(others)
        measures = [tests.fit.glance() for tests in (self, *others)]
        return table.with_columns(pl.Series(name, [each[name] for each in measures]) for name in ("theta", "log_lik"))


@stored_fit("glm_nb")
class NegativeBinomialModel(GeneralizedLinearModel):
    """The result of `glm_nb`: the GLM at the estimate `.theta`. `.converged` is as for `glm`."""

    for_users = "theta"

    @property
    def theta(self) -> float:
        """The variance is `mu + mu^2 / theta`."""
        return 1 / self.family.custom.alpha

    def refit(self, formula: str, data: DataLike, **args: Any) -> "NegativeBinomialModel":
        return glm_nb(formula, data, **args)

    def term_tests(self) -> DevianceTests:
        return _ThetaTests(self)

    def _glance(self) -> dict[str, Any]:
        """The criteria count theta as a parameter."""
        found = super()._glance()
        return found | {"aic": found["aic"] + 2, "bic": found["bic"] + np.log(self.n_complete), "theta": self.theta}

    @property
    def title(self) -> str:
        return f"glm_nb({self.formula})"


def _most_theta(y: Array) -> float:
    """The theta that stands for infinity. It adds at most about 0.1% to the Poisson variance of any of these counts."""
    return max(1e6, 1e3 * float(y.max()))


def _digamma_excess(y: Array, theta: float) -> Array:
    """`digamma(theta + y) - digamma(theta) - log(1 + y / theta)`, by its series where those terms would cancel."""
    if theta < 1e4:
        return special.digamma(theta + y) - special.digamma(theta) - np.log1p(y / theta)
    step = y / (theta * (theta + y))
    return step / 2 + step * (1 / theta + 1 / (theta + y)) / 12


def _best_theta(y: Array, mu: Array, weights: Array) -> float:
    """The theta at which the score of the likelihood is zero, for given means.

    A row's score is `_digamma_excess + log(r) - (r - 1)`, with `r = (y + theta) / (mu + theta)`.
    """
    with importing():
        from scipy.optimize import brentq

    counts, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights)

    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)
        ratio = (y + theta) / (mu + theta)
        return totals @ _digamma_excess(counts, theta) + weights @ (np.log(ratio) - (ratio - 1))

    low, high = np.log([_LEAST_THETA, _most_theta(y)])
    if score(high) >= 0:
        return _most_theta(y)
    if score(low) <= 0:
        return _LEAST_THETA
    return float(np.exp(brentq(score, low, high, xtol=1e-12)))


@stored_fitter
@offers(takes_rows=True)
@hints_at_r_arguments
def glm_nb(
    formula: str, data: DataLike, *, weights: str | None = None, context: Context | None = None
) -> NegativeBinomialModel:
    """Fit counts whose variance is `mu + mu^2 / theta`, with a log link, as MASS's `glm.nb`.

    It alternates between the coefficients and `.theta`. The result works wherever a `glm` does. As in R, its errors,
    intervals and `drop1` hold theta fixed, while `update` and the `anova` of several fits estimate it again.

    >>> model = tc.glm_nb("n ~ g", {"g": list("aaaabbbb"), "n": [0, 1, 2, 9, 1, 5, 8, 26]})
    >>> round(model.theta, 2), model.predict({"g": ["a"]}).round(6).to_list()
    (1.02, [3.0])
    """
    model_frame = learn(formula, Rows.of(data), context, weights)
    family, theta = resolve_family("poisson", None), np.inf
    for _ in range(100):
        with gather_notices():  # the last fit gives its warnings
            fit = GeneralizedLinearModel(model_frame, family, quick=True)
        before, theta = theta, _best_theta(fit.problem.y, fit.fitted, fit.problem.prior)
        family = negative_binomial(theta)
        # 1 / theta acts through 1 + mu / theta, so larger counts need more of its decimals.
        if abs(1 / theta - 1 / before) < 1e-10 / theta + 1e-4 / _most_theta(fit.problem.y):
            break
    else:
        warn(f"theta did not converge in glm_nb({formula}); use fewer terms")
    if theta == _most_theta(fit.problem.y):
        warn(f"theta is infinite in glm_nb({formula}), since the counts are not overdispersed; use family='poisson'")
    return NegativeBinomialModel(model_frame, family, weights=weights)
