"""Polynomial and spline bases, with R's columns."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tidycv.core.arrays import Array, quantiles
from tidycv.core.checks import InputError, SpecError, one_of, whole_number
from tidycv.core.running.notices import importing, warn
from tidycv.core.variables import Numbers
from tidycv.formula.functions.calls import Call
from tidycv.formula.functions.numeric import NO, Function
from tidycv.formula.syntax.sizes import check_size
from tidycv.formula.values import Value, constant, constant_numbers, from_python, labels_of, matrix_of, per_row

_ONE, _THREE = from_python(1), from_python(3)


def _columns(value: Value) -> Array:
    """One column or a `cbind` matrix, with shape (columns, rows)."""
    return value.values if isinstance(value, Numbers) and value.suffixes else per_row(value)[None]


def _poly(call: Call, x: Value, *others: Value, degree: Value = _ONE, raw: Value = NO) -> Value:
    if len(others) == 1 and isinstance(others[0], Numbers) and not others[0].values.ndim:
        degree, others = others[0], ()  # as in poly(x, 2)
    top = whole_number("degree", constant(degree, "degree"))
    inputs = [column for value in (x, *others) for column in _columns(value)]
    check_size(math.comb(min(top, 10**6) + len(inputs), len(inputs)) - 1, len(inputs[0]), call.node.text)
    if constant(raw, "raw"):
        bases = [np.array([values**power for power in range(1, top + 1)]) for values in inputs]
    else:
        states = call.learn(lambda: [_poly_state(call, values, top) for values in inputs])
        bases = [_orthogonal(call, values, top, state) for values, state in zip(inputs, states, strict=True)]
    if len(inputs) == 1:
        return matrix_of(bases[0])
    powers: list[tuple[int, ...]] = [()]
    for _ in inputs:  # the first variable runs fastest
        powers = [(*head, power) for power in range(top + 1) for head in powers if sum(head) + power <= top]
    columns = [math.prod(basis[p - 1] for basis, p in zip(bases, row, strict=True) if p) for row in powers[1:]]
    return matrix_of(np.array(columns), [".".join(map(str, row)) for row in powers[1:]])


def _poly_state(call: Call, values: Array, degree: int) -> dict[str, Any]:
    present = call.present(values)
    if len(set(present[: 8 * degree].tolist())) <= degree and (distinct := len(np.unique(present))) <= degree:
        raise InputError(
            f"{call.node.text}: the degree must be below the {distinct} distinct values in the training rows; lower it"
        )
    centre, width = float(present.mean()), float(np.ptp(present) / 4)  # rescaled, no power overflows
    x, alpha, norms2 = (present - centre) / width, list[float](), [float(len(present))]
    before, current = np.zeros(len(x)), np.ones(len(x))
    for _ in range(degree):
        alpha.append(float((x * current**2).sum() / norms2[-1]))
        before, current = current, _next_polynomial(x, before, current, alpha, norms2)
        norms2.append(float((current**2).sum()))
    return {"centre": centre, "width": width, "alpha": alpha, "norms2": norms2}


def _next_polynomial(x: Array, before: Array, current: Array, alpha: list[float], norms2: list[float]) -> Array:
    """P[k + 1] = (x - alpha[k]) P[k] - norms2[k] / norms2[k - 1] P[k - 1], where `alpha` ends at k. P[-1] is 0."""
    k = len(alpha) - 1
    return (x - alpha[k]) * current - np.divide(norms2[k], norms2[k - 1]) * before


def monic_polynomials(values: Array, state: dict[str, Any]) -> Array:
    """P[0] to P[degree] of a learned `poly`, before they are scaled: (degree + 1, rows)."""
    x = (values - state["centre"]) / state["width"]
    found = [np.zeros(len(x)), np.ones(len(x))]
    for k in range(len(state["alpha"])):
        found.append(_next_polynomial(x, found[-2], found[-1], state["alpha"][: k + 1], state["norms2"]))
    return np.array(found[1:])


def relearned_poly(state: dict[str, Any], r: Array) -> dict[str, Any]:
    """What `poly` would learn from other rows, given the R of a QR factorization of their `monic_polynomials`.

    The roots of P[k + 1] add up to alpha[0] + ... + alpha[k], and orthogonalizing raises that by R[k, k + 1] / R[k, k].
    """
    rises = r.diagonal(1) / r.diagonal()[:-1]
    alpha = state["alpha"] + np.diff(rises, prepend=0)
    return state | {"alpha": alpha.tolist(), "norms2": (r.diagonal() ** 2).tolist()}


def _orthogonal(call: Call, values: Array, degree: int, state: dict[str, Any]) -> Array:
    """The polynomials that are orthonormal on the training rows, by the recurrence that R's `poly` predicts with."""
    x, alpha, norms2 = (values - state["centre"]) / state["width"], state["alpha"], state["norms2"]
    basis, before, current = np.empty((degree, len(x))), np.zeros(len(x)), np.ones(len(x))
    for k in range(degree):
        before, current = current, _next_polynomial(x, before, current, alpha[: k + 1], norms2)
        np.divide(current, np.sqrt(norms2[k + 1]), out=basis[k])
    if call.training:
        # Far outliers make the recurrence lose its digits, well after R's own `poly` gives up.
        products = basis @ basis.T if np.isfinite(values.sum()) else np.nan_to_num(basis) @ np.nan_to_num(basis).T
        if not np.abs(products - np.eye(degree)).max() < 0.01:
            raise InputError(f"{call.node.text}: the degree is too high for these values; lower it, or transform them")
    return _infinite_where_input_is(basis, values)


