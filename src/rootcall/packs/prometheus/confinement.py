"""Tests of whether a query provably reads nothing outside the allowed namespaces. A doubtful query fails them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rootcall.packs.prometheus.promql import tokens

MAX_DEPTH = 200  # operators and open brackets; the parser takes seconds on thousands, and then overflows its stack
_OPERATORS = {*"+-*/%^<>[", "==", "!=", "<=", ">=", "and", "or", "unless", "atan2"}


def by(argument: str, *, selector: bool = False) -> Callable[[Mapping[str, Any], Collection[str]], bool]:
    """Return the test for a tool whose `argument` is a query or, with `selector`, filters only if it has braces."""
    return lambda given, allowed: (not selector or "{" in given[argument]) and confined(given[argument], allowed)


def confined(query: str, allowed: Collection[str]) -> bool:
    """Return whether the query is valid PromQL in which every selector says `namespace="…"`, with an allowed name."""
    import promql_parser as ast

    def stays(node: object) -> bool:
        match node:
            case ast.VectorSelector(matchers=matchers):
                named = [m.value for m in matchers.matchers if m.name == "namespace" and m.op == ast.MatchOp.Equal]
                # MetricsQL lets `or` stand between matchers, and then reads either side.
                return not matchers.or_matchers and any(name in allowed for name in named)
            case ast.MatrixSelector(vector_selector=inner):
                return stays(inner)
            case ast.ParenExpr(expr=inner) | ast.UnaryExpr(expr=inner) | ast.SubqueryExpr(expr=inner):
                return stays(inner)
            case ast.BinaryExpr(lhs=left, rhs=right):
                return stays(left) and stays(right)
            case ast.AggregateExpr(expr=inner, param=parameter):
                return stays(inner) and (parameter is None or stays(parameter))
            case ast.Call(func=function, args=arguments):
                return function.name != "info" and all(map(stays, arguments))  # it also reads `target_info`
        return isinstance(node, ast.NumberLiteral | ast.StringLiteral)

    try:
        return _safe_to_parse(query) and stays(ast.parse(query))
    except ValueError:
        return False


def _safe_to_parse(query: str) -> bool:
    """Return whether a query is shallow and has no comment or raw string with a backslash.

    Dialects disagree on where those end.
    """
    found = tokens(query)
    if query.count("#") > sum(token.text.count("#") for token in found):
        return False
    if any(token.text[0] == "`" and "\\" in token.text for token in found):
        return False
    operators = sum(token.text.lower() in _OPERATORS and "{" not in token.inside for token in found)
    return operators + max((len(token.inside) for token in found), default=0) < MAX_DEPTH
