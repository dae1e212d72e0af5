"""How R writes numbers and sorts text."""

import datetime as dt
import itertools
import math
import re
import unicodedata
from functools import lru_cache

# The Unicode collation order of what comes before the digits and letters.
_MARKS = "\t\n\r _-\u2013\u2014,;:!?.'\"()[]{}@*/\\&#%`^\u00b0+\u00b1<=>|~\u2264\u2265$\u00a3\u00a5\u20ac"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_PRIMARY = {ord(mark): chr(rank) for rank, mark in enumerate(_MARKS)} | dict.fromkeys(range(0x300, 0x370))
_SECONDARY = {ord(accent): chr(0x300 + rank) for rank, accent in enumerate(_ACCENTS)}
_LIGATURES = str.maketrans({"æ": "a\u0304e", "œ": "o\u0304e", "ø": "o\u0338", "ł": "l\u0338", "đ": "d\u0338"})


@lru_cache(maxsize=2**14)
def collation_key(text: str) -> tuple[str, str, str]:
    """Sort as R does in English: by letters, then by accents, then lower case first."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_LIGATURES)
    return letters.translate(_PRIMARY), letters.translate(_SECONDARY), text.swapcase()


def number_label(value: float) -> str:
    """A number as R prints it: 15 significant digits, in the shorter of fixed and scientific notation."""
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    mantissa, exponent = f"{value + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    digits = sum(character.isdigit() for character in mantissa)
    scientific, fixed = f"{mantissa}e{exponent}", f"{value + 0.0:.{max(0, digits - 1 - int(exponent))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific


def respelt(label: str) -> str:
    """The other spelling of a round number: R writes an integer as 100000, but the same double as 1e+05."""
    if re.fullmatch(r"-?[1-9]\d{0,10}0000", label):
        return number_label(float(label))
    return f"{float(label):.0f}" if re.fullmatch(r"-?\d(\.\d+)?e\+(0\d|1[0-4])", label) else label


def label_of(value: object) -> str:
    """The label that R would give a value as a level."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, dt.datetime):
        # R writes the local time, and leaves out midnight. An hour that the clocks repeat keeps its offset here.
        return str(value if value.fold else value.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return number_label(value) if isinstance(value, float) else str(value)


def interval_labels(breaks: list[float], *, right: bool = True, closed: bool = True, digits: int = 3) -> list[str]:
    """The labels of `cut`, with as many digits as tell the breaks apart. `closed` is `include.lowest`."""
    for shown in range(digits, max(digits, 12) + 1):
        ends = [f"{value + 0.0:.{shown}g}".replace("inf", "Inf") for value in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(breaks))]
    ends = [" Inf" if end == "Inf" else end for end in ends]
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    return labels
