"""Nearest neighbours."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, distinct_rows
from tidycv.core.checks import InputError, KindError, SpecError, one_of, whole_number
from tidycv.core.frames import DataLike
from tidycv.core.levels import Factor
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.rows import Rows
from tidycv.core.threads import one_blas_thread
from tidycv.formula.blueprint import PredictorValues
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.formula.values import is_logical
from tidycv.models.base import FormulaModel, spread
from tidycv.models.neighbors.votes import Voters
from tidycv.models.prediction import Classes, Prediction
from tidycv.models.protocol import offers


@dataclass(frozen=True)
class Settings:
    """The arguments of `knn` other than `k`."""

    scale: bool
    encode: str
    ties: str
    seed: int

    @staticmethod
    def checked(scale: bool, encode: str, ties: str, seed: Seed) -> "Settings":
        if scale not in (True, False):
            raise KindError(f"scale must be True or False, not {scale!r}")
        one_of("encode", encode, ("onehot", "integer", "contrasts"))
        one_of("ties", ties, ("share", "all", "random", "caret"))
        return Settings(bool(scale), encode, ties, fix_seed(seed) if ties == "random" else 0)


class Space:
    """How rows become points: a design's columns, with factors coded as `encode` says."""

    def __init__(self, model_frame: ModelFrame, settings: Settings) -> None:
        blueprint, self.settings = model_frame.predictors.blueprint, settings
        if blueprint.terms.offsets or not blueprint.terms.terms:
            raise SpecError(f"knn needs at least one predictor and takes no offset, unlike {blueprint.formula!r}")
        self.codings = [coding for coding in blueprint.codings if coding]
        if settings.encode != "contrasts":
            self.codings = [tuple((at, True) for at, _ in coding) for coding in self.codings]
        self.ranks: dict[int, Array] = {}
        for at in blueprint.factors if settings.encode == "integer" else ():
            shape = blueprint.shapes[at]
            # As in data.matrix, an Enum's unused levels keep their places.
            places = {label: place for place, label in enumerate(shape.declared or shape.levels or (), 1)}
            self.ranks[at] = np.array([places[label] for label in shape.levels or ()], dtype=float)
        widths = blueprint.with_numbers(self.ranks).widths(self.codings)
        is_onehot = [settings.encode == "onehot" and all(at in blueprint.factors for at, _ in c) for c in self.codings]
        self.scaled = np.repeat(~np.array(is_onehot) & settings.scale, widths)
        # For a tree, a factor's columns are about as hard as the square root of that many numbers.
        pairs = zip(widths, self.codings, strict=True)
        self.dimensions = round(sum(width**0.5 if c[0][0] in blueprint.factors else width for width, c in pairs))

        response, rows = model_frame.response, model_frame.rows
        assert response and blueprint.terms.response
        self.classes = Classes.of(response, rows) if isinstance(response, Factor) or is_logical(response) else None
        if not isinstance(response, Factor) and response.suffixes:
            raise SpecError(f"knn needs one response, but {blueprint.terms.response.text} has several columns")

    def features(self, predictors: PredictorValues, rows: Array | None) -> Array:
        return predictors.with_numbers(self.ranks).matrix(rows, self.codings)

    def values(self, model_frame: ModelFrame) -> Array:
        """What each row brings to a vote: its response, or a mark per class."""
        assert model_frame.response
        if self.classes:
            return (self.classes.codes(model_frame.response) == np.arange(len(self.classes.labels))[:, None]) * 1.0
        assert not isinstance(model_frame.response, Factor)
        return model_frame.response.values[None]

    def prediction(self, means: Array) -> Prediction:
        return Prediction(means, self.classes) if self.classes else Prediction(means[0])


