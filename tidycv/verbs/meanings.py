"""Make a coefficient mean the same in all the resamples of a candidate."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import offsets_of
from tidycv.core.checks import listing
from tidycv.core.running.notices import warn
from tidycv.models.regression.coefficients import column_terms
from tidycv.verbs.stacking import Columns, Part


def make_comparable(rows: pl.DataFrame, parts: list[Part]) -> None:
    """Make each coefficient mean the same in all the resamples of its candidate.

    One that a search left out becomes 0. One is blanked where a resample lacks a factor's reference level, or has an
    aliased column that others can estimate.
    """
    labels, by_candidate = rows["candidate"].to_list(), dict[str, list[Part]]()
    for part in parts:
        if part.blueprint and len(part.owners):
            by_candidate.setdefault(labels[part.owners[0]], []).append(part)
    blanked = []
    for alike in by_candidate.values():
        _add_zeros(alike)
        for part, names in zip(alike, _unlike_terms(alike), strict=True):
            blanked += _blank(part, names)
    if blanked:
        warn(
            f"some resamples lack a reference level or a combination of levels, so "
            f"{listing(dict.fromkeys(blanked), 4)} would mean something else there, and are null; "
            "use strata=, or relevel() to a common level"
        )


def _add_zeros(parts: list[Part]) -> None:
    """Give each part of one candidate an estimate of 0 for what its search left out, and other parts have."""
    labels = [name for name, values in parts[0].columns.items() if not isinstance(values, np.ndarray)]
    keys = [dict.fromkeys(zip(*(part.columns[name] for name in labels), strict=True)) for part in parts]
    holders = {key: part for part, own in zip(parts, keys, strict=True) for key in own}
    for part, own in zip(parts, keys, strict=True):
        for key, other in holders.items():
            if key not in own and _left_out(part, (row := dict(zip(labels, key, strict=True)))["term"], other):
                _append(part, row | {"estimate": 0.0})


def _left_out(part: Part, name: str, other: Part) -> bool:
    """Whether a part lacks the coefficient of another by choice, and not for want of a level.

    `regsubsets` leaves out columns of its design, and `stepwise` whole terms.
    """
    if name in part.blueprint.names:  # a multinom that has this column lacks the class
        return name not in part.columns["term"]
    term = _column_variables(other.blueprint).get(name)
    return part.chose_terms and term not in _column_variables(part.blueprint).values()


def _column_variables(blueprint: Any) -> dict[str, set[Any]]:
    """For each column of a design, the variables of its term."""
    terms = [{blueprint.terms.variables[at] for at, _ in coding} for coding in blueprint.codings]
    return {name: terms[at] for name, at in zip(blueprint.names, column_terms(blueprint), strict=True)}


def _append(part: Part, row: Columns) -> None:
    """Add a row to the part of one fit, with NaN for the numbers that it lacks."""
    part.owners = np.append(part.owners, part.owners[0])
    part.columns = {
        name: np.append(values, row.get(name, np.nan)) if isinstance(values, np.ndarray) else [*values, row[name]]
        for name, values in part.columns.items()
    }


def _unlike_terms(parts: list[Part]) -> Iterator[set[str]]:
    """For each part of one candidate, the coefficients that do not mean what they mean in the others."""
    fullest: dict[Any, Any] = {}
    for part in parts:
        for node, shape in zip(part.blueprint.terms.variables, part.blueprint.shapes, strict=True):
            fullest[node] = max(fullest.get(node, shape), shape, key=lambda shape: len(shape.levels or ()))
    always_aliased = frozenset.intersection(*(part.entangled[0] for part in parts))
    for part in parts:
        aliased, takers = part.entangled
        yield _recoded(part.blueprint, fullest) | (takers if aliased - always_aliased else set())


def _blank(part: Part, names: set[str]) -> list[str]:
    """Put NaN in the numbers of the coefficients with these names, and give those that the part has."""
    found = [term for term in part.columns["term"] if term in names] if names else []
    if found:
        is_unlike = np.isin(part.columns["term"], found)
        numbers = {name: values for name, values in part.columns.items() if isinstance(values, np.ndarray)}
        part.columns |= {name: np.where(is_unlike, np.nan, values) for name, values in numbers.items()}
    return found


def _recoded(blueprint: Any, fullest: dict[Any, Any]) -> set[str]:
    """The columns whose meaning depends on levels that this fit lacked."""
    changed = set()
    for at in blueprint.factors:
        own, usual = blueprint.shapes[at], fullest[blueprint.terms.variables[at]]
        if own.levels != usual.levels and not (own.contrast is None and own.levels[0] == usual.levels[0]):
            changed.add(at)
    # A term with contrasts is measured from a baseline, which is the same term without the factor.
    moved = [{at for at, _ in coding} for coding in blueprint.codings if any((at, False) in coding for at in changed)]
    ends, names = offsets_of(blueprint.widths(blueprint.codings)), set()
    for coding, start, stop in zip(blueprint.codings, ends, ends[1:], strict=False):
        variables = {at for at, _ in coding}
        if any(term - changed <= variables <= term for term in moved):
            names |= set(blueprint.names[start:stop])
    return names
