"""GLM families and links, as R defines them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief, listing, one_of

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Link:
    """A link, its inverse, the slope of that inverse, and its class in statsmodels."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    statsmodels: str = ""


def _inside(probability: Array) -> Array:
    return np.clip(probability, _EPSILON, 1 - _EPSILON)


def _exp(eta: Array) -> Array:
    return np.maximum(np.exp(eta), 1e-300)


def _logistic(eta: Array) -> Array:
    """Several times faster than SciPy's `expit`, and never quite 0 or 1."""
    odds = np.clip(eta, -36, 36)
    np.exp(np.negative(odds, out=odds), out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds)


LINKS = {
    "identity": Link(np.positive, np.positive, np.ones_like, "Identity"),
    "log": Link(np.log, _exp, _exp, "Log"),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2, "InversePower"),
    "1/mu^2": Link(lambda mu: mu**-2, lambda eta: eta**-0.5, lambda eta: -0.5 * eta**-1.5, "InverseSquared"),
    "sqrt": Link(np.sqrt, np.square, lambda eta: 2 * eta, "Sqrt"),
    "logit": Link(special.logit, _logistic, lambda eta: _logistic(eta) * _logistic(-eta), "Logit"),
    "probit": Link(
        special.ndtri,
        lambda eta: _inside(special.ndtr(eta)),
        lambda eta: np.maximum(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), _EPSILON),
        "Probit",
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _inside(-np.expm1(-np.exp(eta))),
        lambda eta: np.maximum(np.exp(eta - np.exp(eta)), _EPSILON),
        "CLogLog",
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _inside(np.arctan2(1, -eta) / np.pi),
        lambda eta: 1 / (np.pi * (1 + eta**2)),
        "Cauchy",
    ),
}


@dataclass(frozen=True)
class Distribution:
    """A variance function, its unit deviance, the range of its mean, and its links, the canonical one first."""

    variance: Callable[[Array], Array]
    deviance: Callable[[Array, Array], Array]
    bounds: tuple[float, float]
    links: tuple[str, ...] = ()
    statsmodels: str = ""


def _y_log_ratio(y: Array, mu: Array) -> Array:
    return y * np.log(np.maximum(y, 1e-300) / mu)


DISTRIBUTIONS = {
    "gaussian": Distribution(
        np.ones_like, lambda y, mu: (y - mu) ** 2, (-np.inf, np.inf), ("identity", "log", "inverse", "sqrt"), "Gaussian"
    ),
    "Gamma": Distribution(
        np.square,
        lambda y, mu: 2 * ((y - mu) / mu - np.log(y / mu)),
        (0, np.inf),
        ("inverse", "log", "identity", "sqrt"),
        "Gamma",
    ),
    "poisson": Distribution(
        np.positive,
        lambda y, mu: 2 * (_y_log_ratio(y, mu) - y + mu),
        (0, np.inf),
        ("log", "identity", "sqrt"),
        "Poisson",
    ),
    "binomial": Distribution(
        lambda mu: mu * (1 - mu),
        lambda y, mu: 2 * (_y_log_ratio(y, mu) + _y_log_ratio(1 - y, 1 - mu)),
        (0, 1),
        ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
        "Binomial",
    ),
    "inverse.gaussian": Distribution(
        lambda mu: mu**3,
        lambda y, mu: (y - mu) ** 2 / (y * mu**2),
        (0, np.inf),
        ("1/mu^2", "inverse", "log", "identity"),
        "InverseGaussian",
    ),
}
_NAMES = {name.lower(): name for name in (*DISTRIBUTIONS, "quasipoisson", "quasibinomial")}
_CONCAVE = {("Gamma", "log"), ("binomial", "probit"), ("binomial", "cloglog")}


