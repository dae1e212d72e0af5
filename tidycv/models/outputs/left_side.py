"""The left side of a formula, evaluated without a model."""

from tidycv.core.rows import Rows
from tidycv.core.variables import Variable
from tidycv.formula.evaluate import Context, Evaluator
from tidycv.formula.functions.calls import LearnedState
from tidycv.formula.model_frame import checked_context
from tidycv.formula.syntax.parser import Node, parse_response


class LeftSide:
    """An expression on the left of a formula. Whatever it learns, as `scale(y)` does, it learns from `train`."""

    def __init__(self, node: Node, train: Rows, context: Context | None = None) -> None:
        self._node, self._context, self._learned = node, checked_context(context), LearnedState()
        Evaluator(train, self._context, self._learned, training=True).variable(node)

    def on(self, data: Rows) -> Variable:
        return Evaluator(data, self._context, self._learned, training=False).variable(self._node)


def left_side(formula: str, data: Rows, context: Context | None = None) -> Variable:
    """The response on all of `data`."""
    return Evaluator(data, checked_context(context), LearnedState(), training=True).variable(parse_response(formula))
