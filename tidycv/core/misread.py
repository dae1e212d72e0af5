"""Spot columns that were read wrongly: numbers or dates as text, untidy labels, and row numbers."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.frames import BLANKS, UNNAMED, nan_as_null, require_complete
from tidycv.core.running.notices import warn

_MOST_LEVELS, _FEW = 1000, 20
_NUMBER = re.compile(
    r"[<>(]?\s*[-+\u2212]?[$€£]?\s*[-+]?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\)?|[-+]?[Ii]nf"
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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
            f"dummy column for each; leave it out (y ~ . - {name}), use it as group=, or pool its rare levels with "
            f"a recipe's step_other. {escape}"
        )
    if twins := _near_twins(levels):
        how, fix = "look alike", "recode one"
        if twins[0].casefold() == twins[1].casefold():
            how, fix = "look alike and differ only in case", "use .str.to_lowercase()"
        warn(f"column {name} has levels that {how}, {listing(twins)}; they are kept apart, so {fix}. {escape}")
    if blank := [level for level in levels if not level.strip(BLANKS)]:
        warn(f"column {name} has blank cells, which form a level; read it with null_values={blank[0]!r}. {escape}")


def how_to_convert(texts: tuple[str, ...]) -> str:
    """The fix for a column of new rows that has changed its type, given its distinct values if it is now text."""
    problem = _not_labels(texts[:2000]) or _untidy(texts[:2000])
    # The advice to impute is for training rows, and here it is too late for that.
    return f"it {problem.partition(' (a recipe')[0]}" if problem else "cast it"


def holds_row_labels(frame: pl.DataFrame, name: str) -> bool:
    """Whether a column is the row numbers or row names that R's `write.csv` or pandas' `to_csv` put in a file."""
    if name != "X" and not UNNAMED.fullmatch(name):
        return False
    values = nan_as_null(frame.get_column(name)).drop_nulls()
    is_whole = values.dtype.is_integer() or (values.dtype.is_float() and (values == values.floor()).all())
    if name == "X":  # R's read.csv gives this name to the first column, but so do users to a real predictor
        is_first = all(UNNAMED.fullmatch(other) for other in frame.columns[: frame.columns.index(name)])
        return is_first and frame.width > 2 and is_whole and values.to_list() == list(range(1, len(values) + 1)) != []
    # Labels can repeat in a bootstrap sample, or in files that were stacked.
    return (is_whole or values.dtype == pl.String) and 2 * values.n_unique() >= len(values) > 0


def row_labels_error(name: str) -> SpecError:
    """The error for a column of row labels that a formula's dot would make a predictor."""
    return SpecError(
        f"column {name!r} holds row numbers or row names, and the dot in the formula would make it a predictor; "
        f"remove it with data.drop({name!r}), or rename it if it is meant"
    )


def check_labels(values: pl.Series, argument: str, *, codes: bool = True, few: int = _FEW) -> pl.Series:
    """`values`, unless it is text that was read wrongly.

    With `codes`, numbers are fair labels, as in an ID. They are also if there are only a `few` of them.
    """
    if values.dtype in (pl.String, pl.Categorical):
        distinct = values.unique().drop_nulls().cast(pl.String)
        trimmed = distinct.str.strip_chars(BLANKS)
        suspects = distinct.filter(trimmed.is_duplicated() | trimmed.is_in(_MISSING))
        problem = None if codes or len(distinct) <= few else _not_labels(tuple(distinct.sort()[: 2 * _MOST_LEVELS]))
        if problem := problem or _untidy(tuple(suspects.sort()[:_MOST_LEVELS])):
            raise SpecError(f"{argument} {values.name!r} {problem}. If these labels are meant, cast it to a pl.Enum")
    return values


def as_key(values: pl.Series, argument: str, rows: Array | None = None) -> pl.Series:
    """The values in `rows` (by default, in all rows), checked for use as the labels of groups or folds."""
    return check_labels(require_complete(values, argument, rows), argument)


def _twins(levels: tuple[str, ...], normal: Callable[[str], str]) -> list[str]:
    """The first two levels that have one normal form, or an empty list."""
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(normal(level), level)) != level:
            return [other, level]
    return []


def plain_spelling(level: str) -> str:
    """What levels that look alike have in common."""
    return unicodedata.normalize("NFKC", level.strip(BLANKS)).casefold().rstrip(".")


@lru_cache(maxsize=64)
def _near_twins(levels: tuple[str, ...]) -> list[str]:
    return _twins(levels, plain_spelling)


@lru_cache(maxsize=64)
def _not_labels(levels: tuple[str, ...]) -> str | None:
    """The problem and its fix, if the texts are mostly dates or numbers."""
    real = [level for level in levels if level.strip() not in _PLACEHOLDERS]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return bool(real) and sum(bool(pattern.fullmatch(level.strip()[:100])) for level in real) >= 0.8 * len(real)

    if mostly(_DATE):
        return f"is text but holds dates, such as {real[0]!r}; use try_parse_dates=True or .str.to_date(format)"
    if mostly(_NUMBER):
        odd = [level for level in levels if not _PLAIN_NUMBER.fullmatch(level)]
        return f"is text but holds numbers, such as {listing((odd or levels)[:3])}; {_how_to_read(odd)}"
    return None


def _how_to_read(odd: list[str]) -> str:
    """The way to read a column as numbers, given its texts that are not plain numbers."""
    gaps = [text for text in odd if text.strip() in _PLACEHOLDERS or not re.search(r"\d|[Ii]nf", text)]
    others = [text.strip() for text in odd if text not in gaps]
    fixes = [f"read it with null_values={gaps[:8]!r}"] if gaps else []
    if any("," in text for text in others):
        fixes.append("read it with decimal_comma=True, or drop thousands marks with .str.replace_all(',', '')")
    elif not all(map(_PLAIN_NUMBER.fullmatch, others)):
        fixes.append("remove what is not part of a number with .str.replace_all(), then .cast(pl.Float64)")
    elif others or not gaps:
        fixes.append("convert it with .str.strip_chars().cast(pl.Float64)")
    return ", and ".join(fixes) + (" (a recipe's step_impute_median can then fill the gaps)" if gaps else "")


@lru_cache(maxsize=64)
def _untidy(levels: tuple[str, ...]) -> str | None:
    """The problem and its fix, if the texts hold a mark for missing values, or stray spaces."""
    if marks := [level for level in levels if level.strip() in _MISSING]:
        return (
            f"has the text {marks[0]!r}, which marks missing values; read it with null_values={marks[0]!r} "
            "(a recipe's step_impute_mode or step_unknown can then fill the gaps)"
        )
    if twins := _twins(levels, lambda level: level.strip(BLANKS)):
        invisible = "".join(sorted({mark for mark in "".join(twins) if mark in BLANKS}))
        argument = "" if invisible.isspace() else repr(invisible)
        return (
            f"has levels that differ only by stray spaces, {listing(twins)}; clean it with .str.strip_chars({argument})"
        )
    return None
