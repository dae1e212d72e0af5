"""What stands in a results frame's `model` column."""

import pickle
from collections.abc import Callable, Iterable
from typing import Any

from tidycv.core.rows import Resample
from tidycv.core.running.notices import gather_notices
from tidycv.fitting.candidate import Candidate
from tidycv.models.boundary.foreign import Deferred, adapt
from tidycv.models.boundary.model import Model
from tidycv.models.protocol import Estimates
from tidycv.models.wrappers.base import without_rows


class Packed(bytes):
    """A model or an exception, as a worker pickled it."""


def unpack(value: Any) -> Any:
    return pickle.loads(value) if isinstance(value, Packed) else value


class SweptEstimates:
    """One setting's `Estimates`, computed on the first call. `functools.cache` would make seven objects for each."""

    __slots__ = ("_compute", "_found")

    def __init__(self, compute: Callable[[], Estimates]) -> None:
        self._compute = compute
        self._found: Estimates | None = None

    def __call__(self) -> Estimates:
        if self._found is None:
            self._found = self._compute()
        return self._found


class LazyModel(Deferred):
    """Acts as the fit of `.candidate` to `.train`, which is made on first use unless it was kept.

    If a sweep made its predictions, `swept()` gives that sweep's `Estimates`, in which this fit is number `fold`.
    """

    __slots__ = ("candidate", "fold", "kept_fit", "lean_fit", "swept", "train")

    def __init__(
        self, candidate: Candidate, train: Resample, swept: Callable[[], Estimates] | None = None, fold: int = 0
    ) -> None:
        self.candidate, self.train, self.swept, self.fold = candidate, train, swept, fold
        self.kept_fit: Any = None
        self.lean_fit: Model | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model alone, and not the data that was resampled."""
        return unpack, (self.build(),)

    def build(self, data: Any = None) -> Any:
        """The fit, without keeping it. `data` may stand in for the training cell."""
        if self.kept_fit is not None:
            return unpack(self.kept_fit)
        with gather_notices():  # they were given when the results were made
            return self.candidate.fit(self.train if data is None else data)

    def unwrap(self) -> Any:
        """The fit, as its fitter returned it."""
        self.kept_fit = self.build()
        return self.kept_fit

    def adapted(self) -> Model:
        return adapt(self.unwrap(), self.candidate.origin(self.train))

    def for_predicting(self) -> Model:
        """`adapted`, for a verb that predicts with every fit. A fit that it must make is kept without its rows."""
        if self.kept_fit is not None:
            return self.adapted()
        if self.lean_fit is None:
            self.lean_fit = without_rows(adapt(self.build(), self.candidate.origin(self.train)))
        return self.lean_fit

    def passed_on(self, name: str) -> Any:
        return getattr(self.unwrap(), name)

    def __dir__(self) -> Iterable[str]:
        return {*dir(self.unwrap()), "candidate", "train"}

    @property
    def formula(self) -> str:
        return self.candidate.formula

    def __repr__(self) -> str:
        return f"<{self.candidate.label}>"
