"""Predictions beside their truth, and the rows that a score leaves out."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, listing
from tidycv.core.levels import Factor
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.variables import Variable, missing, take
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.syntax.writing import names_in
from tidycv.formula.values import per_row
from tidycv.models.outputs.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Scored:
    """Predictions beside their truth."""

    truth: Variable
    prediction: Prediction

    def take(self, rows: Array) -> "Scored":
        """Some of the rows."""
        return Scored(take(self.truth, rows), self.prediction.take(rows))

    def for_ranking(self) -> "Scored":
        """These predictions with any scores in place of probabilities, for what reads only the order of the rows."""
        found = self.prediction
        if found.scores is None:
            return self
        return Scored(self.truth, replace(found, values=found.scores, has_prob=True, chosen=found.best()))

    def checked(self, data: Rows) -> "Scored":
        """Refuse a truth on `data` that the predictions cannot be compared with."""
        truth = self.truth
        if isinstance(truth, Factor):
            if not self.prediction.classes:
                raise KindError(
                    f"the model predicts numbers, but the response is text, such as {listing(truth.used(), 2)}"
                )
        elif truth.values.ndim != 1:
            raise KindError("the response has several columns; give the model a .response(data) method")
        elif (infinite := np.isinf(truth.values)).any():
            raise InputError(*data.row_error(infinite, "the response is infinite", "drop that row").args)
        return self

    def require_defined(self, data: Rows) -> "Scored":
        """Refuse to go on to a score that would leave out the rows of `data` on which the model breaks down."""
        undefined = self.prediction.undefined
        if undefined is not None and (undefined := undefined & ~missing(self.truth)).any():
            problem = f"{undefined.sum():,} predictions are undefined (NaN) although their inputs are complete, first"
            fix = "leaving them out would flatter the score, so use a model or a link that is defined there"
            raise InputError(*data.row_error(undefined, problem, fix).args)
        return self

    def numeric_truth(self) -> Array:
        """The truth as numbers; for two classes, 1 for the second."""
        classes = self.prediction.classes
        if classes is None:
            return per_row(self.truth)
        if len(classes.labels) != 2:
            raise KindError(f"this needs numbers or two classes, not {len(classes.labels)}; use confusion_matrix")
        codes = classes.codes(self.truth)
        return np.where(codes < 0, np.nan, codes)

    def residuals(self) -> Array:
        """Truth minus prediction; for two classes, in terms of the second."""
        return self.numeric_truth() - (self.prediction.values[1] if self.prediction.classes else self.prediction.values)


def warn_of_unscored(
    formulas: Iterable[str], data: Rows, unscored: Array, predicted: Array, others: Iterable[str] = ()
) -> None:
    """Say how many of the rows that a score leaves out lack an input, and in which columns.

    `unscored` and `predicted` flag rows of `data`. The inputs are the columns of the `formulas`, and the `others`.
    A predictor is not to blame if a row with a gap in it has a prediction, since a recipe or the model then fills it.
    """
    names, responses = set(others), set()
    for formula in formulas:
        with suppress(InputError):
            responses.update(parse_response(formula).names())
        try:
            names.update(names_in(formula))
        except InputError:
            names.add(".")
    gaps = {name: data.missing(name) for name in data.frame.columns if name in names or "." in names}
    gaps = {name: flags for name, flags in gaps.items() if (flags & unscored).any()}
    blamed = [name for name, flags in gaps.items() if name in responses or not (flags & predicted).any()]

    def rows_with_gaps(columns: Iterable[str]) -> int:
        return int((np.any([gaps[name] for name in columns], axis=0) & unscored).sum())

    explained = rows_with_gaps(blamed)
    if explained:
        fix = "drop those rows first"
        if not responses.issuperset(blamed):
            fix = (
                f"fill a predictor inside the folds with recipe(...).step_impute_median() or .step_unknown(), or {fix}"
            )
        warn(f"{explained:,} rows are not scored, because they have missing values in {listing(blamed)}; {fix}")
    if rest := rows_with_gaps(gaps) - explained:
        warn(f"{rest:,} rows are not scored, because they lack their truth or their prediction")
