"""A small table that would take much memory needs trust, and an ordinary one does not."""

import io

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from pyarrow import parquet

import tidycv as tc
from tidycv.storage import document
from tidycv.storage.archive import write_archive

ROWS = 2000
TEXT = pa.DictionaryArray.from_arrays(np.zeros(ROWS, "int32"), pa.array(["x" * 10_000]))


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(document, "_FREE_BYTES", 10**6)


def written(values, **options):
    stream = io.BytesIO()
    parquet.write_table(pa.table({"v": values}), stream, compression="zstd", write_statistics=False, **options)
    return stream.getvalue()


def load(content, path):
    write_archive({"object.json": b'{"kind": "table", "member": "0"}', "0": content}, path)
    return tc.load(path)


def in_lists(values):
    return pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype="int32"), values)


def in_structs(values):
    return pa.StructArray.from_arrays([pa.nulls(len(values), pa.int8()), values], ["a", "b"])


def null_arrays():
    """Written by polars, which gives a null row one value, however wide it is."""
    stream = io.BytesIO()
    pl.select(pl.repeat(None, ROWS, dtype=pl.Array(pl.Int8, 20_000))).write_parquet(stream)
    return stream.getvalue()


EXPANDING = {
    "list": lambda: written(in_lists(TEXT), store_schema=False),
    "struct": lambda: written(in_structs(TEXT), store_schema=False),
    "deep": lambda: written(in_lists(in_structs(in_lists(TEXT))), store_schema=False, row_group_size=700),
    "empty texts": lambda: written(pa.ListArray.from_arrays([0, 100_000], pa.repeat("", 100_000))),
    "prefixes": lambda: written(TEXT.cast(pa.string()), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
    "fixed width": lambda: written(pa.nulls(ROWS, pa.binary(10_000))),
    "null arrays": null_arrays,
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_table_that_expands_needs_trust(name, path):
    with pytest.raises(ValueError, match="trust=True"):
        load(EXPANDING[name](), path)


def test_the_pages_are_believed_and_not_the_footer(path):
    content = written(pa.ListArray.from_arrays([0, 2**20], pa.nulls(2**20, pa.int8())))
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    stated, one = b"\x16\x80\x80\x80\x01", b"\x16\x82\x80\x80\x00"  # Thrift for the number of values
    assert content[footer:].count(stated) == 1
    with pytest.raises(ValueError, match="trust=True"):
        load(content[:footer] + content[footer:].replace(stated, one), path)


@pytest.mark.parametrize("value", ["x" * 10_000, b"x" * 10_000], ids=["text", "bytes"])
def test_a_plain_column_holds_a_repeated_value_once(value, reloaded):
    frame = pl.DataFrame({"v": [value, None]})[np.arange(ROWS) % 2]
    assert_frame_equal(reloaded(frame), frame)


def test_nested_columns_come_back_whole(reloaded):
    frame = pl.DataFrame(
        {
            "a.b": ["d", None],
            "a": [{"b": "x", "c": [b"y"]}, None],
            "": [{"": "x"}, {"": None}],
            "words": [[f"word {at}" for at in range(5000)], None],
            "pairs": pl.Series([["u", "v"], None], dtype=pl.Array(pl.String, 2)),
            "vectors": pl.Series([np.arange(5000.0).tolist(), None], dtype=pl.Array(pl.Float64, 5000)),
            "kinds": pl.Series([["u"], []], dtype=pl.List(pl.Categorical)),
        }
    )
    for own in (frame, frame.clear()):
        assert_frame_equal(reloaded(own), own)


def test_a_long_list_of_enums_comes_back_whole(reloaded):
    lists = pl.Series("v", [["b", "a"], ["a"]], pl.List(pl.Enum(["z", "b", "a"])))
    frame = lists.gather(np.random.default_rng(1).integers(2, size=600_000)).to_frame()
    assert_frame_equal(reloaded(frame), frame)
