"""A recipe and a fitter as one fitter, so that preprocessing is learned inside each training part."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tidycv.core.checks import InputError, KindError, SpecError, brief
from tidycv.core.frames import DataLike, column
from tidycv.core.rows import Rows
from tidycv.core.running.notices import Notice, gather_notices, pass_on
from tidycv.core.stored import stored
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.syntax.terms import terms_of
from tidycv.formula.syntax.tokens import quote_name
from tidycv.formula.syntax.writing import names_in, without_in_dot
from tidycv.models.boundary.calling import Parameters, name_of, parameters_of, predict_many
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, Setting, identities, offered
from tidycv.models.wrappers.base import Wrapper
from tidycv.models.wrappers.workflow_model import BakedRows, WorkflowModel, bake_rows, fit_to_baked
from tidycv.recipes.prepared import PreparedRecipe, prepare
from tidycv.recipes.recipe import Recipe
from tidycv.recipes.roles import outcomes_of, predictors_of

_KEPT_CELLS = 50_000_000  # of baked rows, for each training part


class _Bypass(NamedTuple):
    """The raw columns that a fit gets as they are, past the steps."""

    training: tuple[str, ...]  # weights, and what the left side reads besides the outcome
    predicting: tuple[str, ...]  # exposure, offsets and the groups of random effects, which new rows need too
    removed: tuple[str, ...]  # what the model's formula takes out, as in `. - g`


def _bypass(formula: str, args: Mapping[str, Any], outcomes: tuple[str, ...], data: Rows, fitter: Fitter) -> _Bypass:
    left = parse_response(formula).names()
    if absent := [name for name in outcomes if name not in left]:
        raise SpecError(
            f"the recipe's outcome {absent[0]!r} is not the response of {formula!r}; give both the same one"
        )
    weights, exposure = (
        [column(data.frame, args[role], role).name] if isinstance(args.get(role), str) else []
        for role in ("weights", "exposure")
    )
    weights += offered(fitter, "training_columns", ())
    try:
        terms = terms_of(formula, sorted(names_in(formula) & data.names.keys()))  # the other columns play no part
    except InputError:  # the fitter refuses it, or reads it in a way of its own
        terms = terms_of("~1", ())
    offsets = [name for node in terms.offsets for name in node.names()]
    used = {*left, *weights, *exposure, *offsets, *(name for node in terms.predictors for name in node.names())}
    removed = [node.value for node in terms.removed if node.kind == "name" and node.value not in used]

    def raw(names: list[str]) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(names) if name in data.names and name not in outcomes)

    return _Bypass(raw(weights + left), raw(exposure + offsets + terms.groups), raw(removed))


class _Learned(NamedTuple):
    recipe: PreparedRecipe
    train: Rows  # baked
    notices: list[Notice]


@dataclass(frozen=True)
class _Plan:
    """All that decides what a recipe learns from some rows. `key` stands for the `tuned` values in comparisons."""

    recipe: Recipe
    bypass: _Bypass
    key: tuple[Any, ...]
    tuned: dict[str, Any] = field(compare=False)

    def learned(self, data: Rows) -> _Learned:
        """The recipe is learned once for these rows. Only a long grid on large data makes room by forgetting some."""
        kept: dict[_Plan, _Learned] = data.remember("recipes", dict)
        if self not in kept:
            while sum(math.prod(other.train.frame.shape) for other in kept.values()) > _KEPT_CELLS:
                kept.popitem()
            kept[self] = self._learn(data)
        pass_on(kept[self].notices)
        return kept[self]

    def _learn(self, data: Rows) -> _Learned:
        formula, carried = self.recipe.formula, tuple(dict.fromkeys(name for names in self.bypass for name in names))
        steps, predictors = self.recipe.settled(self.tuned), predictors_of(formula, data, carried)
        with gather_notices() as notices:
            recipe, baked = prepare(
                steps, data, predictors, outcomes_of(formula), carried, self.bypass.removed, stand_ins=True
            )
        return _Learned(recipe, BakedRows(baked, data), notices)


@stored("workflow_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class Workflow(Wrapper):
    """The fitter that `workflow` makes."""

    recipe: Recipe
    fitter: Fitter

    takes_rows = True
    changes_rows = True

    def __repr__(self) -> str:
        """The steps are spelt out, so that workflows with different recipes have different labels."""
        parts = [repr(step).removesuffix("()") for step in self.recipe.steps]
        if self.recipe.formula.partition("~")[2].strip() != ".":
            parts.insert(0, self.recipe.formula)
        return f"workflow({', '.join([*parts, name_of(self.fitter)])})"

    def parameters(self) -> Parameters:
        inner = parameters_of(self.fitter)
        return Parameters((inner | dict.fromkeys(self.recipe.tuned(), inspect.Parameter.empty)).items(), inner.is_open)

    @property
    def simpler(self) -> Mapping[str, str]:
        return {**super().simpler, **{name: way for name, way in self.recipe.tuned().items() if way}}

    @property
    def default_formula(self) -> str | None:
        outcomes = outcomes_of(self.recipe.formula)
        return f"{quote_name(outcomes[0])} ~ ." if len(outcomes) == 1 else None

    @cached_property
    def _defaults(self) -> Parameters:
        return parameters_of(self.fitter)

    def _plan(self, setting: Setting, data: Rows) -> tuple[_Plan, Setting]:
        """Split a setting into what the recipe needs, and the setting of the inner fitter."""
        tuned = {name: setting.args[name] for name in self.recipe.tuned() if name in setting.args}
        outcomes = outcomes_of(self.recipe.formula)
        bypass = _bypass(setting.formula, self._defaults | setting.args, outcomes, data, self.fitter)
        not_predictors = dict.fromkeys(bypass.training + bypass.predicting)
        formula = without_in_dot(setting.formula, not_predictors) if not_predictors else setting.formula
        inner = Setting(formula, {name: value for name, value in setting.args.items() if name not in tuned})
        return _Plan(self.recipe, bypass, (*tuned, *identities(tuned.values())), tuned), inner

    def baked(self, setting: Setting, data: Rows) -> tuple[str, Rows]:
        """The formula and the rows that the inner fitter gets."""
        plan, inner = self._plan(setting, data)
        return inner.formula, plan.learned(data).train

    def __call__(self, formula: str, data: DataLike, **params: Any) -> WorkflowModel:
        rows = Rows.of(data)
        plan, inner = self._plan(Setting(formula, params), rows)
        recipe, train, _ = plan.learned(rows)
        model = fit_to_baked(self.fitter, inner.formula, rows, train, inner.args)
        return WorkflowModel(model, formula, recipe, [*recipe.kinds, *plan.bypass.predicting])

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
        """Bake once for each setting of the recipe, and let the inner fitter's shortcut serve all that share it."""
        groups: dict[_Plan, dict[Setting, Setting]] = {}
        for setting in settings if offered(self.fitter, "predict_many") else ():
            plan, inner = self._plan(setting, train)
            groups.setdefault(plan, {})[setting] = inner
        answers: dict[Setting, Scored | None] = {}
        for plan, group in groups.items():
            recipe, baked, _ = plan.learned(train)
            found = predict_many(self.fitter, list(group.values()), baked, bake_rows(recipe, new, "warn"))
            answers.update(zip(group, found, strict=True))
        return [answers.get(setting) for setting in settings]


