"""Smooth terms: their columns on any rows, and their penalties.

A term's functions are all the products of one function from each margin's basis. The first is constant, so the term is
centred by dropping that and subtracting each other's mean. That changes no penalty, and so each stays diagonal.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from tidycv.core.arrays import Array, offsets_of
from tidycv.core.checks import InputError, SpecError
from tidycv.core.conforms import Count, Matrix, Names, Vector
from tidycv.core.stored import stored
from tidycv.formula.blueprint import Shape
from tidycv.formula.syntax.parser import Node
from tidycv.models.smooths.requests import Margin, Request, Support
from tidycv.models.smooths.splines import Basis, Spline, cubic_basis, diagonalized
from tidycv.models.smooths.thin_plate import ThinPlate, thin_plate_basis

_MOST_SHOWN = 400


@stored("smooth")
@dataclass(frozen=True, eq=False)
class Smooth:
    """A term as learned. It has a curve for each of `labels`: one, or one for each level of a factor `by`.

    `means` are those of its functions but the first, unless it is not centred. `codes` gives each curve's level.
    `shown` has some of each curve's training points (variables, points), for plots.
    """

    labels: Names
    variables: Names
    margins: tuple[Spline | ThinPlate, ...]
    means: Vector | None
    by: str | None
    codes: tuple[Count, ...]
    shown: tuple[Matrix, ...]

    @property
    def curve_width(self) -> int:
        return math.prod(margin.width for margin in self.margins) - (self.means is not None)

    @property
    def width(self) -> int:
        return len(self.labels) * self.curve_width

    def curve_columns(self, points: Array) -> Array:
        """The columns of one curve at `points` (variables, rows): (curve_width, rows)."""
        return self._centred(_products(self.margins, points))

    def _centred(self, products: Array, out: Array | None = None) -> Array:
        if self.means is None:
            return np.positive(products, out=out)
        # The products lie row by row in memory, and BLAS turns them round far more quickly than a copy does.
        out = np.matmul(np.eye(len(products))[1:], products, out=out)
        out -= self.means[:, None]
        return out

    def write_columns(self, out: Array, values: Mapping[str, Array], products: Array | None = None) -> None:
        """Fill `out` (width, rows), given the `values` of each variable, and its functions there if they are known."""
        if products is None:
            products = _products(self.margins, np.array([values[name] for name in self.variables]))
        if self.by is None:
            self._centred(products, out)
            return
        curve, by = self._centred(products), values[self.by]
        factors = [by == code for code in self.codes] or [by]
        for own, factor in zip(np.split(out, len(factors)), factors, strict=True):
            np.multiply(curve, factor, out=own)

    def _is_sound(self) -> bool:
        return (
            len(self.labels) == len(self.shown) == max(len(self.codes), 1)
            and {sum(margin.dimension for margin in self.margins), *map(len, self.shown)} == {len(self.variables)}
            and (self.means is None or len(self.means) == self.curve_width)
        )


def _products(margins: Sequence[Spline | ThinPlate], points: Array) -> Array:
    """Every product of one function from each margin, with the last margin running fastest."""
    starts = offsets_of([margin.dimension for margin in margins])
    parts = [
        margin.at(points[start : start + margin.dimension]) for margin, start in zip(margins, starts, strict=False)
    ]
    return reduce(lambda left, right: (left[:, None] * right).reshape(len(left) * len(right), -1), parts)


class Learned(NamedTuple):
    """A `smooth` with the diagonals of one curve's `penalties`.

    Column j of `of_mgcv` holds the coefficients of mgcv's column j of a curve.
    """

    smooth: Smooth
    penalties: Array
    of_mgcv: Array

    @property
    def log_volume(self) -> float:
        """The log-determinant of the unpenalized functions in mgcv's coefficients, which is a constant in REML."""
        free = np.linalg.inv(self.of_mgcv)[:, self.penalties.sum(axis=0) == 0]
        return len(self.smooth.labels) * np.linalg.slogdet(free.T @ free)[1] / 2


