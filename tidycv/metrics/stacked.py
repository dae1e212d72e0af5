"""The predictions of a results frame, ready to be compared and scored."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, offsets_of, ranges
from tidycv.core.checks import InputError, KindError
from tidycv.core.frames import column
from tidycv.core.levels import group_codes
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.schema import as_results, finishers, nest, unnest
from tidycv.core.scheme import SchemeKind, kind_named_by
from tidycv.fitting.lazy_model import LazyModel
from tidycv.fitting.predictions import flat_predictions
from tidycv.metrics.classes import accuracy, log_loss
from tidycv.metrics.direct import require_weights, weights_for
from tidycv.metrics.fields import by_fit, field, is_zero_one, lacks_probability
from tidycv.metrics.metric import Metric, require_metrics
from tidycv.metrics.numeric import mae, rmse
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.prediction import Classes


def held_out(results: pl.DataFrame, verb: str) -> pl.DataFrame:
    """The held-out fits, for a verb that pools those of each candidate. Validation and test rows are never pooled."""
    results = finishers(results).filter(pl.col("set") != "train")
    if len(mixed := results["candidate", "set"].filter(pl.col("set").n_unique().over("candidate") > 1)):
        raise InputError(
            f"{verb} would mix the validation and the test rows of {mixed['candidate'][0]}; "
            "choose one set, with results.filter(set='valid') or results.filter(set='test')"
        )
    return results


class StackedPredictions:
    """The predictions of all the fits in a results frame, end to end in the frame `flat`.

    A fit is one row of the results: a candidate on one resample. `lengths` says how many predictions each fit has.
    `scored` flags the predictions that count towards scores, and is None if all do.
    """

    def __init__(self, results: pl.DataFrame) -> None:
        self.results = as_results(results, "set", "predictions")
        self.flat, self.lengths = unnest(self.results["predictions"])
        self.failed = self.results["predictions"].is_null().to_numpy()
        self.scored: Array | None = None
        if self.flat["truth"].has_nulls() or self.flat["pred"].has_nulls():
            self.scored = (self.flat["truth"].is_not_null() & self.flat["pred"].is_not_null()).to_numpy()

    def codes(self, *columns: str) -> Array:
        """Number the distinct values of some columns in order of appearance, and give each fit's number."""
        return group_codes([self.results[name] for name in columns])[0]

    @cached_property
    def candidate(self) -> Array:
        """The number of each fit's candidate."""
        return self.codes("candidate")

    @cached_property
    def resample(self) -> Array:
        """The number of each fit's resample. Its training rows and its held-out rows get different numbers."""
        return self.codes("id", "set")

    def cells(self, fits: Array) -> list[Resample | None]:
        """A cell of each of some fits' resamples, or None where the results have lost their Object columns."""
        sides = [side for side in ("test", "train") if side in self.results.columns]
        return self.results[sides[0]].gather(fits).to_list() if sides else [None] * len(fits)

    def kinds(self, fits: Array) -> list[SchemeKind]:
        """The kind of scheme that drew each of some fits' resamples."""
        schemes = [None if cell is None else cell.scheme for cell in self.cells(fits)]
        if all(schemes):
            return [scheme.kind for scheme in schemes if scheme]
        named = (kind_named_by(name) or "folds" for name in self.results["id"].gather(fits))
        return [scheme.kind if scheme else kind for scheme, kind in zip(schemes, named, strict=True)]

    @cached_property
    def holds_out_single_rows(self) -> Array:
        """Flag the fits of each candidate that has several held-out parts, all of one row, as a one-step backtest."""
        is_held_out = (self.results["set"] != "train").to_numpy() & ~self.failed
        has_several = np.bincount(self.candidate, is_held_out)[self.candidate] > 1
        return has_several & ~self.across_candidate(is_held_out & (self.lengths != 1))

    @cached_property
    def leaves_one_out(self) -> Array:
        """Flag the fits that hold out single rows, other than the next in time."""
        flags = self.holds_out_single_rows.copy()
        flags[flags] = [kind != "windows" for kind in self.kinds(np.flatnonzero(flags))]
        return flags

    def across_candidate(self, flags: Array) -> Array:
        """Flag every fit of each candidate that has a flagged fit."""
        return np.bincount(self.candidate, flags)[self.candidate] > 0

    def label(self, fit: int | np.integer) -> str:
        return str(self.results["candidate"][int(fit)])

    def count(self, flags: Array) -> Array:
        """How many of each fit's predictions are flagged."""
        return np.diff(np.searchsorted(np.flatnonzero(flags), offsets_of(self.lengths)))

    @property
    def scored_lengths(self) -> Array:
        return self.lengths if self.scored is None else self.lengths - self.count(~self.scored)

    def keep_common_rows(self) -> None:
        """Score only the rows that every candidate without a failure predicted."""
        if self.scored is not None:
            rows = self.flat["row"].to_numpy()
            keys = np.repeat(self.resample, self.lengths) * (int(rows.max()) + 1) + rows
            is_ranked = np.repeat(~self.across_candidate(self.failed), self.lengths)
            self.scored = self.scored & ~np.isin(keys, keys[~self.scored & is_ranked])

    def _data_rows(self, name: str) -> list[Rows]:
        """The data rows behind the predictions: one part for each run of fits that share a data frame."""
        if "train" not in self.results.columns:
            raise InputError(f"{name!r} is in the data, which these results lack; keep their `train` column")
        frames = [train.data for train in self.results["train"].to_list()]
        rows, offsets, parts = self.flat["row"].to_numpy(), offsets_of(self.lengths), []
        for _, run in groupby(range(len(frames)), key=lambda fit: id(frames[fit])):
            fits = list(run)
            parts.append(Rows(frames[fits[0]]).subset(rows[offsets[fits[0]] : offsets[fits[-1] + 1]]))
        return parts

    def data_column(self, name: str, argument: str = "columns") -> pl.Series:
        """A column of the data, with the value in each prediction's own row."""
        # The values lose their name, which polars might read as a pattern.
        parts = [column(part.frame, name, argument).alias("").gather(part.idx) for part in self._data_rows(name)]
        return pl.concat(parts)

    def complete(
        self, weights: Sequence[str], pools: Array | None, more: Sequence[pl.Series] = ()
    ) -> tuple[pl.DataFrame, Array]:
        """The scored predictions beside some columns of weights, and any `more` columns; and how many each fit has.

        `pools` gives each fit a number from 0. The fits that share a number then count as one.
        """
        flat, lengths = self.flat.hstack(list(more)), self.scored_lengths
        for name in weights:
            parts = [weights_for(part.whole, name).gather(part.idx) for part in self._data_rows(name)]
            flat = flat.with_columns(pl.concat(parts))
        if self.scored is not None:
            flat = flat.filter(self.scored)
        if pools is not None:
            if (np.diff(pools) < 0).any():
                order = np.argsort(pools, kind="stable")
                flat = flat[ranges(offsets_of(lengths)[order], lengths[order])]
            lengths = np.bincount(pools, lengths).astype(np.int64)
        return require_weights(flat, weights), lengths

    def regrouped(self, fits: Array, places: Array, lengths: Array) -> "StackedPredictions":
        """Some `fits`, which may repeat, with other predictions: those at `places` in `flat`, `lengths` at a time."""
        results = self.results.drop("predictions")[fits]
        regrouped = StackedPredictions(
            results.hstack([nest(self.flat[places], offsets_of(lengths), self.failed[fits])])
        )
        regrouped.scored = None if self.scored is None else self.scored[places]
        return regrouped

    def model(self, fit: int) -> Model:
        """The model of one fit, to predict other rows with."""
        model = self.results["model"][fit]
        return model.for_predicting() if isinstance(model, LazyModel) else adapt(model)

    @cached_property
    def gives_only_classes(self) -> Array:
        """Flag the fits of classifiers that give no probabilities."""
        flat = self.flat
        if not flat["truth"].dtype.is_float():
            return self.count(lacks_probability(flat).to_numpy()) > 0
        # Beside a regression's numbers, such classes became 0.0 and 1.0. One nearest neighbour gives the same
        # numbers as probabilities, so only the model can tell which they are.
        is_graded = ~is_zero_one(field("pred"))
        if "prob" in flat.columns:
            is_graded |= field("prob").is_not_null().any()
        flags = ~self.across_candidate(by_fit(flat, self.lengths, is_graded).to_numpy()) & (self.lengths > 0)
        if not {"model", "train", "test"} <= set(self.results.columns):
            return flags & ("prob" in flat.columns)
        for candidate in np.unique(self.candidate[flags]):
            fit = int((flags & (self.candidate == candidate)).argmax())
            if self.model(fit).prediction(Rows.of(self.results["test"][fit]), "null").has_prob:
                flags[self.candidate == candidate] = False
        return flags

    def for_ranking(self) -> "StackedPredictions":
        """These predictions, with a decision function in `prob` for the fits that have one and no probabilities.

        The results do not store such scores, so those models predict their rows again.
        """
        if "prob" not in self.flat.columns or not {"model", "train"} <= set(self.results.columns):
            return self
        if not self.gives_only_classes.any():
            return self
        dtype, offsets = self.flat["truth"].dtype, offsets_of(self.lengths).tolist()
        pieces = [self.flat["prob"][start:end] for start, end in pairwise(offsets)]
        for fit in np.flatnonzero(self.gives_only_classes).tolist():
            rows = self.flat["row"][offsets[fit] : offsets[fit + 1]].to_numpy()
            with gather_notices():  # they were given when the results were made
                scored = self.model(fit).scored(Rows(self.results["train"][fit].data).subset(rows), "null")
            if scored.prediction.scores is None:
                return self
            classes = Classes(tuple(dtype.categories)) if isinstance(dtype, pl.Enum) else scored.prediction.classes
            pieces[fit] = flat_predictions([(0, scored.for_ranking())], classes, len(rows))[-1]
        ranked = copy.copy(self)
        ranked.flat = self.flat.with_columns(prob=pl.concat(pieces, rechunk=True))
        ranked.gives_only_classes = np.zeros_like(self.gives_only_classes)
        return ranked

    def require_probabilities(self, verb: str) -> None:
        if self.gives_only_classes.any():
            raise KindError(
                f"{verb} needs probabilities, but {self.label(self.gives_only_classes.argmax())} gives only classes; "
                "give the model a .probabilities(data) method, filter it out, or use accuracy"
            )

    def metrics(self, given: Sequence[Metric]) -> list[Metric]:
        """The metrics asked for, or the defaults for this kind of prediction."""
        if given:
            return require_metrics(given)
        if self.flat["truth"].dtype.is_float():
            return [rmse, mae]
        return [accuracy] if self.gives_only_classes.any() else [log_loss, accuracy]
