"""Jinja templates whose output never holds a caller's value, only a mark where each one belongs.

Whoever renders one then hands the values over by a way that suits the language around the marks.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from jinja2 import ChainableUndefined, TemplateError, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen

MAX_CHARACTERS = 2**16
MAX_SLOTS = 1000
MOST_VARIANTS = 64  # ways through a template's branches that are tried at load; each call is checked again

_FIRST_MARK = 0xF0000  # Unicode leaves this plane to private use
MARK = re.compile("[\U000f0000-\U000f0fff]")
_MARKS = "_rootcall_marks"


@frozen
class Slot:
    value: Any
    parameters: frozenset[str]
    """Those that the value may have come from."""

    @property
    def text(self) -> str:
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value)

    @property
    def label(self) -> str:
        return " or ".join(f"'{name}'" for name in sorted(self.parameters))


@frozen
class Marked:
    text: str
    slots: Mapping[str, Slot]
    """By mark."""

    def filled(self, write: Callable[[Slot], str] = lambda slot: slot.text, part: str | None = None) -> str:
        return MARK.sub(lambda match: write(self.slots[match[0]]), self.text if part is None else part)


class Text:
    """A compiled template. `known` holds its author's own values, such as `env`, which are written out as they are."""

    def __init__(self, source: str, known: Mapping[str, Any]) -> None:
        if len(source) > MAX_CHARACTERS or MARK.search(source) or "\0" in source:
            raise InputError(f"a template must be plain text of at most {MAX_CHARACTERS:,} characters")
        self._known = known
        environment = SandboxedEnvironment(undefined=ChainableUndefined, keep_trailing_newline=True)
        environment.globals.clear()  # among them is `namespace`, the commonest name for a parameter
        try:
            tree = environment.parse(source.replace("${#", '${{ "{#" }}'))  # the shell's length, not Jinja's comment
            self._own = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"} | {"loop"}
            free = meta.find_undeclared_variables(tree) - known.keys()
            self.names = [name for name in dict.fromkeys(_names(tree)) if name in free]
            self.optional = set(self.names) & set(_tested(tree))
            """The names that the template is ready to do without."""
            self._mark(tree)
            self._template = environment.from_string(tree.set_environment(environment))  # type: ignore[arg-type]
        except TemplateSyntaxError as error:
            hint = "; put braces that are not a parameter inside {% raw %} and {% endraw %}"
            raise InputError(f"line {error.lineno} of its template: {error.message}{hint}") from None
        except (RecursionError, SyntaxError):
            raise InputError("its template nests too deeply") from None

    def render(self, arguments: Mapping[str, Any], slots: dict[str, Slot] | None = None) -> Marked:
        """Render the template with a mark in place of each value.

        A list gets a mark for each item, with spaces between. Texts that are used together share `slots`.
        """
        found = {} if slots is None else slots

        def marks(value: Any, names: list[str] | None) -> str:
            if isinstance(value, list):
                return " ".join(marks(item, names) for item in value)
            if value is None or value == "" or isinstance(value, Undefined):
                return ""
            if not (given := frozenset(names or arguments) & arguments.keys()):
                return str(value)  # a default, which is the author's text
            if len(found) >= MAX_SLOTS:
                raise InputError(f"one call cannot hold more than {MAX_SLOTS} values")
            found[mark := chr(_FIRST_MARK + len(found))] = Slot(value, given)
            return mark

        try:
            return Marked(self._template.render({**arguments, **self._known, _MARKS: marks}), found)
        except InputError:
            raise
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"the template cannot be filled in: {error}") from None

    def _mark(self, tree: nodes.Template) -> None:
        for node in tree.find_all(nodes.Stmt):
            if not isinstance(node, nodes.Output | nodes.If | nodes.For | nodes.Assign):
                raise InputError(f"line {node.lineno} of its template: only 'if', 'for' and 'set' may be used")
        if taken := self._own & self._known.keys():
            raise InputError(f"its template cannot set '{taken.pop()}'")
        for output in list(tree.find_all(nodes.Output)):
            output.nodes = [self._marked(node) for node in output.nodes]

    def _marked(self, node: nodes.Expr) -> nodes.Expr:
        """Wrap the caller's values in an expression so that they become marks.

        In `'-n ' ~ name`, only `name` is wrapped.
        """
        if isinstance(node, nodes.CondExpr):
            return nodes.CondExpr(node.test, self._marked(node.expr1), node.expr2 and self._marked(node.expr2))
        if isinstance(node, nodes.Concat):
            return nodes.Concat([self._marked(part) for part in node.nodes])
        if not (names := set(_names(node)) - self._known.keys()):
            return node
        sources = None if names & self._own else sorted(names)  # what the template set may come from any parameter
        return nodes.Call(nodes.Name(_MARKS, "load"), [node, nodes.Const(sources)], [], None, None)


def variants(choices: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Yield arguments that exercise a template's branches: each choice on its own, then their combinations."""
    usual = {name: values[0] for name, values in choices.items()}
    singly = (usual | {name: value} for name, values in choices.items() for value in values[1:])
    together = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    for arguments in (*islice(singly, MOST_VARIANTS), *islice(together, MOST_VARIANTS)):
        yield {name: value for name, value in arguments.items() if value is not None}


def _names(node: nodes.Node) -> Iterator[str]:
    return (child.name for child in (node, *node.find_all(nodes.Name)) if isinstance(child, nodes.Name))


def _tested(tree: nodes.Template) -> Iterator[str]:
    for node in tree.find_all((nodes.If, nodes.CondExpr, nodes.Filter)):
        if isinstance(node, nodes.If | nodes.CondExpr):
            yield from _names(node.test)
        elif isinstance(node, nodes.Filter) and node.name in ("default", "d") and node.node:
            yield from _names(node.node)
