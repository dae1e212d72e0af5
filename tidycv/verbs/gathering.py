"""Add several models' predictions or residuals to data, side by side or stacked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import rows_by_code
from tidycv.core.checks import InputError, KindError, SpecError, listing, one_of
from tidycv.core.frames import DataLike, as_frame
from tidycv.core.levels import as_factor, group_codes
from tidycv.core.running.notices import warn
from tidycv.core.schema import as_results, label_columns
from tidycv.models.protocol import HasProbabilities, has
from tidycv.verbs.predictions import add_predictions, add_residuals

Add = Callable[[pl.DataFrame, Any], pl.DataFrame]
Tables = dict[str, pl.DataFrame]


@dataclass(frozen=True)
class _PerGroup:
    """One candidate's fits from `fit_with(by=)`. The `keys` have a value for each of `models`."""

    keys: list[pl.Series]
    models: list[Any]

    def apply(self, frame: pl.DataFrame, add: Add) -> pl.DataFrame:
        """Add to each row what the model of its own group gives."""
        known = [as_factor(key) for key in self.keys]
        asked = [as_factor(frame[key.name]).recode(own.levels) for key, own in zip(self.keys, known, strict=True)]
        # The groups come first, so a row's code is the number of its model, or larger if it has none.
        codes = group_codes([pl.Series(np.append(a.codes, b.codes)) for a, b in zip(known, asked, strict=True)])[0]
        count = len(self.models)
        *members, strays = rows_by_code(np.minimum(codes[count:], count), count + 1)
        parts = [add(frame[rows], model) for rows, model in zip(members, self.models, strict=True) if len(rows)]
        if len(strays):
            names = listing(key.name for key in self.keys)
            warn(f"{len(strays):,} rows get null, because there is no fit for their {names}")
        parts = parts or [add(frame[:0], self.models[0])]  # for the names of the added columns
        table = pl.concat([*parts, frame[strays]], how="diagonal_relaxed")
        return table[np.argsort(np.concatenate([*members, strays]))]


def _by_columns(results: pl.DataFrame) -> dict[str, str]:
    """The `by` columns of results from `fit_with`, each with its name in the data."""
    labels = label_columns(results)
    names = [*labels, *(label.removesuffix("_label") for label in labels)]
    first = results.row(0, named=True)
    if (train := first.get("train")) is None or train.scheme is None:  # only the ids can spell them out
        by = [name for name in names if f", {name}=" in f", {first['id']}"]
    else:
        by = list(train.scheme.group) if first.get("test", train) is train else []
    return {label: name for name in by for label in (name, f"{name}_label") if label in labels}


def _models_in(results: pl.DataFrame, frame: pl.DataFrame) -> dict[str, Any]:
    rows = as_results(results, "model").unique(["candidate", "id"], keep="first", maintain_order=True)
    if rows["model"].has_nulls():
        label = rows["candidate"].filter(rows["model"].is_null())[0]
        raise InputError(f"the fit of {label} failed; filter the results to rows whose error is null")
    if (by := _by_columns(rows)) and set(by.values()) <= set(frame.columns):
        parts = {label: rows.filter(candidate=label) for label in rows["candidate"].unique(maintain_order=True)}
        return {
            label: _PerGroup([part[own].alias(name) for own, name in by.items()], part["model"].to_list())
            for label, part in parts.items()
        }
    names = rows["candidate"] + ", " + rows["id"] if rows["id"].n_unique() > 1 else rows["candidate"]
    return dict(zip(names, rows["model"], strict=True))


def _named(frame: pl.DataFrame, fits: tuple[Any, ...], models: dict[str, Any]) -> dict[str, Any]:
    """Each model under its name."""
    named: dict[str, Any] = {}
    for given in fits:
        if not isinstance(given, dict | pl.DataFrame):
            raise KindError("name each model, as in line=model, or pass the result of fit_with")
        named |= given if isinstance(given, dict) else _models_in(given, frame)
    if not (named := named | models):
        raise SpecError("there is no model; give some by name, as in line=model, or pass the result of fit_with")
    return named


def _added(frame: pl.DataFrame, named: dict[str, Any], add: Add) -> Tables:
    """For each model by name, the frame with what `add` adds."""
    return {name: m.apply(frame, add) if isinstance(m, _PerGroup) else add(frame, m) for name, m in named.items()}


