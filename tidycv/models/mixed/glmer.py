"""Generalized linear mixed models."""

from typing import Any

import numpy as np

from tidycv.core.checks import SpecError
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.mixed.equations import Equations
from tidycv.models.mixed.fit import MixedModel
from tidycv.models.mixed.solving.laplace import Laplace
from tidycv.models.mixed.solving.optimum import Optimum
from tidycv.models.protocol import offers
from tidycv.models.regression.families import Family, resolve_family
from tidycv.models.regression.glm import separation_note
from tidycv.models.regression.measures import Measures
from tidycv.models.regression.solving.solve import solve

_NEAR_THE_EDGE = 1e-6  # a row with less information may be running to the edge of its range
_WIDEST_SPREAD = 10  # of binomial effects. Beyond it, nearly every group has a probability of 0 or 1.


@stored_fit("glmer")
class GeneralizedMixedModel(MixedModel):
    """The result of `glmer`. `.converged` and `.is_singular` say how it ended, and its `.dispersion` is 1."""

    for_users = ""

    def _doubts(self, equations: Equations, optimum: Optimum) -> list[str]:
        """If the fixed terms alone separate the rows, they do so whatever the random effects are."""
        with np.errstate(all="ignore"):
            information = self.family.information(self._eta(equations, optimum.point))
        if information.min() < _NEAR_THE_EDGE and solve(self.problem, self.family, 1e-7).separated:
            return [separation_note(self.title)]
        doubts = super()._doubts(equations, optimum)
        deviations = np.linalg.norm(equations.criterion.root(self.parameters), axis=1)
        if self.family.base == "binomial" and deviations.max() > _WIDEST_SPREAD:
            doubts.append(
                f"separation by the groups in {self.title}: nearly all of them have one outcome only, so Laplace's "
                "approximation fails and the estimates are doubtful; model one row for each group with glm"
            )
        return doubts

    def refit(self, formula: str, data: DataLike, **args: Any) -> "GeneralizedMixedModel":
        rows, args = Rows.of(data), self.family.unless_changed(args)
        family = _family(args.pop("family"), args.pop("link", None))
        return GeneralizedMixedModel(formula, rows, family, draws=self._draws_in(rows), **args)

    def _glance(self) -> dict[str, Any]:
        equations, point = self._solved()
        eta = self._eta(equations, point)
        assert isinstance(equations.criterion, Laplace)
        of_effects = point.deviance - equations.criterion.of_rows(eta)
        measures = Measures.of(self.problem, self.family, len(self.beta), eta)
        return {"deviance": measures.deviance, "log_lik": measures.log_likelihood() - of_effects / 2}

    @property
    def title(self) -> str:
        return f"glmer({self.formula}, family={self.family.name}, link={self.family.link_name})"


def _family(family: Any, link: str | None) -> Family:
    resolved = resolve_family(family, link)
    if resolved.name not in ("binomial", "poisson") or resolved.custom is not None:
        raise SpecError(
            f"glmer takes the binomial and poisson families with R's links, not {resolved.name} with the "
            f"{resolved.link_name} link; use lmer for measurements, or for overdispersion add (1 | row), with a "
            "column that numbers the rows"
        )
    return resolved


@stored_fitter
@offers(takes_rows=True)
@hints_at_r_arguments
def glmer(
    formula: str,
    data: DataLike,
    *,
    family: Any,
    link: str | None = None,
    weights: str | None = None,
    context: Context | None = None,
) -> GeneralizedMixedModel:
    """Fit a generalized linear mixed model by Laplace's approximation, as lme4's `glmer`, but to full convergence.

    `family` is `"binomial"` or `"poisson"`. The response, `link` and `weights` are as in `glm`, and the random terms
    and the methods as in `lmer`. A new group is predicted with effects of 0, which gives the median group's mean.
    Separation, a singular fit, or not converging, warns.

    >>> model = tc.glmer("n ~ 1 + (1 | g)", {"g": list("aabbcc"), "n": [1, 3, 5, 7, 19, 21]}, family="poisson")
    >>> model.predict({"g": ["a", "someone new"]}).round(1).to_list()
    [2.6, 6.5]
    """
    return GeneralizedMixedModel(formula, Rows.of(data), _family(family, link), weights=weights, context=context)
