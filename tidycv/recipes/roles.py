"""Which columns a recipe's formula makes outcomes, and which predictors."""

from collections.abc import Collection

from tidycv.core.checks import SpecError, brief
from tidycv.core.frames import no_such_column
from tidycv.core.rows import Rows
from tidycv.formula.model_frame import check_dot
from tidycv.formula.syntax.parser import Node, parse
from tidycv.formula.syntax.writing import without_in_dot


def _is_plain(node: Node, operators: set[str]) -> bool:
    return node.kind in ("name", "group") or (node.kind == "chain" and set(node.labels) <= operators)


def require_plain(formula: str) -> None:
    """Refuse a formula that does more than name columns."""
    left, right = parse(formula)
    odd = [node for node in (left.walk() if left else ()) if not _is_plain(node, {"+"})]
    odd += [node for node in right.walk() if node.kind != "dot" and not _is_plain(node, {"+", "-"})]
    if odd:
        raise SpecError(
            f"a recipe's formula only names columns, with +, - and the dot, but this has {brief(odd[0].text)}; "
            "use a step such as step_log(), or write it in the formula that the workflow is fitted with"
        )


def outcomes_of(formula: str) -> tuple[str, ...]:
    left = parse(formula)[0]
    return tuple(left.names()) if left else ()


def predictors_of(formula: str, data: Rows, without: Collection[str] = ()) -> list[str]:
    """The predictors among the columns of `data`, other than the names in `without`."""
    check_dot(without_in_dot(formula, without), data)
    right = parse(formula)[1]
    if absent := [name for name in right.names() if name not in data.names]:
        raise no_such_column(absent[0], data.frame.columns, "the recipe's column")
    left_out = {*outcomes_of(formula), *without}
    return [name for name in _columns(right, data.frame.columns) if name not in left_out]


def _columns(node: Node, dot: list[str]) -> list[str]:
    """The columns that a sum stands for. Unlike a model's terms, they may be any number, as before `step_pca`."""
    if node.kind in ("name", "dot"):
        return dot if node.kind == "dot" else [node.value]
    names: dict[str, None] = {}
    for operator, part in zip(("+", *node.labels), node.args, strict=True):
        for name in _columns(part, dot):
            if operator == "+":
                names[name] = None
            else:
                names.pop(name, None)
    return list(names)