def _holds_classes(pred: pl.Series) -> bool:
    if pred.dtype.is_float() or pred.is_null().all():
        return False
    return not pred.dtype.is_integer() or pred.is_between(0, 1).all()


def _predicted(frame: pl.DataFrame, named: dict[str, Any], var: str, type: str | None) -> Tables:
    """For each model by name, the frame with its predictions. If one gives probabilities, all do."""
    tables = _added(frame, named, partial(add_predictions, var=var, type=type))
    numeric = [name for name, table in tables.items() if var in table.columns and table[var].dtype.is_float()]
    if not numeric or type not in (None, "response"):
        return tables
    if type is None:
        # A user's classifier may give its classes as the numbers 0.0 and 1.0.
        others = {name: m for name, m in named.items() if name not in numeric or has(m, HasProbabilities)}
        tables |= _added(frame, others, partial(add_predictions, var=var, type="response"))
    for name, table in tables.items():
        if _holds_classes(table[var]):
            raise KindError(
                f"{numeric[0]} gives probabilities or other numbers, but {name} gives only classes; "
                "pass type='class', or give them separate calls"
            )
    return tables


def _spread(frame: pl.DataFrame, tables: Tables, var: str) -> pl.DataFrame:
    if taken := [name for name in tables if name in frame.columns]:
        raise SpecError(f"the model name {taken[0]!r} is already a column of data; rename the model")
    return frame.with_columns(table[var].alias(name) for name, table in tables.items())


def _gather(frame: pl.DataFrame, tables: Tables, key: str) -> pl.DataFrame:
    if key in frame.columns:
        raise SpecError(f"data already has a column {key!r}; choose another name with key=")
    parts = [table.select(pl.lit(name).alias(key), pl.all()) for name, table in tables.items()]
    return pl.concat(parts, how="vertical_relaxed")


def spread_predictions(data: DataLike, /, *fits: Any, type: str | None = None, **models: Any) -> pl.DataFrame:
    """Add a column of predictions for each model, given by name or as the result of `fit_with`.

    Of fits that were made with `by=`, each row meets that of its own group. If `data` lacks the `by` columns, every
    group's fit is applied to all of it. The other `spread_` and `gather_` verbs do the same.

    `type` is as in `add_predictions`. Classes and probabilities are never mixed, here or in `gather_predictions`: if
    one model gives the probability of the second class, all do.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.spread_predictions(data, flat=tc.lm("y ~ 1", data), line=tc.lm("y ~ x", data)).columns
    ['x', 'y', 'flat', 'line']
    """
    if type is not None:
        one_of("type", type, ("response", "link", "class"))
    frame = as_frame(data, empty=True)
    return _spread(frame, _predicted(frame, _named(frame, fits, models), "pred", type), "pred")


def spread_residuals(data: DataLike, /, *fits: Any, **models: Any) -> pl.DataFrame:
    """Add a column of residuals for each model, given by name or as the result of `fit_with`.

    >>> data = {"y": [1, 3]}
    >>> tc.spread_residuals(data, flat=tc.lm("y ~ 1", data))["flat"].round(6).to_list()
    [-1.0, 1.0]
    """
    frame = as_frame(data, empty=True)
    return _spread(frame, _added(frame, _named(frame, fits, models), add_residuals), "resid")


def gather_predictions(
    data: DataLike, /, *fits: Any, var: str = "pred", key: str = "model", type: str | None = None, **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its predictions in `var`.

    `type` is as in `add_predictions`.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.gather_predictions(data, tc.fit_with(data, tc.lm, ["y ~ 1", "y ~ x"]))["model"][-1]
    'lm(y ~ x)'
    """
    frame = as_frame(data, empty=True)
    return _gather(frame, _predicted(frame, _named(frame, fits, models), var, type), key)


def gather_residuals(
    data: DataLike, /, *fits: Any, var: str = "resid", key: str = "model", **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its residuals in `var`.

    >>> data = {"y": [1, 3]}
    >>> tc.gather_residuals(data, flat=tc.lm("y ~ 1", data)).columns
    ['model', 'y', 'resid']
    """
    frame = as_frame(data, empty=True)
    return _gather(frame, _added(frame, _named(frame, fits, models), partial(add_residuals, var=var)), key)
