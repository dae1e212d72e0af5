"""Build as few bases on all rows as will serve many formulas.

The formulas are tried together, as the union of their columns. Where that fails, as when one is wrong or two have
columns that depend on each other, they are tried in two parts. A formula that fails alone is left out of the sweep.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from tidycv.core.arrays import Array, at_rows, rows_unless_all
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, pass_on
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.span import has_fixed_span, in_union, learns_knots
from tidycv.formula.syntax.sizes import size_of
from tidycv.formula.syntax.terms import Coding
from tidycv.models.protocol import Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.formula_groups import (
    Gaps,
    Group,
    Parts,
    formula_groups,
    learn_union,
    variables_of,
)
from tidycv.models.regression.solving.problem import Response, read_response
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.regression.basis import Basis
from tidycv.sweeps.regression.union_basis import build_basis


def bases_for(
    settings: Sequence[Setting], data: Rows, folds: Folds, family: Family, within: Array | None = None
) -> Iterator[Basis]:
    """Bases for settings that differ only in their formula. Some settings may get none.

    `within` flags the rows that the fits may train on, if not all.
    """
    pending = []
    for group in formula_groups(settings, data):
        if hopeful := [(setting, terms) for setting, terms in group.items() if not learns_knots(terms)]:
            pending.append(dict(sorted(hopeful, key=lambda item: size_of(item[1]))))
    while pending:
        group = pending.pop()
        try:
            with gather_notices() as notices:
                found = _serve(group, data, folds, family, within)
        except InputError:
            found = _halves(group)
        if isinstance(found, Basis):
            pass_on(notices)
            yield found
        else:
            pending += found


def _halves(group: Group) -> list[Group]:
    items = list(group.items())
    middle = len(items) // 2
    return [dict(items[:middle]), dict(items[middle:])] if middle else []


def _split(group: Group, apart: set[Setting]) -> list[Group]:
    """The settings to keep `apart` and the others, or else halves."""
    if not 0 < len(apart) < len(group):
        return _halves(group)
    return [{own: terms for own, terms in group.items() if (own in apart) == side} for side in (True, False)]


def _serve(group: Group, data: Rows, folds: Folds, family: Family, within: Array | None) -> Basis | list[Group]:
    """One basis for the whole group, or else smaller groups to try."""
    variables = variables_of(group)
    if len(variables) > 16 + 3 * np.mean([len(own.variables) for own in group.values()]):
        return _halves(group)  # each formula would pay for a union that it hardly uses
    model_frame, union, parts = learn_union(group, variables, data, within)
    response = read_response(model_frame, family)
    parts = {setting: part for setting, part in parts.items() if has_fixed_span(part[0])}
    sharing = _able_to_share(parts, model_frame, response, family)
    if len(parts) == len(group) and len(sharing) == 1:
        [(_, absorbed)] = sharing
        design = RegressionDesign(model_frame, folds, response, family)
        found = build_basis(design, union, parts, absorbed)
        return found if isinstance(found, Basis) else _split(group, found)
    if len(group) == 1:
        return []
    # A formula that failed only beside the others may yet do alone.
    alone = [[setting] for setting in group if setting not in parts and not {*group[setting].variables} <= {*variables}]
    return [{setting: group[setting] for setting in settings} for settings in [*sharing.values(), *alone]]


def _able_to_share(
    parts: Parts, model_frame: ModelFrame, response: Response, family: Family
) -> dict[tuple[frozenset, Absorbed | None], list[Setting]]:
    """The settings by their gaps, and by the factor that they absorb."""
    factors = model_frame.predictors.blueprint.factors
    gaps = Gaps(model_frame.predictors)

    @cache
    def absorbed(codings: tuple[Coding, ...]) -> Absorbed | None:
        return _absorbed(list(codings), model_frame, response, family)

    sharing: dict[tuple[frozenset, Absorbed | None], list[Setting]] = {}
    for setting, (blueprint, places) in parts.items():
        codings = in_union(blueprint, places) if factors else ()
        deciding = tuple(coding for coding in codings if not coding or any(at in factors for at, _ in coding))
        sharing.setdefault((gaps.of(places), absorbed(deciding)), []).append(setting)
    return sharing


def _absorbed(codings: list[Coding], model_frame: ModelFrame, response: Response, family: Family) -> Absorbed | None:
    rows = rows_unless_all(response.usable)
    found = Absorbed.find(codings, model_frame.predictors, family, at_rows(response.y, rows), rows)
    if found is None:
        return None
    # A level whose rows all have weight 0 gives an aliased column, which sums by level cannot mimic.
    counts = np.bincount(found.codes(model_frame.predictors, rows), minlength=found.levels)
    return found if counts.all() else None
