"""Spot text columns that were not meant as levels."""

import re
from collections.abc import Callable
from functools import lru_cache

from tidycv.core.checks import SpecError, listing
from tidycv.core.notices import warn

_MOST_LEVELS = 1000
_NUMBER = re.compile(
    r"[<>(]?\s*[-+\u2212]?[$€£]?\s*[-+]?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\)?|[-+]?[Ii]nf"
)
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?")
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "#DIV/0!", "#VALUE!"}
_PLACEHOLDERS = _MISSING | {"", "-", ".", "?", "na", "None"}


def check_text(name: str, levels: tuple[str, ...], rows: int) -> None:
    """Refuse a bare text column whose `levels` show that it was read wrongly, or identifies rows."""
    escape = f"If levels are meant, write factor({name})"
    if problem := _problem(levels[: 2 * _MOST_LEVELS]):
        raise SpecError(f"column {name} {problem}. {escape}")
    if len(levels) > _MOST_LEVELS or len(levels) == rows >= 50:
        raise ValueError(
            f"column {name} has {len(levels):,} levels in {rows:,} rows, so it looks like an ID, and would make a "
            f"dummy column for each; leave it out (y ~ . - {name}), or use it as group=. {escape}"
        )
    if twins := _twins(levels, str.casefold):
        warn(f"column {name} has levels that differ only in case, {listing(twins)}; they are kept apart. {escape}")


def _twins(levels: tuple[str, ...], normal: Callable[[str], str]) -> list[str]:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(normal(level), level)) != level:
            return [other, level]
    return []


@lru_cache(maxsize=64)
def _problem(levels: tuple[str, ...]) -> str | None:
    real = [level for level in levels if level.strip() not in _PLACEHOLDERS]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return bool(real) and sum(bool(pattern.fullmatch(level.strip()[:100])) for level in real) >= 0.8 * len(real)

    if mostly(_DATE):
        return f"is text but holds dates, such as {listing(real[:2], 2)}; read it with try_parse_dates=True"
    if mostly(_NUMBER):
        odd = sorted(levels, key=lambda level: bool(re.fullmatch(r"-?\d*\.?\d+", level)))
        return (
            f"is text but holds numbers, such as {listing(odd[:3])}; read it with pl.read_csv's null_values='NA' or "
            "decimal_comma=True, or clean it with .str.strip_chars().cast(pl.Float64)"
        )
    if marks := [level for level in levels if level.strip() in _MISSING]:
        return f"has the text {marks[0]!r}, which marks missing values; read it with null_values={marks[0]!r}"
    if twins := _twins(levels, str.strip):
        return f"has levels that differ only by stray spaces, {listing(twins)}; clean it with .str.strip_chars()"
    return None
