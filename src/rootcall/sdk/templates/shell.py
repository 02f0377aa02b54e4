"""Reads shell text far enough to know where each mark stands, and puts a quoted variable in its place.

Since a value travels in the environment, a mistake here can garble a command but cannot run the value.

tree-sitter-bash 0.25 is not used because it takes commands that bash runs for plain text, which would hide them from
`hazards`: an indented `$(…)` or backticks in a here-document, `${X#$(…)}`, and backticks in `${X:-…}`.
"""

import re
from collections.abc import Container
from dataclasses import dataclass, field

from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.sdk.templates.slots import MARK

UNKNOWN = "\U000f1000"  # stands in a word for whatever an expansion will give
MAX_DEPTH = 30

_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!-])")
_NAMED = re.compile(r"\$([A-Za-z]\w*)|\$\{([A-Za-z]\w*)\}", re.ASCII)
_BRACED = re.compile(r"\$\{[#!]?(\w+|[@*#?$!-])?(\[|:[^-=+?])?")
_REDIRECT = re.compile(r"\d*(<<<|<<-?|&>>?|[<>]&|>>|>\||<>|[<>])(?!\()")
_SEPARATOR = re.compile(r"\|\||&&|\|&?|;;&?|;&?|&|\n")
KEYWORDS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "coproc"])


@frozen
class Use:
    """Something that is put into a word when the command runs."""

    before: str
    quoted: bool
    mark: str = ""
    variable: str = ""
    output_of: "tuple[Command, ...]" = ()


@dataclass(eq=False)
class Word:
    text: str = ""
    """Without its quotes."""
    uses: list[Use] = field(default_factory=list)


@dataclass(eq=False)
class Command:
    words: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)
    """What it redirects to and from."""
    inputs: list[Word] = field(default_factory=list)
    """Its here-documents and here-strings."""
    after: "Command | None" = None
    """The command that pipes into it."""


def variable_for(mark: str) -> str:
    return f"ROOTCALL_VALUE_{ord(mark) & 0xFFF}"


