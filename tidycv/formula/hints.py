"""Errors that point from a habit of R or patsy to what works here."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from tidycv.core.checks import SpecError, brief, one_of, suggest
from tidycv.formula.syntax.specials import SMOOTHS, Special
from tidycv.formula.syntax.tokens import quote_name

_NEW_COLUMN = (
    "it reads other rows, so sort the rows by time and make the column first, as in "
    "data.with_columns(new=pl.col('x').{})"
)
# For each kind of special term: what it is, and the advice of a fitter that does not take it.
_SPECIAL_KINDS = {
    "random": (
        "a random effect",
        "fit it with lmer or glmer, or add the groups as a factor(); for 'or', write I(a | b)",
    ),
    "smooth": ("a penalized smooth", "fit it with gam, or write ns(x, df = k) and choose k with grid="),
}
_INSTEAD = {
    SMOOTHS: "a smooth cannot be part of a call or an interaction; give gam s(x, by = g) or te(x, z) as a term",
    ("ti", "lo"): "this smooth is not supported; give gam s(x) or te(x, z), or write ns(x, df = k)",
    ("Treatment",): "for patsy's C(g, Treatment('b')), write C(g, base = 'b') or relevel(factor(g), ref = 'b')",
    ("Sum", "Helmert", "Poly"): "write the contrast without brackets, as in C(g, sum), C(g, helmert) or C(g, poly)",
    ("contr.treatment", "contr.sum", "contr.helmert", "contr.poly", "contr.SAS"): (
        "write the contrast without brackets, as in C(g, contr.sum) or C(g, contr.treatment, base = 2)"
    ),
    ("Q",): "for patsy's Q('net weight'), write `net weight`",
    ("standardize",): "write scale(x)",
    ("rcs",): "for rcs(x, 4), write ns(x, df = 3), the same kind of spline with its knots at other quantiles",
    ("lag", "shift"): _NEW_COLUMN.format("shift(1)"),
    ("lead",): _NEW_COLUMN.format("shift(-1)"),
    ("diff",): _NEW_COLUMN.format("diff()"),
    ("cumsum",): _NEW_COLUMN.format("cum_sum()"),
}


def unknown_function(name: str, known: Collection[str]) -> SpecError:
    """The error for a call of a function that formulas lack."""
    hint = next((hint for names, hint in _INSTEAD.items() if name in names), None)
    hint = hint or f"if it works on each row alone, pass it in context=; otherwise, {suggest(name, known)}"
    return SpecError(f"{brief(name)} is not a function of formulas: {hint}")


def require_taken(specials: Iterable[Special], kinds: str | Collection[str]) -> None:
    """Refuse a special term that is not of the `kinds` that a fitter takes."""
    taken = [one_of("specials", kind, _SPECIAL_KINDS) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    for special in specials:
        if special.kind not in taken:
            what, advice = _SPECIAL_KINDS[special.kind]
            raise SpecError(f"{brief(special.text)} reads as {what}, which is not supported here; {advice}")


@contextmanager
def backticks_hint(formula: str, columns: Iterable[str]) -> Iterator[None]:
    """If the formula is refused, and it spells out a column whose name needs backticks, add that to the error."""
    try:
        yield
    except SpecError as error:
        bare = re.sub(r"`[^`]*`", "", formula) if isinstance(formula, str) else ""
        for name in sorted(columns, key=len, reverse=True):
            text = name.strip()
            if text and quote_name(text) != text and re.search(rf"(?<![\w.]){re.escape(text)}(?![\w.])", bare):
                raise SpecError(f"{error}. To use the column {name!r}, write {quote_name(name)}") from None
        raise
