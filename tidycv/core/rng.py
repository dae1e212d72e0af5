"""R's default random stream: Mersenne Twister, inversion, and rejection or rounding for samples."""

import secrets

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, one_of, whole_number

_MAX_SEED = 2**31 - 1
_BLOCK = 1 << 16
_SHORT = 400  # up to this many draws, a loop beats the array code


class Rng:
    """R's random number generator, as it stands after `set.seed(seed)`.

    `sample_kind="rounding"` is R before 3.6. With `seed=None` the seed comes from the operating system.
    Pass an `Rng` as any `seed=` to continue its stream, as an R script does.

    >>> rng = Rng(123)
    >>> rng.sample(10, 4).tolist()
    [2, 9, 1, 7]
    >>> Rng(1).rnorm(2).round(7).tolist()
    [-0.6264538, 0.1836433]
    """

    def __init__(self, seed: int | None = None, sample_kind: str = "rejection") -> None:
        self.sample_kind = one_of("sample_kind", str(sample_kind).lower(), ("rejection", "rounding"))
        self.seed = secrets.randbelow(_MAX_SEED) if seed is None else whole_number("seed", seed, -_MAX_SEED)
        if self.seed > _MAX_SEED:
            raise SpecError(f"seed={seed} is too large for R; use at most {_MAX_SEED}")
        # R steps a congruential generator 51 times, and takes its next 624 values as the state.
        powers = np.cumprod(np.r_[1, np.full(675, 69069)].astype(np.uint32), dtype=np.uint32)
        key = powers[1:] * np.uint32(self.seed % 2**32) + np.cumsum(powers[:-1], dtype=np.uint32)
        self._bits = np.random.MT19937(0)
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key[51:], "pos": 624}}
        self._unused: Array = np.empty(0, dtype=np.int64)

    def __repr__(self) -> str:
        return f"Rng({self.seed})"

    def runif(self, n: int, min: float = 0, max: float = 1) -> Array:
        """`n` uniform numbers, as R's `runif`."""
        n = whole_number("n", n, 0)
        if not min <= max:
            raise SpecError(f"min={min} is above max={max}; swap them")
        return min + (max - min) * self._uniform(n) if min < max else np.full(n, float(min))

    def rnorm(self, n: int, mean: float = 0, sd: float = 1) -> Array:
        """`n` normal numbers, as R's `rnorm`."""
        from scipy.special import ndtri

        n = whole_number("n", n, 0)
        if not sd >= 0:
            raise SpecError(f"sd={sd} is not allowed; use a number of at least 0")
        if sd == 0:
            return np.full(n, float(mean))
        pairs = self._uniform(2 * n)
        return mean + sd * ndtri((np.floor(pairs[::2] * 2**27) + pairs[1::2]) / 2**27)

    def sample(self, n: int, size: int | None = None, *, replace: bool = False) -> Array:
        """`size` of the numbers 0 to `n - 1`: R's `sample.int(n, size, replace) - 1`."""
        n = whole_number("n", n, 0)
        size = n if size is None else whole_number("size", size, 0)
        if size > n and not (replace and n):
            raise SpecError(f"size={size} is more than n={n}; use size <= n, or replace=True with n >= 1")
        if n > _MAX_SEED:
            raise SpecError(f"n={n} is too large; use at most {_MAX_SEED}")
        if replace or size < 2:
            return self._below(n, size, shrink=False)
        if n > 1e7 and size <= n / 2:
            return self._redraw_duplicates(n, size)
        if size <= _SHORT and self.sample_kind == "rejection" and n < 2**15:
            return self._short_sample(n, size)
        return _follow_swaps(self._below(n, size, shrink=True), n)

    def _peek(self, count: int) -> Array:
        """The next 32-bit words, which stay in the stream until `_skip`."""
        if count > len(self._unused):
            fresh = self._bits.random_raw(max(count - len(self._unused), 1024)).view(np.int64)
            self._unused = np.concatenate((self._unused, fresh))
        return self._unused[:count]

    def _skip(self, count: int) -> None:
        self._unused = self._unused[count:]

    def _uniform(self, count: int) -> Array:
        words = self._peek(count)
        self._skip(count)
        return np.maximum(words * 2.3283064365386963e-10, 0.5 * 2.328306437080797e-10)

    def _below(self, n: int, size: int, *, shrink: bool) -> Array:
        """`size` draws below `n`; with `shrink`, that bound drops by one after each."""
        if self.sample_kind == "rounding":
            return (self._uniform(size) * (n - np.arange(size) if shrink else n)).astype(np.int64)
        drawn, done = np.empty(size, dtype=np.int64), 0
        while done < size:
            bound = n - done if shrink else n
            bits = (bound - 1).bit_length()
            width = bits // 16 + 1  # each word gives its upper 16 bits
            wanted = min(size - done, bound - (1 << bits) // 2) if shrink else size - done
            words = self._peek(width * min(2 * wanted + 16, _BLOCK)) >> 16
            tries = (words if width == 1 else words[::2] << 16 | words[1::2]) & ((1 << bits) - 1)
            kept = (_accepted(tries, bound) if shrink else np.flatnonzero(tries < bound))[:wanted]
            self._skip(width * (int(kept[-1]) + 1 if len(kept) == wanted else len(tries)))
            drawn[done : done + len(kept)] = tries[kept]
            done += len(kept)
        return drawn

    def _short_sample(self, n: int, size: int) -> Array:
        moved: dict[int, int] = {}
        drawn: list[int] = []
        while True:
            words = (self._peek(2 * size + 8) >> 16).tolist()
            for used, word in enumerate(words, 1):
                pick = word & ((1 << (n - 1).bit_length()) - 1)
                if pick < n:
                    n -= 1
                    drawn.append(moved.get(pick, pick))
                    moved[pick] = moved.get(n, n)
                    if len(drawn) == size:
                        self._skip(used)
                        return np.array(drawn)
            self._skip(len(words))

    def _redraw_duplicates(self, n: int, size: int) -> Array:
        drawn = pl.Series(dtype=pl.Int64)
        while len(drawn) < size:
            fresh = pl.Series(self._below(n, size - len(drawn), shrink=False)).unique(maintain_order=True)
            drawn.append(fresh.filter(~fresh.is_in(drawn.implode())))
        return drawn.to_numpy(writable=True)


def _accepted(tries: Array, bound: int) -> Array:
    """Which tries fall below `bound` less the number accepted before them."""
    accepted = tries < bound - np.arange(len(tries))
    open_ = np.flatnonzero(~accepted & (tries < bound))
    room = bound - np.cumsum(accepted)[open_] - tries[open_]
    # Each pass settles at least the first open try, and in practice nearly all.
    guess = room > 0
    while not np.array_equal(guess, better := room > np.cumsum(guess) - guess):
        guess = better
    accepted[open_] = guess
    return np.flatnonzero(accepted)


def _follow_swaps(picks: Array, n: int) -> Array:
    """What a shuffle draws, when step t takes slot `picks[t]` and refills it from the last slot, `n - 1 - t`."""
    size = len(picks)
    keys = picks << 32 | np.arange(size)
    keys.sort()
    slots, steps = keys >> 32, keys & 0xFFFFFFFF
    repeated = slots[1:] == slots[:-1]
    # The filler of step t is the filler of the last step that refilled slot n - 1 - t, or else that slot's own number.
    # (If that is step t itself, the slot leaves the pool and its filler is never read.)
    last = np.flatnonzero(np.append(~repeated, True) & (slots >= n - size))
    source = np.arange(size)
    linked = n - 1 - slots[last]
    source[linked] = steps[last]
    while len(linked):
        nearer = source[linked]
        further = source[nearer]
        source[linked] = further
        linked = linked[further != nearer]
    again = np.flatnonzero(repeated)
    picks[steps[again + 1]] = n - 1 - source[steps[again]]
    return picks


Seed = int | Rng | None


def as_rng(seed: Seed) -> Rng:
    """The generator that a `seed=` argument stands for."""
    return seed if isinstance(seed, Rng) else Rng(seed)


def fix_seed(seed: Seed) -> int:
    """An int seed that gives the same draws each time it is used."""
    rng = as_rng(seed)
    return int(rng.sample(_MAX_SEED, 1)[0]) if rng is seed else rng.seed
