"""A row for each term of a model: what dropping or adding it would do, and how collinear it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, brief, listing
from tidycv.core.frames import DataLike, floats
from tidycv.core.running.notices import warn
from tidycv.formula.syntax.marginality import NamedTerm, addable, droppable, named_terms
from tidycv.formula.syntax.tokens import tokenize
from tidycv.formula.syntax.writing import scope_terms, update_formula
from tidycv.models.habits import hints_at_r_arguments
from tidycv.models.regression.coefficients import column_terms, dense
from tidycv.models.regression.inference.diagnostics import variance_inflation
from tidycv.models.regression.inference.nested import deviance_test, step_aic, with_formulas, with_terms
from tidycv.models.regression.measures import Measures
from tidycv.verbs.fits import Fit, blueprint_of, layers, table_of, training_of
from tidycv.verbs.updating import written_out

Scope = str | Sequence[str]


@hints_at_r_arguments
def drop1(model: Any, scope: Scope | None = None, *, data: DataLike = None) -> pl.DataFrame:
    """Test each term by refitting an `lm` or `glm` without it, as R's `drop1`.

    Returns `term`, `df`, `deviance`, `aic`, `statistic`, `p_value`; the first row, `<none>`, is the model itself.
    A term that is part of an interaction is not dropped. `scope` picks some terms, as a list or as `"~ x + z"`.
    The test is the one that `anova` would use. `data` is for a model that keeps no rows. See `tidy` for results frames.

    >>> tc.drop1(tc.lm("price ~ carat * depth + cut", tc.datasets.diamonds())).select("term", "df").rows()
    [('<none>', None), ('cut', 4), ('carat:depth', 1)]
    """

    def of_fit(one: Fit) -> pl.DataFrame:
        fit = training_of(one, "drop1", data).regression
        terms, present = fit.blueprint.terms, named_terms(fit.blueprint.terms)
        labels = dict(zip(present, terms.labels, strict=True))
        chosen = droppable(present)
        if scope is not None:
            asked = _terms_in(scope, fit.blueprint)
            for term in (term for term in asked if term not in chosen):
                if term not in present:
                    raise SpecError(f"{asked[term]} is not a term of the model; choose from {listing(terms.labels)}")
                within = next(labels[other] for other in present if term < other)
                raise SpecError(f"{asked[term]} cannot be dropped while {within} is in the model; drop that first")
            chosen = list(asked)
        every, places = range(len(fit.blueprint.codings)), [present.index(term) + terms.intercept for term in chosen]
        refits = [with_terms(fit, [at for at in every if at != place]) for place in places]
        fit.problem.release()
        return _table(fit, [labels[term] for term in chosen], fit.measures, refits)

    return table_of(model, of_fit, data)


@hints_at_r_arguments
def add1(model: Any, scope: Scope, *, data: DataLike = None) -> pl.DataFrame:
    """Test each term of `scope` by refitting an `lm` or `glm` with it, as R's `add1`. The columns are `drop1`'s.

    `scope` is a list of terms, or a formula such as `"~ .^2"`, whose dot is the model's terms. An interaction waits
    until the model has those of its parts that are in `scope`. If the new terms have gaps, it warns, and all the refits
    use the rows that are left.

    >>> tc.add1(tc.lm("price ~ carat", tc.datasets.diamonds()), "~ . * cut + depth")["term"].to_list()
    ['<none>', 'cut', 'depth']
    """

    def of_fit(one: Fit) -> pl.DataFrame:
        fit = training_of(one, "add1", data).regression
        if fit.positions is not None:
            raise KindError("add1 needs a model of whole terms, but this one has chosen columns; use a larger size=")
        asked, present = _terms_in(scope, fit.blueprint), named_terms(fit.blueprint.terms)
        chosen = addable(present, list(asked))
        if not chosen:
            raise SpecError(f"scope={brief(scope)} has no term that the model lacks; give one, as in '~ . + x'")
        own = written_out(fit.blueprint)
        base, *refits = with_formulas(fit, [own, *(update_formula(own, f"~ . + {asked[term]}") for term in chosen)])
        return _table(fit, [asked[term] for term in chosen], base, refits)

    return table_of(model, of_fit, data)


def _terms_in(scope: Scope, blueprint: Any) -> dict[NamedTerm, str]:
    """The terms of a `scope`, each with its text. A dot stands for the terms of the `blueprint`."""
    parts = list(scope) if isinstance(scope, list | tuple) else [scope]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise KindError(f"scope must be a formula such as '~ . + x', or a list of terms, not {brief(scope)}")
    text = " + ".join(map(str, parts))
    formula = text if any(token.text == "~" for token in tokenize(text)) else f"~ {text}"
    terms = scope_terms(written_out(blueprint), formula, (), blueprint.context)
    return dict(zip(named_terms(terms), terms.written, strict=True))


def _table(fit: Any, labels: list[str], base: Measures, refits: list[Measures]) -> pl.DataFrame:
    """The table of `drop1` or `add1`: `base`, then each refit with its test against `base`."""
    fits = [base, *refits]
    deviance, gained = np.array([one.deviance for one in fits]), np.array([one.rank - base.rank for one in fits])
    df = np.append(np.nan, np.abs(gained[1:]))
    fall = np.maximum((base.deviance - deviance) * np.sign(gained), 0)
    tests = deviance_test(fall, df, [one if one.rank > base.rank else base for one in fits])
    columns = {"df": df, "deviance": deviance, "aic": step_aic(fit, base, fits)} | tests
    table = pl.DataFrame([pl.Series("term", ["<none>", *labels]), *map(floats, columns, columns.values())])
    return table.cast({"df": pl.Int64})


def vif(model: Any) -> pl.DataFrame:
    """How much the other terms inflate the variance of each term's coefficients, as car's `vif`.

    Returns `term`, `vif`, `df`. For a term of several columns it is the generalized VIF, and `vif ** (1 / df)` is
    comparable with that of a single column. It needs only `.coef`, `.vcov` and a design. See `tidy` for results frames.

    >>> tc.vif(tc.lm("price ~ carat + x + cut", tc.datasets.diamonds())).with_columns(pl.col("vif").round(1)).rows()
    [('carat', 20.4, 1), ('x', 20.4, 1), ('cut', 1.0, 4)]
    """
    return table_of(model, _vif)


def _vif(one: Fit) -> pl.DataFrame:
    fit, blueprint = layers(one.model)[-1], blueprint_of(one.model)
    root = _covariance_root(fit) if blueprint and not hasattr(fit, "coef_labels") else None
    if root is None:
        raise KindError(f"vif needs an lm or glm fit, or a .design and its .vcov, unlike {brief(one.model)}")
    if aliased := [name for name, value in fit.coef.items() if value is None]:
        raise InputError(f"the vif of {listing(aliased, 4)} is infinite, as other columns determine it; drop that term")
    terms = blueprint.terms
    if not terms.intercept:
        warn("without an intercept, vif measures the columns from zero and not from their means; add an intercept")
    owners = getattr(fit, "column_terms", column_terms(blueprint))[terms.intercept :] - terms.intercept
    places = {terms.labels[at]: np.flatnonzero(owners == at) for at in np.unique(owners)}
    values = variance_inflation(root[terms.intercept :], list(places.values())) if places else np.empty(0)
    df = pl.Series("df", map(len, places.values()), pl.Int64)
    return pl.DataFrame([pl.Series("term", list(places), pl.String), floats("vif", values), df])


def _covariance_root(fit: Any) -> Any:
    if hasattr(fit, "root"):
        return dense(fit.root)
    return None if getattr(fit, "vcov", None) is None else np.linalg.cholesky(fit.vcov)
