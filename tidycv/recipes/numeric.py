"""Steps that change the scale of numbers, one column at a time."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, is_constant
from tidycv.core.checks import SpecError, brief, whole_number
from tidycv.core.frames import floats, to_floats
from tidycv.core.running.notices import importing, warn
from tidycv.core.stored import stored
from tidycv.recipes.columns import observed
from tidycv.recipes.step import ColumnStep, Fact, Rule, require_between

_NEAR = 0.001  # R takes a power this close to 0 as the logarithm, and one this close to a limit as no estimate
_LEAST_SPREAD = 1e-5  # as a share of the mean; at 1e-7, `lm` and models in single precision see a constant


@stored("logarithm")
@dataclass(frozen=True)
class Logarithm(Rule):
    base: float
    offset: float
    signed: bool

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        x = pl.lit(values).cast(pl.Float64)
        if self.signed:
            return x.sign() * x.abs().clip(1).log(self.base)
        if (to_floats(values) + self.offset < 0).any():
            warn(f"step_log: column {name!r} has negative values, which then count as missing; see offset= and signed=")
        return (x + self.offset).log(self.base).fill_nan(None)

    def facts(self) -> list[Fact]:
        return [Fact("base", self.base)]


@stored("step_log", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class Log(ColumnStep):
    name = "log"
    takes_outcome = True
    base: float = math.e
    offset: float = 0
    signed: bool = False

    def check(self) -> None:
        require_between("base", self.base, 0)
        require_between("offset", self.offset)
        if self.base in (0, 1):
            raise SpecError(f"base={self.base} has no logarithm; use a base such as 2 or 10")
        if self.signed and self.offset:
            raise SpecError("signed=True takes no offset; give one or the other")

    def rule(self, name: str, values: pl.Series) -> Logarithm:
        return Logarithm(float(self.base), float(self.offset), bool(self.signed))


@stored("standardize")
@dataclass(frozen=True)
class Standardize(Rule):
    mean: float
    sd: float

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        return (pl.lit(values).cast(pl.Float64) - self.mean) / self.sd

    def facts(self) -> list[Fact]:
        return [Fact("mean", self.mean), Fact("sd", self.sd)]


@stored("flatten")
@dataclass(frozen=True)
class Flatten(Rule):
    """Centres a column that is constant up to rounding, and leaves none of the rounding for a model to fit."""

    mean: float

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        x = to_floats(values)
        return pl.lit(floats("", np.where(is_constant(x, self.mean), 0, x - self.mean)))

    def facts(self) -> list[Fact]:
        return Standardize(self.mean, 1.0).facts()


@stored("step_normalize", typed=False)
class Normalize(ColumnStep):
    name = "normalize"
    takes_outcome = True

    def rule(self, name: str, values: pl.Series) -> Rule | None:
        x = observed(name, values)
        if is_constant(x.min(), x.max()):  # as in R, a constant column is centred but not scaled
            return Flatten(float(x[0]))
        return Standardize(float(x.mean()), float(x.std(ddof=1)))


def _box_cox(logs: Array, power: float) -> Array:
    """(u^power - 1) / power, given log(u). At a power of 0 it is log(u)."""
    with np.errstate(over="ignore"):
        return logs if abs(power) < _NEAR else np.expm1(power * logs) / power


def _yeo_johnson(x: Array, power: float) -> Array:
    """Yeo and Johnson's t(x): Box and Cox's of 1 + x, or for x < 0 minus theirs of 1 - x at 2 - `power`."""
    logs = np.log1p(np.abs(x))
    return np.where(x < 0, -_box_cox(logs, 2 - power), _box_cox(logs, power))


@stored("power")
@dataclass(frozen=True)
class Power(Rule):
    power: float

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        return pl.lit(floats("", _yeo_johnson(to_floats(values), self.power)))

    def facts(self) -> list[Fact]:
        return [Fact("lambda", self.power)]


@stored("centred_power")
@dataclass(frozen=True)
class CentredPower(Rule):
    """(t(x) - t(centre)) / t'(centre), for Yeo and Johnson's t. It keeps the digits that t(x) loses where t is flat."""

    power: float
    centre: float

    def apply(self, name: str, values: pl.Series) -> pl.Expr:
        # t(-x) at one power is -t(x) at 2 minus that power, so a negative centre is the mirror image of a positive one.
        sign, power = (1, self.power) if self.centre > 0 else (-1, 2 - self.power)
        x, origin = sign * to_floats(values), math.log1p(abs(self.centre))
        above = _box_cox(np.log1p(x.clip(min=0)) - origin, power)
        below = _box_cox(np.log1p(-x.clip(max=0)), 2 - power) * np.exp(-power * origin)
        return pl.lit(floats("", sign * math.exp(origin) * (above - below)))

    def facts(self) -> list[Fact]:
        return [Fact("lambda", self.power), Fact("centre", self.centre)]


@stored("step_yeo_johnson", typed=False)
@dataclass(frozen=True, repr=False, eq=False)
class YeoJohnson(ColumnStep):
    name = "yeo_johnson"
    takes_outcome = True
    limits: tuple[float, float] = (-5, 5)
    num_unique: int = 5

    def check(self) -> None:
        whole_number("num_unique", self.num_unique, 0)
        if not isinstance(self.limits, tuple | list) or len(self.limits) != 2:
            raise SpecError(f"limits must be two numbers, such as (-5, 5), not {brief(self.limits)}")
        for limit in self.limits:
            require_between("limits", limit)

    def rule(self, name: str, values: pl.Series) -> Rule | None:
        x = observed(name, values)
        if len(np.unique(x)) < self.num_unique or is_constant(x.min(), x.max()):
            return None
        power = _likeliest_power(x, *sorted(self.limits))
        if min(abs(power - limit) for limit in self.limits) <= _NEAR:
            return None
        changed = _yeo_johnson(x, power)
        if changed.std() < _LEAST_SPREAD * abs(changed.mean()):
            return CentredPower(power, float(np.median(x)))
        return Power(power)


def _likeliest_power(x: Array, low: float, high: float) -> float:
    """Maximize the normal log-likelihood, -n/2 log var(t(x)) + (power - 1) sum(sign(x) log(1 + |x|)).

    If x has one sign, its logs are measured from their mean m, so that no power flattens them. With p the power on
    that side, this divides t(x) by exp(p m), and shifts it.
    """
    with importing():
        from scipy.optimize import fminbound

    above, below = np.log1p(x[x >= 0]), np.log1p(-x[x < 0])
    slope = above.sum() - below.sum()
    origin = 0 if len(above) and len(below) else abs(slope) / len(x)
    above, below = above - origin, below - origin

    def loss(power: float) -> float:
        variance = np.concatenate((_box_cox(above, power), -_box_cox(below, 2 - power))).var()
        if not 0 < variance < np.inf:
            return np.inf
        own_power = power if len(above) else 2 - power
        log_divisor = 0 if abs(own_power) < _NEAR else own_power * origin
        return len(x) * (np.log(variance) / 2 + log_divisor) - (power - 1) * slope

    with np.errstate(all="ignore"):
        return float(fminbound(loss, low, high, xtol=1e-4))  # R's search and tolerance, for its digits
