"""`lm` and `glm` on one resample's own design, for what a design on all rows cannot serve.

That is a term that learns knots, a recipe, a training part that lacks a level, or a hard GLM. Each costs a design and
our own solver, without the statsmodels fit that would only confirm it.
"""

from collections.abc import Sequence

from tidycv.core.rows import Rows
from tidycv.formula.model_frame import learn
from tidycv.models.calling import unless_refused
from tidycv.models.protocol import Setting, offered_by
from tidycv.models.regression.families import GAUSSIAN, resolve_family
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.glm import GeneralizedLinearModel, glm
from tidycv.models.regression.lm import LinearModel, lm


@offered_by(lm, "predict_many")
@offered_by(glm, "predict_many")
def quick_fits(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Regression | None]:
    return [unless_refused(_quick_fit, setting, train) for setting in settings]


def _quick_fit(setting: Setting, train: Rows) -> Regression:
    args, is_glm = setting.args, "family" in setting.args
    family = resolve_family(args["family"], args["link"]) if is_glm else GAUSSIAN
    model_frame = learn(setting.formula, train, args["context"], args["weights"])
    return (GeneralizedLinearModel if is_glm else LinearModel)(model_frame, family, weights=args["weights"], quick=True)
