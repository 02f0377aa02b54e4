"""The deployed code, as far as it was read: which file a frame is in, its functions, and what they call.

Functions are found by their first line and their indentation. That is rough, and needs no parser for any language.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise
from posixpath import splitext

from rootcall.core.frozen import frozen
from rootcall.logs.frames import Frame
from rootcall.triage.commits.text import (
    STRING,
    code_of,
    indent_of,
    is_code,
    is_import,
    names_in,
    squashed,
    stem,
    word,
    words_in,
)

CALL_DEPTH = 3
PER_CALL = 0.9  # multiplies a tie for each call that it passes through
NAMESAKE = 0.8  # multiplies it again if several functions have the name that was called
LONGEST_STATEMENT = 12  # lines
LONGEST_DEFINITION = 300  # characters

_KEYWORD = (
    r"(?:if|for|while|switch|catch|return|else|new|throw|await|try|synchronized|using|lock|foreach|func|function)"
)
_DEFINITIONS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?:async )?def (?:self\.)?(\w+)",
        r"func (?:\([^)]*\) )?(\w+)[(\[]",
        r"(?:\w+ )*(?:function\*?|fun|fn) (\w+)",
        r"(?:\w+ )*(?:[\w.]+\.)?(\w+)(?:: [\w<>.]+)? ?[=:] (?:\w+\()?(?:async )?(?:function\b|(?:\(.*\)[^=]*|\w+ )=>)",
        r"(?:public|private|protected|internal|static)\b(?!.*\b(?:class|record|interface)\b)[^=(]*?(\w+) ?\([^;]*$",
        rf"(?!{_KEYWORD}\b|(?:\w+ )*(?:record|class) )(?:[\w<>\[\],?]+ )*"
        r"(\w+)\((?!.*(?:=>|function|func\()).*\)(?:: [^=]+| throws .+)? ?\{$",
        r"(?:void|boolean|int|long|[A-Z][\w<>\[\],? ]*) (\w+)\(.*\);$",
        r"[\w.]+\.(?i:get|post|put|patch|delete|all|use|handle\w*|map\w+)\(.*(?:=>|function\b|func\().*\{$()",
    )
)
_CONSTRUCTS = re.compile(r"(?i)new\w*|_*init_*|initiali[sz]e|constructor|main|setup\w*|create_?app|load_?config")
_BUILT = re.compile(r"dist|build|out|lib")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")
_SOURCE_ROOTS = frozenset(("src", "app", "lib", "main", "java", "kotlin", "scala"))
_ASSIGNS = re.compile(
    r"(?:for(?:each)? ?\(?(.*?)(?: in | of | : |:=)|with .* as (\w+)|([^=(]*?)(?::|[-+*/|])?=(?![=>]))"
)
_READS_A_SETTING = re.compile(
    r"(?:(?i:env\w*)(?:\.get)?[(\[.][\"']?|\w\(\"(?=[A-Z]+_))([A-Z][A-Z\d_]+)|@Value\(\"\$\{([\w.-]+)"
)
_TYPE = re.compile(r"\b(?:class|record|enum|interface|type) ([A-Z]\w*)|^func \(\w+ \*?(\w+)")
_ANNOTATION = re.compile(r"@\w+\([^)]*\)")
_TARGET = re.compile(r"(\w+)[\"']? *(?:[:=;,)]|$)")


@frozen
class Function:
    path: str
    name: str
    """Empty for a route's handler that is written in place."""
    first: int
    """The number of its first line, which may be a decorator's."""
    last: int

    @cached_property
    def constructs(self) -> bool:
        """Whether it runs once, to set something up."""
        return self.name == stem(self.path) or bool(_CONSTRUCTS.fullmatch(self.name))

    def holds(self, path: str, line: int) -> bool:
        return path == self.path and self.first <= line <= self.last


@frozen
class Place:
    """Where in the repository a frame is."""

    frame: Frame
    path: str
    line: int
    """0 if the trace's number is not the source's, as in compiled code."""
    function: Function | None


