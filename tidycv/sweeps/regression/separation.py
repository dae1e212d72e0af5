"""A column of zeros and ones that separates: all the rows on one side of it have no events, or only events.

Its coefficient is infinite, so the means of those rows are at the edge of their range. The other coefficients are
those of a fit to the other rows.
"""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.syntax.parser import Node
from tidycv.models.regression.solving.absorbed import Absorbed, eta_at_edges
from tidycv.sweeps.regression.basis import Basis

_NEAR = 1e-9  # how far from the edge a real fit may leave a mean that the sweep puts there


@dataclass(frozen=True, eq=False)
class Separation:
    """Flags for the `rows` at the edge and the `usable` rows. `side` is -1 or 1, and `eta` is at that edge."""

    rows: Array
    usable: Array
    side: int
    eta: float

    @staticmethod
    def find(basis: Basis) -> "Separation | None":
        """The first such column that is a term of every formula, and is in no interaction."""
        design, family = basis.design, basis.design.family
        is_plain = design.response.weights is None and not (basis.absorbed or basis.qr.aliasing)
        if not (family.can_separate and is_plain) or design.folds.are_small:
            return None
        for node, values in zip(design.blueprint.terms.variables, design.predictors.arrays, strict=True):
            if values.dtype.kind != "f" or values.ndim > 1 or values[design.response.usable.argmax()] not in (0, 1):
                continue
            if not np.isin(values[design.is_predictable], (0, 1)).all() or not _is_a_main_effect(node, basis):
                continue
            sides = Absorbed(0, 2).edges((values == 1) * 1, family, design.y, design.row_weights[None])[0]
            if np.count_nonzero(sides) == 1:
                rows = design.is_predictable & (values == np.abs(sides).argmax())
                side = sides.sum()
                return Separation(rows, design.response.usable, side, float(eta_at_edges(family, design.y, side)))
        return None

    def is_reached(self, basis: Basis, which: Array, betas: Array) -> Array:
        """Whether the real fits of some folds would put all these rows at the edge: (folds, settings).

        A fit stops when the rows that it trains on are there, and a held-out row may lie far short of those.
        """
        design = basis.design
        eta = betas @ basis.columns[:, self.rows]
        if design.offset is not None:
            eta += design.offset[self.rows]
        outwards = self.side * eta
        is_trained_on = (design.folds.counts(which) * self.usable)[:, None, self.rows] > 0
        lag = np.where(is_trained_on, outwards, np.inf).min(axis=2) - outwards.min(axis=2)
        gap = design.family.mean(self.eta - self.side * lag) - design.family.mean(np.array(self.eta))
        return np.abs(gap) < _NEAR


def _is_a_main_effect(node: Node, basis: Basis) -> bool:
    """Whether every formula has a variable as a term of its own, and in no other."""
    for blueprint in basis.blueprints:
        variables = blueprint.terms.variables
        sizes = [len(coding) for coding in blueprint.codings if any(variables[at] == node for at, _ in coding)]
        if sizes != [1]:
            return False
    return True
