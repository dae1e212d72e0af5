"""Ridge, lasso and elastic-net regression, as R's glmnet."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NoReturn

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, rows_unless_all
from tidycv.core.checks import InputError, NotOffered, whole_number
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.linalg.penalized import Path
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.inference import summary
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, alike, offers
from tidycv.models.regression.linear import LinearPredictorModel
from tidycv.models.regression.solving.problem import read_response
from tidycv.models.variable_selection.penalties import PenaltyFactor, PenaltyRules, checked_penalty
from tidycv.models.variable_selection.standardized import Standardized


@stored_fit("glmnet")
class PenalizedModel(LinearPredictorModel):
    """The result of `glmnet`, with the `.penalty` and the `.mixture` that it was given."""

    vcov = None
    for_users = "glance mixture penalty summary"

    penalty: float
    mixture: float

    def __init__(self, training: "PenalizedProblem", penalty: float, beta: Array) -> None:
        super().__init__(training.blueprint, training.nobs, training.rules.family, training.response.classes, beta)
        self.penalty, self.mixture = penalty, training.rules.mixture

    def uncertainty(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotOffered(
            "glmnet gives no standard errors or intervals, because its estimates are biased towards 0 on purpose; "
            "use lm or glm for inference"
        )

    def glance(self) -> dict[str, Any]:
        """The measures of fit that `tc.glance` shows, by name."""
        nonzero = np.count_nonzero(self.beta[self.blueprint.terms.intercept :])
        return {"nobs": self.nobs, "nonzero": int(nonzero)}

    @property
    def title(self) -> str:
        family = "" if self.family.name == "gaussian" else f", family={self.family.name!r}"
        return f"glmnet({self.formula}, penalty={self.penalty:.7g}, mixture={self.mixture:g}{family})"

    def summary(self) -> str:
        """The coefficients that were kept, as text."""
        kept = [(name, value) for name, value in self.coef.items() if value]
        table = summary.aligned([("term", "estimate"), *kept])
        note = f"{len(self.beta) - len(kept):,} of {len(self.beta):,} coefficients are 0, and the rest are shrunk."
        return summary.Text(f"{self.title}, {self.nobs:,} rows\n\n{table}\n\n{note}")

    def __repr__(self) -> str:
        return summary.in_brief(f"{self.title}, {self.nobs:,} rows", self.coef)

    def _is_sound(self) -> bool:
        return super()._is_sound() and not self.aliasing and len(self.beta) == self.blueprint.width


class PenalizedProblem:
    """The training rows under a formula and glmnet's other arguments, ready to be fitted at any penalty."""

    def __init__(self, formula: str, data: Rows, args: Mapping[str, Any]) -> None:
        self.rules = PenaltyRules.checked(args)
        self.model_frame = learn(formula, data, args["context"], args["weights"])
        self.blueprint = self.model_frame.predictors.blueprint
        with gather_notices():  # without a likelihood to report, counts need not be whole
            self.response = read_response(self.model_frame, self.rules.family)
        self.factors, self.nobs = self.rules.factors(self.blueprint), int(self.response.usable.sum())

    @cached_property
    def standardized(self) -> Standardized:
        return self._standardize(self.factors)

    def _standardize(self, factors: Array) -> Standardized:
        predictors, rows = self.model_frame.predictors, rows_unless_all(self.response.usable)
        parts = (self.response.y, self.response.weights, predictors.offset)
        y, weights, offset = (part if part is None or rows is None else part[rows] for part in parts)
        assert y is not None
        intercept = self.blueprint.terms.intercept
        return Standardized(predictors.matrix(rows), y, weights, offset, intercept, factors, self.rules)

    def path(self, penalties: Array) -> Path:
        """The coefficients at each penalty, in any order."""
        distinct, places = np.unique(-penalties, return_inverse=True)
        positive, parts = -distinct[distinct < 0], []
        with one_blas_thread():
            if len(positive):
                parts.append(self.standardized.path(positive))
            if len(positive) < len(distinct):
                parts.append(self._standardize(np.where(np.isinf(self.factors), np.inf, 0)).path(np.zeros(1)))
        return Path(*(np.concatenate(part)[places] for part in zip(*parts, strict=True)))


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
    """One path serves every penalty."""
    found: dict[Setting, Scored] = {}
    for group in alike(settings, but=["penalty"]):
        penalties = np.array([checked_penalty(setting.args.get("penalty")) for setting in group])
        training = PenalizedProblem(group[0].formula, train, group[0].args)
        betas, converged = training.path(penalties)
        scored = PenalizedModel(training, penalties[0], betas[0]).scored_with(betas, new)
        found.update(compress(zip(group, scored, strict=True), converged))
    return [found.get(setting) for setting in settings]


