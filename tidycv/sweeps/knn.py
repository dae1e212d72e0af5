"""Nearest neighbours on many folds: one search per fold, at the largest k, serves every k."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidycv.core.arrays import Array, distinct_rows, rows_unless_all
from tidycv.core.checks import whole_number
from tidycv.core.rows import Scope
from tidycv.core.threads import thread_map
from tidycv.formula.model_frame import Training, learn
from tidycv.models.base import spread
from tidycv.models.neighbors.knn import NearestNeighbors, Neighbourhood, Settings, Space
from tidycv.resample.folds import Folds
from tidycv.sweeps.settings import Swept, Task, Tick, alike


def sweep_knn(tasks: Sequence[Task], scope: Scope, folds: Folds, tick: Tick) -> Iterator[Swept]:
    for group in alike(
        tasks, lambda task: [task.formula, *(value for name, value in task.args.items() if name != "k")]
    ):
        args = group[0].args
        try:
            ks = np.array([whole_number("k", task.args["k"]) for task in group])
            settings = Settings.checked(args["scale"], args["encode"], args["ties"], args["seed"])
            training = learn(group[0].formula, scope, args["context"])
            sweep = _Sweep(training, Space(training, settings), folds, ks)
        except (ValueError, TypeError):
            continue
        node = training.right.design.terms.response
        if node and training.response and not training.right.design.varies(node):
            sweep.run(tick)
            for at, task in enumerate(group):
                yield Swept(task, training.response, sweep.space.guess(sweep.means[:, at]), sweep.done[at])


class _Sweep:
    def __init__(self, training: Training, space: Space, folds: Folds, ks: Array) -> None:
        self.training, self.space, self.folds, self.ks = training, space, folds, ks
        right, self.values = training.right, space.values(training)
        self.means = np.empty((len(self.values), len(ks), len(folds.rows)))
        self.done = np.zeros((len(ks), len(folds)), dtype=bool)
        self.is_shared = not (right.design.memory.varying or right.unseen or right.infinite_anywhere or folds.are_small)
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
        right, rows, targets = self.training.right, self.folds.train[fold].idx, self.folds.targets[fold]
        rows = rows if self.training.rows is None else rows[self.training.complete[rows]]
        possible = self.ks <= len(rows)
        if not self.is_shared or not possible.any():
            return False
        for at in right.design.factors:
            if not np.bincount(right.arrays[at][rows], minlength=right.design.shapes[at].width(True)).all():
                return False
        neighbourhood = Neighbourhood(self.space, self.distinct, self.homes[rows], self.values.take(rows, axis=1))
        present = rows_unless_all(right.present[targets])
        asked, answers = np.unique(self.homes[targets if present is None else targets[present]], return_inverse=True)
        means = neighbourhood.predict(self.distinct.take(asked, axis=1), self.ks[possible])
        self._write(fold, possible, spread(means.take(answers, axis=2), present, len(targets)))
        return True

    def _from_own_fit(self, fold: int) -> None:
        scope, design = self.training.right.scope, self.training.right.design
        if self.training.right.infinite_anywhere:
            return
        try:
            own = learn(design.formula, scope.subset(self.folds.train[fold].idx), design.context)
            model = NearestNeighbors(own, 1, self.space.settings)
            possible = self.ks <= model.nobs
            if model.classes == self.space.classes and possible.any():
                self._write(
                    fold, possible, model.means(scope.subset(self.folds.targets[fold]), "warn", self.ks[possible])
                )
        except (ValueError, TypeError):
            return
