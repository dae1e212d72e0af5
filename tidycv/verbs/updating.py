"""Change a formula, or refit a model with a changed one."""

from dataclasses import replace
from typing import Any

import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.frames import DataLike, column
from tidycv.core.rows import Rows
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.syntax.writing import update_formula, write_formula
from tidycv.models.adapters.original_scale import original_scale
from tidycv.models.adapters.threshold import Thresholded
from tidycv.models.adapters.workflow_model import bake_rows, explaining_absent, workflow_model
from tidycv.models.adapters.wrapping import without_rows
from tidycv.models.habits import refuse_habits
from tidycv.models.protocol import Fitter
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.verbs.fits import Fit, blueprint_of, is_regression, layers, own_attribute, training_of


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
    fit, inner = Fit.of(model), layers(model)[-1]
    if hasattr(inner, "refit") and (blueprint := blueprint_of(model)):
        has_recipe = any(own_attribute(layer, "recipe") for layer in layers(model))
        rows = _workflow_rows(fit, data) if has_recipe else _rows_for(fit, data)
        own = {"weights": getattr(inner, "weights_name", None), "context": blueprint.context}
        kept = {name: value for name, value in own.items() if value}
        return _fitter_of(layers(model))(
            update_formula(written_out(blueprint), formula, context=blueprint.context), rows, **(kept | args)
        )
    if hasattr(type(model), "build"):  # a results frame knows the fitter of any model
        rows = _rows_for(fit, data)
        new = update_formula(model.formula, formula, rows.frame.columns, model.candidate.args.get("context"))
        return replace(model.candidate, formula=new, args=model.candidate.args | args).fit(rows)
    raise KindError(
        f"update needs a model with .refit(formula, data), such as an lm or glm fit, not {brief(model)}; "
        "call its fitter again, with update(model.formula, ...)"
    )


def written_out(blueprint: Blueprint) -> str:
    """A fit's formula, with the terms that its dot stood for."""
    terms = blueprint.terms
    assert terms.response
    return write_formula(terms.response.text, terms.written, terms.carried, terms.intercept)


def _rows_for(fit: Fit, data: DataLike) -> Rows:
    if data is not None or fit.train is not None:
        return Rows.of(fit.train if data is None else data)
    if not getattr(inner := layers(fit.model)[-1], "has_rows", False):
        raise InputError("update needs the training rows, which this model does not keep; pass them as data=")
    return inner.training_rows.bare()


def _workflow_rows(fit: Fit, data: DataLike) -> Rows:
    """On other rows a recipe would have to be learned again, and a model holds only what was learned."""
    fix = "to refit a workflow to other rows, call it again with update(model.formula, ...)"
    if not is_regression(fit.model):
        raise KindError(f"update can keep a recipe only in front of an lm or glm; {fix}")
    rows = _rows_for(fit, data)
    try:
        training_of(fit, "update", rows)
    except InputError as error:
        raise InputError(f"data is not the rows that this workflow was fitted to; {fix}") from error
    return rows


def _fitter_of(models: list[Any]) -> Fitter:
    """The fitter that makes the first of some `layers` again."""
    outer, *rest = models
    if not rest:
        return outer.refit
    inner = _fitter_of(rest)
    if (threshold := own_attribute(outer, "threshold")) is not None:
        return Thresholded(inner, threshold)
    if own_attribute(outer, "smearing"):
        return original_scale(inner)
    if not (recipe := own_attribute(outer, "recipe")):
        raise KindError(f"update cannot rebuild {brief(outer)}; call its fitter again, with update(model.formula, ...)")

    def behind_recipe(formula: str, data: DataLike, **args: Any) -> Any:
        rows = Rows.of(data)
        carrying = _carrying(recipe, args.get("weights"), rows)
        baked = bake_rows(carrying, rows, "null", training=True)
        with explaining_absent(rows, baked):
            model = without_rows(inner(formula, baked, **args))
        return workflow_model(formula, carrying, model, outer.predictors, baked, args.get("context"))

    return behind_recipe


def _carrying(recipe: PreparedRecipe, weights: str | None, data: Rows) -> PreparedRecipe:
    """A prepared recipe that also passes on a column of weights."""
    if weights is None or column(data.frame, weights, "weights").name in (*recipe.carried, *recipe.outcomes):
        return recipe
    if weights in recipe.kinds:
        raise SpecError(f"the recipe learned {weights!r} as a predictor; to weight by it, call the workflow again")
    return replace(recipe, carried=(*recipe.carried, weights))
