"""Some rows of a frame, held as row numbers."""

import unicodedata
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tidycv.core.arrays import Array, at_rows, complement
from tidycv.core.checks import RowError, SpecError
from tidycv.core.frames import DataLike, as_frame, column, nan_as_null
from tidycv.core.scheme import Scheme
from tidycv.core.variables import Numbers, Variable, from_series, take


class Resample:
    """Some rows of a frame, held as row numbers. It is a cell of a resamples frame, and goes wherever data goes.

    `.data` is the whole frame, `.idx` the row numbers, and `.to_polars()` the rows themselves. `.scheme` says how
    they were drawn; it is None in a file from before tidycv 0.3.

    >>> tc.crossv_loo(tc.datasets.cubic())["train"][0]
    <Resample 24 of 25>
    """

    __slots__ = ("data", "inverted", "nested_in", "rows", "scheme")

    def __init__(self, data: pl.DataFrame, rows: Array, inverted: bool = False, scheme: Scheme | None = None) -> None:
        self.data = data
        self.rows = rows
        self.scheme = scheme
        # If `inverted`, `rows` holds the distinct rows that are left out. Leave-one-out then takes linear memory.
        self.inverted = inverted
        # Growing windows share an object here. Of two cells that share one, the shorter is the start of the longer.
        self.nested_in: object = None

    @property
    def idx(self) -> Array:
        """The row numbers, from 0."""
        return complement(self.rows, self.data.height) if self.inverted else self.rows.copy()

    def to_polars(self) -> pl.DataFrame:
        """The rows, as a frame."""
        return self.data[self.idx]

    def __len__(self) -> int:
        return self.data.height - len(self.rows) if self.inverted else len(self.rows)

    def __repr__(self) -> str:
        return f"<Resample {len(self):,} of {self.data.height:,}>"


class Rows:
    """The rows that a model sees, whose columns it reads by name as variables.

    Each column is converted on first use, and all the subsets of one frame share that work. `scheme` says how a
    training part was drawn. Rows that were made from others, as by a recipe, have those as their `source`, row for row.
    """

    scheme: Scheme | None = None
    source: "Rows | None" = None

    def __init__(self, frame: pl.DataFrame, rows: Array | None = None, whole: "Rows | None" = None) -> None:
        self.frame, self.rows, self._whole = frame, rows, whole
        self._columns: dict[str, Variable] = {}
        self._remembered: dict[Hashable, Any] = {}

    @staticmethod
    def of(data: DataLike, *, empty: bool = False) -> "Rows":
        """Any data as `Rows`. It must have rows, unless `empty` allows none."""
        if isinstance(data, Rows):
            return data
        if isinstance(data, Resample):
            return Rows(data.data).subset(data.idx, data.scheme)
        return Rows(as_frame(data, empty=empty))

    def subset(self, rows: Array, scheme: Scheme | None = None) -> "Rows":
        """Some rows, numbered as in the whole frame."""
        part = Rows(self.frame, rows, self.whole)
        part.scheme = scheme or self.scheme
        return part

    def followed_by(self, other: "Rows") -> "Rows":
        """These rows, then some others of the same frame."""
        assert self.frame is other.frame
        return self.subset(np.concatenate((self.idx, other.idx)))

    @property
    def idx(self) -> Array:
        """The row numbers in the whole frame."""
        return np.arange(self.frame.height) if self.rows is None else self.rows

    def remember(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Compute something from these rows once, however many candidates ask for it."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    @property
    def whole(self) -> "Rows":
        """All the rows of the frame."""
        return self._whole or self

    def bare(self) -> "Rows":
        """The same rows, without the converted columns."""
        return Rows(self.frame) if self.rows is None else Rows(self.frame).subset(self.rows)

    def __bool__(self) -> bool:
        return True  # even without rows

    def __len__(self) -> int:
        return self.frame.height if self.rows is None else len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.to_polars().select(pl.exclude(pl.Object)),)

    def to_polars(self) -> pl.DataFrame:
        return self.frame if self.rows is None else self.frame[self.rows]

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each column, keyed by that name and by its two Unicode spellings of accented letters."""
        if self._whole:
            return self._whole.names
        own = {name: name for name in self.frame.columns}
        accented = [name for name in own if not name.isascii()]
        return {unicodedata.normalize(form, name): name for name in accented for form in ("NFC", "NFD")} | own

    def __getitem__(self, name: str) -> Variable:
        if name not in self._columns:
            if self._whole and self.rows is not None:
                self._columns[name] = take(self._whole[name], self.rows)
            else:
                self._columns[name] = from_series(self.frame.get_column(self.names[name]))
        return self._columns[name]

    def missing(self, name: str) -> Array:
        """Where a column of any type is missing."""
        values = self.frame.get_column(self.names[name])
        flags = self.whole.remember(("missing", name), lambda: nan_as_null(values).is_null().to_numpy())
        return at_rows(flags, self.rows)

    def row_error(self, flags: Array, problem: str, fix: str) -> RowError:
        """An error that names the first of the flagged rows, by its number in the whole frame."""
        row = int(flags.argmax() if self.rows is None else self.rows[flags].min())
        return RowError(f"{problem} in row {row}; {fix}", row)

    def weights(self, name: str | None) -> Array | None:
        """The column of weights that `name` names, with NaN for missing."""
        if name is None:
            return None
        column(self.frame, name, "weights")
        value = self[name]
        if not isinstance(value, Numbers):
            raise SpecError(f"weights {name!r} is text; read or cast the column as numbers")
        if (bad := (value.values < 0) | np.isinf(value.values)).any():
            raise self.row_error(bad, f"weights {name!r} is negative or infinite", "use finite weights of at least 0")
        return value.values


class AlteredRows(Rows):
    """A whole frame's rows with one column replaced. All the versions of one `original` convert the others once."""

    def __init__(self, original: Rows, replacement: pl.Series) -> None:
        frame = original.frame.clone()
        super().__init__(frame.replace_column(frame.get_column_index(replacement.name), replacement))
        self.original, self.altered = original, replacement.name

    @property
    def names(self) -> dict[str, str]:
        return self.original.names

    def __getitem__(self, name: str) -> Variable:
        return super().__getitem__(name) if self.names[name] == self.altered else self.original[name]
