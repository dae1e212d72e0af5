"""Find the log smoothing parameters rho that minimize a criterion, by Newton's method from mgcv's start."""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.models.smooths.criteria import Criterion
from tidycv.models.smooths.penalized import PenalizedFit

_TOLERANCE = 1e-6  # of the gradient, in units of log-likelihood
_LONGEST_STEP = 5
_MOST_STEPS = 200
_STRIDE = 1.25  # of the walk towards another valley
_HIGHEST_RIDGE = 2  # that the walk crosses, in units of log-likelihood


class Found(NamedTuple):
    fit: PenalizedFit
    value: float
    converged: bool
    steps: int


def minimize(criterion: Criterion, fit: PenalizedFit) -> Found:
    """Descend from `fit`. Then look along each parameter for another valley, and move there if it is lower."""
    best = _descend(criterion, fit)
    pending = _directions(best)
    while pending and best.converged:
        if (start := _next_valley(criterion, best, *pending.pop())) is None:
            continue
        other = _descend(criterion, start)
        if other.converged and other.value < best.value - 1e-3 * criterion.unit(best.value):
            best = other._replace(steps=best.steps + other.steps)
            pending = _directions(best)
    return best


def _directions(found: Found) -> list[tuple[int, int]]:
    return [(at, sign) for at in range(len(found.fit.rho)) for sign in (-1, 1)]


def _next_valley(criterion: Criterion, found: Found, at: int, sign: int) -> PenalizedFit | None:
    """Walk one parameter away from a minimum, and give the first fit at which the criterion falls again."""
    fit, value, unit = found.fit, found.value, criterion.unit(found.value)
    for _ in range(30):
        # The degrees of freedom that this penalty removes, and those that it leaves, tell how near each end is.
        shares = fit.observed.inverse.diagonal() * fit.parts[at]
        left = (1 - fit.observed.inverse.diagonal() * fit.ridge)[shares > 0].sum()
        ahead, behind = (left, shares.sum())[::sign]
        if ahead < 0.03:
            return None
        rho = fit.rho.copy()
        rho[at] += sign * np.clip(np.log(0.1 / max(behind, 1e-9)), _STRIDE + (ahead < 0.2), 10)
        fit, before = criterion.problem.fit(rho, fit, tolerance=1e-3), value
        value = criterion.value(fit) if fit.converged else np.nan
        if not value < found.value + _HIGHEST_RIDGE * unit:
            return None
        if value < before - 1e-4 * unit:
            return criterion.problem.fit(rho, fit)
    return None


def _descend(criterion: Criterion, fit: PenalizedFit) -> Found:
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
