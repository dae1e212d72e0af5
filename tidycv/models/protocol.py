"""What a model and a fitter may offer, and what each offer unlocks.

A fitter is any `f(formula, data, **args)` that returns a model, and a model is anything with `.predict(data)`.
All else on this page is optional. Nothing needs to inherit from these classes: a model has a capability if it has
each of its attributes, and none of them is None. Verbs ask with `has` or `required`, and ask for nothing else.
A method that takes `data` gets a polars frame.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeGuard, TypeVar

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered, brief, one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.progress import Tick
from tidycv.core.variables import Variable
from tidycv.formula.blueprint import Blueprint
from tidycv.formula.design import Design
from tidycv.models.outputs.prediction import Prediction
from tidycv.models.outputs.term_tests import TermTests
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.resample.folds import Folds

Fitter = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Capability = TypeVar("Capability")


def _attributes(capability: type) -> list[str]:
    return [name for name in (*capability.__annotations__, *vars(capability)) if name[0] != "_"]


def has(model: object, capability: type[Capability]) -> TypeGuard[Capability]:
    """Whether a model has a capability. Unlike `isinstance`, this sees what a wrapper passes on."""
    return all(getattr(model, name, None) is not None for name in _attributes(capability))


def required(model: object, capability: type[Capability], verb: str) -> Capability:
    """The model, which must have a capability for `verb` to work."""
    if not has(model, capability):
        needed = " and ".join(f".{name}" for name in _attributes(capability))
        raise NotOffered(f"{verb} needs an lm or glm fit, or another model with {needed}, not {brief(model)}")
    return model


class FittedModel(Protocol):
    """The type of whatever a fitter returns, for type checkers."""

    formula: str

    def predict(self, data: DataLike, type: str | None = ..., *, unseen: str = ...) -> Any: ...

    def __getattr__(self, name: str) -> Any: ...


# Predicting


class Predicts(Protocol):
    """The one capability that every model must have."""

    def predict(self, data: pl.DataFrame) -> Any:
        """One value per row: a number, a class, or the probability of the second of two classes."""


class HasFormula(Protocol):
    formula: str
    """Its left side gives the truth for residuals and metrics, and its right side the axes of `plot_fit`."""


class HasResponse(Protocol):
    def response(self, data: pl.DataFrame) -> Any:
        """The truth for each row, where that is not the left side of the formula."""


class HasResponseLabel(Protocol):
    response_label: str
    """What the model predicts, where that is not the left side of the formula."""


class HasProbabilities(Protocol):
    def probabilities(self, data: pl.DataFrame) -> DataLike:
        """A column for each class, under its name. Unlocks `log_loss`, `roc_auc` and the curves."""


class HasUncertainty(Protocol):
    def uncertainty(self, data: pl.DataFrame, **request: Any) -> Mapping[str, Array]:
        """Predictions under the key "", and as requested "_se", "_lower" and "_upper". Unlocks intervals and bands.

        `request` holds `se`, `interval`, `level`, `type` and `unseen`, as in `add_predictions`.
        """


class Linearization(NamedTuple):
    """Predictions on the response scale, and how a weighted sum of them moves with the model's parameters.

    `values` has the shape (rows,), with NaN for a row without a prediction. For two classes it is the probability of
    the second. `gradient(weights)` takes a weight for each row, which is 0 wherever `values` is NaN. It gives
    `R.T @ g`, where g is the gradient of `weights @ values` in the parameters, and `R @ R.T` is their covariance. So
    its length is the standard error of that sum, and the parameters need not be those of `coef`.
    A model with a probability for each class gives the shapes (classes, rows) and (classes, parameters).
    """

    values: Array
    gradient: Callable[[Array], Array]


class HasLinearization(Protocol):
    def linearized(self, data: pl.DataFrame, *, unseen: str) -> Linearization:
        """Unlocks the errors of `partial_dependence` and `marginal_effects`. Their tests use `df_test`.

        Like a fitter, this method may offer `takes_rows`.
        """


class HasResiduals(Protocol):
    def residuals(self, data: pl.DataFrame, *, type: str, unseen: str) -> Array:
        """Unlocks `add_residuals(type="deviance")` and `type="pearson"`."""


# What it reads


class HasDesign(Protocol):
    design: Design
    """The design that it was fitted on. With a covariance, unlocks the intervals of predictions that are linear."""


class HasBlueprint(Protocol):
    blueprint: Blueprint
    """What its formula learned from the rows. A model with a design has one."""


class HasPredictors(Protocol):
    predictors: Sequence[str]
    """The columns that it reads, where its formula is about others that it makes of them."""


class HasRecipe(Protocol):
    recipe: PreparedRecipe
    """The steps by which it makes those columns."""


class HasWeights(Protocol):
    weights_name: str
    """The column that weighted its rows. `update` and the tests of terms keep it."""


class IsBinomial(Protocol):
    is_binomial: Literal[True]
    """Where its response is a share, its weights count trials, and the metrics of classes score each trial."""


class HasExposure(Protocol):
    exposure: str
    """A column that it reads besides those of its formula, and by which it multiplies a rate."""


# Coefficients


class HasCoefficients(Protocol):
    coef: Mapping[str, float | None]
    """Each coefficient under its name, with None for one that cannot be estimated. Unlocks `tidy`."""


class HasCoefficientLabels(Protocol):
    coef_labels: Mapping[str, Sequence[Any]]
    """The columns that name the rows of `tidy`, where the keys of `coef` are not enough."""


class HasColumnTerms(Protocol):
    column_terms: Array
    """For each coefficient, the position of its term, where the model has only some columns of its design."""


class HasCovariance(Protocol):
    vcov: Array
    """The covariance of the coefficients that are not None. Adds errors, tests and intervals to `tidy`."""


class HasCovarianceRoot(Protocol):
    covariance_root: Any
    """A matrix R, dense or sparse, with `vcov = R @ R.T`. It keeps more digits, and can take far less room."""


class HasTestDf(Protocol):
    df_test: float
    """The degrees of freedom of tests and intervals. Without it they use the normal distribution."""


class HasCoefficientDf(Protocol):
    coef_df: Array
    """Degrees of freedom for each coefficient that is not None. `tidy` shows them, and prefers them to `df_test`."""


class HasExactIntervals(Protocol):
    has_exact_intervals: Literal[True]
    """Its t intervals are also its profile intervals, as those of a linear model are."""


class HasAliases(Protocol):
    entangled: tuple[frozenset[str], frozenset[str]]
    """The aliased columns, and the columns whose coefficients have taken in their effects."""


class ChoseItsTerms(Protocol):
    chose_terms: Literal[True]
    """A search chose its terms. `tidy` warns of that, and of many fits gives 0 for a term that only others have."""


class HasGlance(Protocol):
    def glance(self) -> Mapping[str, Any]:
        """Measures of the fit, by name. Unlocks `glance`, and with `aic` also `stepwise`."""


class HasSummary(Protocol):
    def summary(self) -> str:
        """A report, as text."""


class SmoothCurve(NamedTuple):
    """One smooth of an additive model. `points` (variables, points) show where its training rows lie.

    `at(points)` gives its part of the linear predictor at any points of that shape, and the standard errors of that.
    """

    term: str
    edf: float
    variables: Sequence[str]
    points: Array
    at: Callable[[Array], tuple[Array, Array]]


class HasSmooths(Protocol):
    def smooth_curves(self) -> Sequence[SmoothCurve]:
        """Unlocks `plot_smooths`."""


# Refitting


class Refits(Protocol):
    def refit(self, formula: str, data: pl.DataFrame, **args: Any) -> Any:
        """The same kind of fit, with another formula. `args` may hold `weights` and `context`. Unlocks `update`.

        With `log_lik` and `aic` in `glance`, it also unlocks likelihood-ratio `anova`, `drop1` and `add1`.
        """


class UsesReml(Protocol):
    uses_reml: Literal[True]
    """Its likelihood cannot compare fixed terms, so tests and searches pass `reml=False` to `refit` or its fitter."""


# What needs the training rows


class HasTrainingRows(Protocol):
    training_rows: DataLike
    """The rows that it was given. Without them, the verbs below need `data=`."""


class DropsRows(Protocol):
    def without_rows(self) -> Any:
        """A copy without its training rows, which workflows keep."""


class TakesRowsBack(Protocol):
    def with_rows(self, data: DataLike) -> Any:
        """A copy that holds its training rows again. It refuses any other rows with an `InputError`."""


class HasInfluence(Protocol):
    def influence(self) -> Mapping[str, Array]:
        """More columns for `augment`, with a value for each training row."""


class HasRobustErrors(Protocol):
    """Unlocks `tidy(vcov=, cluster=)`. Both methods give the errors of the coefficients that are not None."""

    def used_rows(self) -> Array:
        """The position among the training rows of each row that the fit used."""

    def robust_errors(self, kind: str) -> Array: ...

    def clustered_errors(self, ways: Sequence[Array], kind: str | None) -> tuple[Array, int]:
        """Each of `ways` has a cluster's code for each used row. Also gives the degrees of freedom."""


