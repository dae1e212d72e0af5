"""Check a value against a type annotation, and the annotations that say more than a class can."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np


def _array(codes: str, ndim: int) -> Callable[[Any], bool]:
    return lambda value: value.dtype.kind in codes and value.ndim == ndim


Vector = Annotated[np.ndarray, _array("f", 1)]
Matrix = Annotated[np.ndarray, _array("f", 2)]
Integers = Annotated[np.ndarray, _array("iu", 1)]
Count = Annotated[int, lambda value: 0 <= value < 2**63]
Names = tuple[str, ...]

_WIDER: dict[type, Any] = {float: Real, int: Integral, bool: bool | np.bool_}
# Without trust, a file can hold only objects from these packages, and those of classes that users declared as stored.
_PACKAGES = ("builtins", "datetime", "numpy", "polars", "tidycv")


def conforms(value: Any, annotation: Any) -> bool:
    """Whether a value has a type. `Annotated` may carry tests, and an int counts as a float."""
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin is Annotated:
        return conforms(value, arguments[0]) and all(test(value) for test in arguments[1:] if callable(test))
    if origin is Literal:
        return any(isinstance(value, type(option)) and value == option for option in arguments)
    if origin in (Union, UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is Any or not isinstance(origin, type):  # such as a type variable
        return True
    if getattr(origin, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(origin) if not name.startswith("_"))
    if inspect.isabstract(origin) and type(value).__module__.partition(".")[0] not in _PACKAGES:
        return True  # a user's object may stand in for an abstract class without extending it
    return isinstance(value, _WIDER.get(origin, origin)) and (not arguments or _items_conform(value, origin, arguments))


def _items_conform(value: Any, origin: type, arguments: tuple[Any, ...]) -> bool:
    if issubclass(origin, Mapping):
        return all(all(map(conforms, item, arguments)) for item in value.items())
    if origin is tuple and ... not in arguments:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    if isinstance(value, list | tuple | set | frozenset):
        return all(conforms(item, arguments[0]) for item in value)
    return True
