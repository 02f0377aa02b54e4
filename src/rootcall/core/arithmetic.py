"""The value of an expression that is made of numbers alone."""

import ast
import math
import operator
from collections.abc import Callable

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}


def constant(node: ast.AST) -> float | None:
    """Return the number that an arithmetic expression of constants comes to, or None."""
    try:
        match node:
            case ast.Constant(value=int() | float() as value):
                return float(value) if math.isfinite(value) else None
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign) if (inner := constant(node.operand)) is not None:
                return -inner if isinstance(sign, ast.USub) else inner
            case ast.BinOp() if type(node.op) in _OPERATORS:
                left, right = constant(node.left), constant(node.right)
                if left is not None and right is not None:
                    result = _OPERATORS[type(node.op)](left, right)
                    return result if math.isfinite(result) else None
    except (ArithmeticError, ValueError):
        pass
    return None
