"""R's sampling without replacement, as array code. R runs this loop, with a pool of the numbers below n:

for t in range(size):
    pick = the first random try that is below n - t    # accepted_tries
    draw pool[pick], and set pool[pick] = pool[n - 1 - t]    # follow_swaps
"""

import numpy as np

from tidycv.core.arrays import Array

MOST_TRIES = 1 << 16
_STEPS = np.arange(MOST_TRIES, dtype=np.float32)


def accepted_tries(tries: Array, bound: int, span: int) -> Array:
    """The positions of the accepted tries. Try i is accepted if tries[i] < bound - (number accepted before i).

    Each try is uniform below `span`, so after i tries the right side is close to the curve bound * exp(-i / span).
    Tries that are more than a margin from that curve are settled at once, and the few others by iteration. If the
    true bound turns out to have strayed from the curve, the margin is widened.
    """
    decay = np.exp(_STEPS[: len(tries)] * np.float32(-1 / span))
    curve = bound - ((1 - decay) * np.float32(bound)).astype(np.int32)
    slack = 18 + (bound >> 21)  # for the tries between two checks, and for single precision
    margin, below = int(1.5 * len(tries) ** 0.5) + slack, curve - tries
    while True:
        accepted = below > margin
        doubtful = ((below > -margin) & ~accepted).nonzero()[0]
        room = bound - np.searchsorted(accepted.nonzero()[0], doubtful) - tries[doubtful]
        # Each pass settles at least the first doubtful try, and in practice nearly all.
        guess = below[doubtful] > 0
        while ((better := room > guess.cumsum() - guess) != guess).any():
            guess = better
        accepted[doubtful] = guess
        kept = accepted.nonzero()[0]
        # The bound and the curve each fall by at most 1 a try, so every 16th try shows whether they stayed close.
        checked = np.arange(0, len(tries), 16)
        if np.abs(bound - np.searchsorted(kept, checked) - curve[::16]).max() + slack <= margin:
            return kept
        margin *= 4


def follow_swaps(picks: Array, n: int) -> Array:
    """What a shuffle draws, when step t takes slot `picks[t]` and refills it from the last slot, `n - 1 - t`.

    The first step to pick a slot draws the slot's own number. A later one draws the filler that the previous pick of
    that slot left there. That filler may have been moved before, so the chain is followed back to its origin.
    """
    size = len(picks)
    source = np.arange(size, dtype=np.int32)
    # Sorting these keys orders the steps by slot, and by time within a slot.
    keys = np.left_shift(picks, 32, dtype=np.int64)
    keys |= source
    keys.sort()
    steps = keys.astype(np.int32)
    slots = np.right_shift(keys, 32, out=keys)
    is_last = np.ones(size, dtype=bool)
    np.not_equal(slots[1:], slots[:-1], out=is_last[:-1])
    # Step t's filler is that of the last step that refilled slot n - 1 - t, or else that slot's own number.
    # (If that is step t itself, the slot leaves the pool, and its filler is never read.)
    start = np.searchsorted(slots, n - size)
    last = start + is_last[start:].nonzero()[0]
    source[n - 1 - slots.take(last)] = steps.take(last)
    again = (~is_last).nonzero()[0]
    origin = source.take(steps.take(again))
    linked = np.arange(len(origin))
    nearer = origin
    while len(linked):
        further = source.take(nearer)
        moved = (further != nearer).nonzero()[0]
        linked, nearer = linked.take(moved), further.take(moved)
        origin[linked] = nearer
    keys[:] = picks
    keys[steps[1:].take(again)] = n - 1 - origin
    return keys
