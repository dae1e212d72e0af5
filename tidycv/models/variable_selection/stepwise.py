"""Stepwise selection by AIC, as R's `step`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, SpecError, one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.progress import progress_bar
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored
from tidycv.formula.model_frame import learn
from tidycv.formula.syntax.marginality import NamedTerm
from tidycv.formula.syntax.terms import terms_of
from tidycv.models.boundary.calling import name_of, parameters_of, unless_refused
from tidycv.models.boundary.model import Model
from tidycv.models.inference import summary
from tidycv.models.protocol import Fitter, HasGlance, HasSummary, Setting, has, offered, required
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.glm import glm, quick_fit
from tidycv.models.regression.lm import lm
from tidycv.models.variable_selection.arguments import bounded_number
from tidycv.models.variable_selection.judges import Judge, RefittingJudge, TermList
from tidycv.models.variable_selection.regression_judges import GeneralizedJudge, LinearJudge
from tidycv.models.variable_selection.scope import Limits, Scope, checked_limits, toggled, with_dot_written_out
from tidycv.models.variable_selection.subsets import AFTER_SELECTION
from tidycv.models.wrappers.base import ChosenModel, Wrapper

_MOST_STEPS = 1000
_TIED = 1e-7  # in AIC


@stored("stepwise_step")
class Move(NamedTuple):
    """A change such as "- x", or "" for the first model, and the measures of the model that it gives."""

    step: str
    df_residual: float
    deviance: float
    aic: float


@stored("stepwise")
@dataclass(eq=False, repr=False)
class StepwiseModel(ChosenModel):
    """Acts as `.model`, the fit of the chosen `.formula`. `.path` shows how the search got there."""

    formula: str
    steps: tuple[Move, ...]

    chose_terms = True
    for_users = "path summary"

    @property
    def path(self) -> pl.DataFrame:
        """A row for the first model and for each step: `step`, `df_residual`, `deviance` and `aic`."""
        schema = dict.fromkeys(Move._fields, pl.Float64()) | {"step": pl.String()}
        return pl.DataFrame(self.steps, schema, orient="row").fill_nan(None).cast({"df_residual": pl.Int64})

    def _path_text(self) -> str:
        return summary.aligned([Move._fields, *((step or "(start)", *rest) for step, *rest in self.steps)])

    def summary(self) -> str:
        """The path and the chosen model's own summary, as text."""
        own = self.inner.summary() if has(self.inner, HasSummary) else repr(self.inner)
        return summary.Text(f"{self._path_text()}\n\n{own}\n\n{AFTER_SELECTION}")

    def __repr__(self) -> str:
        return f"{self.inner!r}\n\n{self._path_text()}"


def search(scope: Scope, judge: Judge) -> Iterator[tuple[TermList, Move]]:
    """The first model, then each that the search moves to. The last one is chosen."""
    terms, judged = scope.start, judge.visit(scope.start)
    if judged.df_residual == 0:
        raise InputError(
            f"the first model has as many coefficients as its {judge.nobs:,} rows, so its AIC is not defined; "
            "start from a smaller formula such as 'y ~ 1', and give the other terms as scope="
        )
    if not math.isfinite(judged.aic):
        raise InputError("this model has no AIC, so stepwise cannot compare its terms; use a family with a likelihood")
    yield terms, Move("", *judged)
    for _ in range(_MOST_STEPS):
        if (change := _best_change(scope, judge, terms)) is None:
            return
        step, terms = f"{'-' if change in terms else '+'} {scope.label(change)}", toggled(terms, change)
        last_aic, judged = judged.aic, judge.visit(terms)
        yield terms, Move(step, *judged)
        if not judged.aic < last_aic + _TIED:  # the estimate of the change was wrong, as it can be for a Gamma glm
            return


def _best_change(scope: Scope, judge: Judge, terms: TermList) -> NamedTerm | None:
    """R's rules: first drop the last term that is wholly aliased, or else make the first change that gains most."""
    drops, adds = scope.changes(terms)
    rises = [np.zeros(1)]  # of making no change, which wins a tie
    if drops:
        rise, df = judge.dropping(drops)
        if len(aliased := np.flatnonzero(df == 0)):
            return drops[aliased[-1]]
        rises.append(rise)
    if adds:
        rise, df = judge.adding(adds)
        rises.append(np.where(df == 0, np.inf, rise))
    every = np.concatenate(rises)
    return [None, *drops, *adds][int((every <= np.fmin.reduce(every) + _TIED).argmax())]