class Neighbourhood:
    """The training rows as standardized points. `homes` gives each row's column in `distinct`."""

    def __init__(self, space: Space, distinct: Array, homes: Array, values: Array) -> None:
        counts = np.bincount(homes, minlength=distinct.shape[1])
        if not counts.all():
            used = counts > 0
            distinct, counts, homes = distinct.compress(used, axis=1), counts[used], (np.cumsum(used) - 1)[homes]
        self.centre, self.unit = np.zeros(len(distinct)), np.ones(len(distinct))
        if space.scaled.any():
            self.centre = np.where(space.scaled, distinct @ counts.astype(float) / len(homes), 0)
            spread_ = np.sqrt((distinct - self.centre[:, None]) ** 2 @ counts.astype(float) / max(len(homes) - 1, 1))
            self.unit = np.where(space.scaled & (distinct.max(axis=1) > distinct.min(axis=1)), spread_, 1)
        settings = space.settings
        self.voters = Voters(self.points(distinct), space.dimensions, homes, values, settings.ties, settings.seed)

    def points(self, features: Array) -> Array:
        return np.ascontiguousarray(((features - self.centre[:, None]) / self.unit[:, None]).T)

    def predict(self, distinct: Array, ks: Array) -> Array:
        return self.voters.predict(self.points(distinct), ks)


class NearestNeighbors(FormulaModel):
    """The result of `knn`."""

    def __init__(self, model_frame: ModelFrame, k: int, settings: Settings) -> None:
        super().__init__(model_frame.predictors.blueprint, int(model_frame.complete.sum()))
        if k > self.nobs:
            raise InputError(f"k={k} is more than the {self.nobs:,} complete training rows; use k <= {self.nobs}")
        self.k, self.rows, self.space = k, model_frame.rows, Space(model_frame, settings)
        self.classes = self.space.classes
        features, values = self.space.features(model_frame.predictors, self.rows), self.space.values(model_frame)
        with one_blas_thread():
            first, homes = distinct_rows(features)
            values = values if self.rows is None else values[:, self.rows]
            self.neighbourhood = Neighbourhood(self.space, features.take(first, axis=1), homes, values)

    def __repr__(self) -> str:
        return f"knn({self.formula}, k={self.k}), {self.nobs:,} rows"

    def means(self, data: Rows, unseen: str, ks: Array) -> Array:
        """The neighbours' mean values, by value, k and row."""
        predictors, rows = self.evaluate(data, unseen)
        features = self.space.features(predictors, rows)
        with one_blas_thread():
            first, homes = distinct_rows(features)
            return spread(self.neighbourhood.predict(features.take(first, axis=1), ks)[:, :, homes], rows, len(data))

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        return self.space.prediction(self.means(data, unseen, np.array([self.k]))[:, 0])

    def neighbors(self, data: DataLike, *, unseen: str = "error") -> pl.DataFrame:
        """The neighbours of each row of `data`, nearest first.

        Returns `row` (in `data`), `neighbor` (in the training data), `distance`, and `weight`, which sums to 1.
        """
        predictors, rows = self.evaluate(Rows.of(data, empty=True), one_of("unseen", unseen, ("error", "null")))
        queries, voters = self.neighbourhood.points(self.space.features(predictors, rows)), self.neighbourhood.voters
        voters.search.prepare(len(queries), self.k)
        parts = [voters.members(near, self.k) for near in voters.near(queries, np.arange(len(queries)), self.k)]
        empty = (np.empty(0, dtype=np.int64),) * 2 + (np.empty(0),) * 2
        found, owner, distance, weight = (np.concatenate(side) for side in zip(empty, *parts, strict=True))
        owner, found = owner if rows is None else rows[owner], found if self.rows is None else self.rows[found]
        table = pl.DataFrame({"row": owner, "neighbor": found, "distance": distance, "weight": weight})
        return table.sort("row", maintain_order=True)


@offers(takes_rows=True, simpler={"k": "larger"})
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
    k, settings = whole_number("k", k), Settings.checked(scale, encode, ties, seed)
    return NearestNeighbors(learn(formula, Rows.of(data), context), k, settings)