@dataclass(frozen=True)
class Family:
    """A family and a link, by R's names. `custom` is a statsmodels family that R has no name for."""

    name: str
    link_name: str
    custom: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, (self.name, self.link_name, self.custom)

    @cached_property
    def base(self) -> str:
        return self.name.removeprefix("quasi")

    @cached_property
    def link(self) -> Link:
        if self.custom is None:
            return LINKS[self.link_name]
        return Link(self.custom.link, self.custom.link.inverse, self.custom.link.inverse_deriv)

    @cached_property
    def distribution(self) -> Distribution:
        if self.base in DISTRIBUTIONS:
            return DISTRIBUTIONS[self.base]
        return Distribution(self.custom.variance, lambda y, mu: self.custom.resid_dev(y, mu) ** 2, (0, np.inf))

    @cached_property
    def canonical(self) -> bool:
        return self.custom is None and self.link_name == self.distribution.links[0]

    @property
    def has_one_optimum(self) -> bool:
        """Whether the likelihood is concave, so that every start leads to the same fit."""
        return self.canonical or (self.custom is None and (self.base, self.link_name) in _CONCAVE)

    @property
    def has_units(self) -> bool:
        """Whether the linear predictor scales with the response. Under a log or logit, its errors are relative."""
        return self.link_name in ("identity", "inverse", "1/mu^2", "sqrt")

    @property
    def fixed_dispersion(self) -> bool:
        return self.name in ("poisson", "binomial", "NegativeBinomial")

    @property
    def positive(self) -> bool:
        """Whether a response of 0 is out of range."""
        return self.name in ("Gamma", "inverse.gaussian") or getattr(self.custom, "var_power", 0) >= 2

    @property
    def can_separate(self) -> bool:
        """Whether a response may lie on the edge of the range of means, which a fit can then run towards."""
        return self.distribution.bounds[0] == 0 and not self.positive

    def start(self, y: Array, weights: Array | float) -> Array:
        """R's first guess at the means."""
        if self.base == "binomial":
            return (weights * y + 0.5) / (weights + 1)
        return y if self.positive or self.base == "gaussian" else y + 0.1

    def allows(self, eta: Array, mu: Array) -> bool:
        low, high = self.distribution.bounds
        return bool(low < mu.min() and mu.max() < high and (self.link_name != "sqrt" or eta.min() > 0))

    def score(self, y: Array, eta: Array, mu: Array) -> Array:
        """The derivative of each row's log-likelihood by its linear predictor."""
        if self.canonical:
            sign = {"Gamma": -1, "inverse.gaussian": -0.5}.get(self.name)
            return y - mu if sign is None else (y - mu) * sign
        if (self.name, self.link_name) == ("Gamma", "log"):
            return y / mu - 1
        return (y - mu) * self.link.slope(eta) / self.distribution.variance(mu)

    def information(self, eta: Array, mu: Array) -> Array:
        """Each row's expected information, which is its weight in R's IRLS."""
        if self.canonical and self.base in ("binomial", "poisson"):
            return self.distribution.variance(mu)
        return (self.link.slope(eta) / np.sqrt(self.distribution.variance(mu))) ** 2

    def curvature(self, y: Array, eta: Array, mu: Array) -> Array:
        """The weights for a Newton step: the observed information, where it is simple and positive."""
        return y / mu if (self.name, self.link_name) == ("Gamma", "log") else self.information(eta, mu)


GAUSSIAN = Family("gaussian", "identity")


def resolve_family(family: Any, link: str | None) -> Family:
    """The family that `glm`'s arguments name."""
    if isinstance(family, str):
        name = _NAMES.get(family.lower().replace("_", "."))
        if name is None:
            raise SpecError(f"family={family!r} is not known; choose from {listing(_NAMES.values())}, with link= apart")
        links = DISTRIBUTIONS[name.removeprefix("quasi")].links
        return Family(name, links[0] if link is None else one_of("link", str(link).lower(), links))
    family = family() if isinstance(family, type) else family
    if not all(hasattr(family, part) for part in ("link", "variance", "resid_dev")):
        raise KindError(f"family must be a name such as 'poisson', or a statsmodels family, not {brief(family)}")
    if link is not None:
        raise SpecError(f"link={link!r} cannot be added to a statsmodels family; set the link in the family")
    own, own_link = type(family).__name__, type(family.link).__name__
    name = next((name for name, known in DISTRIBUTIONS.items() if known.statsmodels == own), own)
    link_name = next((name for name, known in LINKS.items() if known.statsmodels == own_link), own_link)
    is_known = name in DISTRIBUTIONS and link_name in DISTRIBUTIONS[name].links
    return Family(name, link_name, None if is_known else family)