class Code:
    def __init__(self, paths: Iterable[str], sources: Mapping[str, Sequence[str]], folder: str = "") -> None:
        self.paths, self.sources, self.folder = list(dict.fromkeys(paths)), sources, folder
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[stem(path)].append(path)
        # Each is asked of every edit, for every frame.
        self.declared_at, self.type_at = cache(self._declared_at), cache(self._type_at)

    def path_of(self, frame: Frame) -> str | None:
        """Return the repository's file that a frame is in, which is the one whose path ends most like the frame's."""
        fits = [(fit, path) for path in self._by_stem.get(stem(frame.path), ()) if (fit := self._fit(frame, path))]
        return (
            max(fits, key=lambda pair: (pair[1].startswith(self.folder), pair[0], -len(pair[1])))[1] if fits else None
        )

    def _fit(self, frame: Frame, path: str) -> int:
        (theirs, their_type), (ours, our_type) = splitext(frame.path), splitext(path)
        if their_type != our_type and not (_SCRIPT.fullmatch(their_type) and _SCRIPT.fullmatch(our_type)):
            return 0
        running, kept = theirs.split("/"), ours.split("/")
        shared = 0
        for running_part, kept_part in zip(reversed(running), reversed(kept), strict=False):
            if running_part != kept_part and not (_BUILT.fullmatch(running_part) and kept_part == "src"):
                break
            shared += 1
        whole = set(kept[:-shared]) <= _SOURCE_ROOTS | set(self.folder.split("/"))
        if frame.installed:  # as an application is, if it was packaged
            inside = frame.path.rpartition("-packages/")[2].count("/") + 1
            return shared if "-packages/" in frame.path and 1 < inside <= shared else 0
        if our_type in (".java", ".kt", ".scala", ".groovy"):
            return shared if shared == len(running) or whole or (our_type == ".kt" and shared > 1) else 0
        return shared if whole or shared > 1 or len(running) - shared <= 2 else 0

    def place_of(self, frame: Frame) -> Place | None:
        """Return where a frame is. Its line number is believed only if the source there fits the frame."""
        if (path := self.path_of(frame)) is None:
            return None
        line = frame.line if splitext(path)[1] == splitext(frame.path)[1] else 0
        lines, wanted = self.sources.get(path, ()), squashed(code_of(frame.source))
        if wanted and (same := [at for at, text in enumerate(lines, 1) if squashed(code_of(text)) == wanted]):
            line = min(same, key=lambda at: abs(at - frame.line))
        named = [function for function in self._functions.get(path, ()) if function.name == frame.function != ""]
        if named and not any(function.holds(path, line) for function in named):
            return Place(frame, path, 0, named[0])
        return Place(frame, path, line, self.function_at(path, line))

    def function_at(self, path: str, line: int) -> Function | None:
        return self._by_line.get((path, line))

    def named(self, name: str) -> list[Function]:
        """Return the functions whose name has this spelling."""
        return self._by_name.get(name, [])

    def named_like(self, part: str) -> list[Function]:
        return [function for name, functions in self._by_name.items() if part in name for function in functions]

    def lines_of(self, function: Function) -> Sequence[str]:
        return self.sources[function.path][function.first - 1 : function.last]

    def statement(self, path: str, line: int) -> range:
        """Return the numbers of the lines of the statement that a line is part of."""
        lines = self.sources.get(path, ())
        if not 0 < line <= len(lines):
            return range(line, line + 1) if line else range(0)
        first = last = line
        while first > max(1, line - LONGEST_STATEMENT) and _continues(lines[first - 2], lines[first - 1]):
            first -= 1
        while last < min(len(lines), line + LONGEST_STATEMENT) and _continues(lines[last - 1], lines[last]):
            last += 1
        return range(first, last + 1)

    def in_scope(self, function: Function, line: int) -> list[str]:
        """Return the lines that surely ran before one of a function, the nearest first."""
        lines, found = self.sources[function.path], []
        depth = indent_of(lines[line - 1])
        for text in reversed(lines[function.first : line - 1]):
            if code_of(text) and indent_of(text) <= depth:
                depth = indent_of(text)
                found.append(code_of(text))
        return found

    def block_of(self, path: str, line: int) -> range:
        """Return the numbers of the lines of the innermost block around a line, from the one that opens it."""
        lines = self.sources[path]
        line = min(line, len(lines))
        outer = [
            at for at, text in enumerate(lines, 1) if code_of(text) and indent_of(text) < indent_of(lines[line - 1])
        ]
        first = max((at for at in outer if at < line), default=1)
        return range(first, min((at for at in outer if at > line), default=len(lines) + 1))

    def text_at(self, place: Place) -> str:
        """Return the statement that a frame was running."""
        lines = self.sources.get(place.path, ())
        texts = [lines[at - 1] for at in self.statement(place.path, place.line) if at <= len(lines)]
        return " ".join(map(code_of, texts or [place.frame.source]))

    def feeding(self, place: Place, wanted: frozenset[str]) -> frozenset[str]:
        """Return `wanted` with the names that it depends on in the frame's function.

        Those are the names from which its values were computed, and those in the conditions around the statement.
        """
        if place.function is None:
            return wanted
        if not place.line:
            return wanted.union(*(names_in(code_of(text)) for text in self.lines_of(place.function)))
        names, lines = set(wanted), self.sources[place.path]
        depth = indent_of(lines[place.line - 1])
        for at in range(place.line - 1, place.function.first, -1):
            code, is_outer = code_of(lines[at - 1]), indent_of(lines[at - 1]) < depth
            depth = indent_of(lines[at - 1]) if code and is_outer else depth
            if names & assigned_in(code) or (is_outer and re.match(r"(?:\} )?(?:el(?:se )?)?if\b", code)):
                names.update(*(words_in(code_of(lines[part - 1])) for part in self.statement(place.path, at)))
        return frozenset(names)

    def read_into(self, names: frozenset[str]) -> frozenset[str]:
        """Return `names` with the constants and settings that they come from.

        In `batch = getenv("APP_BATCH")`, `batch` comes from `APP_BATCH`.
        """
        for _ in range(CALL_DEPTH):
            names = names.union(*(self._settings[name] for name in names & self._settings.keys()))
        return names

    def _declared_at(self, path: str, line: int) -> frozenset[str]:
        """Return the field or constant that a line outside any function is part of, or annotates."""
        lines = self.sources.get(path, ())
        if not 0 < line <= len(lines):
            return frozenset()
        while line < len(lines) and code_of(lines[line - 1]).startswith("@") and not lines[line - 1].endswith(";"):
            line += 1
        own, first = (code_of(lines[at - 1]) for at in (line, self.statement(path, line).start))
        if path.endswith(".go") and (field := re.match(r"(\w+) +[\w*\[]", own)):
            return names_in(field[1])
        targets = (_TARGET.search(_ANNOTATION.sub("", text[:LONGEST_DEFINITION])) for text in (own, first))
        return names_in(" ".join(target[1] for target in targets if target))

    def _type_at(self, path: str, line: int) -> str:
        """Return the name of the class or struct that a line belongs to."""
        lines = self.sources.get(path, ())[:line]
        depth = indent_of(lines[-1]) + 1 if lines else 0
        for text in reversed(lines):
            if text.strip() and indent_of(text) < depth:
                if match := _TYPE.search(code_of(text)):
                    return match[1] or match[2]
                depth = indent_of(text)
        return ""

    def reached(self, roots: Collection[Function]) -> dict[Function, float]:
        """Return `roots` and the functions that they call, each with the likelihood that it runs when they do."""
        found, frontier = dict.fromkeys(roots, 1.0), list(roots)
        for _ in range(CALL_DEPTH):
            callers, frontier = frontier, []
            for caller in callers:
                called = re.findall(r"(\w+)\(", " ".join(map(code_of, self.lines_of(caller))))
                for callees in map(self.named, dict.fromkeys(map(word, called))):
                    share = found[caller] * PER_CALL * (NAMESAKE if len(set(callees) - {caller}) > 1 else 1.0)
                    frontier += (new := [callee for callee in callees if callee not in found])
                    found |= dict.fromkeys(new, share)
        return found

    @cached_property
    def _functions(self) -> dict[str, list[Function]]:
        return {path: list(_functions_in(path, lines)) for path, lines in self.sources.items() if is_code(path)}

    @cached_property
    def _by_line(self) -> dict[tuple[str, int], Function]:
        """An inner function comes after the one around it, and so takes its lines."""
        functions = (function for functions in self._functions.values() for function in functions)
        return {
            (function.path, at): function for function in functions for at in range(function.first, function.last + 1)
        }

    @cached_property
    def _settings(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for path, lines in self.sources.items():
            for number, (line, following) in enumerate(pairwise([*lines, ""]), 1):
                code = code_of(line[:LONGEST_DEFINITION])
                if (not self.function_at(path, number) or code.startswith(("self.", "this."))) and not is_import(code):
                    for name in assigned_in(code):
                        found[name].update(names_in(STRING.sub("", code.partition("=")[2])))
                if keys := _READS_A_SETTING.findall(line[:LONGEST_DEFINITION]):
                    target = following if code_of(line).startswith("@") and code_of(line).endswith(")") else line
                    if match := _TARGET.search(_ANNOTATION.sub("", target[:LONGEST_DEFINITION])):
                        found[word(match[1])].update(word("".join(key)) for key in keys)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[Function]]:
        found = defaultdict(list)
        for function in (function for functions in self._functions.values() for function in functions):
            found[word(function.name)].append(function)
        return found


