"""A row for each term of a model: what dropping or adding it would do, and how collinear it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, NotOffered, SpecError, brief, listing
from tidycv.core.frames import DataLike, floats
from tidycv.core.running.notices import warn
from tidycv.formula.syntax.marginality import NamedTerm, addable, droppable, named_terms
from tidycv.formula.syntax.tokens import tokenize
from tidycv.formula.syntax.writing import scope_terms, update_formula, written_out
from tidycv.linalg.qr import dense
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.inference.collinearity import variance_inflation
from tidycv.models.outputs.term_tests import TermTests
from tidycv.models.protocol import (
    HasCoefficientLabels,
    HasCoefficients,
    HasColumnTerms,
    HasCovariance,
    HasCovarianceRoot,
    HasSmooths,
    has,
    required,
)
from tidycv.models.regression.coefficients import column_terms
from tidycv.verbs.fit_and_rows import Fit, table_of

Scope = str | Sequence[str]


@hints_at_r_arguments
def drop1(model: Any, scope: Scope | None = None, *, data: DataLike = None) -> pl.DataFrame:
    """Test each term by refitting the model without it, as R's `drop1`.

    Returns `term`, `df`, `deviance`, `aic`, `statistic`, `p_value`; the first row, `<none>`, is the model itself.
    A term that is part of an interaction is not dropped. `scope` picks some terms, as a list or as `"~ x + z"`.
    The test is the one that `anova` would use. `data` is for a model that keeps no rows. See `tidy` for results frames.

    >>> tc.drop1(tc.lm("price ~ carat * depth + cut", tc.datasets.diamonds())).select("term", "df").rows()
    [('<none>', None), ('cut', 4), ('carat:depth', 1)]
    """

    def of_fit(fit: Fit) -> pl.DataFrame:
        tests = fit.term_tests("drop1", data)
        present = named_terms(tests.terms)
        places = [present.index(term) for term in _terms_to_drop(tests, scope)]
        refits = [tests.keeping([at for at in range(len(present)) if at != place]) for place in places]
        return tests.changes([tests.terms.labels[place] for place in places], [tests.own, *refits])

    return table_of(model, of_fit, data)


@hints_at_r_arguments
def add1(model: Any, scope: Scope, *, data: DataLike = None) -> pl.DataFrame:
    """Test each term of `scope` by refitting the model with it, as R's `add1`. The columns are `drop1`'s.

    `scope` is a list of terms, or a formula such as `"~ .^2"`, whose dot is the model's terms. An interaction waits
    until the model has those of its parts that are in `scope`. If the new terms have gaps, it warns, and all the refits
    use the rows that are left.

    >>> tc.add1(tc.lm("price ~ carat", tc.datasets.diamonds()), "~ . * cut + depth")["term"].to_list()
    ['<none>', 'cut', 'depth']
    """

    def of_fit(fit: Fit) -> pl.DataFrame:
        tests = fit.term_tests("add1", data)
        asked = _terms_in(scope, tests)
        labels = [asked[term] for term in addable(named_terms(tests.terms), list(asked))]
        if not labels:
            raise SpecError(f"scope={brief(scope)} has no term that the model lacks; give one, as in '~ . + x'")
        own = written_out(tests.terms)
        formulas = [own, *(update_formula(own, f"~ . + {label}", context=tests.context) for label in labels)]
        return tests.changes(labels, tests.with_formulas(formulas))

    return table_of(model, of_fit, data)


def _terms_to_drop(tests: TermTests, scope: Scope | None) -> list[NamedTerm]:
    terms = tests.terms
    present = named_terms(terms)
    free = droppable(present)
    if scope is None:
        return free
    asked = _terms_in(scope, tests)
    for term, text in asked.items():
        if term not in present:
            raise SpecError(f"{text} is not a term of the model; choose from {listing(terms.labels)}")
        if term not in free:
            within = next(label for other, label in zip(present, terms.labels, strict=True) if term < other)
            raise SpecError(f"{text} cannot be dropped while {within} is in the model; drop that first")
    return list(asked)


def _terms_in(scope: Scope, tests: TermTests) -> dict[NamedTerm, str]:
    """The terms of a `scope`, each with its text. A dot stands for the model's own."""
    parts = list(scope) if isinstance(scope, list | tuple) else [scope]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise KindError(f"scope must be a formula such as '~ . + x', or a list of terms, not {brief(scope)}")
    text = " + ".join(map(str, parts))
    formula = text if any(token.text == "~" for token in tokenize(text)) else f"~ {text}"
    terms = scope_terms(written_out(tests.terms), formula, (), tests.context)
    return dict(zip(named_terms(terms), terms.written, strict=True))


def vif(model: Any) -> pl.DataFrame:
    """How much the other terms inflate the variance of each term's coefficients, as car's `vif`.

    Returns `term`, `vif`, `df`. For a term of several columns it is the generalized VIF, and `vif ** (1 / df)` is
    comparable with that of a single column. It needs only `.coef`, `.vcov` and a design. See `tidy` for results frames.

    >>> tc.vif(tc.lm("price ~ carat + x + cut", tc.datasets.diamonds())).with_columns(pl.col("vif").round(1)).rows()
    [('carat', 20.4, 1), ('x', 20.4, 1), ('cut', 1.0, 4)]
    """
    return table_of(model, _vif)


def _vif(fit: Fit) -> pl.DataFrame:
    inner, blueprint = fit.inner, fit.blueprint
    if blueprint is None or has(inner, HasCoefficientLabels):
        raise NotOffered(f"vif needs an lm or glm fit, or a .design and its .vcov, unlike {brief(fit.model)}")
    if has(inner, HasSmooths) and inner.smooth_curves():
        raise NotOffered("vif would overlook the smooths of a gam; fit an lm or glm with ns(x, df) in their place")
    root = _covariance_root(inner)
    coef = required(inner, HasCoefficients, "vif").coef
    if aliased := [name for name, value in coef.items() if value is None]:
        raise InputError(f"the vif of {listing(aliased, 4)} is infinite, as other columns determine it; drop that term")
    terms = blueprint.terms
    if not terms.intercept:
        warn("without an intercept, vif measures the columns from zero and not from their means; add an intercept")
    owners = inner.column_terms if has(inner, HasColumnTerms) else column_terms(blueprint)
    owners = owners[terms.intercept :] - terms.intercept
    places = {terms.labels[at]: np.flatnonzero(owners == at) for at in np.unique(owners)}
    values = variance_inflation(root[terms.intercept :], list(places.values())) if places else np.empty(0)
    df = pl.Series("df", map(len, places.values()), pl.Int64)
    return pl.DataFrame([pl.Series("term", list(places), pl.String), floats("vif", values), df])


def _covariance_root(model: Any) -> Any:
    if has(model, HasCovarianceRoot):
        return dense(model.covariance_root)
    return np.linalg.cholesky(required(model, HasCovariance, "vif").vcov)
