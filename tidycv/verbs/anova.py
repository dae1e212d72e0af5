"""Analysis of variance and of deviance."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from tidycv.core.arrays import offsets_of
from tidycv.core.frames import floats
from tidycv.core.notices import warn
from tidycv.core.schema import as_results
from tidycv.linalg.qr import factorize
from tidycv.verbs.fits import regression_of


def anova(*models: Any) -> pl.DataFrame:
    """R's table for nested `lm` or `glm` fits, given one by one or as the result of `fit_with`.

    Returns `formula`, `df_residual`, `deviance`, `df`, `statistic`, `p_value`; each row tests its model against
    the one before. The test is F, or chi-squared where the family fixes the dispersion. A single model gives the
    sequential table, which has `term` in place of `formula` and adds the terms one at a time.

    >>> fits = tc.fit_with(tc.datasets.cubic(), tc.lm, ["y ~ x", "y ~ poly(x, 3)"])
    >>> tc.anova(fits).select("df_residual", "df", pl.col("p_value") < 0.001).rows()
    [(23, None, None), (21, 2, True)]
    """
    given = [one for model in models for one in (_fits_in(model) if isinstance(model, pl.DataFrame) else [model])]
    if not given:
        raise TypeError("anova needs at least one model")
    fits = [regression_of(model, "anova") for model in given]
    for first, second in pairwise(fits):
        _check_pair(*sorted((first, second), key=lambda fit: len(fit.beta)))
    largest = min(fits, key=lambda fit: fit.df_residual)
    if len(fits) > 1:
        labels = pl.Series("formula", [fit.formula for fit in fits])
        deviances, ranks = [fit.deviance for fit in fits], [len(fit.beta) for fit in fits]
    else:
        blueprint = largest.blueprint
        labels = pl.Series("term", ["(Intercept)" if blueprint.terms.intercept else "(none)", *blueprint.terms.labels])
        ends = offsets_of(blueprint.widths(blueprint.codings))[blueprint.terms.intercept :]
        steps = [largest.deviance_of(np.arange(end)) for end in ends]
        deviances, ranks = [deviance for deviance, _ in steps], [rank for _, rank in steps]
    df, drop = np.diff(ranks, prepend=np.nan), -np.diff(deviances, prepend=np.nan)
    with np.errstate(all="ignore"):
        ratio = np.where((df != 0) & (drop / df >= 0), drop / df / largest.dispersion, np.nan)
    if largest.family.fixed_dispersion:
        statistic = ratio * np.abs(df)
        p_value = special.chdtrc(np.abs(df), statistic)
    else:
        statistic, p_value = ratio, special.fdtrc(np.abs(df), largest.df_residual, ratio)
    sizes = [pl.Series("df_residual", largest.nobs - np.array(ranks)), pl.Series("deviance", deviances)]
    tests = [floats("df", df).cast(pl.Int64), floats("statistic", statistic), floats("p_value", p_value)]
    return pl.DataFrame([labels, *sizes, *tests])


def _fits_in(results: pl.DataFrame) -> list[Any]:
    results = as_results(results, "model")
    if results["id"].n_unique() > 1 or results["model"].has_nulls():
        raise ValueError("anova needs fits to one set of rows, none failed; filter the results to one id")
    return results.unique("candidate", keep="first", maintain_order=True)["model"].to_list()


def _check_pair(smaller: Any, larger: Any) -> None:
    a, b, names = smaller.problem, larger.problem, f"{smaller.formula!r} and {larger.formula!r}"
    if smaller.nobs != larger.nobs:
        raise ValueError(f"{names} use different rows, {smaller.nobs} and {larger.nobs}; drop incomplete rows first")
    if not np.array_equal(a.y, b.y) or not ((a.weights is b.weights) or np.array_equal(a.prior, b.prior)):
        raise ValueError(f"{names} have different responses, rows or weights, so anova cannot compare them")
    if (smaller.family.name, smaller.family.link_name) != (larger.family.name, larger.family.link_name):
        raise ValueError(f"{names} have different families or links, so anova cannot compare them")
    theirs = dict(zip(larger.names, b.columns, strict=True))
    own = zip(smaller.names, a.columns, strict=True)
    if np.array_equal(a.shift, b.shift) and all(name in theirs and (theirs[name] == x).all() for name, x in own):
        return
    both = np.vstack([larger.kept_columns(), smaller.kept_columns(), np.zeros(len(a.y)) + a.shift - b.shift, a.y])
    if (factorize(both, None, 1e-6).kept >= len(larger.beta)).any():
        warn(f"{names} are not nested, so the test between them is not valid; use compare_models on resamples")
