"""The modules of `rootcall.sdk`, and the first paragraph of the docstring of each name that they export."""

import ast
import pkgutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import rootcall.sdk


def modules():
    """Return the public modules, which are those that have an `__all__`."""
    found = pkgutil.walk_packages(rootcall.sdk.__path__, "rootcall.sdk.")
    return [module for module in (import_module(info.name) for info in found) if hasattr(module, "__all__")]


def first_paragraph(docstring):
    return " ".join((docstring or "").partition("\n\n")[0].split())


def summary(module, name):
    """Read it from the source, where a constant has a docstring too: the string below its assignment."""
    for statement, following in pairwise([*_statements(module), None]):
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if statement.name == name:
                return first_paragraph(ast.get_docstring(statement))
            case ast.ImportFrom() if name in (alias.name for alias in statement.names):
                return summary(statement.module, name)
            case ast.Assign() | ast.AnnAssign() if name in _assigned(statement):
                return first_paragraph(following.value.value) if isinstance(following, ast.Expr) else ""
    raise LookupError(f"{module} does not define {name}")


@cache
def _statements(module):
    return ast.parse(Path(find_spec(module).origin).read_text()).body


def _assigned(statement):
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
