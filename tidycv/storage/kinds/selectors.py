"""The common polars selectors, stored as the calls that make them. Any other selector is pickled.

polars' own serialized form can hold code and changes between releases, so it is only looked at while saving.
"""

import json
import operator
from typing import Any

import polars.selectors as cs

from tidycv.storage.kind import Kind

_BY_TYPE = {
    "all": cs.all,
    "numeric": cs.numeric,
    "integer": cs.integer,
    "float": cs.float,
    "boolean": cs.boolean,
    "string": cs.string,
    "categorical": cs.categorical,
    "enum": cs.enum,
    "temporal": cs.temporal,
}
_OPERATORS = {"union": operator.or_, "intersect": operator.and_, "difference": operator.sub}


def _form(selector: cs.Selector) -> Any:
    return json.loads(selector.meta.serialize(format="json"))["Selector"]


def _call_of(form: Any) -> list[Any]:
    """The name and the arguments of the call that gives a selector of this form."""
    for name, make in _BY_TYPE.items():
        if form == _form(make()):
            return [name]
    match form:
        case {"Matches": pattern}:
            return ["matches", pattern]
        case {"ByName": {"names": names, "strict": strict}}:
            return ["by_name", names, strict]
        case {"Union": parts} | {"Intersect": parts} | {"Difference": parts}:
            return [next(iter(form)).lower(), *map(_call_of, parts)]
    raise LookupError(form)


def _selector_of(call: list[Any]) -> cs.Selector:
    match call:
        case [name]:
            return _BY_TYPE[name]()
        case ["matches", str(pattern)]:
            return cs.matches(pattern)
        case ["by_name", list(names), bool(strict)]:
            return cs.by_name(names, require_all=strict)
    name, left, right = call
    return _OPERATORS[name](_selector_of(left), _selector_of(right))


def _take(selector: cs.Selector) -> dict[str, Any] | None:
    try:
        call = _call_of(_form(selector))
    except LookupError:
        return None
    return {"call": call} if _form(_selector_of(call)) == _form(selector) else None


KINDS = [Kind("selector", cs.Selector, {"call": list}, take=_take, build=_selector_of)]
