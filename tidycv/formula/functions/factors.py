"""The functions of a formula that make or read factors."""

from dataclasses import replace

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing, whole_number
from tidycv.core.frames import to_floats
from tidycv.core.levels import Factor, bin_codes
from tidycv.core.notices import warn
from tidycv.core.text import interval_labels
from tidycv.core.variables import Numbers
from tidycv.formula.functions.calls import Call
from tidycv.formula.functions.numeric import NO, YES, Function
from tidycv.formula.functions.times import is_instant
from tidycv.formula.syntax.sizes import check_size
from tidycv.formula.values import (
    Value,
    Vector,
    as_written,
    constant,
    constant_numbers,
    constants,
    factor_of,
    from_python,
    is_logical,
    labels_of,
    numbers,
    per_row,
)

_THREE = from_python(3)


def _relabel(call: Call, factor: Factor, labels: list[str]) -> Factor:
    if len(labels) != len(factor.levels):
        raise InputError(
            f"{call.node.text} has {len(labels)} labels for {len(factor.levels)} levels; give one for each"
        )
    return replace(factor, levels=tuple(labels)).recode(tuple(dict.fromkeys(labels)))


def _factor(
    call: Call,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value = NO,
) -> Factor:
    factor = factor_of(x)
    if exclude is not None:
        left_out = labels_of(exclude, "exclude")
        factor = factor.recode([level for level in factor.levels if level not in left_out])
    elif any(label and "exclude".startswith(label) for label in call.node.labels):  # NULL makes NA a level
        factor = replace(factor, codes=factor.codes % (len(factor.levels) + 1), levels=(*factor.levels, "NA"))
    if levels is not None:
        chosen = labels_of(levels, "levels")
        if len(set(chosen)) < len(chosen):
            raise SpecError("levels has a duplicate; list each level once")
        factor = factor.recode(chosen)
    elif labels is not None:
        factor = call.known(factor, call.learn(factor.used), call.node.text)
    else:
        factor = factor.compact()
    if labels is not None:
        factor = _relabel(call, factor, labels_of(labels, "labels"))
    is_ordered = constant(ordered, "ordered") or factor.kind == "ordered"
    return replace(factor, kind="ordered" if is_ordered else "factor", declared=levels is not None)


def _as_factor(call: Call, x: Value) -> Value:
    return x if isinstance(x, Factor) and x.kind in ("factor", "ordered") else _factor(call, x)


def _ordered(call: Call, x: Value, levels: Value | None = None, labels: Value | None = None) -> Value:
    return _factor(call, x, levels, labels, ordered=YES)


def _relevel(call: Call, x: Value, ref: Value) -> Value:
    factor, wanted = factor_of(x), constants(ref, "ref")

    def learn() -> str:
        choices = dict(enumerate(factor.levels, 1)) | {level: level for level in factor.levels}
        if len(wanted) != 1 or wanted[0] not in choices:
            raise InputError(f"{call.node.text}: ref must name one of the levels {listing(factor.levels)}")
        return choices[wanted[0]]

    first = call.learn(learn, varies=not isinstance(next(iter(wanted), ""), str))
    return replace(factor.recode([first, *(level for level in factor.levels if level != first)]), kind="factor")


def _cut(
    call: Call,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value = NO,
    right: Value | None = None,
    dig_lab: Value = _THREE,
    ordered_result: Value = NO,
) -> Value:
    values, edges = per_row(as_written(x)), np.sort(constant_numbers(breaks, "breaks"))
    # As in R, bins between dates are closed on the left, and are named after their starts.
    on_right = not is_instant(breaks) if right is None else bool(constant(right, "right"))
    closed = bool(constant(include_lowest, "include.lowest"))
    if len(edges) == 1:
        bins = whole_number("breaks", edges[0], 2)
        check_size(bins, 0, call.node.text)
        edges = call.learn(lambda: _even_breaks(values, bins))
        # The outer bins are open-ended, so that a new row beyond the training range can be predicted.
        codes = bin_codes(np.clip(values, edges[0], edges[-1]), edges, right=on_right)
    elif len(edges) and (np.diff(edges) > 0).all():
        codes = bin_codes(values, edges, right=on_right, closed=closed)
    else:
        raise SpecError("breaks must be a number of bins, or distinct cut points")
    if labels is not None and is_logical(labels):
        return Numbers(np.where(codes < 0, np.nan, codes + 1.0))
    digits = min(whole_number("dig.lab", constant(dig_lab, "dig.lab")), 17)
    names = interval_labels(edges.tolist(), right=on_right, closed=closed, digits=digits)
    if is_instant(breaks):
        names = labels_of(Vector(tuple(edges[:-1]), breaks.kind, breaks.zone), "breaks")
    factor = Factor(codes, tuple(names), "ordered" if constant(ordered_result, "ordered_result") else "factor", True)
    return factor if labels is None else _relabel(call, factor, labels_of(labels, "labels"))


def _even_breaks(values: Array, bins: int) -> Array:
    present = values[~np.isnan(values)]
    low, high = present.min(initial=np.inf), present.max(initial=-np.inf)
    if not 0 < high - low < np.inf:
        raise InputError("cut needs finite values that are not all equal; drop the term")
    edges = low + np.arange(bins + 1) * ((high - low) / bins)
    edges[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    return edges


def _as_numeric(call: Call, x: Value) -> Numbers:
    if not isinstance(x, Factor):
        return Numbers(numbers(x), suffixes=getattr(x, "suffixes", ()))
    if x.kind != "text":
        return Numbers(call.ranks(x, x))
    text = pl.Series(x.levels, dtype=pl.String).str.strip_chars()
    read = text.cast(pl.Float64, strict=False)
    if (read.is_null() & ~text.is_in(["NA", ""])).any():
        warn(f"{call.node.text} meets text that is not a number, which then counts as missing")
    return Numbers(np.asarray(np.append(to_floats(read), np.nan)[x.codes]))


def _as_integer(call: Call, x: Value) -> Value:
    return replace(call.elementwise(np.trunc, _as_numeric(call, x)), kind="integer")


FACTOR_FUNCTIONS: dict[str, Function] = {
    "factor": _factor,
    "C": _as_factor,
    "as.factor": _as_factor,
    "ordered": _ordered,
    "relevel": _relevel,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "as.integer": _as_integer,
}