def _infinite_where_input_is(basis: Array, values: Array) -> Array:
    """A basis can turn an infinite input into NaN, which would pass for a missing value."""
    if (is_infinite := np.isinf(values)).any():
        basis[:, is_infinite] = np.inf
    return basis


def _knots(call: Call, values: Array, count: int | None, knots: Value | None, boundary: Value | None) -> Array:
    """The boundary knots, with the interior knots between them: those given, or else `count` quantiles."""

    def learn() -> Array:
        present = call.present(values)
        ends = [present.min(), present.max()] if boundary is None else sorted(constant_numbers(boundary, "boundary"))
        if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
            raise InputError(f"{call.node.text} needs two distinct, finite boundary knots, or an input that varies")
        inner = np.sort(constant_numbers(knots, "knots")) if knots is not None else np.empty(0)
        if knots is None and count:
            inside = present if boundary is None else present[(ends[0] <= present) & (present <= ends[1])]
            inner = quantiles(inside if len(inside) else np.array(ends), np.arange(1, count + 1) * (1 / (count + 1)))
            inner = _off_the_boundary(call, inner, ends)
        if len(inner) and not ends[0] <= inner[0] <= inner[-1] <= ends[1]:
            raise InputError(
                f"{call.node.text} has a knot outside {ends[0]:g} to {ends[1]:g}, the range of its training rows; "
                "move the knot, or give Boundary.knots"
            )
        return np.concatenate(([ends[0]], inner, [ends[1]]))

    if knots is None and count is not None and count < 0:
        warn(f"df is too small in {call.node.text}, so the smallest possible is used")
        count = 0
    check_size(count or 0, len(values), call.node.text)
    return call.learn(learn, varies=boundary is None or (knots is None and bool(count)))


def _off_the_boundary(call: Call, inner: Array, ends: list[float]) -> Array:
    """As in R, a quantile that ties with a boundary moves an eighth of the way to the next knot."""
    for end in ends:
        if (tied := inner == end).all():
            if call.node.value == "ns":
                raise InputError(f"{call.node.text}: too many values equal {end:g} to place knots; give knots=")
            warn(f"all the knots of {call.node.text} lie on its boundary; give knots=")
        elif tied.any():
            inner[tied] += (min(inner[~tied], key=lambda knot: abs(knot - end)) - end) / 8
            warn(f"some knots of {call.node.text} tie with its boundary, and are moved inwards")
    return inner


def _interior(df: Value | None, fixed: int) -> int | None:
    return None if df is None else whole_number("df", constant(df, "df")) - fixed


def _b_splines(knots: Array, degree: int, first: int) -> Any:
    """The B-splines from number `first` on, as one SciPy spline. Beyond the boundary, its end pieces continue."""
    with importing():
        from scipy.interpolate import BSpline

    # A knot on the boundary adds a function that is zero everywhere, and an end piece of no length.
    before, after = (knots[1:-1] == knots[0]).sum(), (knots[1:-1] == knots[-1]).sum()
    count = len(knots) + degree - 1
    kept = knots[before : len(knots) - after]
    padded = np.concatenate((np.full(degree, knots[0]), kept, np.full(degree, knots[-1])))
    return BSpline.construct_fast(padded, np.eye(count)[before : count - after, first:].copy(), degree)


