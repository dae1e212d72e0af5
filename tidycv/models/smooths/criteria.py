"""What the smoothness minimizes, with mgcv's values, and its first two derivatives by the log smoothing parameters.

With D the deviance, n the rows, tau the effective degrees of freedom, M = X'WX + S, and q unpenalized coefficients:

    GCV  = n D / (n - tau)^2
    UBRE = (D + 2 tau) / n - 1, which takes the place of GCV where the dispersion phi is known to be 1
    REML = (D + beta' S beta) / (2 phi) - saturated log-likelihood + (log|M| - log|S|+ - q log(2 pi phi)) / 2

tau uses Fisher's weights W, and REML uses Newton's. REML's phi is the one that minimizes it.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.models.regression.measures import Measures
from tidycv.models.smooths.penalized import PenalizedFit, PenalizedProblem


class Criterion(ABC):
    """A criterion for the fits of one `problem`."""

    name: str

    def __init__(self, problem: PenalizedProblem) -> None:
        self.problem, self.n = problem, len(problem.y)
        # The deviance of an exact fit is rounding, which must not steer the search.
        variance = problem.family.distribution.variance(problem.family.start(problem.y, problem.prior))
        self.least_deviance = 1e-24 * np.sum(problem.prior * problem.y**2 / variance) + 1e-200

    @abstractmethod
    def value(self, fit: PenalizedFit) -> float: ...

    @abstractmethod
    def derivatives(self, fit: PenalizedFit) -> tuple[Array, Array]:
        """The gradient (m,) and the Hessian (m, m)."""

    @abstractmethod
    def unit(self, value: float) -> float:
        """The change in a `value` that is worth about one unit of log-likelihood."""


class Ubre(Criterion):
    name = "UBRE"

    def value(self, fit: PenalizedFit) -> float:
        return (fit.deviance + 2 * fit.edf.sum()) / self.n - 1

    def derivatives(self, fit: PenalizedFit) -> tuple[Array, Array]:
        (deviance_1, deviance_2), (tau_1, tau_2) = _of_deviance(fit), _of_edf(fit)
        return (deviance_1 + 2 * tau_1) / self.n, (deviance_2 + 2 * tau_2) / self.n

    def unit(self, value: float) -> float:
        return 2 / self.n


class Gcv(Criterion):
    name = "GCV"

    def value(self, fit: PenalizedFit) -> float:
        return self.n * (fit.deviance + self.least_deviance) / (self.n - fit.edf.sum()) ** 2

    def derivatives(self, fit: PenalizedFit) -> tuple[Array, Array]:
        deviance, left = fit.deviance + self.least_deviance, self.n - fit.edf.sum()
        deviance_1, deviance_2 = (part / deviance for part in _of_deviance(fit))
        tau_1, tau_2 = (part / left for part in _of_edf(fit))
        mixed = np.outer(deviance_1, tau_1)
        hessian = deviance_2 + 2 * tau_2 + 2 * (mixed + mixed.T) + 6 * np.outer(tau_1, tau_1)
        return self.value(fit) * (deviance_1 + 2 * tau_1), self.value(fit) * hessian

    def unit(self, value: float) -> float:
        return 2 * value / self.n


class Reml(Criterion):
    name = "REML"

    def __init__(self, problem: PenalizedProblem) -> None:
        super().__init__(problem)
        self.is_penalized = problem.penalties.any(axis=0)
        self.free = int((~self.is_penalized).sum())
        self._weights, self._counts = np.unique(problem.prior, return_counts=True)

    def _misfit(self, fit: PenalizedFit) -> float:
        return fit.deviance + fit.ridge @ fit.beta**2 + self.least_deviance

    def dispersion(self, fit: PenalizedFit) -> float:
        family, misfit = self.problem.family, self._misfit(fit)
        if family.fixed_dispersion:
            return 1.0
        phi: Any = misfit / np.float64(self.n - self.free)
        for _ in range(50 * (family.name == "Gamma")):
            shapes = self._weights / phi
            share = np.where(shapes < 1e6, 2 * shapes * (np.log(shapes) - special.digamma(shapes)), 1)
            phi, before = np.sqrt(phi * misfit / (self._counts @ share - self.free)), phi
            if abs(phi - before) < 1e-10 * phi:
                break
        return phi

    def _saturated(self, phi: float) -> float:
        """The part of the saturated log-likelihood that depends on phi."""
        if self.problem.family.fixed_dispersion:
            return 0
        shapes = self._weights / phi
        normal = np.log(shapes / (2 * np.pi)) / 2
        if self.problem.family.name != "Gamma":
            return self._counts @ normal
        return self._counts @ np.where(shapes < 1e6, shapes * (np.log(shapes) - 1) - special.gammaln(shapes), normal)

    def constant(self, trials: Array | None) -> float:
        """What `value` leaves out, since it does not depend on the fit."""
        family, y = self.problem.family, self.problem.y
        if family.name in ("Gamma", "inverse.gaussian"):
            return np.log(y).sum() * (1 if family.name == "Gamma" else 1.5)
        if not family.fixed_dispersion:
            return -self.n * np.log(2 * np.pi) / 2 * family.name.startswith("quasi")
        exact = Measures(family, 0, False, y, y, self.problem.prior, trials=trials)
        exact.mu = np.maximum(y, 1e-300)
        return -exact.log_likelihood()

    def value(self, fit: PenalizedFit) -> float:
        phi = self.dispersion(fit)
        log_ratio = -2 * np.log(fit.observed.root.diagonal()).sum() - np.log(fit.ridge[self.is_penalized]).sum()
        return (self._misfit(fit) / phi + log_ratio - self.free * np.log(2 * np.pi * phi)) / 2 - self._saturated(phi)

    def derivatives(self, fit: PenalizedFit) -> tuple[Array, Array]:
        misfit_1 = fit.parts @ fit.beta**2
        misfit_2 = np.diag(misfit_1) + 2 * (fit.parts * fit.beta) @ fit.slopes.T
        if not self.problem.family.fixed_dispersion:  # phi moves with the misfit
            misfit_2 -= np.outer(misfit_1, misfit_1) / self._misfit(fit)
        moves = fit.observed.inverse_times_slopes()
        shares = fit.parts[:, self.is_penalized] / fit.ridge[self.is_penalized]
        ratio_1 = np.trace(moves, axis1=1, axis2=2) - shares.sum(axis=1)
        ratio_2 = fit.observed.bends_against(fit.observed.inverse) - _traces(moves, moves)
        ratio_2 -= np.diag(shares.sum(axis=1)) - shares @ shares.T
        phi = self.dispersion(fit)
        return (misfit_1 / phi + ratio_1) / 2, (misfit_2 / phi + ratio_2) / 2

    def unit(self, value: float) -> float:
        return 1


def criterion_for(method: str, problem: PenalizedProblem) -> Criterion:
    if method == "REML":
        return Reml(problem)
    return Ubre(problem) if problem.family.fixed_dispersion else Gcv(problem)


def _traces(left: Array, right: Array) -> Array:
    """The trace of each product of one of `left` and one of `right`, which are (m, p, p)."""
    return left.reshape(len(left), -1) @ right.transpose(0, 2, 1).reshape(len(right), -1).T


def _of_deviance(fit: PenalizedFit) -> tuple[Array, Array]:
    """Its derivatives. At the fit, its gradient by beta is -2 S beta, and its Hessian is 2 (M - S)."""
    pull = fit.ridge * fit.beta
    through_beta = -(fit.parts * fit.beta + fit.ridge * fit.slopes) @ fit.slopes.T
    return -2 * fit.slopes @ pull, 2 * (through_beta - fit.bends_along(pull))


def _of_edf(fit: PenalizedFit) -> tuple[Array, Array]:
    """The derivatives of tau = p - trace(inverse(M) S)."""
    inverse, moves = fit.expected.inverse, fit.expected.inverse_times_slopes()
    shrinkage = inverse * fit.ridge
    own = fit.parts @ inverse.diagonal()
    mixed = np.einsum("jab,ba->ja", moves, inverse) @ fit.parts.T
    first = np.einsum("jab,ba->j", moves, shrinkage) - own
    second = fit.expected.bends_against(shrinkage @ inverse) + mixed + mixed.T - np.diag(own)
    return first, second - 2 * _traces(moves, moves @ shrinkage)
