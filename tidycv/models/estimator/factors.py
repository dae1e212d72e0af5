"""Under `encode="native"`, refuse an estimator that reads a factor's levels as numbers.

Text levels make its fit fail. Levels such as "1" and "2" do not, and no tag tells what a Pipeline does with them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tidycv.core.checks import InputError, SpecError, listing
from tidycv.core.estimators.introspection import is_a, parts_of
from tidycv.core.running.notices import capture_warnings

_FIX = "use encode='matrix', or put a OneHotEncoder for it at the start of a Pipeline"


def _factors(x: Any) -> list[str]:
    """The names of the categorical columns of X, which may also be an array."""
    return [name for name, dtype in x.dtypes.items() if dtype.name == "category"] if hasattr(x, "dtypes") else []


@contextmanager
def explaining_text_levels(x: Any) -> Iterator[None]:
    """Add the likely cause to a plain `ValueError`, which is what NumPy and pandas raise for text that is no number."""
    try:
        yield
    except ValueError as error:
        factors = _factors(x)
        if type(error) is not ValueError or not factors:
            raise
        raise InputError(f"{error}; if the estimator cannot take a factor ({listing(factors)}), {_FIX}") from error


def require_factors_kept(fitted: Any, x: Any, label: str) -> None:
    """Try a row of X with its levels respelled.

    What reads levels takes any new one, or none. What reads numbers takes " 1" for "1" but refuses " level 1", or else
    cannot predict the row at all.
    """
    for name in _factors(x):
        if not all(map(_is_number, x[name].cat.categories)):
            continue
        row = x.iloc[[x[name].notna().argmax()]]
        takes = partial(_predicts, fitted, row, name)
        if takes(" level {}") or (takes("{}") and not takes(" {}")):
            continue
        if not any(is_a(part, "CategoricalNB") for part in parts_of(fitted)):  # which takes its categories as numbers
            raise SpecError(f"{label} would fit the factor {name!r} as a number; {_FIX}")


def _is_number(level: str) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True


def _predicts(fitted: Any, row: Any, name: str, spelling: str) -> bool:
    row = row.copy()
    row[name] = row[name].cat.rename_categories(spelling.format)
    try:
        with capture_warnings():
            fitted.predict(row)
    except Exception:  # a user's own step may raise anything for a level that it does not know
        return False
    return True
