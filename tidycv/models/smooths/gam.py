"""Generalized additive models."""

from typing import Any

from tidycv.core.checks import one_of
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.protocol import offers
from tidycv.models.regression.families import resolve_family
from tidycv.models.smooths.model import AdditiveFit


@stored_fit("gam")
class AdditiveModel(AdditiveFit):
    """The result of `gam`. `.coef` and `.vcov` cover the parametric terms. `.converged` is as for `glm`."""

    for_users = "smooths"

    def refit(self, formula: str, data: DataLike, **args: Any) -> "AdditiveModel":
        args.setdefault("method", self.method)
        return gam(formula, data, **self.family.unless_changed(args))

    @property
    def title(self) -> str:
        return f"gam({self.formula}, family={self.family.name}, link={self.family.link_name}, method={self.method})"


@stored_fitter
@offers(takes_rows=True)
@hints_at_r_arguments
def gam(
    formula: str,
    data: DataLike,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    weights: str | None = None,
    method: str = "GCV.Cp",
    context: Context | None = None,
) -> AdditiveModel:
    """Fit a generalized additive model, as mgcv's `gam`.

    Besides the terms of `glm`, the formula takes the smooths `s(x)`, `s(x, z)` and `te(x, z)`. In those, `k` is the
    size of the basis, and `bs` its kind: `"tp"`, `"cr"`, or the cyclic `"cc"`. `by` gives a curve for each level of a
    factor, or multiplies the curve by a number. `fx = TRUE` leaves a term unpenalized.

    `method` chooses the smoothness: `"GCV.Cp"` is GCV, or UBRE for binomial and Poisson fits, and `"REML"` is less
    likely to overfit. `family`, `link`, `weights` and `context` are as in `glm`. Standard errors and intervals come
    from the Bayesian covariance of the coefficients.

    >>> model = tc.gam("y ~ s(x, k = 6)", tc.datasets.cubic(), method="REML")
    >>> model.smooths().with_columns(pl.col("edf").round(2)).rows()
    [('s(x)', 4.66)]
    """
    resolved, method = resolve_family(family, link), one_of("method", method, ("GCV.Cp", "REML"))
    return AdditiveModel(
        learn(formula, Rows.of(data), context, weights, specials=["smooth"]), resolved, method, weights
    )
