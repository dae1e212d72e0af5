"""Nearest neighbours on many folds. The rows are coded once, and one search in each fold serves every k.

A fold that would code its rows in another way is left to `knn.predict_many`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array, distinct_rows, rows_unless_all
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.core.running.progress import Tick
from tidycv.core.running.threads import thread_map
from tidycv.core.variables import take
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.model import spread
from tidycv.models.neighbors.knn import groups_over_k
from tidycv.models.neighbors.leave_one_out import leave_one_out
from tidycv.models.neighbors.space import Neighborhood, Options, Space, as_prediction, as_votes, response_to_vote_on
from tidycv.models.protocol import PredictionBlock, Setting
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import SharedDesign


def sweep_knn(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    if folds.are_small:
        return
    for group, ks, options in groups_over_k(settings):
        try:
            model_frame = learn(group[0].formula, data, group[0].args["context"])
            sweep = _Sweep(SharedDesign(model_frame, folds), options, ks)
        except InputError:
            continue
        sweep.run(tick)
        assert model_frame.response
        truth = take(model_frame.response, folds.rows)
        for at, setting in enumerate(group):
            yield PredictionBlock(setting, truth, as_prediction(sweep.means[:, at], sweep.classes), sweep.done[at])


class _Sweep:
    """Fills `means`, of shape (outputs, ks, targets of all folds), and flags what is `done`, of shape (ks, folds)."""

    def __init__(self, design: SharedDesign, options: Options, ks: Array) -> None:
        self.is_eligible = design.folds_with_these_columns()
        self.folds = folds = design.folds
        self.ks = ks
        self.space = Space(design.blueprint, options)
        self.classes, y = response_to_vote_on(design.model_frame)
        self.votes = as_votes(y, self.classes)
        self.complete = design.model_frame.complete
        self.is_predictable = design.is_predictable

        features = design.blanked(self.space.features(design.predictors, None))
        first, self.point_of_row = distinct_rows(features)
        self.distinct = features.take(first, axis=1)
        self.means = np.full((len(self.votes), len(ks), len(folds.rows)), np.nan)
        self.done = np.zeros((len(ks), len(folds)), dtype=bool)

    def run(self, tick: Tick) -> None:
        if self.folds.leaves_one_out:
            self._leave_one_out()
            tick(int(self.done.sum()))
        left = np.flatnonzero(self.is_eligible & ~self.done.all(axis=0)).tolist()
        # A few folds share out badly among threads, so then each fold shares out its queries instead.
        is_worth_threads = len(left) >= 8 and len(self.complete) > 2000
        work = 30 * len(left) * len(self.complete) if is_worth_threads else 0
        for count in thread_map(self._one_fold, left, work):
            tick(count)

    def _neighborhood(self, rows: Array) -> Neighborhood:
        return Neighborhood(self.space, self.distinct, self.point_of_row[rows], self.votes.take(rows, axis=1))

    def _predict(self, neighborhood: Neighborhood, targets: Array, ks: Array) -> Array:
        """Mean votes of shape (outputs, ks, targets). Equal targets are searched for once."""
        present = rows_unless_all(self.is_predictable[targets])
        points = self.point_of_row[targets if present is None else targets[present]]
        asked, answer_of_target = np.unique(points, return_inverse=True)
        means = neighborhood.predict(self.distinct.take(asked, axis=1), ks)
        return spread(means.take(answer_of_target, axis=2), present, len(targets))

    def _one_fold(self, fold: int) -> int:
        """Answer one fold. Returns the number of fits that this saves."""
        rows = self.folds.train[fold].idx
        rows = rows[self.complete[rows]]
        wanted = np.flatnonzero((self.ks <= len(rows)) & ~self.done[:, fold])
        if not len(wanted):
            return 0
        means = self._predict(self._neighborhood(rows), self.folds.targets[fold], self.ks[wanted])
        self.means[:, wanted, self.folds.offsets[fold] : self.folds.offsets[fold + 1]] = means
        self.done[wanted, fold] = True
        return len(wanted)

    def _leave_one_out(self) -> None:
        """Answer the eligible folds from one search among all the rows."""
        rows = np.flatnonzero(self.complete)
        others = np.flatnonzero(~self.complete)
        wanted = np.flatnonzero(self.ks <= len(rows) - 2)
        if not len(wanted):
            return
        neighborhood = self._neighborhood(rows)
        ks = self.ks[wanted]
        means = np.empty((len(self.votes), len(ks), len(self.complete)))
        means[:, :, rows] = leave_one_out(neighborhood, ks)
        means[:, :, others] = self._predict(neighborhood, others, ks)  # these rows are in no fit anyway
        is_answered = ~(np.isnan(means[0]) & self.complete)
        self.means[:, wanted] = means.take(self.folds.rows, axis=2)
        self.done[wanted] = is_answered[:, self.folds.rows] & self.is_eligible
