"""GLM families, as R defines them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief, listing, one_of
from tidycv.core.deviance import unit_deviance
from tidycv.core.running.notices import importing
from tidycv.models.regression.links import LINKS, Link, logistic


@dataclass(frozen=True)
class Distribution:
    """A variance function, its unit deviance, the range of its mean, and its links, the canonical one first."""

    variance: Callable[[Array], Array]
    deviance: Callable[[Array, Array], Array]
    bounds: tuple[float, float]
    links: tuple[str, ...] = ()
    statsmodels: str = ""


def _binomial_deviance(y: Array, mu: Array) -> Array:
    return unit_deviance(y, mu, 1) + unit_deviance(1 - y, 1 - mu, 1)


def _tweedie(power: int, links: str, statsmodels: str) -> Distribution:
    bounds = (0 if power else -np.inf, np.inf)
    return Distribution(
        lambda mu: mu**power, partial(unit_deviance, power=power), bounds, (*links.split(),), statsmodels
    )


DISTRIBUTIONS = {
    "gaussian": _tweedie(0, "identity log inverse sqrt", "Gaussian"),
    "Gamma": _tweedie(2, "inverse log identity sqrt", "Gamma"),
    "poisson": _tweedie(1, "log identity sqrt", "Poisson"),
    "binomial": Distribution(
        lambda mu: mu * (1 - mu),
        _binomial_deviance,
        (0, 1),
        ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
        "Binomial",
    ),
    "inverse.gaussian": _tweedie(3, "1/mu^2 inverse log identity", "InverseGaussian"),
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
        if self.link_name in LINKS:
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
    def _alpha(self) -> float | None:
        """Of a negative binomial with the log link, the alpha in its variance `mu + alpha mu^2`."""
        return self.custom.alpha if (self.name, self.link_name) == ("NegativeBinomial", "log") else None

    @property
    def has_one_optimum(self) -> bool:
        """Whether the likelihood is concave, so that every start leads to the same fit."""
        if self.custom is not None:
            return self._alpha is not None
        return self.canonical or (self.base, self.link_name) in _CONCAVE

    @property
    def has_units(self) -> bool:
        """Whether the linear predictor scales with the response. Under a log or logit, its errors are relative."""
        return self.link_name in ("identity", "inverse", "1/mu^2", "sqrt", "Power")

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

    def unless_changed(self, args: dict[str, Any]) -> dict[str, Any]:
        """A fitter's arguments, with this family unless they name another. A new family brings its own link."""
        own = {"family": self.custom} if self.custom else {"family": self.name, "link": self.link_name}
        return args if "family" in args else own | args

    def start(self, y: Array, weights: Array | float) -> Array:
        """R's first guess at the means."""
        if self.base == "binomial":
            return (weights * y + 0.5) / (weights + 1)
        return y if self.positive or self.base == "gaussian" else y + 0.1

    @property
    def is_linear(self) -> bool:
        """Whether the fit is plain least squares."""
        return self.custom is None and (self.name, self.link_name) == ("gaussian", "identity")

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.link.inverse(eta)

    def _mean_in_range(self, eta: Array) -> Array:
        """The means, with NaN where a fit may not go."""
        mu, (low, high) = self.link.inverse(eta), self.distribution.bounds
        if self.is_linear or (self.link_name == "log" and high == np.inf):
            return mu
        return np.where((low < mu) & (mu < high) & ((eta > 0) | (self.link_name != "sqrt")), mu, np.nan)

    def deviance_at(self, y: Array, eta: Array) -> Array:
        return self.distribution.deviance(y, self._mean_in_range(eta))

    def score(self, y: Array, eta: Array) -> Array:
        """The derivative of each row's log-likelihood by its linear predictor: `(y - mu) * slope / variance`."""
        if self.canonical and self.base == "binomial":
            return y - logistic(eta)
        if self.link.hazards and self.base == "binomial":
            towards_one, towards_zero = self.link.hazards(eta)
            return y * towards_one - (1 - y) * towards_zero
        if (self.name, self.link_name) == ("Gamma", "log"):
            return self.curvature(y, eta) - 1
        mu = self._mean_in_range(eta)
        if (alpha := self._alpha) is not None:
            return (y - mu) / (1 + alpha * mu)
        if self.canonical:
            factor = {"Gamma": -1, "inverse.gaussian": -0.5}.get(self.name)
            return y - mu if factor is None else (y - mu) * factor
        return (y - mu) * self.link.slope(eta) / self.distribution.variance(mu)

    def information(self, eta: Array) -> Array:
        """Each row's expected information, `slope^2 / variance`, which is its weight in R's IRLS."""
        if self.is_linear:
            return np.ones_like(eta)
        if self.canonical and self.base in ("binomial", "poisson"):
            return self.distribution.variance(logistic(eta) if self.base == "binomial" else self.link.inverse(eta))
        if self.link.hazards and self.base == "binomial":
            return np.multiply(*self.link.hazards(eta))
        return (self.link.slope(eta) / np.sqrt(self.distribution.variance(self.link.inverse(eta)))) ** 2

    def curvature(self, y: Array, eta: Array) -> Array:
        """Each row's observed information, which is minus the derivative of its score."""
        if self.canonical:
            return self.information(eta)
        if (self.name, self.link_name) == ("Gamma", "log"):
            return y * np.exp(-eta)
        if (alpha := self._alpha) is not None:
            spread = 1 + alpha * (mu := self.link.inverse(eta))
            return mu / spread * (1 + alpha * y) / spread
        # This only steers the steps, so a central difference is exact enough.
        reach = 1e-5 * self.room(eta)
        return (self.score(y, eta - reach) - self.score(y, eta + reach)) / (2 * reach)

    def room(self, eta: Array) -> Array | float:
        """How far a linear predictor can move before the row's curvature changes by a factor of about three."""
        if (self.base, self.link_name) == ("binomial", "identity"):
            return np.minimum(eta, 1 - eta) / 5
        if (self.base, self.link_name) == ("binomial", "log"):
            return np.minimum(1, np.abs(eta) / 5)
        if self.link_name == "cauchit":
            return np.maximum(1, np.abs(eta) / 5)
        return np.abs(eta) / 5 if self.has_units else 1.0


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
    return Family(name, link_name, None if is_known else copy.deepcopy(family))


def negative_binomial(theta: float) -> Family:
    """The family whose variance is `mu + mu^2 / theta`, with the log link."""
    with importing():
        from statsmodels.genmod.families import NegativeBinomial

    return Family("NegativeBinomial", "log", NegativeBinomial(alpha=1 / theta))
