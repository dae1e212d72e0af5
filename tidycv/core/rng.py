"""R's default random stream: Mersenne Twister, inversion, and rejection or rounding for samples."""

import copy
import math
import random
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, one_of, whole_number
from tidycv.core.running.notices import importing
from tidycv.core.shuffle import MOST_TRIES, accepted_tries, follow_swaps

_MAX_SEED = 2**31 - 1
_SHORT = 512  # up to this bound, a loop beats the array code
_POWERS = np.cumprod(np.r_[1, np.full(675, 69069)].astype(np.uint32), dtype=np.uint32)
_SUMS = np.cumsum(_POWERS[:-1], dtype=np.uint32)
_PLACEHOLDER = np.random.SeedSequence(0)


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
        self.seed = fix_seed(seed)
        # R steps a congruential generator 51 times, and takes its next 624 values as the state.
        key = _POWERS[1:] * np.uint32(self.seed % 2**32) + _SUMS
        self._bits = np.random.MT19937(_PLACEHOLDER)
        words: Any = key[51:].tolist()  # NumPy reads a list several times faster than an array here
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": words, "pos": 624}}
        self._unused: Array = np.empty(0, dtype=np.uint32)
        self._batch = _batch.get()
        if replay := _replay.get():
            replay.streams[self] = self

    def __repr__(self) -> str:
        return f"Rng({self.seed})"

    def runif(self, n: int, min: float = 0, max: float = 1) -> Array:
        """`n` uniform numbers between `min` and `max`, as R's `runif`."""
        n = whole_number("n", n, 0)
        if not min <= max:
            raise SpecError(f"min={min} is above max={max}; swap them")
        return min + (max - min) * self._uniform(n) if min < max else np.full(n, float(min))

    def rnorm(self, n: int, mean: float = 0, sd: float = 1) -> Array:
        """`n` normal numbers with this `mean` and standard deviation `sd`, as R's `rnorm`."""
        with importing():
            from scipy.special import ndtri

        n = whole_number("n", n, 0)
        if not sd >= 0:
            raise SpecError(f"sd={sd} is not allowed; use a number of at least 0")
        if sd == 0:
            return np.full(n, float(mean))
        pairs = self._uniform(2 * n)
        return mean + sd * ndtri((np.floor(pairs[::2] * 2**27) + pairs[1::2]) / 2**27)

    def sample(self, n: int, size: int | None = None, *, replace: bool = False) -> Array:
        """`size` of the numbers 0 to `n - 1`: R's `sample.int(n, size, replace) - 1`.

        With `replace`, a number may be drawn more than once.
        """
        n = whole_number("n", n, 0)
        size = n if size is None else whole_number("size", size, 0)
        if size > n and not (replace and n):
            raise SpecError(f"size={size} is more than n={n}; use size <= n, or replace=True with n >= 1")
        if n > _MAX_SEED:
            raise SpecError(f"n={n} is too large; use at most {_MAX_SEED}")
        if replace or size < 2:
            return self._below(n, size, shrink=False).astype(np.int64)
        if n > 1e7 and size <= n / 2:
            return self._redraw_duplicates(n, size)
        if n <= _SHORT and self.sample_kind == "rejection":
            pool, drawn = list(range(n)), []
            for pick in self._short_picks(n, size):
                drawn.append(pool[pick])
                pool[pick] = pool[-1]
                pool.pop()
            return np.array(drawn)
        return follow_swaps(self._below(n, size, shrink=True), n)

    def _peek(self, count: int) -> Array:
        """The next 32-bit words, which stay in the stream until `_skip`."""
        if (batch := _batch.get()) is not None and batch is not self._batch:
            raise SpecError(
                f"{self!r} was made outside the function that the workers run, so each would repeat the same draws; "
                "use n_jobs=1, draw the numbers beforehand, or make the Rng inside the function"
            )
        if count > len(self._unused):
            fresh = self._bits.random_raw(max(count - len(self._unused), 1024))
            self._unused = np.concatenate((self._unused, fresh), dtype=np.uint32, casting="unsafe")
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
            return (self._uniform(size) * (n - np.arange(size) if shrink else n)).astype(np.int32)
        drawn, done = np.empty(size, dtype=np.int32), 0
        while done < size:
            bound = n - done if shrink else n
            if shrink and bound <= _SHORT:
                drawn[done:] = self._short_picks(bound, size - done)
                break
            bits = (bound - 1).bit_length()
            width, span = bits // 16 + 1, 1 << bits  # each word gives its upper 16 bits
            wanted = min(size - done, bound - span // 2) if shrink else size - done
            expected = span * math.log(bound / (bound - wanted)) if shrink else span * wanted / bound
            words = self._peek(width * min(int(expected + 4 * expected**0.5) + 8, MOST_TRIES))
            tries = words >> 16 if width == 1 else words[::2] & 0xFFFF0000 | words[1::2] >> 16
            tries = (tries & np.uint32(span - 1)).view(np.int32)
            kept = (accepted_tries(tries, bound, span) if shrink else (tries < bound).nonzero()[0])[:wanted]
            self._skip(width * (int(kept[-1]) + 1 if len(kept) == wanted else len(tries)))
            tries.take(kept, out=drawn[done : done + len(kept)], mode="clip")
            done += len(kept)
        return drawn

    def _short_picks(self, n: int, size: int) -> list[int]:
        """`_below` with a shrinking bound, one draw at a time."""
        picks, last, mask = [], n - size, (1 << (n - 1).bit_length()) - 1
        while True:
            words = (self._peek(2 * (n - last) + 8) >> 16).tolist()
            for used, word in enumerate(words, 1):
                if word & mask < n:
                    picks.append(word & mask)
                    n -= 1
                    if n == last:
                        self._skip(used)
                        return picks
                    if n == mask + 1 >> 1:
                        mask >>= 1
            self._skip(len(words))

    def _redraw_duplicates(self, n: int, size: int) -> Array:
        drawn = pl.Series(dtype=pl.Int32)
        while len(drawn) < size:
            fresh = pl.Series(self._below(n, size - len(drawn), shrink=False)).unique(maintain_order=True)
            drawn.append(fresh.filter(~fresh.is_in(drawn.implode())))
        return drawn.to_numpy().astype(np.int64)


Seed = int | Rng | None


def as_rng(seed: Seed) -> Rng:
    """The generator that a `seed=` argument stands for."""
    if not isinstance(seed, Rng):
        return Rng(seed)
    if (replay := _replay.get()) is None:
        return seed
    if seed not in replay.streams:
        replay.streams[seed] = copy.deepcopy(seed)
        replay.streams[seed]._batch = _batch.get()
    return replay.streams[seed]


def fix_seed(seed: Seed) -> int:
    """An int seed that gives the same draws each time it is used."""
    if isinstance(seed, Rng):
        return int(as_rng(seed).sample(_MAX_SEED, 1)[0])
    if seed is not None and whole_number("seed", seed, -_MAX_SEED) > _MAX_SEED:
        raise SpecError(f"seed={seed} is too large for R; use at most {_MAX_SEED}")
    if seed is not None:
        return int(seed)
    return replay.entropy.randrange(_MAX_SEED) if (replay := _replay.get()) else secrets.randbelow(_MAX_SEED)


@dataclass
class _Replay:
    """The state of a `repeatable` block. `streams` maps each `Rng` to the one that draws for it there."""

    seed: int
    streams: dict[Rng, Rng] = field(default_factory=dict)

    @cached_property
    def entropy(self) -> random.Random:
        return random.Random(self.seed)


_replay: ContextVar[_Replay | None] = ContextVar("replay", default=None)
_batch: ContextVar[object | None] = ContextVar("batch", default=None)


@contextmanager
def on_worker() -> Iterator[None]:
    """Mark a block as one batch of a worker's jobs. An `Rng` from outside refuses to draw in it.

    Every batch gets its own copy of such an `Rng`, so the draws would repeat, and depend on the number of workers.
    """
    token = _batch.set(object())
    try:
        yield
    finally:
        _batch.reset(token)


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Make a block draw the same wherever and whenever it runs.

    In it, `seed=None` derives from `seed`, and an `Rng` from outside that is passed as a seed is not advanced.
    """
    token = _replay.set(_Replay(seed))
    try:
        yield
    finally:
        _replay.reset(token)
