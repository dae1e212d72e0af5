"""A formula's design matrix as a frame."""

import polars as pl

from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn


def model_matrix(data: DataLike, formula: str, *, context: Context | None = None) -> pl.DataFrame:
    """The design matrix, under R's column names, as modelr's `model_matrix`. Incomplete rows are dropped.

    >>> tc.model_matrix({"x": [1, 2], "g": ["a", "b"]}, "~ x + g").columns
    ['(Intercept)', 'x', 'gb']
    """
    model_frame = learn(formula, Rows.of(data), context, response=False)
    return pl.DataFrame(
        list(map(pl.Series, model_frame.predictors.blueprint.names, model_frame.predictors.matrix(model_frame.rows)))
    )
