"""Analysis of variance and of deviance."""

from typing import Any

import polars as pl

from tidycv.core.checks import InputError, KindError
from tidycv.core.frames import DataLike
from tidycv.core.schema import as_results
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.protocol import HasTermTests, has
from tidycv.verbs.fit_and_rows import Fit, fits_in, fitted_rows


@hints_at_r_arguments
def anova(*models: Any, data: DataLike = None) -> pl.DataFrame:
    """R's table for nested `models`, given one by one or as the result of `fit_with`.

    Returns `formula`, `df_residual`, `deviance`, `df`, `statistic`, `p_value`, and for an `lm` also `sum_sq` and
    `mean_sq`. Each row tests its model against the one before. The test is F, or chi-squared where the family fixes the
    dispersion. A single model gives the sequential table, which has `term` in place of `formula` and adds the terms
    one at a time. Results with several ids give a table for each `id`. `data` is for models that keep no rows.

    As in MASS, several `glm_nb` fits are compared by their likelihoods, each at its own `theta`, while the sequential
    table holds theta fixed. Other models with a likelihood, such as `multinom`, get likelihood-ratio tests, and their
    `deviance` is minus twice the log-likelihood.

    >>> fits = tc.fit_with(tc.datasets.cubic(), tc.lm, ["y ~ x", "y ~ poly(x, 3)"])
    >>> tc.anova(fits).select("df_residual", "df", pl.col("p_value") < 0.001).rows()
    [(23, None, None), (21, 2, True)]
    """
    if len(models) == 1 and isinstance(models[0], pl.DataFrame) and as_results(models[0])["id"].n_unique() > 1:
        parts = models[0].with_row_index("").group_by("id", maintain_order=True).agg("")
        tables = [
            anova(models[0][rows], data=data).select(pl.lit(id).alias("id"), pl.all()) for id, rows in parts.rows()
        ]
        return pl.concat(tables, how="diagonal_relaxed")
    fits = [fit for model in models for fit in _fits_of(model, data)]
    if not fits:
        raise KindError("anova needs at least one model")
    if all(has(fit.inner, HasTermTests) for fit in fits):
        first, *others = (fit.term_tests("anova", data) for fit in fits)
    else:
        first, *others = (fit.likelihood_tests("anova", data) for fit in fits)
    return first.between(others) if others else first.sequential()


def _fits_of(model: Any, data: DataLike) -> list[Fit]:
    if not isinstance(model, pl.DataFrame):
        return [Fit.of(model)]
    if as_results(model, "model")["id"].n_unique() > 1 or model["model"].has_nulls():
        raise InputError("anova needs fits to one set of rows, none failed; filter the results by id or by error")
    return list(fits_in(fitted_rows(model, data)))
