"""What a model predicts for some rows when one of their columns is replaced."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, NotOffered, brief
from tidycv.core.frames import to_floats
from tidycv.core.levels import is_text
from tidycv.core.rows import AlteredRows, Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.models.boundary.foreign import adapt
from tidycv.models.inference.intervals import linearization_of
from tidycv.models.protocol import HasFormula, has
from tidycv.verbs.grids import predictors_of

# Few rows are predicted in several versions at a time, since each call of a model has a fixed cost.
_BATCH_ROWS = 8192


class Predicted(NamedTuple):
    """The predictions `values`, (outputs, rows), and their `gradient` as in a `Linearization`, if there is one."""

    values: Array
    gradient: Callable[[Array], Array] | None = None

    @property
    def present(self) -> Array:
        """Which rows have a prediction."""
        return ~np.isnan(self.values[0])

    @one_blas_thread()
    def total(self, weights: Array) -> Array:
        """For each output, the weighted sum of the predictions, and then its gradient: (outputs, 1 + parameters).

        Sums and differences of such totals are totals too. Without a gradient, there is one parameter, of NaN.
        """
        with np.errstate(invalid="ignore"):
            sums = self.values @ weights
        if not np.isfinite(sums).all():  # a row without weight must not spoil them
            sums = np.where(weights == 0, 0, self.values) @ weights
        return np.column_stack([sums, self.gradient(weights) if self.gradient else np.full(len(sums), np.nan)])

    def part(self, rows: slice) -> "Predicted":
        def gradient(weights: Array) -> Array:
            assert self.gradient
            padded = np.zeros(self.values.shape[1])
            padded[rows] = weights
            return self.gradient(padded)

        return Predicted(self.values[:, rows], self.gradient and gradient)


def estimate_and_error(total: Array) -> Array:
    """From a `total`, the estimates and their standard errors by the delta method: (2, outputs)."""
    return np.array([total[:, 0], np.linalg.norm(total[:, 1:], axis=1)])


class Predictor:
    """Predicts altered rows with one model.

    There is one output: the number that the model predicts, or the probability of the second of two classes. With
    more classes, each is an output. A classifier without probabilities gives 1 for its choice, and 0 for the rest.
    """

    def __init__(self, model: Any, frame: pl.DataFrame) -> None:
        self.model = adapt(model)
        self._predictors = predictors_of(frame, self.model) if has(self.model, HasFormula) else {}
        with gather_notices():  # the altered rows give the warnings that matter
            trial = self.model.prediction(Rows(frame.head(100)), "error")
        self.labels = trial.classes.labels if trial.classes else ()
        self._has_prob = trial.has_prob
        self._may_have_gradient = True

    def serves_as_levels(self, values: pl.Series) -> bool:
        """Whether a column holds levels, or numbers that the model's formula takes as levels."""
        return is_text(values) or values.dtype == pl.Boolean or self._predictors.get(values.name, False)

    def class_column(self, outputs: Array) -> list[pl.Series]:
        """The column `class` for a table whose rows are about these `outputs`, or nothing if there is only one."""
        if len(self.labels) <= 2:
            return []
        return [pl.Series("class", self.labels).gather(outputs)]

    def on_versions(
        self, original: Rows, name: str, versions: Sequence[pl.Series], *, errors: bool = True
    ) -> Iterator[Predicted]:
        """The predictions with each of `versions` as the column `name`. Each has a value per row, or one for all."""
        n = len(original)
        step = max(1, _BATCH_ROWS // n)
        for start in range(0, len(versions), step):
            batch = versions[start : start + step]
            columns = [values if len(values) == n else values.new_from_index(0, n) for values in batch]
            rows = AlteredRows(copies_of(original, len(batch)), pl.concat(columns, rechunk=True).alias(name))
            found = self._predicted(rows, errors)
            if len(batch) == 1:
                yield found
            else:
                yield from (found.part(slice(at * n, (at + 1) * n)) for at in range(len(batch)))

    def _predicted(self, rows: Rows, errors: bool) -> Predicted:
        if errors and self._may_have_gradient:
            with suppress(NotOffered):
                values, gradient = linearization_of(self.model, rows, "error")
                return Predicted(_outputs(values), lambda weights: _outputs(gradient(weights)))
            self._may_have_gradient = False
        if len(self.labels) > 2 and self._has_prob:
            return Predicted(self.model.predict_as(rows, "prob", "error").to_numpy().T)
        if len(self.labels) == 2 and self._has_prob:
            return Predicted(to_floats(self.model.predict_as(rows, "response", "error"))[None])
        found = self.model.prediction(rows, "error")
        if not self._has_prob and (not found.classes or found.classes.labels != self.labels):
            raise NotOffered(f"the classes of {brief(self.model)} are not known; give it .probabilities(data)")
        return Predicted(_outputs(found.values))


def _outputs(values: Array) -> Array:
    """A line for each output. Of two classes, only the second is one."""
    lines = np.atleast_2d(values)
    return lines[1:] if len(lines) == 2 else lines


def copies_of(original: Rows, count: int) -> Rows:
    """The rows of a whole frame, `count` times over."""
    if count == 1:
        return original
    return original.remember(("copies", count), lambda: Rows(pl.concat([original.frame] * count, rechunk=True)))


def report_left_out(what: str, used: int, given: int) -> None:
    """Say how many of the `given` rows are in no average."""
    if not used:
        raise InputError(f"the model predicts no row for {what}; check the predictors for missing or invalid values")
    if used < given:
        warn(f"{given - used:,} of {given:,} rows are left out of the averages, for want of a value or a prediction")
