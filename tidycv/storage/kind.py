"""What a stored kind is: a name, and fields of stated types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np


def _array(codes: str, ndim: int) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, np.ndarray) and value.dtype.kind in codes and value.ndim == ndim


Vector = Annotated[np.ndarray, _array("f", 1)]
Matrix = Annotated[np.ndarray, _array("f", 2)]
Integers = Annotated[np.ndarray, _array("iu", 1)]
Count = Annotated[int, lambda value: type(value) is int and 0 <= value < 2**63]
Names = tuple[str, ...]
AnyModel = Annotated[Any, lambda value: hasattr(value, "predict")]
AnyFitter = Annotated[Any, callable]


def conforms(value: Any, annotation: Any) -> bool:
    """Whether a value has a type. `Annotated` carries a test, and an int counts as a float."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return annotation is Any or isinstance(value, int | float if annotation is float else annotation)
    if origin is Annotated:
        return arguments[1](value)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin in (Union, UnionType):
        return any(conforms(value, option) for option in arguments)
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return conforms(list(value.items()), list[tuple[arguments]])  # type: ignore[valid-type]
    if origin is tuple and ... not in arguments:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    return all(conforms(item, arguments[0]) for item in value)


def all_below(positions: np.ndarray, size: int) -> bool:
    """Whether all of `positions` point into something of this `size`."""
    return not positions.size or bool(positions.min() >= 0 and positions.max() < size)


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def instance(cls: type, **attributes: Any) -> Any:
    """An object with these attributes. A model's own constructor would fit it, so only a dataclass's is called."""
    if is_dataclass(cls):
        return cls(**attributes)
    made: Any = object.__new__(cls)
    vars(made).update(attributes)
    return made


@dataclass(frozen=True)
class Kind:
    """How the objects of exactly one class are stored. `name` and `fields` are in users' files, and must never change.

    A field is the attribute of the same name, unless `attributes` gives another. Where that is not enough, `take`
    gives some fields of an object, or None if it must be pickled, and `build` makes an object from all of them.
    `check` says whether the parts of a loaded object agree. `defaults` has the fields that older files lack.
    """

    name: str
    cls: type
    fields: Mapping[str, Any]
    attributes: Mapping[str, str] = field(default_factory=dict)
    take: Callable[[Any], Mapping[str, Any] | None] = lambda thing: {}
    build: Callable[..., Any] | None = None
    check: Callable[[Any], Any] = lambda thing: True
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def fields_of(self, thing: Any) -> dict[str, Any] | None:
        if (taken := self.take(thing)) is None:
            return None
        own = {name: self.attributes.get(name, name) for name in self.fields}
        return {name: taken[source] if source in taken else getattr(thing, source) for name, source in own.items()}

    def restore(self, fields: dict[str, Any]) -> Any:
        fields = {**self.defaults, **fields}
        require(fields.keys() == self.fields.keys(), f"its {self.name} has other fields than it should")
        for name, value in fields.items():
            require(conforms(value, self.fields[name]), f"the {name} of its {self.name} has the wrong type")
        own = {self.attributes.get(name, name): value for name, value in fields.items()}
        thing = self.build(**own) if self.build else instance(self.cls, **own)
        require(self.check(thing), f"the parts of its {self.name} do not agree")
        return thing
