"""caret's `preProcess`, as a recipe on the columns of the design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, is_constant
from tidycv.core.checks import InputError, SpecError, one_of
from tidycv.core.frames import DataLike, floats
from tidycv.core.rows import Rows
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import warn_unseen
from tidycv.formula.hints import require_taken
from tidycv.formula.model_frame import check_dot, learn
from tidycv.formula.syntax.parser import Node, parse_response
from tidycv.formula.syntax.terms import terms_of
from tidycv.formula.syntax.tokens import quote_name
from tidycv.models.boundary.calling import name_of
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, Setting, identities
from tidycv.models.wrappers.base import Wrapper
from tidycv.models.wrappers.workflow import Workflow
from tidycv.recipes.columns import ANY_KIND, Table, finite_numbers, numbered_names
from tidycv.recipes.components import Projection, principal_axes
from tidycv.recipes.filters import Correlation, NearZeroVariance, ZeroVariance
from tidycv.recipes.impute import ImputeMedian
from tidycv.recipes.numeric import Normalize, Standardize
from tidycv.recipes.recipe import Recipe
from tidycv.recipes.step import Change, Fact, Rule, Step, with_new_columns

METHODS = ("zv", "nzv", "corr", "center", "scale", "medianImpute", "pca")


@stored("design_columns")
@dataclass(frozen=True)
class DesignColumns(Change):
    """The raw `inputs` give way to the columns of a design, without its intercept, and with its gaps left in."""

    blueprint: Blueprint
    inputs: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        predictors = self.blueprint.evaluate(Rows(pl.DataFrame(table)))
        for name, lost in predictors.unseen:
            for level in lost.used():
                warn_unseen(name, level)
        columns = list(zip(self.blueprint.names, predictors.matrix_with_gaps(), strict=True))
        new = {name: floats("", values) for name, values in columns[self.blueprint.terms.intercept :]}
        return with_new_columns(table, new, self.inputs)

    def unseen_cells(self, table: Table) -> dict[str, Array]:
        predictors = self.blueprint.evaluate(Rows(pl.DataFrame(table)))
        has_unseen = np.any([lost.codes >= 0 for _, lost in predictors.unseen], axis=0)
        return dict(zip(self.blueprint.names, np.isnan(predictors.matrix_with_gaps()) & has_unseen, strict=True))

    def facts(self) -> list[tuple[str, Fact]]:
        return []


@dataclass(frozen=True, repr=False, eq=False)
class _ModelMatrix(Step):
    name = "model_matrix"
    kinds = ANY_KIND
    formula: str = ""
    context: Any = field(default=None, repr=False)

    def prepare(self, names: list[str], table: Table, outcomes: tuple[str, ...]) -> tuple[Change, Table]:
        found = learn(self.formula, Rows(pl.DataFrame(table)), self.context, response=False, keep_gaps=True)
        change = DesignColumns(found.predictors.blueprint, tuple(names))
        return change, change.apply(table)


class _Center(Normalize):
    name = "center"

    def rule(self, name: str, values: pl.Series) -> Rule | None:
        rule = super().rule(name, values)
        return replace(rule, sd=1.0) if isinstance(rule, Standardize) else rule


class _Scale(Normalize):
    name = "scale"

    def rule(self, name: str, values: pl.Series) -> Rule | None:
        rule = super().rule(name, values)
        return replace(rule, mean=0.0) if isinstance(rule, Standardize) else None


class _FindCorrelation(Correlation):
    def redundant(self, sizes: Array) -> list[int]:
        """caret's `findCorrelation`. Under 100 columns, it works out the mean correlations again after each removal.

        It visits the columns from the most correlated down. Of a pair over the threshold it drops the first if that
        one's mean is above the mean of all the rows of the matrix but the second's, and else it drops the second.
        """
        if len(sizes) >= 100:
            return super().redundant(sizes)
        left = np.where(np.eye(len(sizes), dtype=bool), np.nan, sizes)
        order = np.argsort(-np.nansum(left, axis=0).round(12), kind="stable")
        left, dropped = left[np.ix_(order, order)], []
        for first, second in zip(*np.nonzero(np.triu(left > self.threshold, 1)), strict=True):
            if not np.isnan(left[first, second]):
                is_first = np.nanmean(left[first]) > np.nanmean(np.delete(left, second, axis=0)) + 1e-13
                gone = first if is_first else second
                left[gone] = left[:, gone] = np.nan
                dropped.append(int(order[gone]))
        return dropped


@stored("in_turn")
@dataclass(frozen=True)
class InTurn(Change):
    changes: tuple[Change, ...]

    def apply(self, table: Table) -> Table:
        for change in self.changes:
            table = change.apply(table)
        return table

    def facts(self) -> list[tuple[str, Fact]]:
        return [fact for change in self.changes for fact in change.facts()]


@dataclass(frozen=True, repr=False, eq=False)
class _Components(Step):
    """caret finds the axes from the complete rows, before it imputes, and keeps 95% of the variance or two axes."""

    name = "pca"
    imputes: bool = False

    def learn(self, columns: Table) -> Change:
        changes = [ImputeMedian().learn(columns)] if self.imputes else []
        if len(columns) > 1:
            x = np.array([finite_numbers(*column) for column in columns.items()]).T
            x = x[~np.isnan(x).any(axis=1)]
            if (is_flat := is_constant(x, x[:1]).all(axis=0)).any():
                name = list(columns)[is_flat.argmax()]
                raise InputError(f"column {name!r} is constant in the complete training rows; add 'nzv' to preprocess")
            axes = principal_axes((x - x.mean(axis=0)) / x.std(axis=0), 0.95, least=2)
            changes.append(Projection(tuple(columns), numbered_names("PC", axes.shape[1]), axes.copy()))
        return InTurn(tuple(changes))


def _steps(methods: tuple[str, ...]) -> list[Step]:
    """The steps in caret's order, whatever the order of `methods`. Components are always centred and scaled."""
    steps = {
        "zv": ZeroVariance(),
        "nzv": NearZeroVariance(),
        "corr": _FindCorrelation(),
        "center": _Center(),
        "scale": _Scale(),
        "medianImpute": ImputeMedian(),
        "pca": _Components(imputes="medianImpute" in methods),
    }
    wanted = {*methods, "center", "scale"} - {"medianImpute"} if "pca" in methods else methods
    return [step for method, step in steps.items() if method in wanted]


