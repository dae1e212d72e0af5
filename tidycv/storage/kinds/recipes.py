"""Recipes: the steps as users wrote them, and what the steps learned."""

from typing import Any

import polars.selectors as cs

from tidycv.core.schema import MAX_PREDICTIONS
from tidycv.recipes import components, filters, impute, levels, numeric, sampling
from tidycv.recipes.columns import Held
from tidycv.recipes.prepared import PreparedRecipe, PreparedStep
from tidycv.recipes.recipe import Recipe
from tidycv.recipes.step import ByColumn, Change, Rule, Step, Tune
from tidycv.storage.kind import Count, Kind, Matrix, Names


def _step(name: str, cls: type[Step], *arguments: str) -> Kind:
    """A step checks its own arguments."""
    return Kind(f"step_{name}", cls, {"columns": tuple[str | cs.Selector, ...], **dict.fromkeys(arguments, Any)})


def _pool(name: str, cls: type[levels.Pool]) -> Kind:
    fields = {"levels": Names, "into": str, "pooled": tuple[str | None, ...], "takes_unseen": bool}
    return Kind(name, cls, fields, check=lambda own: len(set(own.levels)) == len(own.levels))


def _transformed(name: str, cls: type[components.Transformed]) -> Kind:
    fields = {"transformer": Any, "inputs": Names, "names": Names}
    return Kind(name, cls, fields, check=lambda own: hasattr(own.transformer, "transform"))


def _is_sound_dummies(own: levels.Dummies) -> bool:
    return all(len(own.levels[name]) - len(own.names[name]) in (0, 1) for name in own.levels | own.names)


_WRITTEN = [
    Kind("recipe", Recipe, {"formula": str, "steps": tuple[Step, ...]}),
    Kind("tune", Tune, {"name": str | None}),
    _step("impute_mean", impute.ImputeMean, "trim"),
    _step("impute_median", impute.ImputeMedian),
    _step("impute_mode", impute.ImputeMode),
    _step("indicate_na", impute.IndicateNa, "prefix", "keep_original_cols"),
    _step("unknown", levels.Unknown, "new_level"),
    _step("novel", levels.Novel, "new_level"),
    _step("other", levels.Other, "threshold", "other"),
    _step("dummy", levels.Dummy, "one_hot", "keep_original_cols"),
    _step("zv", filters.ZeroVariance),
    _step("nzv", filters.NearZeroVariance, "freq_cut", "unique_cut"),
    _step("corr", filters.Correlation, "threshold", "use", "method"),
    _step("log", numeric.Log, "base", "offset", "signed"),
    _step("normalize", numeric.Normalize),
    _step("yeo_johnson", numeric.YeoJohnson, "limits", "num_unique"),
    _step("pca", components.Pca, "num_comp", "threshold", "prefix", "keep_original_cols"),
    _step("transform", components.Transform, "transformer", "params", "seed"),
    _step("downsample", sampling.Downsample, "under_ratio", "seed"),
    _step("upsample", sampling.Upsample, "over_ratio", "seed"),
]

_LEARNED = [
    Kind(
        "prepared_recipe",
        PreparedRecipe,
        {
            "outcomes": Names,
            "predictors": dict[str, Held],
            "steps": tuple[PreparedStep, ...],
            "outcome_steps": Names,
            "carried": Names,
        },
        attributes={"predictors": "kinds"},
    ),
    Kind("prepared_step", PreparedStep, {"name": str, "change": Change}),
    Kind("by_column", ByColumn, {"rules": dict[str, Rule]}),
    Kind("fill", impute.Fill, {"statistic": str, "value": float | str}),
    Kind("indicators", impute.Indicators, {"names": dict[str, str], "keep_originals": bool}),
    _pool("pool", levels.Pool),
    _pool("as_reference", levels.AsReference),
    Kind(
        "dummies",
        levels.Dummies,
        {"levels": dict[str, Names], "names": dict[str, Names], "keep_originals": bool},
        check=_is_sound_dummies,
    ),
    Kind("drop", filters.Drop, {"names": Names}),
    Kind("logarithm", numeric.Logarithm, {"base": float, "offset": float, "signed": bool}),
    Kind("standardize", numeric.Standardize, {"mean": float, "sd": float}),
    Kind("flatten", numeric.Flatten, {"mean": float}),
    Kind("power", numeric.Power, {"power": float}),
    Kind("centred_power", numeric.CentredPower, {"power": float, "centre": float}),
    Kind(
        "projection",
        components.Projection,
        {"inputs": Names, "names": Names, "loadings": Matrix, "keep_originals": bool},
        check=lambda own: own.loadings.shape == (len(own.inputs), len(own.names)),
    ),
    _transformed("transformed", components.Transformed),
    _transformed("transformed_by_name", components.TransformedByName),
    Kind(
        "balance",
        sampling.Balance,
        {"column": str, "target": Count, "grows": bool, "seed": int},
        check=lambda own: own.target <= MAX_PREDICTIONS,
    ),
]

KINDS = _WRITTEN + _LEARNED
