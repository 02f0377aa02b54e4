"""Prepares a scratchpad cell to run: rewrites what the sandbox does not support, and lists its literals."""

import ast
import re
from collections.abc import Iterator

from rootcall.core.arithmetic import constant
from rootcall.core.errors import InputError

LONGEST = 20_000  # characters
_TAKE_FUNCTIONS = ("map", "filter")
_SHAPING = ("round", "range", "percentile", "get", "split", "startswith", "endswith", "enumerate")


def parsed(code: str) -> ast.Module:
    if len(code) > LONGEST:
        raise InputError(f"a cell may hold {LONGEST} characters")
    try:
        return ast.parse(re.sub(r"^\s*```\w*\n|```\s*$", "", code))
    except SyntaxError as error:
        raise InputError(f"SyntaxError on line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError("the cell nests too deeply, or holds a character that Python does not allow") from None


def rewritten(cell: ast.Module) -> str:
    try:
        return ast.unparse(ast.fix_missing_locations(_Rewriter().visit(cell)))
    except RecursionError:
        raise InputError("the cell nests too deeply") from None


def literals(node: ast.AST) -> Iterator[str]:
    """Yield the constants that could end up in the cell's output, unlike an index or a threshold."""
    if (value := constant(node)) is not None:
        yield repr(value)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    children: list[ast.AST] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Compare):
        children = []
    elif isinstance(node, ast.Subscript | ast.FormattedValue):
        children = [node.value]
    elif isinstance(node, ast.Call) and (name := getattr(node.func, "id", getattr(node.func, "attr", ""))) in _SHAPING:
        children = [
            node.func,
            *(node.args[1:] if name == "get" else node.args[:1] if isinstance(node.func, ast.Name) else []),
        ]
    for child in children:
        yield from literals(child)


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", None)
        for keyword in node.keywords:
            if keyword.arg == "key":
                keyword.value = _as_lambda(keyword.value)
        if name in _TAKE_FUNCTIONS and len(node.args) == 2:
            node.args[0] = _as_lambda(node.args[0])
        if name == "next" and node.args:
            node.args[0] = ast.Call(ast.Name("iter"), [node.args[0]], [])
        if getattr(node.func, "attr", None) == "sub":
            # The sandbox reads `\1x` as a group named `1x`, and silently puts nothing there.
            position = 1 if getattr(getattr(node.func, "value", None), "id", None) == "re" else 0
            for argument in node.args[position : position + 1]:
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    argument.value = re.sub(
                        r"\\(?:\\|(\d+))", lambda m: rf"\g<{m[1]}>" if m[1] else m[0], argument.value
                    )
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        value: ast.AST = self.visit(node.value)
        return value

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        return [
            ast.Assign([ast.Name("_removed")], ast.Call(ast.Attribute(target.value, "pop"), [target.slice], []))
            if isinstance(target, ast.Subscript)
            else ast.Assign([target], ast.Constant(None))
            for target in node.targets
        ]


def _as_lambda(function: ast.expr) -> ast.expr:
    """Wrap a function such as `d.get` or `str.lower` in a lambda, since the sandbox cannot pass a method as a value."""
    if not isinstance(function, ast.Attribute | ast.Name):
        return function
    body = f"{ast.unparse(function)}(_item)"
    if isinstance(function, ast.Attribute) and getattr(function.value, "id", None) in ("str", "dict", "list"):
        body = f"_item.{function.attr}()"
    return ast.parse(f"lambda _item: {body}", mode="eval").body
