"""What a scikit-learn estimator is given as X: the design matrix, or a frame of the formula's variables."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.estimators.introspection import comes_from, parts_of
from tidycv.core.estimators.settings import values_of
from tidycv.core.running.notices import importing
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Blueprint, PredictorValues
from tidycv.formula.syntax.tokens import quote_name

_REFUSED_BY_BOOSTERS = re.compile(r'[\[\]{}<,:"\s]+')
_NAME_COLUMNS = ("monotonic_cst", "monotone_constraints", "interaction_constraints", "categorical_features")


@stored("estimator_input")
@dataclass(frozen=True)
class Encoder:
    """Turns a formula's variables into X, with NaN for gaps. X is a pandas frame if there are `names` for it."""

    native: bool
    names: tuple[str, ...] | None

    @staticmethod
    def suiting(unfitted: Any, blueprint: Blueprint, native: bool) -> "Encoder":
        """The encoder for an estimator. It gets names if a setting has one, or if a Pipeline's step may pick by one."""
        parts = list(parts_of(unfitted))
        picked = set(_picked_names(unfitted, parts))
        if not native and not picked and not any(hasattr(part, "steps") for part in parts):
            return Encoder(native, None)
        plain = {quote_name(name): name for node in blueprint.terms.variables for name in node.names()}
        has_booster = any(comes_from(part, "lightgbm", "xgboost") for part in parts)

        def spelled(name: str) -> str:
            for spelling in (name, plain.get(name, name)):
                if spelling in picked:
                    return spelling
            name = plain.get(name, name) if native else name
            return _REFUSED_BY_BOOSTERS.sub("_", name) if has_booster else name

        names = _variable_names(blueprint) if native else blueprint.names[blueprint.terms.intercept :]
        return Encoder(native, _made_distinct([spelled(name) for name in names]))

    def __call__(self, predictors: PredictorValues, rows: Array) -> Any:
        if self.names is None:
            return _design_matrix(predictors, rows)
        with importing():
            import pandas as pd
        if self.native:
            return pd.DataFrame(dict(zip(self.names, _native_columns(predictors, rows), strict=True)))
        return pd.DataFrame(_design_matrix(predictors, rows), columns=self.names, copy=False)


def _design_matrix(predictors: PredictorValues, rows: Array) -> Array:
    """The design matrix without its intercept, of shape (rows, columns)."""
    matrix = predictors.matrix_with_gaps(None if len(rows) == len(predictors.present) else rows)
    return matrix[predictors.blueprint.terms.intercept :].T


def _variable_names(blueprint: Blueprint) -> list[str]:
    pairs = zip(blueprint.terms.variables, blueprint.shapes, strict=True)
    return [node.text + suffix for node, shape in pairs for suffix in shape.suffixes or [""]]


def _native_columns(predictors: PredictorValues, rows: Array) -> Iterator[Any]:
    """A categorical for each factor, 0 and 1 for each Boolean, and the columns of each other variable."""
    with importing():
        from pandas import Categorical

    for shape, array in zip(predictors.blueprint.shapes, predictors.arrays, strict=True):
        values = array[..., rows]
        if shape.levels is None:
            yield from np.atleast_2d(values)
        elif shape.kind == "logical":
            yield np.where(values < 0, np.nan, values)
        else:
            yield Categorical.from_codes(values, shape.levels, ordered=shape.kind == "ordered")


def _picked_names(unfitted: Any, parts: Sequence[Any]) -> Iterator[str]:
    """The names by which ColumnTransformers pick their columns, and by which constraints and the like refer to them."""
    for part in parts:
        for _, _, columns in getattr(part, "transformers", ()):
            yield from _texts_in(columns)
    for value in values_of(unfitted, *_NAME_COLUMNS):
        if not isinstance(value, str):  # text is an option there, such as "from_dtype" or "(1, 0)"
            yield from _texts_in(value)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif np.iterable(value):
        for item in value:
            yield from _texts_in(item)


def _made_distinct(names: Sequence[str]) -> tuple[str, ...]:
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "_"
        distinct[name] = None
    return tuple(distinct)


def gaps_by_variable(predictors: PredictorValues) -> Array:
    """Where each variable is missing or has an unseen level, of shape (variables, rows)."""
    gaps = np.zeros((len(predictors.arrays), len(predictors.present)), dtype=bool)
    for at, array in enumerate(predictors.arrays):
        gaps[at] = array < 0 if at in predictors.blueprint.factors else np.isnan(np.atleast_2d(array)).any(axis=0)
    return gaps


def trial_row(predictors: PredictorValues, missing: Collection[int]) -> PredictorValues:
    """One made-up row, in which just the variables numbered `missing` have gaps."""
    arrays = []
    for at, array in enumerate(predictors.arrays):
        if at in predictors.blueprint.factors:
            arrays.append(np.array([-1 if at in missing else 0]))
        else:
            first_known = array[..., [np.isfinite(np.atleast_2d(array)).all(axis=0).argmax()]]
            arrays.append(first_known * np.nan if at in missing else np.where(np.isfinite(first_known), first_known, 1))
    return replace(predictors, arrays=arrays, present=np.array([not missing]))
