"""Call any fitter: read its name and parameters, fit it, and use its shortcut for many settings."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tidycv.core.checks import InputError, KindError, brief
from tidycv.core.frames import DataLike, as_frame
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, pass_on
from tidycv.core.signatures import signature_of
from tidycv.models.boundary.foreign import ForeignModel, Origin, adapt
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, Predicts, Setting, has, offered

HELD = object()  # the default of a parameter whose value the fitter holds itself, as an estimator does


class Parameters(dict[str, Any]):
    """A fitter's parameters after formula and data, with their defaults. If `is_open`, it takes any other too."""

    def __init__(self, defaults: Iterable[tuple[str, Any]], is_open: bool = False) -> None:
        super().__init__(defaults)
        self.is_open = is_open

    @property
    def required(self) -> set[str]:
        return {name for name, value in self.items() if value is inspect.Parameter.empty}

    @property
    def defaults(self) -> dict[str, Any]:
        required = self.required
        return {name: value for name, value in self.items() if value is not HELD and name not in required}


class Adapter(ABC):
    """A fitter that is made from something else. Its repr names it in labels."""

    takes_rows = True

    @abstractmethod
    def __call__(self, formula: str, data: DataLike, **params: Any) -> Any: ...

    @abstractmethod
    def parameters(self) -> Parameters: ...


def parameters_of(fitter: Fitter) -> Parameters:
    if isinstance(fitter, Adapter):
        return fitter.parameters()
    if not callable(fitter):
        hint = "; wrap a scikit-learn estimator in tc.estimator()" if hasattr(fitter, "fit") else ", such as tc.lm"
        raise KindError(f"fitter must be a function of a formula and data, not {brief(fitter)}{hint}")
    # A user's decorator may change the parameters of what it wraps. Those of tidycv's own fitters do not.
    is_built_in = offered(fitter.func if isinstance(fitter, partial) else fitter, "takes_rows", False)
    found = list(signature_of(fitter, follow_wrapped=is_built_in).parameters.values())
    leading = [p for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][:2]
    named = [p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p not in leading]
    return Parameters(((p.name, p.default) for p in named), any(p.kind is p.VAR_KEYWORD for p in found))


def name_of(fitter: Fitter) -> str:
    return repr(fitter) if isinstance(fitter, Adapter) else getattr(fitter, "__name__", type(fitter).__name__)


def _as_taken(fitter: Fitter, data: DataLike, *, empty: bool = False) -> DataLike:
    return Rows.of(data, empty=empty) if offered(fitter, "takes_rows") else as_frame(data, empty=empty)


def call_fitter(fitter: Fitter, formula: str, data: DataLike, params: dict[str, Any]) -> Any:
    """Fit one model."""
    return fitter(formula, _as_taken(fitter, data), **params)


def predict_many(fitter: Fitter, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
    """What each setting's fit to `train` predicts for `new`, by the fitter's shortcut; None where that has no answer.

    As for any held-out rows, an unseen level gives a null and a warning.
    """
    return [answer and answer.scored for answer in shortcut_answers(fitter, settings, train, new)]


class Answer(NamedTuple):
    """What a shortcut gave for one setting, with the model if it gave that."""

    scored: Scored
    model: Any = None


class _Predicted(NamedTuple):
    """Bare predictions from a user's shortcut, as a model that gives them."""

    values: Any

    def predict(self, data: DataLike) -> Any:
        return self.values


def shortcut_answers(fitter: Fitter, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Answer | None]:
    """`predict_many`, with each model that the shortcut gave."""
    shortcut = offered(fitter, "predict_many")
    if shortcut is None:
        return [None] * len(settings)
    answers = unless_refused(shortcut, settings, _as_taken(fitter, train), _as_taken(fitter, new, empty=True))
    if answers is None:
        return [None] * len(settings)
    _check_answers(fitter, answers, len(settings), len(new))
    return [
        unless_refused(_read, setting, answer, train, new) for setting, answer in zip(settings, answers, strict=True)
    ]


def _read(setting: Setting, answer: Any, train: Rows, new: Rows) -> Answer | None:
    if answer is None:
        return None
    if isinstance(answer, Scored):
        return Answer(answer.checked(new))
    origin = Origin(setting.formula, train, setting.args.get("context"))
    if has(answer, Predicts):
        return Answer(adapt(answer, origin).scored(new, "warn"), answer)
    # Without a model to ask about the training rows, zeros and ones count as classes.
    return Answer(replace(ForeignModel(_Predicted(answer)).taught_by(origin), origin=None).scored(new))


def _check_answers(fitter: Fitter, answers: Sequence[Any], settings: int, rows: int) -> None:
    """A wrong length is a bug in the shortcut, so this is no `InputError`, which would quietly lead to refits."""
    lengths = {len(answer) for answer in answers if hasattr(type(answer), "__len__")}
    if len(answers) != settings or lengths - {rows}:
        raise ValueError(
            f"predict_many of {name_of(fitter)} must give {settings} answers, each None or {rows:,} predictions"
        )


def unless_refused(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, or None and no warnings if that raises `InputError`. A real fit will then raise it."""
    try:
        with gather_notices() as notices:
            found = function(*arguments)
    except InputError:
        return None
    pass_on(notices)
    return found
