"""Find the estimates of one regression, dropping aliased columns as R does, and check the answer.

This is what statsmodels lacks: R's aliasing, a start that is safe, steps that cannot overshoot, and a test for
separation. `backend` then has statsmodels fit the model from here.
"""

from dataclasses import replace

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.batches import Batch
from tidycv.linalg.qr import factorize, invert_triangle, working_basis
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.absorbed import Absorbed
from tidycv.models.regression.solving.by_level import solve_by_level
from tidycv.models.regression.solving.optimum import (
    Solution,
    at_the_edge,
    damped_roots,
    find_optimum,
    is_singular,
    is_stationary,
)
from tidycv.models.regression.solving.problem import Problem


@np.errstate(all="ignore")
def solve(problem: Problem, family: Family, tolerance: float) -> Solution:
    """A column is aliased if less than `tolerance` of it lies outside the columns before it."""
    if problem.positions is None:
        absorbed = Absorbed.find(problem.blueprint.codings, problem.predictors, family, problem.y, problem.rows)
        if absorbed and (solution := solve_by_level(problem, family, absorbed)):
            return solution
    qr = factorize(problem.augmented, problem.weights, tolerance)
    whitener = invert_triangle(qr.r)
    columns = problem.columns[qr.kept] if qr.aliasing else problem.columns
    if family.is_linear or not len(qr.kept):
        beta = whitener @ qr.effects
        return Solution(beta, problem.linear_predictors(beta, columns), qr.kept, whitener, whitener, qr.aliasing)
    basis, transform = working_basis(problem.columns, qr)
    batch = Batch(family, basis, problem.y, problem.prior, problem.offset, roots_of=damped_roots)
    found = find_optimum(batch, family)
    eta = problem.linear_predictors(found.beta[0], basis)
    beta = found.beta[0] if transform is None else transform @ found.beta[0]
    converged = bool(found.converged[0]) and is_stationary(problem, family, basis, eta)
    solution = Solution(
        beta, eta, qr.kept, whitener, aliasing=qr.aliasing, converged=converged, iterations=found.iterations
    )
    if converged and not is_singular(batch, family, eta):
        return solution
    return _diagnose(problem, family, columns, solution)


def _diagnose(problem: Problem, family: Family, columns: Array, solution: Solution) -> Solution:
    """Tell separation from a few extreme rows, for a fit that has run some means to the edge of their range.

    There is separation if the other rows cannot determine every coefficient. If they can, the extreme rows only hid
    them from the solver, and their fit is the fit to all rows.
    """
    y, weights = problem.y, problem.prior
    inside = np.flatnonzero(~at_the_edge(problem, family, solution.eta))
    if len(inside) == len(y):
        return solution
    rest = np.vstack([columns, y])[:, inside]
    qr = factorize(rest, weights[inside], 1e-11) if len(inside) else None
    if qr is None or qr.aliasing:
        return replace(solution, converged=True, separated=True)
    basis, transform = working_basis(rest[:-1], qr)
    offset = None if problem.offset is None else problem.offset[inside]
    found = find_optimum(Batch(family, basis, y[inside], weights[inside], offset, roots_of=damped_roots), family)
    beta = found.beta[0] if transform is None else transform @ found.beta[0]
    eta = problem.linear_predictors(beta, columns)
    if found.converged[0] and is_stationary(problem, family, columns, eta):
        return replace(solution, beta=beta, eta=eta, converged=True)
    return solution
