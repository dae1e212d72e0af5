"""A hand-written kind, for a type that is not ours, or that is stored in another shape than its own fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tidycv.core.conforms import conforms


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@dataclass(frozen=True)
class Kind:
    """How the objects of exactly one class are stored. `name` and `fields` are in users' files, and must never change.

    A field is the attribute of the same name. Where that is not enough, `take`
    gives some fields of an object, or None if it must be pickled, and `build` makes an object from all of them.
    `check` says whether the parts of a loaded object agree.
    """

    name: str
    cls: type
    fields: Mapping[str, Any]
    take: Callable[[Any], Mapping[str, Any] | None] = lambda thing: {}
    build: Callable[..., Any] | None = None
    check: Callable[[Any], Any] = lambda thing: True

    def fields_of(self, thing: Any) -> dict[str, Any] | None:
        if (taken := self.take(thing)) is None:
            return None
        return {name: taken[name] if name in taken else getattr(thing, name) for name in self.fields}

    def restore(self, fields: dict[str, Any]) -> Any:
        require(fields.keys() == self.fields.keys(), f"its {self.name} has other fields than it should")
        for name, value in fields.items():
            require(conforms(value, self.fields[name]), f"the {name} of its {self.name} has the wrong type")
        thing = (self.build or self.cls)(**fields)
        require(self.check(thing), f"the parts of its {self.name} do not agree")
        return thing
