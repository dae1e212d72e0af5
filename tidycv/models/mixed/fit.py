"""What `lmer` and `glmer` share: the fit to some training rows, and all that needs those rows."""

import copy
from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Vector
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.model import spread
from tidycv.models.inference import summary
from tidycv.models.mixed.equations import Equations, equations_of
from tidycv.models.mixed.errors import Errors, errors_of, hat_values
from tidycv.models.mixed.estimates import MixedEstimates
from tidycv.models.mixed.solving.criterion import Point
from tidycv.models.mixed.solving.optimum import Optimum, find_optimum
from tidycv.models.protocol import Diagnostics
from tidycv.models.regression.coefficients import scaled_residuals
from tidycv.models.regression.families import Family
from tidycv.models.regression.kept_rows import KeepsRows
from tidycv.models.regression.solving.problem import problem_of, read_response
from tidycv.resample.copies import Draws, draws_of


class MixedModel(MixedEstimates, KeepsRows):
    """A fit keeps its rows until `without_rows()`, but not its equations. Its errors are found on first use.

    `parameters` and `least_deviance` are those of its criterion at the optimum. `notes` are its warnings.
    """

    for_users = "converged fitted glance influence is_singular summary with_rows without_rows"

    reml: bool
    converged: bool
    is_singular: bool
    notes: tuple[str, ...]
    parameters: Vector
    least_deviance: float
    draws: Draws | None
    _not_stored = ("formula", "positions", "absorbed", "root", "_problem")

    def __init__(
        self,
        formula: str,
        data: Rows,
        family: Family,
        *,
        reml: bool = False,
        weights: str | None = None,
        context: Context | None = None,
        draws: Draws | None = None,
    ) -> None:
        model_frame = learn(formula, data, context, weights, specials=["random"])
        blueprint = model_frame.predictors.blueprint
        if not blueprint.terms.specials:
            plain = "lm" if family.is_linear else "glm"
            raise SpecError(f"{formula!r} has no random effect; add one, as in + (1 | g), or use {plain}")
        response = read_response(model_frame, family)
        self._problem = problem = problem_of(model_frame, response, weights_name=weights)
        self.reml, self.weights_name = reml, weights
        self.draws = draws or draws_of(data)
        self.n_complete, self.n_given = int(model_frame.complete.sum()), len(data)
        with one_blas_thread():
            equations = equations_of(problem, data, family, self.draws, reml=reml)
            optimum = find_optimum(equations.criterion)
            point = optimum.point
            beta = equations.origin + equations.to_beta @ point.beta
            super().__init__(blueprint, len(problem.y), family, response.classes, beta)
            self.kept, self.aliasing = equations.qr.kept, equations.qr.aliasing
            self.groupings = equations.groupings
            self.effects, self.covariances = equations.effects(point.effects), equations.covariances(point)
            self.dispersion = float(point.dispersion)
            self.parameters, self.least_deviance = point.parameters, float(point.deviance)
            self.converged, self.is_singular = optimum.converged, optimum.is_singular
            self.notes = tuple(self._doubts(equations, optimum))
        problem.release()
        for note in self.notes:
            warn(note)

    def _doubts(self, equations: Equations, optimum: Optimum) -> list[str]:
        """No text names anything that differs between resamples, so each is given once for all of them."""
        if not optimum.is_identified:
            return [
                f"the variances of {self.title} are not identified, so other values fit as well; drop a random term "
                "that repeats another term, or whose slope does not vary within its groups"
            ]
        doubts = []
        if optimum.is_singular:
            doubts.append(
                f"{self.title} is singular: a variance is 0, or a correlation is 1 or -1. Its predictions are "
                "valid; for a simpler model, drop a random term or write || for |"
            )
        if not optimum.converged:
            doubts.append(
                f"{self.title} did not converge, so its estimates are doubtful; use fewer random terms, and check "
                "that the response varies within the groups"
            )
        return doubts

    @abstractmethod
    def _glance(self) -> dict[str, Any]:
        """`log_lik`, and any measures of this kind of fit alone."""

    # The training rows

    @np.errstate(all="ignore")
    def _solved(self) -> tuple[Equations, Point]:
        """The equations again, at the optimum. It refuses rows on which that is not the optimum that was found."""
        problem = self.problem
        with gather_notices(), one_blas_thread():
            equations = equations_of(problem, problem.data, self.family, self.draws, reml=self.reml)
            criterion = equations.criterion
            is_alike = criterion.count + len(criterion.start) == len(self.parameters)
            point = criterion.at(self.parameters) if is_alike else None
        problem.release()
        if point is None or not np.isclose(point.deviance, self.least_deviance, rtol=1e-9, atol=1e-4):
            raise self._not_its_rows()
        return equations, point

    def _eta(self, equations: Equations, point: Point) -> Array:
        """The linear predictor of each row that was used."""
        criterion = equations.criterion
        fixed = np.linalg.solve(equations.to_beta, equations.origin) + point.beta
        return self.problem.linear_predictors(fixed, criterion.basis) + criterion.layout.on_rows(point.effects)

    def without_rows(self) -> Self:
        """A copy that holds no training rows. It still predicts, and gives `tidy`, `glance` and intervals."""
        learned = {"errors": self.errors, "statistics": self.statistics}
        lean = copy.copy(self)
        vars(lean).update(learned, _problem=None)
        return lean

    _as_stored = without_rows

    def with_rows(self, data: DataLike) -> Self:
        """A copy that holds `data`, which must be the rows that this model was fitted to."""
        rows, whole = Rows.of(data), copy.copy(self)
        if self.draws and len(rows) != self.n_given:
            raise self._not_its_rows()
        with gather_notices():
            model_frame = learn(self.formula, rows, self.blueprint.context, self.weights_name, specials=["random"])
            response = read_response(model_frame, self.family)
        whole._problem = problem_of(model_frame, response, weights_name=self.weights_name)
        whole.n_complete, whole.n_given = int(model_frame.complete.sum()), len(rows)
        whole._solved()
        return whole

    def _draws_in(self, data: Rows) -> Draws | None:
        """A refit to this model's own bootstrap sample has the same copies, which a plain frame no longer shows."""
        with suppress(InputError):
            return self.draws and self.with_rows(data).draws
        return None

    # What is found on first use

    @cached_property
    @one_blas_thread()
    def errors(self) -> Errors:  # type: ignore[override]
        equations, point = self._solved()
        return errors_of(equations, point, self._information(self._eta(equations, point)))

    def _information(self, eta: Array) -> Array:
        return self.problem.weigh(self.family.information(eta))

    @cached_property
    def statistics(self) -> dict[str, Any]:  # type: ignore[override]
        own = {name: float(value) for name, value in self._glance().items()}
        widths = [len(blueprint.names) for grouping in self.groupings for blueprint in grouping.blueprints]
        count = len(self.beta) + sum(k * (k + 1) // 2 for k in widths) + self.family.is_linear
        misfit = -2 * own["log_lik"]
        criteria = {"aic": misfit + 2 * count, "bic": misfit + float(np.log(self.nobs)) * count}
        return {"nobs": self.nobs, "df_residual": self.nobs - count, **own, **criteria}

    @property
    def fitted(self) -> Array:
        """The fitted values of the rows that were used, with their groups' effects. It needs the training rows."""
        return self.family.mean(self._eta(*self._solved()))

    @np.errstate(all="ignore")
    @one_blas_thread()
    def diagnostics(self) -> Diagnostics:
        """Residuals are from each group's own fit. Leverages and Cook's distances are lme4's, for single rows."""
        equations, point = self._solved()
        problem, eta = self.problem, self._eta(equations, point)
        hat = hat_values(equations.criterion, point, self._information(eta))
        pearson, deviance = (
            scaled_residuals(self.family, problem.y, self.family.mean(eta), problem.prior, type)
            for type in ("pearson", "deviance")
        )
        scale = np.sqrt(self.dispersion * (1 - hat))
        return Diagnostics(
            title=self.title,
            is_linear=self.family.is_linear,
            rank=len(self.beta),
            rows=np.arange(self.nobs) if problem.rows is None else problem.rows,
            linear_predictor=eta,
            residual=problem.y - eta if self.family.is_linear else pearson,
            std_pearson=pearson / scale,
            std_deviance=deviance / scale,
            hat=hat,
            cooks=(pearson / scale) ** 2 * hat / ((1 - hat) * len(self.beta)),
        )

    def influence(self) -> dict[str, Array]:
        """For each row that the model was given: `hat`, `cooksd` and `std_resid`, or NaN if it was dropped."""
        found = self.diagnostics()
        columns = {"hat": found.hat, "cooksd": found.cooks, "std_resid": found.std_deviance}
        return {name: spread(values, self.problem.rows, self.n_given) for name, values in columns.items()}

    def summary(self) -> str:
        """The fixed effects, the measures of fit and the variances, as text."""
        variances = self.var_corr().fill_null("")
        sizes = ", ".join(f"{grouping.name} {grouping.count:,}" for grouping in self.groupings)
        notes = [summary.aligned([variances.columns, *variances.rows()]), "", f"Groups: {sizes}."]
        notes += summary.notes_on_rows(self.n_given, self.n_complete, self.nobs)
        return summary.in_full(self.title, self, [*notes, *self.notes])

    def __repr__(self) -> str:
        return summary.in_brief(f"{self.title}, {self.nobs:,} rows", self.coef)
