"""A user's class is stored as data through one decorator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pytest

import tidycv as tc
from tidycv.core.arrays import Array
from tidycv.core.conforms import Count, Vector, conforms
from tidycv.recipes.step import Change


class Predicts(Protocol):
    def predict(self, data): ...


class Foreign:
    def predict(self, data):
        return [1]


@tc.stored("test.bounds")
class Bounds(NamedTuple):
    low: float
    high: float = 1

    def _is_sound(self):
        return self.low <= self.high


@tc.stored("test.clipped", omit=["rows"])
@dataclass(frozen=True)
class Clipped:
    model: Predicts
    fitter: Callable[..., Any]
    kind: "Bounds"
    change: Change = field(default_factory=Foreign)
    rows: Any = None


@pytest.fixture
def reloaded(tmp_path):
    def reload(thing, between=lambda: None, **options):
        tc.save(thing, tmp_path / "file")
        between()
        return tc.load(tmp_path / "file", **options)

    return reload


def test_a_wrapper_of_built_in_parts_needs_no_trust(reloaded):
    data = tc.datasets.cubic()
    change = tc.recipe("y ~ x").step_zv().prep(data).steps[0].change
    own = Clipped(tc.lm("y ~ x", data), tc.lm, Bounds(np.float32(0)), change, rows=data)
    back = reloaded(own)
    assert (back.model.coef, back.fitter, back.kind, back.change) == (own.model.coef, tc.lm, (0, 1), change)
    assert back.rows is None


def test_a_foreign_part_may_fill_a_protocol_a_callable_or_an_abstract_class(reloaded):
    own = Clipped(Foreign(), Foreign, Bounds(0))
    assert reloaded(own, trust=True).model.predict(None) == [1]
    with pytest.raises(ValueError, match=r"'Foreign' as a pickle.*trust=True"):
        reloaded(own)


@pytest.mark.parametrize("own", [Bounds("0"), Clipped(1, tc.lm, Bounds(0)), Clipped(Foreign(), tc.lm, Bounds(0), 2.5)])
def test_what_would_not_load_is_not_saved(own, reloaded):
    with pytest.raises(TypeError, match="against its annotation"):
        reloaded(own)


def test_fields_that_disagree_do_not_load(reloaded):
    with pytest.raises(ValueError, match="do not agree"):
        reloaded(Bounds(2, 1))


def declare(*fields):
    return tc.stored("test.growing")(make_dataclass("Growing", fields))


def test_a_later_class_reads_an_older_file_if_its_new_fields_have_defaults(reloaded):
    assert vars(reloaded(declare(("a", int))(1), lambda: declare(("a", int), ("b", int, 2)))) == {"a": 1, "b": 2}
    for later in ([("a", int), ("b", int)], [("a", str)], []):
        with pytest.raises(ValueError, match="damaged"):
            reloaded(declare(("a", int))(1), lambda later=later: declare(*later))


@pytest.mark.parametrize("name", ["recipe", "dict", "table", "test.bounds"])
def test_a_name_that_is_taken_is_refused(name):
    with pytest.raises(ValueError, match="is taken"):
        tc.stored(name)(make_dataclass("Mine", []))


def test_misuse_is_refused():
    with pytest.raises(TypeError, match="takes a name"):
        tc.stored(Foreign)
    with pytest.raises(TypeError, match="make it a dataclass"):
        tc.stored("test.foreign")(Foreign)
    with pytest.raises(ValueError, match="have defaults"):
        tc.stored("test.short", omit=["a"])(make_dataclass("Short", ["a"]))


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Array, np.zeros(2), [0]),
        (Vector | None, np.zeros(2), np.zeros((2, 2))),
        (list[Change | None], [Foreign(), None], [tc.tune()]),
        (Count, np.int8(1), -1),
        (Literal["a", 1], 1, 1.0),
        (Mapping[str, float], {"a": 1}, {"a": "b"}),
        (Sequence[str], ("a",), [1]),
        (tuple[int, str], (1, "a"), (1, "a", 2)),
    ],
)
def test_a_value_is_checked_against_its_annotation(annotation, good, bad):
    assert conforms(good, annotation) and not conforms(bad, annotation)
