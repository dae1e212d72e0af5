"""Multinomial logistic regression."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from tidycv.core.arrays import Array, at_rows
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Integers, Matrix
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.notices import capture_warnings, importing, warn
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored_fit, stored_fitter
from tidycv.core.text import label_of
from tidycv.formula.design import Design, design
from tidycv.formula.evaluate import Context
from tidycv.formula.syntax.parser import parse_response
from tidycv.linalg.qr import weighted_products
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.design_model import DesignModel
from tidycv.models.inference.summary import notes_on_rows
from tidycv.models.inference.wald import root_of
from tidycv.models.outputs.left_side import left_side
from tidycv.models.outputs.prediction import Classes
from tidycv.models.protocol import Linearization, offers


def _probabilities(log_odds: Array) -> Array:
    """Log odds against the first class, (classes - 1, rows), give probabilities (classes, rows). None overflows."""
    return special.softmax(np.vstack([np.zeros(log_odds.shape[1]), log_odds]), axis=0)


def _weighted_logit(y: Array, x: Array, weights: Array) -> Any:
    """statsmodels' `MNLogit`, which takes no weights, with a weight on each row's part of its three sums."""
    with importing():
        from statsmodels.discrete.discrete_model import MNLogit

    columns, is_class = np.ascontiguousarray(x.T), y == np.arange(y.max() + 1)[:, None]

    @lru_cache(maxsize=1)  # the three sums are asked for at the same point
    def shares(params: bytes) -> Array:
        return _probabilities(np.frombuffer(params).reshape(-1, len(columns)) @ columns)

    class Weighted(MNLogit):
        def loglike(self, params: Array) -> float:
            return float(weights @ np.log((shares(params.tobytes("F")) * is_class).sum(axis=0)))

        def score(self, params: Array) -> Array:
            return (((is_class - shares(params.tobytes("F")))[1:] * weights) @ x).ravel()

        def hessian(self, params: Array) -> Array:
            """The block of classes j and k is `X' diag(w p_j (p_k - [j = k])) X`."""
            own = shares(params.tobytes("F"))[1:]
            blocks = np.empty((len(own), len(own), len(columns), len(columns)))
            for j, share in enumerate(own):
                others = own[j:] - (np.arange(j, len(own)) == j)[:, None]
                blocks[j, j:] = blocks[j:, j] = weighted_products(columns, weights * share * others)
            return blocks.swapaxes(1, 2).reshape(params.size, params.size)

    return Weighted(y, x, check_rank=False, hasconst=False)


@stored_fit("multinom")
class MultinomialModel(DesignModel):
    """The result of `multinom`, with `.coef` under names like `class:term`, and their covariance `.vcov`.

    `slopes` has the shape (kept columns, classes after the first).
    """

    for_users = "coef vcov"

    weights_name: str | None
    kept: Integers
    slopes: Matrix
    vcov: Matrix
    log_lik: float
    coef: dict[str, float | None]
    coef_labels: dict[str, list[str]]
    total_weight: float | None = None  # None in a file that was saved without it

    @one_blas_thread()
    def __init__(self, train: Design, weights: str | None) -> None:
        super().__init__(train)
        assert train.classes
        if train.offset.any():
            raise SpecError(f"multinom takes no offset, unlike {self.formula!r}; remove it")
        self.kept, transform = self.orthogonalize(train)
        self.weights_name, unit = weights, train.weights.mean()
        self.total_weight = float(train.weights.sum())
        transform = transform * self.total_weight**0.5
        with capture_warnings(), np.errstate(all="ignore"):
            model = _weighted_logit(train.y, train.x[:, self.kept] @ transform, train.weights / unit)
            # Plain Newton steps can overshoot, and a trust region cannot.
            fit = model.fit(
                method="minimize", min_method="trust-exact", maxiter=200, gtol=1e-11, disp=False, skip_hessian=True
            )
            params = fit.params.ravel(order="F")
            information, score = -model.hessian(params), model.score(params)
        self.slopes, self.log_lik = transform @ fit.params, float(fit.llf * unit)
        blocks = np.kron(np.eye(len(train.classes) - 1), transform)
        covariance = np.linalg.inv(information + 1e-12 * np.eye(len(params)))
        self.vcov = blocks @ covariance @ blocks.T / unit
        # At a finite optimum a further Newton step is nil. Under separation it stays long.
        if not np.abs(covariance @ score).max() < 1e-4 or covariance.diagonal().max() > 1e8:
            warn(
                f"separation in multinom({self.formula}): some probabilities run to 0 or 1, so some coefficients are "
                "infinite and their standard errors meaningless; drop or merge the terms at fault"
            )
        pairs = [(label, name) for label in train.classes[1:] for name in train.names]
        self.coef_labels = {"class": [label for label, _ in pairs], "term": [name for _, name in pairs]}
        self.coef = {f"{label}:{name}": None for label, name in pairs}
        found = [f"{label}:{train.names[at]}" for label in train.classes[1:] for at in self.kept]
        self.coef |= dict(zip(found, self.slopes.T.ravel().tolist(), strict=True))

    def predict_design(self, x: Array, offset: Array) -> Array:
        return _probabilities(self.slopes.T @ x.T[self.kept]).T

    @offers(takes_rows=True)
    def linearized(self, data: DataLike, *, unseen: str) -> Linearization:
        """The gradient of the probability p_c in the slopes of class k is `p_c ([c = k] - p_k) x`."""
        predictors, rows = self.evaluate(Rows.of(data, empty=True), unseen)
        columns = self.design_columns(predictors, rows)
        values, _ = self.from_columns(predictors, rows, columns, lambda x, offset: self.predict_design(x.T, offset).T)
        kept, shares, root = columns[self.kept], np.nan_to_num(at_rows(values.T, rows).T), root_of(self.vcov)
        is_own = np.eye(len(shares))[:, 1:, None]

        def gradient(weights: Array) -> Array:
            weighted = shares * at_rows(weights, rows)
            by_class = [(weighted[c] * (is_own[c] - shares[1:])) @ kept.T for c in range(len(shares))]
            return np.reshape(by_class, (len(shares), -1)) @ root

        return Linearization(values, gradient)

    def refit(self, formula: str, data: DataLike, **args: Any) -> "MultinomialModel":
        return multinom(formula, data, **args)

    def glance(self) -> dict[str, Any]:
        count, deviance = self.slopes.size, -2 * self.log_lik
        cases = self.total_weight or self.nobs  # a weight counts how often its row occurs
        criteria = {"aic": deviance + 2 * count, "bic": deviance + float(np.log(cases)) * count}
        return {"nobs": self.nobs, "edf": count, "deviance": deviance, "log_lik": self.log_lik} | criteria

    @property
    def title(self) -> str:
        return f"multinom({self.formula})"

    def _is_sound(self) -> bool:
        width = self.blueprint.width
        others = len(self.classes.labels) - 1 if self.classes else -1
        return (
            self._is_kept_or_aliased(self.kept, width)
            and self.slopes.shape == (len(self.kept), others)
            and self.vcov.shape == (self.slopes.size,) * 2
            and {len(self.coef), *map(len, self.coef_labels.values())} == {width * others}
        )


@stored_fitter
@offers(takes_rows=True)
@hints_at_r_arguments
def multinom(
    formula: str, data: DataLike, *, weights: str | None = None, context: Context | None = None
) -> MultinomialModel:
    """Fit the log odds of each class against the first, as nnet's `multinom`, but to full convergence.

    Each distinct value of the response is a class. `tidy` has a `class` column, and goes class by class.
    `weights` names a column that counts how often each row occurs.

    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7, 8, 9], "g": list("abacbacbc")}
    >>> tc.multinom("g ~ x", data).predict({"x": [1, 9]}).to_list()
    ['a', 'c']
    """
    train = design(formula, given := Rows.of(data), weights=weights, context=context)
    if train.y.ndim != 1:
        raise SpecError(f"multinom needs one column of classes as its response, unlike {formula!r}")
    if (train.y % 1).any():
        raise SpecError(f"the response of {formula!r} has fractions, not classes; use lm, or cut() it")
    used = train.weights > 0
    values, codes = np.unique(train.y[used].astype(int), return_inverse=True)
    if len(values) < 2:
        raise InputError(f"the response of {formula!r} has one class in the training rows; use strata= if one is rare")
    left = parse_response(formula)
    # A training part that holds only the zeros and ones of a column of more numbers must not change their type.
    is_column = left.kind == "name" and left.value in given.names
    classes = Classes.of(given.whole[left.value] if is_column else left_side(formula, given, context))
    if classes.kind == "text":  # Booleans, and zeros and ones, keep their type
        labels = (train.classes[value] if train.classes else label_of(value) for value in values.tolist())
        classes = Classes(tuple(labels))
    positive = replace(train, x=train.x[used], y=codes, weights=train.weights[used], offset=train.offset[used])
    model = MultinomialModel(replace(positive, classes=classes.labels), weights)
    model.classes = classes
    model.notes = (
        *notes_on_rows(len(given), len(used), model.nobs),
        f"The log odds are against {classes.labels[0]!r}.",
    )
    return model
