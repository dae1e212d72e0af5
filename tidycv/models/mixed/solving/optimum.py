"""Find the least deviance of a mixed model: a few scoring steps in S, and then BFGS in L.

Progress is measured by the fall g' inverse(H) g that a Newton step promises, which has no units. A fall of f leaves
each parameter within about sqrt(f) standard errors of the optimum.
"""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.linalg.qr import r_factor
from tidycv.models.mixed.solving.criterion import Criterion, Point

_CONVERGED = 1e-10
_CONVERGED_IN_ROUNDING = 1e-5  # if no step can be seen to lower the deviance
_MOST_STEPS = 500
SINGULAR = 1e-4
"""A fit is singular if some combination of a term's effects has a smaller relative standard deviation, as in lme4."""


class Optimum(NamedTuple):
    point: Point
    converged: bool
    is_identified: bool
    is_singular: bool


@np.errstate(all="ignore")
def find_optimum(criterion: Criterion) -> Optimum:
    """The start is S = I, whatever the rows, so nothing learned elsewhere can choose between optima."""
    point = criterion.at(np.append(np.eye(criterion.width)[criterion.entries], criterion.start))
    if point is None:
        raise InputError("the likelihood cannot be computed at the start of the fit; use the family's default link")
    information = point.information()
    is_identified = np.abs(np.linalg.eigvalsh(information[: criterion.count, : criterion.count])).min() > 1e-11
    if is_identified:
        point = _by_scoring(criterion, point, information)
    point, converged = _by_bfgs(criterion, point)
    point = _onto_the_boundary(criterion, point)
    return Optimum(point, converged, bool(is_identified), _least_deviation(criterion, point) < SINGULAR)


def inverse_of(matrix: Array) -> Array:
    """The inverse of a symmetric matrix in any units, with its eigenvalues made positive."""
    scale = 1 / np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-150))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    vectors = vectors * scale[:, None]
    return vectors / np.maximum(np.abs(values), 1e-12) @ vectors.T


def _by_scoring(criterion: Criterion, point: Point, information: Array) -> Point:
    """Far from the optimum, the deviance is nearer to what Fisher's scoring expects in S than it is in L."""
    count = criterion.count
    for _ in range(6):
        step = -inverse_of(information) @ point.slope
        if -step @ point.slope < 1:
            break
        root, change = criterion.root(point.parameters), criterion.root(step)
        inverse = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(inverse @ (change + np.tril(change, -1).T) @ inverse.T)
        growth = vectors * np.clip(1 + values, 1 / 16, 100) @ vectors.T
        entries = (root @ np.linalg.cholesky(growth))[criterion.entries]
        trial = criterion.at(np.append(entries, point.parameters[count:] + step[count:]))
        if trial is None or trial.deviance >= point.deviance:
            break
        point, information = trial, trial.information()
    return point


def rough_hessian(criterion: Criterion, point: Point) -> Array:
    """The information in the parameters, plus the curvature of L L' in the directions in which S should shrink.

    The gradient in L is 0 wherever L is, even if S should grow. This matrix vanishes there too, so the promised fall
    does not, and such a point never passes for the optimum.
    """
    jacobian, count = criterion.jacobian(point.parameters), criterion.count
    hessian = jacobian.T @ point.information() @ jacobian
    slope = criterion.root(point.slope)
    values, vectors = np.linalg.eigh(slope + slope.T)
    shrinking = vectors * np.maximum(values, 0) @ vectors.T
    hessian[:count, :count] += np.einsum("iab,jab->ij", criterion.units, shrinking @ criterion.units)
    return hessian + np.diag(1e-10 / (1 + point.parameters**2))


def _by_bfgs(criterion: Criterion, point: Point) -> tuple[Point, bool]:
    """When BFGS can go no further, it starts afresh from `rough_hessian`, which must agree that this is the end."""
    gradient = criterion.gradient(point)
    inverse, is_fresh = inverse_of(rough_hessian(criterion, point)), True
    for _ in range(_MOST_STEPS):
        step = -inverse @ gradient
        fall = -step @ gradient
        is_there = fall < _CONVERGED * (10 if is_fresh else 1)
        trial = None if is_there else _along(criterion, point, step, inverse)
        if trial is None and is_fresh:
            return point, bool(fall < _CONVERGED_IN_ROUNDING)
        if trial is None:
            inverse, is_fresh = inverse_of(rough_hessian(criterion, point)), True
            continue
        moved, turned = trial.parameters - point.parameters, criterion.gradient(trial) - gradient
        point, gradient = trial, gradient + turned
        is_fresh = moved @ turned <= 0  # the deviance curves downwards here
        if is_fresh:
            inverse = inverse_of(rough_hessian(criterion, point))
        else:
            across = np.eye(len(moved)) - np.outer(moved, turned) / (moved @ turned)
            inverse = across @ inverse @ across.T + np.outer(moved, moved) / (moved @ turned)
    return point, False


def _along(criterion: Criterion, point: Point, step: Array, inverse: Array) -> Point | None:
    """A better point along a step. Where rounding hides the change in deviance, a smaller gradient shows it."""
    fall = float(-step @ criterion.gradient(point))
    length = min(1, (1 + np.abs(point.parameters).max()) / np.abs(step).max())
    for _ in range(25):
        trial = criterion.at(point.parameters + length * step)
        if trial is not None:
            rise, gradient = trial.deviance - point.deviance, criterion.gradient(trial)
            is_flatter = gradient @ inverse @ gradient < fall / 2
            if rise < -1e-4 * length * fall or (is_flatter and max(rise, fall) < 1e-3):
                return trial
        if length * fall < _CONVERGED:
            break
        length /= 3
    return None


def _least_deviation(criterion: Criterion, point: Point) -> float:
    return float(np.linalg.svd(criterion.root(point.parameters), compute_uv=False).min())


def _onto_the_boundary(criterion: Criterion, point: Point) -> Point:
    """The search only comes near a variance of 0. Make it exactly 0, if that is no worse."""
    for term in criterion.terms:
        root = criterion.root(point.parameters)
        vectors, deviations, _ = np.linalg.svd(root[term[:, None], term])
        is_small = deviations < 1e-3
        if not is_small.any():
            continue
        root[term[:, None], term] = r_factor((vectors * np.where(is_small, 0, deviations)).T).T
        trial = criterion.at(np.append(root[criterion.entries], point.parameters[criterion.count :]))
        if trial is not None and trial.deviance <= point.deviance + 1e-8 + 1e-14 * abs(point.deviance):
            point = trial
    return point