@stored("caret_preprocess_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class Preprocessed(Wrapper):
    """As in caret, the formula is expanded first, and the steps act on its columns, dummy columns included."""

    fitter: Fitter
    methods: tuple[str, ...]

    takes_rows = True
    changes_rows = True

    def __repr__(self) -> str:
        return f"preprocessed({', '.join([*self.methods, name_of(self.fitter)])})"

    def workflow(self, setting: Setting, data: Rows) -> tuple[Workflow, str]:
        """The workflow for a setting, and the formula of its model. Settings that can share one do."""
        own: list[Any] = [setting.formula, *map(setting.args.get, ("context", "weights"))]
        return data.remember((self, *identities(own)), lambda: self._workflow(data, *own))

    def _workflow(self, data: Rows, formula: str, context: Any, weights: Any) -> tuple[Workflow, str]:
        check_dot(formula, data)
        response, offsets = parse_response(formula), terms_of(formula, data.frame.columns).offsets
        not_predictors = [weights, *(name for node in offsets for name in node.names())]
        terms = terms_of(formula, [name for name in data.frame.columns if name not in not_predictors], context)
        require_taken(terms.specials, ())
        if not terms.terms:
            raise SpecError(f"{formula!r} has no predictors to preprocess; leave out preprocess=")

        def columns(*nodes: Node) -> str:
            return " + ".join(quote_name(name) for node in nodes for name in node.names() if name in data.names)

        no_intercept = [] if terms.intercept else ["0"]
        expand = _ModelMatrix(formula="~ " + " + ".join([*no_intercept, *terms.labels]), context=context)
        recipe = Recipe(f"{columns(response)} ~ {columns(*terms.variables)}", (expand, *_steps(self.methods)))
        right = " + ".join([*no_intercept, ".", *(node.text for node in offsets)])
        return Workflow(recipe, self.fitter), f"{response.text} ~ {right}"

    def baked(self, setting: Setting, data: Rows) -> tuple[str, Rows]:
        """The formula and the rows that the inner fitter gets."""
        workflow, on_columns = self.workflow(setting, data)
        return workflow.baked(Setting(on_columns, setting.args), data)

    def __call__(self, formula: str, data: DataLike, **params: Any) -> Any:
        rows = Rows.of(data)
        workflow, on_columns = self.workflow(Setting(formula, params), rows)
        return workflow(on_columns, rows, **params)

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
        answers: dict[Setting, Scored | None] = {}
        groups: dict[tuple[Workflow, str], list[Setting]] = {}
        for setting in settings:
            groups.setdefault(self.workflow(setting, train), []).append(setting)
        for (workflow, formula), group in groups.items():
            found = workflow.predict_many([Setting(formula, setting.args) for setting in group], train, new)
            answers.update(zip(group, found, strict=True))
        return [answers[setting] for setting in settings]


def preprocessed(fitter: Fitter, methods: str | Sequence[str] | None) -> Fitter:
    """`fitter` behind the steps that `train(preprocess=)` names."""
    named = [methods] if isinstance(methods, str) else methods or ()
    checked = tuple(one_of("preprocess", method, METHODS) for method in named)
    return Preprocessed(fitter, checked) if checked else fitter
