"""Analysis of variance and of deviance."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError
from tidycv.core.frames import DataLike, floats
from tidycv.core.running.notices import warn
from tidycv.core.schema import as_results
from tidycv.formula.syntax.marginality import named_terms
from tidycv.linalg.qr import factorize
from tidycv.models.habits import hints_at_r_arguments
from tidycv.models.regression.inference.nested import deviance_test, with_terms
from tidycv.models.regression.measures import Measures
from tidycv.verbs.fits import Fit, fits_in, fitted_rows, training_of


@hints_at_r_arguments
def anova(*models: Any, data: DataLike = None) -> pl.DataFrame:
    """R's table for nested `lm` or `glm` fits, given one by one or as the result of `fit_with`.

    Returns `formula`, `df_residual`, `deviance`, `df`, `statistic`, `p_value`, and for an `lm` also `sum_sq` and
    `mean_sq`. Each row tests its model against the one before. The test is F, or chi-squared where the family fixes the
    dispersion. A single model gives the sequential table, which has `term` in place of `formula` and adds the terms
    one at a time. Results with several ids give a table for each `id`. `data` is for models that keep no rows.

    As in MASS, several `glm_nb` fits are compared by their likelihoods, each at its own `theta`, while the sequential
    table holds theta fixed.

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
    fits = [training_of(fit, "anova", data).regression for model in models for fit in _fits_of(model, data)]
    if not fits:
        raise KindError("anova needs at least one model")
    table = _between(fits) if len(fits) > 1 else _sequential(fits[0])
    for fit in fits:
        fit.problem.release()
    return table


def _fits_of(model: Any, data: DataLike) -> list[Fit]:
    if not isinstance(model, pl.DataFrame):
        return [Fit.of(model)]
    if as_results(model, "model")["id"].n_unique() > 1 or model["model"].has_nulls():
        raise InputError("anova needs fits to one set of rows, none failed; filter the results by id or by error")
    return list(fits_in(fitted_rows(model, data)))


def _sequential(fit: Any) -> pl.DataFrame:
    terms = fit.blueprint.terms
    labels = pl.Series("term", ["(Intercept)" if terms.intercept else "(none)", *terms.labels])
    steps = [with_terms(fit, range(terms.intercept + count)) for count in range(len(terms.labels))] + [fit.measures]
    falls = -np.diff([step.deviance for step in steps], prepend=np.nan)
    return _table(labels, steps, np.maximum(falls, 0), fit.is_lm)


def _between(fits: list[Any]) -> pl.DataFrame:
    for first, second in pairwise(fits):
        _check_pair(*sorted((first, second), key=lambda fit: len(fit.beta)))
    labels, steps = pl.Series("formula", [fit.formula for fit in fits]), [fit.measures for fit in fits]
    if not _has_theta(fits[0]):
        return _table(labels, steps, -np.diff([fit.deviance for fit in fits], prepend=np.nan), fits[0].is_lm)
    # Deviances at different values of theta cannot be compared.
    own = {name: pl.Series([fit.glance()[name] for fit in fits]) for name in ("theta", "log_lik")}
    return _table(labels, steps, 2 * np.diff(own["log_lik"], prepend=np.nan), False).with_columns(**own)


def _table(labels: pl.Series, steps: list[Measures], falls: Array, with_squares: bool) -> pl.DataFrame:
    df = np.diff([step.rank for step in steps], prepend=np.nan)
    largest = min(steps, key=lambda step: step.df_residual)
    columns = {"deviance": np.array([step.deviance for step in steps]), "df": df}
    if with_squares:
        columns |= {"sum_sq": falls, "mean_sq": falls / np.where(df == 0, np.nan, df)}
    columns |= deviance_test(falls, df, [largest])
    df_residual = pl.Series("df_residual", [step.df_residual for step in steps])
    return pl.DataFrame([labels, df_residual, *map(floats, columns, columns.values())]).cast({"df": pl.Int64})


def _has_theta(fit: Any) -> bool:
    return hasattr(fit, "theta")


def _check_pair(smaller: Any, larger: Any) -> None:
    a, b, names = smaller.problem, larger.problem, f"{smaller.formula!r} and {larger.formula!r}"
    if smaller.nobs != larger.nobs:
        raise InputError(f"{names} use different rows, {smaller.nobs} and {larger.nobs}; drop incomplete rows first")
    if not np.array_equal(a.y, b.y) or not np.array_equal(a.prior, b.prior):
        raise InputError(f"{names} have different responses, rows or weights, so anova cannot compare them")
    if _family_key(smaller) != _family_key(larger):
        raise InputError(f"{names} have different families or links, so anova cannot compare them; compare their aic")
    if not (_has_terms_of(larger, smaller) or _spans(larger, smaller)):
        warn(f"{names} are not nested, so the test between them is not valid; use compare_models on resamples")


def _family_key(fit: Any) -> tuple[Any, ...]:
    """A statsmodels family may have a parameter, which shows in its variance. An estimated theta may differ."""
    variance = None if _has_theta(fit) else fit.family.distribution.variance(np.array([0.3])).item()
    return fit.family.name, fit.family.link_name, variance


def _has_terms_of(larger: Any, smaller: Any) -> bool:
    """Whether one fit has every term of another, on the same values. This is quick, and proves them nested."""
    few, many = smaller.blueprint.terms, larger.blueprint.terms
    return (
        larger.positions is None
        and few.intercept <= many.intercept
        and set(named_terms(few)) <= set(named_terms(many))
        and np.array_equal(smaller.problem.shift, larger.problem.shift)
        and smaller.problem.reads_the_same_as(larger.problem)
    )


def _spans(larger: Any, smaller: Any) -> bool:
    """Whether the columns of one fit span those of another, and the difference between their offsets."""
    shift = np.zeros(larger.nobs) + smaller.problem.shift - larger.problem.shift
    both = np.vstack([larger.kept_columns(), smaller.kept_columns(), shift, larger.problem.y])
    return bool((factorize(both, None, 1e-6).kept < len(larger.beta)).all())
