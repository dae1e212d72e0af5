"""How sure the estimates of a mixed model are. Derivatives are central differences of the exact gradient."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.conforms import Matrix
from tidycv.core.stored import stored
from tidycv.models.mixed.equations import Equations
from tidycv.models.mixed.solving.criterion import Criterion, Point
from tidycv.models.mixed.solving.elimination import sandwich
from tidycv.models.mixed.solving.gaussian import Gaussian
from tidycv.models.mixed.solving.optimum import rough_hessian


@stored("mixed_errors")
@dataclass(frozen=True, eq=False)
class Errors:
    """With p fixed effects, and for each grouping k columns and m levels:

    root: (p, p). `root @ root.T` is the covariance of the fixed effects.
    wobble: (any, p, p). For u = root' x, the variance u'u of x' beta is itself an estimate, and its variance is the sum
    of the squares of u' wobble u. It is empty where tests use the normal distribution.
    conditional: (k, k, m) for each grouping, the covariance of each level's effects given the fixed ones.
    shrinkage: (p, k, m) for each grouping, the fall in those effects for a unit rise in each fixed one.
    """

    root: Matrix
    wobble: np.ndarray
    conditional: list[np.ndarray]
    shrinkage: list[np.ndarray]

    @np.errstate(all="ignore")
    def df(self, contrasts: Array) -> Array:
        """Satterthwaite's degrees of freedom, 2 v^2 / var(v), for contrasts (p, any) of the fixed effects."""
        whitened = self.root.T @ contrasts
        spread = sum((((part @ whitened) * whitened).sum(axis=0) ** 2 for part in self.wobble), 0.0)
        return np.nan_to_num(2 * (whitened**2).sum(axis=0) ** 2 / spread, nan=np.inf, posinf=np.inf)


class _Neighbours(NamedTuple):
    """What is needed of the points on both sides of the optimum, as differences per unit of each parameter."""

    hessian: Array
    vcov_slopes: Array


def _differences(criterion: Criterion, point: Point) -> _Neighbours:
    """Each step is a hundredth of a standard error, or less."""
    reaches = 0.01 / np.sqrt(np.abs(rough_hessian(criterion, point).diagonal()))
    reaches = np.minimum(reaches, 1e-3 * (1 + np.abs(point.parameters)))
    rows, slopes = [], []
    for reach, step in zip(reaches, np.diag(reaches), strict=True):
        above, below = criterion.at(point.parameters + step), criterion.at(point.parameters - step)
        if above is None or below is None:
            raise InputError(
                "the likelihood cannot be computed round this fit, so it has no standard errors; check that the "
                "response varies within the groups, and use the family's default link"
            )
        rows.append((criterion.gradient(above) - criterion.gradient(below)) / (2 * reach))
        if isinstance(criterion, Gaussian):
            slopes.append((criterion.vcov(above) - criterion.vcov(below)) / (2 * reach))
    return _Neighbours((np.array(rows) + np.array(rows).T) / 2, np.array(slopes))


def _root_of_inverse(hessian: Array, point: Point) -> Array:
    """R with R R' = 2 inverse(hessian), for the entries of L. Directions in which the deviance is flat are left out."""
    scale = 1 + np.abs(point.parameters[: len(hessian)])
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    is_curved = values > 1e-6
    return scale[:, None] * vectors[:, is_curved] * np.sqrt(2 / values[is_curved])


def _spectral_root(matrix: Array, power: float) -> Array:
    """A root of a positive definite matrix, or with a `power` of -1 of its inverse."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(np.abs(values), 1e-300) ** (power / 2)


@np.errstate(all="ignore")
def errors_of(equations: Equations, point: Point, weights: Array) -> Errors:
    """`weights` are the rows' expected information.

    As in lme4, a linear model takes S as known, and any other uses the Hessian in all its parameters.
    """
    criterion = equations.criterion
    count, p = criterion.count, len(criterion.basis)
    hessian, vcov_slopes = _differences(criterion, point)
    of_covariance = _root_of_inverse(hessian[:count, :count], point)
    if isinstance(criterion, Gaussian):
        root = _spectral_root(criterion.vcov(point), 1)
        inverse = np.linalg.inv(root)
        by_covariance = inverse @ np.tensordot(of_covariance.T, vcov_slopes, 1) @ inverse.T
        # The residual variance is profiled out, and adds the wobble of a chi-squared.
        wobble = np.concatenate([by_covariance, np.eye(p)[None] * np.sqrt(2 / criterion.df)])
    else:
        shared = hessian[count:, :count] @ of_covariance
        root = _spectral_root(hessian[count:, count:] / 2 - shared @ shared.T / 4, -1)
        wobble = np.empty((0, p, p))
    shrinkage = np.tensordot(np.linalg.inv(equations.to_beta).T, shrinkage_of(criterion, point, weights), 1)
    return Errors(equations.to_beta @ root, wobble, _conditional(criterion, point), equations.effects(shrinkage))


def shrinkage_of(criterion: Criterion, point: Point, weights: Array) -> Array:
    """The random effects that each column of the basis would get as a response: (p, q)."""
    return point.elimination.solve(criterion.layout.sums(criterion.basis, weights))[0]


def _conditional(criterion: Criterion, point: Point) -> list[Array]:
    stacks = dict(zip(criterion.layout.blocks, point.elimination.curvature.covariances, strict=True))
    return [
        point.dispersion * sandwich(transform, stacks[home.block][home.columns[:, None], home.columns, home.levels])
        for transform, home in zip(criterion.transforms, criterion.layout.homes, strict=True)
    ]


def hat_values(criterion: Criterion, point: Point, weights: Array) -> Array:
    """How much each row's fitted value follows its own response, through the fixed and the random effects."""
    layout, basis = criterion.layout, criterion.basis
    left = basis - layout.on_rows(shrinkage_of(criterion, point, weights))
    through_fixed = _spectral_root((left * weights) @ basis.T, -1).T @ left
    through_random = layout.row_variances(point.elimination.curvature.where_products)
    return weights * (through_random + (through_fixed**2).sum(axis=0))
