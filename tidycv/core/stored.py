"""Declare that `save` stores a class as data, and so needs no pickle for it."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar, get_origin, get_type_hints

from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.conforms import conforms

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

MEMBER_KINDS = ("array", "table", "pickle")
"""What a file holds in members of their own."""

BY_NAME: dict[str, Any] = {}
BY_CLASS: dict[type, Any] = {}
"""Every stored kind: a `DerivedKind`, or a hand-written `Kind` of `storage/kinds`."""
FITTERS: dict[str, Any] = {}


def stored(name: str, *, omit: Collection[str] = (), typed: bool = True) -> Callable[[Class], Class]:
    """Decorate a dataclass or a NamedTuple, so that `save` stores its fields as data and `load` needs no trust.

    Files hold `name` and the names of the fields, so keep those as they are. A field that is added later needs a
    default, for older files. The fields in `omit` are not stored, and have their defaults once loaded.

    Loading checks each field against its annotation, calls the constructor, and then asks the method `_is_sound()`,
    if there is one, whether the fields agree. With `typed=False`, the constructor alone checks their types.

    >>> from dataclasses import dataclass
    >>> @tc.stored("mylab.constant")
    ... @dataclass
    ... class Constant:
    ...     value: float
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save(Constant(2.5), f"{folder}/constant.tidycv")
    ...     tc.load(f"{folder}/constant.tidycv")
    Constant(value=2.5)
    """
    if not isinstance(name, str):
        raise KindError(f"stored takes a name for the class, as in @tc.stored('mylab.ridge'), not {brief(name)}")

    def decorate(cls: Class) -> Class:
        parameters = _parameters(cls)
        for field in omit:
            if field not in parameters or parameters[field].default is inspect.Parameter.empty:
                raise SpecError(f"omit= must list fields of {cls.__name__} that have defaults, and {field!r} is none")
        register(DerivedKind(name, cls, [field for field in parameters if field not in omit], typed))
        return cls

    return decorate


def stored_fit(name: str) -> Callable[[Class], Class]:
    """As `stored`, for a model whose constructor fits it. Loading sets its fields, and never calls that constructor.

    Its fields are the attributes that it and its bases annotate, but for `ClassVar`s and those that it lists in
    `_not_stored`. It may define `_as_stored()`, the object whose fields are saved, and `_after_load()`, to undo that.
    """

    def decorate(cls: Class) -> Class:
        not_stored = getattr(cls, "_not_stored", ())
        attributes = [field for field, hint in get_type_hints(cls).items() if get_origin(hint) is not ClassVar]
        register(FitKind(name, cls, [field for field in attributes if field not in not_stored], typed=True))
        return cls

    return decorate


def stored_fitter(function: Function) -> Function:
    """Have `save` store a built-in fitter as its name."""
    FITTERS[function.__name__] = function
    return function


def _parameters(cls: type) -> Mapping[str, inspect.Parameter]:
    """The constructor's parameters, which must be the fields."""
    fields = getattr(cls, "_fields", None)
    if dataclasses.is_dataclass(cls):
        fields = tuple(field.name for field in dataclasses.fields(cls) if field.init)
    if fields is None or set(fields) != set(inspect.signature(cls).parameters):
        raise KindError(
            f"{cls.__name__} is not made from its fields; make it a dataclass or a NamedTuple with no __init__ of "
            "its own, and put @stored above @dataclass"
        )
    return inspect.signature(cls).parameters


def register(kind: Any) -> None:
    """Add a kind. A class may take over its own name, as it does when a notebook's cell is run again."""
    holder = BY_NAME.get(kind.name, kind).cls
    is_same = (holder.__module__, holder.__qualname__) == (kind.cls.__module__, kind.cls.__qualname__)
    if kind.name in MEMBER_KINDS or not is_same:
        raise SpecError(f"the stored name {kind.name!r} is taken; choose another, such as 'mylab.{kind.name}'")
    BY_NAME[kind.name] = BY_CLASS[kind.cls] = kind


@dataclasses.dataclass
class DerivedKind:
    """How the objects of exactly one class are stored: as some of their own fields."""

    name: str
    cls: type
    field_names: list[str]
    typed: bool

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The type of each field. It is found on first use, when all the names in the annotations exist."""
        annotations = get_type_hints(self.cls, include_extras=True)
        return {name: annotations[name] if self.typed else Any for name in self.field_names}

    def fields_of(self, thing: Any) -> dict[str, Any]:
        values = {name: getattr(thing, name) for name in self.fields}
        for name, value in values.items():
            if not conforms(value, self.fields[name]):  # the file would not load
                raise KindError(
                    f"cannot save {self.cls.__name__}, whose {name} is {brief(value)}, against its annotation; "
                    "change the one or the other"
                )
        return values

    def restore(self, values: dict[str, Any]) -> Any:
        for name, value in values.items():
            if name not in self.fields or not conforms(value, self.fields[name]):
                raise ValueError(f"the {name} of its {self.name} is unknown, or has the wrong type")
        thing = self.build(values)
        if hasattr(self.cls, "_is_sound") and not thing._is_sound():
            raise ValueError(f"the parts of its {self.name} do not agree")
        return thing

    def build(self, values: dict[str, Any]) -> Any:
        return self.cls(**values)


class FitKind(DerivedKind):
    """The kind that `stored_fit` declares."""

    def fields_of(self, thing: Any) -> dict[str, Any]:
        return super().fields_of(thing._as_stored() if hasattr(thing, "_as_stored") else thing)

    def build(self, values: dict[str, Any]) -> Any:
        thing: Any = object.__new__(self.cls)
        vars(thing).update(values)
        for name in self.fields:
            getattr(thing, name)  # this raises if the file lacks a field that has no default
        if hasattr(thing, "_after_load"):
            thing._after_load()
        return thing
