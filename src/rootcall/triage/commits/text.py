"""What can be told of a file from its path, and of a line of code from its text, in any common language."""

import re
from functools import lru_cache
from posixpath import basename, splitext

SHORTEST_MESSAGE = 9  # characters
ROOT = 6  # letters; words that begin with the same ones are forms of one word

_NEVER_RUNS = re.compile(
    r"(?i)(?:^|/)(?:tests?|__tests__|__mocks__|spec|e2e|testdata|fixtures|\.github|\.circleci|\.vscode)/"
    r"|(?:^|/)(?:test_[^/]*\.py|conftest\.py|(?:LICENSE|CODEOWNERS|CHANGELOG|README|NOTICE)(?:\.txt)?|Jenkinsfile"
    r"|\.git\w+|\.(?:editorconfig|eslint|prettier|pre-commit|gitlab-ci|golangci)[^/]*"
    r"|(?:requirements[-_](?:dev|test)|(?:dev|test)[-_]requirements)\.txt)$"
    r"|[_.](?:test|spec)\.(?:go|py|rb|[cm]?[jt]sx?)$|(?-i:Tests?\.(?:java|kt|cs))$|\.(?:md|rst|adoc|png|jpg|svg)$"
)
_OTHER_ENVIRONMENT = re.compile(
    r"(?i)(?:^|[/._-])(?:docs?|dev|development|staging|local|test|qa|example|sample)(?:[/._-]|$)"
)
_CODE = re.compile(r"\.(?:py|java|kt|scala|groovy|go|[cm]?[jt]sx?|rb|cs|php|rs|exs?)$")
_MANIFEST = re.compile(
    r"(?:^|/)(?:(?:requirements|constraints)[^/]*\.(?:txt|in)|requirements/\w+\.txt|pyproject\.toml|setup\.(?:py|cfg)"
    r"|Pipfile|[\w.-]+\.lock|package(?:-lock)?\.json|pnpm-lock\.yaml|go\.mod|go\.sum|pom\.xml|[\w.-]*\.gradle(?:\.kts)?"
    r"|gradle\.properties|libs\.versions\.toml|Gemfile|[\w.]+\.csproj|Directory\.Packages\.props)$"
)
_MIGRATION = re.compile(r"(?i)migrat|alembic|flyway|liquibase|changelog/|(?:^|/)schema\.\w+$")
_COMMENT = re.compile(r"\s*(?:#(?!\[)|//|/\*|\*(?:\s|/|$)|<!--|--\s)")
_TRAILING_COMMENT = re.compile(r"\s+(?:#|//)\s[^\"']*$")
_ANNOTATION = re.compile(r"\s*->.*(?=:$)|(?<=\w): ?[\w.]+(?:\[[^=()]*?\]+)?(?: \| \w+)*(?=\s*[,)=])")
_OBSERVES = re.compile(
    r"(?i)\s*(?:defer |await )?(?:(?:self|this|req|ctx|\w)\.)?_?(?:log|logger|logging|slog|zap|console|metrics?|statsd"
    r"|span|tracer|\w*(?:counter|histogram|gauge|_total|_seconds|_latency))\b[.(]|\s*(?:print\w*|fmt\.Print\w*)\("
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_COMPOUND = re.compile(r"\w+(?:[.-]\w+)+|(?<![\w.])\d{2,}(?![\w.])", re.ASCII)
_PATH_STEP = re.compile(r"(?=/([A-Za-z][\w-]*/[A-Za-z][\w-]*))")
_ACCESSOR = re.compile(r"(?:get|set|is)_?([A-Za-z]\w+)")
_PLACEHOLDER = re.compile(r"%[-+#.\d]*[a-zA-Z]|\$?\{[^}]*\}|\\\w")
TOKEN = re.compile(r"\w+|[^\w\s]")
_IMPORT = re.compile(r"(?:import|from|package|using) |(?:const|let|var) .*= require\(|(?:\w+ )?\"[\w./-]+\"$")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
STRING = re.compile(r"\"([^\"]+)\"|'([^']+)'|`([^`]+)`")
COMMON = frozenset(
    """a an and any append args as assert async at await bool boolean break by case catch class const context continue
    ctx def default defer dict do double elif else end err error errorf except exception export extends f false final
    finally float float64 fmt for from func function get go http i if import in instanceof int int64 integer interface
    is it json lambda len let list log logger long map new nil no none not null number object of on or package pass
    private protected public put r raise range require return s self set static str string
    struct super switch the this throw throws to true try type typeof undefined use using var void w was while with
    yield are be been but can cannot com could did does failed has have java org than that when""".split()  # noqa: SIM905 - a list is a hundred lines
)


def runs_in_production(path: str) -> bool:
    """Return False for tests, documents, CI, and the settings of another environment."""
    return not (_NEVER_RUNS.search(path) or (not is_code(path) and _OTHER_ENVIRONMENT.search(path)))


@lru_cache(maxsize=2**14)
def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


@lru_cache(maxsize=2**14)
def is_manifest(path: str) -> bool:
    """Return whether it lists dependencies."""
    return bool(_MANIFEST.search(path))


def is_migration(path: str) -> bool:
    return bool(_MIGRATION.search(path))


def stem(path: str) -> str:
    return splitext(basename(path))[0]


def indent_of(line: str) -> int:
    wide = line.expandtabs(4)
    return len(wide) - len(wide.lstrip())


@lru_cache(maxsize=2**14)
def code_of(line: str) -> str:
    """Return a line without its comment and its indentation."""
    return "" if _COMMENT.match(line) else _TRAILING_COMMENT.sub("", line).strip()


def squashed(code: str) -> str:
    """Return code without what a formatter or a type hint could change."""
    code = _ANNOTATION.sub("", code) if code.startswith(("def ", "async def ")) else code
    return re.sub(r"[\s;,\\]", "", code).replace("'", '"')


def only_observes(code: str) -> bool:
    """Return whether a line logs or counts. Such a line can show a fault, and seldom makes one."""
    return bool(_OBSERVES.match(code))


def is_import(code: str) -> bool:
    return bool(_IMPORT.match(code))


def roots_in(text: str) -> frozenset[str]:
    """Return the stems of the words in a text and its identifiers, so that `property` matches `PROPERTIES`."""
    parts = (part.lower() for part in _PART.findall(text))
    return frozenset(part.rstrip("s")[:ROOT] for part in parts if len(part) > 2 and part not in COMMON)


def strings_in(code: str) -> list[str]:
    return ["".join(groups) for groups in STRING.findall(code)]


def message_in(code: str, text: str) -> bool:
    """Return whether a line of code has a literal phrase that a logged text has too."""
    pieces = (piece.strip(" :.,") for string in strings_in(code) for piece in _PLACEHOLDER.split(string))
    return any(len(piece) >= SHORTEST_MESSAGE and " " in piece and piece in text for piece in pieces)


@lru_cache(maxsize=2**14)
def word(text: str) -> str:
    """Normalise a name, so that `MAX_SIZE`, `maxSize`, `max.size` and `max-size` are equal."""
    return re.sub(r"[\W_]", "", text).lower()


@lru_cache(maxsize=2**14)
def names_in(code: str) -> frozenset[str]:
    """Return a line's identifiers, each as `word` spells it. An accessor also stands for its field."""
    names = _NAME.findall(code)
    names += [match[1] for match in map(_ACCESSOR.fullmatch, names) if match]
    return frozenset(filter(None, map(word, names))) - COMMON


@lru_cache(maxsize=2**14)
def words_in(code: str) -> frozenset[str]:
    """Return a line's identifiers, with its hosts, dotted keys, numbers and pairs of steps in a path."""
    return names_in(code) | frozenset(map(word, [*_COMPOUND.findall(code), *_PATH_STEP.findall(code)]))
