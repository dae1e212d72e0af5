"""Nearest neighbours on many folds: one search per fold, at the largest k, serves every k."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array, distinct_rows, rows_unless_all
from tidycv.core.checks import InputError, whole_number
from tidycv.core.rows import Rows
from tidycv.core.threads import thread_map
from tidycv.core.variables import take
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.models.base import spread
from tidycv.models.neighbors.knn import NearestNeighbors, Neighbourhood, Settings, Space, knn
from tidycv.models.protocol import PredictionBlock, Setting, Tick, alike, offered_by
from tidycv.resample.folds import Folds


@offered_by(knn, "sweep")
def sweep_knn(tasks: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    for group in alike(tasks, but=["k"]):
        args = group[0].args
        try:
            ks = np.array([whole_number("k", task.args["k"]) for task in group])
            settings = Settings.checked(args["scale"], args["encode"], args["ties"], args["seed"])
            model_frame = learn(group[0].formula, data, args["context"])
            sweep = _Sweep(model_frame, Space(model_frame, settings), folds, ks)
        except InputError:
            continue
        node = model_frame.predictors.blueprint.terms.response
        if node and model_frame.response and not model_frame.predictors.blueprint.varies(node):
            sweep.run(tick)
            truth = take(model_frame.response, folds.rows)
            for at, task in enumerate(group):
                yield PredictionBlock(task, truth, sweep.space.prediction(sweep.means[:, at]), sweep.done[at])


class _Sweep:
    def __init__(self, model_frame: ModelFrame, space: Space, folds: Folds, ks: Array) -> None:
        self.model_frame, self.space, self.folds, self.ks = model_frame, space, folds, ks
        right, self.values = model_frame.predictors, space.values(model_frame)
        self.means = np.empty((len(self.values), len(ks), len(folds.rows)))
        self.done = np.zeros((len(ks), len(folds)), dtype=bool)
        self.is_shared = not (
            right.blueprint.learned.varying or right.unseen or right.infinite_anywhere or folds.are_small
        )
        if self.is_shared:
            features = space.features(right, None)
            features[:, np.flatnonzero(~right.present)] = 0
            first, self.homes = distinct_rows(features)
            self.distinct = features.take(first, axis=1)

    def run(self, tick: Tick) -> None:
        folds, left = range(len(self.folds)), []
        # Few folds share out badly, so then each fold's queries are shared out instead.
        work = len(folds) * self.values.shape[1] * (len(folds) >= 8 and self.values.shape[1] > 2000) * 30
        for fold, answered in zip(folds, thread_map(self._from_shared, folds, work), strict=True):
            left += [] if answered else [fold]
            tick(len(self.ks) * answered)
        for fold in left:
            self._from_own_fit(fold)
            tick(len(self.ks))

    def _write(self, fold: int, possible: Array, means: Array) -> None:
        self.means[:, slice(None) if possible.all() else possible, slice(*self.folds.offsets[fold : fold + 2])] = means
        self.done[possible, fold] = True

    def _from_shared(self, fold: int) -> bool:
        """Use the points of the whole data, if this fold would code its rows the same way."""
        right, rows, targets = self.model_frame.predictors, self.folds.train[fold].idx, self.folds.targets[fold]
        rows = rows if self.model_frame.rows is None else rows[self.model_frame.complete[rows]]
        possible = self.ks <= len(rows)
        if not self.is_shared or not possible.any():
            return False
        for at in right.blueprint.factors:
            if not np.bincount(right.arrays[at][rows], minlength=right.blueprint.shapes[at].width(True)).all():
                return False
        neighbourhood = Neighbourhood(self.space, self.distinct, self.homes[rows], self.values.take(rows, axis=1))
        present = rows_unless_all(right.present[targets])
        asked, answers = np.unique(self.homes[targets if present is None else targets[present]], return_inverse=True)
        means = neighbourhood.predict(self.distinct.take(asked, axis=1), self.ks[possible])
        self._write(fold, possible, spread(means.take(answers, axis=2), present, len(targets)))
        return True

    def _from_own_fit(self, fold: int) -> None:
        data, blueprint = self.model_frame.predictors.data, self.model_frame.predictors.blueprint
        if self.model_frame.predictors.infinite_anywhere:
            return
        try:
            own = learn(blueprint.formula, data.subset(self.folds.train[fold].idx), blueprint.context)
            model = NearestNeighbors(own, 1, self.space.settings)
            possible = self.ks <= model.nobs
            if model.classes == self.space.classes and possible.any():
                self._write(
                    fold, possible, model.means(data.subset(self.folds.targets[fold]), "warn", self.ks[possible])
                )
        except InputError:
            return
