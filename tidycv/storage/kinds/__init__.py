"""The hand-written kinds. Most classes need none, since `core.stored` derives theirs.

Users' files hold the names of kinds and of their fields, and nothing else about our classes. Once a name has been
released, it changes only with a new format and a migration.
"""

from tidycv.storage.kinds import formulas, frames, models, resamples, selectors, values

_PARTS = (values, formulas, models, selectors, resamples, frames)
KINDS = [kind for part in _PARTS for kind in part.KINDS]
