"""Call any fitter: read its name and parameters, fit it, and use its shortcut for many settings."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tidycv.core.checks import InputError, KindError, brief
from tidycv.core.frames import DataLike, as_frame
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, pass_on
from tidycv.core.signatures import signature_of
from tidycv.models.any_model import Origin, read_predictions, scored_on
from tidycv.models.protocol import Fitter, Setting, offered
from tidycv.models.scored import Scored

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


class Wrapper(Adapter):
    """An adapter round another `fitter`, whose parameters and offers it passes through."""

    fitter: Fitter

    def parameters(self) -> Parameters:
        return parameters_of(self.fitter)

    @property
    def simpler(self) -> Mapping[str, str]:
        return offered(self.fitter, "simpler", {})

    @property
    def default_formula(self) -> str | None:
        return offered(self.fitter, "default_formula")


def parameters_of(fitter: Fitter) -> Parameters:
    if isinstance(fitter, Adapter):
        return fitter.parameters()
    if not callable(fitter):
        hint = "; wrap a scikit-learn estimator in tc.estimator()" if hasattr(fitter, "fit") else ", such as tc.lm"
        raise KindError(f"fitter must be a function of a formula and data, not {brief(fitter)}{hint}")
    found = list(signature_of(fitter, follow_wrapped=False).parameters.values())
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
    return [scored for scored, _ in shortcut_answers(fitter, settings, train, new)]


def shortcut_answers(
    fitter: Fitter, settings: Sequence[Setting], train: Rows, new: Rows
) -> list[tuple[Scored | None, Any]]:
    """`predict_many`, with each model that the shortcut gave."""
    shortcut = offered(fitter, "predict_many")
    answers = shortcut and unless_refused(
        shortcut, settings, _as_taken(fitter, train), _as_taken(fitter, new, empty=True)
    )
    if answers is None:
        return [(None, None)] * len(settings)
    _check_answers(fitter, answers, len(settings), len(new))

    def read(setting: Setting, answer: Any) -> tuple[Scored | None, Any]:
        origin = Origin(setting.formula, train, setting.args.get("context"))
        if isinstance(answer, Scored):
            return answer.checked(new), None
        if hasattr(answer, "predict"):
            return scored_on(answer, new, "warn", origin), answer
        return read_predictions(answer, new, origin), None

    pairs = zip(settings, answers, strict=True)
    return [(answer is not None and unless_refused(read, setting, answer)) or (None, None) for setting, answer in pairs]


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