def workflow(recipe: Recipe, fitter: Fitter) -> Workflow:
    """Make a fitter that learns `recipe` from its training rows, and fits `fitter` to the baked rows.

    Its formula is read on the baked columns, and in `map_models` and `fit_with` defaults to `outcome ~ .`. It takes
    the arguments of `fitter`, and one for each `tune()` in the recipe. Its model takes raw rows, works with the verbs
    of the inner `.model`, and keeps what the steps learned as `.recipe`.

    >>> data = {"x": [1.0, 2.0, None, 3.0], "y": [2, 4, 4, 6]}
    >>> model = tc.workflow(tc.recipe("y ~ x").step_impute_mean(), tc.lm)("y ~ .", data)
    >>> model.predict({"x": [None, 5.0]}).round(6).to_list()
    [4.0, 10.0]
    """
    if not isinstance(recipe, Recipe):
        hint = "; leave out .prep(), as a workflow learns the steps itself" if hasattr(recipe, "bake") else ""
        raise KindError(f"workflow takes a recipe(...) and then a fitter, but its first is {brief(recipe)}{hint}")
    if not outcomes_of(recipe.formula):
        raise SpecError(f"a workflow's recipe needs an outcome; write it as 'y {recipe.formula.strip()}'")
    taken = parameters_of(fitter)
    if shared := [name for name in recipe.tuned() if name in taken]:
        raise SpecError(f"tune({shared[0]!r}) is also an argument of {name_of(fitter)}; give tune() another name")
    return Workflow(recipe, fitter)
