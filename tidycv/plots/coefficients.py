"""A plot of coefficients along a setting."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, NotOffered
from tidycv.core.frames import column
from tidycv.core.running.notices import gather_notices
from tidycv.core.schema import as_results, label_columns
from tidycv.models.wrappers.base import innermost_training_rows
from tidycv.plots.score_layout import whole_breaks
from tidycv.plots.style import (
    GREY,
    PALETTE,
    canvas,
    caption,
    categories,
    joined_labels,
    log_scale,
    plain,
    plotnine,
    with_colours,
)
from tidycv.verbs.fit_and_rows import fits_in, fitted_rows
from tidycv.verbs.tidiers import tidy

if TYPE_CHECKING:
    from plotnine import ggplot

_MOST_PANELS = 12


def plot_coefficients(
    results: pl.DataFrame, x: str, *, log_x: bool | None = None, standardize: bool | None = None
) -> "ggplot":
    """Plot each term's coefficient against the grid column `x`, such as a penalty or a size, without the intercept.

    The eight terms that matter most are coloured and named, and the rest are grey. They are ranked by their mean size
    along the path, times the standard deviation of their column, so that units do not count. If those deviations
    span more than a factor of 100, the coefficients are drawn on that scale too, unless `standardize` says otherwise.

    A term that a fit lacks counts as 0, and fits on several resamples are averaged. Other settings and `by` groups
    get panels. The axis is logarithmic if `x` is positive and spans more than a factor of 100, unless `log_x` says
    otherwise.

    >>> fits = tc.fit_with(tc.datasets.cubic(), tc.glmnet, "y ~ poly(x, 3)", grid={"penalty": [1, 0.1, 0.001]})
    >>> tc.plot_coefficients(fits, "penalty").labels.x
    'penalty (log scale)'
    """
    p9, results = plotnine(), as_results(results, "model")
    if not column(results, x, "x").dtype.is_numeric():
        raise KindError(f"x={x!r} must be a grid column of numbers, such as a penalty or a size")
    table, settings = _paths(results.filter(results[x].is_not_null()), x)
    if standardize is None:
        spreads = table["spread"].filter(table["spread"] > 0).to_numpy()
        standardize = not table["spread"].has_nulls() and spreads.max(initial=0) > 100 * spreads.min(initial=np.inf)
    if standardize and table["spread"].has_nulls():
        raise NotOffered("standardize=True needs models with a .design, and their training rows; leave it off")
    scaled = pl.col("estimate") if table["spread"].has_nulls() else pl.col("estimate") * pl.col("spread")
    terms = table.group_by("term", maintain_order=True).agg(size=scaled.abs().mean())
    table = table.with_columns(estimate=scaled) if standardize else table
    named = terms.sort("size", descending=True, maintain_order=True)["term"].head(len(PALETTE))
    table = table.with_columns(colour=categories(table["term"], named), panel=categories(table["panel"], width=35))
    panels = table["panel"].n_unique()
    if panels > _MOST_PANELS:
        raise InputError(f"there are {panels} combinations of {settings} to draw; filter the results to fewer")

    across = min(panels, 3)
    size = (3.5 + 3 * across, 1.4 + 3 * math.ceil(panels / across))
    plot = canvas(table, size, x="x", y="estimate", group="term")
    if terms.height > len(named):
        plot += p9.geom_line(data=lambda rows: rows[rows["colour"].isna()], color=GREY, size=0.3, alpha=0.6)
    plot += p9.geom_line(p9.aes(color="colour"), lambda rows: rows.dropna(subset="colour"), size=0.8)
    low, high = table["x"].to_numpy().min(), table["x"].to_numpy().max()
    log_x = bool(0 < 100 * low < high) if log_x is None else log_x
    if log_x:
        plot += log_scale("x", table["x"], f"values of {x!r}")
    elif table["x"].dtype.is_integer():
        plot += p9.scale_x_continuous(breaks=whole_breaks(table["x"]))
    if panels > 1:
        plot += p9.facet_wrap("panel", ncol=across)
    notes = [
        f"Grey: {terms.height - len(named):,} terms of less effect." if terms.height > len(named) else "",
        "Means over the resamples." if (table["fits"] > 1).any() else "",
        f"Panels: {', '.join(settings)}." if panels > 1 else "",
    ]
    y_label = "coefficient per standard deviation" if standardize else "coefficient"
    plot += p9.labs(x=plain(x) + " (log scale)" * log_x, y=y_label, caption=caption(*notes))
    return with_colours(plot, table["colour"], "term")


def _paths(results: pl.DataFrame, x: str) -> tuple[pl.DataFrame, list[str]]:
    """The mean `estimate` and the `spread` for every `panel`, `x` and `term`, and the columns that make the panels."""
    settings = [name for name in label_columns(results) if name != x and results[name].n_unique() > 1]
    if not _tell_apart(results, [x, *settings]):
        settings.append("formula")
    if not _tell_apart(results, [x, *settings]):
        raise InputError(f"several candidates share a formula and a value of {x!r}; filter the results to one kind")
    fits = results["candidate", "id"].with_columns(x=results[x], panel=joined_labels(results, settings))
    estimates = tidy(results).filter(pl.col("term") != "(Intercept)")
    if not estimates.height:
        raise InputError("these models have no coefficient but the intercept, so there is nothing to draw")
    spread = estimates["term"].replace_strict(_spreads(results, estimates), default=None, return_dtype=pl.Float64)
    estimates = estimates.with_columns(spread=spread)
    if "class" in estimates.columns and "class" not in results.columns:
        estimates = estimates.with_columns(term=pl.format("{}: {}", "class", "term"))
    spreads = estimates["term", "spread"].unique("term")
    # A null estimate stays out of the mean. As NaN, it is not taken for a term that a fit lacks.
    estimates = estimates.select("candidate", "id", "term", pl.col("estimate").fill_null(math.nan))
    fits = fits.filter(results["model"].is_not_null()).unique(["candidate", "id"], maintain_order=True)
    terms = fits.join(estimates, on=["candidate", "id"], maintain_order="left")["panel", "term"]
    table = fits.join(terms.unique(maintain_order=True), on="panel", maintain_order="left")
    table = table.join(estimates, on=["candidate", "id", "term"], how="left", maintain_order="left")
    paths = table.group_by("panel", "x", "term", maintain_order=True)
    mean = pl.col("estimate").fill_null(0).fill_nan(None).mean()
    table = paths.agg(mean.fill_null(0), fits=pl.len())
    return table.join(spreads, on="term", maintain_order="left"), settings


def _spreads(results: pl.DataFrame, estimates: pl.DataFrame) -> dict[str, float]:
    """The standard deviation of each term's column in the first fit that has it, where that fit can tell."""
    firsts = estimates.unique("term", keep="first")["candidate", "id"]
    rows = fitted_rows(
        results.drop_nulls("model").join(firsts, on=["candidate", "id"], how="semi", maintain_order="left")
    )
    spreads: dict[str, float] = {}
    with gather_notices(), suppress(NotOffered):  # `tidy` has given the warnings
        for fit in fits_in(rows):
            if blueprint := fit.blueprint:
                values = blueprint.evaluate(innermost_training_rows(fit.model, fit.rows("plot_coefficients"))[0])
                columns = values.matrix(np.flatnonzero(values.present))
                spreads = dict(zip(blueprint.names, columns.std(axis=1).tolist(), strict=True)) | spreads
    return spreads


def _tell_apart(results: pl.DataFrame, names: list[str]) -> bool:
    """Whether no two candidates have the same values in these columns."""
    return results[names].n_unique() == results[[*names, "candidate"]].n_unique()