@stored_fitter
@offers(takes_rows=True, simpler={"penalty": "larger"}, predict_many=_predict_many)
@hints_at_r_arguments
def glmnet(
    formula: str,
    data: DataLike,
    *,
    penalty: float,
    mixture: float = 1,
    family: str = "gaussian",
    weights: str | None = None,
    standardize: bool = True,
    penalty_factor: PenaltyFactor = None,
    context: Context | None = None,
) -> PenalizedModel:
    """Fit a lasso (`mixture=1`), a ridge regression (`mixture=0`) or an elastic net, as R's `glmnet`.

    `penalty` is R's `lambda`, and `mixture` its `alpha`. `family` is "gaussian", "binomial", "poisson" or "Gamma"
    (with a log link). With `standardize`, the penalty applies to the coefficients of columns that are scaled to a
    standard deviation of 1. `penalty_factor` multiplies it for some terms or columns, as in `{"age": 0}`, or is a
    number for each column but the intercept; `inf` leaves a column out.

    The model has `.coef`, in the units of the data and exactly 0 for a dropped column, `.predict(data)` and
    `.summary()`. It gives no standard errors or intervals.

    >>> data = {"x": [1, 2, 3, 4], "z": [1, 0, 0, 1], "y": [2, 4, 7, 8]}
    >>> {name: round(value, 2) for name, value in tc.glmnet("y ~ x + z", data, penalty=0.5).coef.items()}
    {'(Intercept)': 1.12, 'x': 1.65, 'z': 0.0}
    """
    penalty = checked_penalty(penalty)
    args = {"mixture": mixture, "family": family, "weights": weights, "standardize": standardize}
    training = PenalizedProblem(formula, Rows.of(data), args | {"penalty_factor": penalty_factor, "context": context})
    betas, converged = training.path(np.array([penalty]))
    if not converged[0]:
        warn(
            "glmnet did not converge, most likely because unpenalized columns separate the outcomes, so that their "
            "coefficients have no finite estimate; use a larger penalty, and no penalty_factor of 0"
        )
    return PenalizedModel(training, penalty, betas[0])


def penalty_grid(
    formula: str,
    data: DataLike,
    *,
    n: int = 100,
    mixture: float = 1,
    family: str = "gaussian",
    weights: str | None = None,
    standardize: bool = True,
    penalty_factor: PenaltyFactor = None,
    context: Context | None = None,
) -> pl.DataFrame:
    """The `n` penalties that R's `glmnet` would try, largest first, as a frame with the column `penalty`.

    The first is just large enough to drop every penalized column. The others fall in equal ratios to 1/10,000 of it, or
    to 1/100 with more columns than rows. Give it the `mixture`, `family`, `standardize`, `penalty_factor` and `weights`
    that `glmnet` will get.

    >>> tc.penalty_grid("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, n=3)["penalty"].round(5).to_list()
    [2.34787, 0.02348, 0.00023]
    """
    n = whole_number("n", n)
    args = {"mixture": mixture, "family": family, "weights": weights, "standardize": standardize}
    training = PenalizedProblem(formula, Rows.of(data), args | {"penalty_factor": penalty_factor, "context": context})
    with one_blas_thread():
        largest = training.standardized.largest_penalty()
    if not largest > 0:
        raise InputError(
            "every penalty gives the same fit, because the response is constant or no penalized column varies with it; "
            "check the formula and penalty_factor"
        )
    is_wide = training.model_frame.complete.sum() < len(training.factors) - training.blueprint.terms.intercept
    return pl.DataFrame({"penalty": largest * np.geomspace(1, 1e-2 if is_wide else 1e-4, n)})
