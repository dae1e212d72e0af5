"""Models of log(y) or sqrt(y) that predict y."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tidycv.core.checks import SpecError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.formula.syntax.parser import parse_response
from tidycv.formula.values import per_row
from tidycv.models.base import Model, unwrap
from tidycv.models.calling import Wrapper, call_fitter, name_of, parameters_of
from tidycv.models.prediction import Prediction
from tidycv.models.protocol import Fitter
from tidycv.models.scored import LeftSide, left_side, prediction_of

# The natural logarithm of each base. The square root has none.
_BASES = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10), "sqrt": None}


class OriginalScaleModel(Model):
    """Predicts y from `.model`, a fit to a transformation of y."""

    def __init__(self, fitter: Fitter, formula: str, data: Rows, params: dict[str, Any]) -> None:
        node = parse_response(formula)
        self._function = node.value.removeprefix("np.") if node.kind == "call" and len(node.args) == 1 else None
        if self._function not in _BASES:
            raise SpecError(f"original_scale needs a response log(y), log1p(y) or sqrt(y), not {node.text}")
        self.formula, self.model = formula, call_fitter(fitter, formula, data, params)
        self._original = LeftSide(node.args[0], data, params.get("context"))
        transformed = left_side(formula, data, params.get("context"))
        residuals = per_row(transformed) - prediction_of(unwrap(self.model), data, "null").values
        named = params.get("weights")
        weights = data.weights(named) if named in data.names else None
        weights = np.ones(len(data)) if weights is None else weights
        used = np.isfinite(residuals) & (weights > 0)
        self.nobs, residuals, weights = int(used.sum()), residuals[used], weights[used]
        base = _BASES[self._function]
        # Duan's smearing averages the back-transformed prediction over the training residuals.
        moments = [residuals, residuals**2] if base is None else [np.exp(base * residuals)]
        self._smearing = np.average(moments, axis=1, weights=weights)

    def __repr__(self) -> str:
        return f"original_scale of {self.model!r}"

    def truth(self, data: Rows) -> Variable:
        return self._original.on(data)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        fitted, base = prediction_of(unwrap(self.model), data, unseen).values, _BASES[self._function or ""]
        if base is None:
            return Prediction(fitted**2 + 2 * fitted * self._smearing[0] + self._smearing[1])
        with np.errstate(over="ignore"):
            return Prediction(np.exp(base * fitted) * self._smearing[0] - (self._function == "log1p"))


@dataclass(frozen=True, repr=False)
class _OriginalScale(Wrapper):
    fitter: Fitter

    def __repr__(self) -> str:
        return f"original_scale({name_of(self.fitter)})"

    def __call__(self, formula: str, data: DataLike, **params: Any) -> OriginalScaleModel:
        return OriginalScaleModel(self.fitter, formula, Rows.of(data), params)


def original_scale(fitter: Fitter) -> Fitter:
    """Make a fitter that predicts `y`, and is scored on it, when the response is `log(y)`, `log1p(y)` or `sqrt(y)`.

    `log2` and `log10` work too. Duan's smearing corrects the bias of transforming back, so that a log-linear
    model can be ranked against a model of `y`.

    >>> model = tc.original_scale(tc.lm)("log(y) ~ 1", {"y": [1, 10, 100]})
    >>> model.predict({"y": [0]}).round(6).to_list()
    [37.0]
    """
    parameters_of(fitter)
    return _OriginalScale(fitter)
