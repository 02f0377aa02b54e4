"""Reads the file, line and function of each frame in a stack trace: Python, the JVM, Go, Node, Ruby and .NET."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rootcall.logs.stacks import LONGEST_ENTRY

LONGEST_FRAME = 500  # characters

_PYTHON = re.compile(r'\s*File "(?P<path>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?')
_JVM = re.compile(
    r"\s*at (?:\S*/)?(?P<function>[\w$.<>]+)\((?P<path>[\w$-]+\.(?:java|kt|scala|groovy))(?::(?P<line>\d{1,9}))?\)"
)
_DOTNET = re.compile(r"\s*at (?P<function>[^\s(]+)\(.*\) in (?P<path>.+):line (?P<line>\d{1,9})")
_NODE = re.compile(
    r"\s*at (?:async |new )?(?:(?P<function>[^\s(]+)(?: \[as \w+\])? \()?(?P<path>[^\s()]+):(?P<line>\d{1,9}):\d+"
)
_GO = re.compile(r"\s+(?P<path>\S+\.go):(?P<line>\d{1,9})(?: \+0x\w+.*)?$")
_RUBY = re.compile(r"\s*(?:from )?(?P<path>\S+\.e?rb):(?P<line>\d{1,9}):in [`'](?:.* in )?(?P<function>[^']*)'")
_SHAPES = (_PYTHON, _JVM, _DOTNET, _NODE, _GO, _RUBY)
_NEXT_EXCEPTION = re.compile(r"\s*(?:Traceback \(most recent|Caused by:|\[cause\]:)")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|node_modules/|^node:|^internal/.*\.js$|/pkg/mod/|@v\d|/vendor/|/gems/|^<"
    r"|/lib/(?:python|ruby)|/(?:local|lib)/go[^/]*/src/|^(?:runtime|net/http)/|^(?:javax?|jdk|sun|jakarta|kotlin)/"
)
_GENERATED = re.compile(r"func\d+|\d+|MoveNext|<anonymous>|<\w+comp>|<genexpr>|<lambda>|<module>")


class Frame(NamedTuple):
    path: str
    """As the process knew it. A JVM frame's is made from its package."""
    line: int
    """0 if the trace does not say."""
    function: str
    """Its bare name, or nothing for an anonymous one."""
    text: str
    """The trace's own line."""
    source: str = ""
    """The line of code, where the trace shows it."""

    @property
    def installed(self) -> bool:
        """Whether its path is that of a library or of the runtime."""
        return bool(_LIBRARY.search(self.path))


@lru_cache(maxsize=2**10)
def parse_frames(stack: str) -> tuple[Frame, ...]:
    """Return the frames, from where the innermost exception was raised outwards."""
    lines = [line[:LONGEST_FRAME].rstrip() for line in stack.split("\n", 2 * LONGEST_ENTRY)[: 2 * LONGEST_ENTRY]]
    traces: list[list[Frame]] = [[]]
    for number, line in enumerate(lines):
        if _NEXT_EXCEPTION.match(line):
            traces.append([])
        elif line.startswith("goroutine ") and traces[-1]:
            break  # the other goroutines were only bystanders
        elif line.startswith("panic("):
            traces[-1].clear()  # what came before is the code that recovered
        elif match := next(filter(None, (shape.match(line) for shape in _SHAPES)), None):
            traces[-1].append(_frame(match, lines[number - 1] if number else "", "".join(lines[number + 1 :][:1])))
    if any(map(_PYTHON.match, lines)):
        return tuple(frame for trace in traces for frame in reversed(trace))
    return tuple(frame for trace in reversed(traces) for frame in trace)


def _frame(match: re.Match[str], before: str, after: str) -> Frame:
    path, function = match["path"].replace("\\", "/"), match.groupdict().get("function") or ""
    source = after.strip() if match.re is _PYTHON and after[:1].isspace() and not _PYTHON.match(after) else ""
    if match.re is _JVM:
        path = "/".join([*function.split(".")[:-2], path])
    elif match.re is _GO:
        function = re.sub(r"\([^()]*\)$|\[\.\.\.\]| in goroutine \d+", "", before.strip())
    name = next(_names_in(function), "")
    return Frame(path.removeprefix("file://"), int(match["line"] or 0), name, match[0].strip(), source)


def _names_in(function: str) -> Iterator[str]:
    """Return the parts of a qualified name, last first, without those that a compiler made up for a closure."""
    if function.endswith("<anonymous>"):
        return
    for part in reversed(re.split(r"[.#]", function)):
        if not _GENERATED.fullmatch(part):
            yield re.sub(r"^lambda\$|\$\d+$|^<(?=\w+>.)|>[a-z]__\w+$|-fm$", "", part)
