"""Newton's method for a batch of GLMs. It serves the sweep of `glm`, and finds the optimum of each single fit.

Each iteration takes `step = inverse(hessian) @ gradient` for all problems at once, and shortens the steps that do
not help. A Hessian costs far more than a gradient, so it is kept while it makes quick progress, and corrected by
the curvature that each step meets. The "gain" of a step, `gradient @ step`, is the fall in deviance that it promises.
"""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import Batch

# A small step proves convergence only if the Hessian still fits, so no row may have moved more rooms than this since.
_MOST_DRIFT = 3
# The shares of a step that are tried in turn. The first is only for an exponential tail.
_SHARES = np.concatenate(([6], 0.5 ** np.arange(5), 0.125 ** np.arange(2, 40)))


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where each problem stopped: `beta` (problems, p), and whether that is its optimum."""

    beta: Array
    converged: Array
    iterations: int


def maximize(
    batch: Batch,
    start: Array,
    live: Array | None = None,
    *,
    tolerance: float = 1e-9,
    most_steps: int = 100,
    least_gain: float = 0,
) -> Optimum:
    """Iterate the problems `live` (by default, all) until the error in each linear predictor is about `tolerance`.

    Whether a problem has converged is decided on its own rows alone. One that still moves while it gains less than
    `least_gain` is running off to infinity, and is given up.
    """
    beta, converged = start.copy(), np.zeros(len(start), dtype=bool)
    live = np.arange(len(start)) if live is None else live
    if not len(live):
        return Optimum(beta, converged, 0)
    squares, unit = batch.mean_squares(), 0 if batch.family.has_units else 1
    is_costly = batch.roots.shape[-1] > 6  # a small Hessian is cheap to renew
    too_slow = 0.04 if is_costly else 1e-4
    last_gain, is_stale = np.full(len(start), np.nan), np.full(len(start), batch.origin is None)
    last_rate = np.zeros(len(start))
    gradient, was_cut = np.zeros_like(beta), np.zeros(len(start), dtype=bool)
    with np.errstate(all="ignore"):
        gradient[live] = batch.gradient(live, beta[live])
        for iteration in range(1, most_steps + 1):  # noqa: B007
            step, gain = _step(batch, live, gradient[live])
            if (renewed := is_stale[live] | (gain > too_slow * last_gain[live])).any():
                # Near the edge of the range, the expected information grows and so steers steps away from it.
                is_cramped = was_cut[live[renewed]].all() and not batch.family.has_one_optimum
                batch.refresh(live[renewed], beta[live[renewed]], expected=bool(is_cramped))
                step[renewed], gain[renewed] = _step(batch, live[renewed], gradient[live[renewed]])
            is_stale[live] = False

            # The error that is left after a step is about its length times the rate at which steps shrink.
            # Corrected Hessians make that rate uneven, so the slower of their last two counts.
            latest = np.sqrt(gain / last_gain[live])
            slower = np.where(renewed, latest, np.fmax(latest, last_rate[live]))
            rate = np.fmin(np.maximum(slower, 0.01), 1)  # an unknown rate is NaN, and becomes 1
            last_rate[live] = np.where(renewed, 0, latest)
            is_short = np.sqrt(step**2 @ squares) * rate <= tolerance * (np.sqrt(beta[live] ** 2 @ squares) + unit)
            is_stalled = renewed & (gain > 0.8 * last_gain[live])
            going = np.isfinite(gain)
            if len(at := np.flatnonzero(going & (is_short | is_stalled | (gain < least_gain)))):
                allowed = 30 * tolerance / rate[at]
                move, drift = batch.largest_moves(live[at], beta[live[at]], step[at], (allowed, _MOST_DRIFT))
                # Steps that no longer shrink under a new Hessian are rounding, if they are this small.
                is_small = (move <= allowed) | (is_stalled[at] & (move <= 1e-6))
                done = is_small & (drift <= _MOST_DRIFT)
                is_stale[live[at]] = ~(drift <= _MOST_DRIFT)
                converged[live[at[done]]] = True
                beta[live[at[done]]] += step[at[done]]
                going[at[done | (renewed[at] & (gain[at] < least_gain) & (move > 1e-3))]] = False

            live, step, gain, renewed = live[going], step[going], gain[going], renewed[going]
            if not len(live):
                break
            # On an exponential tail, each step moves by 1 and leaves 1/e of the gain. A longer one saves many.
            is_on_tail = renewed & (np.abs(gain / last_gain[live] - 0.37) < 0.05) & batch.family.has_one_optimum
            before = gradient[live]
            share = _advance(batch, live, beta, gradient, step, gain, is_on_tail)
            if is_costly and batch.family.has_one_optimum:
                whole = share == 1
                batch.correct(live[whole], step[whole], before[whole], gradient[live[whole]])
            last_gain[live] = np.where(share == 1, gain, np.nan)
            was_cut[live] = share < 1
            is_stale[live] |= share != 1
            if not len(live := live[(share > 0) | ~renewed]):
                break
    return Optimum(beta, converged, iteration)


def _step(batch: Batch, which: Array, gradient: Array) -> tuple[Array, Array]:
    step = batch.solve(which, gradient)
    return step, np.einsum("bi,bi->b", step, gradient)


def _advance(
    batch: Batch, live: Array, beta: Array, gradient: Array, step: Array, gain: Array, is_on_tail: Array
) -> Array:
    """Move `beta` and `gradient` by the largest share of each step that helps, and give those shares, or 0.

    On a concave likelihood a step helps if the slope along it is still uphill at its end, or if it leaves much less
    to gain. That needs no deviance, whose rounding grows with the largest response.
    """
    shares = np.zeros(len(live))
    deviance = None if batch.family.has_one_optimum else batch.deviance(live, beta[live])
    for share in _SHARES if deviance is None else _SHARES[:13]:
        if not len(trying := np.flatnonzero((shares == 0) & (is_on_tail | (share <= 1)))):
            continue
        which = live[trying]
        trial = beta[which] + share * step[trying]
        slope = batch.gradient(which, trial)
        left = _step(batch, which, slope)[1]
        leaves_less = (left < gain[trying] / 4) & (share <= 1)
        if deviance is None:
            helps = leaves_less | (np.einsum("bi,bi->b", slope, step[trying]) >= 0)
        else:
            rise = batch.deviance(which, trial) - deviance[trying]
            helps = (rise <= 0) | (leaves_less & (rise <= 1e-9 * np.abs(deviance[trying]) + gain[trying]))
        helps &= np.isfinite(left)
        beta[which[helps]], gradient[which[helps]], shares[trying[helps]] = trial[helps], slope[helps], share
        if shares.all():
            break
    return shares
