"""The models that `train` knows by name, with caret's arguments, default grids and rules for ties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidycv.caret.additive import caret_gam
from tidycv.caret.preprocess import Preprocessed
from tidycv.core.arrays import Array
from tidycv.core.checks import SpecError, listing
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.stored import stored
from tidycv.fitting.grid import Grid, grid_rows
from tidycv.models.boundary.calling import HELD, Parameters, call_fitter, parameters_of, predict_many
from tidycv.models.neighbors.knn import knn
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Fitter, Setting
from tidycv.models.regression.glm import glm
from tidycv.models.regression.glm_nb import glm_nb
from tidycv.models.regression.lm import lm
from tidycv.models.regression.multinom import multinom
from tidycv.models.regression.rlm import rlm
from tidycv.models.variable_selection.glmnet import glmnet, penalty_grid
from tidycv.models.wrappers.base import Wrapper

_KNN = {"scale": False, "ties": "caret", "encode": "contrasts"}
_OUR_NAMES = {"alpha": "mixture", "lambda": "penalty"}


def _in_our_names(args: Mapping[str, Any]) -> dict[str, Any]:
    return {_OUR_NAMES.get(name, name): value for name, value in args.items()}


@stored("caret_glmnet_fitter")
@dataclass(frozen=True, repr=False)
class Glmnet(Wrapper):
    """`glmnet`, which also takes its mixture and penalty under caret's names, `alpha` and `lambda`."""

    fitter: Fitter = glmnet

    takes_rows = True

    def __repr__(self) -> str:
        return "glmnet"

    def parameters(self) -> Parameters:
        """Neither name of the penalty is required, since the other will do."""
        return Parameters((parameters_of(self.fitter) | dict.fromkeys(["penalty", *_OUR_NAMES], HELD)).items())

    @property
    def simpler(self) -> Mapping[str, str]:
        return {**super().simpler, "lambda": "larger"}

    def __call__(self, formula: str, data: DataLike, **params: Any) -> Any:
        return call_fitter(self.fitter, formula, data, _in_our_names(params))

    def predict_many(self, settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
        return predict_many(self.fitter, [replace(one, args=_in_our_names(one.args)) for one in settings], train, new)


def fitter_for(method: str | Fitter, grid: Grid, args: dict[str, Any], has_classes: bool) -> tuple[Fitter, dict]:
    """The fitter that `method` stands for, and `args` with caret's defaults for what neither they nor `grid` give."""
    if not isinstance(method, str):
        return method, args
    family = {"family": "binomial"} if has_classes else {}
    known: dict[str, tuple[Fitter, dict[str, Any]]] = {
        "lm": (lm, {}),
        "glm": (glm, family),
        "knn": (knn, _KNN),
        "glmnet": (Glmnet(), family),
        "rlm": (rlm, {}),
        "glm.nb": (glm_nb, {}),
        "multinom": (multinom, {}),
        "gam": (caret_gam, family),
    }
    if method not in known:
        raise SpecError(
            f"method={method!r} is not known by name; choose from {listing(known, 12)}, or pass any fitter, as in "
            "method=tc.estimator(RandomForestRegressor())"
        )
    fitter, defaults = known[method]
    in_grid = grid_rows(grid)[0]
    for theirs, ours in _OUR_NAMES.items() if method == "glmnet" else ():
        if {theirs, ours} <= {*args, *in_grid}:
            raise SpecError(f"{theirs} and {ours} are two names for one argument of glmnet; give just one")
    return fitter, {name: value for name, value in defaults.items() if name not in in_grid} | args


def default_grid(
    method: str | Fitter, fitter: Fitter, setting: Setting, data: Rows, length: int, has_classes: bool
) -> Grid:
    """caret's grid, with `length` values for each argument that `setting` does not fix."""
    given = _in_our_names(setting.args)
    if method == "knn" and "k" not in given:
        return {"k": range(5, 5 + 2 * length, 2)}
    if method != "glmnet":
        return None
    grid = {} if "mixture" in given else {"alpha": np.linspace(0.1, 1, length).round(12).tolist()}
    if "penalty" not in given:
        with gather_notices():  # the fits will give them
            inner = fitter.baked(setting, data) if isinstance(fitter, Preprocessed) else (setting.formula, data)
            grid["lambda"] = _penalties(*inner, length, has_classes, given.get("context"))
    return grid


def _penalties(formula: str, data: Rows, length: int, has_classes: bool, context: Any) -> list[float]:
    """The penalties of a short path at a mixture of 0.5, without the two ends of that path."""
    args = {"mixture": 0.5, "family": "binomial" if has_classes else "gaussian", "context": context}
    penalties = penalty_grid(formula, data, n=length + 2, **args)["penalty"].to_list()
    deviances = [_deviance(glmnet(formula, data, penalty=penalty, **args).scored(data)) for penalty in penalties]
    return penalties[1 : _path_length(np.array(deviances), has_classes) - 1]


def _deviance(fit: Scored) -> float:
    errors = fit.residuals()
    return float(np.nansum(-2 * np.log1p(-np.abs(errors)) if fit.prediction.classes else errors**2))


def _path_length(deviances: Array, has_classes: bool) -> int:
    """R's glmnet ends a path, after at least five penalties, once it explains nearly all or gains nearly nothing."""
    explained = 1 - deviances / deviances[0]
    for at in range(4, len(explained)):
        if explained[at] > 0.999 or explained[at] - explained[at - 1] < 1e-5 * (1 if has_classes else explained[at]):
            return at + 1
    return len(explained)


def tie_order(method: str | Fitter, params: Mapping[str, Any]) -> tuple[float, ...]:
    """Of tied grid rows, caret takes the simplest, which sorts first here: the largest k, or the largest penalty."""
    params = _in_our_names(params)
    if method == "glmnet":
        return -params.get("penalty", 0), params.get("mixture", 0)
    return (-params.get("k", 0),) if method == "knn" else ()
