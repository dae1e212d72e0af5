"""Turn an object into the members of a file, and back.

`object.json` holds the object as a tree. None, Booleans, numbers, text and lists stand for themselves. Anything else
is a JSON object with a `kind`: either a stored kind with its `fields`, or an array, a table or a pickle, which names
the `member` that holds it.
"""

import io
import json
import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import KindError, brief
from tidycv.core.running.notices import importing
from tidycv.core.stored import BY_CLASS, BY_NAME, MEMBER_KINDS, register
from tidycv.fitting.lazy_model import LazyModel
from tidycv.storage.archive import Members, Refusal
from tidycv.storage.kinds import KINDS
from tidycv.storage.members import ARRAY_CODES, MAX_DEPTH, depth_of, read_array, read_json
from tidycv.storage.migration import from_format_1
from tidycv.storage.old_pickles import loads_format_1
from tidycv.storage.tables import read_table, table_bytes

_TREE = "object.json"
# Without trust, a file may expand to this many bytes, and to this many more for each byte of its own.
_FREE_BYTES, _MOST_EXPANSION = 2**28, 1000

for _kind in KINDS:
    register(_kind)


def to_members(thing: Any) -> Members:
    writer = _Writer()
    tree = None
    with suppress(RecursionError):
        tree = json.dumps(writer.encode(thing), separators=(",", ":")).encode()
    if tree is None or depth_of(tree) > MAX_DEPTH:
        raise KindError(
            f"cannot save an object that holds itself, or nests over {MAX_DEPTH} deep; save its parts apart"
        )
    return {_TREE: tree, **writer.members}


def from_members(members: Members, version: int, trust: bool) -> Any:
    tree = read_json(members[_TREE])
    if version == 1:
        return _Reader(members, trust, loads_format_1).decode(from_format_1(tree))
    return _Reader(members, trust, pickle.loads).decode(tree)


class _Writer:
    def __init__(self) -> None:
        self.members: Members = {}
        # What many parts share is encoded once. Each object is held, so that no other can take its id.
        self.encoded: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) in (list, range):
            return [self.encode(item) for item in value]
        if id(value) not in self.encoded:
            self.encoded[id(value)] = value, self._encode_object(value)
        return self.encoded[id(value)][1]

    def _encode_object(self, value: Any) -> Any:
        stream = io.BytesIO()
        if type(value) is LazyModel:
            return self.encode(value.build())
        if type(value) is np.ndarray and value.dtype.kind in ARRAY_CODES:
            np.save(stream, value, allow_pickle=False)
            return self._member("array", "npy", stream.getvalue())
        if type(value) is pl.DataFrame and pl.Object not in value.dtypes:
            value.write_parquet(stream, compression_level=1, statistics=False)
            return self._member("table", "parquet", stream.getvalue())
        if (kind := BY_CLASS.get(type(value))) and (fields := kind.fields_of(value)) is not None:
            return {"kind": kind.name, "fields": {name: self.encode(part) for name, part in fields.items()}}
        return self._member("pickle", "pickle", _pickled(value)) | {"of": _name_of(value)}

    def _member(self, kind: str, suffix: str, content: bytes) -> dict[str, str]:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = content
        return {"kind": kind, "member": name}


def _name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__) if callable(value) else type(value).__name__


def _pickled(value: Any) -> bytes:
    with importing():
        import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise KindError(
            f"cannot save {_name_of(value)}, which is not built in and cannot be pickled ({error}); "
            "remove the part that the message names, or give its class a __getstate__"
        ) from error


class _Reader:
    def __init__(self, members: Members, trust: bool, unpickle: Callable[[bytes], Any]) -> None:
        self.members, self.trust, self.unpickle = members, trust, unpickle
        self.room = _FREE_BYTES + _MOST_EXPANSION * float(sum(map(len, members.values())))
        self.sizes: dict[str, float] = {}
        self.loaded: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        name = node["kind"]
        if name in MEMBER_KINDS:
            return self._member(name, node)
        if name not in BY_NAME:
            raise Refusal(
                f"holds a {brief(name)}, which this tidycv does not know; if it is newer, upgrade tidycv, and if it "
                "is someone's own class, import that first"
            )
        return BY_NAME[name].restore({field: self.decode(part) for field, part in node["fields"].items()})

    def _member(self, kind: str, node: dict[str, Any]) -> Any:
        name = node["member"]
        content = self.members[name]
        if not self.trust:
            if kind == "pickle":
                raise Refusal(
                    f"holds {brief(node['of'])} as a pickle, and loading a pickle can run any code; "
                    "if you know where the file came from, pass trust=True"
                )
            if name not in self.sizes:
                self.sizes[name] = table_bytes(content, self.room) if kind == "table" else len(content)
            self.room -= self.sizes[name]
            if self.room < 0:
                raise Refusal(
                    "holds a table that is of an unusual type, or may take far more memory than its size suggests; "
                    "if you know where the file came from, pass trust=True"
                )
        if name not in self.loaded:
            table = pl.read_parquet if self.trust else read_table
            read: Any = {"array": read_array, "table": table, "pickle": self._unpickled}[kind]
            self.loaded[name] = read(content)
        return self.loaded[name]

    def _unpickled(self, content: bytes) -> Any:
        try:
            return self.unpickle(content)
        except Exception as error:
            raise Refusal(
                f"holds a pickle that does not load here ({type(error).__name__}: {error}); "
                "use the versions of Python and of the packages that it was saved with"
            ) from error
