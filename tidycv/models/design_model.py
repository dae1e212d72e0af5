"""An optional base for a model that is written on `design`. `rlm` and `multinom` are examples."""

from abc import abstractmethod
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.rows import Rows
from tidycv.formula.design import Design
from tidycv.linalg.qr import factorize, invert_triangle
from tidycv.models.boundary.model import FormulaModel
from tidycv.models.inference import summary
from tidycv.models.outputs.prediction import Classes, Prediction
from tidycv.models.protocol import HasCoefficients, has


class DesignModel(FormulaModel):
    """Gives a model what the built-in ones have: `predict(data, type, unseen=)`, `response`, `summary` and a repr.

    A subclass passes its training `design` to `super().__init__`, fits itself, and defines `predict_design`. It keeps
    no training rows.

    >>> class Mean(tc.DesignModel):
    ...     def __init__(self, formula, data):
    ...         super().__init__(design := tc.design(formula, data))
    ...         self.coef = {"(Intercept)": float(design.y.mean())}
    ...
    ...     def predict_design(self, x, offset):
    ...         return x[:, 0] * self.coef["(Intercept)"]
    >>> tc.rmse(Mean("y ~ 1", {"y": [1, 3]}), {"y": [2, 4]}) ** 2
    2.0...
    """

    for_users = "design glance summary"
    _not_stored = ("formula", "blueprint")
    design: Design
    notes: tuple[str, ...] = ()
    """Lines for the end of `summary()`."""

    def __init__(self, design: Design) -> None:
        super().__init__(design.blueprint, int((design.weights > 0).sum()))
        self.design = design.without_rows()
        self.classes = None if design.classes is None else Classes(design.classes)

    @abstractmethod
    def predict_design(self, x: Array, offset: Array) -> Array:
        """Predict complete rows from their design `x`, of shape (rows, columns), and the `offset` of each.

        Return a number per row, or probabilities of shape (rows, classes).
        """

    def orthogonalize(self, design: Design) -> tuple[Array, Array]:
        """The columns of `design` that R would not alias, and the matrix T that makes `x[:, kept] @ T` orthonormal.

        Solvers are safest on those columns. Coefficients b and covariance V found there become `T b` and `T V T'`.
        From then on, a new row that needs an aliased column gets a null prediction, as it does from `lm`.
        """
        qr = factorize(np.vstack([design.x.T, design.offset]), design.weights, 1e-7)
        if qr.aliasing:
            self.aliasing = qr.aliasing
        return qr.kept, invert_triangle(qr.r)

    def prediction(self, data: Rows, unseen: str) -> Prediction:
        def predicted(columns: Array, offset: Array) -> Array:
            return np.array(self.predict_design(columns.T, offset), dtype=float).T

        values, has_answer = self.from_design(data, unseen, predicted)
        return Prediction(values, self.classes).expected_at(has_answer)

    @property
    def title(self) -> str:
        return f"{type(self).__name__}({self.formula})"

    def summary(self) -> str:
        """The coefficient table and the measures of fit, as text."""
        return summary.in_full(self.title, self, self.notes)

    def glance(self) -> dict[str, Any]:
        """The measures of fit that `tc.glance` shows, by name."""
        return {"nobs": self.nobs}

    def _after_load(self) -> None:
        self.blueprint = self.design.blueprint
        super()._after_load()

    def __repr__(self) -> str:
        return summary.in_brief(f"{self.title}, {self.nobs:,} rows", self.coef if has(self, HasCoefficients) else {})
