"""Fit an additive model: join its columns, drop the aliased ones, and choose the smoothness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import SpecError
from tidycv.linalg.qr import Aliasing, cross_products, factorize, working_basis
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.optimum import at_the_edge
from tidycv.models.regression.solving.problem import Problem
from tidycv.models.smooths.criteria import Reml, criterion_for
from tidycv.models.smooths.penalized import PenalizedFit, PenalizedProblem
from tidycv.models.smooths.search import minimize
from tidycv.models.smooths.terms import Learned


@dataclass(frozen=True, eq=False)
class AdditiveSolution:
    """`beta`, `edf` and the rows of `root` are those of the `kept` columns. `root @ root.T` is inverse(X'WX + S).

    `reml_dispersion` is the one that REML chose, if that was the criterion.
    """

    kept: Array
    aliasing: Aliasing | None
    beta: Array
    eta: Array
    root: Array
    edf: Array
    criterion: str
    criterion_value: float
    reml_dispersion: float | None
    converged: bool
    separated: bool
    iterations: int


@np.errstate(all="ignore")
def solve_additive(
    problem: Problem, family: Family, method: str, columns: Array, terms: Sequence[Learned]
) -> AdditiveSolution:
    """Fit `columns` (p, rows), which it overwrites. They are the parametric ones, then those of the smooth `terms`."""
    parametric = problem.blueprint.width
    penalties = _all_penalties(parametric, terms)
    if not len(columns):
        raise SpecError(f"gam({problem.blueprint.formula}) has no coefficients; add a term")
    information = cross_products(columns, _first_weights(problem, family))
    rho = _start(information[parametric:, parametric:], terms)

    # A penalty determines its coefficients, so only the others can be aliased. Simpler terms keep theirs.
    dimensions = [0, *(len(term.smooth.variables) for term in terms)]
    order = np.argsort(np.repeat(dimensions, [parametric, *(term.smooth.width for term in terms)]), kind="stable")
    free = order[penalties.sum(axis=0)[order] == 0]
    qr = factorize(np.vstack([columns[free], problem.y]), problem.weights, 1e-7)
    kept = np.setdiff1d(np.arange(len(columns)), free[qr.aliased])
    aliasing = _among_all(qr.aliasing, free, kept) if qr.aliasing else None
    basis, transform = working_basis(columns[free], qr)
    if transform is not None:
        columns[free[qr.kept]] = basis
    if aliasing:
        columns, penalties = columns[kept], penalties[:, kept]
    free = np.searchsorted(kept, free[qr.kept])

    penalized = PenalizedProblem(problem, family, columns, penalties)
    if family.is_linear and transform is None:
        penalized.products = information[np.ix_(kept, kept)]
    first = penalized.fit(rho)
    separated = not first.converged and bool(at_the_edge(problem, family, first.eta).any())
    if separated:  # a slight pull keeps the coefficients finite, so that the other rows can choose the smoothness
        penalized.anchor[free] = 1e-9 * penalized.products.diagonal()[free] / len(problem.y)
        first = penalized.fit(rho)
    criterion = criterion_for(method, penalized)
    fit, score, converged, steps = minimize(criterion, first)

    separated = separated or _is_separated_by_a_smooth(problem, fit)
    beta, root = fit.beta.copy(), fit.expected.root.copy()
    if transform is not None:
        beta[free], root[free] = transform @ beta[free], transform @ root[free]
    reml_dispersion = None
    if isinstance(criterion, Reml):
        reml_dispersion = criterion.dispersion(fit)
        score += criterion.constant(problem.trials) - sum(term.log_volume for term in terms)
        score -= 0 if transform is None else np.log(np.abs(transform.diagonal())).sum()
    return AdditiveSolution(
        kept=kept,
        aliasing=aliasing,
        beta=beta,
        eta=fit.eta,
        root=root,
        edf=fit.edf,
        criterion=criterion.name,
        criterion_value=float(score),
        reml_dispersion=reml_dispersion,
        converged=bool(converged),
        separated=separated,
        iterations=steps,
    )


def _is_separated_by_a_smooth(problem: Problem, fit: PenalizedFit) -> bool:
    """Whether a light penalty let some means run to the edge of their range, with errors as large as that run."""
    if not fit.problem.family.can_separate:
        return False
    edge = at_the_edge(problem, fit.problem.family, fit.eta)
    variances = ((fit.expected.root.T @ fit.problem.columns[:, edge]) ** 2).sum(axis=0)
    return bool((variances > fit.eta[edge] ** 2).any())


def _all_penalties(parametric: int, terms: Sequence[Learned]) -> Array:
    """The diagonal of each penalty of each curve, over all the columns: (penalties, columns)."""
    curves = [term.penalties for term in terms for _ in term.smooth.labels]
    return block_diag(np.zeros((0, parametric)), *curves)


def _among_all(aliasing: Aliasing, free: Array, kept: Array) -> Aliasing:
    """The aliasing of the `free` columns, as one of all the columns."""
    places = np.searchsorted(kept, free[aliasing.kept])
    aliases, norms = np.zeros((len(kept), len(aliasing.aliased))), np.zeros(len(kept))
    aliases[places], norms[places] = aliasing.aliases, aliasing.kept_norms
    return replace(aliasing, kept=kept, aliased=free[aliasing.aliased], aliases=aliases, kept_norms=norms)


def _first_weights(problem: Problem, family: Family) -> Array | None:
    """The rows' information at R's first guess at the means."""
    if family.is_linear:
        return problem.weights
    eta = family.link.forward(family.start(problem.y, problem.prior))
    return problem.weigh(np.nan_to_num(family.information(eta), posinf=0))


def _start(information: Array, terms: Sequence[Learned]) -> Array:
    """mgcv's first rho: each penalty is as large as its columns' `information`, and all are then scaled by tens.

    A criterion can have several minima, and the start decides between them. So this is measured on mgcv's columns.
    """
    curves = [term for term in terms for _ in term.smooth.labels]
    starts = offsets_of([term.smooth.curve_width for term in curves])
    sizes, ratios = [], []
    for term, (start, stop) in zip(curves, pairwise(starts), strict=True):
        squares = (information[start:stop, start:stop] @ term.of_mgcv * term.of_mgcv).sum(axis=0) + 1e-100
        penalties = term.penalties @ term.of_mgcv**2
        counts = penalties > 3e-13 * penalties.max(axis=1, keepdims=True)
        own = counts @ squares / (counts * penalties).sum(axis=1)
        sizes += own.tolist()
        ratios += (own @ penalties / squares)[counts.any(axis=0)].tolist()
    if not sizes:
        return np.empty(0)
    tens = 10.0 ** np.arange(-20, 21)
    keeps_enough = np.mean(1 / (1 + np.outer(tens, ratios)), axis=1) >= 0.4
    return np.log(np.array(sizes) * tens[keeps_enough.sum() - 1])
