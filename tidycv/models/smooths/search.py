"""Find the log smoothing parameters rho that minimize a criterion, by Newton's method from mgcv's start."""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.models.smooths.criteria import Criterion
from tidycv.models.smooths.penalized import PenalizedFit

_TOLERANCE = 1e-6  # of the gradient, in units of log-likelihood
_LONGEST_STEP = 5
_MOST_STEPS = 200


class Found(NamedTuple):
    fit: PenalizedFit
    value: float
    converged: bool
    steps: int


def minimize(criterion: Criterion, fit: PenalizedFit) -> Found:
    """Descend from `fit`. A criterion levels off at both ends, so a parameter stops once its gradient is negligible."""
    value = criterion.value(fit)
    if not len(fit.rho) or not fit.converged:
        return Found(fit, value, fit.converged, 0)
    for steps in range(_MOST_STEPS):
        unit = criterion.unit(value)
        gradient, hessian = (part / unit for part in criterion.derivatives(fit))
        if not np.isfinite(hessian).all():
            break
        if np.abs(gradient).max() < _TOLERANCE:
            return Found(fit, value, True, steps)
        step = _newton_step(gradient, hessian)
        for halvings in range(12):
            trial = criterion.problem.fit(fit.rho + step, fit)
            trial_value = criterion.value(trial) if trial.converged else np.nan
            fall, promised = (value - trial_value) / unit, -step @ (gradient + hessian @ step / 2)
            if fall > 0 and (halvings > 3 or fall > 0.2 * promised - _TOLERANCE):
                break
            if abs(promised) < 1e-9:  # rounding hides such a fall
                return Found(fit, value, np.abs(gradient).max() < 1e-2, steps)
            step /= 2
        else:
            return Found(fit, value, np.abs(gradient).max() < 1e-2, steps)
        fit, value = trial, trial_value
    return Found(fit, value, False, steps)


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """The step for the parameters that still have a gradient. It goes downhill even where the Hessian is indefinite."""
    moving = np.abs(gradient) >= _TOLERANCE / 10
    values, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
    step = np.zeros(len(gradient))
    step[moving] = -vectors @ (gradient[moving] @ vectors / np.maximum(np.abs(values), _TOLERANCE / 100))
    # Where the criterion levels off, each step is 1 and leaves 1/e of the gradient. A longer one saves many.
    is_on_tail = (np.abs(gradient) < 1e-2) & (np.abs(hessian.diagonal() - np.abs(gradient)) < 0.05 * np.abs(gradient))
    step[is_on_tail] *= 4
    longest = _LONGEST_STEP if values[0] > 0 else 2
    return step * min(1, longest / np.abs(step).max())
