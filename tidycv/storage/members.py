"""Read the members of a file that may have been forged, measuring each before memory is taken for it."""

import io
import json
import math
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing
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


def _parquet_file(content: bytes, **options: Any) -> Any:
    with importing():
        from pyarrow import parquet

    return parquet.ParquetFile(pa.BufferReader(content), **options)


def table_bytes(content: bytes) -> float:
    """About how much memory a Parquet table will take, by its metadata. It is infinite if that cannot be told."""
    try:
        file = _parquet_file(content)
    except NotImplementedError:  # pyarrow has no 128-bit integers
        return math.inf
    if b"ARROW:extension:name" in file.schema_arrow.serialize().to_pybytes():  # these types bring their own readers
        return math.inf
    metadata = file.metadata
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    require(sum(group.num_rows for group in groups) == metadata.num_rows, "a table is not of its stated length")
    chunks = [(group.num_rows, group.column(at)) for group in groups for at in range(group.num_columns)]
    require(all(0 <= rows <= chunk.num_values for rows, chunk in chunks), "a column is not of its stated length")
    return 8 * metadata.num_rows + sum(8 * chunk.num_values + abs(chunk.total_uncompressed_size) for _, chunk in chunks)


def read_table(content: bytes) -> pl.DataFrame:
    """Read Parquet with pyarrow, because on a forged page polars' own reader can end the process.

    Text is read as its distinct values and their codes, so that a long value takes its memory only once.
    """
    schema = _parquet_file(content).schema_arrow
    text = {field.name for field in schema if field.type in (pa.large_string(), pa.string_view())}
    table = _parquet_file(content, read_dictionary=list(text)).read()
    table.validate(full=True)
    # A column goes over as a table, since its field holds the levels of an Enum.
    columns = {
        name: _text(table[at]) if name in text else pl.DataFrame(table.select([at])).to_series()
        for at, name in enumerate(table.column_names)
    }
    return pl.DataFrame(columns)


def _text(values: Any) -> pl.Series:
    parts = [pl.Series(chunk.dictionary).gather(pl.Series(chunk.indices)) for chunk in values.chunks]
    return pl.concat([pl.Series(dtype=pl.String), *parts])