class HasProfile(Protocol):
    def profile_bounds(self, level: float) -> Array:
        """The lower and the upper bounds of the coefficients that are not None. Unlocks `conf_method="profile"`."""


class HasTermTests(Protocol):
    def term_tests(self) -> TermTests:
        """Tests of its own for `anova`, `drop1` and `add1`, in place of likelihood ratios by `refit`."""


class Diagnostics(NamedTuple):
    """What `plot_diagnostics` draws. Each array has a value for each of `rows`, among the training rows."""

    title: str
    is_linear: bool
    rank: float
    rows: Array
    linear_predictor: Array
    residual: Array  # Pearson's, unless the model is linear
    std_pearson: Array
    std_deviance: Array
    hat: Array
    cooks: Array


class HasDiagnostics(Protocol):
    def diagnostics(self) -> Diagnostics:
        """Unlocks `plot_diagnostics`."""


# Fitters


@dataclass(frozen=True, eq=False)
class Setting:
    """One way to call a fitter: a formula and all its other arguments, defaults included."""

    formula: str
    args: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Estimates:
    """One setting's coefficients in every fold of a sweep, so that `tidy` and `glance` need not refit.

    `coef` and `std_error` have the shape (folds, terms), with NaN for an aliased column. `df_test` and the columns of
    `glance()` have one value per fold. `takers` names the kept columns whose coefficients include the effect of an
    aliased column that was dropped. The folds in `others` have other columns, and their values here mean nothing.
    """

    names: Sequence[str]
    coef: Array
    std_error: Array | None = None
    df_test: Array | None = None
    glance: Callable[[], Mapping[str, Array]] | None = None
    blueprint: Any = None
    takers: frozenset[str] = frozenset()
    others: Sequence["OtherFits"] = ()


