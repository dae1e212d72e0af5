"""What linear and generalized linear fits share."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tidycv.core.arrays import Array, all_below
from tidycv.core.checks import InputError
from tidycv.core.conforms import Count, Integers, Matrix, Names, Vector, conforms
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices, importing, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.formula.syntax.terms import MAX_COLUMNS
from tidycv.linalg.qr import dense, factorize, invert_triangle
from tidycv.models.inference import summary
from tidycv.models.regression.families import Family
from tidycv.models.regression.kept_rows import KeepsRows
from tidycv.models.regression.measures import Measures
from tidycv.models.regression.solving.backend import Backend, StatsmodelsFit, with_names
from tidycv.models.regression.solving.problem import problem_of, read_response
from tidycv.models.regression.solving.solve import Solution, solve


class Regression(KeepsRows):
    """A fit to some training rows, which it keeps until `without_rows()`.

    `columns=` fits only some columns of the formula's design, by position, and `quick=True` leaves statsmodels out,
    for a sweep. `summary()` prints any `notes`.
    """

    tolerance: ClassVar[float]  # R's, for an aliased column
    # Past this many cells in the design, statsmodels waits until it is asked for, since it makes several copies.
    most_cells = 10_000_000
    is_lm = False  # R's defaults differ between lm and a gaussian glm
    for_users = "converged deviance fitted glance with_rows without_rows"

    iterations: Count
    converged: bool
    separated: bool
    notes: tuple[str, ...] = ()
    _made: StatsmodelsFit | None = None  # by the constructor
    _not_stored: ClassVar[Names] = ("formula", "_problem", "_made")

    def __init__(
        self,
        model_frame: ModelFrame,
        family: Family,
        *,
        weights: str | None = None,
        columns: Array | None = None,
        quick: bool = False,
    ) -> None:
        response = read_response(model_frame, family)
        self._problem = problem_of(model_frame, response, columns, weights)
        self.positions = columns
        self.weights_name = weights
        self.n_complete, self.n_given = int(model_frame.complete.sum()), len(model_frame.complete)
        with one_blas_thread():
            found = solve(self.problem, family, self.tolerance)
            super().__init__(self.problem.blueprint, len(self.problem.y), family, response.classes, found.beta)
            self.kept, self.absorbed = found.kept, found.absorbed
            self.converged, self.separated, self.iterations = found.converged, found.separated, found.iterations
            self.aliasing = found.aliasing
            self.eta = found.eta
            if found.root is not None:
                self.root = found.root
            if not quick and 0 < len(self.kept) * self.nobs <= self.most_cells:
                self._fit_statsmodels(found)
        self.problem.release()

    def _fit_statsmodels(self, found: Solution) -> None:
        """Have statsmodels fit the model, and take its estimates unless they are not at the optimum."""
        if found.separated or not found.converged:
            return
        self._made = made = self._backend().fit(dense(found.whitener))
        if made.beta is not None and made.eta is not None:
            self.beta, self.eta = made.beta, made.eta
        if made.root is not None:
            self.root = made.root

    def _backend(self) -> Backend:
        return Backend(self.problem, self.family, self.kept_columns(), self.beta, self.eta, self.is_lm)

    @abstractmethod
    def refit(self, formula: str, data: DataLike, **args: Any) -> "Regression":
        """Call the fitter that made this fit, with the same family unless `args` name another."""

    @abstractmethod
    def _glance(self) -> dict[str, Any]: ...

    @cached_property
    def statsmodels(self) -> Any:
        """The statsmodels fit to this model's rows, on the columns that are not aliased.

        If those are too ill-conditioned for it, its columns are `basis1`, `basis2` and so on, which have the same span.
        """
        assert self.blueprint.terms.response
        if not len(self.kept):
            raise InputError(f"{self.title} has no coefficients, and statsmodels needs at least one; add a term")
        if self._made and self._made.is_right_as_it_stands:
            results, has_coefficients = self._made.results, True
        else:
            with one_blas_thread():
                results, has_coefficients = self._backend().results(self._made, dense(self.root), self.dispersion)
            self.problem.release()
        if not has_coefficients:
            warn(
                f"the columns of {self.title} are too ill-conditioned for statsmodels, so .statsmodels is its fit to a "
                "basis of them, whose parameters are not the coefficients and whose predict takes no design matrix; "
                "centre and scale the columns, or use tidy(model) and model.predict"
            )
        own = self.column_names()
        names = [own[at] if has_coefficients else f"basis{number}" for number, at in enumerate(self.kept, 1)]
        return with_names(results, self.blueprint.terms.response.text, names)

    # The training rows

    def used_rows(self) -> Array:
        """The position among `training_rows` of each row that was used."""
        return np.arange(self.nobs) if self.problem.rows is None else self.problem.rows

    @property
    def working_weights(self) -> Array:
        """Each used row's expected information, which is its last weight in R's IRLS."""
        with np.errstate(all="ignore"):
            return self.problem.weigh(self.family.information(self.eta))

    def whitened_columns(self) -> Any:
        """`root.T @ kept_columns()`, which are orthonormal under the `working_weights`. They may be sparse."""
        return self.root.T @ self._training_columns()

    def _training_columns(self) -> Any:
        """As `kept_columns`, but sparse if a factor is absorbed."""
        return self.without_aliased(self.design_columns(self.problem.predictors, self.problem.rows))

    def kept_columns(self) -> Array:
        """The design matrix of the training rows, without its aliased columns."""
        return self.without_aliased(self.problem.columns)

    def without_rows(self) -> Self:
        """A copy that holds no training rows. It still predicts, and gives `tidy`, `glance` and intervals."""
        with gather_notices():
            learned = {name: getattr(self, name) for name in ("root", "dispersion", "statistics")}
        lean = copy.copy(self)
        for name in ("eta", "measures"):
            vars(lean).pop(name, None)
        vars(lean).update(learned, _problem=None)
        return lean

    def with_rows(self, data: DataLike) -> Self:
        """A copy that holds `data`, which must be the rows that this model was fitted to."""
        with gather_notices():
            kinds = [special.kind for special in self.blueprint.terms.specials]
            model_frame = learn(self.formula, Rows.of(data), self.blueprint.context, self.weights_name, specials=kinds)
            whole = copy.copy(self)
            whole._problem = problem_of(
                model_frame, read_response(model_frame, self.family), self.positions, self.weights_name
            )
        vars(whole).pop("measures", None)
        whole.n_complete, whole.n_given = int(model_frame.complete.sum()), len(model_frame.complete)
        if len(whole.problem.y) == self.nobs and whole.problem.blueprint.names == self.blueprint.names:
            whole.eta = whole.problem.linear_predictors(self.beta, whole._training_columns())
            if np.isclose(whole.measures.deviance, self.deviance, rtol=1e-8, atol=1e-20 * np.sum(whole.eta**2)):
                return whole
        raise self._not_its_rows()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_made", "statsmodels")}

    # Saving

    def _as_stored(self) -> Self:
        """A sparse root is stored as its values, their rows and their columns."""
        lean = self.without_rows()
        if not isinstance(lean.root, np.ndarray):
            sparse = lean.root.tocoo()
            lean.root = sparse.data, sparse.row, sparse.col
        return lean

    def _after_load(self) -> None:
        super()._after_load()
        if not conforms(self.root, Matrix | tuple[Vector, Integers, Integers]):
            raise ValueError("the root of its regression has the wrong type")
        if isinstance(self.root, tuple):
            with importing():
                from scipy.sparse import coo_array

            values, *places = self.root
            self.root = coo_array((values, places), shape=(len(self.beta),) * 2).tocsr()  # this checks the places

    @property
    def _width(self) -> int:
        """The number of columns from which `positions` picks."""
        return self.blueprint.width

    def _is_sound(self) -> bool:
        width = self._width
        if self.positions is not None:
            if width > MAX_COLUMNS or not all_below(self.positions, width):
                return False
            width = len(self.positions)
        return (
            super()._is_sound()
            and (self.absorbed is None or self.absorbed.is_in(self.blueprint))
            and self._is_kept_or_aliased(self.kept, width)
            and self.root.shape[1] <= self.root.shape[0] == len(self.beta) == len(self.kept)
            and "deviance" in self.statistics
        )

    # Measures of the fit

    @cached_property
    def root(self) -> Any:
        """The inverse R of the columns weighted by the expected information. It is sparse with an absorbed factor."""
        weights = np.nan_to_num(self.working_weights, posinf=1e200)
        qr = factorize(np.vstack([self.kept_columns(), self.eta]), weights, 1e-14)
        self.problem.release()
        root = np.full((len(self.beta), len(qr.kept)), np.nan)
        root[qr.kept] = invert_triangle(qr.r)
        return root

    @cached_property
    def measures(self) -> Measures:
        return Measures.of(self.problem, self.family, self.rank, self.eta)

    @property
    def fitted(self) -> Array:
        """The fitted values of the rows that were used, on the response scale. It needs the training rows."""
        return self.measures.mu

    @property
    def deviance(self) -> float:
        """The residual deviance, which for `lm` is the weighted sum of squared residuals."""
        return float(self.statistics["deviance"] if self._problem is None else self.measures.deviance)

    @cached_property
    def dispersion(self) -> float:  # type: ignore[override]
        """The factor that scales the family's variance: `sigma^2` for `lm`, and 1 for binomial and Poisson fits."""
        return float(self.measures.dispersion)

    @cached_property
    def statistics(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: np.asarray(value).item() for name, value in self._glance().items()}

    def glance(self) -> dict[str, Any]:
        """The measures of fit that `tc.glance` shows, by name."""
        return dict(self.statistics)

    def __repr__(self) -> str:
        return summary.in_brief(f"{self.title}, {self.nobs:,} rows", self.coef)
