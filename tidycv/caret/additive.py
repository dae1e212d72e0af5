"""caret's `"gam"`, which chooses for itself the terms to smooth."""

from typing import Any

import numpy as np

from tidycv.core.frames import DataLike
from tidycv.core.running.notices import gather_notices
from tidycv.core.stored import stored_fitter
from tidycv.formula.design import Design, design
from tidycv.formula.evaluate import Context
from tidycv.formula.syntax.writing import write_formula
from tidycv.models.protocol import offers
from tidycv.models.smooths.gam import gam

_MOST_LINEAR_VALUES = 10  # caret's cut, which is also the size of a smooth's basis


@stored_fitter
@offers(takes_rows=True)
def caret_gam(
    formula: str,
    data: DataLike,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    weights: str | None = None,
    method: str = "GCV.Cp",
    context: Context | None = None,
) -> Any:
    """`gam`, with a smooth of each number that has many distinct values in these rows, unless `formula` has its own."""
    with gather_notices():  # the fit will give them
        learned = design(formula, data, weights=weights, context=context, specials=["smooth"])
    written = formula if learned.specials else _with_smooths(learned)
    return gam(written, data, family=family, link=link, weights=weights, method=method, context=context)


def _with_smooths(learned: Design) -> str:
    terms, columns_by_term = learned.blueprint.terms, learned.columns_by_term
    assert terms.response
    parts = []
    for term, label, text in zip(terms.terms, terms.labels, terms.written, strict=True):
        columns = learned.x[:, columns_by_term[label]]
        is_one_number = len(term) == 1 and columns.shape[1] == 1
        parts.append(f"s({text})" if is_one_number and len(np.unique(columns)) > _MOST_LINEAR_VALUES else text)
    return write_formula(terms.response.text, parts, terms.carried, terms.intercept)
