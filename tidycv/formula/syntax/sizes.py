"""How large a design will be, known before it is built."""

import math
from functools import lru_cache

from tidycv.core.checks import InputError
from tidycv.formula.syntax.parser import CACHED_FORMULAS, Node
from tidycv.formula.syntax.terms import MAX_COLUMNS, Terms, too_many_columns

MAX_CELLS = 500_000_000


def check_size(columns: int, rows: int, what: str) -> None:
    """Refuse a design past the limits, before it is built."""
    if columns > MAX_COLUMNS:
        raise too_many_columns(f"{what} makes {min(columns, 10**18):,}")
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"{what} makes {columns:,} columns by {rows:,} rows, over the limit of {MAX_CELLS:,} design cells; "
            "use fewer rows, terms or levels"
        )


def poly_family(node: Node) -> tuple[str, int | None]:
    """A key that `poly(x, 2)` and `poly(x, 5)` share, and the degree. Any other node gives its text and None."""
    if node.calls("poly") and len(node.args) >= 2 and node.labels[:2] in (("", ""), ("", "degree")):
        degree, rest = node.args[1].value, list(zip(node.labels[2:], node.args[2:], strict=True))
        if isinstance(degree, float) and degree.is_integer() and degree >= 1 and all(k == "raw" for k, _ in rest):
            return f"poly of {node.args[0].text} {[value.text for _, value in rest]}", int(degree)
    return node.text, None


def _least_width(node: Node) -> int:
    if (node.calls("ns") or node.calls("bs")) and node.labels[1:2] in (("",), ("df",)) and "knots" not in node.labels:
        df = node.args[1].value
        return int(df) if isinstance(df, float) and 1 <= df < math.inf else 1
    return poly_family(node)[1] or 1


@lru_cache(maxsize=CACHED_FORMULAS)
def size_of(terms: Terms) -> int:
    """The fewest columns that a formula can make, going by its text."""
    widths = [_least_width(node) for node in terms.variables]
    return terms.intercept + sum(math.prod(widths[at] for at in term) for term in terms.terms)
