"""Find the fits behind a verb's argument, which is a model or a results frame."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, brief
from tidycv.core.frames import DataLike
from tidycv.core.notices import warn
from tidycv.core.rows import Rows
from tidycv.core.schema import as_results, beside, label_columns
from tidycv.models.base import unwrap


def regression_of(model: Any, verb: str, data: DataLike = None) -> Any:
    """The fit inside any wrappers that offers its design and refits of it, as `lm` and `glm` do.

    `data` gives the training rows back to a model that does not keep them.
    """
    fit = unwrap(model)
    if not hasattr(fit, "deviance_of"):
        raise KindError(f"{verb} needs an lm or glm fit, or a results frame of them, not {brief(model)}")
    fit = fit if data is None else fit.with_rows(data)
    while (inner := vars(fit).get("model")) is not None:
        fit = unwrap(inner)
    return fit


def fitted_rows(results: pl.DataFrame) -> pl.DataFrame:
    """The rows of a results frame that hold a fit, each fit once."""
    results = as_results(results, "model")
    models = results["model"].to_list()
    if failed := models.count(None):
        warn(f"{failed:,} failed fits are left out; see the error column")
    first = {id(model): at for at, model in reversed(list(enumerate(models))) if model is not None}
    return as_results(results if len(first) == len(models) else results[sorted(first.values())])


def built(models: Iterable[Any]) -> Iterator[Any]:
    """Each of a results frame's models in turn. They are not kept, and they share converted columns."""
    wholes: dict[int, Rows] = {}
    for model in models:
        if hasattr(type(model), "build"):
            whole = wholes.setdefault(id(model.train.data), Rows(model.train.data))
            yield model.build(whole.subset(model.train.idx))
        else:
            yield model


def labelled(rows: pl.DataFrame, owners: Array, table: pl.DataFrame) -> pl.DataFrame:
    """`table`, led by the labels of the results `rows` that `owners` gives for each of its rows."""
    return beside(rows[["candidate", "id", *label_columns(rows)]][owners], table)


def stacked(rows: pl.DataFrame, tables: list[pl.DataFrame]) -> pl.DataFrame:
    """A table for each row of a results frame, as one labelled table."""
    owners = np.repeat(np.arange(rows.height), [table.height for table in tables])
    return labelled(rows, owners, pl.concat(tables, how="diagonal_relaxed"))
