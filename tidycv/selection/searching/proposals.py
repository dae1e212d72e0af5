"""Ask Optuna for the next point of a space.

Optuna sees each setting as a code: a distribution's value as its cumulative probability, and a list's as its position.
So any SciPy distribution is searched on its own scale, and a list may hold any objects.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.running.notices import importing
from tidycv.fitting.grid import quantiles, shown_value

Point = dict[str, Any]
"""A code for each setting."""

_EDGE = 1e-6  # the quantiles at 0 and 1 may be infinite
_GUIDED_TRIES = 4


def _optuna() -> Any:
    try:
        with importing():
            import optuna
    except ImportError as error:
        raise ImportError("search_models needs Optuna; install it with: pip install 'tidycv[search]'") from error
    return optuna


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


@dataclass(frozen=True)
class Drawn:
    """A setting with a distribution."""

    distribution: Any

    size = math.inf

    @property
    def example(self) -> Any:
        return self.value(0.5)

    def codes(self) -> Any:
        return _optuna().distributions.FloatDistribution(_EDGE, 1 - _EDGE)

    def value(self, code: float) -> Any:
        return quantiles(self.distribution, np.array([code]))[0]

    def code(self, value: Any) -> float | None:
        """The code of a value in a column of results, or None if that is outside the space."""
        low, high = self.distribution.support()
        if not _is_number(value) or not low <= value <= high:
            return None
        return float(np.clip(self.distribution.cdf(value), _EDGE, 1 - _EDGE))


class Listed:
    """A setting with a list of values. Numbers are put in order, so that a score says something of its neighbours."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.is_ordered = isinstance(values, range) or all(map(_is_number, values))
        self.values = sorted(values) if self.is_ordered and not isinstance(values, range) else values
        self.size, self.example = len(values), self.values[0]

    def codes(self) -> Any:
        if self.is_ordered:
            return _optuna().distributions.IntDistribution(0, len(self.values) - 1)
        return _optuna().distributions.CategoricalDistribution(range(len(self.values)))

    def value(self, code: int) -> Any:
        return self.values[code]

    def code(self, value: Any) -> int | None:
        """As for `Drawn`. In results, a value that is no number or text stands as its label."""
        if self.is_ordered and _is_number(value):
            return self.values.index(value) if value in self.values else None
        shown = [own if isinstance(own, str) else shown_value(own) for own in self.values]
        text = value if isinstance(value, str) else shown_value(value)
        return shown.index(text) if text in shown else None


Axis = Drawn | Listed


class Proposer:
    """Optuna's tree-structured Parzen estimator, which draws at random until it knows ten losses."""

    def __init__(self, axes: Mapping[str, Axis], seed: int) -> None:
        self._optuna = optuna = _optuna()
        self._codes = {name: axis.codes() for name, axis in axes.items()}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study
        try:
            # Setting by setting, it does not reliably beat random draws.
            self._guided = optuna.create_study(sampler=optuna.samplers.TPESampler(multivariate=True, seed=seed))
            self._random = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed + 1))
        finally:
            optuna.logging.set_verbosity(verbosity)

    def learn(self, point: Point, loss: float) -> None:
        """A point without a loss counts as the worst, so that the search moves away from it."""
        value = math.inf if math.isnan(loss) else loss
        self._guided.add_trial(self._optuna.trial.create_trial(params=point, distributions=self._codes, value=value))

    def points(self, random_tries: int) -> Iterator[Point]:
        """Points to choose the next from. Among few values the guided ones may all be known, so random ones follow."""
        for study in [self._guided] * _GUIDED_TRIES + [self._random] * random_tries:
            trial = study.ask(self._codes)
            study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # it ignores these; `learn` adds what is fitted
            yield trial.params
