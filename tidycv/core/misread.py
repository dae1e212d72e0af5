"""Spot text columns that were not meant as levels."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.frames import require_complete
from tidycv.core.notices import warn

_MOST_LEVELS, _FEW = 1000, 20
_BLANKS = " \t\r\n\0\u00a0\u200b\ufeff"
_NUMBER = re.compile(
    r"[<>(]?\s*[-+\u2212]?[$€£]?\s*[-+]?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\)?|[-+]?[Ii]nf"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}[-/. ](\d{{1,2}}|{_MONTH})[-/. ]|{_MONTH} \d{{1,2}},? )\d{{1,4}}([ T]\d.*)?", re.IGNORECASE
)
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "#DIV/0!", "#VALUE!"}
_PLACEHOLDERS = _MISSING | {"", "-", ".", "?", "na", "None"}


def check_text(name: str, labels: tuple[str, ...]) -> None:
    """Refuse a text column of a formula whose distinct `labels` show that it was read wrongly."""
    if problem := _not_labels(labels[: 2 * _MOST_LEVELS]) or _untidy(labels):
        raise SpecError(f"column {name} {problem}. If levels are meant, write factor({name})")


def check_levels(name: str, levels: tuple[str, ...], rows: int) -> None:
    """Refuse a text column of a formula whose `levels` in the training rows look like an ID, and warn of near twins."""
    escape = f"If levels are meant, write factor({name})"
    if len(levels) > _MOST_LEVELS or len(levels) == rows >= 50:
        raise InputError(
            f"column {name} has {len(levels):,} levels in {rows:,} rows, so it looks like an ID, and would make a "
            f"dummy column for each; leave it out (y ~ . - {name}), or use it as group=. {escape}"
        )
    if twins := _near_twins(levels):
        warn(f"column {name} has levels that look alike, {listing(twins)}; they are kept apart. {escape}")


def check_labels(values: pl.Series, argument: str, *, codes: bool = True) -> pl.Series:
    """`values`, unless it is text that was read wrongly. With `codes`, digits are fair labels, as in an ID."""
    if values.dtype in (pl.String, pl.Categorical):
        distinct = values.unique().drop_nulls().cast(pl.String)
        trimmed = distinct.str.strip_chars(_BLANKS)
        suspects = distinct.filter(trimmed.is_duplicated() | trimmed.is_in(_MISSING))
        few = codes or len(distinct) <= _FEW
        problem = None if few else _not_labels(tuple(distinct.sort()[: 2 * _MOST_LEVELS]))
        if problem := problem or _untidy(tuple(suspects.sort()[:_MOST_LEVELS])):
            raise SpecError(f"{argument} {values.name!r} {problem}. If these labels are meant, cast it to a pl.Enum")
    return values


def as_key(values: pl.Series, argument: str, rows: Array | None = None) -> pl.Series:
    """The values in `rows` (by default, in all rows), checked for use as the labels of groups or folds."""
    return check_labels(require_complete(values, argument, rows), argument)


def _twins(levels: tuple[str, ...], normal: Callable[[str], str]) -> list[str]:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(normal(level), level)) != level:
            return [other, level]
    return []


@lru_cache(maxsize=64)
def _near_twins(levels: tuple[str, ...]) -> list[str]:
    return _twins(levels, lambda level: unicodedata.normalize("NFKC", level).casefold().rstrip("."))


@lru_cache(maxsize=64)
def _not_labels(levels: tuple[str, ...]) -> str | None:
    real = [level for level in levels if level.strip() not in _PLACEHOLDERS]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return bool(real) and sum(bool(pattern.fullmatch(level.strip()[:100])) for level in real) >= 0.8 * len(real)

    if mostly(_DATE):
        return f"is text but holds dates, such as {real[0]!r}; use try_parse_dates=True or .str.to_date(format)"
    if mostly(_NUMBER):
        odd = sorted(levels, key=lambda level: bool(re.fullmatch(r"-?\d*\.?\d+", level)))
        return (
            f"is text but holds numbers, such as {listing(odd[:3])}; read it with pl.read_csv's null_values='NA' or "
            "decimal_comma=True, or clean it with .str.strip_chars().cast(pl.Float64)"
        )
    return None


@lru_cache(maxsize=64)
def _untidy(levels: tuple[str, ...]) -> str | None:
    if marks := [level for level in levels if level.strip() in _MISSING]:
        return f"has the text {marks[0]!r}, which marks missing values; read it with null_values={marks[0]!r}"
    if twins := _twins(levels, lambda level: level.strip(_BLANKS)):
        return f"has levels that differ only by stray spaces, {listing(twins)}; clean it with .str.strip_chars()"
    return None