def _bs(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value = _THREE,
    intercept: Value = NO,
    Boundary_knots: Value | None = None,
) -> Value:
    values, order = per_row(x), whole_number("degree", constant(degree, "degree"))
    if order > 50:
        raise SpecError(f"degree={order} is too high for a spline; use at most 50")
    whole = bool(constant(intercept, "intercept"))
    placed = _knots(call, values, _interior(df, order + whole), knots, Boundary_knots)
    check_size(len(placed) + order, len(values), call.node.text)
    return matrix_of(_infinite_where_input_is(_b_splines(placed, order, int(not whole))(values).T, values))


def _ns(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = NO,
    Boundary_knots: Value | None = None,
) -> Value:
    values, whole = per_row(x), bool(constant(intercept, "intercept"))
    placed = _knots(call, values, _interior(df, 1 + whole), knots, Boundary_knots)
    check_size(len(placed), len(values), call.node.text)
    origins, coefficients = _natural_pieces(tuple(placed), whole)
    if len(placed) < 40:  # counting the knots below each value beats a binary search
        piece = (values >= placed[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    else:
        piece = np.searchsorted(placed, values, side="right")
    distance, basis = values - origins[piece], coefficients[3].take(piece, axis=1, mode="clip")
    for power in (2, 1, 0):  # Horner's rule; "clip" only skips the check of bounds
        basis *= distance
        basis += coefficients[power].take(piece, axis=1, mode="clip")
    return matrix_of(_infinite_where_input_is(basis, values))


@lru_cache(maxsize=64)
def _natural_pieces(knots: tuple[float, ...], intercept: bool) -> tuple[Array, Array]:
    """R's natural splines as polynomials: on piece p, spline j is the sum over k of c[k, j, p] (x - origin[p])^k.

    Returns origin: (pieces,) and c: (4, splines, pieces). The pieces lie between the knots, with one more at each end.
    Evaluating these is over twice as fast as evaluating B-splines.
    """
    spline, origins = _b_splines(np.array(knots), 3, int(not intercept)), np.array([knots[0], *knots])
    taylor = np.array([spline(origins, power).T / math.factorial(power) for power in range(4)])
    # Natural splines are the combinations with no curvature at the boundary, and are straight beyond it.
    reflections, scales, *_ = lapack.dgeqrf(taylor[2][:, [0, -1]])
    taylor = lapack.dormqr("L", "T", reflections, scales, np.eye(len(reflections)), len(reflections))[0][2:] @ taylor
    taylor[2:, :, [0, -1]] = 0
    return origins, taylor


def _cubic_spline(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    lower_bound: Value | None = None,
    upper_bound: Value | None = None,
    constraints: Value | None = None,
) -> Value:
    """formulaic's `cr` and `cc`: mgcv's cubic regression spline, natural or cyclic."""
    with importing():
        from formulaic.transforms import TRANSFORMS

    values, transform = per_row(x), TRANSFORMS[call.node.value]

    def learn() -> dict[str, Any]:
        given = {"lower_bound": lower_bound, "upper_bound": upper_bound}
        options: dict[str, Any] = {name: constant(value, name) for name, value in given.items() if value is not None}
        if df is not None:
            options["df"] = whole_number("df", constant(df, "df"))
            check_size(options["df"], len(values), call.node.text)
        if knots is not None:
            options["knots"] = constant_numbers(knots, "knots")
        if constraints is not None:
            options["constraints"] = one_of("constraints", "".join(labels_of(constraints, "constraints")), ["center"])
        present, state = call.present(values), dict[str, Any]()
        try:
            transform(present, **options, _state=state)
        except ValueError as error:
            raise InputError(f"{call.node.text}: {error}") from None
        return state

    state, finite = call.learn(learn), np.isfinite(values)
    # formulaic needs finite values, and at least one.
    columns = transform(np.append(values[finite], state["knots"][0]), _state=state)
    basis = np.tile(np.abs(values), (len(columns), 1))
    basis[:, finite] = np.array(list(columns.values()))[:, :-1]
    return matrix_of(basis, [f"[{number}]" for number in columns])


BASIS_FUNCTIONS: dict[str, Function] = {"poly": _poly, "bs": _bs, "ns": _ns, "cr": _cubic_spline, "cc": _cubic_spline}
