"""Sweep again the folds that lose rank, together with the others that lack the same things.

A training part may lack a level, or every row where a sparse column differs from its usual value. It then has other
columns than the basis on all rows. Folds that lack the same things have the same columns as each other, which are
those of a basis on the rows that any of them trains on.
"""

from collections.abc import Callable, Iterator

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.syntax.parser import Node
from tidycv.models.protocol import Tick
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldLevelSums
from tidycv.sweeps.regression.basis import Basis
from tidycv.sweeps.regression.fits import SweptFits
from tidycv.sweeps.regression.unions import bases_for

_SETUP_ROWS = 2000  # a fit costs as much to set up as to read this many rows


def sweep_basis(basis: Basis, solve: Callable[[Basis, Tick], SweptFits], tick: Tick) -> SweptFits:
    """The fits that `solve` makes on a basis, completed by those that it can make on others."""
    fits = solve(basis, tick)
    design, folds = basis.design, fits.folds
    left = np.flatnonzero(~fits.done.all(axis=1) & design.is_open)
    if basis.absorbed or not _is_worth_a_basis(folds, left):
        return fits
    for which in _alike_in_what_they_lack(design, left):
        if not _is_worth_a_basis(folds, which):
            continue
        some = Folds(folds.data, [folds.train[fold] for fold in which], [folds.targets[fold] for fold in which])
        settings = [basis.settings[at] for at in np.flatnonzero(~fits.done[which].all(axis=0))]
        for other in bases_for(settings, design.predictors.data, some, design.family, _trained_on(some)):
            fits.adopt(which, solve(other, lambda _: None))
    return fits


def _is_worth_a_basis(folds: Folds, which: Array) -> bool:
    """Whether fitting these folds one by one would cost more than a few passes over all the rows."""
    return bool((folds.train_sizes[which] + _SETUP_ROWS).sum() > 3 * (folds.data.height + _SETUP_ROWS))


def _trained_on(folds: Folds) -> Array:
    """Flag the rows that any fold trains on."""
    flags = np.zeros(folds.data.height, dtype=bool)
    for cell in folds.train:
        flags[cell.idx] = True
    return flags


def _alike_in_what_they_lack(design: RegressionDesign, which: Array) -> Iterator[Array]:
    """Those of some folds that lack anything, in groups."""
    complete = design.model_frame.complete
    lacks = [np.zeros((len(which), 1), dtype=bool)]
    can_relearn = np.ones(len(which), dtype=bool)
    for at, values in enumerate(design.predictors.arrays):
        is_factor = at in design.blueprint.factors
        codes = np.maximum(values, 0) if is_factor else _is_unusual(np.atleast_2d(values)[0], complete)
        if codes is None:
            continue
        counts = FoldLevelSums(design.folds, codes, int(codes.max()) + 1, complete[None])
        lacks.append((counts.of(which)[:, 0] == 0) & (counts.total > 0))
        has_own_levels = is_factor and design.blueprint.shapes[at].kind != "logical"
        if has_own_levels and not _takes_any_levels(design.blueprint.terms.variables[at]):
            can_relearn &= ~lacks[-1].any(axis=1)
    patterns = np.hstack(lacks)
    groups: dict[bytes, list[int]] = {}
    for at in np.flatnonzero(can_relearn & patterns.any(axis=1)).tolist():
        groups.setdefault(patterns[at].tobytes(), []).append(at)
    return (which[places] for places in groups.values())


def _is_unusual(values: Array, complete: Array) -> Array | None:
    """1 where a column differs from the value that most rows have, or None if there is no such value."""
    usual = np.median(values[complete])
    is_unusual = values != usual
    return is_unusual.astype(np.int64) if is_unusual[complete].mean() < 0.5 else None


def _takes_any_levels(node: Node) -> bool:
    """A factor such as `relevel(g, "a")` names a level, and only a real fit can say what it does without that."""
    return node.kind == "name" or (node.calls("factor") and [arg.kind for arg in node.args] == ["name"])