@dataclass(frozen=True, eq=False)
class OtherFits:
    """Some ascending `folds` of a sweep, which are at `places` in other `estimates`, if there are any."""

    folds: Array
    places: Array
    estimates: Callable[[], Estimates] | None


@dataclass(frozen=True, eq=False)
class PredictionBlock:
    """One setting's predictions, and the observed responses, for the rows to predict in folds `first_fold` onwards.

    `done` has a flag for each of those folds. The predictions of a fold that is not done are ignored.
    """

    setting: Setting
    truth: Variable
    prediction: Prediction
    done: Array
    first_fold: int = 0
    estimates: Callable[[], Estimates] | None = None


class FitterOffers(Protocol):
    """Everything that a fitter may offer, as attributes of the function, class or object.

    The two shortcuts must give exactly what refitting gives. Whatever they are unsure of they leave out, and tidycv
    then fits that in the ordinary way, so that errors have one source.
    """

    simpler: Mapping[str, Literal["smaller", "larger"]]
    """For some arguments, which values make a simpler model. `select_one_se` reads it."""

    def predict_many(self, settings: Sequence[Setting], train: pl.DataFrame, new: pl.DataFrame) -> Sequence[Any]:
        """A shortcut within one resample: for each setting, what its fit to `train` predicts for `new`, or None.

        In place of the predictions it may give the model itself, which the results then keep.
        """

    def sweep(self, settings: Sequence[Setting], data: Rows, folds: Folds, tick: Tick) -> Iterator[PredictionBlock]:
        """A shortcut across resamples. It runs first, and `predict_many` gets what it leaves.

        It yields a block for each setting and run of folds that it answers for, with the very `Setting` that it was
        given. A fold is a training part and the rows to predict, so under `include_train` each resample is two.
        `tick` is told how many pairs of a setting and a fold were just worked on. The sweep must catch `InputError`
        itself. A fitter with a sweep may raise `SpecError` only for what is wrong whatever the rows, since its other
        resamples are then not tried.
        """

    default_formula: str
    """The formula of `map_models` and `fit_with` when they are given none."""

    training_columns: Sequence[str]
    """Columns that it reads while it fits, besides those of its formula and arguments. A workflow passes them on."""

    changes_rows: bool
    """True if it fits its formula to other rows or columns than it is given, as a workflow does."""

    takes_rows: bool
    """True to get `Rows` in place of polars frames. `design` reads those without converting a column twice."""


def offered(fitter: Any, name: str, default: Any = None) -> Any:
    """What a fitter offers under a name.

    `functools.wraps` copies attributes to a wrapper, which may fit something else, so such copies do not count.
    """
    found = getattr(fitter, name, None)
    return default if found is None or found is getattr(getattr(fitter, "__wrapped__", None), name, None) else found


def offers(**attributes: Any) -> Callable[[Function], Function]:
    """Decorate a fitter with some of `FitterOffers`."""

    for name in attributes:
        one_of("an offer", name, _attributes(FitterOffers))

    def decorate(fitter: Function) -> Function:
        vars(fitter).update(attributes)
        return fitter

    return decorate


def identities(values: Iterable[Any]) -> tuple[Any, ...]:
    """A key under which text and numbers compare by type and value, and anything else by identity."""
    return tuple((type(value), value) if isinstance(value, str | int | float) else id(value) for value in values)


def alike(settings: Iterable[Setting], *, but: Sequence[str]) -> list[list[Setting]]:
    """Group the settings that agree in everything but some arguments, of which "formula" may be one."""
    groups: dict[tuple[Any, ...], list[Setting]] = {}
    for setting in settings:
        shared = {
            name: value for name, value in {"formula": setting.formula, **setting.args}.items() if name not in but
        }
        groups.setdefault((*shared, *identities(shared.values())), []).append(setting)
    return list(groups.values())
