"""Add several models' predictions or residuals to data, side by side or stacked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import rows_by_code
from tidycv.core.checks import InputError, KindError, SpecError, listing, one_of
from tidycv.core.frames import DataLike, as_frame
from tidycv.core.levels import as_factor, group_codes
from tidycv.core.running.notices import warn
from tidycv.core.schema import RESULTS_COLUMNS, as_results, label_columns
from tidycv.verbs.predictions import add_predictions, add_residuals

Add = Callable[[pl.DataFrame, Any], pl.DataFrame]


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
    """The `by` columns of results from `fit_with`, whose ids spell them out, each with its name in the data."""
    in_data = {f"{name}_label": name for name in RESULTS_COLUMNS}
    first_id = f", {results['id'][0]}"
    spellings = ((label, name) for label in label_columns(results) for name in (in_data.get(label, label), label))
    return {label: name for label, name in spellings if f", {name}=" in first_id}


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


def _added(frame: pl.DataFrame, fits: tuple[Any, ...], models: dict[str, Any], add: Add) -> dict[str, pl.DataFrame]:
    """For each model by name, the frame with what `add` adds."""
    named: dict[str, Any] = {}
    for given in fits:
        if not isinstance(given, dict | pl.DataFrame):
            raise KindError("name each model, as in line=model, or pass the result of fit_with")
        named |= given if isinstance(given, dict) else _models_in(given, frame)
    if not (named := named | models):
        raise SpecError("there is no model; give some by name, as in line=model, or pass the result of fit_with")
    return {name: m.apply(frame, add) if isinstance(m, _PerGroup) else add(frame, m) for name, m in named.items()}


def _spread(data: DataLike, fits: tuple[Any, ...], models: dict[str, Any], var: str, add: Add) -> pl.DataFrame:
    frame = as_frame(data, empty=True)
    added = _added(frame, fits, models, add)
    if taken := [name for name in added if name in frame.columns]:
        raise SpecError(f"the model name {taken[0]!r} is already a column of data; rename the model")
    return frame.with_columns(table[var].alias(name) for name, table in added.items())


def _gather(data: DataLike, fits: tuple[Any, ...], models: dict[str, Any], key: str, add: Add) -> pl.DataFrame:
    frame = as_frame(data, empty=True)
    if key in frame.columns:
        raise SpecError(f"data already has a column {key!r}; choose another name with key=")
    parts = [
        table.select(pl.lit(name).alias(key), pl.all()) for name, table in _added(frame, fits, models, add).items()
    ]
    return pl.concat(parts, how="vertical_relaxed")


def spread_predictions(data: DataLike, /, *fits: Any, type: str = "response", **models: Any) -> pl.DataFrame:
    """Add a column of predictions for each model, given by name or as the result of `fit_with`.

    Of fits that were made with `by=`, each row meets that of its own group. If `data` lacks the `by` columns, every
    group's fit is applied to all of it. The other `spread_` and `gather_` verbs do the same.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.spread_predictions(data, flat=tc.lm("y ~ 1", data), line=tc.lm("y ~ x", data)).columns
    ['x', 'y', 'flat', 'line']
    """
    one_of("type", type, ("response", "link", "class"))
    return _spread(data, fits, models, "pred", lambda frame, model: add_predictions(frame, model, type=type))


def spread_residuals(data: DataLike, /, *fits: Any, **models: Any) -> pl.DataFrame:
    """Add a column of residuals for each model, given by name or as the result of `fit_with`.

    >>> data = {"y": [1, 3]}
    >>> tc.spread_residuals(data, flat=tc.lm("y ~ 1", data))["flat"].round(6).to_list()
    [-1.0, 1.0]
    """
    return _spread(data, fits, models, "resid", add_residuals)


def gather_predictions(
    data: DataLike, /, *fits: Any, var: str = "pred", key: str = "model", type: str = "response", **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its predictions in `var`.

    >>> data = {"x": [1, 2, 3], "y": [2, 4, 7]}
    >>> tc.gather_predictions(data, tc.fit_with(data, tc.lm, ["y ~ 1", "y ~ x"]))["model"][-1]
    'lm(y ~ x)'
    """
    return _gather(data, fits, models, key, lambda frame, model: add_predictions(frame, model, var, type=type))


def gather_residuals(
    data: DataLike, /, *fits: Any, var: str = "resid", key: str = "model", **models: Any
) -> pl.DataFrame:
    """Stack a copy of `data` for each model, with the model's name in `key` and its residuals in `var`.

    >>> data = {"y": [1, 3]}
    >>> tc.gather_residuals(data, flat=tc.lm("y ~ 1", data)).columns
    ['model', 'y', 'resid']
    """
    return _gather(data, fits, models, key, lambda frame, model: add_residuals(frame, model, var))
