"""One design matrix on all rows, serving every fold of a chain of nested formulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.threads import thread_map
from tidycv.core.variables import Variable, take
from tidycv.formula.model_frame import ModelFrame
from tidycv.linalg.qr import QRFactor, inverse_root
from tidycv.models.base import warn_unseen
from tidycv.models.prediction import Prediction
from tidycv.models.protocol import PredictionBlock, Setting
from tidycv.models.regression.families import Family
from tidycv.models.regression.fit import as_truth
from tidycv.models.regression.problem import Response
from tidycv.resample.folds import Folds, pieces
from tidycv.sweeps.absorbed import Absorbed

# A fit drops a column at a variance inflation of 1e14. Anywhere near that, the fit itself must decide.
NEARLY_ALIASED = 1e13
_RELEARNED = 1e-3  # a wider berth where a fit would learn other columns of the same span


@dataclass(eq=False)
class FullDesign:
    """Task i uses the first `widths[i]` of `columns`, a well-conditioned basis of the design on all rows.

    `augmented` is `columns` and the response less its offset. Rows that no fit uses have weight 0, and rows that
    cannot be predicted hold zeros. `qr` factors the design, and `transform` turns it into the basis.
    With an `absorbed` factor, the design is that of the other terms, centred within its levels.
    """

    settings: list[Setting]
    widths: Array
    model_frame: ModelFrame
    response: Response
    family: Family
    augmented: Array
    qr: QRFactor
    transform: Array | None
    weights: Array | None
    absorbed: Absorbed | None = None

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

    def chunks(self, folds: Folds, values_per_fold: int) -> Iterator[Array]:
        """The folds, in runs that keep the working arrays to some tens of megabytes."""
        step = max(1, 2**22 // values_per_fold)
        return (np.arange(start, min(start + step, len(folds))) for start in range(0, len(folds), step))

    def by_task(self, values: Array) -> Array:
        """Along the last axis, which has an entry per column, the sum over each task's columns."""
        ends = np.unique(self.widths)
        if len(ends) == 1:
            return np.repeat(values[..., : ends[0]].sum(axis=-1, keepdims=True), len(self.widths), axis=-1)
        return np.where(self.widths > 0, np.cumsum(values, axis=-1)[..., self.widths - 1], 0)

    def inflation(self, roots: Array, products: Array, squares: Array) -> Array:
        """For each fold and task, the factor by which the fold's conditioning magnifies rounding in `products`.

        `roots` are the folds' inverse triangles, and `squares` the sums of squares of the columns on all rows.
        It is infinite where a fit could find an aliased column.
        """

        def worst(inverse: Array, sizes: Array) -> Array:
            return (self.by_task(inverse**2) * sizes[..., None]).max(axis=1, initial=0)

        with np.errstate(all="ignore"):
            factor = worst(roots, squares)
            if self.transform is not None:
                sizes = ((products @ self.qr.r) * self.qr.r).sum(axis=1)
                limit = NEARLY_ALIASED * (_RELEARNED if self.model_frame.predictors.blueprint.learned.varying else 1)
                factor[~(worst(self.transform @ roots, sizes) < limit)] = np.inf
        return np.where(np.isnan(factor), np.inf, factor)

    def predict(self, folds: Folds, which: Array, betas: Array, out: Array) -> None:
        """Write each task's linear predictors for the targets of some folds, given coefficients by fold and task."""

        def write(piece: tuple[Array, int, Array]) -> None:
            part, start, rows = piece
            block = self.columns.take(rows, axis=1).transpose(1, 0, 2)
            with np.errstate(all="ignore"):
                values = (betas[part - which[0]] @ block).transpose(1, 0, 2)
            starts, length = folds.offsets[part] + start, rows.shape[1]
            if len(part) == 1:
                out[:, starts[0] : starts[0] + length] = values[:, 0]
            else:
                out[:, starts[:, None] + np.arange(length)] = values

        work = pieces(folds.targets, which, max(1, 2**17 // max(len(self.columns), len(self.settings))))
        list(thread_map(write, work, folds.lengths[which].sum() * len(self.columns)))

    def add_levels(self, folds: Folds, which: Array, effects: Array, lacking: Array, out: Array, done: Array) -> None:
        """Add the absorbed factor to `predict`'s output, given effects by fold, task and level."""
        assert self.absorbed
        slots, fold = folds.slots(which), np.repeat(np.arange(len(which)), folds.lengths[which])
        codes = self.absorbed.codes[folds.rows[slots]]
        unseen = lacking[fold, codes]
        out[:, slots] += np.where(unseen, np.nan, effects[fold, :, codes].T)
        # Where the level is the only thing amiss with a row, a fit would say just this.
        done[which[fold[unseen & ~self.model_frame.predictors.present[folds.rows[slots]]]]] = False
        for code in np.unique(codes[unseen & done[which[fold]].any(axis=1)]):
            warn_unseen(self.absorbed.name, self.absorbed.levels[code])

    def finish(self, folds: Folds, eta: Array, done: Array) -> Iterator[PredictionBlock]:
        """The results, given each task's linear predictors without the offset, and the cells that were solved."""
        right = self.model_frame.predictors
        if right.offset is not None:
            eta += right.offset[folds.rows]
        if not right.present.all():
            eta[:, ~right.present[folds.rows]] = np.nan
        # Such rows give a warning or an error, which is for a real fit to raise.
        doubtful = [flags for _, flags in right.infinite] + [lost.codes >= 0 for _, lost in right.unseen]
        if doubtful:
            done = done & ~folds.any_target(np.any(doubtful, axis=0)[folds.rows])[:, None]
        assert self.model_frame.response
        truth: Variable = take(as_truth(self.model_frame.response), folds.rows)
        for setting, line, solved in zip(self.settings, eta, done.T, strict=True):
            with np.errstate(all="ignore"):
                mean = line if self.family.link_name == "identity" else self.family.link.inverse(line)
            if self.family.link_name != "identity":  # an undefined mean is a failure, which a real fit reports
                solved = solved & ~folds.any_target(np.isnan(mean) & ~np.isnan(line))
            yield PredictionBlock(setting, truth, Prediction.of_second(mean, self.response.classes), solved)


def fold_products(folds: Folds, which: Array, columns: Array, total: Array) -> Array:
    """The cross-products of `columns` over the training rows of some folds."""

    def add_up(rows: Array) -> Array:
        block = columns.take(rows, axis=1).transpose(1, 0, 2)
        return block @ block.transpose(0, 2, 1)

    return folds.train_sums(which, total, add_up, len(columns))


def inverse_roots(products: Array) -> Array:
    return np.array([inverse_root(matrix) for matrix in products])
