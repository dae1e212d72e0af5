"""Linear mixed models."""

from typing import Any

from tidycv.core.checks import flag
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.mixed.fit import MixedModel
from tidycv.models.protocol import offers
from tidycv.models.regression.families import GAUSSIAN


@stored_fit("lmer")
class LinearMixedModel(MixedModel):
    """The result of `lmer`. `.converged` and `.is_singular` say how it ended; `.dispersion` is `sigma^2`."""

    for_users = ""

    @property
    def uses_reml(self) -> bool | None:
        return self.reml or None

    def refit(self, formula: str, data: DataLike, **args: Any) -> "LinearMixedModel":
        rows, reml = Rows.of(data), flag("reml", args.pop("reml", self.reml))
        return LinearMixedModel(formula, rows, GAUSSIAN, reml=reml, draws=self._draws_in(rows), **args)

    def _glance(self) -> dict[str, Any]:
        return {"sigma": self.dispersion**0.5, "deviance": self.least_deviance, "log_lik": -self.least_deviance / 2}

    @property
    def title(self) -> str:
        return f"lmer({self.formula}{'' if self.reml else ', reml=False'})"


@stored_fitter
@offers(takes_rows=True)
@hints_at_r_arguments
def lmer(
    formula: str, data: DataLike, *, reml: bool = True, weights: str | None = None, context: Context | None = None
) -> LinearMixedModel:
    """Fit a linear mixed model, as lme4's `lmer`, with lmerTest's tests.

    The formula has random terms such as `(1 | g)`, `(x | g)`, `(x || g)` and `(1 | a / b)`. `reml=False` maximizes the
    plain likelihood. `weights` names a column of precisions. `.coef` and `tidy` are the fixed effects, `.var_corr()`
    the variances, and `.ranef()` each group's effects. A known group is predicted with its own effects, and a new one
    with none. A singular fit warns. See `lm` for the rest.

    >>> model = tc.lmer("y ~ 1 + (1 | g)", {"g": list("aabbcc"), "y": [1, 3, 5, 7, 9, 11]})
    >>> model.var_corr().select("group", pl.col("vcov").round(3)).rows()
    [('g', 15.0), ('Residual', 2.0)]
    >>> model.predict({"g": ["a", "someone new"]}).round(3).to_list()
    [2.25, 6.0]
    """
    return LinearMixedModel(formula, Rows.of(data), GAUSSIAN, reml=flag("reml", reml), weights=weights, context=context)
