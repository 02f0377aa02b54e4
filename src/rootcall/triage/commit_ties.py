"""Each way in which a clue can be tied to a commit's edit, and how much that says.

A strength is roughly how often a commit with only that tie is the guilty one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from rootcall.core.diffs import Revision
from rootcall.logs.frames import Frame
from rootcall.logs.records import SERVER_ERROR
from rootcall.triage.commit_clues import NUMBER, PLAIN, Clue, Nature
from rootcall.triage.commit_code import Code, Function, Place
from rootcall.triage.commit_edits import Edit
from rootcall.triage.commit_mechanisms import Mechanism, is_way_back, matching, rules, setting_of
from rootcall.triage.commit_routes import ends_with, handlers_of, route_in, steps_of
from rootcall.triage.commit_text import (
    indent_of,
    is_code,
    is_manifest,
    is_migration,
    names_in,
    only_observes,
    word,
    words_in,
)

# An edit, by where it is from a frame.
ON_THE_LINE = 0.9
FEEDS_THE_LINE = 0.7  # earlier in its function, and about a value that the line uses
IN_THE_FUNCTION = 0.5
LATER_IN_THE_FUNCTION = 0.25
DEFINES = 0.6  # a function, a constant or a setting that the line uses
DEPTHS = (1.0, 0.75, 0.6, 0.5, 0.45, 0.4)  # by how many of the component's own frames are further in
VICTIM, STRAINED = 0.4, 0.7  # what a trace is worth if a pool ran out, and if time or memory did
FROM_A_MESSAGE = 0.9  # and what a place is worth that only a logged message gives

IN_THE_HANDLER = 0.56
ROUTE_CHANGED = 0.8
RAISES_THE_MESSAGE = 0.75
NEW_ADDRESS = 0.8
MIGRATION = 0.85
LIBRARY_RAISED, LIBRARY_USED, LIBRARY_PASSED = 0.75, 0.6, 0.15
KEEPS_GROWING = 0.65
SKIPS_A_RELEASE = 0.65

INERT = 0.4  # what is left for a line that only logs, or only follows a rename
OFF_THE_PATH = 0.7  # for a known kind of edit that the troubled endpoint is not seen to reach
NEIGHBOURS = 0.9  # for another service's error
SHORTEST_MESSAGE = 12  # characters
MOST_DEPTH_FOR_DATA = 3  # own frames whose values are followed

_STRING = re.compile(r"\"([^\"]+)\"|'([^']+)'|`([^`]+)`")
_PLACEHOLDER = re.compile(r"%[-+#.\d]*[a-zA-Z]|\$?\{[^}]*\}|\\\w")
_RAISES = re.compile(r"\b(?:raise|throw|panic|orElseThrow|Errorf|errors\.(?:New|Wrap\w*)|reject|abort|Fatal\w*)\b")
_HANDLES = re.compile(r"\b(?:except|catch|rescue|err != nil)\b")
_DEFINED = re.compile(r"[\s-]*(?:[\w<>\[\],?]+ +)*?[\"']?([\w.-]+)[\"']?(?:: ?[\w\[\]|. ]+| [\w.*]+)? *(?::?=(?!=)|:)")
_GROWS = re.compile(
    r"([\w.]+)(?:\.(?:append|push|add|put\w*|set|setdefault|extend|Store|computeIfAbsent)\(|\[.+\] ?= | = append\()"
)
_PACKAGE = re.compile(r"[A-Za-z][\w-]*")
_NOT_A_PACKAGE = re.compile(
    r"versions?|artifactid|groupid|dependency|name|github|com|org|net|golang|implementation|api|require|indirect"
    r"|resolved|integrity|https|registry|core|java|python|node|nodemodules|lib|src|main|app|mod|client|v\d.*|."
)


class Kind(Enum):
    """Ties of one kind say the same thing, so only a commit's strongest of each counts."""

    PLACE = auto()
    WORD = auto()
    MECHANISM = auto()
    DEPENDENCY = auto()


@dataclass(frozen=True)
class Tie:
    kind: Kind
    edit: Edit
    strength: float
    reason: str
    frame: Frame | None = None
    function: str = ""
    """One that the reason names, which the deployed code shows."""


