"""Read a Parquet table that may have been forged, and measure it before memory is taken for it."""

import math
from typing import Any

import polars as pl
import pyarrow as pa

from tidycv.core.running.notices import importing
from tidycv.storage.kind import require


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
