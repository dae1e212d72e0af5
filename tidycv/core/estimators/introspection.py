"""Read a scikit-learn estimator: what it is made of, what it accepts, and how to name it."""

import inspect
import re
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from tidycv.core.running.notices import importing
from tidycv.core.signatures import signature_of

_LONGEST_LABEL = 200


def is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("fit", "get_params", "set_params"))


def parts_of(value: Any, enter: Callable[[Any], bool] = lambda part: True) -> Iterator[Any]:
    """An estimator, and then all the estimators inside it, such as the steps of a Pipeline or those in a search's grid.

    A part for which `enter` is false is left out, with all that it holds.
    """
    if is_estimator(value):
        if not enter(value):
            return
        yield value
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item, enter)


def is_a(estimator: Any, *names: str) -> bool:
    """Whether an estimator's class, or one that it inherits from, has one of the names."""
    return any(kind.__name__ in names for kind in type(estimator).__mro__)


def is_frozen(estimator: Any) -> bool:
    """Whether it holds a fit of the user's. A clone shares that fit, so nothing in it may be changed."""
    return is_a(estimator, "FrozenEstimator")


def comes_from(estimator: Any, *libraries: str) -> bool:
    """Whether an estimator's class, or one that it inherits from, belongs to one of the libraries."""
    return any(kind.__module__.partition(".")[0] in libraries for kind in type(estimator).__mro__)


def is_tagged_for_gaps(estimator: Any) -> bool:
    """Whether scikit-learn's tags say that it takes NaN. Those of an estimator with others inside can be wrong."""
    with importing():
        from sklearn.utils import get_tags
    return bool(get_tags(estimator).input_tags.allow_nan)


def label_of(estimator: Any) -> str:
    """The estimator's class and the settings that differ from its defaults. A Pipeline is written `A > B`."""
    text = _written(estimator)
    if len(text) <= _LONGEST_LABEL:
        return text
    return f"{text[: _LONGEST_LABEL - 11]}...{zlib.crc32(text.encode()):08x}"  # the checksum keeps labels distinct


def _written(value: Any) -> str:
    if is_estimator(value) and hasattr(value, "steps"):
        return " > ".join(_written(step) for _, step in value.steps)
    if is_estimator(value):
        settings = ", ".join(f"{name}={text}" for name, text in _chosen_settings(value))
        return f"{type(value).__name__}({settings})" if settings else type(value).__name__
    if isinstance(value, list | tuple):
        items = ", ".join(map(_written, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if inspect.isroutine(value):
        return str(value.__name__)
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))


def _chosen_settings(estimator: Any) -> Iterator[tuple[str, str]]:
    kind: type = type(estimator)
    for name, value in sorted(estimator.get_params(deep=False).items()):
        if (text := _written(value)) != _defaults(kind).get(name):
            yield name, text


@lru_cache(maxsize=128)
def _defaults(kind: type) -> dict[str, str]:
    """Each parameter's default as text. XGBoost declares most in a base class, so its own repr lists them all."""
    constructors = [vars(base)["__init__"] for base in reversed(kind.__mro__) if "__init__" in vars(base)]
    parameters = [parameter for each in constructors for parameter in signature_of(each).parameters.values()]
    return {parameter.name: _written(parameter.default) for parameter in parameters}
