"""Score counts of successes as their single trials would be scored."""

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.core.variables import Numbers
from tidycv.formula.syntax.parser import parse_response
from tidycv.metrics.fields import weight_field
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.left_side import left_side
from tidycv.models.protocol import HasBlueprint, HasFormula, HasWeights, IsBinomial, has

TRIALS = "trials"  # the name of the weights that `as_trials` makes


def are_shares(flat: pl.DataFrame) -> bool:
    """Whether the truths are numbers that could be shares of successes."""
    return flat["truth"].dtype.is_float() and flat["truth"].is_between(0, 1).all()


def has_counts(formula: str) -> bool:
    """Whether a formula's response is `cbind(successes, failures)`."""
    return "cbind" in formula and parse_response(formula).value == "cbind"


def has_trials(model: Model, data: Rows) -> bool:
    """Whether a model's response is counts of successes, or on these rows shares whose weights count the trials."""
    if has(model, HasFormula) and has_counts(model.formula):
        return True
    is_weighted_binomial = has(model, IsBinomial) and has(model, HasWeights)
    truth = model.truth(data) if is_weighted_binomial else None
    return isinstance(truth, Numbers) and bool((truth.values % 1 > 0).any())


def count_trials(model: Model, data: Rows) -> Array | None:
    """Each row's number of trials, for a model that `has_trials`: the sum of its counts, or the weight of a share."""
    if has(model, HasFormula) and has_counts(model.formula):
        counts = left_side(model.formula, data, model.blueprint.context if has(model, HasBlueprint) else None)
        assert isinstance(counts, Numbers)
        return counts.values.sum(axis=0)
    return data.weights(model.weights_name) if has(model, HasWeights) else None


def trials_of(model: Model, data: Rows) -> Array | None:
    """Each row's number of trials, or None if the model has none."""
    return count_trials(model, data) if has_trials(model, data) else None


def as_trials(flat: pl.DataFrame, trials: Array, weights: str | None) -> pl.DataFrame:
    """Two rows in place of each: one for its successes and one for its failures, weighted by how many those are."""
    shares = flat["truth"].to_numpy()
    if weights and not np.array_equal(own := flat[weight_field(weights)].to_numpy(), trials):
        trials = trials * own  # weights that are the trials themselves count once
    counts = np.column_stack([shares, 1 - shares]) * trials[:, None]
    return flat[np.repeat(np.arange(flat.height), 2)].with_columns(
        pl.Series("truth", np.tile([1.0, 0.0], flat.height)), pl.Series(weight_field(TRIALS), counts.ravel())
    )
