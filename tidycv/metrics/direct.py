"""The predictions of one model on some data, for direct calls such as `rmse(model, data)`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from tidycv.core.checks import InputError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.variables import missing
from tidycv.fitting.predictions import scored_frame
from tidycv.metrics.fields import weight_field
from tidycv.models.boundary.foreign import adapt
from tidycv.models.outputs.scored import Scored, warn_of_unscored
from tidycv.models.protocol import HasFormula, HasPredictors, has


def weights_for(data: Rows, column: str) -> pl.Series:
    """A column of weights, named as a field of the predictions."""
    return pl.Series(weight_field(column), data.weights(column), nan_to_null=True)


def scored_for(verb: str, model: Any, data: Rows) -> Scored:
    """A model's predictions and their truth. An undefined prediction is an error; unscored rows get a warning."""
    fit = adapt(model)
    scored = fit.scored(data).require_defined(data)
    unscored = missing(scored.truth) | scored.prediction.missing()
    if unscored.all():
        raise InputError(f"{verb} has nothing to score: every row lacks its truth or its prediction")
    if unscored.any():
        # The formula of a model that prepares its own predictors does not name the columns of the data.
        others = ["."] if has(fit, HasPredictors) else []
        formula = fit.formula if has(fit, HasFormula) else "~ ."
        warn_of_unscored([formula], data, unscored, ~scored.prediction.missing(), others)
    return scored


def complete_predictions(
    model: Any, data: DataLike, verb: str, weights: str | None, *, ranks: bool = False
) -> pl.DataFrame:
    """The rows that `scored_for` can score, with the fields of a results frame's predictions.

    With `ranks`, `prob` may hold any scores that order the rows.
    """
    data = Rows.of(data)
    scored = scored_for(verb, model, data)
    flat = scored_frame(scored.for_ranking() if ranks else scored).with_row_index("row")
    if weights:
        flat = flat.with_columns(weights_for(data, weights))
    return require_weights(flat.drop_nulls(["truth", "pred"]), [weights] if weights else [])


def require_weights(flat: pl.DataFrame, weights: Sequence[str]) -> pl.DataFrame:
    """`flat`, in which none of these weights may be missing."""
    for name in weights:
        if flat[weight_field(name)].has_nulls():
            raise InputError(f"there is a missing weight in {name!r}; fill it, or drop the row")
    return flat
