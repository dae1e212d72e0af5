"""`lmer` with one grouping factor: the folds share a design, in which the rows that a fold leaves out weigh nothing.

A level without training rows then gets effects of 0, as a new group does. Each fold scales its random columns and
starts its search just as its own fit would. All rows decide only the basis of the fixed columns, on which no prediction
depends.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, flag
from tidycv.core.rows import Resample, Rows
from tidycv.formula.model_frame import learn
from tidycv.linalg.qr import factorize, inflation_of, inverse_root
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.mixed.equations import LeastSquares, require_replicates
from tidycv.models.mixed.groupings import learn_groupings
from tidycv.models.mixed.solving.gaussian import Gaussian
from tidycv.models.mixed.solving.optimum import find_optimum
from tidycv.models.protocol import PredictionBlock, Setting, Tick
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.solving.problem import problem_of, read_response
from tidycv.resample.folds import Folds
from tidycv.sweeps.design import RegressionDesign


def sweep_lmer(settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    """Only for training parts that are all the rows but a few, and so hold no copies."""
    if len(folds) < 3 or not folds.inverted.all() or 2 * folds.train_sizes.min() < len(data):
        return
    for setting in settings:
        with suppress(InputError):
            yield from _blocks(setting, data, folds, tick)


def _blocks(setting: Setting, data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
    """The first fold that would be refused or would warn is left to a real fit, and so are those after it."""
    shared = _SharedFit(setting, data, folds)
    for fold in np.flatnonzero(shared.design.folds_with_these_columns()).tolist():
        eta = shared.predictions(folds.train[fold], folds.targets[fold])
        tick(1)
        yield from shared.design.blocks([setting], np.array([fold]), eta[None], np.ones((1, 1), dtype=bool))


class _SharedFit:
    def __init__(self, setting: Setting, data: Rows, folds: Folds) -> None:
        self.reml = flag("reml", setting.args["reml"])
        model_frame = learn(
            setting.formula, data, setting.args["context"], setting.args["weights"], specials=["random"]
        )
        response = read_response(model_frame, GAUSSIAN)
        self.design = RegressionDesign(model_frame, folds, response, GAUSSIAN)
        _require(response.usable.all() and not self.design.blueprint.learned.varying)
        groupings, self.random = learn_groupings(self.design.blueprint, data, None, None)
        _require(len(groupings) == 1 and not any(blueprint.factors for blueprint in groupings[0].blueprints))
        self.problem = problem_of(model_frame, response)
        qr = factorize(self.problem.augmented, self.problem.weights, 1e-7)
        _require(qr.inflation < MostInflation.CHOLESKY)
        self.plain = LeastSquares.of(self.problem, qr)

    def predictions(self, train: Resample, targets: Array) -> Array:
        """A fold's linear predictors, without the offset."""
        (random,) = self.random
        weights = self.design.row_weights.copy()
        weights[train.rows] = 0
        levels = int(np.count_nonzero(np.bincount(random.codes, weights)))
        _require(levels > 1)
        require_replicates([random._replace(levels=levels)], len(train))
        criterion = Gaussian(self.random, self.plain.columns, weights, 0, reml=self.reml)
        squares = criterion.squares
        _require(float(inflation_of(inverse_root(squares), squares.diagonal())) < MostInflation.PLAIN_COLUMNS)
        optimum = find_optimum(criterion)
        _require(optimum.converged and optimum.is_identified and not optimum.is_singular)
        beta = self.plain.origin + self.plain.to_beta @ optimum.point.beta
        return beta @ self.problem.columns[:, targets] + criterion.layout.on_rows(optimum.point.effects)[targets]


def _require(is_sure: bool | np.bool_) -> None:
    if not is_sure:
        raise InputError("this needs a real fit for each fold")