def assigned_in(code: str) -> frozenset[str]:
    """Return the names to which a line gives a value."""
    match = _ASSIGNS.match(code.removeprefix("if "))
    targets = match[match.lastindex or 0] if match else ""
    filled = re.findall(r"[(,] ?&(\w+)|^(\w+)\.(?:append|push|add|put|extend|update)\w*\(", code)
    return names_in(" ".join([re.sub(r"^(?:\w+ )*[\w.]+(?:<.*>)? (?=\w+ $)", "", targets), *map("".join, filled)]))


def _continues(line: str, following: str) -> bool:
    opens = code_of(line).endswith(("(", "[", ",", "+", "=", "&&", "||", "\\", "."))
    return opens or code_of(following).startswith((".", ")", "]", "+ ", "?", "&&", "||"))


def defined_in(code: str) -> str | None:
    """Return the name of the function that a line of code begins, if it begins one."""
    matches = (pattern.match(code) for pattern in _DEFINITIONS) if len(code) <= LONGEST_DEFINITION else ()
    return next((match[1] for match in matches if match), None)


def _functions_in(path: str, lines: Sequence[str]) -> Iterator[Function]:
    for number, line in enumerate(lines, 1):
        if (name := defined_in(code_of(line))) is None:
            continue
        first = last = number
        while first > 1 and lines[first - 2].lstrip().startswith(("@", "[")):
            first -= 1
        for at in range(number + 1, len(lines) + 1):
            if not (text := code_of(lines[at - 1])):
                continue
            if indent_of(lines[at - 1]) <= indent_of(line) and not text.startswith((")", "{", '"""')):
                last = at if text.startswith("}") or text == "end" else last
                break
            last = at
        yield Function(path, name, first, last)
