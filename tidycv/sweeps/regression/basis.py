"""One well-conditioned basis on all rows, which serves every fold of several formulas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import warn_unseen
from tidycv.linalg.qr import QRFactor
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.protocol import Setting
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.sweeps.design import RegressionDesign
from tidycv.sweeps.products import FoldProducts, Products
from tidycv.sweeps.regression.spans import Spans


@dataclass(eq=False)
class Basis:
    """`columns`, of shape (p, n), that span the union of some settings' designs.

    `augmented` is those columns, then the response less its offset. `spans` says which part each setting uses.
    `qr` factors the union, and `transform` turns that into the basis, or is None if it serves as it is. `positions`
    says where each setting's own columns lie among those that `qr` kept, with -1 for an aliased one.
    With an `absorbed` factor, the basis is that of the other terms, centred within its levels.
    """

    design: RegressionDesign
    settings: list[Setting]
    blueprints: list[Blueprint]
    positions: list[Array]
    spans: Spans
    augmented: Array
    qr: QRFactor
    transform: Array | None
    absorbed: Absorbed | None
    # Those of `augmented`, if `qr` was made from them, which saves least squares a pass over the rows.
    products: FoldProducts | None
    # Flags the rows, if any, that need an aliased column.
    inestimable: Array | None

    @property
    def columns(self) -> Array:
        return self.augmented[:-1]

    @cached_property
    def codes(self) -> Array:
        """Each row's level of the absorbed factor."""
        assert self.absorbed
        return self.absorbed.codes(self.design.predictors)

    def inflation(self, roots: Array, products: Products) -> Array:
        """For each fold and setting, the factor by which the conditioning magnifies rounding in `products`.

        `roots` come from `spans.roots`. The factor is infinite where a fit to the design's own columns could find
        one of them aliased.
        """
        factor = self.spans.inflation(roots, products.squares)
        if self.transform is not None:
            own_squares = ((products.matrices @ self.qr.r) * self.qr.r).sum(axis=1)
            is_relearned = self.design.blueprint.learned.varying
            limit = MostInflation.UNALIASED_IF_RELEARNED if is_relearned else MostInflation.UNALIASED
            with np.errstate(all="ignore"):
                factor[~(self.spans.inflation(self.transform @ roots, own_squares) < limit)] = np.inf
        return factor

    def add_levels(self, which: Array, effects: Array, lacking: Array, eta: Array, done: Array) -> None:
        """Add the absorbed factor to what `predict_targets` wrote, given `effects` of shape (folds, settings, levels).

        `lacking` flags the levels that each fold never trained on.
        """
        assert self.absorbed
        design, folds = self.design, self.design.folds
        slots = folds.slots(which)
        rows = folds.rows[slots]
        fold = np.repeat(np.arange(len(which)), folds.lengths[which])
        codes = self.codes[rows]
        unseen = lacking[fold, codes]
        eta[:, slots] += np.where(unseen, np.nan, effects[fold, :, codes].T)
        # A row that also lacks a predictor may or may not be warned of, so that is left to a real fit.
        done[which[fold[unseen & ~design.predictors.present[rows]]]] = False
        if not np.array_equal(design.response.usable, design.model_frame.complete):  # it may be there with weight 0
            done[which[fold[unseen]]] = False
        name = design.blueprint.terms.variables[self.absorbed.variable].text
        levels = design.blueprint.shapes[self.absorbed.variable].levels or ()
        for code in np.unique(codes[unseen & done[which[fold]].any(axis=1)]):
            warn_unseen(name, levels[code])


def are_acceptable(rows_by_level: Array) -> Array:
    """Which folds a fit would accept, given their rows by level: it needs two levels, and refuses an ID."""
    return ((rows_by_level > 0).sum(axis=1) > 1) & (rows_by_level.max(axis=1) > 1)
