"""Robust regression."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from tidycv.core.arrays import ROUNDING, Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Matrix
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import capture_warnings, importing, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.design import Design, design
from tidycv.formula.evaluate import Context
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.design_model import DesignModel
from tidycv.models.inference.summary import notes_on_rows
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, offers

_MOST_STEPS = 500


def _mad(model: Any, residuals: Array) -> float:
    """MASS's scale: the median absolute residual over 0.6745, where statsmodels has the exact quartile."""
    sizes, middle = np.abs(residuals), len(residuals) // 2
    sizes.partition(middle)  # this is several times quicker than np.median
    lower = sizes[middle] if len(sizes) % 2 else sizes[:middle].max()
    return float((lower + sizes[middle]) / 2 / 0.6745)


def _start(y: Array, basis: Array, k: float) -> tuple[Array, bool]:
    """Huber's steps on clipped residuals, and whether they settled on a scale that is more than rounding.

    On an orthonormal basis they solve no system, so they are cheap.
    """
    beta = y @ basis
    for _ in range(60):
        residuals = y - basis @ beta
        scale = _mad(None, residuals)
        step = np.clip(residuals, -k * scale, k * scale) @ basis
        beta += step
        if np.abs(step).max(initial=0) <= 1e-13 * scale * len(y) ** 0.5:
            return beta, bool(scale > ROUNDING * np.abs(y).max())
    return beta, False


@stored_fit("rlm")
class RobustModel(DesignModel):
    """The result of `rlm`, with `.coef`, their covariance `.vcov`, the robust scale `.sigma`, and `.converged`."""

    for_users = "coef converged sigma vcov"

    k: float
    weights_name: str | None
    coef: dict[str, float]
    vcov: Matrix
    sigma: float
    df_test: float
    converged: bool

    @one_blas_thread()
    def __init__(self, train: Design, k: float, weights: str | None, *, quick: bool = False) -> None:
        """A `quick` fit stops before statsmodels, and serves only to predict, if it has `converged`."""
        super().__init__(train)
        self.k, self.weights_name = k, weights
        if train.classes or train.y.ndim != 1:
            raise SpecError(f"rlm needs one numeric response, unlike {self.formula!r}; for classes use glm or multinom")
        kept, transform = self.orthogonalize(train)
        if len(kept) < len(train.names):
            aliased = next(name for at, name in enumerate(train.names) if at not in kept)
            raise InputError(f"rlm cannot estimate {aliased}, which depends on the columns before it; drop that term")
        # As in MASS, weights are inverse variances.
        used = train.weights > 0
        if self.nobs <= len(kept):
            raise InputError(f"rlm needs more rows than its {len(kept):,} coefficients; use fewer terms")
        root = np.sqrt(train.weights[used])
        y, basis = (train.y - train.offset)[used] * root, (transform.T @ train.x.T.compress(used, axis=1) * root).T
        beta, self.converged = _start(y, basis, k)
        if not quick:
            beta = self._finish(y, basis, transform, beta)
        self.coef = dict(zip(train.names, (transform @ beta).tolist(), strict=True))

    def _finish(self, y: Array, basis: Array, transform: Array, beta: Array) -> Array:
        """statsmodels' coefficients on the basis, from the start `beta`. This also sets the scale and covariance."""
        with importing():
            from statsmodels.robust.norms import HuberT
            from statsmodels.robust.robust_linear_model import RLM

        # statsmodels' tolerance is absolute, so it fits residuals in units of their size. If the start was far off,
        # so was that size, and a second pass follows.
        for _ in range(2):
            residuals = y - basis @ beta
            unit = np.median(np.abs(residuals)) * self.nobs**0.5 or 1
            with capture_warnings():
                model = RLM(residuals / unit, basis, HuberT(self.k), hasconst=False)
                fit = model.fit(_MOST_STEPS, 1e-11, _mad, conv="coefs", start_params=np.zeros(len(beta)))
            beta = beta + unit * fit.params
            if np.abs(fit.params).max(initial=0) < 1e-3 / self.nobs**0.5:
                break
        self.converged = fit.fit_history["iteration"] < _MOST_STEPS
        if not self.converged:
            warn(f"rlm({self.formula}) did not converge; over half the rows may lie exactly on one fit")
        self.sigma, self.df_test = float(unit * fit.scale), self.nobs - len(beta)
        # MASS corrects Huber's covariance with the sample variance of psi', and statsmodels with the population's.
        inside = np.mean(np.abs(fit.resid) <= self.k * fit.scale)
        excess = len(beta) * (1 - inside) / (self.nobs * inside)
        correction = (1 + excess * self.nobs / max(self.nobs - 1, 1)) / (1 + excess)
        self.vcov = (unit * correction) ** 2 * transform @ fit.bcov_scaled @ transform.T
        return beta

    def predict_design(self, x: Array, offset: Array) -> Array:
        return x @ list(self.coef.values()) + offset

    def refit(self, formula: str, data: DataLike, **args: Any) -> "RobustModel":
        return rlm(formula, data, k=args.pop("k", self.k), **args)

    def glance(self) -> dict[str, Any]:
        return {"nobs": self.nobs, "df_residual": self.df_test, "sigma": self.sigma, "converged": self.converged}

    @property
    def title(self) -> str:
        return f"rlm({self.formula})"

    def _is_sound(self) -> bool:
        width = self.blueprint.width
        return not self.aliasing and len(self.coef) == width and self.vcov.shape == (width, width)


def _checked_k(k: Any) -> float:
    if not (isinstance(k, Real) and float(k) > 0):
        raise SpecError(f"k={k!r} is not allowed; use a positive number, such as 1.345")
    return float(k)


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
    """Predictions need no covariance, so Huber's steps alone serve wherever they settle."""
    answers = []
    for setting in settings:
        k, weights = _checked_k(setting.args["k"]), setting.args["weights"]
        learned = design(setting.formula, train, weights=weights, context=setting.args["context"])
        model = RobustModel(learned, k, weights, quick=True)
        answers.append(model.scored(new, "warn") if model.converged else None)
    return answers


@stored_fitter
@offers(takes_rows=True, predict_many=_predict_many)
@hints_at_r_arguments
def rlm(
    formula: str, data: DataLike, *, k: float = 1.345, weights: str | None = None, context: Context | None = None
) -> RobustModel:
    """Fit a linear model by Huber's M-estimate, as MASS's `rlm`, but to full convergence.

    A residual beyond `k` robust standard deviations counts in proportion to its size, and not to its square.

    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [1.1, 1.9, 3.2, 40, 4.8, 6.1, 7]}
    >>> round(tc.rlm("y ~ x", data).coef["(Intercept)"], 1)
    0.1
    """
    k = _checked_k(k)
    train = design(formula, given := Rows.of(data), weights=weights, context=context)
    model = RobustModel(train, k, weights)
    model.notes = tuple(notes_on_rows(len(given), len(train.y), model.nobs))
    return model
