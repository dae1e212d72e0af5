"""Frames with columns of objects, such as results frames.

The plain columns go into one `table`. A column of resamples or of models is stored as each cell's number among the
distinct ones, counting from 1, with 0 for a null. A model is known by its candidate and its training resample, from
which it is fitted again on first use.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from tidycv.core.arrays import Array, all_below
from tidycv.core.conforms import Integers
from tidycv.core.rows import Resample
from tidycv.core.schema import objects
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.lazy_model import LazyModel
from tidycv.storage.kind import Kind, require
from tidycv.storage.kinds.resamples import Resamples, compact


class _Numbering(dict[Any, int]):
    """Gives each distinct object a number, in the order that it meets them."""

    def __init__(self) -> None:
        super().__init__({None: 0})

    def __missing__(self, cell: Any) -> int:
        self[cell] = number = len(self)
        return number

    def of(self, cells: Sequence[Any]) -> Array:
        return compact(list(map(self.__getitem__, cells)))

    def distinct(self) -> list[Any]:
        return list(self)[1:]


def _cells(numbers: Array, distinct: Sequence[Any]) -> list[Any]:
    """The inverse of `_Numbering.of`."""
    require(all_below(numbers, len(distinct) + 1), "a cell of its frame refers to nothing")
    return list(map([None, *distinct].__getitem__, numbers.tolist()))


def _take(frame: pl.DataFrame) -> dict[str, Any]:
    resamples, models, candidates = _Numbering(), _Numbering(), _Numbering()
    plain, of_resamples, of_models, of_objects = {}, {}, {}, {}
    for name, column in frame.to_dict().items():
        if column.dtype != pl.Object:
            plain[name] = column
            continue
        cells = column.to_list()
        classes = set(map(type, cells)) - {type(None)}
        if all(issubclass(cls, Resample) for cls in classes):
            of_resamples[name] = resamples.of(cells)
        elif classes == {LazyModel}:
            of_models[name] = models.of(cells)
        else:
            of_objects[name] = cells
    fitted_by = candidates.of([model.candidate for model in models.distinct()])
    fitted_to = resamples.of([model.train for model in models.distinct()])
    return {
        "table": pl.DataFrame(plain),
        "resample_columns": of_resamples,
        "model_columns": of_models,
        "object_columns": of_objects,
        "resamples": Resamples(resamples.distinct()),
        "candidates": candidates.distinct(),
        "fitted_by": fitted_by,
        "fitted_to": fitted_to,
    }


def _build(
    columns: list[str],
    table: pl.DataFrame,
    resample_columns: dict[str, Array],
    model_columns: dict[str, Array],
    object_columns: dict[str, list[Any]],
    resamples: Resamples,
    candidates: list[Candidate],
    fitted_by: Array,
    fitted_to: Array,
) -> pl.DataFrame:
    require(len(fitted_by) == len(fitted_to) and fitted_by.all() and fitted_to.all(), "a model cannot be fitted again")
    models = list(map(LazyModel, _cells(fitted_by, candidates), _cells(fitted_to, resamples)))
    cells = object_columns | {name: _cells(numbers, resamples) for name, numbers in resample_columns.items()}
    cells |= {name: _cells(numbers, models) for name, numbers in model_columns.items()}
    found = table.to_dict() | {name: objects(name, own) for name, own in cells.items()}
    require(sorted(found) == sorted(columns) and len(set(map(len, found.values()))) == 1, "its frame has gaps")
    return pl.DataFrame({name: found[name] for name in columns})


KINDS = [
    Kind(
        "frame",
        pl.DataFrame,
        {
            "columns": list[str],
            "table": pl.DataFrame,
            "resample_columns": dict[str, Integers],
            "model_columns": dict[str, Integers],
            "object_columns": dict[str, list],
            "resamples": Resamples,
            "candidates": list[Candidate],
            "fitted_by": Integers,
            "fitted_to": Integers,
        },
        take=_take,
        build=_build,
    )
]