class Script:
    def __init__(self, text: str, environment: Container[str] = ()) -> None:
        """The variables in `environment` expand even inside single quotes, as HolmesGPT's users expect."""
        self.commands: list[Command] = []
        self.sums: list[Word] = []
        """What the shell evaluates as arithmetic."""
        self._text, self._at, self._depth = text, 0, 0
        self._written: dict[str, str] = {}
        self._documents: list[tuple[Word, str, bool]] = []
        self._quoted_variables: list[re.Match[str]] = []
        self._list("")
        for found in reversed(self._quoted_variables):
            if (name := found[1] or found[2]) in environment:
                text = f"{text[: found.start()]}'\"${name}\"'{text[found.end() :]}"
        self.text = MARK.sub(lambda match: self._written.get(match[0], ""), text)
        """Ready to run, with each value in the variable that `variable_for` names."""

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if match := re.compile(pattern).match(self._text, self._at):
            self._at = match.end()
        return match

    def _list(self, closer: str) -> tuple[Command, ...]:
        first, command, cases = len(self.commands), Command(), 0
        while True:
            self._take(r"(?:[ \t]|\\\n)*(?:#.*)?")
            texts = [word.text for word in command.words if word.text not in KEYWORDS]
            cases += (texts == ["case"]) - (texts == ["esac"])
            if self._at >= len(self._text):
                if closer:
                    raise InputError(f"its command lacks a closing {closer}")
                break
            if texts[:1] == ["[["] and texts[-1] != "]]" and self._take(r"[()|&<>\n]"):
                continue
            if cases > 0 and self._take(r"\)"):
                command = Command()  # those words were a pattern
            elif closer and self._take(re.escape(closer)):
                break
            elif self._take(r"\(\("):
                self.sums.append(self._until("))", Word()))
            elif self._take(r"\(\s*\)"):
                command.words.insert(0, Word("function"))
                self.commands.append(command)
                command = Command()
            elif self._take(r"\("):
                self._nested(")")
            elif redirect := self._take(_REDIRECT):
                self._redirect(command, redirect[1], closer)
            elif separator := self._take(_SEPARATOR):
                if command.words or not command.after:
                    self.commands.append(command)
                    command = Command(after=command if separator[0] in ("|", "|&") else None)
                if separator[0] == "\n":
                    self._read_documents()
            elif self._take(r"\)"):
                raise InputError("its command has a ) that closes nothing")
            else:
                command.words.append(self._word(closer))
        self.commands.append(command)
        return tuple(self.commands[first:])

    def _nested(self, closer: str) -> tuple[Command, ...]:
        self._descend(1)
        commands = self._list(closer)
        self._descend(-1)
        return commands

    def _descend(self, levels: int) -> None:
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise InputError(f"its command nests more than {MAX_DEPTH} deep")

    def _redirect(self, command: Command, operator: str, closer: str) -> None:
        self._take(r"[ \t]*")
        start, word = self._at, self._word(closer)
        if operator in ("<<", "<<-"):
            command.inputs.append(body := Word())
            self._documents.append((body, word.text, self._text[start : self._at] != word.text))
        (command.inputs if operator == "<<<" else command.files).append(word)

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for body, name, literal in documents:
            end = re.compile(rf"^\t*{re.escape(name)}$\n?|\Z", re.MULTILINE).search(self._text, self._at)
            assert end is not None
            if literal and MARK.search(self._text, self._at, end.start()):
                raise InputError("a parameter cannot be filled in inside a here-document whose name is quoted")
            while not literal and self._at < end.start():
                self._piece(body, "${%s}")
            self._at = end.end()

    def _word(self, closer: str) -> Word:
        word = Word()
        while self._at < len(self._text):
            if self._take(r"[<>]\("):
                self._use(word, quoted=True, output_of=self._nested(")"))
            elif word.text.endswith("=") and self._take(r"\("):
                self._until(")", word)
            elif self._text[self._at] in " \t\n;&|()<>" + closer:
                break
            else:
                self._unquoted(word)
        return word

    def _until(self, closer: str, word: Word) -> Word:
        """Read the inside of an expansion or an array, where spaces do not end a word."""
        self._descend(1)
        while not self._take(re.escape(closer)):
            if self._at >= len(self._text):
                raise InputError(f"its command lacks a closing {closer}")
            if closer != "}" and self._take(r"\("):
                self._until(")", word)
            else:
                self._unquoted(word)
        self._descend(-1)
        return word

    def _unquoted(self, word: Word) -> None:
        if single := self._take(r"(\$)'((?:[^'\\]|\\.|\\\n)*)'|'([^']*)'"):
            if single[3]:
                self._quoted_variables += _NAMED.finditer(self._text, *single.span(3))
            for character in single[2] or single[3] or "":
                self._add(word, character, '\'"${%s}"' + (single[1] or "") + "'")
        elif self._take(r'\$?"'):
            while not self._take('"'):
                if self._at >= len(self._text):
                    raise InputError('its command lacks a closing "')
                self._piece(word, "${%s}")
        elif self._take("'"):
            raise InputError("its command lacks a closing '")
        else:
            self._piece(word, '"${%s}"')

    def _piece(self, word: Word, form: str) -> None:
        """Read one character or expansion. `form` is how a variable is written here so that it stays one word."""
        quoted = not form.startswith('"')
        if self._take(rf"[\\$]{MARK.pattern}"):
            raise InputError("a parameter cannot come straight after \\ or $")
        if plain := self._take(r"[A-Za-z0-9_./,:=-]+"):
            word.text += plain[0]
        elif escaped := self._take(r"(?s)\\(.)"):
            word.text += escaped[1].strip("\n")
        elif opened := self._take(r"\$\(\(|\$\["):
            self.sums.append(self._until("]" if opened[0] == "$[" else "))", Word()))
            word.text += "0"
        elif opened := self._take(r"\$\(|`"):
            self._use(word, quoted=quoted, output_of=self._nested("`" if opened[0] == "`" else ")"))
        elif braced := self._take(_BRACED):
            self._at -= len(braced[2] or "")
            inner = self._until("}", Word())
            self.sums += [inner] if braced[2] or not braced[1] else []
            word.uses += [Use(word.text, quoted, use.mark, use.variable, use.output_of) for use in inner.uses]
            self._use(word, quoted=quoted, variable=braced[1] or "")
        elif named := self._take(_VARIABLE):
            self._use(word, quoted=quoted, variable=named[1])
        else:
            self._add(word, self._text[self._at], form)
            self._at += 1

    def _add(self, word: Word, character: str, form: str) -> None:
        if MARK.match(character):
            self._written[character] = form % variable_for(character)
            self._use(word, quoted=True, mark=character)
        else:
            word.text += character

    def _use(
        self, word: Word, *, quoted: bool, mark: str = "", variable: str = "", output_of: tuple[Command, ...] = ()
    ) -> None:
        word.uses.append(Use(word.text, quoted, mark, variable, output_of))
        word.text += UNKNOWN