class Ties:
    """A release's edits, ready to be tied to any clue."""

    def __init__(self, edits: Sequence[Edit], code: Code) -> None:
        self._edits, self._code = [edit for edit in edits if not (is_migration(edit.path) and is_way_back(edit))], code
        self._by_commit: dict[Revision, list[Edit]] = defaultdict(list)
        for edit in self._edits:
            self._by_commit[edit.revision].append(edit)

    def of(self, clue: Clue) -> Iterator[Tie]:
        places = [place for frame in clue.frames if clue.own and (place := self._code.place_of(frame))]
        traced = bool(places and clue.record and clue.record.stack)
        logged = [] if traced or not clue.own else [*places, *self._places_of_message(clue)]
        roots = handlers_of(clue.endpoint, self._code) if clue.endpoint else []
        reached = self._code.reached(roots or [place.function for place in logged if place.function])
        if traced and clue.nature is not Nature.OUTSIDE:
            share = (
                1.0 if clue.nature is Nature.BUG else VICTIM if Mechanism.CONNECTIONS in clue.mechanisms else STRAINED
            )
            for depth, (place, weight) in enumerate(zip(places, DEPTHS, strict=False)):
                yield from self._at_frame(place, share * weight, follow=depth < MOST_DEPTH_FOR_DATA)
        elif clue.nature is Nature.BUG:
            for place in logged:
                yield from self._at_message(place)
        if not traced and clue.nature is not Nature.OUTSIDE:
            yield from self._in_handler(clue, reached)
        if clue.nature is Nature.OUTSIDE:
            yield from self._by_address(clue)
        else:
            yield from self._by_words(clue, places)
        if clue.own and clue.nature in (Nature.BUG, Nature.STRAIN):
            yield from self._by_message(clue)
            yield from self._by_dependency(clue, places)
        yield from self._by_mechanism(clue, reached, places)

    @cached_property
    def _functions(self) -> Mapping[Edit, Function | None]:
        return {edit: self._function_of(edit) for edit in self._edits}

    def _function_of(self, edit: Edit) -> Function | None:
        at_top = not edit.added and not edit.counterpart and not indent_of(edit.hunk.lines[edit.index][1:])
        return None if at_top and not edit.code.startswith("@") else self._code.function_at(edit.path, edit.line)

    def _at_frame(self, place: Place, weight: float, *, follow: bool) -> Iterator[Tie]:
        frame, statement = place.frame, self._code.statement(place.path, place.line)
        used, feeding = self._code.names_at(place), self._code.feeding(place)
        function = place.function.name if place.function and place.function.name == frame.function else ""
        where = f"{function}, a function of the new stack trace" if function else "a function of the new stack trace"
        for edit in self._edits:
            if edit.path == place.path and edit.line in statement and (edit.added or edit.counterpart):
                reason = f"It wrote line {frame.line} of {_name(place.path)}, where the new stack trace points."
                # A line that only logs can still be the one that raises.
                share = INERT if edit.renames else 1.0 if edit.added else PLAIN
                yield Tie(Kind.PLACE, edit, weight * ON_THE_LINE * share, reason, frame)
            elif place.function and place.function.holds(edit.path, edit.line) and self._functions[edit]:
                if not place.line:
                    strength = FEEDS_THE_LINE
                elif edit.line > place.line:
                    strength = LATER_IN_THE_FUNCTION
                else:
                    strength = FEEDS_THE_LINE if names_in(edit.code) & (used | feeding) else IN_THE_FUNCTION
                yield Tie(Kind.PLACE, edit, weight * strength * _activity(edit), f"It changed {where}.", frame)
        if follow:
            yield from self._behind(place, used, feeding, weight)

    def _behind(self, place: Place, used: frozenset[str], feeding: frozenset[str], weight: float) -> Iterator[Tie]:
        """Return the edits to what a statement uses: a function that has already returned, a constant, a setting."""
        called = [function for name in sorted(used | feeding) for function in self._code.named(name)]
        reached = self._code.reached([function for function in called if function != place.function])
        for edit in self._edits:
            function, name = self._functions[edit], _defined(edit)
            if function and function in reached and function != place.function:
                reason = f"It changed {function.name}, from which the failing code gets a value."
                yield Tie(
                    Kind.PLACE,
                    edit,
                    weight * DEFINES * reached[function] * _activity(edit),
                    reason,
                    place.frame,
                    function.name,
                )
            elif word(name) in used | feeding and not is_manifest(edit.path):
                outlives = not function or "." in edit.code.partition("=")[0]
                if outlives and (edit.counterpart or not edit.added or word(name) in used):
                    reason = f"It changed {name}, which the failing code uses."
                    yield Tie(Kind.PLACE, edit, weight * DEFINES * _activity(edit), reason, place.frame)

    def _places_of_message(self, clue: Clue) -> Iterator[Place]:
        """Return the statements whose literal text is in an error that has no trace."""
        for path, lines in self._code.sources.items() if clue.text else ():
            for number, line in enumerate(lines, 1):
                if is_code(path) and _message_in(line, clue.text):
                    yield Place(Frame(path, number, "", ""), path, number, self._code.function_at(path, number))

    def _at_message(self, place: Place) -> Iterator[Tie]:
        """What failed is the call or the check just before the statement that says so."""
        for edit in self._edits:
            if place.function and place.function.holds(edit.path, edit.line) and edit.line < place.line:
                strength = FEEDS_THE_LINE if place.line - edit.line <= len(DEPTHS) else IN_THE_FUNCTION
                reason = "It changed the code that leads to the new error's message."
                yield Tie(Kind.PLACE, edit, FROM_A_MESSAGE * strength * _activity(edit), reason)
        nearby = self._code.sources.get(place.path, ())[max(place.line - 4, 0) : place.line]
        yield from self._behind(place, names_in(" ".join(nearby)), frozenset(), FROM_A_MESSAGE)

    def _in_handler(self, clue: Clue, reached: Mapping[Function, float]) -> Iterator[Tie]:
        steps, slow = steps_of(clue.endpoint), Mechanism.SLOW in clue.mechanisms
        what = f"the {'slow' if slow else 'failing'} {'endpoint' if clue.endpoint else 'step'}"
        for edit in self._edits:
            if (function := self._functions[edit]) and (share := reached.get(function)):
                name = function.name
                reason = f"It changed {name or 'a handler'}, which serves {what}."
                yield Tie(Kind.PLACE, edit, IN_THE_HANDLER * share * _activity(edit), reason, function=name)
            route = route_in(edit.code) if clue.status in (404, 405) and not edit.added else None
            if route and ends_with(steps, route[1]) and route != route_in(edit.counterpart):
                yield Tie(
                    Kind.PLACE, edit, ROUTE_CHANGED, "It removed the route of the endpoint that is now not found."
                )

    def _by_words(self, clue: Clue, places: Sequence[Place]) -> Iterator[Tie]:
        """Return the edits that brought or took away the error's words. One that many commits have says less."""
        traced = {word(place.frame.function) for place in places}
        for key, (written, says) in clue.words.items():
            holders = [edit for edit in self._edits if key in edit.words or key == word(_defined(edit))]
            holders = [edit for edit in holders if not only_observes(edit.code) and not is_manifest(edit.path)]
            commits = {edit.revision for edit in holders}
            for edit in holders:
                ours = [other for other in holders if other.revision is edit.revision]
                moved = key in edit.words and any(other.added != edit.added and key in other.words for other in ours)
                strength = says / len(commits) ** 0.25 * (INERT if moved or key in traced else 1.0)
                verb = "changed" if key not in edit.words else "added" if edit.added else "removed"
                reason = f"It {verb} “{written}”, which the new error names."
                if is_migration(edit.path) and says > PLAIN:
                    if _supplies(edit, clue):
                        strength *= INERT
                    else:
                        strength, reason = (
                            max(strength, MIGRATION * says / 0.7),
                            f"Its migration changes “{written}”, which the new error names.",
                        )
                elif not clue.own:
                    strength *= NEIGHBOURS * (1.0 if not edit.added or edit.counterpart else STRAINED)
                strength *= STRAINED if clue.nature is Nature.STRAIN or clue.status >= SERVER_ERROR else 1.0
                yield Tie(Kind.WORD, edit, strength, reason)

    def _by_address(self, clue: Clue) -> Iterator[Tie]:
        """A call that fails is the caller's fault only if it now goes elsewhere, or the callee's if that has moved."""
        addresses = _addresses(clue)
        for edit in self._edits:
            if edit.added != clue.own or only_observes(edit.code):
                continue
            for key in addresses & edit.words & words_in(_values(edit)):
                written, says = clue.words[key]
                others = (other for other in self._edits if other.added != edit.added)
                if says >= NUMBER and not any(key in words_in(other.code) and key in other.words for other in others):
                    reason = (
                        f"It {'brought in' if edit.added else 'took away'} “{written}”, which the failing call names."
                    )
                    yield Tie(Kind.WORD, edit, NEW_ADDRESS * (1.0 if edit.counterpart else STRAINED), reason)

    def _by_message(self, clue: Clue) -> Iterator[Tie]:
        for edit in self._edits:
            if edit.added and _message_in(edit.code, clue.text) and not _message_in(edit.counterpart, clue.text):
                # A commit that words, logs or wraps an error did not cause it.
                statement = " ".join([edit.code, *edit.above[:1]])
                causes = _RAISES.search(statement) and not _HANDLES.search(" ".join(edit.above[:2]))
                causes = causes and not _RAISES.search(edit.counterpart)
                strength = RAISES_THE_MESSAGE if causes else PLAIN
                yield Tie(Kind.WORD, edit, strength, "It added the message of the new error.")

    def _by_dependency(self, clue: Clue, places: Sequence[Place]) -> Iterator[Tie]:
        own = {place.frame for place in places}
        inner = next((at for at, frame in enumerate(clue.frames) if frame in own), len(clue.frames))
        lines = self._code.sources.get(places[0].path, ()) if places else ()
        used = self._code.names_at(places[0]) | self._code.feeding(places[0]) if places else frozenset()
        imports = [line for line in lines if re.search(r"\b(?:import|require)\b", line) and names_in(line) & used]
        raised = " ".join(kind for kind, _ in clue.record.exceptions) if clue.record else ""
        uses = (
            (LIBRARY_RAISED, [frame.path for frame in clue.frames[:inner] if frame not in own], "raised the new error"),
            (
                LIBRARY_USED,
                [raised, *(written for written, says in clue.words.values() if says > NUMBER)],
                "the new error names",
            ),
            (LIBRARY_USED, [*imports, *used], "the failing code uses"),
            (
                LIBRARY_PASSED,
                [frame.path for frame in clue.frames[inner:] if frame not in own],
                "is in the new stack trace",
            ),
        )
        for strength, texts, how in uses:
            parts = {word(part) for text in texts for part in _PACKAGE.findall(text)}
            for edit in self._edits:
                for package in _packages(edit) if is_manifest(edit.path) else ():
                    if word(package) in parts:
                        share = 1.0 if clue.nature is Nature.BUG else VICTIM
                        reason = f"It changed the dependency {package}, which {how}."
                        yield Tie(Kind.DEPENDENCY, edit, strength * share, reason)

    def _by_mechanism(self, clue: Clue, reached: Mapping[Function, float], places: Sequence[Place]) -> Iterator[Tie]:
        mechanisms = clue.mechanisms
        if not clue.own:  # a caller's timeout is the callee's slowness
            mechanisms = frozenset([Mechanism.SLOW] if mechanisms & {Mechanism.SLOW, Mechanism.TIMEOUT} else [])
        on_path = {*reached, *(place.function for place in places)}
        numbers = set(re.findall(r"\d+(?:\.\d+)?", clue.text))
        for edits in self._by_commit.values():
            for rule in (rule for rule in rules() if rule.mechanism in mechanisms):
                for edit in matching(rule, edits):
                    local = rule.mechanism in (Mechanism.SLOW, Mechanism.TIMEOUT) and on_path and self._functions[edit]
                    share = OFF_THE_PATH if local and self._functions[edit] not in on_path else 1.0
                    if rule.mechanism is Mechanism.TIMEOUT and not self._bears_on(edit, clue, places, numbers):
                        share *= OFF_THE_PATH
                    yield Tie(Kind.MECHANISM, edit, rule.strength * share, f"It {rule.does}.")
            if Mechanism.MEMORY in mechanisms:
                yield from self._growing(edits)
            if Mechanism.CONNECTIONS in mechanisms:
                yield from self._leaving_early(edits)

    def _bears_on(self, edit: Edit, clue: Clue, places: Sequence[Place], numbers: set[str]) -> bool:
        """Whether a timeout is the one that ran out. If the error says how long it was, that decides."""
        stated = re.search(r"(?i)(?:timeout[=: ]+(?:of )?|after )(\d+(?:\.\d+)?)", clue.text)
        if stated and float(stated[1]):
            values = [float(value) for value in re.findall(r"\d+(?:\.\d+)?", edit.code.replace("_", ""))]
            return any(0.9 < value * scale / float(stated[1]) < 1.1 for value in values for scale in (1e-3, 1, 1e3))
        return not re.search(r"(?i)idle|shutdown|grace|session|health|probe|keep.?alive", setting_of(edit))

    def _growing(self, edits: Sequence[Edit]) -> Iterator[Tie]:
        """Return the edits that add to a collection which outlives the request, and which nothing empties."""
        for edit in edits:
            function, grows = self._functions[edit], _GROWS.search(edit.code)
            if not (edit.added and function and grows) or _GROWS.search(edit.counterpart):
                continue
            name = re.escape(grows[1].rpartition(".")[2])
            body, file = "\n".join(self._code.lines_of(function)), "\n".join(self._code.sources[edit.path])
            local = re.search(
                rf"(?<![\w.]){name}\b(?:: [^=\n]+)? :?= (?!append)|\bvar {name}\b|[(,] ?(?:\S+ )?{name}\b[^\n]*[:{{]\n",
                body,
            )
            emptied = re.search(
                rf"{name}\.(?:pop|clear|delete|remove|shift|splice)|del(?:ete\(| )[\w.]*{name}|{name}.*max", file
            )
            if not (local or emptied):
                yield Tie(Kind.MECHANISM, edit, KEEPS_GROWING, "It adds to a collection that nothing empties.")

    def _leaving_early(self, edits: Sequence[Edit]) -> Iterator[Tie]:
        for edit in edits:
            function = self._functions[edit]
            if edit.added and function and re.search(r"\b(?:return|raise|throw|continue)\b", edit.code):
                lines = self._code.sources[edit.path]
                before, after = (
                    "\n".join(lines[function.first : edit.line]),
                    "\n".join(lines[edit.line : function.last]),
                )
                release = r"(?i)\.(?:close|release|putconn|rollback|commit)\("
                taken = re.search(r"(?i)conn|acquire|begin|open|query", before) and not re.search(release, before)
                if taken and re.search(release, after) and "finally" not in after and not edit.counterpart:
                    yield Tie(
                        Kind.MECHANISM, edit, SKIPS_A_RELEASE, "It leaves a function before a resource is released."
                    )


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _activity(edit: Edit) -> float:
    """Return how far a line can change what the code around it does."""
    reworded = (
        edit.counterpart
        and " " in "".join(_strings(edit.code))
        and _STRING.sub("", edit.code) == _STRING.sub("", edit.counterpart)
    )
    is_query = re.search(r"\b(?:SELECT|INSERT|UPDATE|DELETE|WHERE|FROM|JOIN)\b", edit.code)
    return INERT if edit.renames or only_observes(edit.code) or (reworded and not is_query) else 1.0


