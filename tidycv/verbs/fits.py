"""Find the fits behind a verb's argument, which is a model or a results frame, and their training rows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.frames import DataLike
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.schema import as_results, beside, label_columns
from tidycv.models.base import unwrap


class Fit(NamedTuple):
    """A model, with its training cell if it came from a results frame."""

    model: Any
    train: Resample | None = None

    @staticmethod
    def of(model: Any) -> "Fit":
        return Fit(model, model.train if _is_lazy(model) else None)


def _is_lazy(model: Any) -> bool:
    return hasattr(type(model), "build")


def own_attribute(model: Any, name: str) -> Any:
    """What a model holds under a name, or None. It does not count if a wrapper only passes it on."""
    return getattr(model, "__dict__", {}).get(name)


def layers(model: Any) -> list[Any]:
    """A model and, if it wraps another as `.model`, those inside it, from the outside in. Proxies are left out."""
    outer = unwrap(model)
    inner = own_attribute(outer, "model")
    return [outer, *layers(inner)] if inner is not None and hasattr(type(outer), "__getattr__") else [outer]


def blueprint_of(model: Any) -> Any:
    """The blueprint of the innermost fit, or None."""
    fit = layers(model)[-1]
    return getattr(getattr(fit, "design", fit), "blueprint", None)


def recipes_of(model: Any) -> list[Any]:
    """The prepared recipes in front of the innermost fit, in the order in which they act."""
    return [recipe for wrapper in layers(model)[:-1] if (recipe := own_attribute(wrapper, "recipe"))]


class Training(NamedTuple):
    """A regression that holds its rows, and the `data` that its outermost wrapper was given.

    A recipe may drop or repeat rows, so `origin` gives the place in `data` of each row that the regression was given.
    """

    regression: Any
    data: Rows
    origin: Array

    @property
    def used(self) -> Array:
        """The place in `data` of each row that the regression used."""
        return self.origin[self.regression.problem_rows]


def is_regression(model: Any) -> bool:
    """Whether the fit inside any wrappers offers its design and its family, as those of `lm` and `glm` do."""
    return hasattr(layers(model)[-1], "whitened_columns")


def training_of(fit: Fit, verb: str, data: DataLike = None) -> Training:
    """The regression inside a model, with its rows: those given as `data`, its own, or those of its training cell."""
    if not is_regression(fit.model):
        raise KindError(f"{verb} needs an lm or glm fit, or a results frame of them, not {brief(fit.model)}")
    regression = layers(fit.model)[-1]
    if data is None and regression.has_rows:
        return Training(regression, regression.training_rows, np.arange(regression.n_given))
    if data is None and fit.train is None:
        raise InputError(f"{verb} needs the training rows, which this model does not keep; pass them as data=")
    given = rows = Rows.of(fit.train if data is None else data)
    origin = np.arange(len(given))
    for recipe in recipes_of(fit.model):
        with gather_notices():  # they were given when the model was fitted
            baked = recipe.apply(rows, training=True, unseen="null")
        rows, origin = Rows(baked.frame), origin[baked.origin]
    return Training(regression.with_rows(rows), given, origin)


def fitted_rows(results: pl.DataFrame, data: DataLike = None) -> pl.DataFrame:
    """The rows of a results frame that hold a fit, each fit once. A verb passes its `data=` to have it refused."""
    if data is not None:
        raise SpecError("a results frame holds the training rows of each fit; leave data= out")
    results = as_results(results, "model")
    models = results["model"].to_list()
    if failed := models.count(None):
        warn(f"{failed:,} failed fits are left out; see the error column")
    first = {id(model): at for at, model in reversed(list(enumerate(models))) if model is not None}
    return as_results(results if len(first) == len(models) else results[sorted(first.values())])


def fits_in(rows: pl.DataFrame, places: Iterable[int] | None = None) -> Iterator[Fit]:
    """The fit of each row of a results frame, or of some. They are not kept, and they share converted columns."""
    models, wholes = rows["model"].to_list(), dict[int, Rows]()
    cells = rows["train"].to_list() if "train" in rows.columns else [None] * len(models)
    for at in range(len(models)) if places is None else places:
        if _is_lazy(model := models[at]):
            whole = wholes.setdefault(id(model.train.data), Rows(model.train.data))
            yield Fit(model.build(whole.subset(model.train.idx)), model.train)
        else:
            yield Fit(model, cells[at])


def labelled(rows: pl.DataFrame, owners: Array, table: pl.DataFrame) -> pl.DataFrame:
    """`table`, led by the labels of the results `rows` that `owners` gives for each of its rows."""
    return beside(rows[["candidate", "id", *label_columns(rows)]][owners], table)


def table_of(model: Any, of_fit: Callable[[Fit], pl.DataFrame], data: DataLike = None) -> pl.DataFrame:
    """A verb's table for one model, or those of every fit of a results frame, stacked under their labels."""
    if not isinstance(model, pl.DataFrame):
        return of_fit(Fit.of(model))
    rows = fitted_rows(model, data)
    with gather_notices() as notices:
        tables = [of_fit(fit) for fit in fits_in(rows)]
    announce(notices)
    owners = np.repeat(np.arange(rows.height), [table.height for table in tables])
    return labelled(rows, owners, pl.concat(tables, how="diagonal_relaxed"))
