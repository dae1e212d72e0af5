"""Fits as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidycv.models.inference.wald import coefficient_table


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


def in_full(title: str, model: Any, notes: Sequence[str] = ()) -> Text:
    """A title over a model's coefficient table, its measures of fit, and any notes."""
    table = coefficient_table(model)
    formats = {"statistic": ".3f", "p_value": ".3g"}
    columns = [
        [name, *(f"{value:{formats[name]}}" if name in formats and value == value else value for value in values)]
        for name, values in table.items()
    ]
    parts = [title, aligned(list(zip(*columns, strict=True))), aligned(list(model.glance().items())), *notes]
    return Text("\n\n".join(parts))
