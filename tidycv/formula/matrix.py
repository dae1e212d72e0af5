"""Contrasts and products of columns, by formulaic. It receives arrays under made-up names, never users' text."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tidycv.core.arrays import Array


@lru_cache(maxsize=64)
def contrasts(count: int, ordered: bool, full: bool) -> Any:
    """The coding of `count` levels as a sparse matrix with a row per level: treatment, or polynomial if `ordered`."""
    from formulaic.transforms.contrasts import PolyContrasts, TreatmentContrasts
    from scipy.sparse import csr_array

    scheme = PolyContrasts() if ordered and not full else TreatmentContrasts()
    return csr_array(scheme.get_coding_matrix(list(range(count)), reduced_rank=not full, sparse=True), dtype=float)


@lru_cache(maxsize=64)
def _dense_contrasts(count: int, ordered: bool, full: bool) -> Array:
    return contrasts(count, ordered, full).T.toarray(order="C")


def code_levels(codes: Array, count: int, ordered: bool, full: bool, out: Array | None = None) -> Array:
    """The columns that stand for a factor. A missing code gets those of the last level."""
    table = (_dense_contrasts if count <= 100 else _dense_contrasts.__wrapped__)(count, ordered, full)
    return np.take(table, codes, axis=1, mode="wrap", out=out)


def level_suffixes(levels: Sequence[str], ordered: bool, full: bool) -> Sequence[str]:
    """What R appends to a factor's name for each of its columns."""
    if full or not ordered:
        return levels if full else levels[1:]
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels)))][: len(levels) - 1]


def interactions(terms: Sequence[Sequence[Array]]) -> Array:
    """For each term in turn, every product of one column from each of its blocks, the first block running fastest."""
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
