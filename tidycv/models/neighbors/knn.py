"""Nearest neighbours."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, all_below, at_rows, distinct_rows
from tidycv.core.checks import InputError, one_of, whole_number
from tidycv.core.conforms import Count, Integers, Matrix, Vector
from tidycv.core.frames import DataLike
from tidycv.core.rng import Seed
from tidycv.core.rows import Rows
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.boundary.model import FormulaModel, spread
from tidycv.models.neighbors.space import Neighborhood, Options, Space, as_prediction, as_votes, response_to_vote_on
from tidycv.models.neighbors.ties import Queries
from tidycv.models.outputs.prediction import Prediction
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, alike, offers


@stored_fit("knn")
class NearestNeighbors(FormulaModel):
    """The result of `knn`, with its number of neighbours `.k`.

    It is plain data, from which the structures for searching are built on first use.

    distinct: (columns, points), the distinct training rows before scaling. point_of_row, y: (nobs,), with y a number
    or a class code. `rows` gives the training rows' numbers in the data, or is None if all were complete.
    """

    for_users = "k neighbors"

    k: Count
    options: Options
    distinct: Matrix
    point_of_row: Integers
    y: Vector | Integers
    rows: Integers | None

    def __init__(self, model_frame: ModelFrame, k: int, options: Options) -> None:
        super().__init__(model_frame.predictors.blueprint, int(model_frame.complete.sum()))
        if k > self.nobs:
            raise InputError(f"k={k} is more than the {self.nobs:,} complete training rows; use k <= {self.nobs}")
        self.k, self.options, self.rows = k, options, model_frame.rows
        features = self._space.features(model_frame.predictors, self.rows)
        self.classes, y = response_to_vote_on(model_frame)
        self.y = at_rows(y, self.rows)
        with one_blas_thread():
            first, self.point_of_row = distinct_rows(features)
        self.distinct = features.take(first, axis=1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_space", "_neighborhood")}

    def __repr__(self) -> str:
        return f"knn({self.formula}, k={self.k}), {self.nobs:,} rows"

    @cached_property
    def _space(self) -> Space:
        return Space(self.blueprint, self.options)

    @cached_property
    def _neighborhood(self) -> Neighborhood:
        with one_blas_thread():
            return Neighborhood(self._space, self.distinct, self.point_of_row, as_votes(self.y, self.classes))

    def predictions(self, data: Rows, unseen: str, ks: Array) -> list[Prediction]:
        """The prediction for each of `ks`, from one search."""
        predictors, rows = self.evaluate(data, unseen)
        features = self._space.features(predictors, rows)
        with one_blas_thread():
            first, point_of_row = distinct_rows(features)
            means = self._neighborhood.predict(features.take(first, axis=1), ks)
        means = spread(means.take(point_of_row, axis=2), rows, len(data))
        return [as_prediction(means[:, at], self.classes) for at in range(len(ks))]

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        return self.predictions(data, unseen, np.array([self.k]))[0]

    def neighbors(self, data: DataLike, *, unseen: str = "error") -> pl.DataFrame:
        """The neighbours of each row of `data`, nearest first.

        Returns `row` (in `data`), `neighbor` (in the training data), `distance`, and `weight`, which sums to 1.
        """
        predictors, rows = self.evaluate(Rows.of(data, empty=True), one_of("unseen", unseen, ("error", "null")))
        queries = Queries(self._neighborhood.points(self._space.features(predictors, rows)))
        voters = self._neighborhood.voters
        voters.search.prepare(len(queries), self.k)
        tables = [pl.DataFrame(schema={"row": int, "neighbor": int, "distance": float, "weight": float})]
        for near in voters.neighbors(queries, np.arange(len(queries)), self.k):
            row, neighbor, distance, weight = voters.members(near, self.k)
            row = row if rows is None else rows[row]
            neighbor = neighbor if self.rows is None else self.rows[neighbor]
            tables.append(pl.DataFrame([row, neighbor, distance, weight], tables[0].schema, orient="col"))
        return pl.concat(tables).sort("row", maintain_order=True)

    def _is_sound(self) -> bool:
        columns, points = self.distinct.shape
        as_numbers = self.blueprint.factors if self.options.encode == "integer" else ()
        lengths = {len(part) for part in (self.y, self.point_of_row, self.rows) if part is not None}
        return (
            self.blueprint.with_numbers(as_numbers).width <= columns + 1  # first, since `Space` makes arrays that long
            and len(self._space.is_scaled) == columns
            and not self.aliasing
            and 1 <= self.k <= self.nobs
            and lengths == {self.nobs}
            and all_below(self.point_of_row, points)
            and bool(np.isfinite(self.distinct).all())
            and (self.y.dtype.kind == "f" if self.classes is None else all_below(self.y, len(self.classes.labels)))
        )


def groups_over_k(settings: Sequence[Setting]) -> Iterator[tuple[list[Setting], Array, Options]]:
    """Each group of settings that differ only in k, with their ks and options. Invalid settings are left out."""
    for group in alike(settings, but=["k"]):
        ks: dict[Setting, int] = {}
        for setting in group:
            with suppress(InputError):
                options = Options.checked(*(setting.args[name] for name in ("scale", "encode", "ties", "seed")))
                ks[setting] = whole_number("k", setting.args["k"])
        if ks:
            yield list(ks), np.array(list(ks.values())), options


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
    """One search, at the largest k, serves every k."""
    answers: dict[Setting, Scored] = {}
    for group, ks, options in groups_over_k(settings):
        with suppress(InputError):  # each refit will raise it as its own
            model = NearestNeighbors(learn(group[0].formula, train, group[0].args["context"]), int(ks.min()), options)
            possible, truth = np.flatnonzero(ks <= model.nobs), model.truth(new)
            for at, prediction in zip(possible, model.predictions(new, "warn", ks[possible]), strict=True):
                answers[group[at]] = Scored(truth, prediction)
    return [answers.get(setting) for setting in settings]


@stored_fitter
@offers(takes_rows=True, simpler={"k": "larger"}, predict_many=_predict_many)
@hints_at_r_arguments
def knn(
    formula: str,
    data: DataLike,
    *,
    k: int = 5,
    scale: bool = True,
    encode: str = "onehot",
    ties: str = "share",
    seed: Seed = None,
    context: Context | None = None,
) -> NearestNeighbors:
    """Predict from the `k` nearest training rows: their mean for a numeric response, and else their vote.

    `scale` standardizes numbers and integer codes on the training rows, and leaves one-hot columns alone.
    `encode` is `"onehot"` (a column per level), `"integer"` (1, 2, ... as R's `data.matrix`) or `"contrasts"`
    (R's design matrix, as caret uses it). Rows at the k-th distance share the places left (`ties="share"`), count
    in full (`"all"`), or are drawn from `seed` (`"random"`). `"caret"` is `"all"` with caret's looser idea of a
    tie. `.neighbors(data)` lists them.

    >>> model = tc.knn("y ~ x", {"x": [1, 2, 4, 9], "y": [10, 20, 40, 90]}, k=1)
    >>> model.predict({"x": [3, 8]}).to_list()
    [30.0, 90.0]
    """
    k, options = whole_number("k", k), Options.checked(scale, encode, ties, seed)
    return NearestNeighbors(learn(formula, Rows.of(data), context), k, options)
