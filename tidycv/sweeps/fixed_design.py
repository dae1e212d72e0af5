"""One design on all rows, for a fitter whose answer would change if its columns were rescaled or recombined."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.variables import take
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.linalg.qr import cross_products, inflation_of, inverse_roots, invert_triangle
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.prediction import Prediction
from tidycv.models.protocol import Estimates, PredictionBlock, Setting
from tidycv.models.regression.families import GAUSSIAN, Family
from tidycv.models.regression.fit import as_truth
from tidycv.models.regression.solving.problem import Response, read_response
from tidycv.resample.folds import Folds
from tidycv.sweeps.products import fold_products, rounding_scale
from tidycv.sweeps.targets import predict_targets


class FixedDesign:
    """The design on all rows, which the folds share. `augmented` holds the columns of X, then y less the offset.

    Rows that no fit uses have weight 0, and their missing values are copied from a row that is used, so that no sum is
    NaN. A formula that learns from rows, as by placing knots, is refused, since each fold must learn that for itself.
    """

    def __init__(self, model_frame: ModelFrame, response: Response, family: Family, folds: Folds) -> None:
        self.predictors = predictors = model_frame.predictors
        if predictors.blueprint.learned.varying or predictors.infinite_anywhere or predictors.unseen:
            raise InputError("this formula needs a design for each fold")
        assert model_frame.response
        self.folds, self.family, self.response, self._complete = folds, family, response, model_frame.complete
        self._truth = as_truth(model_frame.response)
        usable, stand_in = response.usable, response.usable.argmax()
        self.weights = np.where(usable, 1.0 if response.weights is None else response.weights, 0)
        self.y = np.where(usable, response.y, response.y[stand_in])
        self.offset = None if predictors.offset is None else np.where(usable, predictors.offset, 0)
        self.augmented = predictors.matrix(spare=1)
        self.augmented[:, ~predictors.present] = self.augmented[:, [stand_in]]
        self.augmented[-1] = self.y if self.offset is None else self.y - self.offset

    @classmethod
    def of(
        cls, formula: str, data: Rows, folds: Folds, *, weights: str | None = None, context: Context | None = None
    ) -> Self:
        """The design of a formula with a numeric response."""
        model_frame = learn(formula, data, context, weights)
        return cls(model_frame, read_response(model_frame, GAUSSIAN), GAUSSIAN, folds)

    def sizes(self, which: Array) -> Array:
        """The number of training rows of positive weight, and of complete ones, as (folds, 2)."""
        flags = np.column_stack((self.response.usable, self._complete))
        return self.folds.train_sums(which, flags.sum(axis=0), lambda rows: flags[rows].sum(axis=1), 2).astype(int)

    def has_every_level(self, which: Array) -> Array:
        """Which of some folds would code their factors as the whole data does."""
        found = np.ones(len(which), dtype=bool)
        for at in self.predictors.blueprint.factors:
            levels = self.predictors.blueprint.shapes[at].width(True)
            codes = np.where(self._complete, self.predictors.arrays[at], levels)

            def tally(lists: Array, codes: Array = codes, levels: int = levels) -> Array:
                return np.array([np.bincount(codes[rows], minlength=levels + 1)[:levels] for rows in lists])

            found &= self.folds.train_sums(which, tally(np.arange(len(codes))[None])[0], tally, 1).all(axis=1)
        return found

    def weighted(self, columns: Array) -> Array:
        return columns if (self.weights == 1).all() else columns * np.sqrt(self.weights)

    def blocks(
        self,
        settings: Sequence[Setting],
        which: Array,
        columns: Array,
        betas: Array,
        done: Array,
        estimates: Callable[[int], Estimates] | None = None,
    ) -> Iterator[PredictionBlock]:
        """The predictions of a run of folds, from coefficients of `columns` in the shape (folds, settings, columns).

        `done` is (folds, settings). `estimates(i)` gives the coefficients of `settings[i]` in every fold.
        """
        folds = self.folds
        rows = folds.rows[folds.slots(which)]
        eta = np.empty((len(settings), len(rows)))
        predict_targets(folds, which, columns, betas, eta, folds.offsets[which[0]])
        if self.predictors.offset is not None:
            eta += self.predictors.offset[rows]
        eta[:, ~self.predictors.present[rows]] = np.nan
        truth = take(self._truth, rows)
        for at, (setting, line) in enumerate(zip(settings, eta, strict=True)):
            mean = line if self.family.is_linear else self.family.mean(line)
            prediction, own = Prediction.of_second(mean, self.response.classes), estimates and partial(estimates, at)
            yield PredictionBlock(setting, truth, prediction, done[:, at], which[0], own)


class FoldTriangles:
    """The R of a QR factorization of each fold's weighted design and response, from its cross-products."""

    def __init__(self, design: FixedDesign) -> None:
        self._design, self._means = design, np.zeros(len(design.augmented))
        if design.predictors.blueprint.terms.intercept:  # centring keeps the cross-products well conditioned
            self._means[1:] = design.augmented[1:] @ design.weights / design.weights.sum()
        self._columns = design.weighted(design.augmented - self._means[:, None])
        self._total = cross_products(self._columns)

    @np.errstate(all="ignore")
    def of(self, which: Array) -> tuple[Array, Array]:
        """The triangles of some folds, (folds, columns + 1, columns + 1), and which of them can be trusted."""
        products = fold_products(self._design.folds, which, self._columns, self._total)
        roots = inverse_roots(products)
        trusted = (
            inflation_of(roots, rounding_scale(self._design.folds, which, products, self._total))
            < MostInflation.FOLD_SEARCH
        )
        triangles = np.array([invert_triangle(root) for root in roots])
        triangles[:, 0] += triangles[:, :1, 0] * self._means  # undoes the centring
        # Nearly collinear folds are not trusted either, since only a real fit can say which column is aliased.
        trusted &= (
            inflation_of(roots[:, 1:-1, :-1], (triangles[:, :, 1:-1] ** 2).sum(axis=1))
            < MostInflation.UNALIASED_IN_SEARCH
        )
        return triangles, trusted & self._design.has_every_level(which)
