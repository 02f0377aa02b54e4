"""Writes stack frames as each runtime prints them, with the line numbers of the code that is running.

In a log message, the line `@ file function | code` stands for the frame of that function at that code.
"""

import re
import zlib
from dataclasses import dataclass
from pathlib import PurePosixPath

FRAME = re.compile(r"^@ (\S+) (.+?) \| (.+)$", re.MULTILINE)
DEFINITION = {
    "python": re.compile(r"\s*def (\w+)\("),
    "java": re.compile(r"    (?:public|private|static) [^=(]*?(\w+)\("),
    "go": re.compile(r"func (?:\(.*?\) )?(\w+)\("),
    "node": re.compile(r"(?:async )?function (\w+)\("),
}


@dataclass(frozen=True)
class Frame:
    path: str
    function: str
    line: int
    column: int
    source: str


def locate(language, tree, file, function, code):
    """Finds the one line of a function that holds the code."""
    (path,) = [path for path in tree if f"/{path}".endswith(f"/{file}")]
    name, inside, found = re.findall(r"\w+", re.split(r"\(\{?0x", function)[0])[-1], None, []
    for number, source in enumerate(tree[path].split("\n"), 1):
        if definition := DEFINITION[language].match(source):
            inside = definition[1]
        elif inside == name and code in source:
            found.append(Frame(path, function, number, source.index(code) + 1, source.strip()))
    if len(found) != 1:
        raise LookupError(f"{len(found)} lines of {name} in {path} hold {code!r}")
    return found[0]


def python(frame, tree):
    return f'  File "/app/{frame.path}", line {frame.line}, in {frame.function}\n    {frame.source}'


def java(frame, tree):
    path = PurePosixPath(frame.path).relative_to("src/main/java")
    return f"\tat {'.'.join(path.with_suffix('').parts)}.{frame.function}({path.name}:{frame.line})"


def go(frame, tree):
    """A function with arguments is in the runtime's own trace, which has offsets. One without is in a logger's."""
    module, folder = tree["go.mod"].split()[1], PurePosixPath(frame.path).parent
    package = f"{module}/{folder}" if folder.parts else "main"
    offset = f" +{0x40 + zlib.crc32(frame.source.encode()) % 0x300:#x}" if frame.function.endswith(")") else ""
    return f"{package}.{frame.function}\n\t/src/{frame.path}:{frame.line}{offset}"


def node(frame, tree):
    """A function in brackets stands for an anonymous one inside it."""
    place = f"/app/{frame.path}:{frame.line}:{frame.column}"
    return f"    at {place}" if frame.function.startswith("(") else f"    at {frame.function} ({place})"


def with_frames(message, language, tree):
    write = {"python": python, "java": java, "go": go, "node": node}[language]
    return FRAME.sub(lambda match: write(locate(language, tree, *match.groups()), tree), message)
