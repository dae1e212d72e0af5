"""Read a Parquet table that may have been forged, and measure it before memory is taken for it.

Parquet stores a nested column as one flat column for each of its leaves, cut into row groups and then into pages.
A table takes its decompressed pages, a slot for each value, and a copy of each text that lies inside a nested column.
"""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from tidycv.core.running.notices import importing
from tidycv.storage.kind import require
from tidycv.storage.pages import pages_of

_SLOT_BYTES = 8
_VIEW_BYTES = 16  # what polars keeps for each text, however short
_USUAL_ENCODINGS = (0, 2, 3, 8)  # plain, run-length and dictionary; the others can make long values of short ones


def _parquet_file(content: bytes, **options: Any) -> Any:
    with importing():
        from pyarrow import parquet

    return parquet.ParquetFile(pa.BufferReader(content), thrift_container_size_limit=len(content), **options)


def table_bytes(content: bytes, room: float) -> float:
    """About how much memory a table will take, or infinity if that cannot be told. Measuring stays within `room`."""
    try:
        file = _parquet_file(content)
    except NotImplementedError:  # pyarrow has no 128-bit integers
        return math.inf
    if b"ARROW:extension:name" in file.schema_arrow.serialize().to_pybytes():  # these types bring their own readers
        return math.inf
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    require(sum(group.num_rows for group in groups) == file.metadata.num_rows, "a table is not of its stated length")
    total = _SLOT_BYTES * file.metadata.num_rows
    for at, (leaf, array_sizes) in enumerate(zip(file.schema, _array_sizes(pa.struct(file.schema_arrow)), strict=True)):
        total += sum(_leaf_bytes(content, group.column(at), group.num_rows, leaf, array_sizes) for group in groups)
    return total if total > room else total + _copied_bytes(content, _text_leaves(file, nested=True))


def _array_sizes(dtype: Any, outer: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    """For each leaf of a type, the sizes of the fixed-size arrays that it lies in."""
    if pa.types.is_fixed_size_list(dtype):
        outer = (*outer, max(dtype.list_size, 1))
    if not pa.types.is_nested(dtype):
        yield outer
    for at in range(dtype.num_fields):
        yield from _array_sizes(dtype.field(at).type, outer)


def _leaf_bytes(content: bytes, chunk: Any, rows: int, leaf: Any, array_sizes: tuple[int, ...]) -> float:
    """The pages and the slots of one leaf in one row group."""
    require(0 <= rows <= chunk.num_values, "a column is not of its stated length")
    pages = list(pages_of(content, chunk))
    if any(page.encoding not in _USUAL_ENCODINGS for page in pages):
        return math.inf
    values = sum(page.values for page in pages)
    # A null array is stored as one value, and read as a full one. Inside a list, any value could be such a null.
    is_in_list = leaf.max_repetition_level > len(array_sizes)
    slots = max(values, (values if is_in_list else rows) * math.prod(array_sizes))
    return sum(page.size for page in pages) + slots * max(_SLOT_BYTES, leaf.length)


def _text_leaves(file: Any, *, nested: bool) -> list[int]:
    """The positions of the leaves that hold text or bytes: those inside nested columns, or the others."""
    return [
        at
        for at, leaf in enumerate(file.schema)
        if leaf.physical_type == "BYTE_ARRAY" and nested == (leaf.max_repetition_level > 0 or leaf.path != leaf.name)
    ]


def _copied_bytes(content: bytes, leaves: list[int]) -> int:
    """What the texts of some leaves take when each is a copy, found from their distinct values and their codes."""
    file = _parquet_file(content, read_dictionary=leaves)
    total = 0
    for group in range(file.num_row_groups):
        for leaf in leaves:
            for values in file.reader.read_row_group(group, column_indices=[leaf]).column(0).chunks:
                while pa.types.is_nested(values.type):
                    values = values.field(0) if pa.types.is_struct(values.type) else values.values
                lengths = pl.Series(values.dictionary).cast(pl.Binary).bin.size().cast(pl.Int64)
                total += int(lengths.gather(pl.Series(values.indices)).sum()) + _VIEW_BYTES * len(values)
    return total


def read_table(content: bytes) -> pl.DataFrame:
    """Read Parquet with pyarrow, because on a forged page polars' own reader can end the process.

    A plain column of text is read as its distinct values and their codes, so that a long value takes its memory once.
    """
    plain = _parquet_file(content)
    file = _parquet_file(content, read_dictionary=_text_leaves(plain, nested=False))
    # pyarrow 26 cannot read a list of Enums across row groups in one call.
    groups = [file.read_row_group(at) for at in range(file.num_row_groups) if file.metadata.row_group(at).num_rows]
    table = pa.concat_tables(groups) if groups else plain.schema_arrow.empty_table()
    table.validate(full=True)
    columns = {}
    for at, field in enumerate(plain.schema_arrow):
        if pa.types.is_dictionary(table[at].type) and not pa.types.is_dictionary(field.type):
            columns[field.name] = _text(table[at])
        else:  # it goes over as a table, since its field holds the levels of an Enum
            columns[field.name] = pl.DataFrame(table.select([at])).to_series()
    return pl.DataFrame(columns)


def _text(values: Any) -> pl.Series:
    return pl.concat([pl.Series(chunk.dictionary).gather(pl.Series(chunk.indices)) for chunk in values.chunks])
