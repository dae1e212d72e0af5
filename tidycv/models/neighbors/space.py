"""How rows become points: the columns of a design, coded and scaled as `knn` was asked to."""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array, is_constant
from tidycv.core.checks import KindError, SpecError, one_of
from tidycv.core.levels import Factor
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.model_frame import ModelFrame
from tidycv.formula.values import is_logical
from tidycv.models.neighbors.search import Search, sample_of
from tidycv.models.neighbors.ties import Queries
from tidycv.models.neighbors.votes import Voters
from tidycv.models.outputs.prediction import Classes, Prediction


@stored("knn_options")
@dataclass(frozen=True)
class Options:
    """The arguments of `knn` other than `k`."""

    scale: bool
    encode: str
    ties: str
    seed: int

    @staticmethod
    def checked(scale: bool, encode: str, ties: str, seed: Seed) -> "Options":
        if scale not in (True, False):
            raise KindError(f"scale must be True or False, not {scale!r}")
        one_of("encode", encode, ("onehot", "integer", "contrasts"))
        one_of("ties", ties, ("share", "all", "random", "caret"))
        return Options(bool(scale), encode, ties, fix_seed(seed) if ties == "random" else 0)

    def _is_sound(self) -> bool:
        return self == self.checked(self.scale, self.encode, self.ties, self.seed)


class Space:
    """The columns in which distance is measured.

    `is_scaled` and `dimensions` have an entry per column. The second says how much it adds to the work of a tree.
    """

    def __init__(self, blueprint: Blueprint, options: Options) -> None:
        if blueprint.terms.offsets or not blueprint.terms.terms:
            raise SpecError(f"knn needs at least one predictor and takes no offset, unlike {blueprint.formula!r}")
        self.options, self.codings = options, [coding for coding in blueprint.codings if coding]
        if options.encode != "contrasts":
            self.codings = [tuple((at, True) for at, _ in coding) for coding in self.codings]
        self.ranks: dict[int, Array] = {}
        for at in blueprint.factors if options.encode == "integer" else ():
            shape = blueprint.shapes[at]
            # As in data.matrix, an Enum's unused levels keep their places.
            places = {label: place for place, label in enumerate(shape.declared or shape.levels or (), 1)}
            self.ranks[at] = np.array([places[label] for label in shape.levels or ()], dtype=float)
        widths = np.array(blueprint.with_numbers(self.ranks).widths(self.codings))
        is_factor = np.array([all(at in blueprint.factors for at, _ in coding) for coding in self.codings])
        self.is_scaled = np.repeat(options.scale & ~(is_factor & (options.encode == "onehot")), widths)
        # A factor's columns together are about as hard as the square root of that many numeric ones.
        has_factor = [any(at in blueprint.factors for at, _ in coding) for coding in self.codings]
        self.dimensions = np.repeat(np.where(has_factor, widths**-0.5, 1), widths)

    def features(self, predictors: PredictorValues, rows: Array | None) -> Array:
        """All or some rows before scaling, of shape (columns, rows)."""
        return predictors.with_numbers(self.ranks).matrix(rows, self.codings)


def response_to_vote_on(model_frame: ModelFrame) -> tuple[Classes | None, Array]:
    """The classes, if the response has any, and a copy of each row's class code or number."""
    response, node = model_frame.response, model_frame.predictors.blueprint.terms.response
    assert response and node
    if isinstance(response, Factor) or is_logical(response):
        classes = Classes.of(response, model_frame.rows)
        return classes, classes.codes(response).copy()
    if response.suffixes:
        raise SpecError(f"knn needs one response, but {node.text} has several columns")
    return None, response.values.copy()


def as_votes(response: Array, classes: Classes | None) -> Array:
    """What each row brings to a vote, of shape (outputs, rows): its number, or a 0/1 mark for each class."""
    return (response == np.arange(len(classes.labels))[:, None]) * 1.0 if classes else response[None]


def as_prediction(means: Array, classes: Classes | None) -> Prediction:
    """Mean votes, of shape (outputs, rows), as a prediction."""
    return Prediction(means, classes) if classes else Prediction(means[0])


class Neighborhood:
    """Training rows as points, each scaled column divided by its standard deviation over those rows.

    distinct: (columns, points), before scaling; points that no row uses are dropped. point_of_row: (rows,).
    votes: (outputs, rows).
    """

    def __init__(self, space: Space, distinct: Array, point_of_row: Array, votes: Array) -> None:
        counts, n = np.bincount(point_of_row, minlength=distinct.shape[1]).astype(float), len(point_of_row)
        if not counts.all():
            used = counts > 0
            distinct, counts = distinct.compress(used, axis=1), counts[used]
            point_of_row = (np.cumsum(used) - 1)[point_of_row]
        low, high = distinct.min(axis=1), distinct.max(axis=1)
        varies = ~is_constant(low, high)
        if (low < high)[~varies].any():  # rounding errors must not break ties
            distinct = np.where(varies[:, None], distinct, low[:, None])
        self.is_scaled = space.is_scaled & varies
        self.origin, self.unit = np.zeros(len(distinct)), np.ones(len(distinct))
        if self.is_scaled.any():
            # The origin changes no distance. Unlike the mean, a median keeps the bulk precise beside an outlier.
            self.origin = np.where(self.is_scaled, np.median(sample_of(distinct.T), axis=0), 0)
            deviations = distinct - (distinct @ counts / n)[:, None]
            self.unit = np.where(self.is_scaled, np.sqrt(deviations**2 @ counts / (n - 1)), 1)
        search = Search(self.points(distinct), space.dimensions[varies].sum())
        self.voters = Voters(search, point_of_row, votes, space.options.ties, space.options.seed)

    def points(self, features: Array) -> Array:
        """Features, of shape (columns, rows), as scaled points, of shape (rows, columns)."""
        return np.ascontiguousarray(((features - self.origin[:, None]) / self.unit[:, None]).T)

    def predict(self, features: Array, ks: Array) -> Array:
        """The neighbours' mean votes, of shape (outputs, ks, rows)."""
        return self.voters.predict(Queries(self.points(features)), ks)
