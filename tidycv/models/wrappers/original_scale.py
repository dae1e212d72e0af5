"""Models of log(y) or sqrt(y) that predict y."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import NotOffered, SpecError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.stored import stored
from tidycv.core.variables import Variable
from tidycv.formula.syntax.parser import Node, parse_response
from tidycv.formula.values import per_row
from tidycv.models.boundary.calling import name_of, parameters_of, predict_many
from tidycv.models.inference.intervals import uncertainty_of
from tidycv.models.outputs.left_side import LeftSide, left_side
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, HasResponseLabel, HasWeights, Setting, has
from tidycv.models.wrappers.base import WrappedModel, Wrapper

# The natural logarithm of each base. The square root has none.
_BASES = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10), "sqrt": None}


def _split_response(formula: str) -> tuple[str, Node]:
    """The function on the left of a formula, and its argument."""
    node = parse_response(formula)
    function = node.value.removeprefix("np.") if node.kind == "call" and len(node.args) == 1 else None
    if function not in _BASES:
        raise SpecError(
            f"original_scale needs a response log(y), log1p(y) or sqrt(y), not {node.text}; "
            "write it in the formula, and not as a step of a recipe"
        )
    return function, node.args[0]


@stored("smearing")
@dataclass(frozen=True)
class Smearing:
    """Duan's estimate of E[y]: the mean, over the `nobs` training residuals e, of `function` undone at fitted + e.

    For a logarithm that needs only the mean of base^e, and for the square root the means of e and e^2. Those are
    the `moments`.
    """

    function: str
    moments: tuple[float, ...]
    nobs: int

    def _is_sound(self) -> bool:
        return self.function in _BASES and len(self.moments) == (2 if self.function == "sqrt" else 1)

    @staticmethod
    def of(function: str, residuals: Array, data: Rows, weights_name: str | None) -> "Smearing":
        """From the residual of each training row, and the column of the fit's weights."""
        weights = data.weights(weights_name) if weights_name in data.names else None
        weights = np.ones(len(data)) if weights is None else weights
        used, base = np.isfinite(residuals) & (weights > 0), _BASES[function]
        powers = [residuals[used], residuals[used] ** 2] if base is None else [np.exp(base * residuals[used])]
        return Smearing(function, tuple(np.average(powers, axis=1, weights=weights[used]).tolist()), int(used.sum()))

    def inverse(self, values: Array) -> Array:
        """The plain inverse of `function`, which keeps quantiles. A negative square root counts as 0."""
        base = _BASES[self.function]
        if base is None:
            return np.maximum(values, 0) ** 2
        with np.errstate(over="ignore"):
            return np.exp(base * values) - (self.function == "log1p")

    def undo(self, fitted: Array) -> Array:
        base = _BASES[self.function]
        if base is None:
            return fitted**2 + 2 * fitted * self.moments[0] + self.moments[1]
        with np.errstate(over="ignore"):
            return np.exp(base * fitted) * self.moments[0] - (self.function == "log1p")


@stored("original_scale")
@dataclass(eq=False, repr=False)
class OriginalScaleModel(WrappedModel):
    """Predicts y from `.model`, a fit to a transformation of y, whose coefficients and measures it passes on."""

    formula: str
    original: LeftSide
    response_label: str
    smearing: Smearing

    for_users = ""

    def __repr__(self) -> str:
        return f"original_scale of {self.inner!r}"

    @property
    def nobs(self) -> int:  # type: ignore[override]
        return self.smearing.nobs

    def truth(self, data: Rows) -> Variable:
        return self.original.on(data)

    def predictions_out(self, values: Array) -> Array:
        return self.smearing.undo(values)

    def uncertainty(self, data: DataLike, **request: Any) -> dict[str, Array]:
        """The bounds of a prediction interval map back exactly. Those of a mean do not, so any other is refused."""
        if request["interval"] != "prediction" or request["se"] or request["type"] == "link":
            raise NotOffered(
                "original_scale gives only interval='prediction'; its .model may give more, on the transformed scale"
            )
        found = uncertainty_of(self.inner, Rows.of(data, empty=True), **request)
        bounds = {side: self.smearing.inverse(found[side]) for side in ("_lower", "_upper")}
        return {"": self.smearing.undo(found[""])} | bounds

    def rewrap(self, fitter: Fitter) -> Fitter:
        return OriginalScale(fitter)


@stored("original_scale_fitter")
@dataclass(frozen=True, repr=False)
class OriginalScale(Wrapper):
    """The fitter that `original_scale` makes."""

    fitter: Fitter

    takes_rows = True

    def __repr__(self) -> str:
        return f"original_scale({name_of(self.fitter)})"

    def __call__(self, formula: str, data: DataLike, **params: Any) -> OriginalScaleModel:
        rows = Rows.of(data)
        args = self.parameters().defaults | params  # the defaults include what a functools.partial holds
        function, original = _split_response(formula)
        inner = self.fit_inner(formula, rows, params)
        if has(inner, HasResponseLabel):
            raise SpecError(
                f"original_scale cannot undo {inner.response_label}; transform the response in the formula alone"
            )
        residuals = per_row(left_side(formula, rows, args.get("context"))) - inner.prediction(rows, "null").values
        weights_name = args.get("weights") or (inner.weights_name if has(inner, HasWeights) else None)
        smearing = Smearing.of(function, residuals, rows, weights_name)
        return OriginalScaleModel(
            inner, formula, LeftSide(original, rows, args.get("context")), original.text, smearing
        )

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
        """Smearing needs the training residuals, so the inner fitter's shortcut predicts the training rows too."""
        size, count = len(train), len(new)
        if train.frame is new.frame:
            both = predict_many(self.fitter, settings, train, train.followed_by(new))
            inside = [scored and scored.take(np.arange(size)) for scored in both]
            outside = [scored and scored.take(size + np.arange(count)) for scored in both]
        else:
            outside = predict_many(self.fitter, settings, train, new)
            with gather_notices():  # they have just been given
                inside = predict_many(self.fitter, settings, train, train)
        return [
            _on_original_scale(setting, train, new, fitted, predicted) if fitted and predicted else None
            for setting, fitted, predicted in zip(settings, inside, outside, strict=True)
        ]


def _on_original_scale(setting: Setting, train: Rows, new: Rows, fitted: Scored, predicted: Scored) -> Scored | None:
    (function, original), context = _split_response(setting.formula), setting.args.get("context")
    transformed = per_row(left_side(setting.formula, train, context))
    if not np.array_equal(transformed, per_row(fitted.truth), equal_nan=True):
        return None  # the inner fitter changes the response again, which a real fit refuses
    smearing = Smearing.of(function, transformed - fitted.prediction.values, train, setting.args.get("weights"))
    prediction = replace(predicted.prediction, values=smearing.undo(predicted.prediction.values))
    return Scored(LeftSide(original, train, context).on(new), prediction)


def original_scale(fitter: Fitter) -> OriginalScale:
    """Make a fitter that predicts `y`, and is scored on it, when the response is `log(y)`, `log1p(y)` or `sqrt(y)`.

    `log2` and `log10` work too. Duan's smearing corrects the bias of transforming back, so that a log-linear
    model can be ranked against a model of `y`.

    >>> model = tc.original_scale(tc.lm)("log(y) ~ 1", {"y": [1, 10, 100]})
    >>> model.predict({"y": [0]}).round(6).to_list()
    [37.0]
    """
    parameters_of(fitter)
    return OriginalScale(fitter)
