"""What tidycv knows of a fitter: its name, its parameters and its sweep."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from tidycv.core.checks import KindError, brief
from tidycv.core.frames import DataLike, as_frame
from tidycv.core.rows import Rows
from tidycv.models.neighbors.knn import knn
from tidycv.models.regression.glm import glm
from tidycv.models.regression.lm import lm
from tidycv.sweeps.glm import sweep_glm
from tidycv.sweeps.knn import sweep_knn
from tidycv.sweeps.lm import sweep_lm
from tidycv.sweeps.settings import Sweep

Fitter = Callable[..., Any]
"""`f(formula, data, **params)`, returning something with `.predict(data)`."""

# By identity, not by attribute: functools.wraps would copy an attribute to a wrapper that fits something else.
_SWEEPS: list[tuple[Fitter, Sweep]] = [(lm, sweep_lm), (glm, sweep_glm), (knn, sweep_knn)]


class Adapter(ABC):
    """A fitter made from another fitter or an estimator. Its repr names it in labels."""

    @abstractmethod
    def __call__(self, formula: str, data: DataLike, **params: Any) -> Any: ...

    @abstractmethod
    def parameters(self) -> "Parameters": ...


class Parameters(dict[str, Any]):
    """A fitter's parameters after formula and data, with their defaults. If `is_open`, it takes any other too."""

    def __init__(self, defaults: Iterable[tuple[str, Any]], is_open: bool = False) -> None:
        super().__init__(defaults)
        self.is_open = is_open


def sweep_of(fitter: Fitter) -> Sweep | None:
    return next((sweep for known, sweep in _SWEEPS if known is fitter), None)


def parameters_of(fitter: Fitter) -> Parameters:
    if isinstance(fitter, Adapter):
        return fitter.parameters()
    if not callable(fitter):
        hint = "; wrap a scikit-learn estimator in tc.estimator()" if hasattr(fitter, "fit") else ", such as tc.lm"
        raise KindError(f"fitter must be a function of a formula and data, not {brief(fitter)}{hint}")
    found = list(inspect.signature(fitter, follow_wrapped=False).parameters.values())
    leading = [p for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][:2]
    named = [p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p not in leading]
    return Parameters(((p.name, p.default) for p in named), any(p.kind is p.VAR_KEYWORD for p in found))


def name_of(fitter: Fitter) -> str:
    return repr(fitter) if isinstance(fitter, Adapter) else getattr(fitter, "__name__", type(fitter).__name__)


def call_fitter(fitter: Fitter, formula: str, data: DataLike, params: dict[str, Any]) -> Any:
    """Fit. A user's own fitter always receives a polars frame."""
    is_ours = isinstance(fitter, Adapter) or sweep_of(fitter)
    return fitter(formula, Rows.of(data) if is_ours else as_frame(data), **params)
