"""Find the fits behind a verb's argument, which is a model or a results frame, and their training rows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered, SpecError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Resample, Rows
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.schema import as_results, beside, label_columns
from tidycv.fitting.lazy_model import LazyModel
from tidycv.formula.blueprint import Blueprint
from tidycv.models.boundary.foreign import adapt
from tidycv.models.boundary.model import Model
from tidycv.models.inference.likelihood import LikelihoodTests, refit_arguments
from tidycv.models.outputs.term_tests import TermTests
from tidycv.models.protocol import (
    HasBlueprint,
    HasTermTests,
    HasTrainingRows,
    Refits,
    TakesRowsBack,
    UsesReml,
    has,
    required,
)
from tidycv.models.wrappers.base import innermost_training_rows, layers


class Training(NamedTuple):
    """The `data` that a model was given, and the `inner_rows` that its wrappers made of those for the `inner` fit.

    A recipe may drop or repeat rows, so `places` gives the place in `data` of each inner row.
    """

    data: Rows
    inner: Any
    inner_rows: Rows
    places: Array


class Fit(NamedTuple):
    """A model, with its training cell if it came from a results frame."""

    model: Model
    train: Resample | None = None

    @staticmethod
    def of(model: Any) -> "Fit":
        return Fit(adapt(model), model.train if isinstance(model, LazyModel) else None)

    @property
    def inner(self) -> Model:
        """The fit inside any wrappers."""
        return layers(self.model)[-1]

    @property
    def blueprint(self) -> Blueprint | None:
        inner = self.inner
        return inner.blueprint if has(inner, HasBlueprint) else None

    def rows(self, verb: str, data: DataLike = None) -> Rows:
        """The rows that the model was given: `data`, its own, or those of its training cell."""
        if data is not None:
            return Rows.of(data)
        if has(self.model, HasTrainingRows):
            return Rows.of(self.model.training_rows)
        if self.train is None:
            raise NotOffered(f"{verb} needs the training rows, which this model does not keep; pass them as data=")
        return Rows.of(self.train)

    def training(self, verb: str, data: DataLike = None) -> Training:
        """The inner fit with its rows. If it can take rows back, it has checked that they are its own."""
        given = self.rows(verb, data)
        rows, places = innermost_training_rows(self.model, given)
        inner = self.inner
        holds_them = has(inner, HasTrainingRows) and inner.training_rows is rows
        if has(inner, TakesRowsBack) and not holds_them:
            return Training(given, inner.with_rows(rows.to_polars()), rows, places)
        return Training(given, inner, rows, places)

    def likelihood_tests(self, verb: str, data: DataLike) -> TermTests:
        inner = self.inner
        if not has(inner, UsesReml):
            return LikelihoodTests(inner, verb, lambda: self.training(verb, data).inner_rows)
        rows = self.training(verb, data).inner_rows
        refit = required(inner, Refits, verb).refit
        plain = refit(self.inner.formula, rows.to_polars(), reml=False, **refit_arguments(self.inner))
        return LikelihoodTests(adapt(plain), verb, lambda: rows)

    def term_tests(self, verb: str, data: DataLike) -> TermTests:
        """The inner fit's own tests of its terms, or else likelihood ratios."""
        if has(self.inner, HasTermTests):
            return self.training(verb, data).inner.term_tests()
        return self.likelihood_tests(verb, data)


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
        model = models[at]
        if isinstance(model, LazyModel):
            whole = wholes.setdefault(id(model.train.data), Rows(model.train.data))
            train = whole.subset(model.train.idx, model.train.scheme)
            yield Fit(adapt(model.build(train), model.candidate.origin(train)), model.train)
        else:
            yield Fit(adapt(model), cells[at])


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