def _strings(code: str) -> list[str]:
    return ["".join(groups) for groups in _STRING.findall(code)]


def _defined(edit: Edit) -> str:
    """Return the name of the constant, field or setting that a line gives a value."""
    match = _DEFINED.match(re.sub(r"^-? ?name: *|(?<=\w)[\"']? value|^(?:self|this)\.", "", setting_of(edit)))
    return match[1] if match else ""


def _message_in(code: str, text: str) -> bool:
    pieces = (piece.strip(" :.,") for string in _strings(code) for piece in _PLACEHOLDER.split(string))
    return any(len(piece) >= SHORTEST_MESSAGE and " " in piece and piece in text for piece in pieces)


def _supplies(edit: Edit, clue: Clue) -> bool:
    """Whether a migration creates what the error finds missing. It has then not run, and the code came too early."""
    missing = re.search(r"(?i)does ?n.t exist|no such|unknown column|not found", clue.text)
    return bool(
        missing and re.search(r"(?i)\b(?:add|create)", edit.code) and not re.search(r"(?i)rename|drop", edit.code)
    )


def _addresses(clue: Clue) -> set[str]:
    """Return the words of an error that say where a call went or as whom: hosts, ports, paths and quoted names."""
    found = re.findall(
        r"(?:://|lookup |ENOTFOUND |EAI_AGAIN |host[=: ]+|Exception:? )([\w.-]+)|([\w.-]+):(\d{2,5})\b", clue.text
    )
    terms = [term for groups in found for term in groups] + re.findall(r"(?=(/[\w-]+/[\w-]+))", clue.text)
    terms += re.findall(r"['\"]([\w.-]+)['\"]", clue.text) + re.findall(r"port[= ](\d+)", clue.text)
    terms += re.findall(r"\b\w+(?:[.-]\w+)+", clue.text)
    return set(map(word, terms)) & clue.words.keys()


def _values(edit: Edit) -> str:
    """Return the parts of a line that could be an address: in code its strings and numbers, elsewhere its value."""
    if is_code(edit.path):
        return " ".join([*_strings(edit.code), *re.findall(r"(?<![\w.])\d+", edit.code)])
    return re.split(r"[:=]", edit.code, maxsplit=1)[-1]


def _packages(edit: Edit) -> list[str]:
    """Return the names that the dependency on a line may go by in a trace. In XML and lock files they are above it."""
    text = re.sub(r"\s\S*(?:sha\d+|h1:|https?:).*", "", edit.code)
    if re.match(r"[\"<]?version\b", text):
        named = (line for line in edit.above[:3] if re.search(r"artifactId|groupId|name =|node_modules/|^\S.*:$", line))
        text = " ".join(named)
    names = _PACKAGE.findall(text)
    names += [part for name in names if "-" in name for part in name.split("-") if len(part) > 4]
    names += [name[2:] for name in names if name.lower().startswith("py")]
    return [name for name in names if not _NOT_A_PACKAGE.fullmatch(word(name))]
