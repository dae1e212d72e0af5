"""Fits as text."""

from collections.abc import Mapping, Sequence
from typing import Any


class Text(str):
    """Text that a terminal or notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def _number(value: Any) -> str:
    if value is None or value != value:
        return "NA"
    return f"{value:,}" if isinstance(value, int) else f"{value:.7g}"


def aligned(rows: Sequence[Sequence[Any]]) -> str:
    """A plain table: its first column to the left, the others to the right."""
    cells = [[cell if isinstance(cell, str) else _number(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join("  ".join(row) for row in padded)


def in_brief(title: str, coef: Mapping[str, float | None], most: int = 20) -> str:
    """A title over the first coefficients."""
    more = f"\n... and {len(coef) - most:,} more: see tidy()" if len(coef) > most else ""
    return f"{title}\n{aligned(list(coef.items())[:most])}{more}"


def in_full(title: str, table: Mapping[str, Any], measures: Mapping[str, Any]) -> Text:
    """A title over the coefficient table and the measures of fit."""
    rows = [[*row[:3], f"{row[3]:.3f}", f"{row[4]:.3g}"] for row in zip(*table.values(), strict=True)]
    rows = [[("NA" if cell == "nan" else cell) for cell in row[1:]] for row in rows]
    body = [list(table), *([term, *row] for term, row in zip(table["term"], rows, strict=True))]
    return Text(f"{title}\n\n{aligned(body)}\n\n{aligned(list(measures.items()))}")
