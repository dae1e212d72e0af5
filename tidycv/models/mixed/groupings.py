"""A grouping factor with its random terms: their columns and levels in training, and on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.core.checks import InputError
from tidycv.core.conforms import Integers, Names
from tidycv.core.levels import Factor, as_factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import predictors_on
from tidycv.formula.model_frame import shape_of
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.random_terms import random_terms
from tidycv.formula.syntax.terms import terms_of
from tidycv.formula.values import factor_of
from tidycv.models.mixed.solving.layout import RandomDesign, parents_of
from tidycv.resample.copies import Draws


class NewLevels(NamedTuple):
    """The random `columns` (k, rows) of new rows, NaN where they cannot be built, and each row's level or -1."""

    columns: Array
    codes: Array


@stored("grouping")
@dataclass(frozen=True, eq=False)
class Grouping:
    """The factor that some `variables` make together. It has a blueprint for each of its random terms.

    Level j combines `labels[v][codes[v][j]]` of each variable v. A bootstrap's copies of a level follow it.
    """

    variables: Names
    labels: list[Names]
    codes: list[Integers]
    blueprints: list[Blueprint]

    @property
    def name(self) -> str:
        return ":".join(self.variables)

    @property
    def count(self) -> int:
        return len(self.codes[0])

    @property
    def column_names(self) -> list[str]:
        return [name for blueprint in self.blueprints for name in blueprint.names]

    def level_names(self) -> list[str]:
        """A second copy of the level `a` is called `a #2`."""
        parts = [
            [labels[code] for code in codes.tolist()] for labels, codes in zip(self.labels, self.codes, strict=True)
        ]
        levels = list(zip(*parts, strict=True))
        names, copy = [], 1
        for level, before in zip(levels, [None, *levels], strict=False):
            copy = copy + 1 if level == before else 1
            names.append(":".join(level) + (f" #{copy}" if copy > 1 else ""))
        return names

    def on(self, data: Rows, blueprint: Blueprint, unseen: str) -> NewLevels:
        """`blueprint` is that of the whole formula. The copies of a level have equal effects, so the first serves."""
        nodes = {node.text: node for node in blueprint.terms.special_variables}
        together = []
        for text, labels, own in zip(self.variables, self.labels, self.codes, strict=True):
            new = _factor(nodes[text], data, blueprint).recode(labels).codes
            together.append(np.concatenate((own, new)) + 1)
        codes, count = _combined(together)
        levels = np.full(count, -1)
        distinct, first = np.unique(codes[: self.count], return_index=True)
        levels[distinct] = first
        return NewLevels(
            np.vstack([_columns(own, data, unseen) for own in self.blueprints]), levels[codes[self.count :]]
        )

    def _is_sound(self) -> bool:
        return len(self.variables) == len(self.labels) == len(self.codes) > 0 and all(
            len(codes) == self.count and 0 <= codes.min() <= codes.max() < len(labels)
            for labels, codes in zip(self.labels, self.codes, strict=True)
        )


def _columns(blueprint: Blueprint, data: Rows, unseen: str) -> Array:
    predictors = predictors_on(blueprint, data, unseen)
    columns = predictors.matrix()
    columns[:, ~predictors.present] = np.nan
    return columns


def _factor(node: Node, data: Rows, blueprint: Blueprint) -> Factor:
    """A column is made a factor once for all the resamples of a frame, so this may have levels that `data` lacks."""
    if node.kind != "name" or node.value not in data.names:
        return factor_of(blueprint.evaluator(data).variable(node))
    name = data.names[node.value]
    whole = data.whole.remember(("groups", name), lambda: as_factor(data.frame.get_column(name)))
    return Factor(at_rows(whole.codes, data.rows), whole.levels)


def _renumbered(keys: Array) -> tuple[Array, int]:
    """Number the distinct keys in ascending order."""
    if keys.max() > 4 * len(keys):
        distinct, codes = np.unique(keys, return_inverse=True)
        return codes, len(distinct)
    numbers = np.cumsum(np.bincount(keys) > 0)
    return (numbers - 1)[keys], int(numbers[-1])


def _combined(columns: Sequence[Array]) -> tuple[Array, int]:
    """Number the distinct combinations of some codes, with the first as the slowest."""
    codes, count = _renumbered(columns[0])
    for other in columns[1:]:
        codes, count = _renumbered(codes * (other.max() + 1) + other)
    return codes, count


def learn_groupings(
    blueprint: Blueprint, data: Rows, rows: Array | None, draws: Draws | None
) -> tuple[list[Grouping], list[RandomDesign]]:
    """The groupings of a formula and their designs on the usable `rows`, in order of falling numbers of levels."""
    formulas: dict[frozenset[Node], dict[str, None]] = {}
    variables: dict[frozenset[Node], tuple[Node, ...]] = {}
    for term in random_terms(blueprint.terms):
        variables.setdefault(frozenset(term.groups), term.groups)
        formulas.setdefault(frozenset(term.groups), {})[term.formula] = None
    with gather_notices():  # the whole formula has given them
        found = [_learned(variables[key], list(formulas[key]), blueprint, data, rows, draws) for key in variables]
    found.sort(key=lambda pair: -pair[0].count)
    return [grouping for grouping, _ in found], [design for _, design in found]


def _learned(
    nodes: Sequence[Node], formulas: list[str], whole: Blueprint, data: Rows, rows: Array | None, draws: Draws | None
) -> tuple[Grouping, RandomDesign]:
    factors = [_factor(node, data, whole) for node in nodes]
    factors = [Factor(at_rows(factor.codes, rows), factor.levels) for factor in factors]
    codes, count = _combined([factor.codes for factor in factors])
    # Only a factor that lies within the groups of a bootstrap is drawn with them.
    if draws and parents_of(codes, count, at_rows(draws.groups, rows)) is not None:
        codes, count = _combined([codes, at_rows(draws.copies, rows)])
    example = np.empty(count, dtype=np.int64)
    example[codes] = np.arange(len(codes))
    levels = [Factor(factor.codes[example], factor.levels).compact() for factor in factors]
    blueprints, columns = zip(*(_term(formula, whole, data, rows) for formula in formulas), strict=True)
    grouping = Grouping(
        tuple(node.text for node in nodes), [own.levels for own in levels], [own.codes for own in levels], [*blueprints]
    )
    if count < 2:
        raise InputError(
            f"the grouping factor {grouping.name} has only one level in the training rows, so it has no variance; "
            "drop its term"
        )
    terms = np.repeat(np.arange(len(columns)), [len(own) for own in columns])
    return grouping, RandomDesign(grouping.name, codes, count, np.vstack(columns), terms)


def _term(formula: str, whole: Blueprint, data: Rows, rows: Array | None) -> tuple[Blueprint, Array]:
    """As among the fixed terms, knots come from all the rows, and levels from those that are used."""
    terms = terms_of(formula, (), whole.context)
    blueprint = Blueprint(formula, terms, whole.context, whole.learned)
    evaluator = blueprint.evaluator(data)
    blueprint.shapes = [shape_of(data, node, evaluator.variable(node), rows, whole.learned) for node in terms.variables]
    return blueprint, blueprint.evaluate(data).matrix(rows)
