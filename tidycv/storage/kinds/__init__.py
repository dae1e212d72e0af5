"""The table of stored kinds, which is version 1 of the format.

Users' files hold the names of these kinds and of their fields, and nothing else about our classes. When a class
moves or an attribute is renamed, change the class or the `attributes` here, and keep the stored names. When a kind
needs other fields, list the new form under a new name after the old one, which is then only read.
"""

from tidycv.storage.kinds import (
    caret,
    fitters,
    formulas,
    frames,
    models,
    recipes,
    regressions,
    resamples,
    selectors,
    values,
    wrappers,
)

_PARTS = (values, formulas, models, regressions, wrappers, recipes, selectors, fitters, resamples, frames, caret)
KINDS = [kind for part in _PARTS for kind in part.KINDS]
