"""Multinomial logistic regression."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError
from tidycv.core.frames import DataLike
from tidycv.core.notices import capture_warnings, importing, warn
from tidycv.core.rows import Rows
from tidycv.core.text import label_of
from tidycv.formula.design import Design, design
from tidycv.formula.evaluate import Context
from tidycv.models.design_model import DesignModel
from tidycv.models.prediction import Classes
from tidycv.models.protocol import offers


class MultinomialModel(DesignModel):
    """The result of `multinom`. `slopes` has the shape (kept columns, classes after the first)."""

    def __init__(self, rows: Design) -> None:
        with importing():
            from statsmodels.discrete.discrete_model import MNLogit

        super().__init__(rows)
        assert rows.classes
        if rows.offset.any():
            raise SpecError(f"multinom takes no offset, unlike {self.formula!r}; remove it")
        self.kept, transform = self.orthogonalize(rows)
        transform = transform * self.nobs**0.5
        with capture_warnings(), np.errstate(all="ignore"):
            model = MNLogit(rows.y, rows.x[:, self.kept] @ transform, check_rank=False)
            # Plain Newton steps can overshoot, and a trust region cannot.
            fit = model.fit(
                method="minimize", min_method="trust-exact", maxiter=200, gtol=1e-11, disp=False, skip_hessian=True
            )
            params = fit.params.ravel(order="F")
            information, score = -model.hessian(params), model.score(params)
        self.slopes, self.log_lik = transform @ fit.params, float(fit.llf)
        blocks = np.kron(np.eye(len(rows.classes) - 1), transform)
        covariance = np.linalg.inv(information + 1e-12 * np.eye(len(params)))
        self.vcov = blocks @ covariance @ blocks.T
        # At a finite optimum a further Newton step is nil. Under separation it stays long.
        if not np.abs(covariance @ score).max() < 1e-4 or covariance.diagonal().max() > 1e8:
            warn(
                f"separation in multinom({self.formula}): some probabilities run to 0 or 1, so some coefficients are "
                "infinite and their standard errors meaningless; drop or merge the terms at fault"
            )
        pairs = [(label, name) for label in rows.classes[1:] for name in rows.names]
        self.coef_labels = {"class": [label for label, _ in pairs], "term": [name for _, name in pairs]}
        self.coef: dict[str, float | None] = {f"{label}:{name}": None for label, name in pairs}
        found = [f"{label}:{rows.names[at]}" for label in rows.classes[1:] for at in self.kept]
        self.coef |= dict(zip(found, self.slopes.T.ravel().tolist(), strict=True))

    def predict_design(self, x: Array, offset: Array) -> Array:
        return special.softmax(np.column_stack([np.zeros(len(x)), x[:, self.kept] @ self.slopes]), axis=1)

    def glance(self) -> dict[str, Any]:
        count, deviance = self.slopes.size, -2 * self.log_lik
        criteria = {"aic": deviance + 2 * count, "bic": deviance + float(np.log(self.nobs)) * count}
        return {"nobs": self.nobs, "edf": count, "deviance": deviance, "log_lik": self.log_lik} | criteria

    @property
    def title(self) -> str:
        return f"multinom({self.formula})"


@offers(takes_rows=True)
def multinom(formula: str, data: DataLike, *, context: Context | None = None) -> MultinomialModel:
    """Fit the log odds of each class against the first, as nnet's `multinom`, but to full convergence.

    Each distinct value of the response is a class. `tidy` has a `class` column, and goes class by class.

    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7, 8, 9], "g": list("abacbacbc")}
    >>> tc.multinom("g ~ x", data).predict({"x": [1, 9]}).to_list()
    ['a', 'c']
    """
    rows = design(formula, data, context=context)
    if rows.y.ndim != 1:
        raise SpecError(f"multinom needs one column of classes as its response, unlike {formula!r}")
    numbers = None
    if rows.classes is None:
        numbers, codes = np.unique(rows.y, return_inverse=True)
        if (numbers % 1).any():
            raise SpecError(f"the response of {formula!r} has fractions, not classes; use lm, or cut() it")
        rows = replace(rows, y=codes, classes=tuple(label_of(int(number)) for number in numbers))
    if len(rows.classes or ()) < 2:
        raise InputError(f"the response of {formula!r} has one class in the training rows; use strata= if one is rare")
    model = MultinomialModel(rows)
    if numbers is not None:  # Booleans, and zeros and ones, keep their type
        model.classes = Classes.of(model.truth(Rows.of(data))) if numbers.tolist() == [0, 1] else model.classes
    return model
