"""Read the JSON and the arrays of a file that may have been forged, measuring each before memory is taken for it."""

import io
import json
import math
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.storage.kind import require

MAX_DEPTH = 100
ARRAY_CODES = "biufUMm"  # NumPy's codes for Booleans, numbers, text and times


def depth_of(text: bytes) -> int:
    """How deeply some JSON nests, going by the brackets that are outside its strings."""
    outside = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    brackets = outside.translate(None, bytes(set(range(256)) - set(b"[]{}")))
    opens = np.frombuffer(brackets.replace(b"{", b"["), np.uint8) == ord("[")
    return int(np.cumsum(2 * opens - 1).max(initial=0))


def read_json(content: bytes) -> Any:
    require(depth_of(content) <= MAX_DEPTH, "its JSON is nested too deeply")
    return json.loads(content.decode("ascii"))


def read_array(content: bytes) -> Array:
    stream = io.BytesIO(content)
    require(np.lib.format.read_magic(stream) == (1, 0), "an array has an unknown layout")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    require(dtype.kind in ARRAY_CODES and dtype.itemsize, f"an array holds {dtype}")
    is_whole = math.prod(shape) * dtype.itemsize == len(content) - stream.tell()
    # An array without values takes no bytes, however long its other sides are.
    require(is_whole and all(0 <= side <= len(content) + 10**6 for side in shape), "an array is not of its stated size")
    values = np.frombuffer(content, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
    return values.reshape(shape, order="F" if is_fortran else "C")
