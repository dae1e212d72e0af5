"""The page headers of a Parquet column. A reader obeys these, whatever sizes the file's footer states."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from tidycv.storage.kind import require

# For each type of page, the header's field with its details, and the field of those with its encoding.
_DETAILS = {0: (5, 2), 2: (7, 2), 3: (8, 4)}
_DICTIONARY_PAGE = 2
_BOOLEAN, _INTEGER, _BYTES, _STRUCT = (1, 2), (5, 6), 8, 12  # Thrift's types


class Page(NamedTuple):
    values: int
    size: int  # in bytes, once decompressed
    encoding: int


def pages_of(content: bytes, chunk: Any) -> Iterator[Page]:
    """The pages that pyarrow will read for a column chunk: those up to the one that has its last value."""
    stream = io.BytesIO(content)
    start = chunk.data_page_offset
    stream.seek(chunk.dictionary_page_offset if 0 < (chunk.dictionary_page_offset or 0) < start else start)
    seen = 0
    while seen < chunk.num_values:
        header = _read_struct(stream)
        page_type, size, stored_size = header[1], header[2], header[3]
        details_at, encoding_at = _DETAILS[page_type]
        details = header[details_at]
        yield Page(details[1], size, details[encoding_at])
        if page_type != _DICTIONARY_PAGE:
            seen += details[1]
        stream.seek(stored_size, io.SEEK_CUR)


def _read_struct(stream: io.BytesIO) -> dict[int, Any]:
    """The integers and the inner structs of a struct in Thrift's compact protocol, by their field numbers."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := stream.read(1)[0]:
        step, kind = divmod(tag, 16)
        require(step and kind in (*_BOOLEAN, *_INTEGER, _BYTES, _STRUCT), "a page has an unknown header")
        number += step
        if kind in _INTEGER:
            fields[number] = _read_varint(stream) // 2  # the last bit is the sign
        elif kind == _STRUCT:
            fields[number] = _read_struct(stream)
        elif kind == _BYTES:
            stream.seek(_read_varint(stream), io.SEEK_CUR)
    return fields


def _read_varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        has_more, bits = divmod(stream.read(1)[0], 128)
        value += bits << shift
        if not has_more:
            return value
    raise ValueError("a page has an endless number")
