"""What a model and a fitter may offer, and what each offer unlocks.

A fitter is any `f(formula, data, **args)` that returns a model, and a model is anything with `.predict(data)`.
All else on this page is optional. Nothing needs to inherit from these classes: tidycv looks for the attributes, on
its own models as on anyone's.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, brief, one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.progress import Tick
from tidycv.core.variables import Variable
from tidycv.models.prediction import Prediction
from tidycv.resample.folds import Folds

Fitter = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class ModelOffers(Protocol):
    """Everything that a model may offer. Only `predict` is required."""

    def predict(self, data: pl.DataFrame) -> Any:
        """One value per row: a number, a class, or the probability of the second of two classes."""

    formula: str
    """Its left side gives the truth for residuals and metrics, and its right side the axes of `plot_fit`."""

    def response(self, data: pl.DataFrame) -> Any:
        """The truth for each row, where that is not the left side of the formula."""

    def probabilities(self, data: pl.DataFrame) -> DataLike:
        """A column for each class, under its name. Unlocks `log_loss`, `roc_auc` and the curves."""

    coef: Mapping[str, float | None]
    """Each coefficient under its name, with None for one that cannot be estimated. Unlocks `tidy`."""

    vcov: Array
    """The covariance of the coefficients that are not None. Adds errors, tests and intervals to `tidy`."""

    std_error: Array
    """The roots of the diagonal of `vcov`, for a model whose `vcov` would be too large to form."""

    df_test: float
    """The degrees of freedom of those tests and intervals. Without it they use the normal distribution."""

    coef_labels: Mapping[str, Sequence[Any]]
    """The columns that name the rows of `tidy`, where the keys of `coef` are not enough."""

    design: Any
    """The `Design` that it was fitted on. With `vcov`, unlocks the intervals of predictions that are linear in it."""

    def glance(self) -> Mapping[str, Any]:
        """Measures of the fit, by name. Unlocks `glance`, and with `aic` also `stepwise`."""

    def uncertainty(self, data: pl.DataFrame, **request: Any) -> Mapping[str, Array]:
        """Standard errors and intervals of predictions that are not linear in `coef`: see `add_predictions`."""

    def influence(self) -> Mapping[str, Array]:
        """More columns for `augment`, with a value for each of `.training_rows`."""

    def refit(self, formula: str, data: DataLike, **args: Any) -> Any:
        """The same kind of fit, with another formula. `args` may hold `weights` and `context`. Unlocks `update`."""

    def residuals(self, data: pl.DataFrame, *, type: str, unseen: str) -> Array:
        """Unlocks `add_residuals(type="deviance")` and `type="pearson"`."""

    def without_rows(self) -> Any:
        """A copy without its training rows, which workflows and `save` keep. `with_rows(data)` undoes it."""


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
    aliased column that was dropped.
    """

    names: Sequence[str]
    coef: Array
    std_error: Array | None = None
    df_test: Array | None = None
    glance: Callable[[], Mapping[str, Array]] | None = None
    blueprint: Any = None
    takers: frozenset[str] = frozenset()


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

    def term_judge(self, widest: str, data: Rows, args: Mapping[str, Any], k: float) -> Any:
        """Lets `stepwise` compare neighbouring models without refitting each: see `selecting/judges.py`."""

    default_formula: str
    """The formula of `map_models` and `fit_with` when they are given none."""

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
        one_of("an offer", name, [*FitterOffers.__annotations__, *(key for key in vars(FitterOffers) if key[0] != "_")])

    def decorate(fitter: Function) -> Function:
        vars(fitter).update(attributes)
        return fitter

    return decorate


def offered_by(fitter: Fitter, name: str) -> Callable[[Function], Function]:
    """Decorate a shortcut that is defined apart from its fitter, as the sweeps are."""

    def decorate(shortcut: Function) -> Function:
        setattr(fitter, name, shortcut)
        return shortcut

    return decorate


def required(model: Any, name: str, verb: str) -> Any:
    """What a model offers under a name, without which `verb` cannot work."""
    if (found := getattr(model, name, None)) is None:
        raise KindError(f"{verb} needs a model with .{name}, such as an lm or glm fit, not {brief(model)}")
    return found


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
