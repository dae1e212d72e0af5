"""What the smooth terms of a formula ask for, and whether the rows can support it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tidycv.core.checks import InputError, SpecError, brief, listing
from tidycv.formula.syntax.parser import Node
from tidycv.formula.syntax.specials import Special
from tidycv.models.smooths.thin_plate import MOST_KNOTS

_BASES = ("tp", "cr", "cc")


class Margin(NamedTuple):
    """One basis: the only one of `s`, or that of one variable of `te`."""

    variables: tuple[Node, ...]
    basis: str
    k: int
    is_fixed: bool

    @property
    def least_k(self) -> int:
        return 4 if self.basis == "cc" or len(self.variables) == 2 else 3

    def most_k(self, distinct: int) -> int:
        return min(distinct, MOST_KNOTS) if self.basis == "tp" else distinct


@dataclass(frozen=True)
class Request:
    """A smooth term, with mgcv's defaults filled in."""

    special: Special
    margins: tuple[Margin, ...]
    by: Node | None

    @property
    def is_tensor(self) -> bool:
        return self.special.node.calls("te")

    @property
    def variables(self) -> list[Node]:
        return [node for margin in self.margins for node in margin.variables]

    @property
    def label(self) -> str:
        """mgcv's name for the term, such as `s(x,z)`, or `s(x):g` with `by`."""
        call = f"{self.special.node.value}({','.join(node.text for node in self.variables)})"
        return f"{call}:{self.by.text}" if self.by else call

    def written_with(self, ks: Sequence[int]) -> str:
        """The term as formula text, with another k for each margin."""
        node = self.special.node
        others = [
            f"{name} = {value.text}"
            for name, value in zip(node.labels, node.args, strict=True)
            if name not in ("", "k")
        ]
        k = ks[0] if len(set(ks)) == 1 else f"c({', '.join(map(str, ks))})"
        return f"{node.value}({', '.join([*(one.text for one in self.variables), f'k = {k}', *others])})"


def read_request(special: Special, options: dict[str, Any]) -> Request:
    """Check a term, given the values of its `options`."""
    node = special.node
    by = next((one for name, one in zip(node.labels, node.args, strict=True) if name == "by"), None)
    by = by if by in special.variables else None  # by = NULL
    variables = tuple(one for name, one in zip(node.labels, node.args, strict=True) if not name)

    def refusal(problem: str) -> SpecError:
        return SpecError(f"{brief(special.text)} {problem}")

    if unknown := [name for name in options if name not in ("k", "bs", "fx")]:
        raise refusal(f"has the argument {listing(unknown)}, which gam lacks; a smooth takes k, bs, by and fx")
    if not variables or len(set(variables)) < len(variables):
        raise refusal("needs one or more different variables, as in s(x), s(x, z) or te(x, z)")
    is_tensor = node.calls("te")
    groups = [(one,) for one in variables] if is_tensor else [variables]

    def for_each_margin(name: str, default: Any) -> tuple[Any, ...]:
        value = options.get(name, default)
        if isinstance(value, tuple) and len(value) != len(groups):
            raise refusal(f"has {len(value)} values of {name}; give one, or in te one for each variable")
        return value if isinstance(value, tuple) else (value,) * len(groups)

    usual_k = 5 if is_tensor else 10 if len(variables) == 1 else 30
    settings = for_each_margin("bs", "cr" if is_tensor else "tp"), for_each_margin("k", -1), for_each_margin("fx", 0)
    margins = []
    for group, basis, k, is_fixed in zip(groups, *settings, strict=True):
        if basis not in _BASES:
            raise refusal(f"has bs = {basis!r}, which gam lacks; choose from {listing(_BASES)}")
        if len(group) > (2 if basis == "tp" else 1):
            raise refusal("has too many variables for its basis; write te in place of s")
        if is_fixed not in (0, 1):
            raise refusal(f"has fx = {is_fixed!r}; write TRUE or FALSE")
        if isinstance(k, str) or not float(k).is_integer():
            raise refusal(f"needs a whole number for k, such as k = {usual_k}")
        margin = Margin(group, basis, usual_k if k == -1 else int(k), bool(is_fixed))
        if margin.k < margin.least_k:
            raise refusal(f"has too small a k for its basis; write k = {margin.least_k} or more")
        margins.append(margin)
    return Request(special, tuple(margins), by)


class Support(NamedTuple):
    """What the rows give a `request`: a count of `distinct` points for each margin, and its number of `curves`."""

    request: Request
    distinct: Sequence[int]
    curves: int
    is_centred: bool

    def ks(self, limit: float = math.inf) -> list[int]:
        """The k of each margin, lowered to what its points allow, and as near to `limit` as its basis allows."""
        return [
            int(max(min(margin.k, margin.most_k(count), limit), margin.least_k))
            for margin, count in zip(self.request.margins, self.distinct, strict=True)
        ]

    def width(self, limit: float = math.inf) -> int:
        """The number of columns with those ks."""
        ks = self.ks(limit)
        sizes = (k - (margin.basis == "cc") for margin, k in zip(self.request.margins, ks, strict=True))
        return self.curves * (math.prod(sizes) - self.is_centred)


def require_support(supports: Sequence[Support], parametric: int, rows: int) -> None:
    """Refuse a k above the number of distinct points, or more coefficients than `rows`, and give terms that work."""
    problems = []
    for support in supports:
        for margin, count in zip(support.request.margins, support.distinct, strict=True):
            names = " and ".join(node.text for node in margin.variables)
            has = f"the training rows have {count:,} distinct {'value' if count == 1 else 'values'} of {names}"
            if count < margin.least_k:
                raise InputError(f"{has}, too few for {support.request.label} with any k; use it as a plain term")
            if margin.k > count:
                problems.append(f"{has}, too few for the {margin.k:,} basis functions of {support.request.label}")
            elif margin.k > margin.most_k(count):
                problems.append(f"the thin plate basis of {support.request.label} has at most {MOST_KNOTS:,} functions")

    def width(limit: float) -> int:
        return parametric + sum(support.width(limit) for support in supports)

    if not problems and width(math.inf) <= rows:
        return
    problem = (
        problems[0] if problems else f"the model has {width(math.inf):,} coefficients, more than its {rows:,} rows"
    )
    if width(0) > rows:
        raise InputError(f"{problem}, and the rows are too few for its terms with any k; use fewer terms")
    limit = max(k for support in supports for k in support.ks())
    while width(limit) > rows:
        limit -= 1
    changed = [one for one in supports if one.ks(limit) != [margin.k for margin in one.request.margins]]
    raise InputError(f"{problem}; write {' + '.join(one.request.written_with(one.ks(limit)) for one in changed)}")
