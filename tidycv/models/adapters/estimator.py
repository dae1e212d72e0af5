"""scikit-learn estimators as fitters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import KindError, SpecError, brief
from tidycv.core.frames import DataLike
from tidycv.core.levels import Factor
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.rows import Rows
from tidycv.formula.blueprint import PredictorValues
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.formula.values import per_row
from tidycv.models.base import FormulaModel, spread
from tidycv.models.calling import Adapter, Parameters
from tidycv.models.prediction import Classes, Prediction
from tidycv.models.protocol import Fitter


class EstimatorModel(FormulaModel):
    """A fitted scikit-learn estimator, which is `.estimator`."""

    def __init__(self, model_frame: ModelFrame, unfitted: Any) -> None:
        from sklearn.base import is_classifier

        super().__init__(model_frame.predictors.blueprint, int(model_frame.complete.sum()))
        response, rows, self.estimator = model_frame.response, np.flatnonzero(model_frame.complete), unfitted
        assert response
        if self.blueprint.terms.offsets:
            raise SpecError("a scikit-learn estimator takes no offset; remove it from the formula")
        if is_classifier(unfitted):
            self.classes = Classes.of(response, rows)
            codes = self.classes.codes(response)[rows]
            # The estimator sees the classes as users wrote them, so that class_weight= can name them.
            y = (
                np.array(self.classes.labels, dtype=object)[codes]
                if isinstance(response, Factor)
                else response.values[rows]
            )
            _, first = np.unique(y, return_index=True)
            self._code_of = dict(zip(y[first].tolist(), codes[first].tolist(), strict=True))
        elif isinstance(response, Factor):
            raise SpecError(f"the response has classes, but {brief(unfitted)} is not a classifier; use one")
        else:
            y = per_row(response)[rows]
        extra = {}
        if model_frame.weights is not None:
            last_step = f"{unfitted.steps[-1][0]}__" if hasattr(unfitted, "steps") else ""
            extra[f"{last_step}sample_weight"] = model_frame.weights[rows]
        unfitted.fit(self._features(model_frame.predictors, model_frame.rows), y, **extra)

    def __repr__(self) -> str:
        return f"{brief(self.estimator, 200)}({self.formula}), {self.nobs:,} rows"

    def _features(self, predictors: PredictorValues, rows: Array | None) -> Any:
        skip = self.blueprint.terms.intercept
        matrix = predictors.matrix(rows)[skip:].T
        if not hasattr(self.estimator, "steps"):
            return matrix
        import pandas as pd

        return pd.DataFrame(matrix, columns=self.blueprint.names[skip:], copy=False)  # a step may pick columns by name

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        predictors, rows = self.evaluate(data, unseen)
        n, classes = len(data), self.classes
        if not predictors.present.any():
            return Prediction(np.full((len(classes.labels), n) if classes else n, np.nan), classes)
        features = self._features(predictors, rows)
        if classes is None:
            return Prediction(spread(np.asarray(self.estimator.predict(features), dtype=float).ravel(), rows, n))
        marks = np.array([self._code_of[label] for label in self.estimator.predict(features).tolist()])
        chosen = Factor(np.nan_to_num(spread(marks, rows, n), nan=-1).astype(np.int64), classes.labels)
        if not hasattr(self.estimator, "predict_proba"):
            return Prediction.of_labels(chosen, classes)
        values = np.zeros((len(classes.labels), len(marks)))
        values[[self._code_of[label] for label in self.estimator.classes_.tolist()]] = self.estimator.predict_proba(
            features
        ).T
        return Prediction(spread(values, rows, n), classes, chosen=chosen.codes)


@dataclass(frozen=True, repr=False, eq=False)
class _EstimatorFitter(Adapter):
    template: Any

    def __repr__(self) -> str:
        if hasattr(self.template, "steps"):
            return " > ".join(brief(step, 200).removesuffix("()") for _, step in self.template.steps)
        return brief(self.template, 200).removesuffix("()")

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return self.template.get_params()

    def parameters(self) -> Parameters:
        return Parameters((dict.fromkeys(("weights", "seed", "context")) | self._defaults).items())

    def __call__(
        self, formula: str, data: DataLike, *, context: Context | None = None, **params: Any
    ) -> EstimatorModel:
        from sklearn.base import clone

        # The estimator's own parameter of that name comes first, as `weights` does in KNeighborsRegressor.
        weights = None if "weights" in self._defaults else params.pop("weights", None)
        seed: Seed = None if "seed" in self._defaults else params.pop("seed", None)
        swaps_a_step = any(hasattr(value, "get_params") for value in params.values())
        unfitted = clone(self.template).set_params(**clone(params, safe=False))
        settings = unfitted.get_params() if swaps_a_step else self._defaults | params
        if unseeded := [name for name, value in settings.items() if name.endswith("random_state") and value is None]:
            unfitted.set_params(**dict.fromkeys(unseeded, fix_seed(seed) % 2**32))
        return EstimatorModel(learn(formula, Rows.of(data), context, weights), unfitted)


def estimator(obj: Any) -> Fitter:
    """Make a fitter of a scikit-learn estimator or Pipeline, which is cloned for each fit.

    It sees the formula's design matrix without the intercept. Grid values and other arguments become its
    parameters, `weights=` names a column of sample weights, and `seed=` fills each `random_state` left at None.

    >>> from sklearn.linear_model import Ridge
    >>> model = tc.estimator(Ridge())("y ~ x", {"x": [0, 1, 2], "y": [0, 2, 4]}, alpha=2)
    >>> model.predict({"x": [3]}).round(6).to_list()
    [4.0]
    """
    if isinstance(obj, type) or not all(hasattr(obj, method) for method in ("fit", "get_params", "set_params")):
        raise KindError(f"estimator needs a scikit-learn estimator such as Ridge(), not {brief(obj)}")
    from sklearn.base import clone

    return _EstimatorFitter(clone(obj))