@stored("stepwise_fitter")
@dataclass(frozen=True, repr=False, eq=False)
class Stepwise(Wrapper):
    """The fitter that `stepwise` makes."""

    fitter: Fitter
    scope: Limits
    direction: str | None
    k: float

    takes_rows = True

    def __repr__(self) -> str:
        chosen = {"scope": self.scope, "direction": self.direction}
        settings = "".join(f", {name}={value!r}" for name, value in chosen.items() if value is not None)
        return f"stepwise({name_of(self.fitter)}{settings}{'' if self.k == 2 else f', k={self.k:g}'})"

    def scope_of(self, formula: str, data: Rows, args: dict[str, Any]) -> Scope:
        """The models that one fit may visit."""
        weights, context = map((self.parameters() | args).get, ("weights", "context"))
        limits = with_dot_written_out(self.scope, formula, data, weights if isinstance(weights, str) else None, context)
        for note in terms_of(formula, data.frame.columns).notes:
            warn(note)
        return Scope(formula, data.frame.columns, limits, self.direction, context)

    def _judge(self, scope: Scope, data: Rows, args: dict[str, Any]) -> Judge:
        """The judges of `lm` and `glm` compare neighbouring models without refitting each."""
        own = self.parameters() | args
        if self.fitter is lm:
            return LinearJudge.of(learn(scope.widest, data, own["context"], own["weights"]), self.k)
        if self.fitter is glm:
            family = resolve_family(own["family"], own["link"])
            return GeneralizedJudge(learn(scope.widest, data, own["context"], own["weights"]), family, self.k)
        return RefittingJudge(self.fitter, scope, data, args, self.k)

    def __call__(self, formula: str, data: DataLike, **args: Any) -> StepwiseModel:
        rows = Rows.of(data)
        return self._searched(formula, rows, args, lambda chosen: self.fit_inner(chosen, rows, args))

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[StepwiseModel | None]:
        """The chosen `glm` is fitted as that fitter's own shortcut fits it."""

        def searched(setting: Setting) -> StepwiseModel:
            args = setting.args
            return self._searched(setting.formula, train, args, lambda chosen: quick_fit(Setting(chosen, args), train))

        return [unless_refused(searched, setting) if self.fitter is glm else None for setting in settings]

    def _searched(self, formula: str, rows: Rows, args: dict[str, Any], fit: Callable[[str], Model]) -> StepwiseModel:
        path = []
        scope = self.scope_of(formula, rows, args)
        # Warnings about models that are passed over would mislead. The chosen one gives its own.
        with gather_notices(), one_blas_thread(), progress_bar(None, None, unit="step") as tick:
            judge = self._judge(scope, rows, args)
            for visited in search(scope, judge):
                path.append(visited)
                tick(1)
        chosen = scope.formula(path[-1][0])
        model = fit(chosen)
        if required(model, HasGlance, "stepwise").glance().get("nobs", judge.nobs) != judge.nobs:
            warn(
                "stepwise compared its models on the rows that are complete in every term of the scope, and then "
                "fitted the chosen one to all the rows that it can use; fill or drop the gaps to use the same rows"
            )
        return StepwiseModel(model, chosen, tuple(step for _, step in path))


def stepwise(fitter: Fitter, *, scope: Limits = None, direction: str | None = None, k: float = 2) -> Stepwise:
    """Make a fitter that adds and drops one term at a time for as long as the AIC falls, as R's `step`.

    The search starts from the formula that the fitter is given. `scope` is the largest model, such as `"~ .^2"`,
    or a dict with `"lower"` and `"upper"`. `direction` is "backward", "forward" or "both"; by default it is "both"
    if there is a scope, and else "backward". `k` is the charge for a parameter: `log(n)` gives the BIC.

    `fitter` is `lm`, `glm`, or any whose models have `aic` in `.glance()`. The result acts as the chosen model,
    and adds `.path`. Under `map_models`, each training part gets a search of its own.

    >>> data = {"x": [1, 2, 3, 4, 5, 6], "z": [0, 1, 1, 1, 1, 0], "y": [1, 3, 2, 5, 4, 6]}
    >>> model = tc.stepwise(tc.lm)("y ~ x + z", data)
    >>> model.formula, model.path["step"].to_list()
    ('y ~ x', ['', '- z'])
    """
    parameters_of(fitter)
    if offered(fitter, "changes_rows"):
        raise SpecError(
            "stepwise must search the rows and columns that a recipe makes, so it goes inside the workflow; "
            "write workflow(recipe, stepwise(fitter))"
        )
    limits = checked_limits(scope)
    if direction is not None:
        one_of("direction", direction, ("backward", "forward", "both"))
    k = bounded_number("k", k, 1e300, "a number of at least 0, such as 2 for AIC or log(n) for BIC")
    return Stepwise(fitter, scope if scope is None or isinstance(scope, str) else limits, direction, k)
