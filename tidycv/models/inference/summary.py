"""Fits as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidycv.models.inference.wald import coefficient_table


class Text(str):
    """Text that a terminal or notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def number(value: Any, digits: str = ".7g") -> str:
    if value is None or value != value:
        return "NA"
    return f"{value:,}" if isinstance(value, int) else f"{value:{digits}}"


def aligned(rows: Sequence[Sequence[Any]]) -> str:
    """A plain table: its first column to the left, the others to the right."""
    cells = [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join("  ".join(row) for row in padded)


def in_brief(title: str, coef: Mapping[str, float | None], most: int = 20) -> str:
    """A title over the first coefficients."""
    more = f"\n... and {len(coef) - most:,} more: see tidy()" if len(coef) > most else ""
    return f"{title}\n{aligned(list(coef.items())[:most])}{more}"


def notes_on_rows(given: int, complete: int, used: int) -> list[str]:
    """How many of the rows that a fit was given it left out, and why."""
    counts = {"missing values": given - complete, "a weight of 0": complete - used}
    return [f"{n:,} {'row was' if n == 1 else 'rows were'} dropped for {reason}." for reason, n in counts.items() if n]


def in_full(title: str, model: Any, notes: Sequence[str] = ()) -> Text:
    """A title over a model's coefficient table, its measures of fit, and any notes."""
    table = coefficient_table(model)
    for name, digits in (("statistic", ".3f"), ("p_value", ".3g"), ("df", ".1f")):
        if name in table:
            table[name] = [number(value, digits) for value in table[name]]
    coefficients = aligned([list(table), *zip(*table.values(), strict=True)])
    parts = [title, coefficients, aligned(list(model.glance().items())), "\n".join(notes)]
    return Text("\n\n".join(filter(None, parts)))
