"""Errors for bad input, and the checks of simple arguments."""

import difflib
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any


class InputError(ValueError):
    """tidycv refuses some input on purpose. Code that may recover from bad input catches this, and so hides no bug.

    >>> try:
    ...     tc.lm("y ~ absent", {"y": [1, 2]})
    ... except tc.InputError as error:
    ...     type(error).__name__
    'MissingColumn'
    """


class SpecError(InputError):
    """A formula or an argument that is wrong whichever rows it is given."""


class KindError(SpecError, TypeError):
    """An argument or a column is the wrong kind of thing."""


class NotOffered(KindError):
    """A model lacks the capability that a verb needs."""


class MissingColumn(SpecError):
    """The data has no column of this `name`."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class RowError(InputError):
    """A value that spoils every fit whose training part holds row `row` of the data."""

    def __init__(self, message: str, row: int = -1) -> None:
        super().__init__(message)
        self.row = row


def brief(value: object, width: int = 80) -> str:
    """A one-line repr of at most `width` characters. That of a model is its title, without its coefficients."""
    text = repr(value)
    text = " ".join((text.partition("\n")[0] if hasattr(type(value), "summary") else text).split())
    return text if len(text) <= width else text[: width - 3] + "..."


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(brief(item) for item in items[:most]) + more


def suggest(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name: its near matches, or else the choices."""
    folded = {other.strip().casefold(): other for other in known}
    near = difflib.get_close_matches(name[:100].strip().casefold(), folded)
    if near:
        return f"did you mean {' or '.join(repr(folded[other]) for other in near)}?"
    return f"choose from {listing(known, 12)}"


def _require_number(name: str, value: Any, kind: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise KindError(f"{name} must be {kind}, not {brief(value)}")


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """`value` as an int of at least `minimum`. As in R, 5.0 counts as 5."""
    _require_number(name, value, "a whole number")
    if not float(value).is_integer() or value < minimum:
        raise SpecError(f"{name}={value} is not allowed; use a whole number of at least {minimum}")
    return int(value)


def proportion(name: str, value: Any, *, zero: bool = False) -> float:
    """`value` as a float below 1 and above 0, or equal to 0 where `zero` allows it."""
    _require_number(name, value, "a number between 0 and 1")
    if not (0 < value < 1 or (zero and value == 0)):
        raise SpecError(f"{name}={value} is not allowed; use a proportion between 0 and 1")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """An argument that must be True or False."""
    if value not in (True, False):
        raise KindError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """`value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise SpecError(f"{name}={brief(value)} is not known; choose from {listing(choices, 12)}")
    return value
