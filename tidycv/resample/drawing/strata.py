"""Strata, formed as rsample forms them, except that rare ones are kept."""

from dataclasses import dataclass

import numpy as np

from tidycv.core.arrays import Array, rows_by_code
from tidycv.core.checks import SpecError
from tidycv.core.frames import to_floats
from tidycv.core.levels import Factor, as_factor, is_text, quantile_bins
from tidycv.core.misread import check_labels
from tidycv.core.rng import Rng
from tidycv.core.running.notices import warn
from tidycv.resample.units import SamplingUnits

_MOST_CLASSES = 5  # a numeric column with more values than this is binned
_MOST_BINS, _ROWS_PER_BIN = 4, 20
RARE = 0.1  # rsample dissolves a class that has less than this share of the rows


@dataclass(frozen=True, eq=False)
class Strata:
    """The stratum of each row.

    `rare` says that rsample would dissolve some class. We keep that class balanced, and so draw other rows than R.
    """

    factor: Factor
    rare: bool = False

    @property
    def count(self) -> int:
        return len(self.factor.levels)

    def draw_codes(self, rng: Rng) -> Array:
        """Each row's stratum. As in rsample, rows with a missing value join strata at random."""
        codes = self.factor.codes.copy()
        missing = np.flatnonzero(codes < 0)
        codes[missing] = rng.sample(self.count, len(missing), replace=True)
        return codes

    def draw_members(self, units: SamplingUnits, rng: Rng) -> list[Array]:
        """The units of each stratum. A group belongs to the rarest stratum among its rows."""
        codes = self.draw_codes(rng)
        if units.codes is not None:
            by_size = np.argsort(np.bincount(codes, minlength=self.count), kind="stable")
            rarest = np.full(units.count, self.count)
            np.minimum.at(rarest, units.codes, np.argsort(by_size)[codes])
            codes = by_size[rarest]
        return [members for members in rows_by_code(codes, self.count) if len(members)]


def strata_of(units: SamplingUnits, name: str | None, rare_below: float = RARE) -> Strata | None:
    """The strata that column `name` defines: its classes, or up to four quantile bins of its numbers."""
    if name is None:
        return None
    values = check_labels(units.column(name, "strata"), "strata", codes=False)
    n = len(values)
    if not is_text(values):
        numbers = to_floats(values)
        if len(np.unique(numbers[~np.isnan(numbers)])) > _MOST_CLASSES:
            bins = min(_MOST_BINS, n // _ROWS_PER_BIN)
            if bins >= 2:
                return Strata(quantile_bins(numbers, np.arange(bins + 1) / bins))
            warn(f"{n} rows are too few to stratify by the numbers in {name!r}, so they are drawn as one stratum")
            return Strata(Factor(np.zeros(n, dtype=np.int64), ("all",)))
    factor = as_factor(values).in_text_order()
    if not factor.levels:
        raise SpecError(f"strata {name!r} has only missing values; choose another column")
    return Strata(factor, rare=bool(np.bincount(factor.codes + 1)[1:].min() / n < rare_below))
