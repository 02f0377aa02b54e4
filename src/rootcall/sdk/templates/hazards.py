"""What each place in a shell command could make of a value, and so what the value must be like."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from rootcall.core.frozen import frozen
from rootcall.sdk.templates.shell import KEYWORDS, UNKNOWN, Command, Script, Use, Word


@frozen
class Hazard:
    refused: re.Pattern[str]
    """Finds what a value must not hold."""
    rule: str
    role: str = ""
    """If set, no rule makes free text safe here, since this is what it would be."""


def _role(role: str) -> Hazard:
    return Hazard(re.compile(r"^[-@]|[^\w.:/=,+@-]"), "must hold only letters, digits and . : / = , + @ -", role)


CODE, PROGRAM, HOST, FILE = map(_role, ["run as code", "the program", "a host", "any file"])
SHELL_CODE, OPTION_NAME, SETTING = map(
    _role, ["run as code by a shell", "an option", "a setting that chooses what runs"]
)
OPTION = Hazard(re.compile(r"^\s*[-@]"), "cannot start with - or @, which would make it an option")
SPLIT = Hazard(re.compile(r"[\s*?\[]"), "must be one word with no * ? or [, since the command leaves it unquoted")
NUMBER = Hazard(re.compile(r"\D"), "must be a whole number")
ANYWHERE = (
    Hazard(re.compile(r"(^|[/=])\.\.(/|$)"), "cannot hold a .. that leaves a folder"),
    # Bash runs what is in an array's subscript wherever it takes text for a number or for a variable's name.
    Hazard(re.compile(r"(?s)\w\[(?:[^\]]*$|.*(?:[$<>]\(|\$\{|`))"), "cannot hold an open [, or a $( after a ["),
)

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_SETTINGS = re.compile(r"PATH|IFS|(BASH_)?ENV|PS4|LD_\w+|(?i:\w+_proxy)|KUBECONFIG|(PG|DOCKER_)HOST")
_DECLARERS = {"export", "local", "readonly", "declare", "typeset", "env"}
_WRAPPERS = {"sudo", "doas", "env", "timeout", "nice", "nohup", "exec", "command", "builtin", "stdbuf", "busybox"}
_EVALUATORS = {"eval", "source", ".", "trap", "alias", "watch", "su", "ssh"}
_BUILDERS = {"let", "xargs", "parallel"}  # which make commands out of text
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_LANGUAGES = re.compile(r"python[\d.]*|perl|ruby|node|php|lua|pwsh|psql|mysql|sqlite3|mongosh")
_EDITORS = {"awk", "gawk", "mawk", "sed"}  # whose programs can run commands
_CLIENTS = {"curl", "wget", "http", "https", "nc", "ncat", "socat", "telnet", "scp", "sftp", "rsync", "grpcurl"}
_DATABASE_CLIENTS = {"psql", "mysql", "redis-cli", "pg_isready"}
_CODE_OPTION = re.compile(r"-[a-z]*[ce]|--(eval|command|execute|expression)")
_HOST_OPTION = re.compile(r"--(host|hostname|server|url|uri|endpoint|endpoint-url|proxy|address|kubeconfig)=?")
_DATA_OPTION = re.compile(r"-[dHX]|--(data[\w-]*|json|header|request|url-query|max-time)")
_AUTHORITY = re.compile(r"://[^/?#\s]*$")
_IN_A_FOLDER = re.compile(r"(?!/dev/)/?[\w.-]+/")
_PAST_THE_HOST = re.compile(r"[^/?](/|\?)(?!/)")


def hazards(script: Script) -> dict[str, set[Hazard]]:
    """Return the hazards of each mark.

    Values are followed through variables, `echo` and `printf`. On the way to a shell, any program is taken to print
    what it is given.
    """
    found = _Flow(script, {"echo", "printf"}.__contains__).found
    for mark, wider in _Flow(script, lambda _program: True).found.items():
        found[mark] |= wider & {SHELL_CODE}
    return found


class _Flow:
    def __init__(self, script: Script, repeats: Callable[[str], bool]) -> None:
        self._repeats = repeats
        self.found: dict[str, set[Hazard]] = defaultdict(set)
        self._held: dict[str, set[str]] = defaultdict(set)
        self._words = {command: _from_program_on(command) for command in script.commands}
        self._functions = {words[1].text for words in self._words.values() if words[1:] and words[0].text == "function"}
        self._printed: dict[Command, set[str]] = defaultdict(set)
        size = -1
        while size < (size := sum(map(len, (*self._held.values(), *self._printed.values())))):
            for command in script.commands:
                self._follow(command)
        for command in script.commands:
            self._judge(command)
        self._note(NUMBER, script.sums)

    def _of(self, use: Use) -> set[str]:
        variable = "@" if use.variable.isdigit() or use.variable == "*" else use.variable
        return {use.mark}.union(self._held[variable], *(self._printed[command] for command in use.output_of)) - {""}

    def _marks(self, words: Iterable[Word]) -> set[str]:
        return {mark for word in words for use in word.uses for mark in self._of(use)}

    def _note(self, hazard: Hazard, words: Iterable[Word] = (), marks: Iterable[str] = ()) -> None:
        for mark in (*self._marks(words), *marks):
            self.found[mark].add(hazard)

    def _input_marks(self, command: Command) -> set[str]:
        return self._marks(command.inputs) | (self._printed[command.after] if command.after else set())

    def _follow(self, command: Command) -> None:
        words = self._words[command]
        for word in _assignments(command):
            self._held[word.text.partition("=")[0].rstrip("+")] |= self._marks([word])
        name, rest = words[0].text if words else "", words[1:]
        self._printed[command] |= self._input_marks(command) | self._marks(rest if self._repeats(name) else ())
        if name in ("for", "select") and rest:
            self._held[rest[0].text] |= self._marks(rest)
        elif name == "set" or name in self._functions:
            self._held["@"] |= self._marks(rest)
        elif name in ("read", "mapfile", "readarray") or (name == "printf" and rest and rest[0].text == "-v"):
            for word in rest:
                self._held[word.text] |= self._printed[command]

    def _judge(self, command: Command) -> None:
        words, assignments = self._words[command], _assignments(command)
        name = words[0].text if words else ""
        for word in assignments:
            self._note(SETTING, [word] if _SETTINGS.fullmatch(word.text.partition("=")[0]) else [])
        for word in command.files:
            self._note(FILE, [] if _IN_A_FOLDER.match(word.text) else [word])
        if name in ("[[", "[", "test", "case", "function"):
            return
        for previous, word in zip([Word(), *words], words, strict=False):
            if word not in assignments:
                self._judge_argument(name, previous.text, word)
        programs = list(_programs(words))
        for place, word in enumerate(words):
            self._note(PROGRAM, [word] if place in programs else [])
            self._judge_program(word.text.rpartition("/")[2], words[place + 1 :], command, runs=place in programs)

    def _judge_argument(self, program: str, previous: str, word: Word) -> None:
        for use in word.uses:
            marks, before = self._of(use), use.before.replace(UNKNOWN, "")
            places = {
                OPTION: not before,
                SPLIT: not use.quoted and program not in ("echo", "printf"),
                OPTION_NAME: re.fullmatch(r"-[\w-]*", before),
                HOST: (_AUTHORITY.search(before) and program not in ("echo", "printf", "grep"))
                or _HOST_OPTION.fullmatch(previous)
                or _HOST_OPTION.fullmatch(before),
            }
            for hazard, applies in places.items():
                self._note(hazard, marks=marks if applies else ())

    def _judge_program(self, name: str, rest: list[Word], command: Command, *, runs: bool) -> None:
        """Note the hazards of one program's arguments.

        `runs` is false for a word that may be only an argument, as `node` is in `kubectl top node`.
        """
        pairs = list(zip([Word(), *rest], rest, strict=False))
        options = [place for place, word in enumerate(rest) if _CODE_OPTION.fullmatch(word.text.partition("=")[0])]
        operand = next((word for word in rest if not word.text.startswith("-")), None)
        if name in _SHELLS:
            flags = [place for place, word in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", word.text)]
            if flags:
                self._note(SHELL_CODE, rest[flags[0] :])
            elif runs:
                from_a_file = operand and re.search(r"\w\.\w", operand.text)
                self._note(SHELL_CODE, [operand] if operand else [], () if from_a_file else self._input_marks(command))
        elif _LANGUAGES.fullmatch(name):
            ours = (
                rest.index(operand) if operand and re.fullmatch(r"[\w./-]+\.(py|pl|rb|js)", operand.text) else len(rest)
            )
            options = [place for place in options if place < ours]  # the later ones are the script's
            if options and (runs or options[0] == 0):
                self._note(CODE, [word for place in options for word in rest[place : place + 2]])
            elif runs:
                self._note(CODE, rest[1:] if name == "sqlite3" else [])
                self._note(CODE, [operand] if operand and name not in _DATABASE_CLIENTS else [])
                self._note(
                    CODE, marks=self._input_marks(command) if operand is None or name in _DATABASE_CLIENTS else ()
                )
        if not runs:
            return
        if name in _EVALUATORS | _BUILDERS:
            self._note(SHELL_CODE if name in _EVALUATORS else CODE, rest, self._input_marks(command))
        if name in _EDITORS:
            code = [word for before, word in pairs if before.text not in ("-v", "-F") and word.text[:1] != "-"][:1]
            self._note(CODE, [*code, *(word for place in options for word in rest[place : place + 2])])
        if name in _DATABASE_CLIENTS:
            self._note(HOST, [word for before, word in pairs if before.text == "-h"])
        for before, word in pairs if name in _CLIENTS else ():
            for use in () if _DATA_OPTION.fullmatch(before.text) else word.uses:
                anchored = _PAST_THE_HOST.search(use.before.rpartition("://")[2])
                self._note(HOST, marks=() if anchored else self._of(use))


def _from_program_on(command: Command) -> list[Word]:
    """Return a command's words, from its program on."""
    skipped = (word.text in KEYWORDS or _ASSIGNMENT.match(word.text) for word in command.words)
    return command.words[next((place for place, skip in enumerate(skipped) if not skip), len(command.words)) :]


def _assignments(command: Command) -> list[Word]:
    words_run = _from_program_on(command)
    words = command.words if words_run and words_run[0].text in _DECLARERS else command.words[: -len(words_run) or None]
    return [word for word in words if _ASSIGNMENT.match(word.text)]


def _programs(words: list[Word]) -> Iterator[int]:
    """Yield the places of words that may be run: the first, and those after `sudo`, `exec … --` and the like."""
    texts = [word.text for word in words]
    expected, wrapped = True, False
    for place, text in enumerate(texts):
        previous = texts[place - 1] if place else ""
        if text in ("-exec", "-execdir") or (text == "--" and {"exec", "run", "debug", "rsh"} & set(texts[:place])):
            expected, wrapped = True, False
        elif expected and not (wrapped and (re.match(r"[-\d]|\w+=", text) or previous == "timeout")):
            yield place
            wrapped = text.rpartition("/")[2] in _WRAPPERS or (wrapped and bool(re.fullmatch(r"-\w", previous)))
            expected = wrapped
