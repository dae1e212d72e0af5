"""Contrasts and products of columns, by formulaic. It receives arrays under made-up names, never users' text."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.running.notices import importing


@dataclass(frozen=True)
class Contrast:
    """How a factor becomes columns: `treatment` against the level at position `base`, `sum`, `helmert` or `poly`."""

    name: str = "treatment"
    base: int = 0

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        """What R appends to a factor's name for each of its columns."""
        if self.name == "treatment":
            return [*levels[: self.base], *levels[self.base + 1 :]]
        if self.name == "poly":
            return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels)))][: len(levels) - 1]
        return [str(number) for number in range(1, len(levels))]


@lru_cache(maxsize=64)
def contrasts(count: int, contrast: Contrast | None) -> Any:
    """The coding of `count` levels as a sparse matrix with a row per level. None gives a column for every level."""
    with importing():
        from formulaic.transforms import contrasts as known
        from scipy.sparse import csr_array

    if contrast is None or contrast.name == "treatment":
        scheme = known.TreatmentContrasts(contrast.base if contrast else 0)
    else:
        scheme = {"sum": known.SumContrasts, "helmert": known.HelmertContrasts, "poly": known.PolyContrasts}[
            contrast.name
        ]()
    matrix = scheme.get_coding_matrix(list(range(count)), reduced_rank=contrast is not None, sparse=True)
    return csr_array(matrix, dtype=float)


@lru_cache(maxsize=64)
def _dense_contrasts(count: int, contrast: Contrast | None) -> Array:
    return contrasts(count, contrast).T.toarray(order="C")


def code_levels(codes: Array, count: int, contrast: Contrast | None, out: Array | None = None) -> Array:
    """The columns that stand for a factor, with shape (columns, rows). A missing code gets the last level's values."""
    table = (_dense_contrasts if count <= 100 else _dense_contrasts.__wrapped__)(count, contrast)
    return np.take(table, codes, axis=1, mode="wrap", out=out)


def interactions(terms: Sequence[Sequence[Array]]) -> Array:
    """For each term in turn, every product of one column from each of its blocks, the first block running fastest."""
    with importing():
        import pandas as pd
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.materializers import PandasMaterializer
        from formulaic.parser.types import Factor, Term

    context: dict[str, Any] = {}

    def factor(block: Array) -> Factor:
        context[name := f"v{len(context)}"] = dict(enumerate(block))
        return Factor(name, eval_method="lookup", kind="numerical")

    formula = SimpleFormula([Term([factor(block) for block in term]) for term in terms], _ordering="none")
    spec = ModelSpec(formula=formula, ensure_full_rank=False, na_action="ignore", output="numpy")
    rows = pd.DataFrame(index=pd.RangeIndex(terms[0][0].shape[1]))
    with np.errstate(all="ignore"):
        return np.asarray(PandasMaterializer(rows, context=context).get_model_matrix(spec)).T


def product_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """The names of the columns of one term of `interactions`."""
    return [":".join(reversed(names)) for names in itertools.product(*reversed(parts))]
