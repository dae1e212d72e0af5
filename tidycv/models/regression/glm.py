"""Generalized linear models."""

from collections.abc import Sequence
from typing import Any

from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import warn
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import learn
from tidycv.models.boundary.calling import unless_refused
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.protocol import Setting, offers
from tidycv.models.regression.families import resolve_family
from tidycv.models.regression.model import RegressionModel


def separation_note(title: str) -> str:
    return (
        f"separation in {title}: some fitted means run to the edge of their range, so some "
        "coefficients are infinite and their standard errors meaningless; drop or merge the terms at fault"
    )


def warn_of_separation(formula: str, fitter: str = "glm") -> None:
    warn(separation_note(f"{fitter}({formula})"))


def warn_unless_converged(formula: str, converged: bool, separated: bool) -> None:
    if separated:
        warn_of_separation(formula)
    elif not converged:
        warn(
            f"glm({formula}) did not converge, or stopped at the edge of the range of its means; "
            "use fewer terms, or another link"
        )


@stored_fit("glm")
class GeneralizedLinearModel(RegressionModel):
    """The result of `glm`. `.converged` says whether the iterations reached the optimum."""

    tolerance = 1e-11
    for_users = ""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        warn_unless_converged(self.formula, self.converged, self.separated)

    def refit(self, formula: str, data: DataLike, **args: Any) -> RegressionModel:
        return glm(formula, data, **self.family.unless_changed(args))

    def _glance(self) -> dict[str, Any]:
        return self.measures.of_glm(self.n_complete)

    @property
    def title(self) -> str:
        return f"glm({self.formula}, family={self.family.name}, link={self.family.link_name})"


def quick_fit(setting: Setting, train: Rows) -> GeneralizedLinearModel:
    args = setting.args
    family = resolve_family(args["family"], args["link"])
    model_frame = learn(setting.formula, train, args["context"], args["weights"])
    return GeneralizedLinearModel(model_frame, family, weights=args["weights"], quick=True)


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[GeneralizedLinearModel | None]:
    """Fits without statsmodels, which would only confirm them."""
    return [unless_refused(quick_fit, setting, train) for setting in settings]


@stored_fitter
@offers(takes_rows=True, predict_many=_predict_many)
@hints_at_r_arguments
def glm(
    formula: str,
    data: DataLike,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    weights: str | None = None,
    context: Context | None = None,
) -> GeneralizedLinearModel:
    """Fit a generalized linear model, as R's `glm`, but to full convergence.

    `family` is `gaussian`, `Gamma`, `poisson`, `binomial`, `inverse.gaussian`, `quasipoisson` or `quasibinomial`,
    with R's default link unless `link` names another; or it is a statsmodels family. A binomial response is two
    classes, 0 and 1, `cbind(successes, failures)`, or proportions with `weights`. Predictions are on the response
    scale. Separation, or not converging, warns. See `lm` for the rest.

    >>> model = tc.glm("n ~ g", {"g": list("aabb"), "n": [1, 3, 5, 7]}, family="poisson")
    >>> model.predict({"g": ["a", "b"]}).round(6).to_list()
    [2.0, 6.0]
    """
    resolved = resolve_family(family, link)
    return GeneralizedLinearModel(learn(formula, Rows.of(data), context, weights), resolved, weights=weights)
