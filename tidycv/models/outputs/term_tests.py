"""The tables of `anova`, `drop1` and `add1`, whichever way a model measures its nested fits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.frames import floats
from tidycv.core.running.notices import warn
from tidycv.formula.evaluate import Context
from tidycv.formula.syntax.marginality import named_terms
from tidycv.formula.syntax.random_terms import random_terms
from tidycv.formula.syntax.terms import Terms


class Nested(Protocol):
    """The measures of one of some nested fits. `rank` counts its parameters."""

    @property
    def rank(self) -> int: ...
    @property
    def deviance(self) -> Any: ...
    @property
    def df_residual(self) -> Any: ...
    @property
    def dispersion(self) -> Any: ...
    @property
    def has_fixed_dispersion(self) -> bool: ...


class TermTests(ABC):
    """Tests one fit, of `formula` on `nobs` rows, against others. `own` are its measures."""

    formula: str
    nobs: float
    terms: Terms
    context: Context | None
    own: Nested
    shows_squares = False

    @abstractmethod
    def keeping(self, terms: Sequence[int]) -> Nested:
        """A refit with only some of `terms`, by position, besides any intercept."""

    @abstractmethod
    def with_formulas(self, formulas: Sequence[str]) -> Sequence[Nested]:
        """A refit for each formula, all on those training rows that every one of them can use."""

    @abstractmethod
    def aics(self, fits: Sequence[Any]) -> Array:
        """The AIC of each of some fits, of which the first is the model itself."""

    @abstractmethod
    def require_alike(self, other: Self, names: str) -> None:
        """Refuse another fit of as many rows, unless it has the same response and the same kind of likelihood."""

    def is_inside(self, larger: Self) -> bool:
        """Whether this fit is nested in another."""
        few, many = self.terms, larger.terms
        has_terms = set(named_terms(few)) <= set(named_terms(many))
        return (
            has_terms
            and few.intercept <= many.intercept
            and set(few.offsets) == set(many.offsets)
            and _smooths(few) <= _smooths(many)
            and all(any(map(term.is_inside, random_terms(many))) for term in random_terms(few))
        )

    def release(self) -> None:  # noqa: B027
        """Let go of whatever the refits shared."""

    def sequential(self) -> pl.DataFrame:
        """The terms, added one at a time."""
        labels = self.terms.labels
        fits = [*(self.keeping(range(count)) for count in range(len(labels))), self.own]
        self.release()
        falls = -np.diff([fit.deviance for fit in fits], prepend=np.nan)
        first = "(Intercept)" if self.terms.intercept else "(none)"
        return self._in_turn(pl.Series("term", [first, *labels]), fits, np.maximum(falls, 0))

    def between(self, others: Sequence[Self]) -> pl.DataFrame:
        """This fit, and then each of the others against the one before."""
        every = [self, *others]
        for pair in zip(every, others, strict=False):
            smaller, larger = sorted(pair, key=lambda tests: tests.own.rank)
            smaller._check_against(larger)
        for tests in every:
            tests.release()
        labels = pl.Series("formula", [tests.formula for tests in every])
        return self._in_turn(labels, [tests.own for tests in every], self._falls(every))

    def _falls(self, every: Sequence[Self]) -> Array:
        return -np.diff([tests.own.deviance for tests in every], prepend=np.nan)

    def _check_against(self, larger: Self) -> None:
        names = f"{self.formula!r} and {larger.formula!r}"
        if abs(self.nobs - larger.nobs) > 0:  # a count that is unknown is NaN
            raise InputError(f"{names} use different rows, {self.nobs} and {larger.nobs}; drop incomplete rows first")
        self.require_alike(larger, names)
        if not self.is_inside(larger):
            warn(f"{names} are not nested, so the test between them is not valid; use compare_models on resamples")

    def _in_turn(self, labels: pl.Series, fits: Sequence[Nested], falls: Array) -> pl.DataFrame:
        df = np.diff([fit.rank for fit in fits], prepend=np.nan)
        columns = {
            "df_residual": [fit.df_residual for fit in fits],
            "deviance": [fit.deviance for fit in fits],
            "df": df,
        }
        if self.shows_squares:
            columns |= {"sum_sq": falls, "mean_sq": falls / np.where(df == 0, np.nan, df)}
        largest = max(fits, key=lambda fit: fit.rank)
        return _table(labels, columns | _test(falls, df, [largest]))

    def changes(self, labels: Sequence[str], fits: Sequence[Nested]) -> pl.DataFrame:
        """The table of `drop1` or `add1`: the first fit, and then each of the others with its test against that."""
        self.release()
        base = fits[0]
        deviance = np.array([fit.deviance for fit in fits])
        gained = np.array([fit.rank - base.rank for fit in fits])
        df = np.append(np.nan, np.abs(gained[1:]))
        falls = np.maximum((base.deviance - deviance) * np.sign(gained), 0)
        tests = _test(falls, df, [fit if fit.rank > base.rank else base for fit in fits])
        columns = {"df": df, "deviance": deviance, "aic": self.aics(fits)}
        return _table(pl.Series("term", ["<none>", *labels]), columns | tests)


def _smooths(terms: Terms) -> set[str]:
    return {special.text for special in terms.specials if special.kind == "smooth"}


def warn_of_gaps(left: int, nobs: float) -> None:
    warn(
        f"the new terms have gaps, so all the models are compared on {left:,} of the fit's {nobs:,} "
        "rows; fill the gaps, or drop those rows before fitting"
    )


def _table(labels: pl.Series, columns: dict[str, Any]) -> pl.DataFrame:
    table = pl.DataFrame([labels, *(floats(name, np.array(values, dtype=float)) for name, values in columns.items())])
    return table.cast({name: pl.Int64 for name in columns if name.startswith("df")})


@np.errstate(all="ignore")
def _test(falls: Array, df: Array, larger: Sequence[Nested]) -> dict[str, Array]:
    """Test each fall in deviance on `df` more coefficients, against the dispersion of the `larger` fit, or fits.

    The test is F, or chi-squared where the dispersion is fixed. Both `falls` and `df` may be negative, for fits that
    come in the opposite order.
    """
    per_df = np.where((df != 0) & (falls / df >= 0), falls / df, np.nan)
    if larger[0].has_fixed_dispersion:
        statistic = per_df * np.abs(df)
        return {"statistic": statistic, "p_value": special.chdtrc(np.abs(df), statistic)}
    statistic = per_df / [fit.dispersion for fit in larger]
    p_value = special.fdtrc(np.abs(df), [fit.df_residual for fit in larger], statistic)
    return {"statistic": statistic, "p_value": p_value}
