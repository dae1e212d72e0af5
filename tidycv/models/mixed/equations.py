"""From a regression's arrays and its random terms to the criterion that a mixed model minimizes."""

from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError
from tidycv.core.rows import Rows
from tidycv.linalg.qr import QRFactor, factorize, invert_triangle
from tidycv.models.mixed.groupings import Grouping, learn_groupings
from tidycv.models.mixed.solving.criterion import Criterion, Point
from tidycv.models.mixed.solving.gaussian import Gaussian
from tidycv.models.mixed.solving.laplace import Laplace
from tidycv.models.mixed.solving.layout import RandomDesign
from tidycv.models.regression.families import Family
from tidycv.models.regression.solving.problem import Problem
from tidycv.resample.copies import Draws


class Equations(NamedTuple):
    """A criterion, and the way back to the user's units: coefficients b on its basis are `origin + to_beta @ b`."""

    criterion: Criterion
    groupings: list[Grouping]
    qr: QRFactor
    to_beta: Array
    origin: Array

    def effects(self, values: Array) -> list[Array]:
        """Effects (..., q) as (..., k, levels) for each grouping."""
        layout = self.criterion.layout
        parts = dict(zip(layout.blocks, layout.parts(values), strict=True))
        pairs = zip(self.criterion.transforms, layout.homes, strict=True)
        return [transform @ parts[home.block][..., home.columns, home.levels] for transform, home in pairs]

    def covariances(self, point: Point) -> list[Array]:
        """The covariance (k, k) of a level's effects, for each grouping."""
        root, found = self.criterion.root(point.parameters), []
        for transform in self.criterion.transforms:
            own, root = transform @ root[: len(transform)], root[len(transform) :]
            found.append(point.dispersion * own @ own.T)
        return found


def equations_of(problem: Problem, data: Rows, family: Family, draws: Draws | None, *, reml: bool) -> Equations:
    """`data` are the rows of `problem`. Fixed columns are aliased as in `lm`."""
    groupings, designs = learn_groupings(problem.blueprint, data, problem.rows, draws)
    rows = len(problem.y)
    qr = factorize(problem.augmented, problem.weights if family.is_linear else None, 1e-7)
    if not family.is_linear:
        columns = problem.columns[qr.kept] if qr.aliasing else problem.columns
        to_beta = invert_triangle(qr.r) * np.sqrt(rows)
        offset = np.zeros(rows) + problem.shift
        laplace = Laplace(designs, to_beta.T @ columns, family, problem.y, problem.prior, offset)
        return Equations(laplace, groupings, qr, to_beta, np.zeros(len(columns)))
    require_replicates(designs, rows)
    plain = LeastSquares.of(problem, qr)
    log_scale = -2 * np.log(np.abs(plain.to_beta.diagonal())).sum()
    gaussian = Gaussian(designs, plain.columns, problem.weights, log_scale, reml=reml)
    return Equations(gaussian, groupings, qr, plain.to_beta, plain.origin)


class LeastSquares(NamedTuple):
    """The fit without random effects, whose coefficients are `origin`.

    `columns` (p + 1, rows) are a basis of the fixed columns, and then the residual. That stands in for the response,
    so that the cross-products keep their digits.
    """

    columns: Array
    to_beta: Array
    origin: Array

    @staticmethod
    def of(problem: Problem, qr: QRFactor) -> "LeastSquares":
        rows = len(problem.y)
        kept = problem.columns[qr.kept] if qr.aliasing else problem.columns
        whitener = invert_triangle(qr.r)
        to_beta, origin = whitener * np.sqrt(rows), whitener @ qr.effects
        columns = np.empty((len(kept) + 1, rows))
        np.matmul(to_beta.T, kept, out=columns[:-1])
        columns[-1] = residual = problem.augmented[-1] - origin @ kept
        if len(kept) >= rows or problem.weigh(residual) @ residual <= 1e-28 * qr.products[-1, -1]:
            raise InputError(
                f"the fixed terms of {problem.blueprint.formula} fit every row exactly, so there is no variance left "
                "to share out; use fewer terms, or a response that varies"
            )
        return LeastSquares(columns, to_beta, origin)


def require_replicates(designs: list[RandomDesign], rows: int) -> None:
    """Refuse, as lme4 does, a linear model with a term that could fit every row."""
    for design in designs:
        if design.levels == rows:
            raise InputError(
                f"the grouping factor {design.name} has a level for each row, so its variance cannot be told from "
                "the residual one; drop its term"
            )
        if (effects := design.levels * np.bincount(design.terms).max()) >= rows:
            raise InputError(
                f"a term of {design.name} has {effects:,} random effects for {rows:,} rows, so their variance cannot "
                f"be told from the residual one; drop a slope, as in (1 | {design.name})"
            )
