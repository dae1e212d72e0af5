"""Make a coefficient mean the same in all the resamples of a candidate."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import listing
from tidycv.core.frames import to_floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.formula.syntax.parser import Node
from tidycv.models.boundary.foreign import adapt
from tidycv.models.protocol import HasBlueprint, has
from tidycv.models.regression.coefficients import column_terms
from tidycv.recipes.levels import Dummies
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.verbs.stacking import Columns, Part, recipes_of

Variables = dict[str, set[Node]]
"""For each column of a design, the variables of its term."""

_STEPS_WITH_COMPONENTS = ("pca", "transform")
_COMPARED_ROWS = 500
# Above this, a component is nearer to its namesake than to any axis at right angles to that.
_LEAST_CORRELATION = 0.5**0.5


def make_comparable(rows: pl.DataFrame, parts: list[Part]) -> None:
    """Make each coefficient mean the same in all the resamples of its candidate.

    An interaction gets one name, and a coefficient that a search left out becomes 0. One is blanked where a resample
    lacks a reference level or class, has an aliased column that others can estimate, or has other components.
    """
    labels, by_candidate = rows["candidate"].to_list(), dict[str, list[Part]]()
    for part in sorted((part for part in parts if len(part.owners)), key=lambda part: part.owners[0]):
        if part.blueprint:
            by_candidate.setdefault(labels[part.owners[0]], []).append(part)
    recoded, turned = [], []
    for alike in (alike for alike in by_candidate.values() if len(alike) > 1):
        _respell(alike)
        variables = {name: own for part in alike for name, own in _column_variables(part.blueprint).items()}
        _add_zeros(alike, variables)
        for part, names in zip(alike, _recoded_terms(alike, variables), strict=True):
            recoded += _blank(part, names)
        for part, columns in _other_components(alike, rows["model"]):
            changed = _reading(columns, variables)
            turned += _blank(part, {name for name, own in variables.items() if own & changed})
    if recoded:
        warn(
            f"some resamples lack a reference level, a reference class or a combination of levels, so "
            f"{listing(dict.fromkeys(recoded), 4)} would mean something else there, and are null; "
            "use strata=, or relevel() to a common level"
        )
    if turned:
        warn(
            f"in some resamples the columns behind {listing(dict.fromkeys(turned), 4)} have another sign or direction "
            "than on all the rows, so those estimates are null; to keep them all, bake the data before resampling"
        )


def _column_variables(blueprint: Any) -> Variables:
    terms = [{blueprint.terms.variables[at] for at, _ in coding} for coding in blueprint.codings]
    return {name: terms[at] for name, at in zip(blueprint.names, column_terms(blueprint), strict=True)}


def _reading(columns: set[str], variables: Variables) -> set[Node]:
    """The variables that read any of some baked columns."""
    return {node for own in variables.values() for node in own if not columns.isdisjoint(node.names())}


def _blank(part: Part, names: set[str]) -> list[str]:
    """Put NaN in the numbers of the coefficients with these names, and give those that the part has."""
    found = [term for term in part.columns["term"] if term in names] if names else []
    if found:
        is_unlike = np.isin(part.columns["term"], found)
        numbers = {name: values for name, values in part.columns.items() if isinstance(values, np.ndarray)}
        part.columns |= {name: np.where(is_unlike, np.nan, values) for name, values in numbers.items()}
    return found


# What a search changes


def _respell(parts: list[Part]) -> None:
    """A search writes `a:b` or `b:a`, in the order in which it took them. Keep the first of these in the alphabet."""
    products = [_products(part.blueprint) if part.chose_terms else {} for part in parts]
    usual: dict[frozenset[str], str] = {}
    for own in products:
        for name, factors in own.items():
            usual[factors] = min(name, usual.get(factors, name))
    for part, own in zip(parts, products, strict=True):
        if renamed := {name: usual[factors] for name, factors in own.items() if usual[factors] != name}:
            _rename(part, renamed)


def _products(blueprint: Any) -> dict[str, frozenset[str]]:
    """The name of each column of an interaction, and those of the columns whose product it is."""
    found: dict[str, frozenset[str]] = {}
    for coding in (coding for coding in blueprint.codings if len(coding) > 1):
        blocks = [blueprint.variable_names(at, full) for at, full in coding]
        found |= {":".join(names): frozenset(names) for names in product(*blocks)}
    return found


def _rename(part: Part, renamed: dict[str, str]) -> None:
    def respelt(names: Iterable[str]) -> list[str]:
        return [renamed.get(name, name) for name in names]

    aliased, takers = part.entangled
    part.entangled = frozenset(respelt(aliased)), frozenset(respelt(takers))
    part.columns["term"] = respelt(part.columns["term"])
    part.blueprint = copy.copy(part.blueprint)
    part.blueprint.names = respelt(part.blueprint.names)


def _add_zeros(parts: list[Part], variables: Variables) -> None:
    """Give each part of one candidate an estimate of 0 for what its search left out, and other parts have."""
    labels = [name for name, values in parts[0].columns.items() if not isinstance(values, np.ndarray)]
    keys = [dict.fromkeys(zip(*(part.columns[name] for name in labels), strict=True)) for part in parts]
    every_key = dict.fromkeys(key for own in keys for key in own)
    dummies = [{name for _, names in _dummies(part).values() for name in names} for part in parts]
    every_dummy = set().union(*dummies)
    for part, own, own_dummies in zip(parts, keys, dummies, strict=True):
        unmade = _reading(every_dummy - own_dummies, variables)
        for row in (dict(zip(labels, key, strict=True)) for key in every_key if key not in own):
            term = variables.get(row["term"], set())
            if not term & unmade and _left_out(part, row["term"], term):
                _append(part, row | {"estimate": 0.0})


def _left_out(part: Part, name: str, term: set[Node]) -> bool:
    """Whether a part lacks the coefficient of another by choice, and not for want of a level.

    `regsubsets` leaves out columns of its design, and `stepwise` whole terms.
    """
    if name in part.blueprint.names:  # a multinom that has this column lacks the class
        return name not in part.columns["term"]
    return part.chose_terms and term not in _column_variables(part.blueprint).values()


def _append(part: Part, row: Columns) -> None:
    """Add a row to the part of one fit, with NaN for the numbers that it lacks."""
    part.owners = np.append(part.owners, part.owners[0])
    part.columns = {
        name: np.append(values, row.get(name, np.nan)) if isinstance(values, np.ndarray) else [*values, row[name]]
        for name, values in part.columns.items()
    }


# What a missing level changes


def _recoded_terms(parts: list[Part], variables: Variables) -> Iterator[set[str]]:
    """For each part of one candidate, the coefficients that are measured from another baseline than in the others."""
    usual_classes = max((part.classes for part in parts), key=len)
    estimable = {name for part in parts for name in part.blueprint.names if name not in part.entangled[0]}
    in_formula = _recoded_columns([part.blueprint for part in parts])
    for part, names, baked in zip(parts, in_formula, _recoded_by_recipes(parts), strict=True):
        changed = _reading(baked, variables)
        names |= _measured_from([term for term in variables.values() if term & changed], changed, variables)
        aliased, takers = part.entangled
        if aliased & estimable:
            names |= takers
        if part.classes[:1] != usual_classes[:1]:
            names |= set(part.columns["term"])
        yield names


def _recoded_columns(blueprints: Sequence[Any]) -> Iterator[set[str]]:
    """For each design, the columns whose meaning depends on levels that it lacks."""
    fullest: dict[Node, Any] = {}
    for blueprint in blueprints:
        for node, shape in zip(blueprint.terms.variables, blueprint.shapes, strict=True):
            fullest[node] = max(fullest.get(node, shape), shape, key=lambda shape: len(shape.levels or ()))
    for blueprint in blueprints:
        nodes, changed = blueprint.terms.variables, set()
        for at in blueprint.factors:
            own, usual = blueprint.shapes[at], fullest[nodes[at]]
            if own.levels != usual.levels and not (own.contrast is None and own.levels[0] == usual.levels[0]):
                changed.add(nodes[at])
        moved = [
            {nodes[at] for at, _ in coding}
            for coding in blueprint.codings
            if any(nodes[at] in changed and not full for at, full in coding)
        ]
        yield _measured_from(moved, changed, _column_variables(blueprint)) if moved else set()


def _measured_from(moved: list[set[Node]], changed: set[Node], variables: Variables) -> set[str]:
    """The columns of the `moved` terms and of their baselines, which are those terms without the `changed` factors."""
    return {name for name, own in variables.items() if any(term - changed <= own <= term for term in moved)}


def _recoded_by_recipes(parts: list[Part]) -> list[set[str]]:
    """For each part, the baked columns that have another reference level than in the others."""
    dummies = [_dummies(part) for part in parts]
    fullest: dict[str, tuple[Sequence[str], Sequence[str]]] = {}
    for column, found in (item for own in dummies for item in own.items()):
        fullest[column] = max(fullest.get(column, found), found, key=lambda found: len(found[0]))
    recoded = [set[str]() for _ in parts]
    for columns, own in zip(recoded, dummies, strict=True):
        for column, (levels, names) in own.items():
            usual_levels, usual_names = fullest[column]
            is_one_hot = len(names) == len(levels)
            if levels[:1] != usual_levels[:1] and not is_one_hot:
                columns.update(names, usual_names)
    # caret's preprocessing codes the factors by a formula of its own.
    designs = {
        at: step.change.blueprint
        for at, part in enumerate(parts)
        for step in part.steps
        if has(step.change, HasBlueprint)
    }
    for at, columns in zip(designs, _recoded_columns(list(designs.values())), strict=True):
        recoded[at] |= columns
    return recoded


def _dummies(part: Part) -> dict[str, tuple[Sequence[str], Sequence[str]]]:
    """For each column that `step_dummy` coded, its levels and the names of its dummies."""
    changes = [step.change for step in part.steps if isinstance(step.change, Dummies)]
    return {column: (change.levels[column], names) for change in changes for column, names in change.names.items()}


# What other components change


def _other_components(parts: list[Part], models: pl.Series) -> Iterator[tuple[Part, set[str]]]:
    """Each part whose recipe makes components, and its baked columns that are unlike those of the fit to all rows.

    The sign of a component is arbitrary, and two of like variance can trade places. Only the fit to all rows can say
    which way is meant, since that is the fit which an interval goes with.
    """
    if not any(step.name in _STEPS_WITH_COMPONENTS for part in parts for step in part.steps):
        return
    first = models[int(parts[0].owners[0])]
    whole = Rows(first.train.data)
    with gather_notices():  # they were given when the results were made
        usual_recipes = recipes_of(adapt(first.candidate.fit(whole)))
    for part in parts:
        train = models[int(part.owners[0])].train
        rows = Rows(train.data, train.idx[:: 1 + len(train.idx) // _COMPARED_ROWS])
        own, usual = _baked(part.recipes, rows), _baked(usual_recipes, rows)
        numbers = [values for values in own if values.dtype.is_float()]
        yield part, {values.name for values in numbers if _is_unlike(values, usual)}


def _baked(recipes: Sequence[PreparedRecipe], rows: Rows) -> pl.DataFrame:
    with gather_notices():
        for recipe in recipes:
            rows = Rows(recipe.apply(rows, unseen="null").frame)
    return rows.to_polars()


@np.errstate(all="ignore")
def _is_unlike(values: pl.Series, usual: pl.DataFrame) -> bool:
    if values.name not in usual.columns:
        return True
    pair = np.array([to_floats(values), to_floats(usual.get_column(values.name))])
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    return pair.shape[1] > 1 and bool(np.corrcoef(pair)[0, 1] < _LEAST_CORRELATION)
