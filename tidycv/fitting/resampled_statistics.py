"""Any statistic on resamples, and its bootstrap interval."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tidycv.core.checks import InputError, KindError, brief, listing, one_of, proportion
from tidycv.core.rows import Resample
from tidycv.core.running.notices import announce, gather_notices, warn
from tidycv.core.running.progress import progress_bar
from tidycv.core.schema import as_resamples, require_frame
from tidycv.core.scheme import kind_named_by
from tidycv.fitting.workers import run_jobs
from tidycv.resample.cells import shared_data
from tidycv.resample.copies import handing_out
from tidycv.resample.permute import Permutation

_ESTIMATE_COLUMNS = ("id", "repeat", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


@dataclass(frozen=True)
class _Statistic:
    """A worker for `run_jobs`. A job is a resample's id and what `_without_data` made of its rows."""

    fn: Callable[[pl.DataFrame], Any]

    def __call__(self, frame: pl.DataFrame, jobs: Sequence[Any], remote: bool) -> Iterator[dict[str, float | None]]:
        for name, (kind, *arguments) in jobs:
            cell = kind(frame, *arguments)
            try:
                with handing_out(cell):
                    found = self.fn(cell.to_polars())
            except Exception as error:
                error.add_note(f"This happened in resample {name}.")
                raise
            yield _as_estimates(found)


def _without_data(cell: Resample | Permutation) -> tuple[Any, ...]:
    """The class and the arguments that rebuild a cell from the data, which a worker gets only once."""
    return (Resample, cell.rows, cell.inverted) if isinstance(cell, Resample) else (Permutation, cell.columns, cell.idx)


def _as_estimates(found: Any) -> dict[str, float | None]:
    if isinstance(found, pl.DataFrame) and found.height == 1:
        found = found.row(0, named=True)
    named = found if isinstance(found, Mapping) else {"value": found}
    try:
        return {str(term): None if value is None else float(value) for term, value in named.items()}
    except (TypeError, ValueError):
        raise KindError(f"fn must return a number or a dict of numbers, not {brief(found)}") from None


def map_resamples(
    resamples: pl.DataFrame,
    fn: Callable[[pl.DataFrame], Any],
    *,
    on: str = "train",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pl.DataFrame:
    """Call `fn` on the frame of each cell in column `on`. It returns a number, or a dict of them.

    Returns `id`, `term` (`"value"` for a plain number) and `estimate`. It also takes the frame from `permute`.

    >>> straps = tc.bootstrap({"x": [1, 2, 3, 4, 5, 6]}, 2, seed=1)
    >>> tc.map_resamples(straps, lambda data: {"top": data["x"].max()}).rows()
    [('Bootstrap1', 'top', 5.0), ('Bootstrap2', 'top', 6.0)]
    """
    resamples = as_resamples(resamples, ["id"])
    sides = [name for name, dtype in resamples.schema.items() if dtype == pl.Object]
    cells = resamples["perm" if on == "train" and sides == ["perm"] else one_of("on", on, sides)].to_list()
    frame = shared_data(cells, (Resample, Permutation))
    jobs = list(zip(resamples["id"], map(_without_data, cells), strict=True))
    with gather_notices() as notices, progress_bar(len(cells), progress) as tick:
        found = run_jobs(_Statistic(fn), frame, jobs, n_jobs, tick)
    announce(notices)
    rows = [(name, *pair) for name, estimates in zip(resamples["id"], found, strict=True) for pair in estimates.items()]
    return pl.DataFrame(rows, {"id": pl.String, "term": pl.String, "estimate": pl.Float64}, orient="row").fill_nan(None)


def boot_intervals(estimates: pl.DataFrame, level: float = 0.95) -> pl.DataFrame:
    """Percentile intervals of the `estimates` from `map_resamples` or from `tidy` of results, as rsample's `int_pctl`.

    Returns any label columns, then `term`, `estimate` (the mean), `std_error` (the standard deviation),
    `conf_low` and `conf_high`. Null estimates are left out, with a warning. Each `id` must start with `Bootstrap`:
    those of tidycv's other schemes are refused, and any others get a warning.

    >>> straps = tc.bootstrap({"x": range(50)}, 400, seed=1)
    >>> means = tc.map_resamples(straps, lambda data: data["x"].mean())
    >>> tc.boot_intervals(means, 0.9).select(pl.col("conf_low", "conf_high").round()).row(0)
    (21.0, 28.0)
    """
    estimates = require_frame(estimates, ("term", "estimate"), "estimates", "map_resamples or tidy")
    tail, value = (1 - proportion("level", level)) / 2, pl.col("estimate").fill_nan(None)
    if "id" in estimates.columns:
        _require_bootstrap(estimates["id"].unique(maintain_order=True))
    keys = _label_columns(estimates)
    table = estimates.group_by(keys, maintain_order=True).agg(
        estimate=value.mean(),
        std_error=value.std(),
        conf_low=value.quantile(tail, "linear"),
        conf_high=value.quantile(1 - tail, "linear"),
        count=value.count(),
    )
    counts = table["count"].to_numpy()
    if counts.max() < 2:
        raise InputError(f"each combination of {keys} has under two estimates; give those of many resamples")
    if "id" in estimates.columns and (short := counts < estimates["id"].n_unique()).any():
        warn(
            f"some resamples have no estimate of {listing(dict.fromkeys(table['term'].filter(short)))}, as happens "
            f"when a draw lacks a level; each such interval rests on the other resamples, {counts.min():,} at the least"
        )
    return table.drop("count")


def _require_bootstrap(ids: pl.Series) -> None:
    """Estimates are plain numbers, so only their ids can tell how they were drawn."""
    kinds = {kind_named_by(name): name for name in ids.reverse()}
    if "permutation" in kinds:
        raise InputError(
            "these estimates come from permutations, which show what chance alone gives, not how sure an estimate is; "
            "compare your estimate with them for a p-value, or resample with bootstrap(data, 2000) for an interval"
        )
    if name := kinds.get("folds") or kinds.get("windows"):
        raise InputError(
            f"{name!r} is no bootstrap sample: such training parts share most of their rows, so their intervals would "
            "be far too narrow; resample with bootstrap(data, 2000)"
        )
    if None in kinds:
        warn(
            f"the id {brief(kinds[None])} is not that of a bootstrap sample, and only those give a valid interval; "
            "resample with bootstrap(data, 2000), or if you did, start each id with 'Bootstrap'"
        )


def _label_columns(estimates: pl.DataFrame) -> list[str]:
    """The columns that say what is being estimated, such as `candidate`, the grid, `class` and `term`.

    A float column can be a grid value, or a score from `add_metrics`. A score differs between the resamples of one
    estimate, and is no label.
    """
    labels = [name for name in estimates.columns if name not in _ESTIMATE_COLUMNS]
    exact = [name for name in labels if not estimates[name].dtype.is_float()]
    if exact == labels or "id" not in estimates.columns or estimates[["id", *exact]].n_unique() < estimates.height:
        return labels
    groups = estimates[exact].n_unique()
    return [name for name in labels if name in exact or estimates[[*exact, name]].n_unique() == groups]
