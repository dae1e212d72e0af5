"""Linear models."""

from collections.abc import Sequence
from typing import Any

from tidycv.core.checks import NotOffered
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.calling import unless_refused
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, offers
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.model import RegressionModel
from tidycv.models.regression.solving.together import predict_together


@stored_fit("lm")
class LinearModel(RegressionModel):
    """The result of `lm`. It has `.converged` only so that it can stand in for a `glm`."""

    tolerance = 1e-7
    most_cells = 1_000_000  # once its SVD no longer fits in the cache, statsmodels is slower than R
    is_lm = True
    has_exact_intervals = True
    for_users = ""

    @property
    def chose_terms(self) -> bool | None:
        return None if self.positions is None else True  # `regsubsets` chose its columns

    def refit(self, formula: str, data: DataLike, **args: Any) -> RegressionModel:
        if self.positions is not None:
            raise NotOffered("this model has chosen columns, which a formula cannot name; call regsubsets again")
        return lm(formula, data, **args)

    def _glance(self) -> dict[str, Any]:
        return self.measures.of_lm()

    @property
    def title(self) -> str:
        return f"lm({self.formula})"


def quick_fit(setting: Setting, train: Rows) -> LinearModel:
    weights = setting.args["weights"]
    model_frame = learn(setting.formula, train, setting.args["context"], weights)
    return LinearModel(model_frame, GAUSSIAN, weights=weights, quick=True)


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | LinearModel | None]:
    """Fits without statsmodels, which would only confirm them. Small ones share a design where they can."""
    shared = predict_together(settings, train, new, LinearModel.tolerance)
    return [shared.get(setting) or unless_refused(quick_fit, setting, train) for setting in settings]


@stored_fitter
@offers(takes_rows=True, predict_many=_predict_many)
@hints_at_r_arguments
def lm(formula: str, data: DataLike, *, weights: str | None = None, context: Context | None = None) -> LinearModel:
    """Fit a linear model by least squares, as R's `lm`.

    `weights` names a column, and `context` gives the formula more constants and functions. Incomplete rows are
    dropped. The model has `.coef` (None for an aliased column), `.nobs`, `.predict(data)`, `.summary()`, and
    `.statsmodels`, the results of its `OLS` or `WLS` fit.

    >>> model = tc.lm("y ~ x + I(x^2)", {"x": [0, 1, 2, 3], "y": [1, 2, 6, 10]})
    >>> {name: round(value, 2) for name, value in model.coef.items()}
    {'(Intercept)': 0.85, 'x': 0.85, 'I(x^2)': 0.75}
    """
    return LinearModel(learn(formula, Rows.of(data), context, weights), GAUSSIAN, weights=weights)
