"""Which sweep serves which fitter."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tidycv.core.rows import Rows
from tidycv.models.mixed.lmer import lmer
from tidycv.models.neighbors.knn import knn
from tidycv.models.protocol import Fitter, PredictionBlock, Setting, Tick, offered
from tidycv.models.regression.glm import glm
from tidycv.models.regression.lm import lm
from tidycv.models.variable_selection.glmnet import glmnet
from tidycv.models.variable_selection.stepwise import Stepwise
from tidycv.models.variable_selection.subsets import regsubsets
from tidycv.resample.folds import Folds
from tidycv.sweeps.glmnet import sweep_glmnet
from tidycv.sweeps.knn import sweep_knn
from tidycv.sweeps.lmer import sweep_lmer
from tidycv.sweeps.regression.glm import sweep_glm
from tidycv.sweeps.regression.lm import sweep_lm
from tidycv.sweeps.searches import sweep_regsubsets, sweep_stepwise

Sweep = Callable[[Sequence[Setting], Rows, Folds, Tick], Iterator[PredictionBlock]]

_SWEEPS: list[tuple[Fitter, Sweep]] = [
    (lm, sweep_lm),
    (glm, sweep_glm),
    (glmnet, sweep_glmnet),
    (regsubsets, sweep_regsubsets),
    (knn, sweep_knn),
    (lmer, sweep_lmer),
]


def sweep_of(fitter: Fitter | None) -> Sweep | None:
    """The sweep of a built-in fitter, or the one that any other fitter offers."""
    for built_in, sweep in _SWEEPS:
        if fitter is built_in:
            return sweep
    if isinstance(fitter, Stepwise) and fitter.fitter is lm:
        return partial(sweep_stepwise, fitter)
    return offered(fitter, "sweep")
