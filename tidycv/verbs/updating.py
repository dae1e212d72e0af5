"""Change a formula, or refit a model with a changed one."""

from dataclasses import replace
from typing import Any

import polars as pl

from tidycv.core.checks import KindError, NotOffered, SpecError, brief
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.fitting.lazy_model import LazyModel
from tidycv.formula.syntax.writing import update_formula, written_out
from tidycv.models.boundary.habits import refuse_habits
from tidycv.models.inference.likelihood import refit_arguments
from tidycv.models.protocol import HasFormula, Refits, has, required
from tidycv.models.wrappers.base import refitter
from tidycv.verbs.fit_and_rows import Fit


def update(model: Any, formula: str = ". ~ .", *, data: DataLike = None, **args: Any) -> Any:
    """Change a formula, or refit a model with a changed one, as R's `update`. A dot is the old formula's side.

    A model keeps its family, link, weights and context, unless `args` give others. It is refitted to `data`, or else
    to its own rows. Wrappers are kept, but no search is repeated: a tuned or stepwise model gives a refit of the one
    that it chose. A workflow keeps what its recipe learned, so it can be refitted only to its own training rows.

    >>> tc.update("y ~ a + b", "log(.) ~ . - a")
    'log(y) ~ b'
    >>> tc.update(tc.glm("price ~ carat", tc.datasets.diamonds(), family="Gamma", link="log"), ". ~ . + cut").title
    'glm(price ~ carat + cut, family=Gamma, link=log)'
    """
    if not isinstance(formula, str):
        raise KindError(f"formula must be R text such as '. ~ . - x', not {brief(formula)}; give new rows as data=")
    if isinstance(model, str):
        if args:
            raise SpecError(f"a formula has no argument {next(iter(args))!r}; update a fitted model, or leave it out")
        return update_formula(model, formula, None if data is None else Rows.of(data).frame.columns)
    if isinstance(model, pl.DataFrame):
        raise KindError("update takes one model; for a results frame, pass update(formula, ...) to map_models again")
    refuse_habits("update", args, ())
    fit = Fit.of(model)
    if has(fit.inner, Refits):
        return _by_refit(fit, formula, data, args)
    if isinstance(model, LazyModel):  # a results frame knows the fitter of any model
        rows = fit.rows("update", data)
        candidate = model.candidate
        new = update_formula(candidate.formula, formula, rows.frame.columns, candidate.args.get("context"))
        return replace(candidate, formula=new, args=candidate.args | args).fit(rows)
    raise NotOffered(
        f"update needs a model with .refit(formula, data), such as an lm or glm fit, not {brief(model)}; "
        "call its fitter again, with update(model.formula, ...)"
    )


def _by_refit(fit: Fit, change: str, data: DataLike, args: dict[str, Any]) -> Any:
    refit = refitter(fit.model)
    rows = fit.rows("update", data).to_polars()
    args = refit_arguments(fit.inner) | args
    old = written_out(fit.blueprint.terms) if fit.blueprint else required(fit.inner, HasFormula, "update").formula
    return refit(update_formula(old, change, rows.columns, args.get("context")), rows, **args)
