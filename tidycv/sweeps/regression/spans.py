"""Which columns of a shared design each formula uses, and least squares on those from cross-products.

Formulas come in groups. Within a group they are nested, and each takes a leading block of the group's columns, so
that one Cholesky factor serves them all. Shapes: F folds, G groups, S formulas, p columns.
"""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array
from tidycv.linalg.qr import inverse_roots


@dataclass(frozen=True, eq=False)
class Spans:
    """Formula s uses the first `widths[s]` columns of group `groups[s]`.

    Group g's columns are `basis.T @ rotations[g]`, where `rotations` (G, p, p) has orthonormal columns, then zeros.
    It is None if there is one group, whose columns are the basis itself.
    """

    widths: Array
    groups: Array
    rotations: Array | None = None

    @staticmethod
    def of(columns: list[Array], triangle: Array | None, p: int) -> "Spans":
        """The spans of some lists of design columns, where `design = basis @ triangle`, or is the basis if None."""
        widths = np.array([len(own) for own in columns])
        if all(own.max(initial=-1) < len(own) for own in columns):
            return Spans(np.minimum(widths, p), np.zeros(len(columns), dtype=int))
        rotations = np.zeros((len(columns), p, p))
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            chosen = (np.eye(p) if triangle is None else triangle)[:, [columns[at] for at in alike]].transpose(1, 0, 2)
            rotations[alike, :, :width] = chosen if triangle is None else np.linalg.qr(chosen)[0]
        return Spans(widths, np.arange(len(columns)), rotations)

    @property
    def count(self) -> int:
        """The number of groups."""
        return 1 if self.rotations is None else len(self.rotations)

    def roots(self, products: Array) -> Array:
        """Cross-products (F, p, p) give each group's inverse root, in terms of the basis: (F, G, p, p)."""
        if self.rotations is None:
            return inverse_roots(products)[:, None]
        return self._rotated_roots(products[:, None], self.rotations)

    def roots_of(self, products: Array, formulas: Array) -> Array:
        """The inverse root for each pair of cross-products (B, p, p) and a formula, with zeros past its width."""
        if self.rotations is None:
            return self.cut(inverse_roots(products), formulas)
        return self.cut(self._rotated_roots(products, self.rotations[self.groups[formulas]]), formulas)

    def cut(self, roots: Array, formulas: Array) -> Array:
        return np.where(np.arange(roots.shape[-1]) < self.widths[formulas, None, None], roots, 0)

    @staticmethod
    def _rotated_roots(products: Array, rotations: Array) -> Array:
        rotated = rotations.swapaxes(-1, -2) @ products @ rotations
        is_padding = np.abs(rotations).sum(axis=-2) == 0
        rotated += np.eye(rotated.shape[-1]) * is_padding[..., None]
        return rotations @ inverse_roots(rotated.reshape(-1, *rotated.shape[-2:])).reshape(rotated.shape)

    def sums(self, values: Array) -> Array:
        """Values (F, G, k, p) summed over each formula's columns: (F, S, k)."""
        if self.rotations is not None:  # each formula is a group, whose values are 0 past its width
            return values @ np.ones(values.shape[-1])
        if (self.widths == self.widths[0]).all():
            return values[..., : self.widths[0]].sum(axis=-1)[:, self.groups]
        running = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=running[..., 1:])
        return running[:, self.groups, :, self.widths].swapaxes(0, 1)

    def inflation(self, roots: Array, squares: Array) -> Array:
        """`inflation_of` for each fold and formula, given the columns' sums of squares (F, p): (F, S)."""
        with np.errstate(all="ignore"):
            largest = (self.sums(roots**2) * squares[:, None]).max(axis=-1, initial=0)
        return np.where(np.isnan(largest), np.inf, largest)