class TermRows:
    """The training rows of one requested term. `values` and `shapes` are under the text of each variable."""

    def __init__(self, request: Request, values: Mapping[str, Array], shapes: Mapping[str, Shape]) -> None:
        self.request, self.values = request, values
        for node in request.variables:
            _require_numbers(node, shapes[node.text], request)
        self.points = [np.array([values[node.text] for node in one.variables], float) for one in request.margins]
        self.distinct = [_distinct(points) for points in self.points]
        self.codes: tuple[int, ...] = ()
        self.labels: Names = (request.label,)
        self.is_centred = True
        if request.by is None:
            return
        shape = shapes[request.by.text]
        if shape.levels is not None and shape.kind != "logical":
            # An ordered factor has no curve for its first level, so that the others are differences from that.
            self.codes = tuple(range(shape.kind == "ordered", len(shape.levels)))
            self.labels = tuple(request.label + shape.levels[code] for code in self.codes)
        else:
            _require_numbers(request.by, shape, request)
            self.is_centred = bool(np.ptp(values[request.by.text]) == 0)

    @property
    def support(self) -> Support:
        return Support(self.request, [points.shape[1] for points in self.distinct], len(self.labels), self.is_centred)

    def learn(self, out: Array) -> Learned:
        """Learn the term, and write its training columns to `out`."""
        request = self.request
        bases = [self._basis(*parts) for parts in zip(request.margins, self.points, self.distinct, strict=True)]
        points, margins = np.vstack(self.points), tuple(basis.functions for basis in bases)
        products = _products(margins, points)
        means = products @ np.full(points.shape[1], 1 / points.shape[1])
        penalties = _penalties(request.margins, bases)
        of_mgcv = reduce(np.kron, [basis.of_mgcv for basis in bases])
        if request.margins[0].basis == "tp" and not request.is_tensor:  # mgcv gives these a mean square of 1
            of_mgcv = of_mgcv / np.sqrt((products @ products.T @ of_mgcv * of_mgcv).sum(axis=0) / points.shape[1])
        if self.is_centred:
            summing_to_zero = np.linalg.qr((means @ of_mgcv)[:, None], mode="complete")[0][:, 1:]
            of_mgcv, penalties = (of_mgcv @ summing_to_zero)[1:], penalties[:, 1:]
        by = request.by.text if request.by else None
        own_points = [points[:, self.values[by] == code] for code in self.codes] if by and self.codes else [points]
        smooth = Smooth(
            labels=self.labels,
            variables=tuple(node.text for node in request.variables),
            margins=margins,
            means=means[1:] if self.is_centred else None,
            by=by,
            codes=self.codes,
            shown=tuple(map(_some_of, own_points)),
        )
        smooth.write_columns(out, self.values, products)
        return Learned(smooth, penalties, of_mgcv)

    def _basis(self, margin: Margin, points: Array, distinct: Array) -> Basis:
        if margin.basis != "tp":
            return cubic_basis(distinct[0], margin.k, is_cyclic=margin.basis == "cc")
        if len(points) == 2 and (np.ptp(points, axis=1).min() == 0 or abs(np.corrcoef(points)[0, 1]) > 1 - 1e-12):
            raise InputError(f"the points of {self.request.label} lie on a line; smooth one of its variables alone")
        if (basis := thin_plate_basis(points, distinct, margin.k)) is None:
            raise InputError(
                f"the values of {self.request.label} are too unevenly spread for a thin plate basis, as when one lies "
                "far from the rest; drop such rows, transform the variable, or use bs = 'cr' or te"
            )
        return _by_values(basis, points.min(), points.max()) if self.request.is_tensor else basis


def _require_numbers(node: Node, shape: Shape, request: Request) -> None:
    if shape.levels is not None and shape.kind != "logical":
        raise SpecError(
            f"{request.label} needs numbers, but {node.text} has levels; add it as a plain term, or for a curve in "
            f"each level write s(x, by = {node.text})"
        )
    if shape.suffixes:
        raise SpecError(f"{request.label} needs one column for each variable, but {node.text} has several; use one")


def _distinct(points: Array) -> Array:
    """The distinct columns of one or two rows, sorted."""
    if len(points) == 1:
        return np.unique(points)[None]
    pairs = np.unique(points[0] + 1j * points[1])
    return np.array([pairs.real, pairs.imag])


def _some_of(points: Array) -> Array:
    """Every few points, and those where a variable is least or greatest."""
    if points.shape[1] <= _MOST_SHOWN:
        return points
    spaced = np.linspace(0, points.shape[1] - 1, _MOST_SHOWN).astype(int)
    return points[:, np.concatenate([spaced, points.argmin(axis=1), points.argmax(axis=1)])]


def _by_values(basis: Basis, low: float, high: float) -> Basis:
    """A thin plate margin whose coefficients are its values at even steps, which `te` penalizes along the others."""
    steps = np.linspace(0, 1, len(basis.roughness))
    through = np.linalg.inv(basis.functions.at(low + (high - low) * steps[None]).T)
    straight = np.column_stack([np.ones(len(steps)), steps])
    return diagonalized(basis.functions.combined(through), (through.T * basis.roughness) @ through, straight)


def _penalties(margins: Sequence[Margin], bases: Sequence[Basis]) -> Array:
    """For each margin that is not fixed, the roughness of each product along that margin: (penalties, products)."""
    along = np.meshgrid(*(basis.roughness for basis in bases), indexing="ij")
    return np.array([grid.ravel() for grid in along])[[not margin.is_fixed for margin in margins]]
