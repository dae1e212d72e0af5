"""Fits as text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tidycv.models.inference.wald import coefficient_table

if TYPE_CHECKING:
    from tidycv.models.regression.fit import Regression


class Text(str):
    """Text that a terminal or notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def _number(value: Any, digits: str = ".7g") -> str:
    if value is None or value != value:
        return "NA"
    return f"{value:,}" if isinstance(value, int) else f"{value:{digits}}"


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


def notes_on_rows(given: int, complete: int, used: int) -> list[str]:
    """How many of the rows that a fit was given it left out, and why."""
    counts = {"missing values": given - complete, "a weight of 0": complete - used}
    return [f"{n:,} {'row was' if n == 1 else 'rows were'} dropped for {reason}." for reason, n in counts.items() if n]


def notes_on(fit: "Regression") -> list[str]:
    """What the tables of a regression do not show."""
    notes = notes_on_rows(fit.n_given, fit.n_complete, fit.nobs)
    if fit.classes:
        first, second = fit.classes.labels
        notes.append(f"The model is of the probability of {second!r}, against {first!r}.")
    if aliased := len(fit.names) - len(fit.kept):
        notes.append(f"Coefficients that are NA ({aliased:,}) are aliased: the columns before them determine theirs.")
    if not fit.is_lm:
        source = "fixed by the family" if fit.family.fixed_dispersion else "estimated from the Pearson residuals"
        notes.append(f"Dispersion: {_number(fit.dispersion)}, {source}.")
    elif (found := fit.glance())["df_model"] > 0:
        notes.append(
            f"F test: {found['statistic']:.4g} on {found['df_model']:,} and {fit.df_residual:,} degrees of freedom, "
            f"p = {found['p_value']:.3g}. Dispersion: {_number(fit.dispersion)}."
        )
    if fit.separated:
        notes.append("There is separation, so some coefficients are infinite and their standard errors meaningless.")
    elif not fit.converged:
        notes.append("The fit did not converge.")
    return notes


def in_full(title: str, model: Any, notes: Sequence[str] = ()) -> Text:
    """A title over a model's coefficient table, its measures of fit, and any notes."""
    table = coefficient_table(model)
    for name, digits in (("statistic", ".3f"), ("p_value", ".3g")):
        if name in table:
            table[name] = [_number(value, digits) for value in table[name]]
    coefficients = aligned([list(table), *zip(*table.values(), strict=True)])
    parts = [title, coefficients, aligned(list(model.glance().items())), "\n".join(notes)]
    return Text("\n\n".join(filter(None, parts)))
