"""How resamples were drawn."""

import re
from dataclasses import dataclass
from typing import Literal

from tidycv.core.checks import one_of
from tidycv.core.stored import stored

SchemeKind = Literal["folds", "bootstrap", "windows", "permutation"]

# The ids that tidycv's own schemes give.
_IDS: dict[SchemeKind, str] = {
    "bootstrap": r"Bootstrap.*",
    "windows": r"Slice\d+",
    "permutation": r"Permutation\d+",
    "folds": r"(Repeat\d+\.)?(Fold|Row|Group|Resample)\d+|Validation|Test",
}


@stored("scheme")
@dataclass(frozen=True)
class Scheme:
    """How a `Resample` or a `Split` was drawn, which decides how the errors of its scores are estimated.

    `kind` is `"folds"` (any parts drawn without replacement), `"bootstrap"`, `"windows"` (in time) or
    `"permutation"`. `group` names the columns whose rows stayed together. `order_by` names the column of times, and
    is None if windows follow the order of the rows. A window's training rows must be listed in time order.

    >>> tc.bootstrap({"g": list("aabb")}, 2, group="g")["train"][0].scheme
    Scheme(kind='bootstrap', group=('g',), order_by=None)
    """

    kind: SchemeKind = "folds"
    group: tuple[str, ...] = ()
    order_by: str | None = None

    def __post_init__(self) -> None:
        one_of("kind", self.kind, _IDS)


FOLDS = Scheme()


def kind_named_by(resample_id: object) -> SchemeKind | None:
    """The kind of scheme that gives ids like this one. It is the last resort, for where no cell can tell."""
    return next((kind for kind, pattern in _IDS.items() if re.fullmatch(pattern, str(resample_id))), None)
