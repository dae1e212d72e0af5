"""The functions of a formula that make or read factors."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, SpecError, listing, one_of, whole_number
from tidycv.core.frames import to_floats
from tidycv.core.levels import Factor, bin_codes
from tidycv.core.running.notices import warn
from tidycv.core.text import interval_labels
from tidycv.core.variables import Numbers
from tidycv.formula.functions.calls import Call, LearnedState
from tidycv.formula.functions.numeric import NO, YES, Function
from tidycv.formula.functions.times import is_instant
from tidycv.formula.syntax.parser import CONTRASTS, Node
from tidycv.formula.syntax.sizes import check_size
from tidycv.formula.syntax.terms import MAX_COLUMNS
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

_THREE, _DOT = from_python(3), from_python(".")


def _relabel(call: Call, factor: Factor, labels: list[str]) -> Factor:
    if len(labels) != len(factor.levels):
        raise InputError(
            f"{call.node.text} has {len(labels)} labels for {len(factor.levels)} levels; give one for each"
        )
    return replace(factor, levels=tuple(labels)).recode(tuple(dict.fromkeys(labels)))


def _with_na_level(factor: Factor) -> Factor:
    levels = factor.levels if "NA" in factor.levels else (*factor.levels, "NA")
    return replace(factor, codes=np.where(factor.codes < 0, levels.index("NA"), factor.codes), levels=levels)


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
        factor = _with_na_level(factor)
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


def _as_factor(call: Call, x: Value) -> Factor:
    return x if isinstance(x, Factor) and x.kind in ("factor", "ordered") else _factor(call, x)


def _ordered(call: Call, x: Value, levels: Value | None = None, labels: Value | None = None) -> Value:
    return _factor(call, x, levels, labels, ordered=YES)


def _add_na(call: Call, x: Value, ifany: Value = NO) -> Value:
    return _with_na_level(_as_factor(call, x))  # a fit drops the level if it is unused, so `ifany` changes nothing


def _interaction(
    call: Call, x: Value, *others: Value, drop: Value = NO, sep: Value = _DOT, lex_order: Value = NO
) -> Value:
    joint, separator = _as_factor(call, x), "".join(labels_of(sep, "sep"))
    # As in R, the first factor runs fastest, unless the order is lexical.
    order: Literal["C", "F"] = "C" if constant(lex_order, "lex.order") else "F"
    for other in (_as_factor(call, value) for value in others):
        sizes = len(joint.levels), len(other.levels)
        present = (joint.codes >= 0) & (other.codes >= 0)
        if not present.any():
            return Factor(np.full(present.shape, -1), ())
        cells = np.ravel_multi_index((joint.codes, other.codes), sizes, mode="clip", order=order)
        only_used = constant(drop, "drop") or math.prod(sizes) > MAX_COLUMNS
        kept = np.unique(cells[present]) if only_used else np.arange(math.prod(sizes))
        pairs = zip(*np.unravel_index(kept, sizes, order=order), strict=True)
        labels = tuple(joint.levels[first] + separator + other.levels[second] for first, second in pairs)
        joint = Factor(np.where(present, np.searchsorted(kept, cells), -1), labels).recode(tuple(dict.fromkeys(labels)))
    return joint


def _level(call: Call, factor: Factor, choice: Value, argument: str) -> str:
    """The level that an argument gives by its label, or by its position from 1."""
    wanted = constants(choice, argument)
    choices = dict(enumerate(factor.levels, 1)) | {level: level for level in factor.levels}
    if len(wanted) != 1 or wanted[0] not in choices:
        raise InputError(f"{call.node.text}: {argument} must name one of the levels {listing(factor.levels)}")
    return choices[wanted[0]]


def _with_contrast(call: Call, x: Value, contr: Value | None = None, *, base: Value | None = None) -> Value:
    """R's `C`. It leaves the factor as it is, and notes the contrast for `contrast_of`."""
    factor = _as_factor(call, x)
    name = "poly" if factor.kind == "ordered" and base is None else "treatment"
    if contr is not None:
        name = one_of("contr", "".join(labels_of(contr, "contr")).removeprefix("contr."), CONTRASTS)
    if base is not None and name != "treatment":
        raise SpecError(f"base= goes with treatment contrasts, not with {name}; or use relevel()")
    # Every contrast spans the same columns, so none changes a prediction.
    call.learn(lambda: (name, None if base is None else _level(call, factor, base, "base")), varies=False)
    return factor


def contrast_of(node: Node, factor: Factor, levels: tuple[str, ...], learned: LearnedState) -> tuple[str, int]:
    """The name of a variable's contrast, and the position of its base among the `levels` that train."""
    chosen = learned.state.get(node.text) if node.calls("C") else None
    name, base = chosen or ("poly" if factor.kind == "ordered" else "treatment", None)
    if name == "SAS":
        return "treatment", len(levels) - 1
    if base is not None and base not in levels:
        raise InputError(f"{node.text}: no training row has the base level {base!r}; choose from {listing(levels)}")
    return name, 0 if base is None else levels.index(base)


def _relevel(call: Call, x: Value, ref: Value) -> Value:
    factor = factor_of(x)
    first = call.learn(lambda: _level(call, factor, ref, "ref"), varies=not isinstance(ref, Factor))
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
        if any(map(call.learned.varies, call.node.args[1:])):  # so are bins that end at quantile(x, 0) or max(x)
            low, high = call.learn(lambda: (edges[[0, -1]] == [np.nanmin(values), np.nanmax(values)]).tolist())
            values = np.clip(values, edges[0] if low else -np.inf, edges[-1] if high else np.inf)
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
    "C": _with_contrast,
    "addNA": _add_na,
    "interaction": _interaction,
    "as.factor": _as_factor,
    "ordered": _ordered,
    "relevel": _relevel,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "as.integer": _as_integer,
}
