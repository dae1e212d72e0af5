"""One design matrix on all rows, which serves every fold of several formulas."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.threads import thread_map
from tidycv.core.variables import Variable, take
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import warn_unseen
from tidycv.formula.model_frame import ModelFrame
from tidycv.linalg.qr import QRFactor
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.prediction import Prediction
from tidycv.models.protocol import Estimates, PredictionBlock, Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.fit import as_truth
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.problem import Response
from tidycv.resample.folds import Folds
from tidycv.sweeps.regression.spans import Spans


@dataclass(eq=False)
class FullDesign:
    """The union of some settings' designs, as a well-conditioned basis `columns` of shape (p, n).

    `augmented` is that basis, then the response less its offset. `spans` says which part each setting uses, and
    `positions` where its own columns lie among those that `qr` kept, or -1.
    `qr` factors the design, and `transform` turns it into the
    basis, or is None if it serves as it is. Rows that no fit uses have weight 0, and rows that cannot be predicted
    hold zeros. With an `absorbed` factor, the design is that of the other terms, centred within its levels.
    """

    settings: list[Setting]
    blueprints: list[Blueprint]
    positions: list[Array]
    spans: Spans
    model_frame: ModelFrame
    response: Response
    family: Family
    augmented: Array
    qr: QRFactor
    transform: Array | None
    weights: Array | None
    absorbed: Absorbed | None
    # The cross-products of the rows that each fold leaves out, if `qr` was made from their sum.
    held_out_products: Array | None = None

    @property
    def columns(self) -> Array:
        return self.augmented[:-1]

    @cached_property
    def row_weights(self) -> Array:
        """`weights`, as an array even where all are 1."""
        return np.ones(self.augmented.shape[1]) if self.weights is None else self.weights

    @cached_property
    def y(self) -> Array:
        usable, y = self.response.usable, self.response.y
        return y if self.weights is None else np.where(usable, y, y[usable.argmax()])

    @cached_property
    def offset(self) -> Array | None:
        offset = self.model_frame.predictors.offset
        return None if offset is None else np.where(np.isfinite(offset), offset, 0)

    @cached_property
    def codes(self) -> Array:
        """Each row's level of the absorbed factor."""
        assert self.absorbed
        return self.absorbed.codes(self.model_frame.predictors)

    def inflation(self, roots: Array, products: Array, squares: Array) -> Array:
        """For each fold and setting, the factor by which the conditioning magnifies rounding in `products`.

        `roots` come from `spans.roots`, and `squares` (folds, p) is what the rounding is relative to. The factor is
        infinite where a fit to the design's own columns could find one of them aliased.
        """
        factor = self.spans.inflation(roots, squares)
        if self.transform is not None:
            own_squares = ((products @ self.qr.r) * self.qr.r).sum(axis=1)
            is_relearned = self.model_frame.predictors.blueprint.learned.varying
            limit = MostInflation.UNALIASED_IF_RELEARNED if is_relearned else MostInflation.UNALIASED
            with np.errstate(all="ignore"):
                factor[~(self.spans.inflation(self.transform @ roots, own_squares) < limit)] = np.inf
        return factor

    def add_levels(self, folds: Folds, which: Array, effects: Array, lacking: Array, out: Array, done: Array) -> None:
        """Add the absorbed factor to what `predict_targets` wrote, given `effects` of shape (folds, settings, levels).

        `lacking` flags the levels that each fold never trained on.
        """
        assert self.absorbed
        blueprint, variable = self.model_frame.predictors.blueprint, self.absorbed.variable
        slots, fold = folds.slots(which), np.repeat(np.arange(len(which)), folds.lengths[which])
        codes = self.codes[folds.rows[slots]]
        unseen = lacking[fold, codes]
        out[:, slots] += np.where(unseen, np.nan, effects[fold, :, codes].T)
        # A row that also lacks a predictor may or may not be warned of, so that is left to a real fit.
        done[which[fold[unseen & ~self.model_frame.predictors.present[folds.rows[slots]]]]] = False
        if not np.array_equal(self.response.usable, self.model_frame.complete):  # it may be there with weight 0
            done[which[fold[unseen]]] = False
        for code in np.unique(codes[unseen & done[which[fold]].any(axis=1)]):
            warn_unseen(blueprint.terms.variables[variable].text, (blueprint.shapes[variable].levels or ())[code])

    def finish(
        self, folds: Folds, eta: Array, done: Array, estimates: Sequence[Callable[[], Estimates] | None]
    ) -> Iterator[PredictionBlock]:
        """The results, given linear predictors (settings, targets) without the offset, and `done` (folds, settings)."""
        predictors = self.model_frame.predictors
        if predictors.offset is not None:
            eta += predictors.offset[folds.rows]
        if not predictors.present.all():
            eta[:, ~predictors.present[folds.rows]] = np.nan
        # Such rows give a warning or an error, which is for a real fit to raise.
        doubtful = [flags for _, flags in predictors.infinite] + [lost.codes >= 0 for _, lost in predictors.unseen]
        if doubtful:
            done = done & ~folds.any_target(np.any(doubtful, axis=0)[folds.rows])[:, None]
        assert self.model_frame.response
        truth: Variable = take(as_truth(self.model_frame.response), folds.rows)
        is_identity = self.family.link_name == "identity"
        means = eta if is_identity else thread_map(self.family.mean, eta, eta.size * (eta.shape[1] > 10_000))
        for setting, line, mean, solved, own in zip(self.settings, eta, means, done.T, estimates, strict=True):
            if self.family.link_name == "1/mu^2":  # an undefined mean is a failure, which a real fit reports
                solved = solved & ~folds.any_target(np.isnan(mean) & ~np.isnan(line))
            yield PredictionBlock(setting, truth, Prediction.of_second(mean, self.response.classes), solved, 0, own)
