"""The exposure of a model of counts, by which `plot_fit` turns them into rates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered
from tidycv.core.frames import to_floats
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.formula.syntax.parser import Node
from tidycv.models.boundary.model import Model
from tidycv.models.protocol import HasExposure, has
from tidycv.models.wrappers.base import WrappedModel
from tidycv.verbs.fit_and_rows import Fit


class Exposure(NamedTuple):
    """What a model multiplies its rate by: the `amounts` of some rows, which read the `columns`.

    `spent` are those of the columns that do nothing else in the model, so that the rate does not depend on them.
    """

    label: str
    columns: set[str]
    spent: set[str]
    amounts: Callable[[pl.DataFrame], Array]


def exposure_of(model: Model, frame: pl.DataFrame) -> Exposure | None:
    """A model's column of exposures, or `exp(offset)` under a log link, or None."""
    blueprint = Fit.of(model).blueprint
    in_terms = {name for node in blueprint.terms.predictors for name in node.names()} if blueprint else set()
    if has(model, HasExposure):
        name = model.exposure
        return Exposure(name, {name}, {name} - in_terms, lambda rows: to_floats(rows.get_column(name)))
    if not blueprint or not blueprint.terms.offsets or not _has_log_link(model, Rows(frame)):
        return None

    def amounts(rows: pl.DataFrame) -> Array:
        offset = blueprint.evaluate(_innermost_rows(model, Rows(rows))).offset
        assert offset is not None
        return np.exp(offset)

    columns = {name for node in blueprint.terms.offsets for name in node.names()}
    label = " / ".join(_exponential(node.args[0]) for node in blueprint.terms.offsets)
    return Exposure(label, columns, columns - in_terms, amounts)


def _exponential(node: Node) -> str:
    """The exponential of an expression, as text."""
    if not node.calls("log") or len(node.args) != 1:
        return f"exp({node.text})"
    return node.args[0].text if node.args[0].kind == "name" else f"({node.args[0].text})"


def _has_log_link(model: Model, rows: Rows) -> bool:
    try:
        with gather_notices(), np.errstate(over="ignore"):
            link, mean = (to_floats(model.predict_as(rows, scale, "null")) for scale in ("link", "response"))
            return not model.classes and np.allclose(np.exp(link), mean, rtol=1e-9, atol=0, equal_nan=True)
    except NotOffered:
        return False


def _innermost_rows(model: Model, rows: Rows) -> Rows:
    if isinstance(model, WrappedModel):
        return _innermost_rows(model.inner, model.inner_rows(rows, "predictors", "null"))
    return rows
