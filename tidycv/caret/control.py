"""How `train` resamples."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tidycv.caret.folds import draw_folds, draw_partitions
from tidycv.core.checks import KindError, SpecError, brief, one_of, proportion, whole_number
from tidycv.core.conforms import Count
from tidycv.core.rng import Rng
from tidycv.core.schema import as_resamples
from tidycv.core.scheme import Scheme
from tidycv.core.stored import stored
from tidycv.resample.cells import new_resamples, numbered, shared_data
from tidycv.resample.units import SamplingUnits

_METHODS = {name.lower(): name for name in ("boot", "cv", "repeatedcv", "LOOCV", "LGOCV", "none")}
GIVEN = "given"  # the method of a resamples frame that stands in for a Control


@stored("caret_control")
@dataclass(frozen=True)
class Control:
    """The result of `train_control`.

    >>> caret.train_control("cv")
    Control(method='cv', number=10, repeats=1, p=0.75)
    """

    method: str
    number: Count
    repeats: Count
    p: float

    def describe(self) -> str:
        """The scheme in words."""
        return {
            "boot": f"{self.number} bootstrap samples",
            "cv": f"{self.number}-fold cross-validation",
            "repeatedcv": f"{self.number}-fold cross-validation, {self.repeats} repeats",
            "LOOCV": "leave-one-out cross-validation",
            "LGOCV": f"{self.number} random splits that train on {self.p:.0%}",
            "none": "none",
            GIVEN: f"{self.number} given resamples",
        }[self.method]

    def resamples(self, units: SamplingUnits, y: pl.Series, rng: Rng) -> pl.DataFrame:
        """The resamples frame, given the outcome of each unit."""
        if self.method == "boot":
            drawn = np.sort(rng.sample(len(y), len(y) * self.number, replace=True).reshape(self.number, -1))
            ids = numbered("Bootstrap", self.number)
            return new_resamples(units.frame, ids, train=list(map(units.rows, drawn)), scheme=Scheme("bootstrap"))
        if self.method == "LGOCV":
            train = draw_partitions(y, self.p, self.number, rng)
            return new_resamples(units.frame, numbered("Resample", self.number), train=list(map(units.rows, train)))
        repeats = draw_folds(y, len(y) if self.method == "LOOCV" else self.number, self.repeats, rng)
        labels = [f"{name}." for name in numbered("Repeat", self.repeats)] if self.repeats > 1 else [""]
        ids = [
            label + name for label, folds in zip(labels, repeats, strict=True) for name in numbered("Fold", len(folds))
        ]
        resamples = new_resamples(units.frame, ids, test=[units.rows(fold) for folds in repeats for fold in folds])
        return resamples.with_columns(repeat=np.repeat(np.arange(self.repeats) + 1, list(map(len, repeats))))


def train_control(method: str = "boot", number: int | None = None, repeats: int = 1, p: float = 0.75) -> Control:
    """Choose how `train` resamples, as caret's `trainControl`.

    `method` is `boot`, `cv`, `repeatedcv`, `LOOCV`, `LGOCV` or `none`. `number` counts the folds (by default 10) or the
    resamples (25), `repeats` is how often `repeatedcv` draws its folds, and `p` is the share that `LGOCV` trains on.

    >>> caret.train_control("repeatedcv", number=5, repeats=100).describe()
    '5-fold cross-validation, 100 repeats'
    """
    method = one_of("method", _METHODS.get(str(method).lower(), method), _METHODS.values())
    has_folds = method in ("cv", "repeatedcv")
    number = (10 if has_folds else 25) if number is None else whole_number("number", number, 1 + has_folds)
    if whole_number("repeats", repeats) > 1 and method != "repeatedcv":
        raise SpecError(f"repeats={repeats} means nothing for method={method!r}; use method='repeatedcv'")
    return Control(method, number, int(repeats), proportion("p", p))


def read_control(control: Control | pl.DataFrame | None, data: pl.DataFrame) -> tuple[Control, pl.DataFrame | None]:
    """`train`'s argument as a `Control`, with the resamples if it was a frame of those."""
    if control is None:
        return train_control(), None
    if isinstance(control, Control):
        return control, None
    if not isinstance(control, pl.DataFrame):
        raise KindError(f"control must come from train_control() or be a resamples frame, not {brief(control)}")
    resamples = as_resamples(control)
    if not shared_data(resamples["train"].to_list()).equals(data):
        raise SpecError("control holds resamples of other data; draw them from the same data that train is given")
    return Control(GIVEN, resamples.height, 1, 0.75), resamples
