"""The columns of resamples frames and results frames."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, KindError, brief, listing

RESAMPLES_COLUMNS = ("id", "repeat", "train", "test")
DROPPED = "dropped_after"  # only a race has this column
_FIT_COLUMNS = ("model", "n_train", "set", "predictions", "error")
RESULTS_COLUMNS = ("candidate", "formula", *RESAMPLES_COLUMNS, *_FIT_COLUMNS, DROPPED)
SCORE_COLUMNS = ("metric", "mean", "sd", "std_err", "n", "n_failed", "n_unscored", "direction")
MAX_PREDICTIONS = 500_000_000


def objects(name: str, values: Sequence[Any]) -> pl.Series:
    """A column of Python objects."""
    return pl.Series(name, values, dtype=pl.Object)


def nest(flat: pl.DataFrame, offsets: Array, missing: Array | None = None) -> pl.Series:
    """Cut `flat` at `offsets` into a `predictions` column, without copying. The `missing` lists must be empty."""
    structs = flat.rechunk().to_struct()
    # These go through polars, because pyarrow imports pandas when it is handed a NumPy array.
    starts = pl.Series(offsets, dtype=pl.Int64).to_arrow()
    mask = pl.Series(missing).to_arrow() if missing is not None and missing.any() else None
    lists = pa.LargeListArray.from_arrays(starts, structs.to_arrow(), mask=mask)
    return pl.Series("predictions", lists, dtype=pl.List(structs.dtype))


def unnest(predictions: pl.Series) -> tuple[pl.DataFrame, Array]:
    """The rows of a `predictions` column, and how many each fit has."""
    flat = predictions.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    return flat, predictions.list.len().fill_null(0).cast(pl.Int64).to_numpy()


def require_frame(frame: Any, columns: Sequence[str], what: str, source: str) -> pl.DataFrame:
    """`frame`, which must have rows and these columns. `source` says what makes such a frame."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame):
        hint = "; its results frame is .resamples" if "resamples" in getattr(frame, "__dict__", ()) else ""
        raise KindError(f"expected a frame of {what}, not {brief(frame)}; make one with {source}{hint}")
    if absent := [name for name in columns if name not in frame.columns]:
        raise InputError(f"this is not a whole frame of {what}: it lacks {listing(absent)}; make one with {source}")
    if not frame.height:
        raise InputError(f"the {what} frame is empty; check the filter that made it")
    return frame


def as_resamples(frame: Any, columns: Sequence[str] = RESAMPLES_COLUMNS) -> pl.DataFrame:
    """`frame`, which must have these columns of a resamples frame."""
    are_permutations = isinstance(frame, pl.DataFrame) and "perm" in frame.columns and "test" not in frame.columns
    if are_permutations and "test" in columns:
        raise InputError("permutations hold out no rows; apply a function to each with map_resamples")
    return require_frame(frame, columns, "resamples", "crossv_kfold(data), bootstrap(data, n) or validation_set(split)")


def as_results(frame: Any, *columns: str) -> pl.DataFrame:
    """`frame`, which must have these columns of a results frame."""
    if isinstance(frame, pl.DataFrame) and "n_unscored" in frame.columns and "predictions" not in frame.columns:
        raise InputError("this is the summary from collect_metrics; pass the results frame that it was made from")
    return require_frame(frame, ("candidate", "id", *columns), "results", "map_models, fit_with or last_fit")


def finishers(results: pl.DataFrame) -> pl.DataFrame:
    """The results without the candidates that a race dropped, whose scores are of fewer resamples."""
    if DROPPED not in results.columns:
        return results
    if not results[DROPPED].has_nulls():
        raise InputError("the race dropped all these candidates; see the error column, and add_metrics for the scores")
    return results.filter(pl.col(DROPPED).is_null())


def label_columns(results: pl.DataFrame) -> list[str]:
    """The extra columns of a results frame that can label a row: the grid, `by`, and a user's own."""
    return [name for name, dtype in results.schema.items() if name not in RESULTS_COLUMNS and dtype != pl.Object]


def beside(labels: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """`labels`, then `table`. A label that has the name of a column of `table` gets the suffix `_label`."""
    taken = {name: f"{name}_label" for name in labels.columns if name in table.columns}
    return table if not labels.width else (labels.rename(taken) if taken else labels).hstack(table)
